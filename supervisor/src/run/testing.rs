//! A journal for tests, in a folder of theirs.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use microagent_journal::{Backend, Forwards, Record, Subject, Writer};

use super::folder::Folder;
use super::recorder::{Recorder, Records};

const JOURNAL: &str = "journal";

pub fn recorder_in(folder: &Path) -> Recorder {
    let subject = Subject {
        workspace: "w".into(),
        backend: Backend::QemuTcg,
        run_id: None,
        correlation_id: Default::default(),
        purpose: None,
        caller_correlation_id: None,
    };
    let journal = Writer::create(File::create(folder.join(JOURNAL)).unwrap(), subject);
    Recorder::unconfined(Records::new(journal, Arc::new(Folder(File::open(folder).unwrap()))))
}

pub fn records_in(folder: &Path) -> Vec<Record> {
    Forwards::new(File::open(folder.join(JOURNAL)).unwrap()).map(Result::unwrap).collect()
}
