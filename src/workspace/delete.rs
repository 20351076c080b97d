use std::path::{Path, PathBuf};

use microagent_journal::{Backwards, Entry, Event, Initiator, Reason, Request, Transition, Writer};

use super::{JOURNAL, Workspace};
use crate::history::keep_only_the_record;
use crate::manifest::check_purpose;
use crate::{Error, Result, files};

/// What `delete` does to a live run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Removal {
    Halt,
    /// Also deletes a workspace whose journal is damaged.
    Kill,
}

impl Workspace {
    /// Removes the disk and the runs' files, and returns where the journal is kept. A workspace
    /// in quarantine must have been released.
    pub fn delete(&self, removal: Removal, request: &Request) -> Result<PathBuf> {
        check_purpose("--reason", request.reason.as_deref())?;
        self.refuse_unreleased()?;
        files::refuse_newer(self.manifest())?;
        self.end_supervision()?;
        let stopped = match removal {
            _ if self.is_fenced() => Ok(()),
            Removal::Halt if self.observe()?.last.state.is_live() => self.halt(request).map(drop),
            Removal::Halt => Ok(()),
            Removal::Kill => self.end_by_force(request),
        };
        despite_the_journal(stopped, removal)?;

        let gate = self.gate()?;
        self.refuse_unreleased()?;
        let _run_lock = self.run_lock(&gate)?;
        let journal = match self.settle(Reason::SupervisorLost, request) {
            // A subverted supervisor can write such a record, so custody must be a way past it.
            Err(Error::NewerFormat { .. }) if removal == Removal::Kill && self.is_fenced() => None,
            settled => despite_the_journal(settled, removal)?,
        };
        if let Some(journal) = &journal {
            journal.state().after(Transition::Delete)?;
        }
        // A fence does not wait long for the gate.
        self.refuse_unreleased()?;
        let retired = self.microagent.retire(&self.name, &self.folder)?;
        clear(&retired, journal, request)?;
        Ok(retired.join(JOURNAL))
    }
}

/// Does what a `delete` that was interrupted after its rename left undone.
pub(crate) fn finish_deletion(retired: &Path) -> Result<()> {
    // The gate moved with the folder, so a `delete` that is still at work holds it.
    let gate = files::open(retired)?;
    gate.lock()?;
    let request = Request::new(Initiator::Reconciler, None);
    // A journal that `--force` deleted for its damage stays as it is.
    let unfinished = || {
        let file = files::private().read(true).append(true).open(retired.join(JOURNAL)).ok()?;
        let last = Backwards::new(file.file()).ok()?.next()?.ok()?;
        (last.event != Event::Deleted {} && !last.state.is_live()).then_some(())?;
        Writer::open(file.into_file(), &request).ok()
    };
    clear(retired, unfinished(), &request)
}

fn clear(retired: &Path, journal: Option<Writer>, request: &Request) -> Result<()> {
    // Space comes back before the record is written, so that a full disk can be cleared.
    keep_only_the_record(retired)?;
    if let Some(mut journal) = journal {
        journal.append([Entry::new(Event::Deleted {}, "deleted; the journal is kept", request)])?;
        journal.release_reserve()?;
    }
    Ok(())
}

fn despite_the_journal<T>(outcome: Result<T>, removal: Removal) -> Result<Option<T>> {
    match outcome {
        Err(Error::Journal(_)) if removal == Removal::Kill => Ok(None),
        outcome => outcome.map(Some),
    }
}
