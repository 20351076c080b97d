//! The gateway as a process: its confinement, its end, and its ledger.

mod impostors;

use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener};

use nix::unistd::geteuid;
use serde_json::{Value, json};

use crate::support::{BUSYBOX, Cramped, Host, KILL, Live, Process, World, at_rest, ending};

fn gateway_of(host: &Host) -> Value {
    host.json(&["status", "w"])["gateway"].take()
}

fn types(records: &[Value]) -> Vec<&str> {
    records.iter().map(|record| record["type"].as_str().unwrap()).collect()
}

/// The line of `events` that tells of it, once there is one.
fn await_cut(host: &Host) -> String {
    let mut events = Live::spawn(&mut host.command(&["events", "w", "--follow"]));
    events.stdout.until("the network is cut").pop().unwrap()
}

#[test]
fn essential_a_gateway_is_confined_and_its_death_cuts_the_network() {
    let world = World::new();
    let host = world.host();
    let server = world.http((World::PUBLIC_V4, 80), |_, reply| reply.ok("page"));
    let url = format!("http://{}/", World::PUBLIC_V4);
    host.start_idle("w");
    assert_eq!(host.ok(&["exec", "w", "--", "wget", "-qO-", &url]), "page");

    let gateway = gateway_of(&host);
    let (pid, confinement) = (&gateway["pid"], &gateway["confinement"]);
    assert!(confinement["seccomp"] == true && confinement["landlockAbi"].as_u64() >= Some(2));
    assert!(!confinement["namespaces"].as_array().unwrap().contains(&"network".into()));
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let field = |name| status.lines().find_map(|it| it.strip_prefix(name)).unwrap().trim();
    assert_eq!(field("PPid:"), host.json(&["status", "w"])["pid"].to_string());
    assert_eq!(["NoNewPrivs:", "Seccomp:", "Threads:"].map(field), ["1", "2", "1"]);
    assert_eq!(["CapInh:", "CapPrm:", "CapEff:", "CapAmb:"].map(field), ["0000000000000000"; 4]);
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd"));
    assert!(descriptors.is_ok() || !geteuid().is_root(), "root may look: {descriptors:?}");
    for descriptor in descriptors.into_iter().flatten().flatten() {
        let target = fs::read_link(descriptor.path()).unwrap_or_default();
        assert!(target.is_relative() || target.ends_with("gateway.lock"), "{target:?}");
    }

    Process::gateway_of(&host, "w").kill();
    assert!(await_cut(&host).contains("SIGKILL"));
    let again = host.run(&["exec", "w", "--", "timeout", "1", "wget", "-qO-", &url]);
    assert_ne!(again.code, Some(0));
    assert_eq!(server.seen().len(), 1);
    assert_eq!(host.state_of("w"), "running");
    assert_eq!(gateway_of(&host), json!({"confinement": confinement, "cut": "gateway_lost"}));
    host.ok(&["stats", "w"]);

    let trajectory = host.json(&["events", "w"])["events"].take();
    let is_allow = |it: &&Value| it["source"] == "egress" && it["event"] == "egress_allow";
    let allow = &trajectory.as_array().unwrap().iter().find(is_allow).unwrap()["raw"];
    assert_eq!(allow["correlation_id"], allow["run_id"]);
    let view = fs::read_to_string(host.folder_of("w").join("events.json")).unwrap();
    for lifecycle in [view, host.ok(&["events", "w"])] {
        assert!(!lifecycle.contains(&World::PUBLIC_V4.to_string()), "{lifecycle}");
    }
}

#[test]
fn no_gateway_outlives_its_run_and_open_flows_are_closed_before_a_halt_is_recorded() {
    let world = World::new();
    let host = world.host();
    let server = world.tcp((World::PUBLIC_V4, 7), |mut stream| {
        stream.write_all(b"hello\n").unwrap();
        let _ = stream.read_to_end(&mut Vec::new());
    });
    host.ok(&["create", "w", "--image", BUSYBOX, "-p", "8080:80"]);
    for end in ["kill", "SIGKILL", "halt"] {
        host.ok(&["start", "w"]);
        let gateway = Process::gateway_of(&host, "w");
        let script = format!("(echo hi; sleep 9999) | nc {} 7", server.address.ip());
        let mut client = Live::spawn(&mut host.command(&["exec", "w", "--", "sh", "-c", &script]));
        client.stdout.until("hello");
        match end {
            "kill" => drop(host.ok(KILL)),
            "halt" => drop(host.ok(&["halt", "w"])),
            _ => Process::supervisor_of(&host, "w").kill(),
        }
        assert_eq!(gateway_of(&host)["pid"], Value::Null, "{end}");
        gateway.await_end();
        TcpListener::bind((Ipv4Addr::LOCALHOST, 8080)).expect(end);
    }
    let records = at_rest(&host, "w");
    assert!(!types(&records).contains(&"marker.network_cut"));
    let latest = |kind| records.iter().rfind(|record| record["type"] == kind).unwrap();
    let (allow, close) = (latest("egress.allow"), latest("egress.close"));
    assert_eq!(close["causation_id"], allow["id"]);
    assert_eq!([&close["payload"]["bytes_out"], &close["payload"]["bytes_in"]], [3, 6]);
    assert_eq!(types(&records).last(), Some(&"lifecycle.halted"));
}

#[test]
fn traffic_stops_when_its_record_cannot_be_written_and_the_end_is_still_recorded() {
    let world = World::new();
    let cramped = Cramped::new();
    let host = &cramped.host;
    let server = world.http((World::PUBLIC_V4, 80), |_, reply| reply.ok(""));
    host.start_idle("w");
    // The guest has nothing left to write, and its first requests use more room than a reserve has.
    let fetch = format!("wget -qO- http://{}/", World::PUBLIC_V4);
    let script = format!(
        "for _ in $(seq 50); do {fetch}; done; sync; echo ready; read -r _; while {fetch}; do :; done"
    );
    let (input, mut go) = std::io::pipe().unwrap();
    let arguments = ["exec", "-i", "w", "--", "sh", "-c", &script];
    let mut client = Live::spawn(host.command(&arguments).stdin(input));
    client.stdout.until("ready");
    let gateway = Process::gateway_of(host, "w");
    cramped.fill();
    writeln!(go).unwrap();

    assert!(await_cut(host).contains("No space left"));
    gateway.await_end();
    assert_eq!(gateway_of(host)["cut"], "journal_unwritable");
    host.ok(KILL);
    assert_eq!(ending(host, "w"), ["stopped", "killed"]);
    let records = at_rest(host, "w");
    let allows = types(&records).into_iter().filter(|&kind| kind == "egress.allow").count();
    assert!((50..=allows).contains(&server.seen().len()), "{allows} allows");
}
