//! A dead supervisor is found out, once, and nobody else is taken for it.

use std::fs::{self, File};
use std::io::Write;
use std::process::{Command, Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{
    Attended, BUSYBOX, Finish, Host, KILL, Mount, Process, at_rest, ending, is_terminal,
    run_folder, spawn,
};

const LOST: [&str; 2] = ["failed", "supervisor_lost"];

/// Field 3 and onwards of `/proc/PID/stat`.
fn stat(pid: impl std::fmt::Display) -> Vec<String> {
    let text = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    text.rsplit_once(") ").unwrap().1.split(' ').map(Into::into).collect()
}

#[test]
fn essential_many_readers_resolve_a_dead_supervisor_once() {
    let host = Host::new();
    host.start_idle("w");
    let readers: [(&[&str], i32); 5] = [
        (&["wait", "w"], 1),
        (&["events", "w", "--follow"], 0),
        (&["status", "w"], 0),
        (&["list"], 0),
        (&["ps"], 0),
    ];
    let launch = |&(arguments, code): &(&'static [&'static str], i32)| {
        (arguments[0], code, spawn(&mut host.command(arguments)))
    };
    let mut all: Vec<_> = readers[..2].iter().cycle().take(6).map(launch).collect();
    // With the gate held, the readers pile up behind it and are let go together.
    let supervisor = Process::supervisor_of(&host, "w");
    let gate = File::open(host.folder_of("w")).unwrap();
    gate.lock().unwrap();
    supervisor.kill();
    all.extend(readers.iter().cycle().take(20).map(launch));
    gate.unlock().unwrap();

    for (verb, code, reader) in all {
        let text = reader.finish().exited(code).text();
        assert_eq!(text.matches("failed").count(), usize::from(verb != "ps"), "{verb}: {text}");
        assert!(verb == "events" || !text.contains("running"), "{verb}: {text}");
    }
    assert_eq!(ending(&host, "w"), LOST);
    assert_eq!(at_rest(&host, "w").iter().filter(|record| is_terminal(record)).count(), 1);
}

#[test]
fn a_zombie_supervisor_is_dead() {
    let host = Host::new();
    let run = Attended::run(&host, &["--keep"], "cat");
    let pid = host.json(&["status", "w"])["pid"].as_i64().unwrap();
    // A stopped parent collects no child.
    run.signal(Signal::STOP);
    let parent = nix::unistd::Pid::from_raw(run.cli.id().cast_signed());
    nix::sys::wait::waitpid(parent, Some(nix::sys::wait::WaitPidFlag::WUNTRACED)).unwrap();
    Process::open(pid).unwrap().kill();
    assert_eq!(ending(&host, "w"), LOST);
    assert_eq!(stat(pid)[0], "Z");
    run.signal(Signal::CONT);
    run.cli.finish().exited(1);
    at_rest(&host, "w");
}

#[test]
fn a_bystander_with_the_same_pid_is_left_alone_also_after_a_reboot() {
    let host = Host::new();
    host.start_idle("w");
    Process::supervisor_of(&host, "w").kill();
    let (journal, runtime) =
        (host.folder_of("w").join("journal.jsonl"), host.folder_of("w").join("runtime.json"));
    let running = fs::read(&journal).unwrap();
    let named: Value = serde_json::from_slice(&fs::read(&runtime).unwrap()).unwrap();

    let mut bystander = spawn(Command::new("cat").stdin(Stdio::piped()));
    let start_ticks: u64 = stat(bystander.id())[19].parse().unwrap();
    let this_boot = named["supervisor"]["boot_id"].clone();
    for (ticks, boot) in [(start_ticks - 1, this_boot), (start_ticks, json!("an earlier boot"))] {
        let mut forged = named.clone();
        forged["supervisor"]["pid"] = bystander.id().into();
        forged["supervisor"]["start_ticks"] = ticks.into();
        forged["supervisor"]["boot_id"] = boot;
        fs::write(&runtime, forged.to_string()).unwrap();
        for verb in [&["status", "w"], &["wait", "w"], &["halt", "w"], &["pause", "w"], KILL] {
            fs::write(&journal, &running).unwrap();
            host.run(verb);
            let records = at_rest(&host, "w");
            assert_eq!(records.last().unwrap()["payload"]["reason"], LOST[1], "{verb:?}");
        }
    }
    host.ok(&["delete", "w", "--force"]);
    bystander.stdin.take().unwrap().write_all(b"unharmed").unwrap();
    assert_eq!(bystander.finish().ok(), "unharmed");
}

#[test]
fn a_reader_that_cannot_write_reports_the_death_and_a_forged_result_changes_nothing() {
    let host = Host::new();
    host.start_idle("w");
    Process::supervisor_of(&host, "w").kill();
    let before = host.journal("w");
    let forged = json!({
        "version": 1, "run_id": before.last().unwrap()["run_id"], "reason": "halted", "exit_code": 0,
        "started_at": "2020-01-01T00:00:00Z", "exited_at": "2020-01-01T00:00:00Z",
        "stdout": "", "stdout_bytes": 0, "stdout_truncated": false,
        "stderr": "", "stderr_bytes": 0, "stderr_truncated": false,
    });
    fs::write(run_folder(&host, "w").join("result.json"), forged.to_string()).unwrap();

    let read_only = Mount::new(r#"mount --bind -o ro "$0" "$0""#, &host.state_dir);
    let read =
        |arguments| host.command(arguments).env("MICROAGENT_STATE_DIR", &read_only.path).finish();
    assert_eq!(read(&["--json", "status", "w"]).exited(0).json()["reason"], LOST[1]);
    assert!(read(&["wait", "w"]).exited(1).text().contains("failed"));
    assert!(read(&["list"]).ok().contains("failed"));
    assert!(read(&["events", "w", "--follow"]).ok().contains("failed"));
    assert_eq!(host.journal("w"), before);

    assert_eq!(ending(&host, "w"), LOST);
    at_rest(&host, "w");
}

#[test]
fn a_torn_last_line_is_survived_reported_and_kept() {
    let host = Host::new();
    host.ok(&["create", "w", "--image", BUSYBOX]);
    let path = host.folder_of("w").join("journal.jsonl");
    let tear = || {
        File::options()
            .append(true)
            .open(&path)
            .unwrap()
            .write_all(br#"{"version":1,"se"#)
            .unwrap();
        fs::read(&path).unwrap()
    };
    tear();
    assert_eq!(host.state_of("w"), "prepared");
    assert_eq!(host.json(&["events", "w", "--verify"])["torn_tails"], 1);

    host.ok(&["start", "w"]);
    Process::supervisor_of(&host, "w").kill();
    let torn = tear();
    assert_eq!(ending(&host, "w"), LOST);
    assert!(fs::read(&path).unwrap().starts_with(&torn));
    assert_eq!(host.json(&["events", "w", "--verify"])["torn_tails"], 2);
    assert_eq!(host.ok(&["events", "w"]).matches("torn line").count(), 2);
    at_rest(&host, "w");
}
