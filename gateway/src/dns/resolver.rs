//! Finds a name as the host would. It neither judges nor records.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use hickory_proto::op::{Query, ResponseCode};
use hickory_proto::rr::{RData, RecordType};
use microagent_journal::TimeScale;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::absolute;
use super::exchange::{self, Found};
use crate::plan::HostNetwork;
use crate::policy::host_name;

/// A C library waits five seconds, and should hear of a failure before it gives up.
const DEADLINE_SECONDS: u32 = 4;
/// After this much silence a resolver is asked again, and the next one is asked too.
const PATIENCE_SECONDS: u32 = 1;
/// Each holds a socket for every resolver that it has come to.
const MAX_LOOKUPS: usize = 64;
/// For addresses that no resolver gave. A snapshot may be continued with others.
pub(super) const LOCAL_TTL: u32 = 10;

#[derive(Debug, thiserror::Error)]
pub enum LookupError {
    #[error("not a host name")]
    BadName,
    #[error("no such name")]
    NoSuchName,
    #[error("the name has no address")]
    NoAddress,
    #[error("the host has no resolver; name one with --dns")]
    NoResolver,
    #[error("no resolver answered in time")]
    TimedOut,
    #[error("the resolver answered: {0}")]
    Failed(ResponseCode),
    #[error("the resolver's answer is malformed")]
    Malformed,
    #[error("cannot reach the resolver")]
    Unreachable(#[from] io::Error),
}

type Table = HashMap<String, Vec<IpAddr>>;

#[derive(Debug, Clone)]
pub struct Resolver(Arc<Sources>);

#[derive(Debug)]
struct Sources {
    pinned: Table,
    hosts: Table,
    search: Vec<String>,
    servers: Vec<SocketAddr>,
    time_scale: TimeScale,
    turns: Semaphore,
}

impl Resolver {
    pub fn new(host: &HostNetwork, time_scale: TimeScale) -> Self {
        Self(Arc::new(Sources {
            pinned: table(&host.pinned),
            hosts: table(&host.hosts),
            search: host.search.iter().filter_map(|domain| host_name(domain)).collect(),
            servers: host.resolvers.clone(),
            time_scale,
            turns: Semaphore::new(MAX_LOOKUPS),
        }))
    }

    /// At least one address, those of IPv4 first.
    pub async fn lookup(&self, name: &str) -> Result<Vec<IpAddr>, LookupError> {
        let name = host_name(name).ok_or(LookupError::BadName)?;
        let (v4, v6) =
            tokio::join!(self.find(&name, RecordType::A), self.find(&name, RecordType::AAAA));
        let data = v4.iter().chain(&v6).flat_map(|found| &found.data);
        let addresses: Vec<_> = data.filter_map(RData::ip_addr).collect();
        if addresses.is_empty() {
            return Err(v4.and(v6).err().unwrap_or(LookupError::NoAddress));
        }
        Ok(addresses)
    }

    pub(super) fn time_scale(&self) -> TimeScale {
        self.0.time_scale
    }

    /// `name` is as [`host_name`] gives it. One that the host lists is never asked about.
    pub(super) async fn find(&self, name: &str, kind: RecordType) -> Result<Found, LookupError> {
        if let Some(addresses) = self.0.pinned.get(name).or_else(|| self.0.hosts.get(name)) {
            let data = addresses.iter().map(|address| RData::from(*address));
            let data = data.filter(|data| data.record_type() == kind).collect();
            return Ok(Found { data, ttl: LOCAL_TTL });
        }
        let deadline = self.0.time_scale.seconds(DEADLINE_SECONDS);
        timeout(deadline, self.search(name, kind)).await.unwrap_or(Err(LookupError::TimedOut))
    }

    async fn search(&self, name: &str, kind: RecordType) -> Result<Found, LookupError> {
        let _turn = self.0.turns.acquire().await;
        let domains = self.0.search.iter().filter(|_| !name.contains('.'));
        let candidates = domains.map(|domain| format!("{name}.{domain}")).chain([name.to_owned()]);
        let candidates: Vec<_> = candidates.filter_map(|it| absolute(&it)).collect();
        for candidate in candidates {
            match self.ask_in_turn(&Query::query(candidate, kind)).await {
                Err(LookupError::NoSuchName) => {}
                outcome => return outcome,
            }
        }
        Err(LookupError::NoSuchName)
    }

    /// The first to know is believed. A slow resolver is not given up on for the next.
    async fn ask_in_turn(&self, question: &Query) -> Result<Found, LookupError> {
        let patience = self.0.time_scale.seconds(PATIENCE_SECONDS);
        let mut servers = self.0.servers.iter();
        let mut asked = JoinSet::new();
        let mut failure = LookupError::NoResolver;
        loop {
            if let Some(server) = servers.next() {
                asked.spawn(exchange::ask(*server, question.clone(), patience));
            }
            match timeout(patience, asked.join_next()).await {
                Ok(Some(Ok(known @ (Ok(_) | Err(LookupError::NoSuchName))))) => return known,
                Ok(Some(Ok(Err(error)))) => failure = error,
                Ok(None) => return Err(failure),
                Ok(Some(Err(_))) | Err(_) => {}
            }
        }
    }
}

fn table(entries: &[(String, IpAddr)]) -> Table {
    let mut table = Table::new();
    for (name, address) in entries.iter().filter_map(|(name, ip)| Some((host_name(name)?, ip))) {
        let addresses = table.entry(name).or_default();
        if !addresses.contains(address) && addresses.len() < exchange::MAX_RECORDS {
            addresses.push(*address);
        }
    }
    table
}
