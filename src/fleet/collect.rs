//! Fetches what a worker left in its outbox, and verifies it here.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;

use microagent_journal::{Forwards, MAX_JOURNAL_BYTES, verify_stream};
use serde::Deserialize;
use uuid::Uuid;

use super::outbox::{JOURNAL, RECEIPT, RESULT, Receipt};
use super::{Fleet, FleetError, JobState, JobStatus};
use crate::files::{Versioned, parse_json};
use crate::{Digest, Error, ErrorKind, Record, Result, RunResult, Verified};

/// A run can take a journal a little past its limit.
const MAX_COPY_BYTES: u64 = 2 * MAX_JOURNAL_BYTES;
const MAX_RECEIPT_BYTES: u64 = 1 << 20;

/// A copy of a job's journal whose chain is sound.
#[derive(Debug)]
pub struct JobJournal {
    file: File,
    pub verified: Verified,
    /// Whether it ends where the node says that it does. One that is still growing cannot.
    pub is_complete: bool,
    /// The record that ended the run.
    pub ending: Option<Record>,
}

impl JobJournal {
    /// The journal as it is stored, from its beginning.
    pub fn into_file(mut self) -> Result<File> {
        self.file.rewind()?;
        Ok(self.file)
    }

    pub fn into_records(self) -> Result<impl Iterator<Item = Result<Record>>> {
        Ok(Forwards::new(self.into_file()?).map(|record| Ok(record?)))
    }
}

impl Fleet {
    /// The journal of the job that `status` describes, or as much of it as there is.
    pub fn journal(&self, status: &JobStatus) -> Result<JobJournal> {
        let head = status.receipt.as_ref().map(|receipt| receipt.journal_head);
        let can_have_one = head != Some(None) && status.state != JobState::Lost;
        let allocation = status.allocation.filter(|_| can_have_one);
        let allocation = allocation.ok_or_else(|| status.lacks("journal"))?;
        let mut file = tempfile::tempfile()?;
        match self.fetch(allocation, JOURNAL, MAX_COPY_BYTES, &mut file) {
            Ok(0) if head.is_none() => return Err(status.lacks("journal")),
            Err(Error::Fleet(FleetError::Unavailable { .. })) if status.state.is_under_way() => {
                return Err(status.lacks("journal"));
            }
            fetched => fetched.map(drop)?,
        }

        file.rewind()?;
        let (mut is_foreign, mut ending) = (false, None);
        let verified = verify_stream(&mut file, &mut |record| {
            is_foreign |= record.subject.workspace != status.workspace.as_str();
            if record.event.ending().is_some() {
                ending = Some(record);
            }
        })?;
        if let Some(fault) = verified.fault {
            return Err(Error::Unverified { seq: verified.records + 1, fault });
        }
        require(!is_foreign, "the journal is another workspace's")?;
        let is_whole = head.is_none_or(|head| head == verified.head);
        require(is_whole, "the journal does not end where the node says")?;
        Ok(JobJournal { file, verified, is_complete: head.is_some(), ending })
    }

    /// What the guest delivered, and the journal that bears it out.
    pub fn result(&self, status: &JobStatus) -> Result<(RunResult, JobJournal)> {
        let digest = status.receipt.as_ref().and_then(|receipt| receipt.result);
        let (allocation, digest) =
            status.allocation.zip(digest).ok_or_else(|| status.lacks("result"))?;
        let journal = self.journal(status)?;
        let mut stored = Vec::new();
        self.fetch(allocation, RESULT, RunResult::MAX_FILE_BYTES, &mut stored)?;
        require(Digest::of(&stored) == digest, "the result is not the one that the node wrote")?;
        let result: RunResult = parse_json(&stored, Path::new(RESULT), RunResult::VERSION)?;
        let is_borne_out = journal.ending.as_ref().is_some_and(|record| {
            record.subject.run_id == Some(result.run_id)
                && record.event.ending() == Some(result.ending())
        });
        require(is_borne_out, "the result is not that of the journal's run")?;
        Ok((result, journal))
    }

    pub(super) fn receipt(&self, allocation: Uuid) -> Result<Receipt> {
        let mut stored = Vec::new();
        self.fetch(allocation, RECEIPT, MAX_RECEIPT_BYTES, &mut stored)?;
        parse_json(&stored, Path::new(RECEIPT), Receipt::VERSION)
    }

    /// Nomad can send the error of a `cat` as if it were the file, so `stat` is asked first.
    fn fetch(
        &self,
        allocation: Uuid,
        file: &'static str,
        limit: u64,
        to: &mut dyn Write,
    ) -> Result<u64> {
        #[derive(Deserialize)]
        struct Stat {
            #[serde(rename = "Size")]
            size: u64,
        }
        let unavailable = |complaint| FleetError::Unavailable { file, complaint }.into();
        let explain = |error: Error| match (error.kind(), error) {
            (ErrorKind::Permanent, Error::Fleet(FleetError::Refused { complaint, .. })) => {
                unavailable(complaint)
            }
            (_, other) => other,
        };
        let request = |verb| {
            let request = self.nomad.get(&["client", "fs", verb, &allocation.to_string()]);
            request.query(&[("path", format!("alloc/data/{file}"))])
        };
        let Stat { size } = self.nomad.ask(request("stat")).map_err(explain)?;
        if size == 0 {
            return Ok(0);
        } else if size > limit {
            return Err(FleetError::TooLarge(limit).into());
        }
        match self.nomad.download(request("cat"), limit, to).map_err(explain)? {
            length if length < size => Err(unavailable(format!("{length} of {size} bytes came"))),
            length => Ok(length),
        }
    }
}

impl JobStatus {
    fn lacks(&self, what: &'static str) -> Error {
        match self.state {
            state if state.is_under_way() => FleetError::NotYet { state, what }.into(),
            state => FleetError::Nothing { state, what, detail: self.detail.clone() }.into(),
        }
    }
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), FleetError> {
    if holds { Ok(()) } else { Err(FleetError::Mismatch(otherwise)) }
}
