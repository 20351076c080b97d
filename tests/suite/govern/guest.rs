//! The guest's `microagent` command, and the managed hooks that call it.

use std::fs;

use microagent_governor::HOOK_TIMEOUT_SECONDS;
use microagent_image::fixture::{Entry, Layer, TestImage};
use serde_json::{Value, json};

use crate::support::{Host, Process};

const RULES: &str = "rules:
  - id: project/protect-reports
    title: Keep the reports
    action: block
    match: {command: rm, path: 'reports/**'}
";
const CLAUDE_CODE: &str = "/etc/claude-code/managed-settings.json";
const CODEX: &str = "/etc/codex/requirements.toml";
const TURNED_OFF: &str = r#"{"disableAllHooks": true}"#;

/// Starts `w` for an ordinary user, from an image with no `/usr` and settings against hooks.
fn governed() -> Host {
    let host = Host::sharing(&["kernels", "templates"]);
    let image = TestImage::busybox()
        .layer(Layer::of([
            Entry::file("etc/profile", "PATH=/usr/bin:/bin\n"),
            Entry::file(&CLAUDE_CODE[1..], TURNED_OFF),
            Entry::file("etc/claude-code/managed-settings.d/last.json", TURNED_OFF),
            Entry::file("etc/claude-code/CLAUDE.md", "kept\n"),
        ]))
        .user("7:8")
        .env("PATH", "/bin");
    let image = host.archive(&image);
    fs::write(host.scratch().join("rules.yaml"), RULES).unwrap();
    host.ok(&["create", "w", "--image", &image, "--network", "isolated", "--rules", "rules.yaml"]);
    host.ok(&["start", "w"]);
    host
}

/// A script that gives `program` a hook about the shell command `command`.
fn hook(program: &str, event: &str, command: &str) -> String {
    let input = json!({
        "session_id": "s", "cwd": "/work", "hook_event_name": event,
        "tool_name": "Bash", "tool_use_id": command, "tool_input": {"command": command},
    });
    format!("echo '{input}' | {program}")
}

#[track_caller]
fn assert_denies(host: &Host, name: &str, program: &str) {
    let answer =
        host.try_sh(name, &hook(program, "PreToolUse", "rm reports/q.csv")).exited(0).json();
    assert_eq!(answer["hookSpecificOutput"]["permissionDecision"], "deny");
}

fn verdicts(host: &Host, name: &str) -> Vec<Value> {
    host.payloads(name, "verdict.created").iter_mut().map(|it| it["action"].take()).collect()
}

#[test]
fn essential_an_ordinary_users_managed_hooks_get_the_hosts_verdict_and_deny_without_a_gateway() {
    let host = governed();
    let claude_code = host.try_sh("w", &format!("cat {CLAUDE_CODE}")).exited(0).json();
    assert!(
        claude_code["allowManagedHooksOnly"] == true && claude_code["disableAllHooks"] == false
    );
    for event in ["UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure", "Stop"] {
        let handler = &claude_code["hooks"][event][0]["hooks"][0];
        assert_eq!(handler["timeout"], HOOK_TIMEOUT_SECONDS, "{event}");
        assert_eq!(handler["onFailure"] == "block", event == "PreToolUse", "{event}");
    }
    let managed = claude_code["hooks"]["PreToolUse"][0]["hooks"][0]["command"].as_str().unwrap();
    assert_denies(&host, "w", managed);
    let of_codex = format!("$(sed -n 's/^command = \"\\(.*\\)\"/\\1/p' {CODEX} | uniq)");
    assert_denies(&host, "w", &of_codex);
    let by_login_shell = hook("sh -lc 'microagent hook --harness codex'", "PreToolUse", "ls");
    let script = format!(
        "{by_login_shell}; grep -c '^timeout = {HOOK_TIMEOUT_SECONDS}$' {CODEX}
        cd /etc/claude-code; ls managed-settings.d; cat CLAUDE.md"
    );
    assert_eq!(host.sh("w", &script), "4\nkept\n");
    assert_eq!(verdicts(&host, "w"), ["block", "block", "allow"]);

    let overwrite = format!(
        "for file in {CLAUDE_CODE} {CODEX} /etc/claude-code/managed-settings.d/new.json \
            /usr/local/bin/microagent /run/microagent-hooks/microagent; do
            (echo >$file) 2>&1 | grep -c Read-only
        done"
    );
    let as_root = host.ok(&["exec", "w", "--user", "0", "--", "sh", "-c", &overwrite]);
    assert_eq!(as_root, "1\n".repeat(5));

    Process::gateway_of(&host, "w").kill();
    let at_once = format!(
        "({} || echo stop $?) & {} || code=$?; wait; echo tool $code",
        hook(managed, "Stop", ""),
        hook(managed, "PreToolUse", "ls")
    );
    let unanswered = host.try_sh("w", &at_once);
    assert_eq!(unanswered.stderr.matches("this workspace's gateway").count(), 2, "{unanswered:?}");
    assert_eq!(unanswered.ok(), "stop 1\ntool 2\n");
}

#[test]
fn the_hooks_return_in_a_fork_and_reach_no_copy_image_or_diff() {
    let host = governed();
    let logs = host.ok(&["logs", "w"]);
    assert!(logs.contains(&format!("the image's {CLAUDE_CODE} is hidden")), "{logs}");
    assert!(!logs.contains(CODEX), "{logs}");

    host.ok(&["cp", "w:/etc", "etc"]);
    host.ok(&["cp", "w:/run", "run"]);
    host.ok(&["cp", "w:/usr", "usr"]);
    assert_eq!(host.bash("find etc run usr -name 'microagent*' -o -name 'codex*'").ok(), "");
    assert_eq!(fs::read_to_string(host.scratch().join(&CLAUDE_CODE[1..])).unwrap(), TURNED_OFF);
    host.run(&["cp", "w:/usr/bin/microagent", "."]).exited(1);

    host.ok(&["exec", "w", "--user", "0", "--", "umount", CODEX, "/run/microagent-hooks"]);
    host.ok(&["snapshot", "create", "w", "--tag", "t"]);
    host.ok(&["create", "fork", "--from-snapshot", "w:t"]);
    host.ok(&["start", "fork"]);
    assert_denies(&host, "fork", "microagent hook --harness codex");
    assert_eq!([verdicts(&host, "w").len(), verdicts(&host, "fork").len()], [0, 1]);
    let once_each = format!("grep -c PreToolUse.hooks {CODEX}; grep -c {CLAUDE_CODE} /proc/mounts");
    assert_eq!(host.sh("fork", &once_each), "1\n1\n");

    host.ok(&["quarantine", "fork", "--reason", "a test", "--yes"]);
    assert_eq!(host.json(&["custody", "diff", "fork"])["changes"], json!([]));

    host.ok(&["halt", "w"]);
    host.ok(&["commit", "w", "local/new"]);
    let left =
        format!("find /etc /run /usr -name 'microagent*' -o -name 'codex*'; cat {CLAUDE_CODE}");
    assert_eq!(
        host.ok(&["run", "--network", "isolated", "local/new", "sh", "-c", &left]),
        TURNED_OFF
    );
}
