use std::fs;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread;

use microagent_journal::access::Access;
use microagent_journal::{Ending, Entry, Launch, Quarantine, Subject, Writer};
use serde_json::json;
use tempfile::TempDir;
use uuid::Uuid;

use super::*;
use crate::custody::FENCE;
use crate::custody::fixture::{connection, denied_lookup};
use crate::host::account::operator;
use crate::workspace::{JOURNAL, RUN_LOCK};
use crate::{Backend, Digest, ErrorKind, Event, Initiator, Reason, Removal, Request, Settings};

/// Longer than any test may take, so a call that returns was woken.
const FOREVER: Duration = Duration::from_hours(1);

/// A workspace that is only a journal, with `cat` for a supervisor.
struct Stage {
    workspace: Workspace,
    journal: Writer,
    supervisor: Option<Child>,
}

fn host() -> (TempDir, Microagent) {
    let state = tempfile::tempdir().unwrap();
    let microagent = Microagent::new(state.path(), Settings::default()).unwrap();
    (state, microagent)
}

fn request() -> Request {
    Request::new(Initiator::Library, None)
}

impl Stage {
    fn new(microagent: &Microagent, name: &str) -> Self {
        let folder = microagent.workspaces().entry(name);
        fs::create_dir_all(&folder).unwrap();
        for file in [RUN_LOCK, JOURNAL] {
            files::create(&folder.join(file)).unwrap();
        }
        let subject = Subject {
            workspace: name.into(),
            backend: Backend::QemuTcg,
            run_id: None,
            correlation_id: Uuid::now_v7(),
            purpose: None,
            caller_correlation_id: None,
        };
        let file = File::options().append(true).open(folder.join(JOURNAL)).unwrap();
        let workspace = microagent.workspace(&name.parse().unwrap()).unwrap();
        let mut stage =
            Self { workspace, journal: Writer::create(file, subject), supervisor: None };
        stage.record(Event::Prepared {});
        stage
    }

    fn start(&mut self) -> RunId {
        self.kill_supervisor();
        let run = RunId::generate();
        let supervisor = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let shape = crate::Profile::Tiny.resources().shape().unwrap();
        self.workspace
            .install_supervisor(Some(run), self.supervisor.insert(supervisor).id(), shape)
            .unwrap();
        let subject = self.journal.subject().clone();
        self.journal.set_subject(Subject { run_id: Some(run), correlation_id: run.0, ..subject });
        self.record(Event::Starting(Launch {
            method: Default::default(),
            allow_unconfined: false,
            time_scale: Default::default(),
            lease_seconds: 0,
            host_limits: None,
        }));
        run
    }

    fn record(&mut self, event: impl Into<Event>) {
        self.journal.append([Entry::new(event, "detail", &request())]).unwrap();
    }

    fn deny(&mut self, count: usize) {
        let denial = |_| Entry::access(denied_lookup("other.test"), &request());
        self.journal.append((0..count).map(denial)).unwrap();
    }

    fn exit(&mut self, code: u8) {
        self.record(Ending { reason: Reason::Exited, exit_code: Some(code) });
        self.kill_supervisor();
    }

    fn kill_supervisor(&mut self) {
        if let Some(mut supervisor) = self.supervisor.take() {
            supervisor.kill().unwrap();
            supervisor.wait().unwrap();
        }
    }

    fn path(&self) -> PathBuf {
        self.workspace.folder.join(JOURNAL)
    }

    fn spoil(&self, seq: usize) {
        let text = fs::read_to_string(self.path()).unwrap();
        let offset: usize = text.split_inclusive('\n').take(seq - 1).map(str::len).sum();
        let file = File::options().write(true).open(self.path()).unwrap();
        file.write_all_at(b"?", offset as u64).unwrap();
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.kill_supervisor();
    }
}

fn asking(from_seq: u64, max_events: usize, wait: Duration) -> RunEventsOptions {
    RunEventsOptions { from_seq, max_events, wait, ..Default::default() }
}

fn outline(page: &RunEvents) -> (Vec<u64>, u64, State, bool) {
    let seqs = page.events.iter().map(|event| event.seq).collect();
    (seqs, page.next_from_seq, page.run_status, page.terminal)
}

/// Does `act` once the call is asleep in `ppoll`, and returns what the call then gives.
fn woken_by(
    microagent: &Microagent,
    run: RunId,
    options: &RunEventsOptions,
    act: impl FnOnce(),
) -> Result<RunEvents> {
    let (microagent, options) = (microagent.clone(), options.clone());
    let ((announce, announced), (answer, answered)) = (mpsc::channel(), mpsc::channel());
    let caller = thread::spawn(move || {
        announce.send(nix::unistd::gettid()).unwrap();
        answer.send(microagent.run_events(run, &options)).unwrap();
    });
    let call = format!("/proc/self/task/{}/syscall", announced.recv().unwrap());
    let asleep = format!("{} ", nix::libc::SYS_ppoll);
    while !fs::read_to_string(&call).is_ok_and(|call| call.starts_with(&asleep)) {
        assert!(!caller.is_finished(), "it did not wait: {:?}", answered.recv());
        thread::yield_now();
    }
    act();
    answered.recv_timeout(Duration::from_mins(3)).expect("it was not woken")
}

#[test]
fn every_page_of_every_run_has_that_run_alone_and_is_terminal_only_at_its_end() {
    let (_state, microagent) = host();
    Stage::new(&microagent, "neighbour").start();
    let mut stage = Stage::new(&microagent, "job");
    let mut runs = Vec::new();
    for (code, seqs, state) in [(3, 2..7, State::Failed), (0, 8..13, State::Stopped)] {
        runs.push((stage.start(), seqs, state));
        stage.deny(3);
        stage.exit(code);
        // Like a `cp` between runs, this still carries the run's ID.
        stage.deny(1);
    }
    stage.start();
    for (run, seqs, state) in runs {
        for (from_seq, max_events) in (0..16).flat_map(|from| [(from, 1), (from, 2), (from, 50)]) {
            let page = microagent.run_events(run, &asking(from_seq, max_events, FOREVER)).unwrap();
            let wanted: Vec<_> =
                seqs.clone().filter(|&seq| seq >= from_seq).take(max_events).collect();
            let next = wanted.last().map_or(from_seq, |last| last + 1);
            assert_eq!(outline(&page), (wanted, next, state, next >= seqs.end));
        }
    }
}

#[test]
fn a_deleted_workspace_is_read_whoever_has_its_name_and_an_unknown_run_is_not_found() {
    let (_state, microagent) = host();
    let mut stage = Stage::new(&microagent, "job");
    let run = stage.start();
    stage.exit(0);
    stage.workspace.delete(Removal::Halt, &request()).unwrap();
    let read = || microagent.run_events(run, &asking(0, 50, FOREVER));
    assert_eq!(outline(&read().unwrap()), (vec![2, 3], 4, State::Stopped, true));
    let mut namesake = Stage::new(&microagent, "job");
    namesake.start();
    assert_eq!(outline(&read().unwrap()), (vec![2, 3], 4, State::Stopped, true));
    microagent.purge(namesake.workspace.name()).unwrap();
    assert_eq!(read().unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn a_live_run_is_awaited_until_the_time_is_up_the_page_is_full_or_it_ends() {
    let (_state, microagent) = host();
    let mut stage = Stage::new(&microagent, "job");
    let run = stage.start();
    let briefly = |from| microagent.run_events(run, &asking(from, 9, Duration::from_millis(20)));
    assert_eq!(outline(&briefly(0).unwrap()), (vec![2], 3, State::Starting, false));
    assert_eq!(outline(&briefly(3).unwrap()), (vec![], 3, State::Starting, false));

    let full = woken_by(&microagent, run, &asking(0, 2, FOREVER), || stage.deny(2));
    assert_eq!(outline(&full.unwrap()), (vec![2, 3], 4, State::Starting, false));
    let ahead = woken_by(&microagent, run, &asking(6, 1, FOREVER), || stage.deny(2));
    assert_eq!(outline(&ahead.unwrap()), (vec![6], 7, State::Starting, false));
    let ended = woken_by(&microagent, run, &asking(6, 50, FOREVER), || {
        stage.exit(0);
        stage.start();
    });
    assert_eq!(outline(&ended.unwrap()), (vec![6, 7], 8, State::Stopped, true));
}

#[test]
fn a_supervisor_that_dies_in_the_middle_of_a_line_fails_its_run() {
    let (_state, microagent) = host();
    let mut stage = Stage::new(&microagent, "job");
    let run = stage.start();
    File::options().append(true).open(stage.path()).unwrap().write_all(b"{\"ver").unwrap();
    let page = woken_by(&microagent, run, &asking(0, 50, FOREVER), || stage.kill_supervisor());
    let page = page.unwrap();
    assert_eq!(outline(&page), (vec![2, 3, 4], 5, State::Failed, true));
    assert_eq!(page.events[1].r#type, "marker.torn_tail");
    assert_eq!(page.events[2].failure_code.as_deref(), Some("supervisor_lost"));
}

#[test]
fn a_wait_can_be_cancelled() {
    let (_state, microagent) = host();
    let mut stage = Stage::new(&microagent, "job");
    let (run, options) = (stage.start(), asking(0, 50, FOREVER));
    let outcome = woken_by(&microagent, run, &options, || options.cancel.cancel());
    assert!(matches!(outcome, Err(Error::Interrupted)), "{outcome:?}");
}

#[test]
fn a_quarantine_ends_the_run_whether_it_is_interrupted_or_recorded() {
    let (_state, microagent) = host();
    let mut stage = Stage::new(&microagent, "job");
    let (run, options) = (stage.start(), asking(0, 50, FOREVER));
    let turn = stage.workspace.claim_quarantine().unwrap();
    fs::create_dir(stage.workspace.folder.join(FENCE)).unwrap();
    let interrupted = woken_by(&microagent, run, &options, || drop(turn)).unwrap();
    assert_eq!(outline(&interrupted), (vec![2], 3, State::Quarantined, true));

    let _turn = stage.workspace.claim_quarantine().unwrap();
    stage.kill_supervisor();
    let seal = Digest::of([]);
    let custody = Quarantine { operator: operator(), trigger: None, evidence_ref: None, seal };
    let recorded =
        woken_by(&microagent, run, &options, || stage.record(Event::Quarantined(custody))).unwrap();
    assert_eq!(outline(&recorded), (vec![2, 3], 4, State::Quarantined, true));
    assert_eq!(recorded.events[1].failure_code.as_deref(), Some("quarantined"));
}

#[test]
fn a_quarantine_that_follows_the_exit_belongs_to_the_latest_run_alone() {
    let (_state, microagent) = host();
    let mut stage = Stage::new(&microagent, "job");
    let (earlier, options) = (stage.start(), asking(0, 50, FOREVER));
    stage.exit(0);
    let run = stage.start();
    let _turn = stage.workspace.claim_quarantine().unwrap();
    fs::create_dir(stage.workspace.folder.join(FENCE)).unwrap();
    stage.exit(0);
    let seal = Digest::of([]);
    let custody = Quarantine { operator: operator(), trigger: None, evidence_ref: None, seal };
    let page =
        woken_by(&microagent, run, &options, || stage.record(Event::Quarantined(custody))).unwrap();
    assert_eq!(outline(&page), (vec![4, 5, 6], 7, State::Quarantined, true));
    let page = microagent.run_events(earlier, &options).unwrap();
    assert_eq!(outline(&page), (vec![2, 3], 4, State::Stopped, true));
}

#[test]
fn damage_is_reported_where_it_lies_and_never_passed_over() {
    let (_state, microagent) = host();
    let mut stage = Stage::new(&microagent, "job");
    let run = stage.start();
    stage.deny(5);
    stage.exit(0);
    stage.spoil(5);
    let from = |seq| microagent.run_events(run, &asking(seq, 50, FOREVER));
    assert_eq!(outline(&from(0).unwrap()), (vec![2, 3, 4], 5, State::Stopped, false));
    assert!(matches!(from(5), Err(Error::Journal(_))));
    assert_eq!(outline(&from(7).unwrap()), (vec![7, 8], 9, State::Stopped, true));
}

#[test]
fn a_page_reads_a_small_part_of_a_large_journal() {
    let (_state, microagent) = host();
    let mut stage = Stage::new(&microagent, "job");
    let run = stage.start();
    stage.deny(30_000);
    stage.exit(0);
    let read_so_far = || -> u64 {
        let counters = fs::read_to_string("/proc/thread-self/io").unwrap();
        counters.split_whitespace().nth(1).unwrap().parse().unwrap()
    };
    // The first call fills the index.
    microagent.run_events(run, &asking(0, 1, FOREVER)).unwrap();
    let before = read_so_far();
    let page = microagent.run_events(run, &asking(15_000, 2, FOREVER)).unwrap();
    let (read, size) = (read_so_far() - before, stage.path().metadata().unwrap().len());
    assert_eq!(outline(&page), (vec![15_000, 15_001], 15_002, State::Stopped, false));
    assert!(read < size / 10, "{read} of {size} bytes");
}

#[test]
fn an_event_has_every_key_with_null_where_it_does_not_apply() {
    let (_state, microagent) = host();
    let mut stage = Stage::new(&microagent, "job");
    let run = stage.start();
    let Access::Deny(mut counted) = denied_lookup("other.test") else { unreachable!() };
    counted.count = Some(40);
    let [_, close] = connection("good.test", 100);
    let wordy = format!("\x1b[2J\n{}", "é".repeat(5000));
    let entries = [Access::Deny(counted), close].map(|it| Entry::access(it, &request()));
    let failure = Entry::new(Ending::without_result(Reason::Timeout), wordy, &request());
    stage.journal.append(entries.into_iter().chain([failure])).unwrap();

    let events = microagent.run_events(run, &asking(0, 50, FOREVER)).unwrap().events;
    let first = json!({
        "seq": 2, "type": "lifecycle.starting", "at": events[0].at, "stage": "starting",
        "message": "detail", "rows": null, "bytes": null, "failure_code": null,
    });
    assert_eq!(json!(events[0]), first);
    let facts: Vec<_> =
        events[1..].iter().map(|it| (it.rows, it.bytes, it.failure_code.as_deref())).collect();
    assert_eq!(
        facts,
        [(Some(40), None, None), (None, Some(107), None), (None, None, Some("timeout"))]
    );
    assert_eq!(events[3].message, format!(" [2J {}…", "é".repeat(497)));
}
