//! Reads one field from the key-value engine, version 1 or 2, of Vault or OpenBao.

use std::path::Path;

use microagent_image::is_loopback;
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Certificate, Client, StatusCode, Url};
use serde_json::Value;

use super::{PATIENCE_SECONDS, ResolveError};
use crate::TimeScale;
use crate::host::ambient;
use crate::registry::{Roots, client_builder, read_certificates};

const ADDRESS: &str = "VAULT_ADDR";
const TOKEN: &str = "VAULT_TOKEN";
const NAMESPACE: &str = "VAULT_NAMESPACE";
const AUTHORITIES: &str = "VAULT_CACERT";

const MAX_ANSWER_BYTES: usize = 4 << 20;

pub(super) struct Vault {
    address: Url,
    client: Client,
}

impl Vault {
    pub fn from_environment(scale: TimeScale) -> Result<Self, ResolveError> {
        let address = ambient::variable(ADDRESS).ok_or(ResolveError::Unconfigured(ADDRESS))?;
        let address = protected(&address.to_string_lossy())?;
        let mut headers = HeaderMap::new();
        headers.insert("x-vault-token", header(TOKEN)?.ok_or(ResolveError::Unconfigured(TOKEN))?);
        if let Some(namespace) = header(NAMESPACE)? {
            headers.insert("x-vault-namespace", namespace);
        }
        // A proxy in front of Vault may be set to demand it.
        headers.insert("x-vault-request", HeaderValue::from_static("true"));
        let authorities =
            ambient::variable(AUTHORITIES).map(|path| authorities(path.as_ref())).transpose()?;
        let client = client_builder(scale, Roots::of_host(authorities.unwrap_or_default())?)
            .map_err(|error| ResolveError::Client(error.into()))?
            .default_headers(headers)
            .timeout(scale.seconds(PATIENCE_SECONDS))
            .build()?;
        Ok(Self { address, client })
    }

    pub fn read(&self, path: &str, field: &str) -> Result<String, ResolveError> {
        let mut url = self.address.clone();
        url.path_segments_mut()
            .map_err(|()| ResolveError::Unusable(ADDRESS))?
            .pop_if_empty()
            .push("v1")
            .extend(path.split('/'));
        let runtime = ambient::runtime()?;
        let answer = runtime.block_on(self.get(url));
        // A name lookup that hangs must not outlast the deadline.
        runtime.shutdown_background();
        field_of(&answer?, field)
    }

    async fn get(&self, url: Url) -> Result<Vec<u8>, ResolveError> {
        let mut response = self.client.get(url).send().await?;
        if response.status() != StatusCode::OK {
            return Err(ResolveError::VaultStatus(response.status()));
        }
        let mut answer = Vec::new();
        while let Some(piece) = response.chunk().await? {
            answer.extend(piece);
            if answer.len() > MAX_ANSWER_BYTES {
                return Err(ResolveError::TooLarge(MAX_ANSWER_BYTES));
            }
        }
        Ok(answer)
    }
}

/// An address to which the token can travel unseen.
fn protected(address: &str) -> Result<Url, ResolveError> {
    let url = Url::parse(address.trim()).map_err(|_| ResolveError::Unusable(ADDRESS))?;
    match url.scheme() {
        "https" => Ok(url),
        "http" if url.host_str().is_some_and(is_loopback) => Ok(url),
        "http" => Err(ResolveError::VaultInTheClear),
        _ => Err(ResolveError::Unusable(ADDRESS)),
    }
}

fn header(variable: &'static str) -> Result<Option<HeaderValue>, ResolveError> {
    let Some(text) = ambient::variable(variable) else { return Ok(None) };
    let mut value = HeaderValue::from_bytes(text.as_encoded_bytes().trim_ascii())
        .map_err(|_| ResolveError::Unusable(variable))?;
    value.set_sensitive(true);
    Ok(Some(value))
}

fn authorities(path: &Path) -> Result<Vec<Certificate>, ResolveError> {
    read_certificates(path)?.ok_or(ResolveError::Unusable(AUTHORITIES))
}

/// The parser's own complaint is dropped, as it may quote the answer.
fn field_of(answer: &[u8], field: &str) -> Result<String, ResolveError> {
    let answer: Value = serde_json::from_slice(answer).map_err(|_| ResolveError::NotVault)?;
    let data = answer.get("data").filter(|it| it.is_object()).ok_or(ResolveError::NotVault)?;
    let is_versioned = data.get("data").is_some() && data["metadata"]["version"].is_number();
    let fields = if is_versioned { &data["data"] } else { data };
    match &fields[field] {
        Value::Null => Err(ResolveError::NoField(field.into())),
        Value::String(text) => Ok(text.clone()),
        other => Ok(other.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_for_loopback_only() {
        for good in
            ["https://vault.test", "http://127.0.0.1:8200/", "http://[::1]", "http://localhost"]
        {
            assert!(protected(good).is_ok(), "{good}");
        }
        for bad in ["http://vault.test", "http://localhost.test", "http://127.0.0.1@vault.test"] {
            assert!(matches!(protected(bad), Err(ResolveError::VaultInTheClear)), "{bad}");
        }
        assert!(matches!(protected("vault.test:8200"), Err(ResolveError::Unusable(ADDRESS))));
    }

    #[test]
    fn a_field_is_found_in_either_version() {
        for (answer, field, expected) in [
            (r#"{"data":{"key":"one"}}"#, "key", "one"),
            (r#"{"data":{"data":"one","metadata":"x"}}"#, "data", "one"),
            (r#"{"data":{"data":{"key":"two"},"metadata":{"version":3}}}"#, "key", "two"),
            (r#"{"data":{"key":{"pin":1234}}}"#, "key", r#"{"pin":1234}"#),
        ] {
            assert_eq!(field_of(answer.as_bytes(), field).unwrap(), expected);
        }
    }

    #[test]
    fn any_other_answer_gives_no_value() {
        let deleted = br#"{"data":{"data":null,"metadata":{"version":3}}}"#;
        assert!(matches!(field_of(deleted, "metadata"), Err(ResolveError::NoField(_))));
        for answer in ["<html>", "[]", r#"{"data":"hunter2"}"#] {
            assert!(matches!(field_of(answer.as_bytes(), "key"), Err(ResolveError::NotVault)));
        }
    }
}
