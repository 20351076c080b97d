//! HTTP as a pull needs it: blocking, bounded, through the proxy, and encrypted off loopback.

use std::error::Error as _;
use std::path::PathBuf;
use std::time::Duration;

use microagent_image::{RegistryHost, is_loopback};
use reqwest::header::{AUTHORIZATION, LOCATION};
use reqwest::{Certificate, Client, Method, RequestBuilder, Response, Url};
use tokio::runtime::Runtime;

use super::access::PublicResolver;
use super::client::{
    READ_TIMEOUT, Roots, client_builder, is_exempt, is_from_tls, proxy_url, read_certificates,
};
use super::{RegistryAccess, RegistryError, docker_folder};
use crate::host::ambient;
use crate::network::leads_inside;
use crate::{Result, Settings};

const MAX_REDIRECTS: usize = 10;

/// Several threads may use it at once.
pub struct Transport {
    pub registry: RegistryHost,
    pub client: Client,
    pub document_timeout: Duration,
    is_proxied: bool,
    stays_outside: bool,
    runtime: Runtime,
}

impl Transport {
    pub fn new(registry: &RegistryHost, settings: &Settings) -> Result<Self> {
        let scale = settings.time_scale;
        let mut builder = client_builder(scale, Roots::of_host(private_authorities(registry)?)?)?;
        let stays_outside = settings.registries != RegistryAccess::Any;
        if stays_outside {
            let proxy = proxy_url()?.and_then(|(_, url)| url.host_str().map(Into::into));
            builder = builder.dns_resolver(std::sync::Arc::new(PublicResolver { proxy }));
        }
        let is_proxied = proxy_url()?.is_some() && !is_exempt(registry);
        Ok(Self {
            registry: registry.clone(),
            client: builder.build().map_err(RegistryError::Setup)?,
            document_timeout: READ_TIMEOUT * u32::from(scale.0.get()),
            is_proxied,
            stays_outside,
            runtime: ambient::runtime()?,
        })
    }

    pub fn send(&self, request: RequestBuilder) -> Result<Response> {
        self.send_watching(request, |_| ())
    }

    /// Follows redirects itself. The client would send a token's form to any host, and would put
    /// the password back when a second host redirects to itself. `watch` sees every response.
    pub fn send_watching(
        &self,
        request: RequestBuilder,
        mut watch: impl FnMut(&Response),
    ) -> Result<Response> {
        let mut request = request.build().map_err(|error| self.explain(error))?;
        for _ in 0..=MAX_REDIRECTS {
            if self.stays_outside && leads_inside(request.url()) {
                return Err(RegistryError::Inside(self.registry.clone()).into());
            }
            let attempt = request.try_clone().expect("no request has a stream for its body");
            let response = self.runtime.block_on(async { self.client.execute(attempt).await });
            let response = response.map_err(|error| self.explain(error))?;
            watch(&response);
            let Some(target) = redirect_target(&response) else { return Ok(response) };
            if !may_follow(&self.registry, &target) {
                break;
            }
            let is_elsewhere = target.origin() != request.url().origin();
            if is_elsewhere {
                request.headers_mut().remove(AUTHORIZATION);
            }
            if is_elsewhere || !matches!(response.status().as_u16(), 307 | 308) {
                *request.method_mut() = Method::GET;
                *request.body_mut() = None;
            }
            *request.url_mut() = target;
        }
        Err(RegistryError::Redirected(self.registry.clone()).into())
    }

    /// Hands over the body piece by piece.
    pub fn drain(
        &self,
        mut response: Response,
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        while let Some(piece) =
            self.runtime.block_on(response.chunk()).map_err(|error| self.explain(error))?
        {
            take(&piece)?;
        }
        Ok(())
    }

    pub fn read(&self, response: Response, what: &'static str, limit: u64) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        self.drain(response, |piece| {
            if (body.len() + piece.len()) as u64 > limit {
                return Err(self.too_large(what, limit));
            }
            body.extend(piece);
            Ok(())
        })?;
        Ok(body)
    }

    pub fn too_large(&self, what: &'static str, limit: u64) -> crate::Error {
        RegistryError::TooLarge { registry: self.registry.clone(), what, limit }.into()
    }

    pub fn violation(&self, fault: &'static str) -> crate::Error {
        RegistryError::Protocol { registry: self.registry.clone(), fault }.into()
    }

    fn explain(&self, error: reqwest::Error) -> crate::Error {
        // A redirect's URL may be signed.
        let (registry, source) = (self.registry.clone(), error.without_url());
        if source.is_builder() {
            self.violation("its address or its token cannot be put in a request")
        } else if source.source().is_some_and(is_from_tls) {
            RegistryError::Insecure { registry, source }.into()
        } else {
            RegistryError::Unreachable { registry, is_proxied: self.is_proxied, source }.into()
        }
    }
}

fn redirect_target(response: &Response) -> Option<Url> {
    let is_redirect = matches!(response.status().as_u16(), 301..=303 | 307 | 308);
    let location = response.headers().get(LOCATION).filter(|_| is_redirect)?;
    response.url().join(str::from_utf8(location.as_bytes()).ok()?).ok()
}

/// A registry elsewhere must not steer requests to this host's plain-text services either.
pub fn may_follow(registry: &RegistryHost, url: &Url) -> bool {
    match url.scheme() {
        "https" => true,
        "http" => registry.is_loopback() && url.host_str().is_some_and(is_loopback),
        _ => false,
    }
}

/// Those that Docker trusts for this registry, beside the system's.
fn private_authorities(registry: &RegistryHost) -> Result<Vec<Certificate>> {
    let mut authorities = Vec::new();
    for folder in docker_folder().into_iter().chain([PathBuf::from("/etc/docker")]) {
        let folder = folder.join("certs.d").join(registry.as_str());
        if !folder.is_dir() {
            continue;
        }
        for entry in fs_err::read_dir(folder)? {
            let path = entry?.path();
            if path.extension().is_some_and(|it| it == "crt") {
                let found = read_certificates(&path)?;
                authorities.extend(found.ok_or(RegistryError::InvalidCertificate(path))?);
            }
        }
    }
    Ok(authorities)
}
