//! `events`: a workspace's history.

use std::fs;

use jiff::Timestamp;
use microagent::{Initiator, Request};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{BUSYBOX, Finish, Host, Live, Terminal};

/// Requires each line to be a time, a state and a detail.
fn states(text: &str) -> Vec<&str> {
    text.lines()
        .map(|line| {
            let (time, rest) = line.split_once("  ").unwrap();
            assert!(time.len() == 20 && time.parse::<Timestamp>().is_ok(), "{line}");
            rest.split_once("  ").unwrap().0
        })
        .collect()
}

fn documents(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn recent(host: &Host) -> Vec<Value> {
    serde_json::from_slice(&fs::read(host.folder_of("w").join("events.json")).unwrap()).unwrap()
}

#[test]
fn essential_the_history_is_the_same_as_text_json_and_a_stream() {
    let host = Host::new();
    host.ok(&["create", "w", "--image", BUSYBOX, "--purpose", "why", "--correlation-id", "job 7"]);
    assert_eq!(states(&host.ok(&["events", "w", "--follow"])), ["prepared"]);
    let run = host.json(&["start", "w", "--ttl", "9h"])["runID"].clone();
    let mut follower = Live::spawn(&mut host.command(&["events", "w", "-f"]));
    let past = follower.stdout.until("running").join("\n");
    host.ok(&["halt", "w", "--reason", "kill"]);

    let text = host.ok(&["events", "w"]);
    assert_eq!(states(&text), ["prepared", "starting", "running", "stopping", "halted"]);
    let follower = follower.finish();
    assert_eq!(follower.stderr, "");
    assert_eq!(format!("{past}\n{}", follower.ok()), text);
    assert_eq!(recent(&host).iter().map(|it| &it["state"]).collect::<Vec<_>>(), states(&text));

    let trajectory = host.json(&["events", "w"]);
    assert_eq!(trajectory["workspace"], "w");
    let events = trajectory["events"].as_array().unwrap();
    let steps: Vec<_> =
        events.iter().map(|it| json!([it["source"], it["event"], it["purpose"]])).collect();
    assert_eq!(
        json!(steps),
        json!([
            ["lifecycle", "prepared", "why"],
            ["constraint", "constraint_manifest_write", "why"],
            ["constraint", "constraint_manifest_write", "why"],
            ["lifecycle", "starting", "why"],
            ["constraint", "constraint_boot_verification", "why"],
            ["lifecycle", "running", "why"],
            ["lifecycle", "stopping", "kill"],
            ["lifecycle", "halted", "kill"],
        ])
    );
    assert!(
        events.is_sorted_by_key(|it| it["timestamp"]
            .as_str()
            .unwrap()
            .parse::<Timestamp>()
            .unwrap())
    );
    for event in events {
        assert_eq!(
            (&event["runtime_id"], &event["correlation_id"]),
            (&json!("w"), &json!("job 7"))
        );
        assert!(event["request_id"].is_string() && event["event_id"].is_string(), "{event}");
    }
    for event in &events[3..] {
        assert!(event["session_id"].is_string() && event["raw"]["run_id"] == run, "{event}");
    }
    let [created, changed, booted] = [1, 2, 4].map(|index| &events[index]["raw"]["payload"]);
    assert_ne!(created["manifest"], changed["manifest"]);
    assert_eq!(changed["manifest_sha256"], booted["manifest_sha256"]);
    assert_eq!(&documents(&host.ok(&["events", "w", "--output", "jsonl"])), events);
}

#[test]
fn following_loses_nothing_past_the_size_of_the_bounded_view() {
    const PAUSES: usize = 515;
    let host = Host::new();
    host.start_idle("w");
    let mut follower = Live::spawn(&mut host.command(&["events", "w", "-f", "--output", "jsonl"]));
    let past = follower.stdout.until("lifecycle.running").join("\n");
    // Through the library, to spare a thousand processes.
    let microagent = host.library();
    let workspace = microagent.workspace(&"w".parse().unwrap()).unwrap();
    let request = Request::new(Initiator::Library, None);
    for _ in 0..PAUSES {
        workspace.pause(&request).unwrap();
        workspace.resume(&request).unwrap();
    }
    host.ok(&["halt", "w"]);

    let followed = documents(&format!("{past}\n{}", follower.finish().ok()));
    assert!(followed.iter().map(|it| &it["raw"]).eq(&host.journal("w")));
    assert_eq!(states(&host.ok(&["events", "w"])).len(), 2 * PAUSES + 5);
    let recent = recent(&host);
    assert_eq!((recent.len(), &recent[1023]["state"]), (1024, &json!("halted")));
}

#[test]
fn following_ends_cleanly_at_an_interrupt_or_when_the_reader_leaves() {
    let host = Host::new();
    host.create("w", "echo hello >/dev/console; sleep 9999");
    host.ok(&["start", "w"]);
    for (verb, last) in [("events", "running"), ("logs", "hello"), ("stats", "cpu")] {
        let mut follower = Live::spawn(&mut host.command(&[verb, "w", "--follow"]));
        follower.stdout.until(last);
        follower.signal(Signal::SIGINT);
        assert_eq!(follower.finish().exited(0).stderr, "");
        host.bash(&format!("microagent {verb} w --follow | grep -m 1 {last}")).ok();
        assert_eq!(host.run(&["--json", verb, "w", "--follow"]).exited(2).text(), "");
    }
    assert_eq!(host.state_of("w"), "running");
}

#[test]
fn verify_prints_the_head_or_names_the_first_bad_record() {
    let host = Host::new();
    host.create("w", "true");
    host.ok(&["start", "w", "--wait"]);
    let head = host.journal("w").pop().unwrap()["hash"].clone();
    assert!(host.ok(&["events", "w", "--verify"]).contains(head.as_str().unwrap()));
    assert_eq!(host.json(&["events", "w", "--verify"])["head"], head);

    let path = host.folder_of("w").join("journal.jsonl");
    let sound = fs::read_to_string(&path).unwrap();
    let third = sound.split_inclusive('\n').nth(2).unwrap();
    for (replacement, seq, fault) in [
        (third.replace("restoring", "rewriting"), 3, "altered"),
        (String::new(), 3, "out_of_sequence"),
        (third.repeat(2), 4, "out_of_sequence"),
        ("noise\n".into(), 3, "unreadable"),
    ] {
        fs::write(&path, sound.replace(third, &replacement)).unwrap();
        let found = host.run(&["--json", "events", "w", "--verify"]).exited(1).json();
        assert_eq!(
            json!([found["ok"], found["first_bad_seq"], found["fault"]]),
            json!([false, seq, fault])
        );
        let text = host.run(&["events", "w", "--verify"]).exited(1);
        assert!(text.stderr.contains(&format!("record {seq} ")), "{text:?}");
    }
    assert_eq!(states(&host.run(&["events", "w"]).exited(1).text()), ["prepared"]);
}

#[test]
fn hostile_text_is_kept_exactly_and_shown_inertly() {
    const HOSTILE: &str = "x\x1b[2J\r\u{9b}\u{202e}\n2026-01-01T00:00:00Z  halted    forged";
    let host = Host::new();
    let script = r"printf 'seen\033[2J\377\n' | tee /dev/console; sleep 9999";
    let labels = ["--purpose", HOSTILE, "--correlation-id", HOSTILE];
    host.ok(&[&["create", "w", "--image", BUSYBOX, "--exec", script], &labels[..]].concat());
    host.ok(&["start", "w", "--reason", HOSTILE]);
    let mut logs = Live::spawn(&mut host.command(&["log", "w", "-f"]));
    logs.stdout.until("seen\x1b[2J");
    let halted = host.json(&["halt", "w", "--reason", HOSTILE]);
    logs.finish().ok();
    assert_eq!(halted["event"]["identity"]["purpose"], HOSTILE);
    assert_eq!(halted["event"]["identity"]["correlationID"], HOSTILE);

    for call in [
        &["events", "w"][..],
        &["status", "w"],
        &["result", "w"],
        &["list"],
        &["status", HOSTILE],
        &[HOSTILE],
    ] {
        for format in ["text", "json", "jsonl"] {
            let shown = host.run(&[&["--output", format], call].concat());
            let all = shown.text() + &shown.stderr;
            assert!(
                !all.is_empty() && !all.contains(['\x1b', '\r', '\u{9b}', '\u{202e}']),
                "{all}"
            );
            assert!(!all.contains("\n2026-01-01"), "{all}");
        }
    }
    let mut terminal = Terminal::open(&host, "microagent logs w; microagent result w --stdout");
    let screen = terminal.showing("exit=0");
    assert_eq!(screen.iter().filter(|line| line.ends_with(r"seen\u{1b}[2J\xff")).count(), 2);
}
