//! What a workspace has stored about its runs.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Host;

pub fn is_terminal(record: &Value) -> bool {
    let kind = record["type"].as_str().unwrap();
    matches!(kind, "lifecycle.halted" | "lifecycle.stopped" | "lifecycle.failed")
}

/// Reads a journal whose runs have all ended. It is gapless and chained, and each run has one end.
#[track_caller]
pub fn sound_journal(folder: &Path) -> Vec<Value> {
    let text = fs::read_to_string(folder.join("journal.jsonl")).unwrap();
    let lines: Vec<_> = text.lines().collect();
    let mut records: Vec<Value> = Vec::new();
    let mut open_run = None;
    for (index, line) in lines.iter().enumerate() {
        if line.ends_with("<torn>") {
            assert!(lines[index + 1].contains("marker.torn_tail"), "{text}");
            continue;
        }
        let record: Value = serde_json::from_str(line).unwrap();
        assert_eq!(record["seq"], records.len() + 1, "{text}");
        assert_eq!(&record["previous_hash"], records.last().map_or(&Value::Null, |it| &it["hash"]));
        if record["type"] == "lifecycle.starting" {
            assert_eq!(open_run.replace(record["run_id"].clone()), None, "{text}");
        } else if is_terminal(&record) {
            assert_eq!(open_run.take().as_ref(), Some(&record["run_id"]), "{text}");
        }
        records.push(record);
    }
    assert_eq!(open_run, None, "a run has no end: {text}");
    records
}

/// The workspace's journal is sound, and nothing holds its locks or a place under the ceiling.
#[track_caller]
pub fn at_rest(host: &Host, name: &str) -> Vec<Value> {
    let folder = host.folder_of(name);
    let gateway_lock = Some("gateway.lock").filter(|name| folder.join(name).exists());
    for locked in [".", "run.lock", "rootfs.ext4"].into_iter().chain(gateway_lock) {
        let file = File::open(folder.join(locked)).unwrap();
        assert!(file.try_lock().is_ok(), "{locked} is locked");
        // A child that another test is forking would keep the lock beyond the close.
        file.unlock().unwrap();
    }
    assert_eq!(host.json(&["status", name])["boundedOperations"]["activeWorkspaces"], 0);
    host.ok(&["events", name, "--verify"]);
    sound_journal(&folder)
}

/// The folders of deleted workspaces.
pub fn history(host: &Host) -> Vec<PathBuf> {
    let entries = fs::read_dir(host.state_dir.join("history")).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

pub fn run_folder(host: &Host, name: &str) -> PathBuf {
    let run = host.journal(name).pop().unwrap()["run_id"].clone();
    host.folder_of(name).join("runs").join(run.as_str().unwrap())
}

/// Waits for the end of the run, and returns the state and the reason.
pub fn ending(host: &Host, name: &str) -> [String; 2] {
    host.run(&["wait", name]);
    let status = host.json(&["status", name]);
    ["state", "reason"].map(|key| status[key].as_str().unwrap_or_default().into())
}
