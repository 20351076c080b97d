//! Actions that wait for an operator, and the pause of rules.

use std::fs;
use std::process::Child;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::{BUSYBOX, Finish, Finished, Host, eventually, spawn, spawn_fed};

const RULES: &str = "rules:
  - {id: ask-rm, title: Ask first, action: ask, severity: high, match: {command: rm}}
  - {id: no-dd, title: Never, action: block, severity: high, match: {command: dd}}
";

/// Its state folder is too long a path for a socket's address.
fn host() -> Host {
    with_rules(Host::at(&"deep/".repeat(30), &[]))
}

fn with_rules(host: Host) -> Host {
    fs::write(host.scratch().join("rules.yaml"), RULES).unwrap();
    host
}

fn call(command: &str) -> String {
    let input = json!({"command": command});
    json!({"hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/app",
        "tool_name": "Bash", "tool_input": input})
    .to_string()
}

fn hook(host: &Host, command: &str) -> Child {
    let arguments = ["hook", "--harness", "codex", "--rules", "rules.yaml"];
    let mut hook = spawn_fed(&mut host.command(&arguments), &call(command));
    drop(hook.stdin.take());
    hook
}

/// The actions that are held, once there are so many.
fn held(host: &Host, count: usize) -> Vec<Value> {
    let mut listed = Vec::new();
    eventually(|| {
        listed.clone_from(host.json(&["consent", "list"])["consents"].as_array().unwrap());
        listed.len() == count
    });
    listed
}

pub fn only_id(host: &Host) -> String {
    held(host, 1)[0]["consent_id"].as_str().unwrap().into()
}

#[track_caller]
fn denial(hook: Finished) -> String {
    let answer = &hook.exited(0).json()["hookSpecificOutput"];
    assert_eq!(answer["permissionDecision"], "deny");
    answer["permissionDecisionReason"].as_str().unwrap().into()
}

#[track_caller]
fn refused(host: &Host, arguments: &[&str], kind: &str, text: &str) {
    host.run(&[&["--json"], arguments].concat()).refused(kind, text);
}

fn local_journal(host: &Host) -> Vec<Value> {
    let text = fs::read_to_string(host.state_dir.join("installations/local/journal.jsonl"));
    text.unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn story(journal: &[Value], id: &str) -> String {
    let own = journal.iter().filter(|it| it["payload"]["consent_id"] == id);
    let types: Vec<_> = own.map(|it| it["type"].as_str().unwrap()).collect();
    types.join(" ").replace("consent.", "")
}

#[test]
fn a_grant_lets_that_action_run_once() {
    let host = host();
    assert_eq!(host.ok(&["consent", "list"]), "no action waits for consent\n");
    let command = format!("echo '\x1b[2J'{}; rm tail", " ".repeat(9000));
    let first = hook(&host, &command);
    let id = only_id(&host);
    let second = hook(&host, &command);
    let listed = held(&host, 2);
    assert_eq!(listed[0]["tool_input"]["command"], command);
    assert_eq!(listed[0]["action_digest"], listed[1]["action_digest"]);
    assert_eq!(
        (&listed[0]["workspace"], &listed[0]["rule_ids"]),
        (&json!("local"), &json!(["ask-rm"]))
    );
    let shown = host.ok(&["consent", "list"]);
    assert!(shown.contains(r"  > command: echo '\u{1b}[2J' [9000 spaces] ; rm tail"), "{shown}");

    let grant = ["consent", "grant", &id, "--reason", "it is a copy"];
    let racers: Vec<_> = (0..4).map(|_| spawn(&mut host.command(&grant))).collect();
    let losers: Vec<_> =
        racers.into_iter().map(Finish::finish).filter(|it| it.code != Some(0)).collect();
    assert_eq!(losers.len(), 3);
    assert!(losers.iter().all(|it| it.stderr.contains("was already granted by")), "{losers:?}");
    assert_eq!(first.finish().ok(), "");

    let other = only_id(&host);
    host.ok(&["consent", "cancel", &other, "--reason", "once is enough"]);
    assert!(denial(second.finish()).contains("once is enough"));
    refused(&host, &["consent", "grant", &other], "conflict", "already cancelled by");
    refused(
        &host,
        &["consent", "grant", &uuid::Uuid::now_v7().to_string()],
        "not_found",
        "no consent",
    );

    let journal = local_journal(&host);
    assert_eq!(story(&journal, &id), "requested granted used");
    assert_eq!(story(&journal, &other), "requested cancelled");
    let first_of = |kind: &str| journal.iter().find(|it| it["type"] == kind).unwrap();
    assert_eq!(first_of("consent.requested")["causation_id"], first_of("verdict.created")["id"]);
    let granted = &first_of("consent.granted")["payload"];
    assert_eq!(granted["operator"]["uid"], nix::unistd::getuid().as_raw());
    assert_eq!(granted["reason"], "it is a copy");
}

#[test]
fn no_answer_denies() {
    let host = host().with_variable("MICROAGENT_CONSENT_TIMEOUT", "1ms");
    assert!(denial(hook(&host, "rm a").finish()).contains("no operator gave consent in time"));
    let journal = local_journal(&host);
    let id = journal.last().unwrap()["payload"]["consent_id"].as_str().unwrap();
    assert_eq!(story(&journal, id), "requested expired");
    refused(&host, &["consent", "grant", id], "conflict", "expired at");

    let host = host.with_variable("MICROAGENT_CONSENT_TIMEOUT", "10m");
    refused(&host, &["consent", "list"], "permanent", "at most 480s");
    hook(&host, "rm a").finish().exited(2);
}

#[test]
fn a_harness_that_stops_waiting_cancels_the_request() {
    let host = host();
    for signal in [None, Some(Signal::SIGTERM), Some(Signal::SIGINT), Some(Signal::SIGKILL)] {
        let mut hook = hook(&host, "rm a");
        let id = only_id(&host);
        match signal {
            Some(signal) => kill(Pid::from_raw(hook.id().cast_signed()), signal).unwrap(),
            None => drop(hook.stdout.take()),
        }
        hook.finish();
        refused(&host, &["consent", "grant", &id], "conflict", "stopped waiting");
        assert_eq!(story(&local_journal(&host), &id), "requested cancelled");
        let sockets = fs::read_dir(host.state_dir.join("installations/local/consent")).unwrap();
        assert_eq!(sockets.count(), 0);
    }
}

#[test]
fn only_so_many_actions_are_held() {
    let host = host();
    let mut hooks: Vec<_> = (0..16).map(|_| hook(&host, "rm a")).collect();
    held(&host, 16);
    let surplus = hook(&host, "rm a").finish().exited(2);
    assert!(surplus.stderr.contains("16 actions are waiting"), "{surplus:?}");
    let mut dead = hooks.pop().unwrap();
    dead.kill().and_then(|()| dead.wait()).unwrap();
    hooks.push(hook(&host, "rm a"));
    for action in held(&host, 16) {
        host.ok(&["consent", "cancel", action["consent_id"].as_str().unwrap()]);
    }
    hooks.into_iter().for_each(|hook| drop(denial(hook.finish())));
}

#[test]
fn a_pause_of_the_plain_host_is_recorded_and_shows_in_verdicts() {
    let host = host();
    host.ok(&["rules", "pause", "--reason", "an outage"]);
    assert_eq!(hook(&host, "dd; rm a").finish().ok(), "");
    assert_eq!(host.json(&["rules", "resume", "--workspace", "local"])["paused"], false);
    denial(hook(&host, "dd").finish());
    let journal = local_journal(&host);
    let facts = journal.iter().filter_map(|it| match it["type"].as_str().unwrap() {
        "verdict.created" => it["payload"]["evaluation_status"].as_str(),
        kind => kind.starts_with("rules.").then_some(kind),
    });
    assert_eq!(facts.collect::<Vec<_>>(), ["rules.paused", "paused", "rules.resumed", "violation"]);
    assert_eq!(journal[0]["payload"]["reason"], "an outage");

    let path = host.state_dir.join("installations/local/journal.jsonl");
    fs::remove_file(&path).and_then(|()| fs::create_dir(&path)).unwrap();
    host.run(&["rules", "pause"]).exited(1);
    fs::remove_dir(&path).unwrap();
    denial(hook(&host, "dd").finish());
}

#[test]
fn a_workspace_is_answered_and_paused_from_outside() {
    let host = with_rules(Host::at(&"deep/".repeat(30), &["kernels", "templates", "images"]));
    let hook = |name, command: &str| {
        let script = r#"printf %s "$0" | microagent hook --harness codex"#;
        spawn(&mut host.command(&["exec", name, "--", "sh", "-c", script, &call(command)]))
    };
    let switch = |verb| host.ok(&["rules", verb, "--workspace", "w"]);
    host.ok(&["create", "plain", "--image", BUSYBOX]);
    refused(&host, &["rules", "pause", "--workspace", "plain"], "conflict", "has no rules");
    host.ok(&["create", "w", "--image", BUSYBOX, "--rules", "rules.yaml"]);
    switch("pause");
    host.ok(&["clone", "w", "copy"]);
    assert!(!host.folder_of("copy").join("rules-paused.json").exists());

    host.ok(&["start", "w"]);
    assert_eq!(hook("w", "dd").finish().ok(), "");
    switch("resume");
    denial(hook("w", "dd").finish());
    let asking = hook("w", "rm a");
    let granted = only_id(&host);
    for verb in [&["consent", "grant", &granted][..], &["rules", "pause"]] {
        let inside = host.run(&[&["exec", "w", "--", "microagent"], verb].concat());
        assert_ne!(inside.code, Some(0));
    }
    assert_eq!(host.json(&["consent", "grant", &granted])["workspace"], "w");
    assert_eq!(asking.finish().ok(), "");
    refused(&host, &["consent", "grant", &granted], "conflict", "already granted");

    let asking = hook("w", "rm a");
    let unanswered = only_id(&host);
    switch("pause");
    assert_eq!(hook("w", "dd").finish().ok(), "");
    host.ok(&["halt", "w"]);
    asking.finish();
    held(&host, 0);
    host.ok(&["start", "w"]);
    assert_eq!(hook("w", "dd").finish().ok(), "");
    host.ok(&["quarantine", "w", "--no-capture", "--yes", "--reason", "a test"]);
    refused(&host, &["rules", "resume", "--workspace", "w"], "conflict", "in quarantine");

    let journal = host.journal("w");
    assert_eq!(story(&journal, &granted), "requested granted used");
    assert_eq!(story(&journal, &unanswered), "requested cancelled");
    let switches = journal.iter().filter_map(|it| it["type"].as_str()?.strip_prefix("rules."));
    assert_eq!(switches.collect::<Vec<_>>(), ["paused", "resumed", "paused"]);
    host.ok(&["events", "w", "--verify"]);
}
