//! Takes a workspace into custody: a fence, then five phases, each of which may be done twice.

mod fence;
mod holes;
mod machine;
mod phases;
mod sealing;
mod stop;

use jiff::Timestamp;
use microagent_cache::Progress;
use microagent_journal::{Forwards, Record, Request, Trigger};

pub(super) use self::fence::as_quarantined;
use self::phases::Phases;
use super::Workspace;
use crate::files::Versioned;
use crate::host::account::operator;
use crate::manifest::check_purpose;
use crate::{Containment, ContainmentState, Phase, Result, Warrant};

#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct QuarantineOptions {
    /// Gives up the memory, the devices and the volumes. The disk is evidence where it lies.
    pub skip_capture: bool,
    /// The tripwire that asks for this, if no person does.
    pub trigger: Option<Trigger>,
}

impl Workspace {
    /// Fences the workspace off for good, freezes, severs, captures and stops its machine, and
    /// seals the evidence. A later call finishes one that failed or was interrupted, and changes
    /// nothing of one that is complete. After an error, [`containment`](Self::containment) says how
    /// far it came.
    pub fn quarantine(
        &self,
        options: &QuarantineOptions,
        request: &Request,
        progress: &dyn Progress,
    ) -> Result<Containment> {
        check_purpose("--reason", request.reason.as_deref())?;
        let _turn = self.claim_quarantine()?;
        self.raise_fence()?;
        let containment = match self.containment()? {
            Some(done) if done.state == ContainmentState::Contained => return Ok(done),
            Some(begun) => begun,
            None => self.accept(options, request)?,
        };
        Phases { workspace: self, containment, progress }.run(options)
    }

    fn accept(&self, options: &QuarantineOptions, request: &Request) -> Result<Containment> {
        let (last, now) = (self.last_readable_record()?, Timestamp::now());
        Ok(Containment {
            version: Containment::VERSION,
            backend: last.subject.backend,
            state: ContainmentState::InProgress,
            accepted_at: now,
            updated_at: now,
            error: None,
            capture_required: !options.skip_capture,
            capture_tag: None,
            freeze: Phase::default(),
            severance: Phase::default(),
            capture: Phase::default(),
            stop: Phase::default(),
            custody: Phase::default(),
            warrant: Warrant {
                operator: operator(),
                request: request.clone(),
                trigger: options.trigger.clone(),
                state_before: last.state,
                run_id: last.subject.run_id,
            },
        })
    }

    /// A guest that took its supervisor over must not escape by spoiling the journal.
    pub(super) fn last_readable_record(&self) -> Result<Record> {
        self.last_record().or_else(|damage| {
            Forwards::new(self.reopen_journal()?).map_while(Result::ok).last().ok_or(damage)
        })
    }
}
