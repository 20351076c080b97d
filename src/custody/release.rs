//! `containment/release.json`: the permission to delete a workspace that is in custody.
//!
//! The journal has the same record, but a supervisor could have written that.

use jiff::Timestamp;
use microagent_journal::{Entry, Event, Operator, Request};
use serde::{Deserialize, Serialize};

use super::Custody;
use crate::files::{self, Versioned};
use crate::host::account::operator;
use crate::manifest::check_purpose;
use crate::{Error, Name, Result, Workspace};

const RELEASE: &str = "release.json";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Release {
    pub version: u32,
    pub operator: Operator,
    pub request: Request,
    pub released_at: Timestamp,
}

impl Versioned for Release {
    const VERSION: u32 = 1;
}

impl Custody<'_> {
    /// Permits `delete`, and nothing else. A second call returns the first one's release.
    pub fn release(&self, request: &Request) -> Result<Release> {
        check_purpose("--reason", request.reason.as_deref())?;
        let workspace = self.workspace;
        let fence = files::open(workspace.fence())?;
        fence.lock()?;
        if let Some(earlier) = workspace.release()? {
            return Ok(earlier);
        }
        let operator = operator();
        let detail = format!("released by {operator}; it may now be deleted");
        let entry = Entry::new(Event::Released { operator: operator.clone() }, detail, request);
        let released_at = entry.occurred_at;
        match workspace.record_in_custody(entry) {
            Err(error @ Error::Journal(microagent_journal::Error::Io(_))) => return Err(error),
            // Custody would otherwise have no way out, and the file is kept like the journal.
            Err(Error::Journal(_)) => {}
            recorded => recorded?,
        }
        let release =
            Release { version: Release::VERSION, operator, request: request.clone(), released_at };
        files::write_json(&workspace.fence().join(RELEASE), &release).map(|()| release)
    }
}

impl Workspace {
    /// Who released it from custody, when and why, if anyone has.
    pub fn release(&self) -> Result<Option<Release>> {
        let path = self.fence().join(RELEASE);
        path.try_exists()?.then(|| files::read_json(&path)).transpose()
    }

    /// For a deletion.
    pub(crate) fn refuse_unreleased(&self) -> Result<()> {
        if self.release()?.is_some() { Ok(()) } else { self.refuse_fenced() }
    }

    /// Whether a volume that this workspace had last is the only copy of some of its evidence.
    pub(crate) fn needs_as_evidence(&self, volume: &Name) -> bool {
        let is_copied = |custody: Custody<'_>| custody.seal.has_volume(volume);
        let is_named = self.manifest().map_or(true, |manifest| {
            manifest.contents.volumes.iter().any(|mount| mount.volume == *volume)
        });
        is_named && self.refuse_unreleased().is_err() && !self.custody().is_ok_and(is_copied)
    }
}
