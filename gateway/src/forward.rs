//! Plain HTTP through the host's proxy, which seldom allows a tunnel for it.
//!
//! The guest never talks to the proxy itself. Each request is parsed, judged and written anew.

use std::io;

use hyper::body::Incoming;
use hyper::client::conn::http1 as client;
use hyper::header::{HOST, PROXY_AUTHORIZATION};
use hyper::server::conn::http1 as server;
use hyper::service::service_fn;
use hyper::{Method, Request, Uri};
use hyper_util::rt::TokioIo;
use microagent_proxy::Io;
use tokio::sync::Mutex;

use crate::host::Host;
use crate::host_proxy::{HTTP_PORT, Proxy};
use crate::metered::Metered;
use crate::sniff::{Claim, MAX_GATHERED_BYTES, MAX_HEADERS};
use crate::watch::Watch;

/// `stream` leads to the proxy.
pub async fn forward(
    guest: &mut impl Io,
    stream: Metered,
    proxy: &Proxy,
    watch: &Watch,
) -> io::Result<()> {
    let handshake =
        client::Builder::new().preserve_header_case(true).handshake(TokioIo::new(stream));
    let (sender, to_proxy) = handshake.await.map_err(io::Error::other)?;
    let sender = Mutex::new(sender);
    let service = service_fn(|request| {
        let sender = &sender;
        async move {
            let request = for_proxy(request, proxy, watch)?;
            let mut sender = sender.lock().await;
            sender.ready().await.map_err(io::Error::other)?;
            sender.send_request(request).await.map_err(io::Error::other)
        }
    });
    let to_guest = (server::Builder::new())
        .max_header_size(MAX_GATHERED_BYTES)
        .max_headers(MAX_HEADERS)
        .half_close(true)
        .preserve_header_case(true)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(guest), service);
    tokio::pin!(to_guest);
    let outcome = tokio::select! {
        outcome = &mut to_guest => outcome,
        _ = to_proxy => {
            to_guest.as_mut().graceful_shutdown();
            to_guest.await
        }
    };
    if outcome.as_ref().is_err_and(hyper::Error::is_parse) {
        return Err(watch.deny_unreadable());
    }
    outcome.map_err(io::Error::other)
}

fn for_proxy(
    mut request: Request<Incoming>,
    proxy: &Proxy,
    watch: &Watch,
) -> io::Result<Request<Incoming>> {
    // The one would open a tunnel, and the other would echo the proxy's password.
    if [Method::CONNECT, Method::TRACE].contains(request.method()) {
        return Err(watch.deny_unreadable());
    }
    let claimed = request.headers().get(HOST).and_then(|it| Host::of_authority(it.to_str().ok()?));
    watch.judge(&Claim::Http(claimed.clone()))?;

    let peer = watch.peer();
    let known = claimed.filter(|host| host.name().is_some_and(|name| peer.is_named(name)));
    let host = known.or_else(|| peer.host()).ok_or(io::ErrorKind::AddrNotAvailable)?;
    let authority = host.authority(peer.port);
    let authority = authority.strip_suffix(&format!(":{HTTP_PORT}")).unwrap_or(&authority);
    // An asterisk would become part of the host's name.
    let path = request.uri().path_and_query().filter(|it| *it != "*").map_or("/", |it| it.as_str());
    let uri = Uri::builder().scheme("http").authority(authority).path_and_query(path).build();
    *request.uri_mut() = uri.map_err(io::Error::other)?;

    let headers = request.headers_mut();
    headers.insert(HOST, authority.try_into().map_err(io::Error::other)?);
    headers.remove(PROXY_AUTHORIZATION);
    headers.extend(proxy.authorization().map(|value| (PROXY_AUTHORIZATION, value.clone())));
    Ok(request)
}
