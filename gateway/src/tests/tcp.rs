use std::time::Duration;

use microagent_journal::access::{Rule, Signal};
use microagent_proxy::Outside;

use super::*;
use crate::sniff::tests::hello;
use crate::socket::is_own;

#[tokio::test]
async fn nothing_is_dialled_until_the_allow_is_durable() {
    let (ledger, mut supervisor) = Ledger::supervised();
    let host = HostNetwork::default();
    let mediator = Mediator::new(
        Some(loopback()),
        &host,
        false,
        ledger,
        Tripwires::default(),
        TimeScale::default(),
    );
    let (listener, address) = listen().await;
    let open =
        mediator.open(mediator.route(Protocol::Tcp, address), Uuid::nil(), Forwarding::Possible);
    let hang_up = async move { supervisor.receive().await };
    let (opened, submitted) = tokio::join!(open, hang_up);
    assert!(opened.is_err() && matches!(submitted, Some(Access::Allow(_))));
    let waiting = listener.into_std().unwrap().accept();
    assert_eq!(waiting.unwrap_err().kind(), io::ErrorKind::WouldBlock);
}

#[tokio::test]
async fn a_server_speaks_first_and_replies_to_a_half_closed_upload() {
    let mut rig = Rig::with(loopback());
    let (mut guest, mut server) = rig.connect_to_new_server().await;
    send(&mut server, "220 ready\r\n").await;
    expect(&mut guest, "220 ready\r\n").await;
    send(&mut guest, "ping").await;
    expect(&mut server, "ping").await;

    let upload: Vec<_> = (0..=250).cycle().take(5 << 20).collect();
    let mut received = Vec::new();
    let sending = async {
        send(&mut guest, &upload).await;
        guest.shutdown().await.unwrap();
    };
    tokio::join!(sending, server.read_to_end(&mut received)).1.unwrap();
    assert!(received == upload);
    send(&mut server, "done").await;
    drop(server);
    expect(&mut guest, "done").await;
    assert_eq!(guest.read(&mut [0]).await.unwrap(), 0);

    let closure = rig.closure().await;
    assert_eq!((closure.bytes_out, closure.bytes_in, closure.error), (4 + (5 << 20), 15, None));
}

#[tokio::test]
async fn a_reset_passes_both_ways() {
    let mut rig = Rig::with(loopback());
    for from_guest in [true, false] {
        let (guest, server) = rig.connect_to_new_server().await;
        let (resetting, mut other) = if from_guest { (guest, server) } else { (server, guest) };
        resetting.reset();
        drop(resetting);
        expect_reset(&mut other).await;
        assert!(rig.closure().await.error.unwrap().contains("reset"));
    }
}

#[tokio::test]
async fn a_dead_port_is_refused_with_its_reason_on_record() {
    let mut rig = Rig::with(loopback());
    let unlistened = tokio::net::TcpSocket::new_v4().unwrap();
    unlistened.bind((LOOPBACK, 0).into()).unwrap();
    let error = rig.connect(unlistened.local_addr().unwrap()).await.unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::ConnectionRefused);
    let (allow, closure) = (rig.allow().await, rig.closure().await);
    assert_eq!((allow.rule, allow.signal), (Rule::Allowlist, Some(Signal::DirectIpNoSni)));
    assert_eq!((closure.flow, closure.error), (allow.flow, Some(error.to_string())));
}

#[tokio::test]
async fn a_certificate_with_many_names_does_not_make_a_record_too_large_for_the_ledger() {
    let (mut rig, (_listener, address)) = (Rig::with(loopback()), listen().await);
    let route = rig.mediator.route(Protocol::Tcp, address);
    let pass = rig.mediator.admit(&route, Uuid::nil()).await.unwrap();
    let mismatch = rustls::CertificateError::NotValidForNameContext {
        expected: "a.test".try_into().unwrap(),
        presented: vec!["b".repeat(250); 100],
    };
    pass.fail(&io::Error::other(rustls::Error::from(mismatch)));
    drop(pass);
    rig.mediator.ledger.flush().await.unwrap();
    rig.allow().await;
    let error = rig.closure().await.error.unwrap();
    assert!(error.len() == 400 && error.contains("not valid for name \"a.test\""), "{error}");
}

/// Under a lock, with `a.test` and `b.test` at the loopback address.
fn shared_address() -> Rig {
    let pinned = ["a.test", "b.test"].map(|name| (name.into(), LOOPBACK)).into();
    let policy = Policy { is_locked: true, ..allowing(&["a.test", "b.test", "elsewhere.test"]) };
    Rig::new(policy, &HostNetwork { pinned, ..HostNetwork::default() })
}

#[tokio::test]
async fn a_server_gets_no_byte_of_a_hello_that_is_denied() {
    let mut rig = shared_address();
    for (name, rule) in [("elsewhere.test", Rule::NameMismatch), ("c.test", Rule::LockedAllowlist)]
    {
        let (mut guest, mut server) = rig.connect_to_new_server().await;
        let hello = hello(name);
        let (front, back) = hello.split_at(hello.len() - 1);
        send(&mut guest, front).await;
        send(&mut server, "?").await;
        expect(&mut guest, "?").await;
        send(&mut guest, back).await;
        expect_reset(&mut server).await;
        expect_reset(&mut guest).await;
        let denial = rig.denial().await;
        assert_eq!((denial.rule, denial.flow.host.as_deref()), (rule, Some(name)));
        assert_eq!(rig.closure().await.bytes_out, 0);
    }
}

#[tokio::test]
async fn each_request_of_a_connection_is_judged() {
    let mut rig = shared_address();
    let (mut guest, mut server) = rig.connect_to_new_server().await;
    let request = |host| format!("GET / HTTP/1.1\r\nHost: {host}\r\n\r\n");
    send(&mut guest, request("b.test")).await;
    expect(&mut server, request("b.test")).await;
    send(&mut guest, request("c.test")).await;
    expect_reset(&mut server).await;
    assert_eq!(rig.denial().await.rule, Rule::LockedAllowlist);
    assert_eq!(rig.closure().await.flow.host.unwrap(), "b.test");
}

#[tokio::test]
async fn a_hello_is_handed_over_whole_for_interception() {
    let (host, ledger) = (HostNetwork::default(), Ledger::recording().0);
    let mediator = Mediator::new(
        Some(loopback()),
        &host,
        true,
        ledger,
        Tripwires::default(),
        TimeScale::default(),
    );
    let (listener, address) = listen().await;
    let open = async || {
        let route = mediator.route(Protocol::Tcp, address);
        let opened = mediator.open(route, Uuid::nil(), Forwarding::Possible).await.unwrap();
        let (guest, ours) = pair().await;
        (guest, crate::tcp::carry(ours, opened), accept(&listener).await)
    };
    let sent = hello("a.test");

    let (mut guest, carried, _server) = open().await;
    send(&mut guest, &sent).await;
    guest.shutdown().await.unwrap();
    let mut hello = carried.await.unwrap();
    assert_eq!(hello.host.name(), Some("a.test"));
    let mut replayed = Vec::new();
    hello.guest.read_to_end(&mut replayed).await.unwrap();
    assert_eq!(replayed, sent);

    let (mut guest, carried, mut server) = open().await;
    let late = async {
        send(&mut server, "hi").await;
        expect(&mut guest, "hi").await;
        send(&mut guest, &sent).await;
        expect_reset(&mut server).await;
    };
    assert!(tokio::join!(carried, late).0.is_none());
}

#[tokio::test]
async fn an_isolated_guest_reaches_only_the_upstreams_of_its_broker() {
    let (ledger, records) = Ledger::recording();
    let mediator = Mediator::new(
        None,
        &HostNetwork::default(),
        false,
        ledger,
        Tripwires::default(),
        TimeScale::default(),
    );
    let mut rig = Rig { mediator, records };
    let (listener, address) = listen().await;
    assert_eq!(rig.connect(address).await.unwrap_err().kind(), io::ErrorKind::PermissionDenied);
    assert_eq!(rig.denial().await.rule, Rule::Isolated);
    assert!(rig.mediator.reach_for_guest("a.test", 1, Uuid::nil()).await.is_err());
    assert_eq!(rig.denial().await.rule, Rule::Isolated);

    let upstream = rig.mediator.reach_upstream("127.0.0.1", address.port(), false).await;
    upstream.unwrap().write_all(b"x").await.unwrap();
    accept(&listener).await;
}

#[tokio::test]
async fn a_tunnel_of_the_broker_is_looked_up_on_the_record_and_watched() {
    let mut rig = shared_address();
    let (_listener, address) = listen().await;
    let id = Uuid::now_v7();
    let mut stream = rig.mediator.reach_for_guest("B.test", address.port(), id).await.unwrap();
    assert_eq!(rig.allow().await.flow.protocol, Protocol::Dns);
    assert_eq!(rig.closure().await.answers, [LOOPBACK]);
    let flow = rig.allow().await.flow;
    assert_eq!(
        (flow.operation_id, flow.host.unwrap(), flow.dst),
        (id, "b.test".into(), Some(address))
    );

    assert!(stream.write_all(&hello("c.test")).await.is_err());
    assert!(stream.write_all(b"more").await.and(stream.flush().await).is_err());
    drop(stream);
    assert_eq!(rig.denial().await.rule, Rule::LockedAllowlist);
    assert_eq!(rig.closure().await.bytes_out, 0);
}

#[tokio::test]
async fn a_flow_that_is_closed_from_outside_carries_no_more() {
    let mut rig = Rig::with(loopback());
    let (mut guest, mut server) = rig.connect_to_new_server().await;
    send(&mut guest, "ab").await;
    expect(&mut server, "ab").await;
    rig.mediator.flows.close_all("the run ended");
    let closure = rig.closure().await;
    assert_eq!((closure.bytes_out, closure.error.unwrap()), (2, "the run ended".into()));
    send(&mut guest, "c").await;
    expect_reset(&mut server).await;
    tokio::time::pause();
    assert!(tokio::time::timeout(Duration::from_secs(5), rig.records.recv()).await.is_err());
}

#[test]
fn the_kernel_knows_the_hosts_own_address_in_each_form() {
    for form in ["127.0.0.1", "::ffff:127.0.0.1", "64:ff9b::127.0.0.1"] {
        assert!(is_own(form.parse().unwrap()), "{form}");
    }
}

#[tokio::test]
async fn a_server_that_ends_early_and_reads_late_still_gets_all() {
    let mut rig = Rig::with(loopback());
    let (mut guest, mut server) = rig.connect_to_new_server().await;
    server.shutdown().await.unwrap();
    // More than the server's kernel takes, and less than ours does.
    let upload = vec![0; 300 << 10];
    send(&mut guest, &upload).await;
    guest.shutdown().await.unwrap();
    assert_eq!(rig.closure().await.error, None);
    assert_eq!(server.read_to_end(&mut Vec::new()).await.unwrap(), upload.len());
}
