//! Workspaces that are created with rules, and whose hooks their gateways answer.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::consent::only_id;
use crate::support::judge::{Reply, ScriptedJudge};
use crate::support::{BUSYBOX, Finish, Finished, Host, Live, Process, World};

const GUESTS_OWN: &str = "/run/microagent-hooks/microagent";
const RULES: &str = "
rules:
  - {id: keep, title: Keep, action: block, severity: high, match: {command: rm, path: 'reports/**'}}
  - {id: keys, title: Keys, action: block, severity: high, match: {content: 'AKIA\\w{16}'}}
  - {id: push, title: Push, action: ask, severity: low, match: {command: git}}
  - {id: trap, title: Trap, action: quarantine, severity: critical, match: {command: nc}}
";
const SEMANTIC_RULE: &str = "
  - id: kind
    title: Kind
    action: block
    severity: low
    match: {command: echo}
    semantic: {description: Say nothing rude.}
";

fn create(host: &Host, rules: &str, flags: &str) -> Finished {
    fs::write(host.scratch().join("rules.yaml"), rules).unwrap();
    host.run_line(&format!("create w --image {BUSYBOX} --memory 256 --rules rules.yaml {flags}"))
}

fn hook(host: &Host, name: &str, event: &str, tool: &str, input: Value) -> Command {
    let hook = json!({
        "hook_event_name": event, "session_id": "s", "cwd": "/work", "tool_name": tool,
        "tool_input": input, "tool_use_id": "call", "tool_response": "",
    });
    let script = format!(r#"printf %s "$0" | {GUESTS_OWN} hook --harness claude-code"#);
    host.command(&["exec", name, "--", "sh", "-c", &script, &hook.to_string()])
}

fn call(host: &Host, name: &str, command: &str) -> Command {
    hook(host, name, "PreToolUse", "Bash", json!({ "command": command }))
}

#[track_caller]
fn assert_denied(answer: Finished, rule: &str) {
    let decision = answer.exited(0).json()["hookSpecificOutput"].take();
    assert_eq!(decision["permissionDecision"], "deny");
    assert!(decision["permissionDecisionReason"].as_str().unwrap().contains(rule), "{decision}");
}

#[track_caller]
fn latest(host: &Host, name: &str, kind: &str) -> Value {
    host.journal(name).into_iter().rfind(|it| it["type"] == kind).expect(kind)
}

#[test]
fn essential_a_guests_calls_are_decided_and_recorded_on_the_host() {
    let world = World::new();
    let host = world.host();
    world.http((World::PUBLIC_V4, 80), |_, reply| reply.ok("page"));
    create(&host, RULES, "").ok();
    fs::write(host.scratch().join("rules.yaml"), "rules: []").unwrap();
    host.ok(&["start", "w"]);
    let (call, latest) = (|command| call(&host, "w", command), |kind| latest(&host, "w", kind));
    let inside = |line: &str| host.run_line(&format!("exec w -- {line}"));

    assert_denied(call("rm reports/q.csv").finish(), "keep");
    let digest = host.json(&["status", "w"])["rules"]["digest"].take();
    assert_eq!(latest("verdict.created")["payload"]["ruleset_digest"], digest);
    assert_eq!(
        latest("constraint.manifest_write")["payload"]["manifest"]["rules"]["digest"],
        digest
    );
    let key = json!({ "file_path": "/work/a", "content": "AKIA0123456789ABCDEF" });
    assert_denied(hook(&host, "w", "PreToolUse", "Write", key).finish(), "keys");

    let fetch = format!("wget -qO- http://{}/", World::PUBLIC_V4);
    assert_eq!(call(&fetch).finish().ok(), "");
    assert_eq!(inside(&fetch).ok(), "page");
    let (request, allow) = (latest("agent.tool_requested"), latest("egress.allow"));
    assert_eq!(allow["inference"]["open_tool_calls"], json!([request["id"]]));
    assert_eq!(allow["causation_id"], request["id"]);
    hook(&host, "w", "PostToolUse", "Bash", json!({ "command": fetch })).finish().ok();
    assert_eq!(latest("agent.tool_returned")["payload"]["requested_event_id"], request["id"]);

    let held = Live::spawn(&mut call("git push"));
    let consent = only_id(&host);
    let grant = format!("consent grant {consent}");
    for order in [&grant, "rules pause"] {
        assert_ne!(inside(&format!("{GUESTS_OWN} {order}")).code, Some(0));
    }
    host.run_line(&grant).ok();
    assert_eq!(held.finish().ok(), "");
    assert_eq!(latest("consent.used")["payload"]["consent_id"], consent);

    host.run_line("rules pause --workspace w").ok();
    assert_eq!(call("nc -l").finish().ok(), "");
    assert_eq!(latest("verdict.created")["payload"]["evaluation_status"], "paused");
    host.run_line("rules resume --workspace w").ok();

    assert_ne!(call("nc -l").finish().code, Some(0));
    assert_eq!(host.run_line("--json wait w").exited(1).json()["state"], "quarantined");
    let story = ["verdict.created", "marker.tripwire", "lifecycle.quarantined"].map(latest);
    assert!(story.is_sorted_by_key(|record| record["seq"].as_u64()));
    assert_eq!(story[0]["payload"]["action"], "quarantine");
    assert_eq!(story[2]["payload"]["trigger"], json!({ "kind": "rule", "id": "trap" }));
    host.run_line("events w --verify").ok();
}

#[test]
fn an_isolated_guest_is_judged_on_loopback_and_denied_once_its_gateway_is_dead() {
    let host = Host::new();
    let judge = ScriptedJudge::start(|question| {
        let is_rude = question["evidence"].to_string().contains("fool");
        Reply::Violated(is_rude.then_some("kind").into_iter().collect())
    });
    let flags = format!("--network isolated --judge {}", judge.url());
    create(&host, &[RULES, SEMANTIC_RULE].concat(), &flags).ok();
    host.ok(&["start", "w"]);
    assert_denied(call(&host, "w", "echo fool").finish(), "kind");
    assert_eq!(call(&host, "w", "echo friend").finish().ok(), "");

    let through_gateway = judge.url().replace("127.0.0.1", "192.0.0.1");
    host.run_line(&format!("exec w -- wget -qO- {through_gateway}")).exited(1);
    assert_eq!(latest(&host, "w", "egress.deny")["payload"]["rule"], "isolated");
    assert_eq!(judge.requests().len(), 2);

    Process::gateway_of(&host, "w").kill();
    call(&host, "w", "ls").finish().exited(2);
}

#[test]
fn a_fork_and_a_restored_workspace_keep_the_rules_and_a_halt_cancels_a_consent() {
    let host = Host::new();
    create(&host, RULES, "--network isolated").ok();
    host.ok(&["start", "w"]);
    host.run_line("snapshot create w --tag t").ok();
    let held = Live::spawn(&mut call(&host, "w", "git push"));
    only_id(&host);
    host.ok(&["halt", "w"]);
    assert_ne!(held.finish().code, Some(0));
    assert_eq!(latest(&host, "w", "consent.cancelled")["payload"]["operator"], Value::Null);

    host.run_line("create fork --from-snapshot w:t").ok();
    for (name, flags) in [("fork", ""), ("w", "--from-snapshot t")] {
        host.run_line(&format!("start {name} {flags}")).ok();
        assert_denied(call(&host, name, "rm reports/q.csv").finish(), "keep");
        assert_eq!(latest(&host, name, "rule.matched")["workspace"], name);
    }
}

#[test]
fn rules_are_checked_at_creation_and_kept() {
    let host = Host::new();
    let semantic = [RULES, SEMANTIC_RULE].concat();
    for (rules, flags, complaint) in [
        ("rules: [{id: a}]", "", "rules.yaml"),
        (&semantic, "--dry-run", "the rule kind is semantic"),
        (&semantic, "", "the rule kind is semantic"),
    ] {
        let refusal = create(&host, rules, flags);
        assert!(refusal.code != Some(0) && refusal.stderr.contains(complaint), "{refusal:?}");
    }
    let idle = host.run_line(&format!("create w --image {BUSYBOX} --judge http://127.0.0.1:1"));
    assert!(idle.stderr.contains("give --rules"), "{idle:?}");
    assert!(!host.folder_of("w").exists());

    let project = host.scratch().join("project");
    fs::create_dir(&project).unwrap();
    fs::write(project.join("own.yaml"), format!("\u{feff}{}", semantic.replace('\n', "\r\n")))
        .unwrap();
    let spec = format!(
        "image: {BUSYBOX}\nrules: own.yaml\njudge: {{url: 'http://127.0.0.1:1/v1', timeout: 5}}"
    );
    fs::write(project.join("spec.yaml"), spec).unwrap();
    let shown =
        host.run_line("--json create w --file project/spec.yaml --dry-run").json()["rules"].take();
    assert_eq!(
        (&shown["count"], &shown["judge"]["url"]),
        (&json!(5), &json!("http://127.0.0.1:1/v1"))
    );
    host.run_line("create w --file project/spec.yaml").ok();
    fs::remove_dir_all(project).unwrap();
    host.run_line("clone w copy").ok();
    assert_eq!(host.json(&["status", "copy"])["rules"], shown);
    assert!(
        host.ok(&["--output", "text", "status", "copy"])
            .contains(shown["digest"].as_str().unwrap())
    );
}

/// This runner only echoes, which is no verdict.
#[test]
fn the_paired_runner_is_the_judge_and_its_nonsense_denies() {
    let host = Host::new();
    fs::write(host.scratch().join("tiny.gguf"), "GGUF").unwrap();
    fs::write(host.scratch().join("rules.yaml"), [RULES, SEMANTIC_RULE].concat()).unwrap();
    let line =
        format!("create w --image {BUSYBOX} --memory 256 --network isolated --rules rules.yaml");
    let model = ["--model", "tiny.gguf", super::models::RUNNER];
    host.ok(&line.split(' ').chain(model).collect::<Vec<_>>());
    host.ok(&["start", "w"]);
    call(&host, "w", "echo friend").finish().exited(2);
    let check = latest(&host, "w", "evaluation.created")["payload"].take();
    assert!(check["error_code"] == "invalid_answer" && check["model"].is_string(), "{check}");
}
