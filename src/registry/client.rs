//! How every HTTP client here is set up: for a registry, a hub of models, Vault or Nomad.

use std::io;
use std::path::Path;
use std::time::Duration;

use hyper_util::client::proxy::matcher::Matcher;
use microagent_image::RegistryHost;
use reqwest::{Certificate, Client, ClientBuilder, NoProxy, Proxy, Url, redirect};
use rustls::RootCertStore;

use super::RegistryError;
use crate::host::ambient;
use crate::network::trust;
use crate::{TimeScale, files};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// For a whole document, and for each silence within a layer.
pub(super) const READ_TIMEOUT: Duration = Duration::from_secs(60);
const LOOPBACK: &str = "localhost,127.0.0.0/8,::1";

/// The authorities that a client trusts.
#[derive(Debug)]
pub enum Roots {
    SystemAnd(Vec<Certificate>),
    Only(Vec<Certificate>),
}

impl Roots {
    /// The host's, and `private` beside them.
    pub fn of_host(private: Vec<Certificate>) -> io::Result<Self> {
        let Some(mut chosen) = trust::chosen_authorities()? else {
            return Ok(Self::SystemAnd(private));
        };
        // The client would refuse them all for one that it cannot parse.
        chosen.retain(|der| RootCertStore::empty().add(der.clone()).is_ok());
        let chosen = chosen.iter().flat_map(|der| Certificate::from_der(der));
        Ok(Self::Only(chosen.chain(private).collect()))
    }
}

/// With the host's proxy. It follows no redirect.
pub fn client_builder(scale: TimeScale, roots: Roots) -> Result<ClientBuilder, RegistryError> {
    // It fails only if the process has a provider already.
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but is far smaller")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let scale = u32::from(scale.0.get());
    let builder = Client::builder()
        .user_agent(concat!("microagent/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT * scale)
        .read_timeout(READ_TIMEOUT * scale)
        .redirect(redirect::Policy::none())
        .no_proxy();
    let builder = match roots {
        Roots::SystemAnd(private) => builder.tls_certs_merge(private),
        Roots::Only(authorities) => builder.tls_certs_only(authorities),
    };
    Ok(proxy()?.into_iter().fold(builder, ClientBuilder::proxy))
}

pub fn is_from_tls(error: &(dyn std::error::Error + 'static)) -> bool {
    // The `source` of an I/O error skips the error that it wraps.
    let wrapped = error.downcast_ref::<io::Error>().and_then(io::Error::get_ref);
    error.is::<rustls::Error>()
        || wrapped.map(|it| it as _).or(error.source()).is_some_and(is_from_tls)
}

/// Left to itself, the client passes over a proxy that it cannot parse and connects directly.
fn proxy() -> Result<Option<Proxy>, RegistryError> {
    let Some((variable, url)) = proxy_url()? else { return Ok(None) };
    let proxy = Proxy::https(url).map_err(|_| RegistryError::InvalidProxy(variable))?;
    Ok(Some(proxy.no_proxy(NoProxy::from_string(&exemptions()))))
}

/// After the name of the variable that holds it.
pub(super) fn proxy_url() -> Result<Option<(&'static str, Url)>, RegistryError> {
    let Some((name, text)) = first_set(&["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"])
    else {
        return Ok(None);
    };
    let text = if text.contains("://") { text } else { format!("http://{text}") };
    let is_usable = |url: &Url| {
        ["http", "https"].contains(&url.scheme()) && url.as_str().parse::<http::Uri>().is_ok()
    };
    let url = Url::parse(&text).ok().filter(is_usable);
    Ok(Some((name, url.ok_or(RegistryError::InvalidProxy(name))?)))
}

fn first_set(names: &[&'static str]) -> Option<(&'static str, String)> {
    names
        .iter()
        .find_map(|&name| Some((name, ambient::variable(name)?.to_string_lossy().into_owned())))
}

fn exemptions() -> String {
    format!("{LOOPBACK},{}", first_set(&["NO_PROXY", "no_proxy"]).unwrap_or_default().1)
}

/// By the rules that the client applies, which it does not disclose.
pub(super) fn is_exempt(registry: &RegistryHost) -> bool {
    let rules = Matcher::builder().https("http://proxy").no(exemptions()).build();
    format!("https://{registry}").parse().is_ok_and(|address| rules.intercept(&address).is_none())
}

/// Nothing, unless the file holds some in PEM.
pub fn read_certificates(path: &Path) -> io::Result<Option<Vec<Certificate>>> {
    let pem = files::read_at_most(path, trust::MAX_FILE_BYTES)?;
    Ok(Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty()))
}
