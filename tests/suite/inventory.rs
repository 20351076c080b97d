//! Many workspaces, and their ends: `list`, `ps`, `stats`, the ceiling, `--ttl`, `delete` and `gc`.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{BUSYBOX, Finish, Host, Terminal};

fn listed(host: &Host, verb: &str) -> Value {
    let listing = host.json(&[verb]);
    listing["workspaces"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["name"], it["state"]]))
        .collect()
}

#[test]
fn essential_a_live_workspace_is_listed_measured_and_counted_against_the_ceiling() {
    let host = Host::new();
    assert_eq!(listed(&host, "list"), json!([]));
    host.start_idle("b");
    host.create("a", "true");
    assert_eq!(listed(&host, "ls"), json!([["a", "prepared"], ["b", "running"]]));
    assert_eq!(listed(&host, "ps"), json!([["b", "running"]]));
    assert_eq!(host.ok(&["ps"]).lines().count(), 2);

    let (stats, status) = (host.json(&["stats", "b"]), host.json(&["inspect", "b"]));
    assert_eq!(stats["pid"], status["pid"]);
    assert!(stats["memoryBytes"].as_u64().unwrap() > 1 << 20, "{stats}");
    for key in ["cpuPercent", "ioReadBytes", "ioWriteBytes"] {
        assert!(stats[key].is_number(), "{stats}");
    }
    assert_eq!(status["boundedOperations"]["activeWorkspaces"], 1);
    assert_eq!(status["boundedOperations"]["leaseSeconds"], 0);

    let start =
        || host.command(&["--json", "start", "a"]).env("MICROAGENT_MAX_WORKSPACES", "1").finish();
    host.ok(&["pause", "b"]);
    assert_eq!(start().exited(75).error()["kind"], "resource_exhausted");
    assert_eq!(host.state_of("a"), "prepared");
    assert_eq!(host.ok(&["stop", "b"]), "b: halted\n");
    start().ok();
}

#[test]
fn a_lease_ends_a_run_even_while_it_is_paused() {
    let host = Host::new();
    // On a slow host a short lease runs out first, and the pause is refused.
    let was_paused = |ttl: &str| {
        let name = &format!("w{ttl}");
        host.start(name, BUSYBOX, &format!("--ttl {ttl}"));
        let pause = host.run(&["pause", name]);
        assert_eq!(host.run(&["wait", name]).exited(1).text(), "failed\n");
        let status = host.json(&["status", name]);
        assert_eq!(status["reason"], "timeout");
        assert!(status["error"].as_str().unwrap().contains("--ttl"), "{status}");
        pause.code == Some(0)
    };
    assert!(["2", "8", "32", "128"].into_iter().any(was_paused), "no pause came in time");
}

#[test]
fn delete_keeps_the_journal_until_it_is_purged() {
    let host = Host::new();
    host.start_idle("w");
    let deleted = host.json(&["rm", "w", "--yes", "--reason", "done"]);
    assert_eq!(deleted["deleted"], true);
    assert!(!host.folder_of("w").exists());
    let journal = Path::new(deleted["journalPath"].as_str().unwrap());
    assert_eq!(fs::read_dir(journal.parent().unwrap()).unwrap().count(), 1);
    let text = fs::read_to_string(journal).unwrap();
    let last: Value = serde_json::from_str(text.lines().last().unwrap()).unwrap();
    assert_eq!(
        json!([last["type"], last["state"], last["reason"]]),
        json!(["lifecycle.deleted", "halted", "done"])
    );
    assert_eq!(host.json(&["delete", "w"])["deleted"], false);

    host.create("w", "true");
    host.create("w2", "true");
    assert_eq!(host.journal("w").len(), 2);
    let results = &host.json(&["delete", "-y", "w", "ghost", "w2"])["results"];
    assert_eq!([0, 1, 2].map(|index| &results[index]["deleted"]), [true, false, true]);
    host.run(&["delete", "w", "--purge"]).exited(1);
    assert_eq!(host.json(&["delete", "w", "--purge", "-y"])["purgedJournals"], 2);
    assert!(!journal.exists());
    assert!(Path::new(results[2]["journalPath"].as_str().unwrap()).exists());
}

#[test]
fn a_terminal_is_asked_before_a_deletion() {
    let host = Host::new();
    host.create("w", "true");
    let mut terminal = Terminal::open(&host, "microagent delete w; microagent delete w --purge");
    terminal.showing("Delete w? [y/N]");
    terminal.press(&["Enter"]);
    terminal.showing("history included? [y/N]");
    assert_eq!(host.state_of("w"), "prepared");
    terminal.press(&["y", "Enter"]);
    terminal.showing("w: deleted; history purged");
}

#[test]
fn gc_removes_only_expired_journals_and_reports_a_damaged_workspace() {
    let host = Host::sharing(&[]);
    for name in ["bad", "gone", "good"] {
        host.create(name, "true");
    }
    let kept = host.json(&["delete", "gone", "-y"])["journalPath"].clone();
    let history = host.state_dir.join("history");
    let expired = history.join("old@01700000-0000-7000-8000-000000000000");
    fs::create_dir(&expired).unwrap();
    fs::create_dir(history.join("notes")).unwrap();
    fs::write(history.join("notes/mine"), "").unwrap();
    let collected = host.json(&["gc"]);
    assert_eq!(
        json!([collected["checked"], collected["reaped"], collected["expired_journals"]]),
        json!([2, [], 1])
    );
    assert!(!expired.exists() && Path::new(kept.as_str().unwrap()).exists());
    assert!(history.join("notes/mine").exists());

    fs::write(host.folder_of("bad").join("journal.jsonl"), "noise\n").unwrap();
    assert_eq!(listed(&host, "list"), json!([["bad", "unknown"], ["good", "prepared"]]));
    assert_eq!(host.run(&["--json", "gc"]).exited(1).json()["failed"][0]["name"], "bad");
    host.ok(&["delete", "bad", "--force"]);
    host.ok(&["gc"]);
}

#[test]
fn a_workspace_gets_the_resources_that_profiles_lists() {
    let host = Host::new();
    let profiles = host.json(&["profiles"])["profiles"].as_array().unwrap().clone();
    assert_eq!(
        profiles.iter().map(|it| &it["name"]).collect::<Vec<_>>(),
        ["tiny", "small", "medium", "large"]
    );
    let created = host.json(&["create", "w", "--image", BUSYBOX, "--profile", "tiny"]);
    assert_eq!(created["resources"], profiles[0]["resources"]);
}
