//! What is refused before any machine starts.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::Agent;
use crate::support::Host;

const OUTPUT: [&str; 2] = ["--output", "report=/report"];

/// Every call that changes `w`, or takes something out of it.
fn handlings() -> [(&'static str, Value); 8] {
    [
        ("workspace.exec", json!({"name": "w", "argv": ["true"]})),
        ("cp", json!({"source": "w:/etc/passwd", "destination": "open"})),
        ("cp", json!({"source": "open", "destination": "w:/in"})),
        ("artifacts.get", json!({"name": "w", "artifact": "report", "destination": "open"})),
        ("workspace.commit", json!({"name": "w", "image": "local/made:1"})),
        ("workspace.clone", json!({"source": "w", "target": "twin"})),
        ("snapshot.create", json!({"name": "w"})),
        ("snapshot.delete", json!({"name": "w", "tag": "s"})),
    ]
}

fn agent_with_a_folder(host: &Host) -> Agent {
    fs::create_dir_all(host.scratch().join("open")).unwrap();
    Agent::start(host, &["--allow-read", "open", "--allow-write", "open"])
}

#[test]
fn no_path_or_link_leads_out_of_the_allowance() {
    let host = Host::new();
    host.create_small("w", &OUTPUT);
    let (open, closed) = (host.scratch().join("open"), host.scratch().join("opener"));
    let mut agent = agent_with_a_folder(&host);
    fs::create_dir(&closed).unwrap();
    fs::write(closed.join("file"), "kept").unwrap();
    symlink(&closed, open.join("folder")).unwrap();
    symlink(closed.join("file"), open.join("file")).unwrap();
    symlink(closed.join("new"), open.join("report")).unwrap();
    let before = host.journal("w");

    let outside = closed.join("file").display().to_string();
    let paths = ["opener", "open/../opener/file", "open/folder/", "open/folder/file", "open/file"];
    for path in paths.into_iter().chain([&*outside]) {
        let archive = format!("oci-archive:{path}");
        for (tool, arguments) in [
            ("cp", json!({"source": path, "destination": "w:/in"})),
            ("cp", json!({"source": "w:/etc/passwd", "destination": path})),
            ("artifacts.get", json!({"name": "w", "artifact": "report", "destination": path})),
            ("images.pull", json!({"image": archive})),
        ] {
            agent.refused(tool, arguments, "policy_denied");
        }
    }
    agent.refused("cp", json!({"source": "w:/x", "destination": "open/report"}), "policy_denied");
    for (source, destination) in [("open", "open"), ("w:/a", "w:/b"), ("", "w:/b")] {
        agent.refused("cp", json!({"source": source, "destination": destination}), "permanent");
    }
    let undeclared = json!({"name": "w", "artifact": "other", "destination": "open"});
    agent.refused("artifacts.get", undeclared, "not_found");

    assert_eq!(host.journal("w"), before);
    assert_eq!(fs::read_dir(&closed).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(closed.join("file")).unwrap(), "kept");
}

#[test]
fn reading_allows_no_writing_and_neither_reaches_the_state_folder() {
    let host = Host::at("open/state", &["images"]);
    host.create_small("w", &[]);
    fs::create_dir(host.scratch().join("inbox")).unwrap();
    let inward = |source: &str| json!({"source": source, "destination": "w:/in"});
    let outward = |source: &str, to: &str| json!({"source": source, "destination": to});

    let mut reader = Agent::start(&host, &["--allow-read", "inbox"]);
    assert_eq!(reader.preview("cp", inward("inbox")).len(), 1);
    reader.refused("cp", outward("w:/x", "inbox"), "policy_denied");
    let mut writer = Agent::start(&host, &["--allow-write", "inbox"]);
    assert_eq!(writer.preview("cp", outward("w:/x", "inbox")).len(), 1);

    let mut agent = agent_with_a_folder(&host);
    for arguments in [
        inward("open"),
        inward("open/state/workspaces"),
        outward("w:/state", "open"),
        outward("w:/tree/.", "open"),
        outward("w:/x", "open/state/x"),
    ] {
        agent.refused("cp", arguments, "policy_denied");
    }
}

#[test]
fn a_quarantined_workspace_is_only_read_and_its_evidence_outlasts_a_release() {
    let host = Host::new();
    host.create_small("w", &OUTPUT);
    host.ok(&["quarantine", "w", "--yes", "--reason", "a test"]);
    let (mut agent, before) = (agent_with_a_folder(&host), host.journal("w"));
    for (tool, arguments) in handlings() {
        agent.refused(tool, arguments, "conflict");
    }
    assert_eq!(agent.ok("workspace.events", json!({"name": "w"}))["total"], before.len());
    assert_eq!(host.journal("w"), before);

    host.ok(&["custody", "release", "w", "--yes", "--reason", "case closed"]);
    let tag = &agent.ok("snapshot.list", json!({"name": "w"}))["snapshots"][0]["tag"];
    agent.refused("snapshot.delete", json!({"name": "w", "tag": tag}), "conflict");
}

#[test]
fn no_caller_has_a_command_run_on_the_host() {
    let host = Host::new();
    std::fs::write(host.scratch().join("m.gguf"), "GGUF").unwrap();
    let runner = ["--model=m.gguf", "--model-runner-command=serve {model} {port}"];
    host.create_small("w", &[&OUTPUT[..], &runner].concat());
    let mut agent = agent_with_a_folder(&host);
    for (tool, arguments) in handlings() {
        agent.refused(tool, arguments, "policy_denied");
    }
    for tool in ["models.pull", "models.remove"] {
        agent.refused(tool, json!({"model": "./m.gguf"}), "permanent");
    }
    assert_eq!(agent.ok("models.remove", json!({"model": "org/repo/m.gguf"}))["deleted"], false);
    assert_eq!(agent.ok("models.list", json!({})), host.json(&["model", "list"]));
    assert_eq!(agent.ok("models.runners", json!({})), host.json(&["model", "runners"]));
}

#[test]
fn the_operators_workspace_lends_no_secret() {
    let host = Host::new().with_variable("TOKEN", "the operator's");
    host.ok(&["volume", "create", "v", "--size-mib", "16"]);
    host.create_small("w", &[&OUTPUT[..], &["--secret", "KEY=env:TOKEN", "-v", "v:/v"]].concat());
    let mut agent = agent_with_a_folder(&host);
    for (tool, arguments) in handlings() {
        agent.refused(tool, arguments, "policy_denied");
    }
    agent.refused("workspace.logs", json!({"name": "w"}), "policy_denied");
    agent.refused("volume.delete", json!({"name": "v"}), "policy_denied");
}

#[test]
fn the_secret_helper_cannot_be_replaced_however_it_is_named() {
    for helper in ["open/bin/ask", "ask"] {
        let host = Host::new();
        host.create_small("w", &[]);
        let bin = host.scratch().join("open/bin");
        fs::create_dir_all(&bin).unwrap();
        let host = host
            .with_variable("PATH", format!("{}:/usr/bin:/bin", bin.display()))
            .with_variable("MICROAGENT_SECRET_HELPER", helper);
        let mut agent = agent_with_a_folder(&host);
        let outward = |to: &str| json!({"source": "w:/x", "destination": to});
        agent.refused("cp", outward("open/bin/ask"), "policy_denied");
        assert_eq!(agent.preview("cp", outward("open/bin/other")).len(), 1);
    }
}
