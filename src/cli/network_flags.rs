//! The flags that shape a workspace's network, laid over `--file`.

use std::path::PathBuf;

use clap::Args;

use super::console::note;
use super::globals::Context;
use crate::{
    Allowlist, Egress, Forward, HostEntry, Nameserver, NetworkMode, Pattern, Result, Spec,
};

#[derive(Debug, Args)]
pub struct NetworkFlags {
    /// What the guest can reach [default: user]
    #[arg(long, value_name = "MODE", ignore_case = true)]
    network: Option<NetworkMode>,
    /// Lead a TCP port of the host into the guest; on loopback unless an address is given
    #[arg(short, long, value_name = "[ADDRESS:]PORT:GUEST_PORT")]
    publish: Vec<String>,
    /// A resolver to ask in place of the host's
    #[arg(long, value_name = "IP[:PORT]")]
    dns: Vec<Nameserver>,
    /// Answer for a name without asking a resolver
    #[arg(long, value_name = "NAME:IP")]
    add_host: Vec<HostEntry>,
    #[command(flatten)]
    egress: EgressFlags,
}

#[derive(Debug, Default, PartialEq, Args)]
struct EgressFlags {
    /// broker leaves TLS untouched; mitm opens it under the workspace's own authority [default: broker]
    #[arg(long, value_name = "MODE")]
    egress: Option<String>,
    /// Allow a name, a .suffix, an IP[:PORT] or CIDR range; only an address leads inside
    #[arg(long, value_name = "ENTRY", value_delimiter = ',')]
    egress_allow: Vec<Pattern>,
    /// The same, and never open its TLS
    #[arg(long, value_name = "ENTRY", value_delimiter = ',')]
    egress_passthrough: Vec<Pattern>,
    /// Resolve and reach nothing but those entries
    #[arg(long)]
    egress_lock_allowlist: bool,
    /// More entries, under the keys `allow` and `passthrough` of a YAML or JSON file
    #[arg(long, value_name = "FILE")]
    egress_policy: Vec<PathBuf>,
    /// Bytes a second for each connection; 0 for no cap [default: 100 MiB]
    #[arg(long, value_name = "BYTES")]
    egress_max_bps: Option<u64>,
    /// Bytes for a run, in both directions together; 0 for no cap [default: 50 GiB]
    #[arg(long, value_name = "BYTES")]
    egress_max_total_bytes: Option<u64>,
    /// Connections and UDP flows at one time; even 0 allows only 2048 of TCP and 8192 in all [default: 256]
    #[arg(long, value_name = "COUNT")]
    egress_max_conns: Option<u32>,
}

/// Not left to clap, which would not say that UDP is unsupported rather than mistyped.
pub fn forwards(values: &[String]) -> Result<Vec<Forward>> {
    values.iter().map(|value| Ok(value.parse()?)).collect()
}

/// It is no error, since a broker that is the guest's proxy could lead there.
pub fn warn_of_loopback(context: &Context, spec: &Spec) {
    if let Some(entry) = spec.egress.as_ref().and_then(Egress::loopback_entry)
        && context.console.is_text()
    {
        note(format_args!(
            "microagent: in a guest, {entry} is the guest itself; to reach a server on this host, \
             have it listen on another of the host's addresses and allow that"
        ));
    }
}

impl NetworkFlags {
    pub fn forwards(&self) -> Result<Vec<Forward>> {
        forwards(&self.publish)
    }

    pub fn apply_to(self, spec: &mut Spec) -> Result<()> {
        let network = &mut spec.network;
        network.mode = self.network.unwrap_or(network.mode);
        if !self.publish.is_empty() {
            network.forwards = self.forwards()?;
        }
        if !self.dns.is_empty() {
            network.dns = self.dns;
        }
        network.hosts.retain(|old| self.add_host.iter().all(|new| new.name != old.name));
        network.hosts.extend(self.add_host);
        if self.egress != EgressFlags::default() {
            self.egress.apply_to(spec.egress.get_or_insert_default())?;
        }
        Ok(())
    }
}

impl EgressFlags {
    fn apply_to(self, egress: &mut Egress) -> Result<()> {
        if let Some(mode) = self.egress {
            egress.mode = mode.parse()?;
        }
        for path in &self.egress_policy {
            let listed = Allowlist::read(path)?;
            egress.allow.extend(listed.allow);
            egress.passthrough.extend(listed.passthrough);
            // Many files could otherwise fill the memory before the list is refused.
            *egress = std::mem::take(egress).checked()?;
        }
        egress.allow.extend(self.egress_allow);
        egress.passthrough.extend(self.egress_passthrough);
        egress.lock_allowlist |= self.egress_lock_allowlist;
        let caps = &mut egress.caps;
        caps.bytes_per_second = self.egress_max_bps.unwrap_or(caps.bytes_per_second);
        caps.total_bytes = self.egress_max_total_bytes.unwrap_or(caps.total_bytes);
        caps.connections = self.egress_max_conns.unwrap_or(caps.connections);
        Ok(())
    }
}
