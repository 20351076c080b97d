mod limits;
mod links;

use std::fs::{self, File};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::NamedTempFile;
use uuid::Uuid;

use crate::*;

struct Journal(NamedTempFile);

impl Journal {
    /// A workspace that has been through `runs` failed runs.
    fn with_runs(runs: usize) -> Self {
        let journal = Self(NamedTempFile::new().unwrap());
        let subject = Subject {
            workspace: "w".into(),
            backend: Backend::QemuTcg,
            run_id: None,
            correlation_id: Uuid::now_v7(),
            purpose: Some("line\nbreak <torn>\n".into()),
            caller_correlation_id: None,
        };
        let events = (0..runs).flat_map(|_| [starting(), failed()]);
        let entries = [Event::Prepared {}].into_iter().chain(events).map(entry);
        Writer::create(journal.file(), subject).append(entries).unwrap();
        journal
    }

    fn file(&self) -> File {
        File::options().read(true).append(true).open(&self.0).unwrap()
    }

    fn writer(&self) -> Result<Writer, Error> {
        Writer::open(self.file(), &request())
    }

    fn bytes(&self) -> Vec<u8> {
        fs::read(&self.0).unwrap()
    }

    fn edit(&self, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = self.bytes();
        change(&mut bytes);
        fs::write(&self.0, bytes).unwrap();
    }

    fn records(&self) -> Vec<Record> {
        let forwards: Vec<_> = Forwards::new(self.file()).map(Result::unwrap).collect();
        let mut backwards: Vec<_> =
            Backwards::new(&self.file()).unwrap().map(Result::unwrap).collect();
        backwards.reverse();
        assert_eq!(forwards, backwards);
        forwards
    }
}

fn request() -> Request {
    Request::new(Initiator::Library, None)
}

fn entry(event: Event) -> Entry {
    Entry::new(event, "detail", &request())
}

fn starting() -> Event {
    let time_scale = TimeScale::default();
    Event::Starting(Launch {
        method: StartMethod::Cold,
        allow_unconfined: false,
        time_scale,
        lease_seconds: 0,
        host_limits: None,
    })
}

fn failed() -> Event {
    Ending::without_result(Reason::SupervisorLost).into()
}

#[test]
fn a_run_ends_only_once() {
    let journal = Journal::with_runs(1);
    let refused = journal.writer().unwrap().append([starting(), failed(), failed()].map(entry));
    assert!(matches!(refused, Err(Error::Refused(Refused { state: State::Failed, .. }))));
    assert_eq!(journal.records().len(), 3);
}

#[test]
fn endings_map_to_states() {
    let transition =
        |reason, exit_code| Event::from(Ending { reason, exit_code }).transition().unwrap();
    assert_eq!(transition(Reason::Exited, Some(0)), Transition::Stop);
    assert_eq!(transition(Reason::Exited, Some(1)), Transition::Fail);
    assert_eq!(transition(Reason::Killed, None), Transition::Stop);
    assert_eq!(transition(Reason::Halted, Some(143)), Transition::Halt);
    assert_eq!(transition(Reason::Halted, None), Transition::Fail);
}

#[test]
fn a_follower_sees_a_line_only_when_it_is_whole() {
    let journal = Journal::with_runs(1);
    let whole = journal.bytes();
    journal.edit(|bytes| bytes.truncate(bytes.len() - 1));
    let mut follower = Forwards::new(journal.file());
    assert_eq!(follower.by_ref().count(), 2);
    journal.edit(|bytes| *bytes = whole);
    assert_eq!(follower.next().unwrap().unwrap().seq, 3);
}

#[test]
fn a_hash_is_what_the_manual_says() {
    let journal = Journal::with_runs(1);
    let text = String::from_utf8(journal.bytes()).unwrap();
    for (line, record) in text.lines().zip(journal.records()) {
        let (hashed, _) = line.rsplit_once(r#","hash":"#).unwrap();
        assert_eq!(record.hash, microagent_cache::Digest::of(hashed));
    }
}

#[test]
fn a_removed_record_is_named() {
    let journal = Journal::with_runs(2);
    journal.edit(|bytes| {
        let mut lines: Vec<_> = bytes.split_inclusive(|&byte| byte == b'\n').collect();
        lines.remove(2);
        *bytes = lines.concat();
    });
    let verified = verify(journal.file()).unwrap();
    assert_eq!((verified.records, verified.fault), (2, Some(Fault::OutOfSequence)));
}

#[test]
fn damage_and_newer_formats_are_reported_and_left_alone() {
    let journal = Journal::with_runs(0);
    journal.edit(|bytes| bytes.extend(b"not a record\n"));
    assert!(matches!(journal.writer(), Err(Error::Damaged { .. })));
    journal.edit(|bytes| bytes.extend(b"{\"version\":2}\n"));
    assert!(matches!(journal.writer(), Err(Error::NewerVersion(2))));
    assert!(journal.bytes().ends_with(b"not a record\n{\"version\":2}\n"));
}

#[test]
fn an_endless_line_is_refused_from_both_ends() {
    let journal = Journal::with_runs(0);
    journal.file().set_len(1 << 40).unwrap();
    assert!(matches!(journal.writer(), Err(Error::Damaged { .. })));
    assert_eq!(verify(journal.file()).unwrap().fault, Some(Fault::Unreadable));
}

#[test]
fn the_recent_view_keeps_the_newest_events() {
    let journal = Journal::with_runs(600);
    let mut extended = RecentEvents::default();
    extended.extend(&journal.records());
    assert_eq!(RecentEvents::rebuild(&journal.file()).unwrap(), extended);
    let events = serde_json::to_value(extended).unwrap();
    assert_eq!(events.as_array().unwrap().len(), 1024);
    assert_eq!(events[1023]["eventID"], journal.records()[1200].id.to_string());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn torn_writes_are_kept_and_accounted_for(cuts in proptest::collection::vec(1..300usize, 1..4)) {
        let journal = Journal::with_runs(2);
        for cut in cuts {
            journal.edit(|bytes| bytes.truncate(bytes.len() - cut));
            let torn = journal.bytes();
            prop_assert_eq!(verify(journal.file()).unwrap().torn_tails, 1);
            journal.writer().unwrap();
            prop_assert!(journal.bytes().starts_with(&torn));
        }
        let verified = verify(journal.file()).unwrap();
        prop_assert_eq!((verified.records, verified.torn_tails, verified.fault), (5, 1, None));
        prop_assert!(matches!(journal.records()[4].event, Event::TornTail(_)));
    }

    #[test]
    fn any_changed_byte_is_traced_to_its_record(place: proptest::sample::Index, flip in 1..=255u8) {
        let journal = Journal::with_runs(2);
        let bytes = journal.bytes();
        let place = place.index(bytes.len() - 1);
        journal.edit(|bytes| bytes[place] ^= flip);
        let verified = verify(journal.file()).unwrap();
        prop_assert!(verified.fault.is_some());
        prop_assert_eq!(verified.records, bytes[..place].iter().filter(|&&byte| byte == b'\n').count() as u64);
    }

    #[test]
    fn any_output_survives_the_result_file(bytes: Vec<u8>) {
        let now = jiff::Timestamp::now();
        let result = RunResult {
            run_id: RunId::generate(),
            reason: Reason::Exited,
            started_at: now,
            exited_at: now,
            exit_code: 0,
            stdout: Captured { total_bytes: bytes.len() as u64, bytes },
            stderr: Captured { total_bytes: 99, bytes: "é".into() },
            error: None,
            start_error: None,
        };
        prop_assert_eq!(&serde_json::from_str::<RunResult>(&serde_json::to_string(&result).unwrap()).unwrap(), &result);
    }
}

#[test]
fn rows_of_operations_are_leapt_over_unread() {
    let journal = Journal::with_runs(1);
    let exec = || {
        let argv = vec!["true".into()];
        entry(Event::Operation(Operation::Exec { argv, user: None, cwd: None, terminal: false }))
    };
    for (row, event) in [(1, starting()), (200, failed()), (3, starting())] {
        journal.writer().unwrap().append([entry(event), exec()]).unwrap();
        journal.writer().unwrap().append((0..row).map(|_| exec())).unwrap();
    }
    let mut others = journal.records();
    others.retain(|record| !matches!(record.event, Event::Operation(_)));
    others.reverse();
    // Reading the middle of the long row would fail.
    journal.edit(|bytes| {
        let middle = bytes.len() / 2;
        bytes[middle..middle + 2000].fill(0);
    });
    let file = journal.file();
    let read: Result<Vec<_>, _> = Backwards::new(&file).unwrap().without_operations().collect();
    assert_eq!(read.unwrap(), others);
}
