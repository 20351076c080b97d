//! A quarantined workspace, and the ways to read its evidence. None of them changes it.

mod bundle;
mod containment;
mod dossier;
mod draft;
mod error;
#[cfg(test)]
pub(crate) mod fixture;
mod guest_files;
mod incident;
mod list;
mod release;
mod report;
mod seal;

use std::path::PathBuf;

pub use microagent_forensics::{
    Change, ChangeKind, Damage, Damages, Difference, ExamineError, Extracted, FileFacts, FileKind,
    FileMode, GuestBytes, ListedFile, Refusal,
};

pub use self::bundle::{
    Bundle, BundleError, BundleManifest, Flaw, JournalEnd, KeyFault, Part, PublicKey,
};
pub use self::containment::{Containment, ContainmentState, Phase, PhaseStatus, Warrant};
pub use self::dossier::{Digests, Dossier};
pub(crate) use self::dossier::{Fields, standing};
pub use self::error::CustodyError;
pub use self::guest_files::{COVERED_FILES_NOTE, Changes, GuestFiles, WRITE_BACK_NOTE};
pub use self::incident::{AgentConduct, BrokerUse, Incident, SecretsUse};
pub use self::list::{Fenced, Stage};
pub use self::release::Release;
pub use self::seal::{Exhibit, ExhibitKind, Missing, Seal};
use crate::{Result, Workspace, files};

/// In a workspace's folder. Its existence alone is the fence.
pub(crate) const FENCE: &str = "containment";
pub(crate) const CONTAINMENT: &str = "result.json";
pub(crate) const SEAL: &str = "custody.json";

/// A workspace whose quarantine is complete.
#[derive(Debug)]
pub struct Custody<'a> {
    workspace: &'a Workspace,
    containment: Containment,
    seal: Seal,
}

impl Workspace {
    /// Whether a quarantine has begun. That is never undone.
    pub fn is_fenced(&self) -> bool {
        // A fence that cannot be looked for counts as one. That of a namesake does not.
        self.fence().try_exists().unwrap_or(true) && !self.is_deleted()
    }

    /// Also absent for a quarantine that was interrupted right after it made the fence.
    pub fn containment(&self) -> Result<Option<Containment>> {
        let path = self.fence().join(CONTAINMENT);
        path.try_exists()?.then(|| files::read_json(&path)).transpose()
    }

    pub fn custody(&self) -> Result<Custody<'_>> {
        match self.containment()? {
            Some(containment) if containment.state == ContainmentState::Contained => {
                let seal = files::read_json(&self.fence().join(SEAL))?;
                Ok(Custody { workspace: self, containment, seal })
            }
            _ if self.is_fenced() => Err(CustodyError::Incomplete(self.name().clone()).into()),
            _ => Err(CustodyError::NotQuarantined(self.name().clone()).into()),
        }
    }

    pub(crate) fn fence(&self) -> PathBuf {
        self.folder().join(FENCE)
    }
}

impl Custody<'_> {
    pub fn workspace(&self) -> &Workspace {
        self.workspace
    }

    pub fn containment(&self) -> &Containment {
        &self.containment
    }

    pub fn seal(&self) -> &Seal {
        &self.seal
    }

    pub fn path_of(&self, exhibit: &Exhibit) -> PathBuf {
        self.workspace.folder().join(&exhibit.path)
    }
}
