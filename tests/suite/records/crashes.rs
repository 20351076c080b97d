//! SIGKILL at random moments.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Child;
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, setrlimit};
use rustix::process::Signal;

use super::seed;
use crate::support::{
    BUSYBOX, Finish, Host, KILL, Process, at_rest, history, sound_journal, spawn,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Verb {
    Create,
    Start,
    Halt,
    Delete,
    DeleteLive,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Victim {
    Cli,
    Supervisor,
}

impl Verb {
    fn arguments(self) -> &'static [&'static str] {
        match self {
            Self::Create => &["create", "w", "--image", BUSYBOX],
            Self::Start => &["start", "w"],
            Self::Halt => &["halt", "w"],
            Self::Delete | Self::DeleteLive => &["delete", "w", "--yes"],
        }
    }
}

struct Range {
    host: Host,
    /// A limit that Linux no longer applies, by which every descendant of a verb can be found.
    mark: u64,
}

impl Range {
    fn launch(&self, verb: Verb) -> Child {
        let (mut command, mark) = (self.host.command(verb.arguments()), self.mark);
        // SAFETY: `setrlimit` is one system call, so it may run between fork and exec.
        unsafe { command.pre_exec(move || Ok(setrlimit(Resource::RLIMIT_LOCKS, mark, mark)?)) };
        spawn(&mut command)
    }

    /// The marked processes whose names begin with `prefix`.
    fn processes(&self, prefix: &str) -> Vec<Process> {
        let marked = |entry: fs::DirEntry| {
            let process = Process::open(entry.file_name().to_str()?.parse().ok()?)?;
            let read = |file| fs::read_to_string(entry.path().join(file)).ok();
            (read("limits")?.contains(&format!(" {} ", self.mark))
                && read("comm")?.starts_with(prefix))
            .then_some(process)
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(marked).collect()
    }

    fn exists(&self) -> bool {
        self.host.folder_of("w").exists()
    }

    /// Brings the workspace from rest to where `verb` applies.
    fn prepare_for(&self, verb: Verb) {
        let carry_out = |verb| drop(self.launch(verb).finish().ok());
        match (verb, self.exists()) {
            (Verb::Create, true) => carry_out(Verb::Delete),
            (Verb::Create, false) | (_, true) => {}
            (_, false) => carry_out(Verb::Create),
        }
        if matches!(verb, Verb::Halt | Verb::DeleteLive) {
            carry_out(Verb::Start);
        }
    }

    fn measure(&self, verb: Verb) -> Duration {
        self.prepare_for(verb);
        let cli = self.launch(verb);
        let began = Instant::now();
        cli.finish().ok();
        let duration = began.elapsed();
        self.recover();
        duration
    }

    /// Returns whether the signal was what ended the victim.
    fn shoot(&self, verb: Verb, victim: Victim, moment: Duration) -> bool {
        self.prepare_for(verb);
        let mut supervisors = self.processes("microagent-sup");
        let reconciled = self.reconciled_runs();
        let mut cli = self.launch(verb);
        std::thread::sleep(moment);
        match (victim, verb) {
            (Victim::Cli, _) => cli.kill().unwrap(),
            (Victim::Supervisor, Verb::Start) => supervisors = self.processes("microagent-sup"),
            (Victim::Supervisor, _) => assert!(!supervisors.is_empty()),
        }
        if victim == Victim::Supervisor {
            supervisors.iter().for_each(|supervisor| supervisor.signal(Signal::KILL));
        }
        let finished = cli.finish();
        let may_fail = victim == Victim::Supervisor && verb != Verb::DeleteLive;
        assert!(
            matches!(finished.code, None | Some(0)) || may_fail && finished.code == Some(1),
            "{finished:?}"
        );
        if victim == Victim::Supervisor && !supervisors.is_empty() && self.exists() {
            supervisors.iter().for_each(Process::await_end);
            let state = self.host.state_of("w");
            assert!(["failed", "halted"].contains(&&*state), "{state}: {finished:?}");
        }
        self.recover();
        match victim {
            Victim::Cli => finished.code.is_none(),
            Victim::Supervisor => self.reconciled_runs() > reconciled,
        }
    }

    /// How many runs a reader has had to end.
    fn reconciled_runs(&self) -> usize {
        let folders = history(&self.host).into_iter().chain([self.host.folder_of("w")]);
        let journals = folders.flat_map(|folder| fs::read_to_string(folder.join("journal.jsonl")));
        journals.map(|text| text.matches(r#""initiator":"reconciler""#).count()).sum()
    }

    /// Whatever happened, ordinary verbs work and leave nothing behind.
    fn recover(&self) {
        if self.exists() {
            self.host.ok(&["status", "w"]);
            self.host.ok(KILL);
        }
        self.processes("").iter().for_each(Process::await_end);
        if self.exists() {
            at_rest(&self.host, "w");
        }
    }
}

/// Goes on until each kind of kill has landed as often as its quota says.
fn bombard(quotas: &[(Verb, Victim, u32)]) {
    let range = Range { host: Host::new(), mark: fastrand::u64(1 << 40..1 << 41) };
    let mut random = fastrand::Rng::with_seed(seed());
    for &(verb, victim, quota) in quotas {
        // The first time may include filling the caches.
        let mut duration = range.measure(verb).min(range.measure(verb));
        let (mut landed, mut missed) = (0, 0);
        while landed < quota {
            let fraction = random.f64();
            println!("{victim:?} at {fraction:.3} of {verb:?}, which takes {duration:?}");
            if range.shoot(verb, victim, duration.mul_f64(fraction)) {
                landed += 1;
            } else {
                missed += 1;
                assert!(missed < 20 * quota, "the kills do not land");
                if missed % 8 == 0 {
                    duration = range.measure(verb);
                }
            }
        }
    }

    range.prepare_for(Verb::Halt);
    range.host.ok(Verb::DeleteLive.arguments());
    range.recover();
    range.host.ok(&["gc"]);
    assert_eq!(fs::read_dir(range.host.state_dir.join("workspaces")).unwrap().count(), 0);
    for folder in history(&range.host) {
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1, "more than the journal is kept");
        let records = sound_journal(&folder);
        let deletion = records.iter().position(|record| record["type"] == "lifecycle.deleted");
        assert_eq!(deletion, Some(records.len() - 1), "{folder:?}");
    }
}

#[test]
fn create_and_delete_survive_140_kills() {
    bombard(&[(Verb::Create, Victim::Cli, 70), (Verb::Delete, Victim::Cli, 70)]);
}

#[test]
fn start_survives_40_kills() {
    bombard(&[(Verb::Start, Victim::Cli, 20), (Verb::Start, Victim::Supervisor, 20)]);
}

#[test]
fn halting_survives_20_kills() {
    bombard(&[
        (Verb::Halt, Victim::Cli, 6),
        (Verb::Halt, Victim::Supervisor, 8),
        (Verb::DeleteLive, Victim::Cli, 3),
        (Verb::DeleteLive, Victim::Supervisor, 3),
    ]);
}
