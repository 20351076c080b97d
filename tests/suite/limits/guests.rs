//! Floods that only a guest can cause, with its supervisor and its gateway under the caps.
//!
//! They are capped once they run, since QEMU would inherit a cap that was set before.

use std::fs;
use std::io::Read;

use microagent_wire::network::GATEWAY_V4;
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::Value;

use super::{MEMORY_MIB, PROCESSOR_SECONDS, assert_says, capped};
use crate::support::{BUSYBOX, Finish, Host, World, backend, debian};
use crate::support::{Process, at_rest, ending, run_folder, spawn, time_scale};

const GUEST_MIB: u64 = 512;
/// For a supervisor that has the largest result to write.
const RESULT_MEMORY_MIB: u64 = 192;
const STORED_BYTES: u64 = 10 << 20;

/// Holds a workload back until [`release`].
const HOLD: &str = "until [ -e /go ]; do usleep 100000; done";

/// Starts the workspace `w`, and caps the processes that serve it.
fn start_capped(host: &Host, memory_mib: u64, flags: &[&str]) {
    host.ok(&[&["create", "w", "--memory", &GUEST_MIB.to_string()], flags].concat());
    host.ok(&["start", "w"]);
    let status = host.json(&["status", "w"]);
    let seconds = PROCESSOR_SECONDS * u64::from(time_scale());
    cap(&status["gateway"]["pid"], memory_mib, seconds);
    if backend() == "linux-kvm" {
        // The guest's own memory and processor time count as the supervisor's.
        cap(&status["pid"], memory_mib + GUEST_MIB, 10 * seconds);
    } else {
        cap(&status["pid"], memory_mib, seconds);
    }
}

fn cap(pid: &Value, memory_mib: u64, seconds: u64) {
    let pid = Pid::from_raw(pid.as_i64().unwrap().try_into().unwrap()).unwrap();
    for (resource, limit) in [(Resource::Data, memory_mib << 20), (Resource::Cpu, seconds)] {
        let both = Rlimit { current: Some(limit), maximum: Some(limit) };
        prlimit(Some(pid), resource, both).unwrap();
    }
}

/// Lets the workload go, and returns how its run ended.
fn release(host: &Host) -> [String; 2] {
    // A run that ends at once takes this command with it.
    host.run(&["exec", "w", "touch", "/go"]);
    ending(host, "w")
}

/// Requires that the gateway lasted, and that the workspace takes no more than `kib` beside the
/// guest's own disk. Returns its records.
#[track_caller]
fn assert_survived_within(host: &Host, kib: u64) -> Vec<Value> {
    let records = at_rest(host, "w");
    assert_eq!(payloads(&records, "marker.network_cut").count(), 0);
    let script = r#"du -sk --apparent-size --exclude rootfs.ext4 "$MICROAGENT_STATE_DIR/workspaces" | cut -f1"#;
    let taken: u64 = host.bash(script).ok().trim().parse().unwrap();
    assert!(taken <= kib, "{taken} KiB");
    records
}

fn payloads<'a>(records: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    records.iter().filter(move |it| it["type"] == kind).map(|it| &it["payload"])
}

fn zeros(mib: u64) -> String {
    format!("dd if=/dev/zero bs=1M count={mib} status=none")
}

#[test]
fn essential_of_a_flood_on_both_streams_only_the_beginning_is_stored() {
    let host = Host::new();
    // What is not UTF-8 takes the most memory, as a result holds it as text and again as base64.
    let flood = format!(r"({} | tr '\0' '\377'; {})", zeros(10), zeros(90));
    let script = format!("{HOLD}; {flood} & {flood} >&2; wait");
    start_capped(&host, RESULT_MEMORY_MIB, &["--image", BUSYBOX, "--exec", &script]);
    assert_eq!(release(&host), ["stopped", "exited"]);
    let result = &host.json(&["result", "w"])["result"];
    for stream in ["stdout", "stderr"] {
        assert_eq!(result[format!("{stream}Bytes")], 100 << 20);
        assert_eq!(result[format!("{stream}Truncated")], true);
        assert_eq!(fs::metadata(run_folder(&host, "w").join(stream)).unwrap().len(), STORED_BYTES);
    }
    assert_survived_within(&host, 110 << 10);
}

#[test]
fn a_supervisor_dies_of_a_cap_that_is_too_low() {
    let host = Host::new();
    start_capped(&host, 8, &["--image", BUSYBOX, "--exec", &format!("{HOLD}; {}", zeros(10))]);
    let [state, _] = release(&host);
    assert_eq!(state, "failed");
    assert!(host.ok(&["events", "w"]).contains("memory"));
}

#[test]
fn of_a_flood_on_the_console_only_both_ends_are_stored() {
    let host = Host::new();
    let script = format!("{HOLD}; (echo first; {}; echo last) > /dev/console", zeros(1));
    start_capped(&host, MEMORY_MIB, &["--image", BUSYBOX, "--exec", &script]);
    assert_eq!(release(&host), ["stopped", "exited"]);
    let log = host.ok(&["logs", "w"]);
    assert!(["first", "bytes left out", "last"].iter().all(|words| log.contains(words)));
    let records = assert_survived_within(&host, 400);
    let marker = payloads(&records, "marker.serial_truncated").next().unwrap();
    let [total, dropped] =
        ["total_bytes", "dropped_bytes"].map(|key| marker[key].as_u64().unwrap());
    assert!(total > 1 << 20);
    assert_eq!(total - dropped, (256 + 64) << 10);
}

#[test]
fn a_flood_from_a_command_is_dropped_while_those_that_nobody_reads_block() {
    let host = Host::new();
    start_capped(&host, MEMORY_MIB, &["--image", BUSYBOX]);
    let stalled: Vec<_> = (0..8)
        .map(|_| {
            let words = ["exec", "w", "--stream", "--timeout", "0", "cat", "/dev/zero"];
            let mut client = spawn(&mut host.command(&words));
            client.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
            client
        })
        .collect();
    let flood = capped(&host, &format!("microagent exec w --timeout 0 -- {} >out", zeros(200)));
    assert_says(&flood, 0, "cut after 10485760 of 209715200 bytes");
    assert_eq!(fs::metadata(host.scratch().join("out")).unwrap().len(), STORED_BYTES);
    assert_eq!(host.ok(&["exec", "w", "pidof", "cat"]).split_whitespace().count(), stalled.len());

    assert_eq!(host.json(&["halt", "w"])["state"], "halted");
    for client in stalled {
        client.finish();
    }
    assert_survived_within(&host, 100);
}

#[test]
fn huge_hooks_that_arrive_at_once_are_denied_and_recorded_cut() {
    const CALLERS: usize = 20;
    let host = Host::new();
    host.bash("microagent rules starter > rules.yaml").ok();
    start_capped(&host, MEMORY_MIB, &["--image", BUSYBOX, "--rules", "rules.yaml"]);
    let script = format!(
        r#"printf '{{"hook_event_name": "PreToolUse", "session_id": "s", "x": "' > /hook
        {} | tr '\0' x >> /hook
        for _ in $(seq {CALLERS}); do
            (/run/microagent-hooks/microagent hook --harness codex < /hook; echo $?) &
        done; wait"#,
        zeros(9)
    );
    let answers = host.run(&["exec", "w", "--timeout", "0", "--", "sh", "-c", &script]);
    assert_eq!(answers.stderr.matches("larger than the 512 KiB").count(), CALLERS, "{answers:?}");
    assert_eq!(answers.ok(), "2\n".repeat(CALLERS));

    assert_eq!(host.json(&["halt", "w"])["state"], "halted");
    let records = assert_survived_within(&host, 520 * CALLERS as u64 + 100);
    let is_cut = |hook: &&Value| hook["omitted_bytes"].as_u64() > Some(8 << 20);
    assert_eq!(payloads(&records, "harness.hook_received").filter(is_cut).count(), CALLERS);
}

/// Busybox would need a process for each attempt.
#[test]
fn a_flood_of_denials_is_counted_whole_in_fewer_records() {
    const EACH: u64 = 8000;
    let world = World::new();
    let host = world.host();
    let server = world.tcp((World::PRIVATE_V4, 80), drop);
    start_capped(&host, MEMORY_MIB, &["--image", &debian(), "--egress-lock-allowlist"]);
    // Each waits for its refusal, so none is lost.
    let program = format!(
        r#"
import errno, socket
resolver = socket.socket(type=socket.SOCK_DGRAM)
resolver.connect(("{GATEWAY_V4}", 53))
for _ in range({EACH}):
    with socket.socket() as stream:
        assert stream.connect_ex(("{}", 80)) == errno.ECONNREFUSED
    resolver.send(b"\0\0\1\0\0\1\0\0\0\0\0\0\5flood\4test\0\0\1\0\1")
    assert resolver.recv(512)[3] & 15 == 5
"#,
        World::PRIVATE_V4
    );
    host.ok(&["exec", "w", "--timeout", "0", "--", "python3", "-c", &program]);
    assert_eq!(host.json(&["halt", "w"])["state"], "halted");
    assert!(server.seen().is_empty() && !world.dns.was_asked_for("flood.test"));

    let records = assert_survived_within(&host, 8 << 10);
    let denials: Vec<_> = payloads(&records, "egress.deny").collect();
    for protocol in ["tcp", "dns"] {
        let counts = denials.iter().filter(|it| it["protocol"] == protocol);
        let total: u64 = counts.map(|it| it["count"].as_u64().unwrap_or(1)).sum();
        // A stalled host makes the guest repeat a SYN, which is denied again.
        assert!((EACH..EACH + 100).contains(&total), "{total} of {protocol}");
    }
    assert!(denials[..5000].iter().all(|it| it["count"].is_null()));
    assert!(denials.len() < 8000, "{} records", denials.len());
}

#[test]
fn a_record_takes_500_bytes_from_a_dying_supervisor_or_gateway() {
    let host = Host::new();
    let (kept, rest) = ("k".repeat(500), "r".repeat(10_000));
    let last_detail = || host.json(&["status", "w"])["event"]["detail"].take();
    host.start_idle("w");
    let log = run_folder(&host, "w").join("supervisor.log");
    fs::write(&log, format!("{kept}{rest}")).unwrap();
    Process::supervisor_of(&host, "w").kill();
    assert_eq!(ending(&host, "w"), ["failed", "supervisor_lost"]);
    assert_eq!(last_detail(), format!("the supervisor ended without a result: {kept}"));
    assert!(fs::read_to_string(log).unwrap().ends_with(&rest));

    host.bash(&format!(
        r#"printf '#!/bin/sh\necho {kept}{rest} >&2; exit 3' > microagent-gateway
        chmod +x microagent-gateway; ln -s "$(command -v microagent-supervisor)""#
    ))
    .ok();
    host.run(&["--supervisor", "microagent-supervisor", "start", "w"]).exited(1);
    assert_eq!(last_detail(), format!("the gateway did not start: {kept} (exit code 3)"));
}
