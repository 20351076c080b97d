//! The egress policy, as a manifest holds it.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use microagent_gateway::policy::{Caps, Pattern, Policy};
use serde::{Deserialize, Serialize};

use super::{NetworkError, at_most};

/// The manifest is recorded whole, so it has to fit in a record.
pub(super) const MAX_ENTRIES: usize = 4096;

#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Egress {
    pub mode: EgressMode,
    pub allow: Vec<Pattern>,
    /// Allowed too, and never intercepted.
    pub passthrough: Vec<Pattern>,
    /// Nothing else is resolved or reached.
    pub lock_allowlist: bool,
    pub caps: Caps,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum EgressMode {
    /// TLS is left untouched.
    #[default]
    Broker,
    /// TLS is opened under the workspace's own authority.
    Mitm,
}

impl FromStr for EgressMode {
    type Err = NetworkError;

    fn from_str(text: &str) -> Result<Self, NetworkError> {
        match text.to_ascii_lowercase().as_str() {
            "broker" => Ok(Self::Broker),
            "mitm" => Ok(Self::Mitm),
            "off" => Err(NetworkError::Unmediated),
            _ => Err(NetworkError::malformed(text, "broker or mitm")),
        }
    }
}

impl fmt::Display for Egress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reach = if self.lock_allowlist { "only" } else { "public addresses and" };
        write!(f, "{}, to {reach} the allowlist", self.mode)
    }
}

impl Egress {
    /// Without repeated entries.
    pub(crate) fn checked(mut self) -> Result<Self, NetworkError> {
        for list in [&mut self.allow, &mut self.passthrough] {
            let mut seen = HashSet::new();
            list.retain(|entry| seen.insert(entry.clone()));
        }
        at_most(
            "entries of the allowlist",
            self.allow.len() + self.passthrough.len(),
            MAX_ENTRIES,
        )?;
        Ok(self)
    }

    /// The first entry that looks like a way to the host's loopback. A guest has its own, so such
    /// a connection never comes to the gateway.
    pub(crate) fn loopback_entry(&self) -> Option<&Pattern> {
        self.allow.iter().chain(&self.passthrough).find(|entry| {
            entry.address().is_some_and(|ip| ip.is_loopback()) || entry.matches_name("localhost")
        })
    }

    pub(super) fn policy(&self) -> Policy {
        let Self { allow, passthrough, lock_allowlist, caps, .. } = self.clone();
        Policy { allow, passthrough, is_locked: lock_allowlist, caps }
    }
}
