use std::collections::HashSet;
use std::num::NonZeroU16;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hickory_proto::op::{Message, MessageType, ResponseCode};
use hickory_proto::rr::RecordType;
use microagent_journal::TimeScale;
use tokio::net::UdpSocket;
use tokio::time::Instant;

use super::mock::{Mock, address, alias, many_addresses, reply};
use super::{ip, resolver};
use crate::dns::exchange::MAX_RECORDS;
use crate::dns::{LookupError, Resolver, absolute};
use crate::plan::HostNetwork;

#[tokio::test]
async fn pins_come_before_the_hosts_file_and_neither_is_asked_about() {
    let mock = Mock::silent().await;
    let entry = |name: &str, address| (name.to_owned(), ip(address));
    let resolver = resolver(&HostNetwork {
        pinned: vec![entry("DB.test.", "192.0.2.1")],
        hosts: vec![entry("db.test", "2001:db8::2"), entry("cache", "192.0.2.3")],
        ..mock.host()
    });
    assert_eq!(resolver.lookup("db.TEST").await.unwrap(), [ip("192.0.2.1")]);
    assert_eq!(resolver.lookup("cache.").await.unwrap(), [ip("192.0.2.3")]);
    assert!(mock.queries().is_empty());
}

#[tokio::test]
async fn only_a_name_without_a_dot_is_searched_for() {
    let mock = Mock::with(vec![address("db.second.test", "192.0.2.1")]).await;
    let search = ["first.test", "second.test", "third.test"].map(String::from).into();
    let resolver = resolver(&HostNetwork { search, ..mock.host() });
    assert_eq!(resolver.find("db", RecordType::A).await.unwrap().data, [ip("192.0.2.1").into()]);
    assert!(matches!(resolver.find("db.x", RecordType::A).await, Err(LookupError::NoSuchName)));
    assert_eq!(mock.names(), ["db.first.test.", "db.second.test.", "db.x."]);
}

#[tokio::test]
async fn aliases_are_followed_and_other_names_passed_over() {
    let mock = Mock::with(vec![
        address("edge.test", "2001:db8::1"),
        address("edge.test", "192.0.2.1"),
        address("other.test", "192.0.2.2"),
        alias("cdn.test", "EDGE.test"),
        alias("www.test", "cdn.test"),
        alias("loop.test", "loop.test"),
        alias("dangling.test", "nowhere.test"),
    ])
    .await;
    let resolver = resolver(&mock.host());
    assert_eq!(resolver.lookup("www.test").await.unwrap(), ["192.0.2.1", "2001:db8::1"].map(ip));
    assert!(matches!(resolver.lookup("loop.test").await, Err(LookupError::Malformed)));
    assert!(matches!(resolver.lookup("dangling.test").await, Err(LookupError::NoAddress)));
    assert!(matches!(resolver.lookup("two words").await, Err(LookupError::BadName)));
    assert!(mock.queries().iter().map(|query| query.id).collect::<HashSet<_>>().len() > 1);
}

#[tokio::test]
async fn a_truncated_answer_is_fetched_by_tcp_and_cut_to_the_limit() {
    let mock = Mock::with(many_addresses("many.test", 200)).await;
    assert_eq!(resolver(&mock.host()).lookup("many.test").await.unwrap().len(), MAX_RECORDS);
}

#[tokio::test]
async fn replies_to_other_queries_are_ignored() {
    let mock = Mock::new(|query, _| {
        let forged = |change: fn(&mut Message)| {
            let mut forged = reply(query, vec![address("a.test", "192.0.2.66")]);
            change(&mut forged);
            forged
        };
        let replies = [
            forged(|it| it.metadata.id ^= 1),
            forged(|it| it.metadata.message_type = MessageType::Query),
            forged(|it| it.queries[0].name = absolute("b.test").unwrap()),
            forged(|it| it.queries[0].query_type = RecordType::MX),
            forged(|it| it.queries.clear()),
            reply(query, vec![address("a.test", "192.0.2.1")]),
        ];
        replies.iter().map(|reply| reply.to_vec().unwrap()).collect()
    })
    .await;
    assert_eq!(resolver(&mock.host()).lookup("a.test").await.unwrap(), [ip("192.0.2.1")]);
}

#[tokio::test]
async fn resolvers_are_tried_in_turn_until_one_knows() {
    let sound = Mock::with(vec![address("a.test", "192.0.2.1")]).await;
    let mocks = [Mock::failing().await, Mock::silent().await, sound];
    let resolvers = mocks.iter().map(|mock| mock.address).collect();
    let in_turn = resolver(&HostNetwork { resolvers, ..HostNetwork::default() });
    assert_eq!(in_turn.lookup("a.test").await.unwrap(), [ip("192.0.2.1")]);
    assert!(mocks.iter().all(|mock| !mock.queries().is_empty()));

    let failure = resolver(&mocks[0].host()).lookup("a.test").await;
    assert!(matches!(failure, Err(LookupError::Failed(ResponseCode::ServFail))));
    let failure = resolver(&HostNetwork::default()).lookup("a.test").await;
    assert!(matches!(failure, Err(LookupError::NoResolver)));
}

#[tokio::test]
async fn a_lost_query_is_sent_again() {
    let has_lost_one = AtomicBool::new(false);
    let mock = Mock::new(move |query, _| {
        let reply = reply(query, vec![address("a.test", "192.0.2.1")]).to_vec().unwrap();
        has_lost_one.swap(true, Ordering::Relaxed).then_some(reply).into_iter().collect()
    })
    .await;
    assert_eq!(resolver(&mock.host()).find("a.test", RecordType::A).await.unwrap().data.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn silence_ends_at_the_scaled_deadline() {
    let mock = Mock::silent().await;
    let resolver = Resolver::new(&mock.host(), TimeScale(NonZeroU16::new(10).unwrap()));
    let began = Instant::now();
    assert!(matches!(resolver.lookup("a.test").await, Err(LookupError::TimedOut)));
    assert_eq!(began.elapsed(), Duration::from_secs(40));
}

#[tokio::test]
async fn a_lookup_past_64_waits_until_another_has_its_answer() {
    let server = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let host = HostNetwork { resolvers: vec![server.local_addr().unwrap()], ..Default::default() };
    // So patient that no query is sent twice.
    let [busy, idle] = [(); 2].map(|()| Resolver::new(&host, TimeScale(NonZeroU16::MAX)));
    let find = |resolver: &Resolver, name: &'static str| {
        let resolver = resolver.clone();
        tokio::spawn(async move { resolver.find(name, RecordType::A).await });
    };
    let expect = async |name| {
        let mut bytes = [0; 512];
        let (length, asker) = server.recv_from(&mut bytes).await.unwrap();
        let query = Message::from_vec(&bytes[..length]).unwrap();
        assert_eq!(query.queries[0].name, absolute(name).unwrap());
        (query, asker)
    };
    (0..64).for_each(|_| find(&busy, "early.test"));
    find(&busy, "late.test");
    let (query, asker) = expect("early.test").await;
    for _ in 1..64 {
        expect("early.test").await;
    }
    // A query that had left would arrive before this one.
    find(&idle, "other.test");
    expect("other.test").await;

    server.send_to(&reply(&query, Vec::new()).to_vec().unwrap(), asker).await.unwrap();
    expect("late.test").await;
}
