//! What version 1 stored keeps opening, and what a later version stores is left alone.
//!
//! `tests/stored/README.md` says what the sample holds.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::{BUSYBOX, Finished, Host};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/v1");

const JOB_HEAD: &str = "sha256:55af9058e81750c1dfd8afebfb4176a816e446e03a25136b3ad3453b9c63a4eb";
const AGENT_HEAD: &str = "sha256:7f72463f80c1544336b556c09f19332a489ba73dedf8f5c33e6eeda1eda9d5e3";
const SUSPECT_HEAD: &str =
    "sha256:fd38c637e9d50e2ab58ee458e0b6a960e1b2a879402544bfff0d82384644234b";
const CLEARED_HEAD: &str =
    "sha256:097c59e823ff3b2074621a3cadc29974f3c448d866d418320fd91b0561f4499d";
const SIGNER: &str = "sha256:55219c88ee83c6eceb3014107560475235f3a0a5b83c54923d9cd61579c4779c";
const JOB_RUN: &str = "01a2c02b-5c54-7462-bb9d-18d1a8df89f4";
const IMAGE: &str = "2652d201cbb230fafdf27d8ef3dffbf5dd9b74e046c7bbb13c0a37dd8de736e4";

/// All that this version may assume of a later one.
const NEWER: &str = "{\"version\":2}\n";

/// A host with a copy of the sample.
fn sample() -> Host {
    let host = Host::sharing(&[]).with_variable("SAMPLE", SAMPLE);
    host.bash(r#"cp -R "$SAMPLE"/. . && chmod -R u+w ."#).ok();
    let disk = File::create(host.state_dir.join("volumes/data/volume.ext4")).unwrap();
    disk.set_len(64 << 20).unwrap();
    host
}

/// The values at `pointers` in `document`.
#[track_caller]
fn pick(document: &Value, pointers: &[&str]) -> Value {
    let at = |pointer: &&str| document.pointer(pointer).cloned();
    pointers.iter().map(|it| at(it).unwrap_or_else(|| panic!("no {it} in {document}"))).collect()
}

/// The same for each item of a list.
#[track_caller]
fn rows(list: &Value, pointers: &[&str]) -> Value {
    list.as_array().unwrap().iter().map(|item| pick(item, pointers)).collect()
}

#[test]
fn workspaces_and_a_result_open() {
    let host = sample();
    assert_eq!(
        rows(&host.json(&["list"])["workspaces"], &["/name", "/state", "/network"]),
        json!([
            ["agent", "halted", "user"],
            ["cleared", "quarantined", "isolated"],
            ["job", "failed", "user"],
            ["suspect", "quarantined", "isolated"],
        ])
    );
    let status = host.json(&["status", "job"]);
    assert_eq!(
        pick(&status, &["/runID", "/reason", "/event/identity/purpose", "/startMethod"]),
        json!([JOB_RUN, "exited", "an example", "template"])
    );
    let result = &host.json(&["result", "job"])["result"];
    assert_eq!(
        pick(result, &["/exitCode", "/stdout", "/stderr", "/completedAt"]),
        json!([3, "42\n", "careful\n", "2026-12-29T04:59:57.698428994Z"])
    );
    assert!(host.ok(&["logs", "job"]).contains("reboot: Power down"));
}

#[test]
fn journals_verify() {
    let host = sample();
    for (name, records, head) in [
        ("job", 6, JOB_HEAD),
        ("agent", 16, AGENT_HEAD),
        ("suspect", 7, SUSPECT_HEAD),
        ("cleared", 4, CLEARED_HEAD),
    ] {
        let verified = host.json(&["events", name, "--verify"]);
        assert_eq!(pick(&verified, &["/ok", "/records", "/head"]), json!([true, records, head]));
    }
}

#[test]
fn queries_find_every_record() {
    let host = sample();
    let types = host.json(&["events", "--list-types"]);
    let counts = types["types"].as_array().unwrap().iter().map(|it| it["count"].as_u64().unwrap());
    assert_eq!(counts.sum::<u64>(), 41);
    let found = |filter: &[&str], pointers: &[&str]| {
        rows(&host.json(&[&["events"], filter].concat())["events"], pointers)
    };
    assert_eq!(
        found(&["--workspace", "gone"], &["/envelope/type"]),
        json!([["lifecycle.deleted"], ["constraint.manifest_write"], ["lifecycle.prepared"]])
    );
    assert_eq!(
        found(&["--type", "verdict"], &["/envelope/workspace", "/typed_payload/fields/action"]),
        json!([["local", "block"], ["agent", "block"]])
    );
    assert_eq!(
        rows(&host.json(&["egress", "agent"])["egress"], &["/host", "/verdict", "/reason"]),
        json!([["other.test", "deny", "locked_allowlist"]])
    );
    assert_eq!(
        rows(&host.json(&["secret", "audit", "agent"])["secrets"], &["/name", "/access"]),
        json!([["TOKEN", "materialize"]])
    );
    let trace = host.ok(&["trace", "01a2c02b-6654-7129-819f-d22b7efe4ed7"]);
    assert!(
        trace.contains("harness.hook_received") && trace.contains("verdict.created"),
        "{trace}"
    );
}

#[test]
fn snapshot_headers_a_volume_and_an_image_open() {
    let host = sample();
    let snapshots = |name| {
        let pointers = ["/tag", "/forensic", "/backend", "/resources/memory_mib"];
        rows(&host.json(&["snapshot", "list", name])["snapshots"], &pointers)
    };
    assert_eq!(snapshots("agent"), json!([["ready", false, "qemu-tcg", 256]]));
    assert_eq!(
        snapshots("suspect"),
        json!([["quarantine-20261229-050000-230638", true, "qemu-tcg", 256]])
    );
    // A header whose saved machine cannot be read is still listed, but with no kernel.
    assert_eq!(
        rows(&host.json(&["snapshot", "list", "agent"])["snapshots"], &["/kernel_sha256"]),
        json!([["71110b0c784da2cdfaf3501e2b5cb9ddb705e602fbab8bd55e475b9b3f16b2ee"]])
    );
    assert_eq!(
        rows(&host.json(&["volume", "list"])["volumes"], &["/name", "/created_at"]),
        json!([["data", "2026-12-29T04:59:53.972627513Z"]])
    );
    let images = host.ok(&["image", "list"]);
    assert!(images.contains("example:1") && images.contains(&IMAGE[..12]), "{images}");
}

#[test]
fn custody_opens_and_exports() {
    let host = sample();
    assert_eq!(
        rows(&host.json(&["custody", "list"])["workspaces"], &["/name", "/stage", "/reason"]),
        json!([["cleared", "released", "an exercise"], ["suspect", "contained", "odd traffic"]])
    );
    let cleared = host.json(&["custody", "show", "cleared"]);
    assert_eq!(cleared["release"]["request"]["reason"], "it is over");
    let suspect = host.json(&["custody", "show", "suspect"]);
    assert_eq!(
        pick(&suspect, &["/journal/head", "/containment/capture/status", "/seal/evidence/0/bytes"]),
        json!([SUSPECT_HEAD, "completed", 39])
    );
    assert_eq!((cleared.get("errors"), suspect.get("errors")), (None, None));
    assert!(host.ok(&["custody", "report", "suspect", "-"]).contains("odd traffic"));
    host.ok(&["custody", "export", "suspect", "anew.tar"]);
    assert_eq!(host.json(&["custody", "verify", "anew.tar"])["journal"]["head"], SUSPECT_HEAD);
}

#[test]
fn an_old_journal_is_continued() {
    let host = sample();
    host.ok(&["snapshot", "delete", "agent", "ready"]);
    assert_eq!(host.journal("agent")[16]["previous_hash"], AGENT_HEAD);
    assert_eq!(host.json(&["events", "agent", "--verify"])["records"], 17);
    assert_eq!(host.json(&["delete", "cleared", "--yes"])["deleted"], true);
}

/// Makes the tar that `members` were unpacked from. Its headers are signed too.
fn pack(members: &Path, bundle: &Path) {
    let manifest = fs::read(Path::new(SAMPLE).join("bundle/manifest.json")).unwrap();
    let manifest: Value = serde_json::from_slice(&manifest).unwrap();
    let time: Timestamp = manifest["exported_at"].as_str().unwrap().parse().unwrap();
    let parts = manifest["parts"].as_array().unwrap().iter().map(|it| it["path"].as_str().unwrap());
    let mut tar = tar::Builder::new(File::create(bundle).unwrap());
    for path in ["manifest.json", "signature.json"].into_iter().chain(parts) {
        let content = fs::read(members.join(path)).unwrap();
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(tar::EntryType::Regular);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(time.as_second().try_into().unwrap());
        header.set_size(content.len() as u64);
        tar.append_data(&mut header, path, content.as_slice()).unwrap();
    }
    tar.finish().unwrap();
}

#[test]
fn the_bundle_verifies_and_a_newer_one_is_refused() {
    let host = sample();
    let members = host.scratch().join("bundle");
    let verify = || {
        pack(&members, &host.scratch().join("suspect.tar"));
        host.run(&["--json", "custody", "verify", "suspect.tar", "--key", "signer.pem"])
    };
    assert_eq!(
        pick(&verify().exited(0).json(), &["/workspace", "/signer", "/journal/head"]),
        json!(["suspect", SIGNER, SUSPECT_HEAD])
    );
    fs::write(members.join("manifest.json"), NEWER).unwrap();
    assert_names(verify(), "manifest.json");
}

#[track_caller]
fn assert_names(refusal: Finished, file: &str) {
    let error = refusal.exited(1).error();
    assert_eq!(error["kind"], "unsupported", "{error}");
    let message = error["message"].as_str().unwrap();
    assert!(message.contains(&format!("{file}` has format version 2")), "{message}");
}

/// Makes `file` newer. Each command must then name it, and change nothing in the state folder.
#[track_caller]
fn assert_left_alone(file: &str, commands: &[&str]) {
    let host = sample();
    let path = host.state_dir.join(file);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let is_journal = file.ends_with(".jsonl");
    let mut options = File::options();
    options.create(true).write(true).append(is_journal).truncate(!is_journal);
    options.open(path).unwrap().write_all(NEWER.as_bytes()).unwrap();
    // A lock's file is empty, and is made by whoever wants it first.
    let listing = "find state -type f ! -name '*lock' -printf '%p %i %s %T@\\n' | sort";
    let before = host.bash(listing).ok();
    for command in commands {
        let arguments: Vec<_> = ["--json"].into_iter().chain(command.split(' ')).collect();
        eprintln!("{file}: {command}");
        assert_names(host.run(&arguments), file);
        assert_eq!(host.bash(listing).ok(), before);
    }
}

#[test]
fn a_newer_journal_is_left_alone() {
    assert_left_alone(
        "workspaces/job/journal.jsonl",
        &[
            "status job",
            "result job",
            "events job",
            "events job --verify",
            "start job",
            "halt job",
            "kill job --yes --reason any",
            "delete job --yes",
            "delete job --force",
        ],
    );
    assert_left_alone("workspaces/suspect/journal.jsonl", &["custody export suspect out.tar"]);
    assert_left_alone("installations/local/journal.jsonl", &["rules pause", "rules resume"]);
}

#[test]
fn a_newer_workspace_result_or_snapshot_is_left_alone() {
    assert_left_alone(
        "workspaces/job/workspace.json",
        &["status job", "start job", "delete job --yes", "delete job --force"],
    );
    assert_left_alone(&format!("workspaces/job/runs/{JOB_RUN}/result.json"), &["result job"]);
    assert_left_alone(
        "workspaces/agent/snapshots/ready/manifest.json",
        &[
            "snapshot list agent",
            "snapshot delete agent ready",
            "create fork --from-snapshot agent:ready",
        ],
    );
    for owner in ["workspaces/agent", "installations/local"] {
        let name = owner.split_once('/').unwrap().1;
        let [pause, resume] =
            ["pause", "resume"].map(|it| format!("rules {it} --workspace {name}"));
        assert_left_alone(&format!("{owner}/rules-paused.json"), &[&pause, &resume]);
    }
}

#[test]
fn newer_custody_is_left_alone() {
    for file in ["result.json", "custody.json"] {
        assert_left_alone(
            &format!("workspaces/suspect/containment/{file}"),
            &["custody export suspect out.tar", "custody release suspect --reason any --yes"],
        );
    }
    assert_left_alone(
        "workspaces/cleared/containment/release.json",
        &["custody release cleared --reason any --yes", "delete cleared --force"],
    );
}

#[test]
fn newer_stores_are_left_alone() {
    assert_left_alone("volumes/data/volume.json", &["volume list", "volume delete data --yes"]);
    assert_left_alone("image-names.json", &["image list", "image prune --yes"]);
    assert_left_alone(&format!("images/{IMAGE}/image.json"), &["image tag example:1 example:2"]);
    assert_left_alone("auth.json", &["registry list", "registry logout registry.test"]);
    assert_left_alone(&format!("runners/{IMAGE}/runner.json"), &["model runners"]);
}

#[test]
fn a_newer_authority_is_not_replaced() {
    let host = Host::new();
    host.ok(&["create", "w", "--image", BUSYBOX, "--egress", "mitm"]);
    let path = host.folder_of("w").join("authority.json");
    fs::write(&path, NEWER).unwrap();
    assert_names(host.run(&["--json", "start", "w"]), "authority.json");
    assert_eq!(fs::read_to_string(path).unwrap(), NEWER);
    assert_eq!(host.state_of("w"), "prepared");
}

#[test]
fn lists_and_queries_go_on_past_a_newer_journal() {
    let host = sample();
    fs::write(host.folder_of("job").join("journal.jsonl"), NEWER).unwrap();
    let listed = &host.json(&["list"])["workspaces"];
    assert_eq!(pick(listed, &["/0/state", "/2/state"]), json!(["halted", "unknown"]));
    let error = listed[2]["error"].as_str().unwrap();
    assert!(error.ends_with("job/journal.jsonl` has format version 2"), "{error}");
    let found = host.run(&["events", "--type", "egress"]).exited(0);
    assert!(found.text().contains("other.test"), "{found:?}");
    assert!(found.stderr.contains("job/journal.jsonl"), "{found:?}");
}

/// A supervisor that its guest took over can append such a line.
#[test]
fn a_newer_record_keeps_a_workspace_neither_out_of_custody_nor_in_it() {
    let host = sample();
    let journal = File::options().append(true).open(host.folder_of("job").join("journal.jsonl"));
    journal.unwrap().write_all(NEWER.as_bytes()).unwrap();
    host.run(&["quarantine", "job", "--reason", "any", "--no-capture", "--yes"]).exited(1);
    assert_eq!(host.json(&["custody", "show", "job"])["stage"], "contained");
    assert_eq!(host.journal("job").len(), 7);

    let stored = fs::read(host.folder_of("job").join("journal.jsonl")).unwrap();
    host.ok(&["custody", "release", "job", "--reason", "any", "--yes"]);
    assert_names(host.run(&["--json", "delete", "job", "--yes"]), "journal.jsonl");
    host.ok(&["delete", "job", "--force"]);
    assert!(!host.folder_of("job").exists());
    assert_eq!(
        host.bash(r#"cat "$MICROAGENT_STATE_DIR"/history/job@*/journal.jsonl"#).stdout,
        stored
    );
}
