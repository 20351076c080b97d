//! The proxy that the host's own programs would use.

use std::sync::Arc;
use std::{io, slice};

use hyper::Uri;
use hyper::header::HeaderValue;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use microagent_proxy::{Io, Trust};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::host::Host;
use crate::plan::HostNetwork;

pub const HTTP_PORT: u16 = 80;
pub const HTTPS_PORT: u16 = 443;
const MAX_REPLY_BYTES: usize = 16 << 10;

#[derive(Debug)]
pub struct HostProxies {
    http: Option<Proxy>,
    https: Option<Proxy>,
    /// It intercepts whatever `NO_PROXY` does not name.
    exemptions: Matcher,
}

/// A setting that cannot be used is a proxy all the same, so that nothing goes round it.
#[derive(Debug, Clone)]
pub struct Proxy(Option<Arc<Usable>>);

#[derive(Debug)]
struct Usable {
    host: Host,
    port: u16,
    tls: Option<Trust>,
    intercept: Intercept,
}

#[derive(Debug, thiserror::Error)]
pub enum ProxyError {
    #[error("the host's proxy setting is not an http or https URL")]
    Unusable,
    #[error("cannot reach the host's proxy")]
    Unreachable(#[source] io::Error),
    #[error("the host's proxy answered {0}")]
    Refused(u16),
    #[error("the host's proxy does not answer in HTTP")]
    Garbled,
}

impl HostProxies {
    pub fn new(host: &HostNetwork) -> Self {
        let settings = &host.proxies;
        let proxy = |own: &str| {
            let url = [own, &settings.all].into_iter().map(str::trim).find(|it| !it.is_empty())?;
            Some(Proxy(Usable::parse(url, &host.authorities).map(Arc::new)))
        };
        Self {
            http: proxy(&settings.http),
            https: proxy(&settings.https),
            exemptions: Matcher::builder().all("http://proxy").no(&settings.exempt).build(),
        }
    }

    /// On some port.
    pub fn may_carry(&self, host: &Host) -> bool {
        [HTTP_PORT, HTTPS_PORT]
            .iter()
            .any(|&port| self.pick(slice::from_ref(host), port, None).is_some())
    }

    /// `hosts` are the ways to name one destination. Whether it speaks TLS may not be known yet.
    pub fn pick(&self, hosts: &[Host], port: u16, is_tls: Option<bool>) -> Option<Proxy> {
        let proxy = match (is_tls, port) {
            (Some(false), _) | (None, HTTP_PORT) => self.http.as_ref(),
            (Some(true), _) | (None, HTTPS_PORT) => self.https.as_ref(),
            (None, _) => self.https.as_ref().or(self.http.as_ref()),
        }?;
        let is_exempt = |host: &Host| {
            let uri = format!("http://{}", host.authority(port)).parse();
            host.is_loopback() || uri.is_ok_and(|uri| self.exemptions.intercept(&uri).is_none())
        };
        (!hosts.iter().any(is_exempt)).then(|| proxy.clone())
    }
}

impl Usable {
    fn parse(url: &str, authorities: &str) -> Option<Self> {
        let anywhere = Uri::from_static("http://host");
        let intercept = Matcher::builder().all(url).build().intercept(&anywhere)?;
        let uri = intercept.uri();
        let (tls, usual_port) = match uri.scheme_str()? {
            "http" => (None, HTTP_PORT),
            "https" => (Some(Trust::new(authorities).ok()?), HTTPS_PORT),
            _ => return None,
        };
        let (host, port) = (Host::parse(uri.host()?)?, uri.port_u16().unwrap_or(usual_port));
        Some(Self { host, port, tls, intercept })
    }
}

impl Proxy {
    pub fn location(&self) -> Result<(&Host, u16), ProxyError> {
        self.0.as_ref().map(|it| (&it.host, it.port)).ok_or(ProxyError::Unusable)
    }

    pub fn authorization(&self) -> Option<&HeaderValue> {
        self.0.as_ref()?.intercept.basic_auth()
    }

    /// Makes a new connection to the proxy ready for requests.
    pub async fn greet(&self, stream: impl Io) -> io::Result<Box<dyn Io>> {
        let Some(Usable { host, tls: Some(tls), .. }) = self.0.as_deref() else {
            return Ok(Box::new(stream));
        };
        tls.secure(&host.to_string(), stream).await
    }

    /// Asks the proxy to join `stream` to a destination.
    pub async fn tunnel(&self, stream: &mut impl Io, authority: &str) -> Result<(), ProxyError> {
        let mut request = format!("CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n");
        if let Some(value) = self.authorization().and_then(|it| it.to_str().ok()) {
            request += &format!("Proxy-Authorization: {value}\r\n");
        }
        request += "\r\n";
        let reply = exchange(stream, &request).await.map_err(ProxyError::Unreachable)?;
        let mut headers = [httparse::EMPTY_HEADER; 128];
        let mut response = httparse::Response::new(&mut headers);
        let head = response.parse(&reply).ok().filter(httparse::Status::is_complete);
        match head.and(response.code).ok_or(ProxyError::Garbled)? {
            200..300 => Ok(()),
            status => Err(ProxyError::Refused(status)),
        }
    }
}

/// Reads a byte at a time, since what follows the reply's head is the guest's.
async fn exchange(stream: &mut impl Io, request: &str) -> io::Result<Vec<u8>> {
    stream.write_all(request.as_bytes()).await?;
    stream.flush().await?;
    let mut reply = Vec::new();
    while !(reply.ends_with(b"\n\r\n") || reply.ends_with(b"\n\n")) && reply.len() < MAX_REPLY_BYTES
    {
        reply.push(stream.read_u8().await?);
    }
    Ok(reply)
}

impl From<ProxyError> for io::Error {
    fn from(error: ProxyError) -> Self {
        Self::other(error)
    }
}
