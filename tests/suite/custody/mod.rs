//! Quarantine, and what can be done with its evidence.

mod at_rest;
mod bundle;
mod capture;
mod fence;
mod files;
mod phases;
mod report;
mod tripwires;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::support::{Finish, Host};

const QUARANTINE: &[&str] = &["quarantine", "w", "--yes", "--reason", "a test"];
const RELEASE: &[&str] = &["custody", "release", "w", "--yes", "--reason", "case closed"];

fn stored(host: &Host, file: &str) -> Value {
    let path = host.folder_of("w").join("containment").join(file);
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn phases(containment: &Value) -> [&str; 5] {
    ["freeze", "severance", "capture", "stop", "custody"]
        .map(|phase| containment[phase]["status"].as_str().unwrap())
}

#[track_caller]
fn assert_conflict(host: &Host, call: &str, text: &str) {
    let finished = host.run_line(&format!("--json {call}"));
    assert_eq!(finished.code, Some(1), "{call}: {finished:?}");
    let error = finished.error();
    assert_eq!(error["kind"], "conflict", "{call}: {error}");
    assert!(error["message"].as_str().unwrap().contains(text), "{call}: {error}");
}

/// The journal is sound and ends with the one record of the seal, which is true of every file.
/// Returns the kinds of evidence that there are, and of those that are missing.
#[track_caller]
fn assert_in_custody(host: &Host) -> [Vec<String>; 2] {
    assert_eq!(stored(host, "result.json")["state"], "contained");
    host.ok(&["events", "w", "--verify"]);
    let digest = |path: &str| {
        let sum = host.program("sha256sum").arg(host.folder_of("w").join(path)).finish().ok();
        format!("sha256:{}", &sum[..64])
    };
    let journal = host.journal("w");
    assert_eq!(journal.iter().filter(|it| it["type"] == "lifecycle.quarantined").count(), 1);
    assert_eq!(journal.last().unwrap()["payload"]["seal"], digest("containment/custody.json"));
    let seal = stored(host, "custody.json");
    for exhibit in seal["evidence"].as_array().unwrap() {
        let path = exhibit["path"].as_str().unwrap();
        assert_eq!(exhibit["digest"], digest(path), "{path}");
        let mode = host.folder_of("w").join(path).metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o400, "{path}");
    }
    ["evidence", "missing"].map(|list| {
        let kinds = seal[list].as_array().unwrap().iter().map(|it| it["kind"].as_str().unwrap());
        let mut kinds: Vec<_> = kinds.map(String::from).collect();
        kinds.sort();
        kinds.dedup();
        kinds
    })
}
