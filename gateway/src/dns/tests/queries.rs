use hickory_proto::op::{Edns, Message, OpCode, ResponseCode};
use hickory_proto::rr::rdata::TXT;
use hickory_proto::rr::{DNSClass, Name, RData, RecordType};
use microagent_journal::access::{Access, Rule};
use tokio::io::AsyncWriteExt;
use tokio::task::JoinSet;

use super::mock::{Mock, address, alias, many_addresses, record};
use super::{Gateway, addresses, ip, locked_to, query, service};
use crate::dns::exchange::{read_framed, write_framed};
use crate::dns::service::MAX_QUERIES;
use crate::ledger::Ledger;
use crate::plan::HostNetwork;
use crate::policy::{Caps, Policy};

fn open() -> Option<Policy> {
    Some(Policy::default())
}

#[tokio::test]
async fn an_answer_is_recorded_and_binds_the_name_that_was_asked() {
    let records = vec![alias("www.a.test", "cdn.test"), address("cdn.test", "192.0.2.1")];
    let mock = Mock::with(records).await;
    let mut gateway = Gateway::new(locked_to(".a.test"), &mock.host());
    let reply = gateway.ask("WwW.a.test", RecordType::A).await;
    let [answer] = &reply.answers[..] else { panic!("{reply}") };
    assert_eq!((reply.id, answer.name.to_ascii(), answer.ttl), (7, "WwW.a.test.".into(), 300));
    assert_eq!(gateway.bindings.names_of(ip("192.0.2.1")), ["www.a.test"]);

    let records = gateway.records().await;
    let [Access::Allow(allow), Access::Close(close)] = &records[..] else { panic!("{records:?}") };
    assert_eq!((allow.rule, allow.entry.as_deref()), (Rule::Allowlist, Some(".a.test")));
    assert_eq!((allow.flow.to_string(), &allow.flow), ("dns www.a.test".into(), &close.flow));
    assert_eq!((&close.answers, &close.error), (&vec![ip("192.0.2.1")], &None));
    assert_eq!(close.bytes_in, reply.to_vec().unwrap().len() as u64);
}

#[tokio::test]
async fn only_the_name_and_the_type_reach_the_resolver() {
    let text = RData::TXT(TXT::try_new([*b"hello"].into_iter()).unwrap());
    let mock = Mock::with(vec![record("a.test", text.clone())]).await;
    let mut laden = query("A.tEsT", RecordType::TXT);
    laden.metadata.checking_disabled = true;
    laden.add_additional(record("stowaway.test", text.clone())).set_edns(Edns::new());
    assert_eq!(Gateway::new(open(), &mock.host()).send(&laden).await.answers[0].data, text);

    let seen = mock.queries().remove(0);
    let mut bare = query("a.test", RecordType::TXT);
    (bare.metadata.id, bare.metadata.recursion_desired) = (seen.id, true);
    assert_eq!(seen.to_vec().unwrap(), bare.to_vec().unwrap());
}

#[tokio::test]
async fn a_denied_query_never_reaches_the_resolver() {
    use ResponseCode::{FormErr, NXDomain, NotImp, Refused};
    let changed = |change: fn(&mut Message)| {
        let mut query = query("a.test", RecordType::A);
        change(&mut query);
        query
    };
    let labelled = |labels: &[&[u8]]| {
        let mut query = query("a.test", RecordType::A);
        query.queries[0].name = Name::from_labels(labels.iter().copied()).unwrap();
        query
    };
    let (locked, odd) = (|| locked_to(".a.test"), "deny dns a.test: unmediatable");
    let reverse = query("1.0.0.10.in-addr.arpa", RecordType::PTR);
    let cases = [
        (locked(), query("b.test", RecordType::A), Refused, "deny dns b.test: locked_allowlist"),
        (
            locked(),
            query("ba.test", RecordType::TXT),
            Refused,
            "deny dns ba.test: locked_allowlist",
        ),
        (locked(), labelled(&[b"x.a", b"test"]), Refused, r"deny dns x\.a.test: unmediatable"),
        (open(), labelled(&[b"\x1b\n", b"test"]), Refused, r"deny dns \033\012.test: unmediatable"),
        (None, query("a.test", RecordType::A), Refused, "deny dns a.test: isolated"),
        (open(), reverse, NXDomain, "deny dns 1.0.0.10.in-addr.arpa: inside"),
        (open(), query("a.test", RecordType::AXFR), NotImp, odd),
        (open(), changed(|it| it.metadata.op_code = OpCode::Update), NotImp, odd),
        (open(), changed(|it| it.queries[0].query_class = DNSClass::CH), NotImp, odd),
        (
            open(),
            changed(|it| it.queries.push(it.queries[0].clone())),
            FormErr,
            "deny dns: unmediatable",
        ),
    ];
    let mock = Mock::failing().await;
    for (policy, query, code, summary) in cases {
        let mut gateway = Gateway::new(policy, &mock.host());
        assert_eq!(gateway.send(&query).await.response_code, code, "{summary}");
        assert_eq!(gateway.summaries().await, [summary]);
    }
    assert!(mock.queries().is_empty());
}

#[tokio::test]
async fn no_query_leaves_before_its_record_is_durable() {
    let mock = Mock::with(vec![address("a.test", "192.0.2.1")]).await;
    let (ledger, mut supervisor) = Ledger::supervised();
    let (service, _) = service(open(), &mock.host(), ledger);
    let unrecorded = query("unrecorded.test", RecordType::A).to_vec().unwrap();
    let (reply, ()) = tokio::join!(service.answer(&unrecorded), async {
        assert!(matches!(supervisor.receive().await, Some(Access::Allow(_))));
        // A query that had left would reach the mock before this one.
        Gateway::new(open(), &mock.host()).ask("a.test", RecordType::A).await;
        drop(supervisor);
    });
    assert_eq!(Message::from_vec(&reply.unwrap()).unwrap().response_code, ResponseCode::Refused);
    assert_eq!(mock.names(), ["a.test."]);
}

#[tokio::test]
async fn queries_spend_the_runs_bytes_but_not_its_connections() {
    let mock = Mock::with(vec![address("a.test", "192.0.2.1")]).await;
    let caps = Caps { total_bytes: 100, connections: 1, ..Caps::default() };
    let mut gateway = Gateway::new(Some(Policy { caps, ..Policy::default() }), &mock.host());
    let ask = || gateway.ask("a.test", RecordType::A);
    let (first, second) = tokio::join!(ask(), ask());
    assert_eq!((first.answers.len(), second.answers.len()), (1, 1));
    assert_eq!(ask().await.response_code, ResponseCode::Refused);
    assert_eq!(gateway.summaries().await[4..], ["deny dns a.test: max_total_bytes"]);
    assert_eq!(mock.queries().len(), 2);
}

#[tokio::test]
async fn service_bindings_are_withheld() {
    let mock = Mock::failing().await;
    let mut gateway = Gateway::new(open(), &mock.host());
    for kind in [RecordType::HTTPS, RecordType::SVCB] {
        let reply = gateway.ask("a.test", kind).await;
        assert_eq!((reply.response_code, reply.answers.len()), (ResponseCode::NoError, 0));
        assert!(matches!(gateway.records().await[..], [Access::Allow(_), Access::Close(_)]));
    }
    assert!(mock.queries().is_empty());
}

#[tokio::test]
async fn only_a_proxied_name_that_cannot_be_resolved_gets_a_synthetic_address() {
    let known = Mock::with(vec![address("known.proxied.test", "192.0.2.1")]).await;
    let hosts = [
        (HostNetwork::default(), ResponseCode::ServFail),
        (Mock::failing().await.host(), ResponseCode::ServFail),
        (known.host(), ResponseCode::NXDomain),
    ];
    for (host, failure) in hosts {
        let mut gateway = Gateway::new(open(), &host);
        assert_eq!(gateway.ask("direct.test", RecordType::A).await.response_code, failure);
        assert!(matches!(&gateway.records().await[1], Access::Close(it) if it.error.is_some()));

        let synthetic = addresses(&gateway.ask("a.proxied.test", RecordType::A).await)[0];
        assert_eq!(gateway.bindings.synthetic_name(synthetic).unwrap(), "a.proxied.test");
        let reply = gateway.ask("a.proxied.test", RecordType::AAAA).await;
        assert_eq!((reply.response_code, reply.answers.len()), (ResponseCode::NoError, 0));
    }
    let reply = Gateway::new(open(), &known.host()).ask("known.proxied.test", RecordType::A).await;
    assert_eq!(addresses(&reply), [ip("192.0.2.1")]);
}

#[tokio::test]
async fn a_long_answer_needs_edns_or_tcp() {
    let mock = Mock::with(many_addresses("many.test", 60)).await;
    let gateway = Gateway::new(open(), &mock.host());
    let mut query = query("many.test", RecordType::A);
    assert!(gateway.send(&query).await.truncation);

    let (mut guest, stream) = tokio::io::duplex(4096);
    for _ in 0..2 {
        write_framed(&mut guest, &query.to_vec().unwrap()).await.unwrap();
    }
    guest.shutdown().await.unwrap();
    gateway.service.serve(stream).await.unwrap();
    for _ in 0..2 {
        let reply = Message::from_vec(&read_framed(&mut guest, 4096).await.unwrap()).unwrap();
        assert_eq!(reply.answers.len(), 60);
    }

    query.edns.insert(Edns::new()).set_max_payload(1232);
    assert_eq!(gateway.send(&query).await.answers.len(), 60);
}

#[tokio::test(start_paused = true)]
async fn a_connection_ends_when_it_idles_or_announces_too_much() {
    let mut gateway = Gateway::new(open(), &HostNetwork::default());
    let (_guest, stream) = tokio::io::duplex(64);
    assert!(gateway.service.serve(stream).await.is_err());

    let (mut guest, stream) = tokio::io::duplex(64);
    guest.write_u16(u16::MAX).await.unwrap();
    gateway.service.serve(stream).await.unwrap();
    assert_eq!(gateway.summaries().await, ["deny dns: unmediatable"]);
}

#[tokio::test]
async fn a_query_past_4096_bytes_is_denied() {
    let mock = Mock::with(vec![address("a.test", "192.0.2.1")]).await;
    let mut gateway = Gateway::new(open(), &mock.host());
    let mut padded = query("a.test", RecordType::A).to_vec().unwrap();
    padded.resize(4097, 0);
    assert_eq!(gateway.service.answer(&padded).await, None);
    assert_eq!(gateway.summaries().await, ["deny dns: unmediatable"]);
    let reply = gateway.service.answer(&padded[..4096]).await.unwrap();
    assert_eq!(addresses(&Message::from_vec(&reply).unwrap()), [ip("192.0.2.1")]);
}

#[tokio::test]
async fn a_flood_is_denied_past_the_limit_and_each_allowed_query_has_an_end() {
    let mut gateway = Gateway::new(open(), &Mock::silent().await.host());
    let mut flood = JoinSet::new();
    for _ in 0..=MAX_QUERIES {
        let (service, query) = (gateway.service.clone(), query("a.test", RecordType::A));
        flood.spawn(async move { service.answer(&query.to_vec().unwrap()).await });
    }
    flood.join_next().await;
    flood.shutdown().await;
    let summaries = gateway.summaries().await;
    let count = |start| summaries.iter().filter(|it| it.starts_with(start)).count();
    assert_eq!(count("deny dns a.test: max_connections"), 1);
    assert!(count("allow") > 0);
    assert_eq!(count("allow"), count("close"));
}
