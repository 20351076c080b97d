//! The tools that need a machine, on one workspace.

use std::fs;
use std::os::unix::fs::symlink;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::Agent;
use crate::support::Host;

#[test]
fn an_agent_works_in_a_guest_and_keeps_what_it_made() {
    let host = Host::sharing(&["kernels", "templates"]);
    let folder = host.scratch().join("open");
    fs::create_dir_all(folder.join("tree")).unwrap();
    fs::write(folder.join("tree/note"), "from the host").unwrap();
    host.create_small("w", &["--output", "report=/report", "--egress-lock-allowlist"]);
    let mut agent = Agent::start(&host, &["--allow-read", "open", "--allow-write", "open"]);
    agent.refused("workspace.exec", json!({"name": "w", "argv": ["true"]}), "conflict");
    host.ok(&["start", "w"]);

    commands_end_in_a_result(&mut agent);
    a_cancelled_command_dies_with_its_children(&mut agent);
    files_go_in_and_out(&host, &mut agent);
    the_console_and_the_traffic_are_read_in_parts(&host, &mut agent);
    a_snapshot_comes_and_goes(&host, &mut agent);
    let stats = agent.ok("workspace.stats", json!({"name": "w"}));
    assert_eq!(stats["pid"], host.json(&["status", "w"])["pid"]);

    let commit = json!({"name": "w", "image": "local/made:1"});
    agent.refused("workspace.commit", commit.clone(), "conflict");
    host.ok(&["halt", "w"]);
    assert_eq!(agent.preview("workspace.commit", commit.clone()).len(), 1);
    let image = agent.ok("workspace.commit", commit);
    assert_eq!(image["names"], json!(["local/made:1"]));
    assert_eq!(image, host.json(&["image", "list"])["images"][0]);
}

fn script(text: &str) -> Value {
    json!({"name": "w", "argv": ["sh", "-c", text], "text": true})
}

#[track_caller]
fn output_of(agent: &mut Agent, text: &str) -> Value {
    let mut result = agent.ok("workspace.exec", script(text));
    assert_eq!(result["exit_code"], 0, "{result}");
    result["stdout"].take()
}

fn commands_end_in_a_result(agent: &mut Agent) {
    let arguments = json!({
        "name": "w", "argv": ["sh", "-c", "cat; echo $WORD $PWD $(id -u) >&2; exit 3"],
        "stdin": "é\n", "env": {"WORD": "hello"}, "cwd": "/tmp", "user": "12",
    });
    let result = agent.ok("workspace.exec", arguments);
    assert_eq!([&result["status"], &result["exit_code"]], [&json!("exited"), &json!(3)]);
    assert_eq!(result["stdout"], BASE64_STANDARD.encode("é\n"));
    assert_eq!(result["stderr"], BASE64_STANDARD.encode("hello /tmp 12\n"));

    let flood = "head -c 200000 /dev/zero; head -c 200000 /dev/zero >&2";
    let arguments = json!({
        "name": "w", "argv": ["sh", "-c", flood], "stdout_limit": 90112, "stderr_limit": 90112,
    });
    let result = agent.ok("workspace.exec", arguments);
    assert_eq!(result["stdout"], BASE64_STANDARD.encode([0; 90112]));
    assert_eq!([&result["stdout_truncated"], &result["stderr_truncated"]], [true, true]);

    let slow = json!({"name": "w", "argv": ["sleep", "9999"], "timeout": "1s"});
    assert_eq!(agent.ok("workspace.exec", slow)["status"], "timed_out");
    let absent = json!({"name": "w", "argv": ["absent"]});
    assert_eq!(agent.ok("workspace.exec", absent)["status"], "failed_to_start");
    for bad in [json!({"argv": []}), json!({"timeout": "soon"}), json!({"stdout_limit": 90113})] {
        let mut arguments = script("true");
        arguments.as_object_mut().unwrap().extend(bad.as_object().unwrap().clone());
        agent.refused("workspace.exec", arguments, "permanent");
    }
    assert_eq!(agent.preview("workspace.exec", script("touch /previewed")).len(), 1);
    output_of(agent, "test ! -e /previewed");
}

/// The pipe ends when the last process that holds it does.
fn a_cancelled_command_dies_with_its_children(agent: &mut Agent) {
    output_of(agent, "mkfifo /tmp/held /tmp/begun");
    let mut blocked = script("exec 3<>/tmp/held; setsid sleep 9999 & sleep 9999");
    blocked["timeout"] = "0".into();
    let call = agent.client.begin("workspace.exec", blocked);
    let watcher = script("exec 3</tmp/held; echo >/tmp/begun; cat <&3; echo released");
    let watcher = agent.client.begin("workspace.exec", watcher);
    output_of(agent, "cat /tmp/begun; until [ $(pidof sleep | wc -w) = 2 ]; do :; done");

    agent.client.cancel(call);
    let answer = agent.client.answer(watcher);
    assert_eq!(answer["result"]["structuredContent"]["result"]["stdout"], "released\n", "{answer}");
}

fn files_go_in_and_out(host: &Host, agent: &mut Agent) {
    let copy = |source: &str, to: &str| json!({"source": source, "destination": to});
    let copied = agent.ok("cp", copy("open/tree", "w:/tmp"));
    assert_eq!(copied, json!({"entries": 2, "bytes": 13, "skipped": 0}));
    agent.ok("cp", copy("open/tree/.", "w:/tmp"));
    let both = output_of(agent, "cat /tmp/tree/note /tmp/note | tee /report; ln -s .. /tmp/up");
    assert_eq!(both, "from the host".repeat(2));

    let wanted = json!({"name": "w", "artifact": "report", "destination": "open"});
    let report = host.scratch().join("open/report");
    assert!(agent.preview("artifacts.get", wanted.clone())[0].contains("w:/report"));
    assert!(!report.exists());
    agent.ok("artifacts.get", wanted);
    assert_eq!(fs::read_to_string(report).unwrap(), both);

    agent.client.fails("cp", copy("w:/report", "open/absent/"));
    assert!(!host.scratch().join("open/absent").exists());
    agent.ok("cp", copy("w:/tmp/up", "open/"));
    assert!(host.scratch().join("open/up").is_symlink());
    agent.refused("cp", copy("w:/report", "open/up/escaped"), "policy_denied");
    // In a folder the copy takes the guest's name, which here is a link's.
    symlink("../escaped", host.scratch().join("open/note")).unwrap();
    agent.ok("cp", copy("w:/tmp/note", "open"));
    assert!(!host.scratch().join("escaped").exists());
}

fn the_console_and_the_traffic_are_read_in_parts(host: &Host, agent: &mut Agent) {
    output_of(agent, "seq 1001 1080 >/dev/console; ! wget -q http://other.test/");
    let whole = agent.ok("workspace.logs", json!({"name": "w", "format": "full"}));
    assert_eq!(whole["truncated"], false);
    let (text, end) = (whole["logs"].as_str().unwrap(), &whole["total_bytes"]);
    assert!(host.ok(&["logs", "w"]).starts_with(text));
    let tail = agent.ok("workspace.logs", json!({"name": "w", "before_byte": end}));
    let last = tail["logs"].as_str().unwrap();
    assert_eq!((last.lines().count(), &tail["truncated"]), (50, &json!(true)));
    let rest = json!({"name": "w", "before_byte": tail["start_byte"], "tail_lines": 9999});
    assert_eq!(agent.ok("workspace.logs", rest)["logs"], text.strip_suffix(last).unwrap());

    let printed = host.json(&["egress", "w"]);
    let page = agent.ok("workspace.egress", json!({"name": "w", "format": "full", "limit": 1}));
    assert_eq!(page["egress"], json!([printed["egress"][0]]));
    assert_eq!(page["egress"][0]["host"], "other.test");
    agent.ok("network.inspect", json!({"name": "w"}));
}

fn a_snapshot_comes_and_goes(host: &Host, agent: &mut Agent) {
    let snapshot = json!({"name": "w", "tag": "s"});
    let created = agent.ok("snapshot.create", snapshot.clone());
    agent.refused("snapshot.create", snapshot.clone(), "conflict");
    assert_eq!(agent.preview("snapshot.delete", snapshot.clone()).len(), 1);
    let listed = agent.ok("snapshot.list", json!({"name": "w"}));
    assert_eq!(listed, host.json(&["snapshot", "list", "w"]));
    assert_eq!(listed["snapshots"][0]["created_at"], created["created_at"]);
    assert_eq!(agent.ok("snapshot.delete", snapshot.clone())["deleted"], true);
    agent.refused("snapshot.delete", snapshot, "not_found");
}
