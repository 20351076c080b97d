//! What the operator lets the agent have of the host. By default that is nothing.

mod claims;
mod network;
mod paths;
mod secrets;

use std::num::NonZeroU16;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use serde::Serialize;

pub use self::claims::{Claimant, Claims};
pub use self::network::check_upstreams_stay;
pub use self::paths::Access;
use self::paths::Paths;
use self::secrets::Offered;
use crate::registry::RegistryAccess;
use crate::{Error, Microagent, RegistryHost};

/// The operator's words.
#[derive(Default)]
pub struct Asked {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub secrets: Vec<String>,
    pub brokers: Vec<String>,
    pub swaps: Vec<String>,
    pub ports: Vec<RangeInclusive<NonZeroU16>>,
    pub logins: Vec<RegistryHost>,
}

/// Its JSON is for the agent, and does not say where a secret is kept.
#[derive(Debug, Serialize)]
pub struct Allowances {
    #[serde(flatten)]
    pub(super) paths: Paths,
    #[serde(flatten)]
    offered: Offered,
    publish: Vec<RangeInclusive<NonZeroU16>>,
    login: Vec<RegistryHost>,
}

#[derive(Debug, thiserror::Error)]
pub enum AllowanceError {
    #[error("the upstream {0} is at an inside address, which an agent cannot be given")]
    InsideUpstream(String),
    #[error("the path {0:?} is not UTF-8, so no tool could name it")]
    NotText(PathBuf),
    #[error(transparent)]
    Library(#[from] Error),
}

impl Allowances {
    pub fn new(asked: Asked, microagent: &Microagent) -> Result<Self, AllowanceError> {
        let offered = Offered::new(&asked)?;
        let paths = Paths::new(&asked.read, &asked.write, offered.files(), microagent)?;
        Ok(Self { paths, offered, publish: asked.ports, login: asked.logins })
    }

    pub(super) fn registries(&self) -> RegistryAccess {
        RegistryAccess::Public { logins: self.login.clone() }
    }
}
