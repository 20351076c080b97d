use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use microagent_journal::access::{Access, Verdict};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{sleep, timeout};

use super::seeded;
use super::stage::{End, Stage, VALUE, endpoint};
use crate::target;

fn stage() -> (Stage, End) {
    Stage::brokering([endpoint("http://api.test/v1")])
}

#[tokio::test(start_paused = true)]
async fn a_long_method_does_not_make_a_long_record() {
    let (stage, mut guest) = stage();
    guest.say(&format!("{} / HTTP/1.1", "M".repeat(30_000)), "").await;
    assert_eq!(stage.last_request().await.method.len(), 32);
}

#[tokio::test(start_paused = true)]
async fn a_head_that_trickles_is_cut_off() {
    let (_stage, mut guest) = stage();
    guest.send("GET / HTTP/1.1\r\nX: ").await;
    let mut sent = 0;
    while guest.0.write_all(b"a").await.is_ok() {
        sleep(Duration::from_secs(7)).await;
        sent += 1;
        assert!(sent < 10);
    }
}

#[tokio::test(start_paused = true)]
async fn a_guest_that_stops_sending_or_reading_loses_its_upstream() {
    for length in [100, 0] {
        let (mut stage, mut guest) = stage();
        guest.say(&format!("PUT / HTTP/1.1\nContent-Length: {length}"), "").await;
        let mut upstream = stage.accept("upstream api.test:80").await;
        upstream.head().await;
        let until_closed = async {
            if length == 0 {
                upstream.send("HTTP/1.1 200 OK\r\n\r\n").await;
                while upstream.0.write_all(&[b' '; 4096]).await.is_ok() {}
            }
            upstream.rest().await
        };
        assert_eq!(timeout(Duration::from_secs(301), until_closed).await.unwrap(), "");
        assert!(stage.last_response().await.error.is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_has_one_length_when_it_leaves() {
    let (mut stage, mut guest) = stage();
    let head = "GET / HTTP/1.1\nContent-Length: 1\nTransfer-Encoding: chunked\n\
        Connection: transfer-encoding";
    guest.say(head, "").await;
    guest.send("4\r\nbody\r\n0\r\n\r\n").await;
    let request = stage.accept("upstream api.test:80").await.message().await;
    assert_eq!((request.header("content-length"), &*request.body), (None, "body"));
}

/// Sends back the head of a request, and gives it.
async fn echo(mut upstream: End) -> Option<String> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(upstream.0.read_u8().await.ok()?);
    }
    let start = format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}", head.len());
    let _ = upstream.0.write_all(&[start.as_bytes(), b"\r\n\r\n", &head].concat()).await;
    upstream.rest().await;
    Some(String::from_utf8_lossy(&head).into())
}

fn damaged_requests() -> impl Strategy<Value = Vec<u8>> {
    let line = select(vec![
        "GET /a?k=@secret:api HTTP/1.1",
        "POST http://evil.test/../b HTTP/1.1",
        "PUT /%2e%2e/\\..\\c HTTP/1.0",
        "HEAD //evil.test HTTP/1.1",
        "CONNECT evil.test:1 HTTP/1.1",
    ]);
    let field = select(vec![
        "Host: evil.test",
        "X-Key: @secret:api",
        "Authorization: Basic eDpAc2VjcmV0OmFwaQ==",
        "Content-Length: 3",
        "Content-Length: 0",
        "Content-Length: 18446744073709551615",
        "Transfer-Encoding: chunked",
        "Transfer-Encoding: gzip, chunked",
        "Connection: host, content-length, upgrade",
        "Upgrade: h2c",
        "Expect: 100-continue",
    ]);
    let body =
        select(vec!["", "abc", "1\r\na\r\n0\r\nHost: evil.test\r\n\r\n", "ffffffffffff\r\n"]);
    let request =
        (line, prop::collection::vec(field, 0..4), body).prop_map(|(line, fields, body)| {
            let fields: String = fields.iter().flat_map(|field| [field, "\r\n"]).collect();
            format!("{line}\r\n{fields}\r\n{body}")
        });
    let damage = prop::collection::vec((any::<Index>(), any::<u8>()), 0..3);
    (prop::collection::vec(request, 1..4), damage).prop_map(|(requests, damage)| {
        let mut bytes = requests.concat().into_bytes();
        damage.into_iter().for_each(|(index, byte)| *index.get_mut(&mut bytes) = byte);
        bytes
    })
}

async fn withstand(bytes: Vec<u8>) {
    let (mut stage, mut guest) = stage();
    guest.send(bytes).await;
    guest.0.shutdown().await.unwrap();
    let mut echoes = tokio::task::JoinSet::new();
    let upstreams = async {
        while let Some((label, stream)) = stage.dials.recv().await {
            assert_eq!(label, "upstream api.test:80");
            echoes.spawn(echo(End::new(stream)));
        }
    };
    let seen = tokio::select! {
        seen = guest.rest() => seen,
        () = upstreams => unreachable!("the stage holds a sender"),
    };
    let login = STANDARD.encode(format!("x:{VALUE}"));
    assert!(!seen.contains(&VALUE[12..]) && !seen.contains(&login[8..24]), "{seen}");

    let heads: Vec<_> = echoes.join_all().await.into_iter().flatten().collect();
    for head in &heads {
        assert!(head.split(' ').nth(1).unwrap().starts_with("/v1/"), "{head}");
        let head = head.to_ascii_lowercase();
        assert!(head.matches("\nhost:").count() == 1 && head.contains("\nhost: api.test\r"));
        let lengths = ["\ncontent-length:", "\ntransfer-encoding:"].map(|it| head.matches(it));
        assert!(lengths.into_iter().flatten().count() <= 1, "{head}");
    }
    let records = stage.records().await;
    let count = |is: fn(&Access) -> bool| records.iter().filter(|it| is(it)).count();
    let allowed = count(|it| matches!(it, Access::Request(it) if it.verdict == Verdict::Allow));
    assert!(heads.len() <= allowed);
    assert_eq!(count(|it| matches!(it, Access::Response(_))), allowed);
    stage.finish().await;
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn damaged_requests_reach_one_upstream_and_learn_nothing(bytes in damaged_requests()) {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_time().start_paused(true).build().unwrap().block_on(withstand(bytes));
    }

    #[test]
    fn no_path_leaves_the_base(path in r"/(\.|\.\.|/|\\|%2e|%2E|%2f|%5c|%25|;|a|\t){0,10}") {
        let base = "https://api.test/v1".parse().unwrap();
        if let Ok(url) = target::beneath(&base, &path) {
            let eager = url.path().to_lowercase().replace("%2e", ".");
            let eager = eager.replace("%2f", "/").replace("%5c", "/").replace(';', "/");
            prop_assert!(url.as_str().starts_with("https://api.test/v1/"));
            prop_assert!(!eager.split('/').any(|segment| segment == ".."), "{url}");
        }
    }
}
