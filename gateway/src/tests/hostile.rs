//! Damaged HTTP on both sides of the host's proxy. All streams are in memory.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Mutex;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{HOST, PROXY_AUTHORIZATION};
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use tokio::io::duplex;

use super::*;
use crate::forward::forward;
use crate::metered::Metered;
use crate::plan::Proxies;
use crate::route::Route;
use crate::sniff::tests::head;
use crate::testing::seeded;
use crate::watch::Watch;

const PIPE_BYTES: usize = 1 << 17;

const REQUESTS: [&str; 7] = [
    "GET /a?b HTTP/1.1\r\nHost: a.test\r\nProxy-Authorization: mine\r\n\r\n",
    "GET http://b.test:81?c HTTP/1.1\r\nHost: a.test\r\nHost: b.test\r\n\r\n",
    "OPTIONS * HTTP/1.1\r\nHost: a.test\r\n\r\n",
    "CONNECT b.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n",
    "GET //b.test/ HTTP/1.1\r\n\r\n",
    "POST / HTTP/1.1\r\nContent-Length: 31\r\n\r\nGET http://b.test/ HTTP/1.1\r\n\r\n",
    "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nHost: b.test\r\n\r\n",
];

const REPLIES: [&str; 3] =
    ["HTTP/1.1 200 OK\r\nVia: a\r\n\r\n", "HTTP/1.0 200\n\n", "HTTP/1.1 403 No\r\nA: 200\r\n\r\n"];

fn damaged(sound: impl Strategy<Value = String>) -> impl Strategy<Value = Vec<u8>> {
    let byte = prop_oneof![any::<u8>(), select(&b"\r\n :/@*0"[..])];
    (sound, vec((any::<Index>(), byte), 0..3)).prop_map(|(sound, changes)| {
        let mut bytes = sound.into_bytes();
        for (place, byte) in changes {
            *place.get_mut(&mut bytes) = byte;
        }
        bytes
    })
}

/// The clock is paused, so the deadline passes only if the test is stuck.
fn run<T>(test: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async { tokio::time::timeout(Duration::from_secs(60), test).await.unwrap() })
}

/// To port 80 of `a.test`, which alone is allowed. Its proxy is never dialled.
fn proxied_route() -> (Rig, Route) {
    let proxies = Proxies { all: "http://me:pw@proxy.test".into(), ..Proxies::default() };
    let policy = Policy { is_locked: true, ..allowing(&["a.test"]) };
    let rig = Rig::new(policy, &HostNetwork { proxies, ..HostNetwork::default() });
    let address = (rig.mediator.bindings.synthesize("a.test"), 80).into();
    let route = rig.mediator.route(Protocol::Tcp, address);
    (rig, route)
}

/// The requests that the proxy finds in what it is sent.
async fn forwarded(sent: &[u8]) -> Vec<Parts> {
    let (rig, route) = proxied_route();
    let pass = rig.mediator.admit(&route, Uuid::nil()).await.unwrap();
    let watch = Watch::new(rig.mediator.policy.clone().unwrap(), route.peer, pass.clone());
    let ((mut guest, mut ours), (to_proxy, at_proxy)) = (duplex(PIPE_BYTES), duplex(PIPE_BYTES));
    guest.write_all(sent).await.unwrap();
    guest.shutdown().await.unwrap();

    let seen = Mutex::new(Vec::new());
    let service = service_fn(|request: Request<Incoming>| {
        seen.lock().unwrap().push(request.into_parts().0);
        ready(Ok::<_, Infallible>(Response::new(String::new())))
    });
    let proxy = route.proxy.unwrap();
    // Either may fail, as long as both end.
    let _ = tokio::join!(
        forward(&mut ours, Metered::new(Box::new(to_proxy), pass), &proxy, &watch),
        http1::Builder::new().max_headers(1000).serve_connection(TokioIo::new(at_proxy), service),
    );
    seen.into_inner().unwrap()
}

#[test]
fn a_request_for_the_whole_server_keeps_its_host() {
    assert_eq!(run(forwarded(REQUESTS[2].as_bytes()))[0].uri, "http://a.test/");
}

#[test]
fn a_head_for_the_proxy_has_the_limits_of_any_other() {
    let requests = |headers, bytes| run(forwarded(head(headers, bytes).as_bytes())).len();
    assert_eq!(requests(256, 64 << 10), 1);
    assert_eq!(requests(257, 64 << 10), 0);
    assert_eq!(requests(2, (64 << 10) + 1), 0);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn whatever_a_guest_sends_the_proxy_is_asked_only_for_the_allowed_host(
        sent in damaged(vec(select(&REQUESTS[..]), 1..4).prop_map(|it| it.concat())),
    ) {
        for request in run(forwarded(&sent)) {
            let values = |name| request.headers.get_all(name).iter().collect::<Vec<_>>();
            assert_ne!(request.method, Method::CONNECT);
            assert_eq!(request.uri.authority().unwrap(), "a.test");
            assert_eq!(values(HOST), ["a.test"]);
            assert_eq!(values(PROXY_AUTHORIZATION), ["Basic bWU6cHc="]);
        }
    }

    #[test]
    fn only_a_success_opens_a_tunnel_and_none_of_its_bytes_is_lost(
        reply in damaged(select(&REPLIES[..]).prop_map(String::from)),
    ) {
        run(async {
            let (mut ours, mut at_proxy) = duplex(PIPE_BYTES);
            at_proxy.write_all(&[&reply[..], b"greeting"].concat()).await.unwrap();
            at_proxy.shutdown().await.unwrap();
            let proxy = proxied_route().1.proxy.unwrap();
            if proxy.tunnel(&mut ours, "a.test:443").await.is_ok() {
                assert_eq!(reply.trim_ascii_start()["HTTP/1.1 ".len()], b'2');
                let mut rest = Vec::new();
                ours.read_to_end(&mut rest).await.unwrap();
                assert!(rest.ends_with(b"greeting"));
            } else {
                assert!(REPLIES[..2].iter().all(|sound| sound.as_bytes() != reply));
            }
        });
    }
}
