//! A workspace's network: what it may reach, what may reach it, and what it did reach.

mod addresses;
mod egress;
mod error;
mod forward;
pub(crate) mod host;
mod inside;
mod suggest;
mod traffic;
pub(crate) mod trust;

use microagent_wire::Uplink;
use serde::{Deserialize, Serialize};

pub use self::addresses::{HostEntry, Nameserver};
pub use self::egress::{Egress, EgressMode};
pub use self::error::NetworkError;
pub use self::forward::Forward;
pub(crate) use self::inside::{is_inside, leads_inside};
pub use self::suggest::{Allowlist, Suggestion};
pub use self::traffic::{Audit, ByteCounts, EgressRecord, Facts};
pub(crate) use self::traffic::{OTHER_HOSTS, counted};
pub(crate) use self::trust::to_pem;
use crate::Result;
use crate::workspace::wiring::Wiring;

const MAX_FORWARDS: usize = 64;
const MAX_NAMESERVERS: usize = 8;
const MAX_HOST_ENTRIES: usize = 256;

#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Network {
    pub mode: NetworkMode,
    #[serde(default, rename = "portForwards", skip_serializing_if = "Vec::is_empty")]
    pub forwards: Vec<Forward>,
    /// In place of the host's resolvers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dns: Vec<Nameserver>,
    /// Answered before any resolver is asked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<HostEntry>,
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Default,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum NetworkMode {
    /// Through the gateway, under the egress policy and on the record
    #[default]
    User,
    /// Loopback, and the broker and secrets if there are any
    Isolated,
}

impl Network {
    /// Refuses settings that could have no effect, and returns the policy that applies, if any.
    pub(crate) fn check(&self, egress: Option<&Egress>) -> Result<Option<Egress>, NetworkError> {
        at_most("published ports", self.forwards.len(), MAX_FORWARDS)?;
        at_most("resolvers", self.dns.len(), MAX_NAMESERVERS)?;
        at_most("added hosts", self.hosts.len(), MAX_HOST_ENTRIES)?;
        for (place, later) in self.forwards.iter().enumerate() {
            if let Some(earlier) = self.forwards[..place].iter().find(|it| it.overlaps(later)) {
                return Err(NetworkError::PublishedTwice(earlier.address(), later.address()));
            }
        }
        match self.mode {
            NetworkMode::User => egress.cloned().unwrap_or_default().checked().map(Some),
            NetworkMode::Isolated if !self.forwards.is_empty() => {
                Err(NetworkError::Isolated("a published port"))
            }
            NetworkMode::Isolated if egress.is_some() => {
                Err(NetworkError::Isolated("an egress setting"))
            }
            NetworkMode::Isolated => Ok(None),
        }
    }

    /// Where the guest is isolated, only a broker or a judge is looked up.
    pub(crate) fn check_lookups(&self, has_upstream: bool) -> Result<(), NetworkError> {
        let sets_lookups = !self.dns.is_empty() || !self.hosts.is_empty();
        if sets_lookups && self.mode == NetworkMode::Isolated && !has_upstream {
            return Err(NetworkError::Isolated("a resolver or an added host"));
        }
        Ok(())
    }

    /// For a clone or a fork. A port of the host has one listener, so the source keeps its own.
    pub(crate) fn republish(&mut self, forwards: &[Forward]) -> Result<(), NetworkError> {
        self.forwards = forwards.into();
        self.check(None).map(drop)
    }

    /// Comes after all other wiring, which decides whether an isolated guest has a gateway, and
    /// whether that speaks TLS.
    pub(crate) fn wire(&self, egress: Option<&Egress>, wiring: &mut Wiring) -> Result<()> {
        if let Some(egress) = egress {
            wiring.policy = Some(egress.policy());
            wiring.surroundings.uplink = Uplink::Routed;
        }
        wiring.published = self.forwards.iter().map(Forward::bind).collect::<Result<_, _>>()?;

        let credentials = &wiring.credentials;
        let has_upstreams = !credentials.endpoints.is_empty() || credentials.interception.is_some();
        let judge = wiring.hooks.as_ref().and_then(|hooks| hooks.judge.as_ref());
        if has_upstreams || judge.is_some() || egress.is_some() {
            wiring.host = host::survey(self)?;
        }
        if has_upstreams
            || judge.is_some_and(|it| it.is_tls())
            || host::has_tls_proxy(&wiring.host.proxies)
        {
            wiring.host.authorities = to_pem(trust::all_authorities()?);
        }
        if egress.is_some() {
            wiring.surroundings.authorities += &to_pem(trust::private_authorities()?);
        }
        Ok(())
    }
}

fn at_most(what: &'static str, count: usize, limit: usize) -> Result<(), NetworkError> {
    if count > limit { Err(NetworkError::TooMany { what, limit }) } else { Ok(()) }
}
