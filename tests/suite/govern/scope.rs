//! What a guest can read of the records.

use std::fs;

use serde_json::{Value, json};

use crate::support::{BUSYBOX, Host, column};

const RULES: &str =
    "rules: [{id: keep, title: Keep, action: block, severity: high, match: {command: rm}}]";
/// In the manifest, and in the envelope of every record.
const PURPOSE: &str = "for-the-operator-alone";

fn envelopes<'a>(page: &'a Value, key: &str) -> Vec<&'a str> {
    column(&page["events"], &format!("/envelope/{key}"))
}

#[test]
fn a_guest_reads_the_hooks_of_its_own_runs_and_nothing_else() {
    let host = Host::new();
    fs::write(host.scratch().join("rules.yaml"), RULES).unwrap();
    let guest = |name: &str, script: &str| host.run(&["exec", name, "--", "sh", "-c", script]);
    let remove = |name: &str| {
        let hook = json!({
            "hook_event_name": "PreToolUse", "session_id": name, "cwd": "/", "tool_use_id": "1",
            "tool_name": "Bash", "tool_input": {"command": format!("rm {name}.txt")},
        });
        let answer = guest(name, &format!("echo '{hook}' | microagent hook --harness codex")).ok();
        assert!(answer.contains("deny"), "{answer}");
    };
    for name in ["theirs", "mine"] {
        let flags = ["--rules", "rules.yaml", "--purpose", PURPOSE, "--exec", "sleep 9999"];
        host.ok(&[&["create", name, "--image", BUSYBOX], &flags[..]].concat());
        host.ok(&["start", name]);
        remove(name);
        host.ok(&["kill", name, "--yes", "--reason", PURPOSE]);
    }
    host.ok(&["start", "mine"]);
    remove("mine");

    let ask = |words: &str| -> Value {
        let printed = guest("mine", &format!("microagent --json {words}")).ok();
        assert!(!printed.contains(PURPOSE) && !printed.contains("theirs.txt"), "{printed}");
        serde_json::from_str(&printed).unwrap()
    };
    let (page, kinds) = (ask("events"), "{harness,agent,verdict,rule}.*");
    let on_host = host.json(&["events", "--workspace", "mine", "--type", kinds]);
    assert_eq!(
        (envelopes(&page, "id"), envelopes(&page, "id").len()),
        (envelopes(&on_host, "id"), 8)
    );
    assert_eq!(page["events"][7]["envelope"]["payload"]["tool_input"]["command"], "rm mine.txt");

    // Globs, times, cursors and the help all run in the jail.
    let newest = ask("events --type '*.created' --from 2020-01-01 --tz -05:00 --limit 1");
    let older = ask(&format!("events --cursor {}", newest["next_cursor"]));
    assert_eq!(
        (envelopes(&older, "type"), &older["next_cursor"]),
        (vec!["verdict.created"], &json!(null))
    );
    let trace = format!("trace {}", envelopes(&older, "id")[0]);
    assert_eq!(envelopes(&ask(&trace), "type").len(), 4);
    let text =
        format!("microagent events --help && microagent events --details && microagent {trace}");
    assert!(guest("mine", &text).ok().contains("● rule.matched"));
    let zone = guest("mine", "microagent --json events --tz America/Chicago").exited(1).error();
    assert!(zone["remediation"].as_str().unwrap().contains("offset"), "{zone}");

    let foreign = host.json(&["events", "--workspace", "theirs", "--type", "verdict"]);
    let hidden =
        host.json(&["events", "--workspace", "mine", "--type", "constraint", "--limit", "1"]);
    for id in [&foreign, &hidden]
        .map(|it| [envelopes(it, "id")[0], envelopes(it, "correlation_id")[0]])
        .concat()
    {
        for flag in ["--id", "--correlation"] {
            assert_eq!(ask(&format!("events {flag} {id}"))["events"], json!([]));
        }
        let refused = guest("mine", &format!("microagent --json trace {id}")).exited(1).error();
        assert_eq!(refused["kind"], "not_found");
    }
    assert_eq!(ask("events --workspace theirs")["events"], json!([]));
    guest("mine", "microagent events theirs").exited(2);
}
