//! Floods are bounded and flagged, and hold up no `kill`.

use std::fs;

use rustix::process::Signal;

use crate::support::{Attended, Finish, Host, KILL, Process, at_rest, ending, run_folder};

const OUTPUT_CAP: u64 = 10 << 20;
const SERIAL_CAP: u64 = (256 + 65) << 10;

/// Just over the cap, since each byte costs an exit from the guest.
const FLOOD_SERIAL: &str = "head -c 340000 /dev/zero > /dev/console";

fn size_of(host: &Host, file: &str) -> u64 {
    fs::metadata(run_folder(host, "w").join(file)).unwrap().len()
}

#[test]
fn floods_that_end_are_flagged_with_their_true_sizes() {
    let host = Host::new();
    let script = format!("yes | head -c 11000000; {FLOOD_SERIAL}; echo last words > /dev/console");
    host.create("w", &script);
    host.ok(&["start", "w", "--wait"]);
    let result = &host.json(&["result", "w"])["result"];
    assert_eq!(result["stdoutBytes"], 11_000_000);
    assert_eq!(result["stdoutTruncated"], true);
    assert_eq!(size_of(&host, "stdout"), OUTPUT_CAP);

    assert!(size_of(&host, "serial.log") <= SERIAL_CAP);
    at_rest(&host, "w");
    let [marker] = &host.payloads("w", "marker.serial_truncated")[..] else {
        panic!("not one marker");
    };
    assert!(marker["total_bytes"].as_u64().unwrap() >= 340_000);
    let log = host.ok(&["logs", "w"]);
    assert!(log.contains(&format!("{} bytes left out", marker["dropped_bytes"])));
    assert!(log.contains("last words"));
}

#[test]
fn kill_ends_floods_and_what_they_lost_is_flagged() {
    let host = Host::new();
    let script = format!("{FLOOD_SERIAL}; yes > /dev/console & yes $(seq 9999)");
    let mut run = Attended::run(&host, &["--keep"], &script);
    let mut seen = 0;
    while seen <= OUTPUT_CAP {
        let line = run.line();
        assert!(!line.is_empty());
        seen += line.len() as u64;
    }
    // The reader has stalled too, by now.
    assert_eq!(host.json(KILL)["state"], "stopped");

    assert_eq!(size_of(&host, "stdout"), OUTPUT_CAP);
    assert!(size_of(&host, "serial.log") <= SERIAL_CAP);
    assert!(host.ok(&["logs", "w"]).contains("this log is full"));
    at_rest(&host, "w");
    let markers = host.payloads("w", "marker.capture_full");
    assert_eq!(markers.iter().map(|it| &it["file"]).collect::<Vec<_>>(), ["serial.log", "stdout"]);
    run.signal(Signal::KILL);
    run.cli.finish();
}

#[test]
fn output_over_the_cap_is_flagged_when_a_panic_leaves_no_result() {
    let host = Host::new();
    host.create("w", "head -c 12000000 /dev/zero >&2; echo c > /proc/sysrq-trigger");
    host.ok(&["start", "w"]);
    assert_eq!(ending(&host, "w"), ["failed", "guest_panic"]);
    at_rest(&host, "w");
    let markers = host.payloads("w", "marker.capture_full");
    assert_eq!(markers[0]["file"], "stderr");
    assert!(markers[0]["total_bytes"].as_u64().unwrap() > OUTPUT_CAP);
}

#[test]
fn essential_kill_needs_nothing_from_a_stopped_supervisor() {
    let host = Host::new();
    host.start_idle("w");
    let supervisor = Process::supervisor_of(&host, "w");
    supervisor.signal(Signal::STOP);
    assert_eq!(host.state_of("w"), "running");
    host.ok(KILL);
    supervisor.await_end();
    assert_eq!(ending(&host, "w"), ["stopped", "killed"]);
    at_rest(&host, "w");
}
