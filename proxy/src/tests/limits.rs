use microagent_journal::TimeScale;
use microagent_wire::Secret;
use serde_json::json;
use tokio::io::{AsyncWriteExt, duplex};
use tokio::time::Instant;

use super::grant::{read, written};
use super::stage::{End, PIPE_BYTES, PUBLIC, Stage, credentials, endpoint, settle};
use crate::{Broker, Endpoint, Grant};

/// Its one operation takes no body.
fn listing(max_response_bytes: u32) -> Result<Grant, String> {
    let mut list = written()["operations"][0].take();
    list["response"]["maxBytes"] = max_response_bytes.into();
    read(json!({"operations": [list]}))
}

#[test]
fn a_grant_may_allow_16_mib_and_10_hops() {
    assert!(listing(16 << 20).is_ok() && listing((16 << 20) + 1).is_err());
    let hopping = |hops: u8| {
        let mut written = written();
        written["redirects"] = json!({"allow": true, "maxHops": hops});
        read(written)
    };
    assert!(hopping(10).is_ok() && hopping(11).is_err());
}

#[test]
fn a_credential_may_have_8_kib() {
    let mut credentials = credentials(vec![endpoint("https://api.test")]);
    for (bytes, is_taken) in [(8 << 10, true), ((8 << 10) + 1, false)] {
        credentials.values.insert("api".into(), Secret::new("k".repeat(bytes)));
        assert_eq!(credentials.check().is_ok(), is_taken);
    }
}

#[tokio::test(start_paused = true)]
async fn a_head_past_64_kib_or_200_headers_is_refused() {
    for (headers, bytes, passes) in
        [(200, 64 << 10, true), (201, 64 << 10, false), (200, (64 << 10) + 1, false)]
    {
        let start = format!("GET / HTTP/1.1\r\n{}B: ", "A: a\r\n".repeat(headers - 1));
        let head = format!("{start}{}\r\n\r\n", "b".repeat(bytes - start.len() - 4));
        let (stage, mut guest) = Stage::brokering([endpoint("http://api.test")]);
        let _ = guest.0.write_all(head.as_bytes()).await;
        settle().await;
        assert_eq!(stage.dials.len(), usize::from(passes), "{headers} in {bytes} bytes");
        if !passes {
            assert_eq!(guest.message().await.status(), 431);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn each_silence_ends_at_its_deadline() {
    for (upstream, sent, seconds) in [
        ("https://api.test", "GET / HTTP/1.0\r\n\r\n", 30),
        ("http://api.test", "GET / HTTP/1.0\r\n", 60),
        ("http://api.test", "PUT / HTTP/1.0\r\nContent-Length: 1\r\n\r\n", 5 * 60),
        ("http://api.test", "GET / HTTP/1.0\r\n\r\n", 60 * 60),
    ] {
        let ((_stage, mut guest), began) = (Stage::brokering([endpoint(upstream)]), Instant::now());
        guest.send(sent).await;
        guest.rest().await;
        assert_eq!(began.elapsed().as_secs(), seconds, "{sent:?} to {upstream}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_waits_while_all_grants_together_hold_128_mib() {
    let endpoints = [16 << 20, 16 << 20, 1].map(|bytes| Endpoint {
        grant: Some(listing(bytes).unwrap()),
        ..endpoint("https://api.test")
    });
    let (mut stage, credentials) = (Stage::new(), credentials(endpoints.into()));
    let (scale, outside) = (TimeScale::default(), stage.outside.clone());
    let broker = Broker::new(&credentials, &PUBLIC.certificate, scale, outside).unwrap();
    let mut guests = Vec::new();
    for index in [0, 1, 0, 1, 0, 1, 0, 1, 2] {
        let ((near, far), broker) = (duplex(PIPE_BYTES), broker.clone());
        tokio::spawn(async move { broker.serve(index, far).await });
        let mut guest = End::new(near);
        guest
            .say("GET /repos/widgets/issues HTTP/1.1\nAuthorization: Bearer @secret:api", "")
            .await;
        guests.push(guest);
        settle().await;
    }
    assert_eq!(stage.dials.len(), 8);

    let mut upstream = stage.accept_tls("api.test").await.unwrap();
    upstream.message().await;
    assert_eq!(stage.dials.len(), 7);
    upstream.say("HTTP/1.1 200 OK\nContent-Type: application/json", r#"{"id":1}"#).await;
    assert_eq!(guests[0].message().await.status(), 200);
    settle().await;
    assert_eq!(stage.dials.len(), 8);
}
