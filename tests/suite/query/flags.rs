//! The flags of `events`, with a workspace's name and without.

use serde_json::{Value, json};

use super::staged::{column, egress, found, host_in, stage};
use crate::support::{BUSYBOX, Finish, Live, words};

#[test]
fn essential_a_run_can_be_queried_and_traced_after_its_workspace_is_deleted() {
    let host = host_in("UTC");
    host.ok(&["create", "w", "--image", BUSYBOX, "--correlation-id", "job 7"]);
    let run = host.json(&["start", "w"])["runID"].clone();
    let call = "events w --follow --limit 1 --type lifecycle --exclude *.stopping";
    let mut follower = Live::spawn(&mut host.command(&words(call)));
    assert_eq!(follower.stdout.until("running").len(), 1);
    host.ok(&["halt", "w"]);
    let rest = follower.finish().ok();
    assert!(rest.lines().count() == 1 && rest.contains("halted"), "{rest}");
    let stored = host.journal("w").pop().unwrap();
    host.ok(&["delete", "w", "--yes"]);

    let gone = host.run(&["--json", "events", "w"]).exited(1).error();
    assert!(gone["kind"] == "not_found" && gone.to_string().contains("--workspace"), "{gone}");
    let page = host.json(&words("events --workspace w --type lifecycle"));
    let states = ["deleted", "halted", "stopping", "running", "starting", "prepared"];
    assert_eq!(column(&page, "/envelope/type"), states.map(|it| format!("lifecycle.{it}")));
    assert!(page["next_cursor"].is_null() && page["as_of"].is_string(), "{page}");
    assert_eq!(page["filters"]["types"], json!(["lifecycle"]));

    let (halted, envelope) = (&page["events"][1], &page["events"][1]["envelope"]);
    for key in words("id type recorded_at occurred_at correlation_id causation_id payload")
        .into_iter()
        .chain(words("workspace run_id seq origin caller_correlation_id hash"))
    {
        assert!(!stored[key].is_null() && envelope[key] == stored[key], "{key}: {envelope}");
    }
    assert_eq!((&envelope["source"], &envelope["run_id"]), (&json!("lifecycle"), &run));
    assert_eq!(halted["typed_payload"], json!({"status": "present", "fields": stored["payload"]}));

    let trace = host.json(&["trace", stored["id"].as_str().unwrap()]);
    let types = column(&trace, "/envelope/type");
    assert!(types[0] == "lifecycle.starting" && types.contains(&"lifecycle.halted"), "{types:?}");
    for pair in trace["events"].as_array().unwrap().windows(2) {
        assert_eq!(pair[1]["envelope"]["causation_id"], pair[0]["envelope"]["id"]);
    }
}

#[test]
fn each_filter_finds_the_same_with_a_name_and_without() {
    let host = host_in("UTC");
    let entries = || {
        [egress("allow", 1, "opened"), egress("deny", 2, "refused"), egress("close", 1, "closed")]
    };
    let records = stage(&host, "w", entries());
    stage(&host, "other", entries());
    let (opened, correlation) = (records[0].id, records[0].subject.correlation_id);
    for (filters, expected) in [
        ("--type egress.deny", &["refused"][..]),
        ("--type EGRESS", &["opened", "refused", "closed"]),
        ("--type *.close --type egress.allow", &["opened", "closed"]),
        (
            "--type * --exclude lifecycle --exclude constraint --exclude *.deny",
            &["opened", "closed"],
        ),
        ("--type egress --limit 2", &["refused", "closed"]),
        ("--type verdict", &[]),
        (&format!("--id {opened}"), &["opened"]),
        (&format!("--id \"{}\"", opened.to_string().to_uppercase()), &["opened"]),
        (&format!("--id {opened} --type egress.deny"), &[]),
        (&format!("--causation {opened}"), &["refused", "closed"]),
        (&format!("--correlation {correlation} --exclude egress.allow"), &["refused", "closed"]),
    ] {
        assert_eq!(found(&host, "w", filters), expected, "{filters}");
    }
    assert_eq!(found(&host, "other", &format!("--id {opened}")), [""; 0]);
    let history = host.ok(&["events", "w"]);
    assert_eq!(history.lines().count(), 1, "{history}");
    for call in ["events --name w", "events --id w", "events w --exclude egress"] {
        assert_eq!(host.ok(&words(call)), history);
    }

    let counts =
        json!([{"type": "egress.allow", "count": 1}, {"type": "egress.close", "count": 1}]);
    for scope in ["w", "--workspace w"] {
        let call = format!("events {scope} --list-types --type egress --exclude *.deny");
        assert_eq!(host.json(&words(&call)), json!({"types": counts}));
    }
    let types = host.ok(&words("events --list-types"));
    assert!(types.lines().any(|line| words(line) == ["lifecycle.prepared", "2"]), "{types}");
}

#[test]
fn pages_hold_fifty_and_a_cursor_goes_on_with_the_same_filters() {
    let host = host_in("UTC");
    let nothing = host.run(&["events"]).exited(0);
    assert!(nothing.stdout.is_empty() && nothing.stderr.contains("no record"), "{nothing:?}");
    stage(&host, "w", (0..60).map(|n| egress("deny", n, &n.to_string())));
    let numbers =
        |range: std::ops::Range<u8>| range.rev().map(|n| n.to_string()).collect::<Vec<_>>();

    let first = host.json(&words("events --type egress --details"));
    assert_eq!(column(&first, "/envelope/detail"), numbers(10..60));
    let cursor = first["next_cursor"].as_str().unwrap();
    let last = host.json(&["events", "--cursor", cursor]);
    assert_eq!(column(&last, "/envelope/detail"), numbers(0..10));
    assert_eq!((&last["filters"], &last["next_cursor"]), (&first["filters"], &Value::Null));

    let text = host.run(&words("events --type egress")).exited(0);
    assert_eq!(text.text().lines().count(), 50);
    let cursor = *words(&text.stderr).last().unwrap();
    let next = host.ok(&["events", "--cursor", cursor, "--limit", "1", "--details"]);
    let (line, details) = next.split_once('\n').unwrap();
    assert_eq!(words(line)[1..], [column(&last, "/envelope/id")[0], "w", "egress.deny", "9"]);
    assert_eq!(serde_json::from_str::<Value>(details).unwrap(), last["events"][0]);
    assert_eq!(host.ok(&words("events --output jsonl")).lines().count(), 1);

    let id = column(&last, "/envelope/id")[0];
    for new in [
        "w",
        "--workspace w",
        "--type egress",
        "--exclude broker",
        &format!("--id {id}"),
        &format!("--correlation {id}"),
        &format!("--causation {id}"),
        "--from 2026-01-01",
        "--to 2026-01-01 --time-field occurred",
        "--list-types",
        "--json --tz UTC",
    ] {
        let refused = host.run(&words(&format!("events --cursor {cursor} {new}"))).exited(2);
        assert_eq!(refused.text(), "");
    }
}

#[test]
fn a_bad_value_or_a_combination_that_means_nothing_is_refused_with_a_remedy() {
    const ID: &str = "019fe000-0000-7000-8000-000000000001";
    let host = host_in("UTC");
    host.create("w", "true");
    for (call, code, told) in [
        ("events --limit 0", 1, "above zero"),
        ("events w --limit -1", 1, "above zero"),
        ("events --limit 99999999", 1, "between"),
        ("events --from yesterday", 1, "2026-09-24T00:58:00"),
        ("events w --to 2026-02-30", 1, "2026-02-30"),
        ("events --from 2026-09-23 --to 2026-09-22", 1, "swap"),
        ("events --tz Chicago", 1, "America/Chicago"),
        ("events --type egress,broker", 1, "one to a flag"),
        ("events --exclude [", 1, "--list-types"),
        ("events --id 019fe000", 1, "whole UUID"),
        ("events --correlation job-7", 1, "whole UUID"),
        ("events --causation 7", 1, "whole UUID"),
        ("events --workspace ../w", 1, "not a valid name"),
        ("events --from 2026-01-01 --time-field seen", 1, "occurred"),
        ("events --cursor null", 1, "cursor"),
        ("events --time-field occurred", 2, "--from"),
        ("events --follow", 2, "events NAME --follow"),
        ("events --verify", 2, "events NAME --verify"),
        ("events w --workspace w", 2, "--workspace"),
        ("events w --name w", 2, "--name"),
        ("events w --verify --type egress", 2, "--type"),
        ("events w --verify --limit 1", 2, "--limit"),
        (&format!("events w --verify --id {ID}"), 2, "--id"),
        ("events w --tz UTC", 2, "changes nothing"),
        ("events --list-types --tz UTC", 2, "changes nothing"),
        ("events --list-types --limit 1", 2, "--limit"),
        ("events --list-types --details", 2, "--details"),
        ("events w --list-types --follow", 2, "--follow"),
        ("trace w", 1, "whole UUID"),
        (&format!("trace {ID}"), 1, "not_found"),
        (&format!("trace {ID} --tz Mars"), 1, "Mars"),
        (&format!("trace {ID} --tz UTC"), 2, "changes nothing"),
    ] {
        let refused = host.run(&words(&format!("--json {call}"))).exited(code);
        assert!(refused.stdout.is_empty() && refused.stderr.contains(told), "{call}: {refused:?}");
        assert!(refused.error()["remediation"].is_string(), "{refused:?}");
    }
}

#[test]
fn a_guests_text_stays_text_in_every_form() {
    const HOSTILE: &str = "x\x1b[2J\r\u{9b}\u{202e}\u{2028}\nforged";
    let host = host_in("UTC");
    let id = stage(&host, "w", [egress("deny", 1, HOSTILE)])[0].id;
    for call in [
        "events",
        "events --details",
        "events w --type egress",
        "events w --type egress --details",
        &format!("trace {id}"),
    ] {
        for format in ["text", "json", "jsonl"] {
            let shown = host.ok(&words(&format!("{call} --output {format}")));
            assert!(!shown.contains(['\x1b', '\r', '\u{9b}', '\u{202e}', '\u{2028}']), "{shown}");
            assert!(shown.contains("\\nforged") && !shown.contains("\nforged"), "{shown}");
        }
    }
    let text = host.ok(&words("events --limit 1 --details"));
    let details: Value = serde_json::from_str(text.split_once('\n').unwrap().1).unwrap();
    assert_eq!(details["typed_payload"]["fields"]["host"], HOSTILE);
}
