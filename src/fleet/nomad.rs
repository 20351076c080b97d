//! Nomad's HTTP API: blocking, bounded, and set up by the variables that its own program reads.

use std::io::{self, Write};

use microagent_image::is_loopback;
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Client, Identity, RequestBuilder, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Runtime;

use super::FleetError;
use crate::host::ambient;
use crate::registry::{Roots, client_builder, read_certificates};
use crate::{Result, TimeScale, files};

const ADDRESS: &str = "NOMAD_ADDR";
const TOKEN: &str = "NOMAD_TOKEN";
const AUTHORITIES: &str = "NOMAD_CACERT";
const CERTIFICATE: &str = "NOMAD_CLIENT_CERT";
const KEY: &str = "NOMAD_CLIENT_KEY";
const SCOPES: [(&str, &str); 2] = [("namespace", "NOMAD_NAMESPACE"), ("region", "NOMAD_REGION")];

const DEFAULT_ADDRESS: &str = "http://127.0.0.1:4646";
const MAX_DOCUMENT_BYTES: u64 = 8 << 20;
const MAX_IDENTITY_BYTES: usize = 1 << 20;
const MAX_COMPLAINT_BYTES: usize = 1000;

#[derive(Debug)]
pub struct Nomad {
    /// With the namespace and the region as its query.
    address: Url,
    client: Client,
    runtime: Runtime,
}

impl Nomad {
    pub fn from_environment(scale: TimeScale) -> Result<Self> {
        let written = variable(ADDRESS)?.unwrap_or_else(|| DEFAULT_ADDRESS.into());
        let socket = written.strip_prefix("unix://");
        let address = Url::parse(if socket.is_some() { "http://localhost" } else { &written });
        let mut address = address.map_err(|_| FleetError::Variable(ADDRESS))?;
        let (roots, identity) = match address.scheme() {
            "https" => (roots()?, identity()?),
            "http" => (Roots::Only(Vec::new()), None),
            _ => return Err(FleetError::Variable(ADDRESS).into()),
        };
        let mut builder = client_builder(scale, roots)?;
        if let Some(identity) = identity {
            builder = builder.identity(identity);
        }
        if let Some(socket) = socket {
            builder = builder.unix_socket(socket);
        }
        if let Some(token) = variable(TOKEN)? {
            if address.scheme() != "https" && !address.host_str().is_some_and(is_loopback) {
                return Err(FleetError::InTheClear.into());
            }
            let mut token =
                HeaderValue::from_str(token.trim()).map_err(|_| FleetError::Variable(TOKEN))?;
            token.set_sensitive(true);
            let mut headers = HeaderMap::new();
            headers.insert("x-nomad-token", token);
            builder = builder.default_headers(headers);
        }
        for (key, name) in SCOPES {
            if let Some(value) = variable(name)? {
                address.query_pairs_mut().append_pair(key, &value);
            }
        }
        Ok(Self {
            address,
            client: builder.build().map_err(FleetError::from)?,
            runtime: ambient::runtime()?,
        })
    }

    pub fn get(&self, path: &[&str]) -> RequestBuilder {
        self.client.get(self.url(path))
    }

    pub fn post(&self, path: &[&str], body: &impl Serialize) -> Result<RequestBuilder> {
        let body = serde_json::to_vec(body).map_err(io::Error::from)?;
        Ok(self.client.post(self.url(path)).body(body))
    }

    pub fn ask<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let mut document = Vec::new();
        self.download(request, MAX_DOCUMENT_BYTES, &mut document)?;
        Ok(serde_json::from_slice(&document).map_err(FleetError::NotNomad)?)
    }

    /// Nothing, if Nomad knows no such thing.
    pub fn find<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<Option<T>> {
        match self.ask(request) {
            Err(crate::Error::Fleet(FleetError::Refused { status, .. })) if status == 404 => {
                Ok(None)
            }
            answer => answer.map(Some),
        }
    }

    /// Returns the body's length.
    pub fn download(&self, request: RequestBuilder, limit: u64, to: &mut dyn Write) -> Result<u64> {
        // The address may hold a password.
        let unreachable = |error: reqwest::Error| FleetError::from(error.without_url());
        self.runtime.block_on(async {
            let mut response = request.send().await.map_err(unreachable)?;
            let status = response.status();
            if !status.is_success() {
                let mut said = response.chunk().await.ok().flatten().unwrap_or_default();
                said.truncate(MAX_COMPLAINT_BYTES);
                let complaint = String::from_utf8_lossy(&said).trim().to_owned();
                return Err(FleetError::Refused { status, complaint }.into());
            }
            let mut length = 0;
            while let Some(piece) = response.chunk().await.map_err(unreachable)? {
                length += piece.len() as u64;
                if length > limit {
                    return Err(FleetError::TooLarge(limit).into());
                }
                to.write_all(&piece)?;
            }
            Ok(length)
        })
    }

    fn url(&self, path: &[&str]) -> Url {
        let mut url = self.address.clone();
        let mut segments = url.path_segments_mut().expect("an HTTP address has a path");
        segments.pop_if_empty().push("v1").extend(path);
        drop(segments);
        url
    }
}

/// As in Nomad's own program, the cluster's authority replaces the host's.
fn roots() -> Result<Roots> {
    let Some(path) = variable(AUTHORITIES)? else { return Ok(Roots::of_host(Vec::new())?) };
    Ok(Roots::Only(read_certificates(path.as_ref())?.ok_or(FleetError::Variable(AUTHORITIES))?))
}

fn identity() -> Result<Option<Identity>> {
    let Some(certificate) = variable(CERTIFICATE)? else { return Ok(None) };
    let read = |path: String| files::read_at_most(path.as_ref(), MAX_IDENTITY_BYTES);
    let pem = [read(certificate)?, read(required(KEY)?)?].join(&b'\n');
    Ok(Some(Identity::from_pem(&pem).map_err(|_| FleetError::Variable(CERTIFICATE))?))
}

fn variable(name: &'static str) -> Result<Option<String>, FleetError> {
    let value = ambient::variable(name);
    value.map(|it| it.into_string().map_err(|_| FleetError::Variable(name))).transpose()
}

pub fn required(name: &'static str) -> Result<String, FleetError> {
    variable(name)?.ok_or(FleetError::Variable(name))
}
