//! The flows that are open: their caps, their byte counts and their first and last records.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, mem};

use microagent_journal::access::{Access, Closure, Flow, Protocol, Rule, Signal};
use microagent_proxy::describe_briefly;
use tokio::time::Instant;

use crate::ledger::Ledger;
use crate::lock;
use crate::policy::{Caps, Ruling};
use crate::tripwire::{Inspected, Tripwires};

/// A flow may get this share of a second ahead of its rate.
const SLICES_PER_SECOND: u32 = 10;

#[derive(Debug, Clone)]
pub struct Flows(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    caps: Caps,
    ledger: Ledger,
    tripwires: Tripwires,
    table: Mutex<Table>,
}

#[derive(Debug, Default)]
struct Table {
    open: BTreeMap<u64, Entry>,
    next_key: u64,
    total_bytes: u64,
}

#[derive(Debug)]
struct Entry {
    closure: Closure,
    is_on_record: bool,
    is_denied: bool,
    opened_at: Instant,
    /// When the bytes so far are paid for, at the flow's rate.
    paid_at: Instant,
}

/// A flow's leave to carry bytes. When its last clone goes, the flow's end is recorded.
#[derive(Debug, Clone)]
pub struct Pass(Arc<Ticket>);

#[derive(Debug)]
struct Ticket {
    flows: Flows,
    key: u64,
}

#[derive(Debug, Clone, Copy)]
pub enum Direction {
    /// From the guest.
    Out,
    In,
}

pub fn denied(rule: Rule) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, format!("denied: {rule}"))
}

impl Flows {
    pub fn new(caps: Caps, ledger: Ledger, tripwires: Tripwires) -> Self {
        Self(Arc::new(Shared { caps, ledger, tripwires, table: Mutex::default() }))
    }

    pub fn tripwires(&self) -> &Tripwires {
        &self.0.tripwires
    }

    /// Records the ruling, and returns once an allow is durable. A cap can still deny the flow.
    pub async fn admit(
        &self,
        flow: Flow,
        ruling: &Ruling,
        signal: Option<Signal>,
    ) -> io::Result<Pass> {
        if !ruling.is_allowed() {
            return Err(self.deny(flow, ruling.rule, signal));
        }
        // Nothing waits between the entry and the allow, so that neither is left without the other.
        let turn = self.0.ledger.turn().await.map_err(io::Error::other)?;
        let pass = self.enter(flow.clone(), true)?;
        turn.record(ruling.access(flow, signal)).await.map_err(io::Error::other)?;
        self.0.tripwires.check()?;
        Ok(pass)
    }

    /// For a connection whose requests have records of their own.
    pub fn admit_brokered(&self, flow: Flow) -> io::Result<Pass> {
        self.enter(flow, false)
    }

    pub fn deny(&self, flow: Flow, rule: Rule, signal: Option<Signal>) -> io::Error {
        // A visitor that is turned away is not the guest's doing.
        if flow.protocol != Protocol::Inbound {
            self.0.tripwires.count_denial();
        }
        self.0.ledger.note(Ruling::deny(rule).access(flow, signal));
        denied(rule)
    }

    /// Records the end of each open flow. None of them carries another byte.
    pub fn close_all(&self, why: &str) {
        for mut entry in mem::take(&mut lock(&self.0.table).open).into_values() {
            // UDP has no orderly end that it could have missed.
            if entry.closure.flow.protocol != Protocol::Udp {
                entry.closure.error.get_or_insert_with(|| why.into());
            }
            self.close(entry);
        }
    }

    fn enter(&self, flow: Flow, is_on_record: bool) -> io::Result<Pass> {
        self.0.tripwires.check()?;
        let mut table = lock(&self.0.table);
        if self.bytes_left(&table) == 0 {
            return Err(self.deny(flow, Rule::MaxTotalBytes, None));
        }
        // Published ports have a bound of their own, so that a visitor cannot starve the guest.
        // So have DNS queries, of which one connection takes two.
        let is_outbound = |flow: &Flow| !matches!(flow.protocol, Protocol::Inbound | Protocol::Dns);
        let outbound = table.open.values().filter(|it| is_outbound(&it.closure.flow));
        let cap = self.0.caps.connections as usize;
        if cap > 0 && is_outbound(&flow) && outbound.count() >= cap {
            return Err(self.deny(flow, Rule::MaxConnections, None));
        }
        let closure = Closure {
            flow,
            bytes_out: 0,
            bytes_in: 0,
            duration_ms: 0,
            answers: Vec::new(),
            error: None,
        };
        let (key, now) = (table.next_key, Instant::now());
        table.next_key += 1;
        table.open.insert(
            key,
            Entry { closure, is_on_record, is_denied: false, opened_at: now, paid_at: now },
        );
        Ok(Pass(Arc::new(Ticket { flows: self.clone(), key })))
    }

    fn bytes_left(&self, table: &Table) -> u64 {
        match self.0.caps.total_bytes {
            0 => u64::MAX,
            cap => cap.saturating_sub(table.total_bytes),
        }
    }

    fn close(&self, Entry { closure, is_on_record, opened_at, .. }: Entry) {
        if is_on_record {
            let duration_ms = opened_at.elapsed().as_millis().try_into().unwrap_or(u64::MAX);
            self.0.ledger.note(Access::Close(Closure { duration_ms, ..closure }));
        }
    }
}

impl Pass {
    pub fn tripwires(&self) -> &Tripwires {
        self.0.flows.tripwires()
    }

    /// Looks for canaries in what `guest` sends on this flow.
    pub fn inspect<S>(&self, guest: S) -> Inspected<S> {
        let pass = self.clone();
        Inspected::new(guest, self.tripwires(), move || pass.deny(Rule::Canary, None, None))
    }

    /// How many bytes of a stream may move in one step, which is at least one.
    pub fn allowance(&self) -> io::Result<usize> {
        let slice = match self.0.flows.0.caps.bytes_per_second {
            0 => u64::MAX,
            rate => rate.div_ceil(SLICES_PER_SECOND.into()),
        };
        Ok(self.afford(1)?.min(slice).try_into().unwrap_or(usize::MAX))
    }

    /// Denies the flow unless the run has `bytes` left. Returns how many it has.
    pub fn afford(&self, bytes: usize) -> io::Result<u64> {
        let flows = &self.0.flows;
        flows.tripwires().check().inspect_err(|error| self.fail(error))?;
        if self.with_entry(|entry| entry.is_denied) != Some(false) {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        let left = flows.bytes_left(&lock(&flows.0.table));
        if left < bytes as u64 { Err(self.deny(Rule::MaxTotalBytes, None, None)) } else { Ok(left) }
    }

    /// Counts bytes that have moved. If the flow is ahead of its rate, returns when it may go on.
    pub fn count(&self, direction: Direction, bytes: usize) -> Option<Instant> {
        let shared = &self.0.flows.0;
        let mut table = lock(&shared.table);
        table.total_bytes += bytes as u64;
        let entry = table.open.get_mut(&self.0.key)?;
        match direction {
            Direction::Out => entry.closure.bytes_out += bytes as u64,
            Direction::In => entry.closure.bytes_in += bytes as u64,
        }
        let cost = (bytes as u64 * 1_000_000_000).checked_div(shared.caps.bytes_per_second)?;
        let (now, lead) = (Instant::now(), Duration::from_secs(1) / SLICES_PER_SECOND);
        entry.paid_at = entry.paid_at.max(now) + Duration::from_nanos(cost);
        (entry.paid_at > now + lead).then(|| entry.paid_at - lead)
    }

    /// Changes what the flow's later records say of it.
    pub fn amend(&self, change: impl FnOnce(&mut Closure)) {
        self.with_entry(|entry| change(&mut entry.closure));
    }

    /// The first failure is the one that is recorded.
    pub fn fail(&self, error: &io::Error) {
        self.with_entry(|entry| {
            entry.closure.error.get_or_insert_with(|| describe_briefly(error));
        });
    }

    /// Denies the rest of the flow. `claimed` is the host that the guest asked for in it.
    pub fn deny(&self, rule: Rule, claimed: Option<&str>, signal: Option<Signal>) -> io::Error {
        let error = denied(rule);
        let first = self.with_entry(|entry| {
            (!mem::replace(&mut entry.is_denied, true)).then(|| entry.closure.flow.clone())
        });
        if let Some(mut flow) = first.flatten() {
            flow.host = claimed.map(str::to_owned).or(flow.host);
            self.0.flows.deny(flow, rule, signal);
            self.fail(&error);
        }
        error
    }

    fn with_entry<T>(&self, visit: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        lock(&self.0.flows.0.table).open.get_mut(&self.0.key).map(visit)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let entry = lock(&self.flows.0.table).open.remove(&self.key);
        entry.into_iter().for_each(|entry| self.flows.close(entry));
    }
}
