//! The tools that only read, with no machine.

use std::fs::File;
use std::io::Write;

use serde_json::{Value, json};

use super::Agent;
use crate::support::Host;

#[test]
fn documents_are_those_of_the_command_line() {
    let host = Host::new().with_variable("MICROAGENT_MAX_WORKSPACES", "7");
    host.create_small("w", &["--output", "report=/report", "--egress-allow", "good.test"]);
    let mut agent = Agent::start(&host, &["--allow-publish", "18080"]);
    for (tool, verb) in
        [("microagent.ping", "version"), ("profiles.list", "profiles"), ("doctor.check", "doctor")]
    {
        assert_eq!(agent.ok(tool, json!({})), host.json(&[verb]));
    }
    for (tool, words) in [
        ("network.inspect", &["network", "w"][..]),
        ("artifacts.list", &["artifact", "w"]),
        ("snapshot.list", &["snapshot", "list", "w"]),
    ] {
        assert_eq!(agent.ok(tool, json!({"name": "w"})), host.json(words));
        agent.refused(tool, json!({"name": "absent"}), "not_found");
    }
    for tool in ["workspace.logs", "workspace.events", "workspace.egress", "workspace.stats"] {
        agent.refused(tool, json!({"name": "absent"}), "not_found");
    }
    agent.refused("workspace.stats", json!({"name": "w"}), "conflict");
    assert_eq!(agent.ok("workspace.logs", json!({"name": "w"}))["logs"], "");

    let inspected = agent.ok("host.inspect", json!({}));
    assert_eq!([&inspected["active_workspaces"], &inspected["max_workspaces"]], [0, 7]);
    let described = agent.ok("microagent.describe", json!({}));
    assert_eq!(described["state_dir"], json!(host.state_dir));
    assert!(described["allowances"].to_string().contains("18080"), "{described}");
}

#[test]
fn a_history_is_read_in_pages_and_up_to_its_damage() {
    let host = Host::new();
    host.create_small("source", &[]);
    host.ok(&["clone", "source", "w"]);
    let whole = host.json(&["events", "w"])["events"].as_array().unwrap().clone();
    let mut agent = Agent::start(&host, &[]);
    let (mut paged, mut page) = (Vec::new(), json!({"has_more": true, "next_after_index": 0}));
    while page["has_more"] == true {
        let after = &page["next_after_index"];
        let arguments = json!({"name": "w", "format": "full", "limit": 1, "after_index": after});
        page = agent.ok("workspace.events", arguments);
        assert_eq!(page["total"], whole.len());
        paged.push(page["events"][0].clone());
    }
    assert!(paged.len() > 1 && paged.len() == whole.len());
    for (index, event) in paged.iter().enumerate() {
        assert!(whole.contains(event) && event["raw"]["seq"] == index + 1, "{event}");
    }
    let summary = agent.ok("workspace.events", json!({"name": "w"}));
    assert_eq!(summary["events"][0]["event_id"], paged[0]["event_id"]);
    assert_eq!(summary["events"][0].get("raw"), None);
    let beyond = agent.ok("workspace.events", json!({"name": "w", "after_index": 99}));
    assert_eq!([&beyond["events"], &beyond["has_more"]], [&json!([]), &json!(false)]);

    let journal = File::options().append(true).open(host.folder_of("w").join("journal.jsonl"));
    writeln!(journal.unwrap(), "no record").unwrap();
    let error = agent.client.fails("workspace.events", json!({"name": "w"}));
    assert_eq!(error["partial_result"]["events"], summary["events"], "{error}");
}

#[test]
fn a_query_filters_and_its_pages_end_where_a_reply_is_full() {
    let host = Host::new();
    let ballast = format!("echo {}", "x".repeat(50_000));
    for name in ["a", "b", "c", "d"] {
        host.create_small(name, &["--exec", &ballast]);
    }
    host.ok(&["delete", "a", "--yes"]);
    let mut agent = Agent::start(&host, &[]);
    let mut pages = vec![agent.ok("events.query", json!({}))];
    while let Value::String(cursor) = &pages[pages.len() - 1]["next_cursor"] {
        agent.refused("events.query", json!({"cursor": cursor, "workspace": "a"}), "permanent");
        pages.push(agent.ok("events.query", json!({"cursor": cursor})));
    }
    let events: Vec<_> = pages.iter().flat_map(|it| it["events"].as_array().unwrap()).collect();
    assert!(pages.len() > 1);
    assert_eq!(json!(events), host.json(&["events"])["events"]);

    let arguments = json!({
        "workspace": "a", "type": ["lifecycle"], "exclude": ["*.failed"], "limit": 1,
        "from": "2020-01-01", "to": "2999-01-01", "tz": "America/Chicago", "time_field": "occurred",
    });
    let words = "events --workspace a --type lifecycle --exclude *.failed --limit 1 \
        --from 2020-01-01 --to 2999-01-01 --tz America/Chicago --time-field occurred";
    let page = agent.ok("events.query", arguments);
    let printed = host.json(&words.split(' ').collect::<Vec<_>>());
    assert_eq!([&page["events"], &page["filters"]], [&printed["events"], &printed["filters"]]);
    let envelope = &page["events"][0]["envelope"];
    let ids = json!({"id": envelope["id"], "correlation": envelope["correlation_id"]});
    assert_eq!(agent.ok("events.query", ids)["events"], page["events"]);
    let caused = agent.ok("events.query", json!({"causation": envelope["id"]}));
    assert_eq!(caused["filters"]["causation"], envelope["id"]);
    for bad in [
        json!({"from": "2026-03-08T02:30", "tz": "America/Chicago"}),
        json!({"id": "7"}),
        json!({"cursor": "7"}),
        json!({"types": ["lifecycle"]}),
        json!({"limit": 0}),
    ] {
        agent.refused("events.query", bad, "permanent");
    }
}
