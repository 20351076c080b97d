//! The destinations here are synthetic, so the mock proxy is the only address that is known.

use microagent_journal::access::{Rule, Signal};

use super::*;
use crate::host::Host;
use crate::host_proxy::HostProxies;
use crate::plan::Proxies;

const AUTHORIZATION: &str = "Basic bWU6cEBzcw==";

fn behind(proxies: Proxies) -> HostNetwork {
    HostNetwork { proxies, ..HostNetwork::default() }
}

async fn rig() -> (Rig, TcpListener) {
    let (proxy, address) = listen().await;
    let host = behind(Proxies { all: format!("http://me:p%40ss@{address}"), ..Proxies::default() });
    (Rig::new(Policy { is_locked: true, ..allowing(&["a.test", ".localhost"]) }, &host), proxy)
}

fn address_of(rig: &Rig, name: &str, port: u16) -> SocketAddr {
    (rig.mediator.bindings.synthesize(name), port).into()
}

async fn answer_connect(proxy: &TcpListener, port: u16, reply: &str) -> TcpStream {
    let mut stream = accept(proxy).await;
    let request = format!(
        "CONNECT a.test:{port} HTTP/1.1\r\nHost: a.test:{port}\r\n\
         Proxy-Authorization: {AUTHORIZATION}\r\n\r\n"
    );
    expect(&mut stream, request).await;
    send(&mut stream, reply).await;
    stream
}

#[tokio::test]
async fn a_tunnel_is_asked_for_by_name() {
    let (mut rig, proxy) = rig().await;
    let answer = answer_connect(&proxy, 22, "HTTP/1.0 200 OK\r\n\r\nSSH-2.0");
    let (guest, _tunnel) = tokio::join!(rig.connect(address_of(&rig, "a.test", 22)), answer);
    expect(&mut guest.unwrap(), "SSH-2.0").await;
    assert_eq!(rig.allow().await.flow.host.unwrap(), "a.test");
}

#[tokio::test]
async fn plain_http_goes_as_requests_that_are_each_judged() {
    let (mut rig, proxy) = rig().await;
    for (last, rule) in [
        ("GET / HTTP/1.1\r\nHost: b.test\r\n\r\n", Rule::LockedAllowlist),
        ("CONNECT b.test:1 HTTP/1.1\r\nHost: a.test\r\n\r\n", Rule::Unmediatable),
        ("TRACE / HTTP/1.1\r\nHost: a.test\r\n\r\n", Rule::Unmediatable),
        ("\0\r\n", Rule::Unmediatable),
    ] {
        let mut guest = rig.connect(address_of(&rig, "a.test", 80)).await.unwrap();
        let mut stream = accept(&proxy).await;
        send(&mut guest, "GET http://b.test/x?y HTTP/1.1\r\nHost: a.test\r\n\r\n").await;
        let request = format!(
            "GET http://a.test/x?y HTTP/1.1\r\nHost: a.test\r\n\
             proxy-authorization: {AUTHORIZATION}\r\n\r\n"
        );
        expect(&mut stream, request).await;
        let response = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi";
        send(&mut stream, response).await;
        expect(&mut guest, response).await;

        send(&mut guest, last).await;
        expect_reset(&mut stream).await;
        rig.allow().await;
        assert_eq!(rig.denial().await.rule, rule);
        rig.closure().await;
    }
}

#[tokio::test]
async fn a_port_to_which_the_proxy_will_not_tunnel_is_tried_as_plain_http() {
    let (mut rig, proxy) = rig().await;
    let answer = answer_connect(&proxy, 8080, "HTTP/1.1 403 Forbidden\r\n\r\n");
    let (guest, _) = tokio::join!(rig.connect(address_of(&rig, "a.test", 8080)), answer);
    let (mut guest, mut stream) = (guest.unwrap(), accept(&proxy).await);
    send(&mut guest, "GET / HTTP/1.0\r\n\r\n").await;
    expect(&mut stream, "GET http://a.test:8080/ HTTP/1.0\r\n").await;
    send(&mut stream, "HTTP/1.0 200 OK\r\n\r\nuntil the end").await;
    stream.shutdown().await.unwrap();
    let mut response = String::new();
    guest.read_to_string(&mut response).await.unwrap();
    assert!(response.ends_with("\r\n\r\nuntil the end"), "{response}");
    rig.allow().await;
    assert_eq!(rig.closure().await.error, None);
}

#[tokio::test]
async fn a_proxy_that_refuses_fails_the_connection() {
    let (mut rig, proxy) = rig().await;
    let answer = answer_connect(&proxy, 443, "HTTP/1.1 407 Who\r\n\r\n");
    assert!(tokio::join!(rig.connect(address_of(&rig, "a.test", 443)), answer).0.is_err());
    rig.allow().await;
    assert_eq!(rig.closure().await.error.unwrap(), "the host's proxy answered 407");
}

#[tokio::test(start_paused = true)]
async fn dialling_is_given_up_after_20_seconds() {
    let ((rig, _silent_proxy), began) = (rig().await, tokio::time::Instant::now());
    let error = rig.connect(address_of(&rig, "a.test", 443)).await.unwrap_err();
    assert_eq!((error.kind(), began.elapsed().as_secs()), (io::ErrorKind::TimedOut, 20));
}

#[tokio::test]
async fn an_https_proxy_is_greeted_in_tls_and_its_failure_is_recorded_with_the_cause() {
    let (proxy, address) = listen().await;
    let host = behind(Proxies { all: format!("https://{address}"), ..Proxies::default() });
    let mut rig = Rig::new(Policy::default(), &host);
    let answer = async {
        let mut stream = accept(&proxy).await;
        expect(&mut stream, [22, 3]).await;
        send(&mut stream, "HTTP/1.1 200 OK\r\n\r\n").await;
        stream
    };
    assert!(tokio::join!(rig.connect(address_of(&rig, "a.test", 443)), answer).0.is_err());
    rig.allow().await;
    let error = rig.closure().await.error.unwrap();
    assert!(error.starts_with("cannot reach the host's proxy: received corrupt"), "{error}");
}

#[tokio::test]
async fn the_policy_applies_before_the_proxy() {
    let (rig, _proxy) = rig().await;
    for (protocol, name, rule) in [
        (Protocol::Tcp, "b.test", Rule::LockedAllowlist),
        (Protocol::Tcp, "x.localhost", Rule::Inside),
        (Protocol::Udp, "a.test", Rule::Unmediatable),
    ] {
        let route = rig.mediator.route(protocol, address_of(&rig, name, 123));
        assert_eq!((route.ruling.is_allowed(), route.ruling.rule), (false, rule));
    }
    let quic = rig.mediator.route(Protocol::Udp, address_of(&rig, "a.test", 443));
    assert_eq!(quic.peer.signal(Protocol::Udp), Some(Signal::QuicUdp443));
}

#[test]
fn the_variables_choose_the_proxy_and_an_unusable_one_is_not_passed_over() {
    let proxies = HostProxies::new(&behind(Proxies {
        http: "plain.test:3128".into(),
        all: "socks5://socks.test".into(),
        exempt: ".near.test, 10.0.0.0/8".into(),
        ..Proxies::default()
    }));
    let pick = |host, port| {
        let proxy = proxies.pick(&[Host::parse(host).unwrap()], port, None)?;
        Some(proxy.location().map(|(host, port)| host.authority(port)).ok())
    };
    assert_eq!(pick("a.test", 80), Some(Some("plain.test:3128".into())));
    assert_eq!(pick("a.test", 443), Some(None));
    for exempt in ["x.near.test", "10.1.2.3", "localhost", "::1"] {
        assert_eq!(pick(exempt, 80), None);
    }
}
