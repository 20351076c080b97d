//! Each way to end is told apart, and none strands a VM.

use std::time::SystemTime;

use rustix::process::Signal;

use crate::support::{Attended, BUSYBOX, Finish, Host, KILL, Process, at_rest, ending, patience};

#[test]
fn six_deaths_have_six_reasons() {
    let host = Host::new();
    let deaths = [
        ("exited", "exit 137", "0"),
        ("signaled", "kill -9 $$", "0"),
        (
            "oom",
            "echo 1 > /proc/sys/vm/overcommit_memory; exec dd if=/dev/zero of=/dev/null bs=1G",
            "0",
        ),
        ("timeout", "sleep 100000", "1"),
        ("guest_panic", "echo c > /proc/sysrq-trigger; sleep 100000", "0"),
        ("supervisor_lost", "sleep 100000", "0"),
    ];
    for (reason, script, timeout) in deaths {
        let name = &reason.replace('_', "-");
        host.ok(&["create", name, "--image", BUSYBOX, "--timeout", timeout, "--exec", script]);
        host.ok(&["start", name]);
        if reason == "supervisor_lost" {
            Process::supervisor_of(&host, name).kill();
        }
        assert_eq!(ending(&host, name), ["failed", reason], "{}", host.ok(&["status", name]));
        at_rest(&host, name);
    }
}

#[test]
fn an_interrupted_run_takes_its_workspace_with_it() {
    let host = Host::new();
    let run = Attended::run(&host, &[], "exec sleep 100000");
    let supervisor = Process::supervisor_of(&host, "w");
    run.signal(Signal::INT);
    run.cli.finish().exited(130);
    supervisor.await_end();
    assert!(!host.folder_of("w").exists());
}

#[test]
fn a_killed_run_ends_its_vm_and_stays_listed() {
    let host = Host::new();
    let run = Attended::run(&host, &[], "exec sleep 100000");
    run.signal(Signal::KILL);
    assert_eq!(run.cli.finish().code, None);
    assert_eq!(ending(&host, "w"), ["failed", "signaled"]);
    assert_eq!(host.json(&["list"])["workspaces"][0]["name"], "w");
    at_rest(&host, "w");
}

#[test]
fn a_captured_start_returns_while_the_vm_runs_even_on_the_longest_paths() {
    let padding = 200 - Host::at("x", &[]).state_dir.as_os_str().len() + 1;
    let host = Host::at(&"x".repeat(padding), &["kernels", "templates", "images"]);
    assert_eq!(host.state_dir.as_os_str().len(), 200);
    let name = &"n".repeat(63);
    host.ok(&["create", name, "--image", BUSYBOX]);
    // The capture ends only when no process has its pipe, under any number.
    let said = host.bash(&format!(r#"echo "$(microagent start {name} 2>&1 7>&1)""#)).ok();
    assert!(said.contains("running"), "{said}");
    for (verb, state) in [("pause", "paused"), ("resume", "running"), ("halt", "halted")] {
        assert_eq!(host.json(&[verb, name])["state"], state);
    }
    at_rest(&host, name);
}

#[test]
fn essential_the_guests_clock_is_right_after_a_pause() {
    let host = Host::new();
    let mut run = Attended::run(&host, &["--keep"], r#"while read -r line; do eval "$line"; done"#);
    // Setting it back stands for a pause of years.
    let lagging: u64 = run.ask("date -s @1000000000 > /dev/null; date +%s").parse().unwrap();
    assert!(lagging < 1_100_000_000);
    host.ok(&["pause", "w"]);
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let before = now();
    host.ok(&["resume", "w"]);
    let told: u64 = run.ask("date +%s").parse().unwrap();
    let slack = patience().as_secs() / 90;
    assert!((before - slack..=now() + slack).contains(&told), "{told} at {before}");
    host.ok(KILL);
    run.cli.finish();
}
