//! All that is known of a quarantine, however far it has come and whatever is damaged.

#[cfg(test)]
mod tests;
mod wording;

use std::collections::VecDeque;

use microagent_supervisor::describe;
use serde::Serialize;

pub(crate) use self::wording::{Fields, standing};
use super::{Containment, CustodyError, Incident, PhaseStatus, SEAL, Seal, Stage};
use crate::{BootInputs, Digest, Envelope, Event, Name, Record, Release, Result, State};
use crate::{Verified, Workspace, files};

const LAST_RECORDS: usize = 20;

#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Dossier {
    pub workspace: Name,
    pub stage: Stage,
    pub containment: Option<Containment>,
    pub digests: Digests,
    /// Absent until the evidence has been hashed.
    pub seal: Option<Seal>,
    pub release: Option<Release>,
    pub journal: Verified,
    pub incident: Incident,
    /// Before the freeze, oldest first.
    pub last_records: Vec<Envelope>,
    /// What is damaged, apart from the journal.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<String>,
}

/// From the seal, and until there is one from the journal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Digests {
    pub kernel: Option<Digest>,
    pub init: Option<Digest>,
    pub image: Option<Digest>,
    pub policy: Option<Digest>,
    /// Of `custody.json`, as the journal has it.
    pub seal: Option<Digest>,
}

impl Digests {
    fn new(seal: Option<&Seal>, boot: Option<&BootInputs>, sealed: Option<Digest>) -> Self {
        let boot = seal.map_or(boot, |seal| seal.boot.as_ref());
        Self {
            kernel: boot.map(|boot| boot.kernel),
            init: boot.map(|boot| boot.init),
            image: seal.map(|seal| seal.image).or(boot.map(|boot| boot.image)),
            policy: seal.map(|seal| seal.policy),
            seal: sealed,
        }
    }
}

impl Workspace {
    /// Takes no lock and changes nothing.
    pub fn dossier(&self) -> Result<Dossier> {
        self.compile_dossier(|_| {})
    }

    /// Also passes on each record, so that a report need not read the journal again.
    pub(super) fn compile_dossier(&self, mut on_record: impl FnMut(&Record)) -> Result<Dossier> {
        if !self.is_fenced() {
            return Err(CustodyError::NotQuarantined(self.name().clone()).into());
        }
        let mut errors = Vec::new();
        let (containment, release) = (self.containment(), self.release());
        let stage = Stage::of(&containment, &release);
        let containment = unless_damaged(containment, &mut errors);
        let release = unless_damaged(release, &mut errors);

        let (mut last_records, mut boot, mut sealed) = (VecDeque::new(), None, None);
        let (incident, journal) = self.examine(|record| {
            on_record(&record);
            match &record.event {
                Event::BootVerification(inputs) => boot = Some(inputs.clone()),
                Event::Quarantined(quarantine) => sealed = Some(quarantine.seal),
                _ => {}
            }
            if precedes_freeze(&record, containment.as_ref()) {
                last_records.push_back(record);
                last_records.drain(..last_records.len().saturating_sub(LAST_RECORDS));
            }
        })?;

        let path = self.fence().join(SEAL);
        let is_due = sealed.is_some() || stage == Stage::Contained || path.exists();
        let seal = unless_damaged(is_due.then(|| files::read_json(&path)).transpose(), &mut errors);
        if let (Some(recorded), Ok(bytes)) =
            (sealed, files::read_at_most(&path, files::MAX_JSON_BYTES))
            && Digest::of(&bytes) != recorded
        {
            errors.push(format!("{SEAL} does not have the digest that the journal recorded"));
        }
        if stage == Stage::Contained && sealed.is_none() {
            errors.push("the journal has no record of the quarantine".into());
        }
        Ok(Dossier {
            workspace: self.name().clone(),
            stage,
            containment,
            digests: Digests::new(seal.as_ref(), boot.as_ref(), sealed),
            seal,
            release,
            journal,
            incident,
            last_records: last_records.into_iter().map(Envelope::from).collect(),
            errors,
        })
    }
}

pub(super) fn unless_damaged<T>(read: Result<Option<T>>, errors: &mut Vec<String>) -> Option<T> {
    read.map_err(|error| errors.push(describe(&error))).ok().flatten()
}

/// The quarantine's own records do not, whatever their time.
fn precedes_freeze(record: &Record, containment: Option<&Containment>) -> bool {
    record.state != State::Quarantined
        && containment.is_none_or(|Containment { freeze, accepted_at, warrant, .. }| {
            let frozen_at = freeze.observed_at.filter(|_| freeze.status == PhaseStatus::Completed);
            let is_own = record.request == warrant.request && record.occurred_at >= *accepted_at;
            record.occurred_at <= frozen_at.unwrap_or(*accepted_at) && !is_own
        })
}
