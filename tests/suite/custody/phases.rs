//! A quarantine is completed, whatever state its machine is in and wherever it was interrupted.

use std::fs;
use std::os::unix::fs::symlink;

use nix::sys::inotify::AddWatchFlags;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{QUARANTINE, RELEASE, assert_conflict, assert_in_custody, phases, stored};
use crate::support::{
    Attended, Finish, Host, Live, Process, Watch, is_terminal, run_folder, spawn,
};

const WHOLE: [&str; 4] = ["devices", "disk", "memory", "output"];

/// Hears each file that is put into the fence, which it raises.
struct Saves(Watch);

impl Saves {
    fn watch(host: &Host) -> Self {
        let fence = host.folder_of("w").join("containment");
        fs::create_dir_all(&fence).unwrap();

        // Equal events in a row would be merged, and a draft's creation parts them.
        Self(Watch::new(&fence, AddWatchFlags::IN_MOVED_TO | AddWatchFlags::IN_CREATE))
    }

    fn next(&self) -> usize {
        self.0.changes().iter().filter(|it| it.mask.contains(AddWatchFlags::IN_MOVED_TO)).count()
    }
}

fn containment(host: &Host) -> Value {
    let is_there = host.folder_of("w").join("containment/result.json").exists();
    if is_there { stored(host, "result.json") } else { Value::Null }
}

/// Kills a quarantine as soon as `is_far_enough` holds for its saves and its containment.
fn interrupt(host: &Host, is_far_enough: impl Fn(usize, &Value) -> bool) {
    let (saves, mut count) = (Saves::watch(host), 0);
    let mut quarantine = spawn(&mut host.command(QUARANTINE));
    let is_over = |count, now: Value| now["state"] == "contained" || is_far_enough(count, &now);
    while !is_over(count, containment(host)) {
        count += saves.next();
    }
    quarantine.kill().unwrap();
    quarantine.wait().unwrap();
    assert_conflict(host, "start w", "w is in quarantine");
    assert_conflict(host, "resume w", "w is in quarantine");
    assert_eq!(host.run(&["wait", "w"]).exited(1).text(), "quarantined\n");
    host.ok(&["logs", "w", "--follow"]);
    host.ok(&["gc"]);
}

#[track_caller]
fn assert_no_ending(host: &Host) {
    assert_eq!(host.journal("w").into_iter().find(is_terminal), None);
}

fn processes(host: &Host) -> [Process; 2] {
    let status = host.json(&["status", "w"]);
    [&status["pid"], &status["gateway"]["pid"]].map(Process::of)
}

#[test]
fn essential_a_quarantine_ends_all_who_follow_the_run() {
    let host = Host::new();
    host.create_small("w", &["--restart", "always", "--exec", "while :; do :; done"]);
    let mut supervise = Live::spawn(&mut host.command(&["--json", "supervise", "w"]));
    host.bash("until microagent exec w true; do sleep 0.2; done").ok();
    let running = processes(&host);
    let [wait, mut events, egress, logs] =
        [&["wait", "w"][..], &["events", "w", "-f"], &["egress", "w", "-f"], &["logs", "w", "-f"]]
            .map(|call| Live::spawn(&mut host.command(call)));
    events.stdout.until("running");

    let answer = host.json(QUARANTINE);
    assert_eq!(phases(&answer["containment"]), ["completed"; 5]);
    assert_eq!([&answer["captured"], &answer["captureError"]], [&json!(true), &Value::Null]);
    running.iter().for_each(Process::await_end);
    assert_eq!(wait.finish().exited(1).text(), "quarantined\n");
    assert!(events.finish().ok().contains("quarantined by"));
    egress.finish().ok();
    logs.finish().ok();
    supervise.stdout.until(r#""restarts": 0"#);
    assert!(supervise.finish().exited(1).text().contains(r#""ended_by": "quarantine""#));
    assert_eq!(assert_in_custody(&host), [WHOLE.to_vec(), vec![]]);
    assert_no_ending(&host);
    assert!(!host.folder_of("w").join("control.sock").exists());
    assert_eq!(host.json(&["status", "w"])["boundedOperations"]["activeWorkspaces"], 0);
}

#[test]
fn a_quarantine_that_is_killed_in_each_phase_still_captures_the_machine() {
    let host = Host::new();
    host.create_small("w", &[]);
    host.ok(&["start", "w"]);
    interrupt(&host, |_, now| !now.is_null());
    for phase in ["freeze", "severance", "capture", "stop"] {
        interrupt(&host, |_, now| now[phase]["status"] != "pending");
    }
    assert_eq!(phases(&host.json(QUARANTINE)["containment"]), ["completed"; 5]);
    assert_eq!(assert_in_custody(&host), [WHOLE.to_vec(), vec![]]);
    assert_no_ending(&host);
}

#[test]
fn a_quarantine_that_is_killed_after_any_save_is_completed() {
    for saves in 0..11 {
        let host = Host::new();
        host.create_small("w", &[]);
        interrupt(&host, |count, _| count >= saves);
        host.ok(QUARANTINE);
        assert_eq!(assert_in_custody(&host)[0], ["disk"]);
    }
}

#[test]
fn a_custody_that_only_the_journal_knows_of_is_not_recorded_twice() {
    let host = Host::new();
    host.create_small("w", &[]);
    let mut earlier = host.json(QUARANTINE)["containment"].take();
    (earlier["state"], earlier["custody"]) = (json!("in_progress"), json!({"status": "pending"}));
    fs::write(host.folder_of("w").join("containment/result.json"), earlier.to_string()).unwrap();
    host.ok(QUARANTINE);
    assert_in_custody(&host);
}

#[test]
fn a_hung_supervisor_is_killed_and_a_second_call_meanwhile_is_a_conflict() {
    let host = Host::new();
    host.create_small("w", &[]);
    host.ok(&["start", "w"]);
    let running = processes(&host);
    running[0].signal(Signal::STOP);
    let saves = Saves::watch(&host);
    let first = spawn(&mut host.command(&[&["--json"], QUARANTINE].concat()));
    while saves.next() == 0 {}
    let caller = Process::open(first.id().into()).unwrap();
    caller.signal(Signal::STOP);
    assert_conflict(&host, "quarantine w --yes --reason again", "another process");
    assert_conflict(&host, "kill w --yes --reason why", "in quarantine");
    assert_eq!(host.json(&["status", "w"])["containment"]["state"], "in_progress");
    host.run(&["wait", "w", "--timeout", "10ms"]).exited(75);
    caller.signal(Signal::CONT);

    let answer = first.finish().exited(1).json();
    assert_eq!(
        phases(&answer["containment"]),
        ["failed", "skipped", "skipped", "completed", "completed"]
    );
    assert!(answer["captureError"].as_str().unwrap().contains("the freeze failed"), "{answer}");
    running.iter().for_each(Process::await_end);
    assert_eq!(assert_in_custody(&host), [["disk", "output"], ["devices", "memory"]]);
    assert_no_ending(&host);
    host.ok(QUARANTINE);
}

#[test]
fn a_dead_supervisor_leaves_its_disks_and_no_failure() {
    let host = Host::new();
    host.ok(&["volume", "create", "v", "--size-mib", "16"]);
    host.create_small("w", &["-v", "v:/v"]);
    host.ok(&["start", "w"]);
    Process::supervisor_of(&host, "w").kill();
    let console = run_folder(&host, "w").join("serial.log");
    fs::remove_file(&console).unwrap();
    symlink(host.folder_of("w").join("workspace.json"), console).unwrap();
    fs::create_dir(host.folder_of("w").join("containment")).unwrap();
    assert_eq!(host.state_of("w"), "quarantined");
    assert_eq!(host.json(&["gc"])["reaped"], json!([]));
    assert_conflict(&host, "volume delete v --yes", "evidence");
    assert_conflict(&host, "run -v v:/v builtin:busybox true", "evidence");

    assert_eq!(host.json(QUARANTINE)["captureError"], "the supervisor had ended");
    assert_eq!(
        assert_in_custody(&host),
        [["disk", "output", "volume"], ["devices", "memory", "output"]]
    );
    assert_no_ending(&host);
    host.ok(&["volume", "delete", "v", "--yes"]);
}

#[test]
fn an_ended_run_keeps_its_result_and_an_uncopied_volume_waits_for_the_release() {
    let host = Host::new();
    host.ok(&["volume", "create", "v", "--size-mib", "16"]);
    host.create_small("w", &["-v", "v:/v", "--exec", "echo 42"]);
    host.ok(&["start", "w", "--wait"]);
    host.ok(&[QUARANTINE, &["--no-capture"]].concat());
    assert_eq!(assert_in_custody(&host)[1], ["devices", "memory", "volume"]);
    assert_eq!(host.ok(&["result", "w", "--stdout"]), "42\n");
    assert_conflict(&host, "volume delete v --yes", "evidence");
    host.ok(RELEASE);
    host.ok(&["volume", "delete", "v", "--yes"]);
}

#[test]
fn a_foreground_run_says_what_happened_and_deletes_nothing() {
    let host = Host::new();
    let run = Attended::run(&host, &["--rm", "--memory", "256", "--size-mib", "16"], "cat");
    host.ok(QUARANTINE);
    let ended = run.cli.finish().exited(1);
    assert!(ended.stderr.contains("w is in quarantine"), "{ended:?}");
    assert_eq!(assert_in_custody(&host), [WHOLE.to_vec(), vec![]]);
    assert_no_ending(&host);
}

#[test]
fn a_workspace_that_is_being_set_up_is_captured_and_never_launched() {
    let host = Host::new();
    host.create_small("w", &["--setup", "sleep 100000"]);
    let mut start = Live::spawn(&mut host.command(&["start", "w", "--progress", "plain"]));
    start.stderr.until("Running set-up script");
    assert_eq!(host.json(QUARANTINE)["containment"]["warrant"]["stateBefore"], "starting");
    assert!(start.finish().exited(1).stderr.contains("w is in quarantine"));
    assert_eq!(assert_in_custody(&host), [WHOLE.to_vec(), vec![]]);
    assert_no_ending(&host);
}
