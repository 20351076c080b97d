//! What the verbs tell a person about a run's network.

use std::collections::BTreeSet;
use std::io::Write;
use std::net::TcpStream;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Guest;
use crate::support::{BUSYBOX, Finish, Host, Live, Process, World};

#[test]
fn the_trajectory_joins_every_source_in_order_of_time() {
    let world = World::new();
    let host = world.host().with_variable("KEY", "brokered-value").with_variable("GIVEN", "given");
    world.https("api.test", World::PUBLIC_V4, |_, reply| reply.ok("api "));
    world.http((World::PUBLIC_V4, 80), |_, reply| reply.ok("page"));
    // The upstream has a name that only `--add-host` gives it.
    world.dns.set("api.test", &[]);
    let flags = format!(
        "--purpose audit --correlation-id ticket --secret GIVEN=env:GIVEN \
        --add-host api.test:{} --broker-upstream https://api.test --broker-secret KEY=env:KEY \
        --broker-assurance trusted-upstream --broker-env API",
        World::PUBLIC_V4
    );
    let guest = Guest::start(&host, "w", BUSYBOX, &flags);
    let script = "wget -qO- --header 'x-key: @secret:KEY' $API; wget -qO- http://api.test/";
    assert_eq!(guest.sh(script), "api page");
    let records = guest.finish();

    let trajectory = host.json(&["events", "w"]);
    let steps = trajectory["events"].as_array().unwrap();
    assert_eq!(steps.len(), host.journal("w").len());
    let time = |step: &Value| step["timestamp"].as_str().unwrap().parse::<Timestamp>().unwrap();
    assert!(steps.is_sorted_by_key(time));

    let session = &host.json(&["status", "w"])["event"]["identity"]["sessionID"];
    let mut rest = steps.iter();
    for (source, event) in [
        ("lifecycle", "starting"),
        ("secret", "secret_materialize_ok"),
        ("operation", "operation_exec"),
        ("broker", "broker_request_allow"),
        ("egress", "egress_dns_allow"),
        ("egress", "egress_allow"),
        ("egress", "egress_close"),
        ("lifecycle", "halted"),
    ] {
        let step = rest.find(|step| step["event"] == event).expect(event);
        let labels = ["source", "runtime_id", "purpose", "correlation_id"].map(|key| &step[key]);
        assert_eq!(labels, [source, "w", "audit", "ticket"]);
        assert_eq!(&step["session_id"], session);
        assert!(step["request_id"].is_string() && step["event_id"] == step["raw"]["id"], "{step}");
    }

    let request = records.find("broker_request_allow", json!({ "host": "api.test" }));
    let id = &request["operation_id"];
    records.find("broker_response", json!({ "operation_id": id, "bytes_in": 4 }));
    assert_eq!(steps.iter().filter(|step| step["operation_id"] == *id).count(), 2);
    let sources: BTreeSet<_> = steps.iter().filter_map(|step| step["source"].as_str()).collect();
    assert_eq!(sources.len(), 6, "{sources:?}");
}

#[test]
fn a_dispatch_tells_of_visitors_and_of_a_cut_and_shows_a_hostile_name_as_text() {
    let world = World::new();
    let host = world.host();
    let script = r#"
        nslookup -type=a "$(printf 'evil\033[2J\n  - "x\233.test')" >/dev/null 2>&1
        nc -l -p 7 -e true &
        until netstat -ltn | grep -q :7; do :; done
        echo ready; read -r _"#;
    let flags = ["dispatch", "--keep", "--name", "w", "--egress-lock-allowlist", "-p", "7007:7"];
    let (input, mut go) = std::io::pipe().unwrap();
    let arguments = [&flags[..], &[BUSYBOX, "sh", "-c", script]].concat();
    let mut dispatch = Live::spawn(host.command(&arguments).stdin(input));
    dispatch.stdout.until("ready");

    let _visitor = TcpStream::connect("127.0.0.1:7007").unwrap();
    let mut egress = Live::spawn(&mut host.command(&["egress", "w", "--follow"]));
    let followed = egress.stdout.until("egress_inbound_allow").join("\n");
    Process::gateway_of(&host, "w").kill();
    let mut events = Live::spawn(&mut host.command(&["events", "w", "--follow"]));
    events.stdout.until("the network is cut");
    assert_eq!(host.json(&["network", "w"])["egressCapture"]["livenessDetail"], "gateway_lost");
    writeln!(go).unwrap();

    let summary = dispatch.finish().exited(0).stderr;
    assert!(summary.contains("\n  allowed  1  (visitors)\n"), "{summary}");
    assert!(summary.contains("the network was cut during the run: gateway_lost"), "{summary}");
    for shown in [summary, followed, host.ok(&["--json", "events", "w"])] {
        assert!(!shown.contains(|it: char| it.is_control() && it != '\n'), "{shown:?}");
        assert!(shown.lines().any(|it| it.contains("evil") && it.contains(".test")), "{shown}");
    }
    assert!(!host.ok(&["egress", "w", "--suggest"]).contains("evil"));
    egress.finish().ok();
    events.finish().ok();
}

#[test]
fn an_entry_for_loopback_gets_a_warning_and_overlapping_ports_an_error() {
    let host = Host::new();
    let create = |flags: &[&str]| {
        host.run(&[&["create", "w", "--image", BUSYBOX, "--dry-run"], flags].concat())
    };
    for (entry, is_loopback) in [
        ("127.0.0.1:11434", true),
        ("127.0.0.0/8", true),
        ("::1", true),
        ("LOCALHOST", true),
        ("0.0.0.0/0", false),
        ("localhost.test", false),
    ] {
        let warning = create(&["--egress-allow", entry]).exited(0).stderr;
        assert_eq!(warning.contains("is the guest itself"), is_loopback, "{entry}: {warning}");
    }
    let refusal = create(&["-p", "8080:80", "-p", "0.0.0.0:8080:81"]).exited(1).stderr;
    assert!(refusal.contains("twice, at 127.0.0.1:8080 and at 0.0.0.0:8080"), "{refusal}");
}
