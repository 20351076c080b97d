//! Scripts in the gateway's place, which misbehave as the real one does not.

use std::fs;

use super::{await_cut, gateway_of, types};
use crate::support::{BUSYBOX, Finished, Host, Process, at_rest, ending};

/// Takes the plan and says that it is ready. Leaves `ledger` and `submit`.
const PRELUDE: &str = r#"#!/usr/bin/python3
import json, signal, socket, time
launcher = socket.socket(fileno=0)
first, descriptors, _, _ = socket.recv_fds(launcher, 1, 253)
plan = json.loads(first + launcher.makefile("rb").readline())["plan"]
ledger = socket.socket(fileno=descriptors[plan["ledger"]])
def submit(kind, payload, times=1):
    record = {"occurred_at": "2000-01-01T00:00:00Z", "access": {"type": kind, "payload": payload}}
    ledger.sendall((json.dumps(record) + "\n").encode() * times)
flags = "seccomp capabilitiesDropped boundingSetDropped noNewPrivs allowUnconfined".split()
print(json.dumps(dict.fromkeys(flags, False) | {"namespaces": []}), flush=True)
"#;

fn start_with(host: &Host, script: &str) -> Finished {
    fs::write(host.scratch().join("script"), script).unwrap();
    // Written by another process, or a sibling test's fork could hold it open for writing.
    host.bash(r#"install script microagent-gateway; ln -sf "$(command -v microagent-supervisor)""#)
        .ok();
    host.run(&["--supervisor", "microagent-supervisor", "start", "w"])
}

#[test]
fn a_gateway_that_fails_fails_the_start_and_one_that_forges_is_killed() {
    let host = Host::new();
    host.ok(&["create", "w", "--image", BUSYBOX]);
    let failed = start_with(&host, "#!/bin/sh\necho no jail today >&2; exit 3").exited(1);
    assert!(failed.stderr.contains("did not start: no jail today (exit code 3)"), "{failed:?}");
    assert_eq!(ending(&host, "w"), ["failed", "host_error"]);

    let forgery = "submit('lifecycle.stopped', {'reason': 'exited'}); signal.pause()";
    start_with(&host, &format!("{PRELUDE}{forgery}")).ok();
    assert!(await_cut(&host).contains("no access record"));
    assert_eq!(gateway_of(&host)["cut"], "gateway_lost");
    assert_eq!(host.json(&["halt", "w"])["state"], "halted");
    assert!(!types(&at_rest(&host, "w")).contains(&"lifecycle.stopped"));
}

#[test]
fn a_gateway_that_floods_for_ever_holds_up_no_order_and_not_the_end() {
    let host = Host::new();
    host.ok(&["create", "w", "--image", BUSYBOX]);
    // Paced, or the journal would grow by hundreds of megabytes.
    let flood = "while True:
    submit('secret.access', {'name': 'N', 'access': 'on-demand', 'result': 'ok'}, 200)
    ledger.recv(200, socket.MSG_WAITALL)
    time.sleep(0.1)";
    start_with(&host, &format!("{PRELUDE}{flood}")).ok();
    let gateway = Process::gateway_of(&host, "w");
    assert_eq!(host.json(&["pause", "w"])["state"], "paused");
    assert_eq!(host.json(&["resume", "w"])["event"]["detail"], "the vCPUs run again");
    assert_eq!(host.ok(&["exec", "w", "--", "echo", "here"]), "here\n");
    assert_eq!(host.json(&["halt", "w"])["state"], "halted");
    gateway.await_end();

    let records = at_rest(&host, "w");
    assert!(types(&records).ends_with(&[
        "secret.access",
        "marker.network_cut",
        "lifecycle.halted"
    ]));
    // The readers of the state would fail here if they did not leap over the flood.
    let path = host.folder_of("w").join("journal.jsonl");
    let mut lines: Vec<_> = fs::read_to_string(&path).unwrap().lines().map(String::from).collect();
    let spoiled = &mut lines[records.len() - 10];
    *spoiled = "x".repeat(spoiled.len());
    fs::write(path, lines.join("\n") + "\n").unwrap();
    assert_eq!(gateway_of(&host)["cut"], "gateway_lost");
    assert_eq!(host.ok(&["wait", "w"]), "halted\n");
    assert!(host.ok(&["list"]).contains("halted"));
    host.ok(&["start", "w"]);
}
