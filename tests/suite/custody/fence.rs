//! The fence and the way out, with no machine.

use std::fs::{self, File};
use std::io::Write;

use serde_json::{Value, json};

use super::{QUARANTINE, RELEASE, assert_conflict, assert_in_custody, phases, stored};
use crate::support::{Cramped, Finish, Host, await_blocked, history, spawn};

/// All that would change `w`, run it or take something out of it through a machine.
const CHANGES: [&str; 20] = [
    "start w",
    "start w --from-snapshot s",
    "supervise w",
    "pause w",
    "resume w",
    "halt w",
    "kill w --yes --reason why",
    "exec w true",
    "connect w --send true",
    "cp w:/etc/passwd out",
    "cp /etc/passwd w:/in",
    "artifact get w report out",
    "commit w localhost/made:1",
    "clone w other",
    "create other --from-snapshot w:s",
    "snapshot create w",
    "snapshot delete w s",
    "delete w --yes",
    "delete w --force",
    "delete w --force --purge",
];

fn fingerprint(host: &Host) -> String {
    host.bash("cd state/workspaces; find . -type f | sort | xargs sha256sum").ok()
}

#[test]
fn essential_custody_refuses_every_change_and_a_release_permits_only_deletion() {
    let host = Host::sharing(&[]);
    host.create_small("w", &["--output", "report=/report", "--restart", "always"]);
    let answer = host.json(QUARANTINE);
    assert_eq!([&answer["ok"], &answer["captured"]], [true, true]);
    assert_eq!(answer["state"], "quarantined");
    assert_eq!(answer["captureError"], "the workspace was prepared");
    assert_eq!(answer["incident"]["runtime_id"], "w");
    let containment = &answer["containment"];
    assert_eq!(phases(containment), ["skipped", "skipped", "completed", "completed", "completed"]);
    assert_eq!(&host.json(&["status", "w"])["containment"], containment);
    assert_eq!(assert_in_custody(&host), [vec!["disk"], vec!["devices", "memory"]]);
    let (record, tag) = (host.journal("w").pop().unwrap(), answer["captureTag"].as_str().unwrap());
    assert_eq!(record["reason"], "a test");
    assert_eq!(record["payload"]["evidence_ref"], format!("snapshot:{tag}"));

    let before = fingerprint(&host);
    CHANGES.iter().for_each(|call| assert_conflict(&host, call, "w is in quarantine"));
    assert_conflict(&host, &format!("snapshot delete w {tag}"), "in quarantine");
    assert_conflict(&host, "create w --image builtin:busybox", "already exists");
    let image = stored(&host, "custody.json")["image"].as_str().unwrap().to_owned();
    assert_conflict(&host, &format!("image delete {image} --purge --yes"), "w");
    assert_eq!(host.json(&["image", "prune", "--purge", "--yes"])["deleted"], json!([]));
    host.ok(&["gc"]);
    assert_eq!(host.run(&["wait", "w"]).exited(1).text(), "quarantined\n");
    assert!(host.ok(&["events", "w", "--follow"]).contains("quarantined by"));
    assert!(host.ok(&["ps"]).contains("quarantined"));
    let again = host.json(&["quarantine", "w", "--yes", "--reason", "other", "--no-capture"]);
    assert_eq!(&again["containment"], containment);
    assert_eq!(fingerprint(&host), before);

    let release = host.json(RELEASE);
    assert_eq!(release["release"]["request"]["reason"], "case closed");
    assert_eq!(host.json(RELEASE), release);
    let others = CHANGES.iter().filter(|call| !call.starts_with("delete"));
    others.for_each(|call| assert_conflict(&host, call, "w is in quarantine"));
    assert_eq!(host.state_of("w"), "quarantined");

    assert!(host.ok(&["delete", "w", "--yes", "--purge"]).contains("custody is kept"));
    // An identifier from 1970, which is long past the expiry of other journals.
    let kept = host.state_dir.join("history/w@00000000-0000-7000-8000-000000000000");
    fs::rename(&history(&host)[0], &kept).unwrap();
    assert_eq!(host.json(&["gc"])["expired_journals"], 0);
    let left = host.bash("cd state/history/*; find . -type f | sort").ok();
    let files = ["custody", "release", "result"].map(|it| format!("./containment/{it}.json\n"));
    assert_eq!(left, files.concat() + "./journal.jsonl\n");
    let story =
        host.bash("tail -n3 state/history/*/journal.jsonl | jq -r '[.type, .reason] | @tsv'");
    assert_eq!(
        story.ok(),
        "lifecycle.quarantined\ta test\nlifecycle.released\tcase closed\nlifecycle.deleted\t\n"
    );
    host.create_small("w", &[]);
    assert_eq!(host.state_of("w"), "prepared");
}

#[test]
fn an_empty_fence_refuses_as_much_and_cannot_be_released() {
    let host = Host::new();
    host.create_small("w", &["--output", "report=/report"]);
    assert_conflict(&host, "custody release w --yes --reason why", "not in quarantine");
    fs::create_dir(host.folder_of("w").join("containment")).unwrap();
    CHANGES.iter().for_each(|call| assert_conflict(&host, call, "w is in quarantine"));
    assert_conflict(&host, "custody release w --yes --reason why", "not complete");
    assert!(host.ok(&["status", "w"]).contains("run `microagent quarantine` again"));
    assert_eq!(host.run(&["wait", "w"]).exited(1).text(), "quarantined\n");
    host.ok(QUARANTINE);
    assert_in_custody(&host);
}

#[test]
fn a_call_with_no_reason_or_no_confirmation_raises_no_fence() {
    let host = Host::new();
    host.create_small("w", &[]);
    let long = "x".repeat(4097);
    for (flags, code) in [
        (&["--yes"][..], 2),
        (&["--reason", "why"], 1),
        (&["--yes", "--reason", " "], 1),
        (&["--yes", "--reason", &long], 1),
    ] {
        host.run(&[&["quarantine", "w"], flags].concat()).exited(code);
        assert!(!host.folder_of("w").join("containment").exists(), "{flags:?}");
    }
    host.ok(QUARANTINE);
    host.run(&["custody", "release", "w", "--reason", "why"]).exited(1);
    assert_conflict(&host, "delete w --force", "in quarantine");
}

#[test]
fn a_start_that_was_waiting_for_the_gate_meets_the_fence() {
    let host = Host::new();
    host.create_small("w", &[]);
    let gate = File::open(host.folder_of("w")).unwrap();
    gate.lock().unwrap();
    let mut starter = spawn(&mut host.command(&["--json", "start", "w"]));
    await_blocked(&mut starter);
    fs::create_dir(host.folder_of("w").join("containment")).unwrap();
    gate.unlock().unwrap();
    assert_eq!(starter.finish().exited(1).error()["message"], "w is in quarantine");
    assert!(host.journal("w").iter().all(|record| record["state"] == "prepared"));
}

#[test]
fn a_failed_capture_is_tried_again_or_given_up() {
    let (retried, given_up) = (Host::new(), Host::new());
    for host in [&retried, &given_up] {
        host.create_small("w", &[]);
        fs::write(host.folder_of("w").join("snapshots"), "in the way").unwrap();
        let failed = host.run(&[&["--json"], QUARANTINE].concat()).exited(75);
        assert!(failed.error()["remediation"].as_str().unwrap().contains("--no-capture"));
        let answer = failed.json();
        assert_eq!([&answer["ok"], &answer["captured"]], [false, false]);
        assert!(answer["captureError"].as_str().unwrap().contains("snapshots"), "{answer}");
        assert_eq!(phases(&answer["containment"])[2..], ["failed", "pending", "pending"]);
    }
    fs::remove_file(retried.folder_of("w").join("snapshots")).unwrap();
    let answer = retried.json(&["quarantine", "w", "--yes", "--reason", "a second try"]);
    assert_eq!(
        [&answer["captured"], &answer["containment"]["error"]],
        [&json!(true), &Value::Null]
    );
    assert_in_custody(&retried);
    assert_eq!(retried.journal("w").pop().unwrap()["reason"], "a test");

    let answer = given_up.json(&[QUARANTINE, &["--no-capture"]].concat());
    assert_eq!([&answer["captured"], &answer["captureTag"]], [&json!(false), &Value::Null]);
    assert_in_custody(&given_up);
    assert_eq!(stored(&given_up, "custody.json")["evidence"][0]["path"], "rootfs.ext4");
}

#[test]
fn a_full_disk_does_not_keep_the_fence_down() {
    let cramped = Cramped::new();
    let host = &cramped.host;
    host.create_small("w", &[]);
    cramped.fill();
    host.run(QUARANTINE).exited(75);
    assert_conflict(host, "start w", "w is in quarantine");
    fs::remove_file(host.state_dir.join("ballast")).unwrap();
    host.ok(QUARANTINE);
    assert_in_custody(host);
}

#[test]
fn a_spoiled_journal_stops_neither_custody_nor_its_release() {
    let host = Host::new();
    host.create_small("w", &[]);
    let journal = File::options().append(true).open(host.folder_of("w").join("journal.jsonl"));
    writeln!(journal.unwrap(), "not a record").unwrap();
    let refused = host.run(QUARANTINE).exited(1);
    assert!(refused.stderr.contains("its journal cannot say so"), "{refused:?}");
    assert_eq!(stored(&host, "result.json")["state"], "contained");
    assert_conflict(&host, "delete w --force", "in quarantine");
    host.ok(RELEASE);
    host.ok(&["delete", "w", "--force"]);
    assert!(history(&host)[0].join("containment/release.json").exists());
}

#[test]
fn records_that_a_supervisor_could_forge_neither_seal_nor_release() {
    let (model, host) = (Host::new(), Host::new());
    model.create_small("w", &[]);
    model.ok(QUARANTINE);
    model.ok(RELEASE);
    host.create_small("w", &[]);
    let journal = |host: &Host| host.folder_of("w").join("journal.jsonl");
    fs::copy(journal(&model), journal(&host)).unwrap();

    host.ok(&["quarantine", "w", "--yes", "--reason", "the true one"]);
    assert_eq!(host.journal("w").pop().unwrap()["reason"], "the true one");
    assert_conflict(&host, "delete w --force", "in quarantine");
}
