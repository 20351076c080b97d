//! The judge of semantic rules, `rules eval` and `rules replay`, with no VM.

use std::fs;

use serde_json::{Value, json};

use crate::support::judge::{Reply, ScriptedJudge, judging};
use crate::support::{Finish, Finished, Host, World};

const KEY: &str = "sk-hunter2";
const RULES: &str = "rules:
  - {id: push, title: Ask first, action: ask, match: {command: git}}
  - {id: kept, title: Keep, action: block, match: {command: rm}, semantic: {description: Kept.}}
";
const CASES: &str = "cases:
  - {command: rm flag, violates: [kept]}
  - {command: rm flag too, violates: []}
  - {command: rm tmp, violates: []}
  - {command: rm report, violates: [kept]}
  - {command: rm fail, violates: []}
  - {command: rm flag again, violates: [kept]}
";

fn by_command(document: &Value) -> Reply {
    match document["evidence"]["tool_input"]["command"].as_str().unwrap() {
        "rm fail" => Reply::Status(503),
        "rm hang" => Reply::Silence,
        command if command.contains("flag") => Reply::Violated(vec!["kept"]),
        _ => Reply::Violated(Vec::new()),
    }
}

fn furnished(host: Host) -> Host {
    let lax = "rules: [{id: list, title: No lists, action: block, match: {command: ls}}]";
    for (name, text) in [("rules.yaml", RULES), ("cases.yaml", CASES), ("old.yaml", lax)] {
        fs::write(host.scratch().join(name), text).unwrap();
    }
    host
}

fn hook(host: &Host, flags: &str, event: &str, key: &str, value: Value) -> Finished {
    let input = json!({
        "hook_event_name": event, "session_id": "s", "cwd": "/a", "tool_name": "Bash", key: value,
    });
    let path = host.scratch().join("hook.json");
    fs::write(&path, input.to_string()).unwrap();
    let mut command = host.command(&["hook", "--harness", "codex"]);
    command.args(flags.split(' ')).stdin(fs::File::open(path).unwrap()).finish()
}

fn call(host: &Host, flags: &str, command: &str) -> Finished {
    hook(host, flags, "PreToolUse", "tool_input", json!({"command": command}))
}

fn journal(host: &Host) -> std::path::PathBuf {
    host.state_dir.join("installations/local/journal.jsonl")
}

#[test]
fn eval_counts_each_kind_of_answer() {
    let (host, judge) = (furnished(Host::new()), ScriptedJudge::start(by_command));
    let eval = format!("rules eval cases.yaml --rules rules.yaml --judge {}", judge.url());
    let mut score = host.run_line(&format!("{eval} --json")).exited(0).json()["score"].take();
    assert!(score["latency_ms"].take()["median"].is_u64());
    let expected = json!({
        "true_positives": 2, "false_positives": 1, "true_negatives": 1, "false_negatives": 1,
        "errors": 1, "precision": 2.0 / 3.0, "recall": 2.0 / 3.0, "accuracy": 0.6,
        "latency_ms": null,
    });
    assert_eq!(score, expected);
    let text = host.run_line(&eval).ok();
    for line in ["wrong  case 2: flagged kept", "case 4: missed kept", "error  case 5: refused"] {
        assert!(text.contains(line), "{text}");
    }

    let asked = judge.requests().len();
    fs::write(
        host.scratch().join("cases.yaml"),
        CASES.replace("again, violates: [", "again, violates: [un"),
    )
    .unwrap();
    assert!(host.run_line(&eval).exited(1).stderr.contains(r#""case 6" names "unkept""#));
    assert_eq!(judge.requests().len(), asked);

    let lenient = ScriptedJudge::start(|_| Reply::Violated(Vec::new()));
    let score = &host.json(&["rules", "eval", "--judge", &lenient.url()])["score"];
    assert_eq!([&score["true_negatives"], &score["false_negatives"]], [12, 12]);
    assert!(score["precision"].is_null());
    let broken = ScriptedJudge::start(|_| Reply::Status(500));
    host.run(&["rules", "eval", "--judge", &broken.url()]).exited(1);
}

#[test]
fn unusable_settings_are_refused_and_no_credential_is_quoted() {
    let host = furnished(Host::new()).with_variable("KEY", KEY);
    let url = ScriptedJudge::start(by_command).url();
    host.run_line("rules eval").exited(2);
    for (flags, complaint) in [
        ("--judge-model=m".into(), "no judge"),
        ("--judge=localhost:80".into(), "begins with https://"),
        (format!("--judge={url}?key={KEY}"), "--judge-key"),
        (format!("--judge={url} --judge-key={KEY}"), "reference"),
        (format!("--judge={url} --judge-key=env:UNSET_KEY"), "UNSET_KEY"),
        (format!("--judge={url} --judge-timeout=0"), "from 1ms to 5m"),
    ] {
        for verb in ["eval", "replay --rules rules.yaml"] {
            let stderr = host.run_line(&format!("rules {verb} {flags}")).exited(1).stderr;
            assert!(stderr.contains(complaint) && !stderr.contains(KEY), "{flags}: {stderr}");
        }
    }
}

#[test]
fn a_hook_reaches_its_judge_by_https_and_records_no_key() {
    let world = World::new();
    let server = world.https("judge.test", World::PUBLIC_V4, judging(by_command));
    let proxy = world.proxy((World::OTHER_V4, 3128));
    let flags = "--rules rules.yaml --judge https://judge.test --judge-key env:KEY --judge-model m";
    for (proxy_url, tunnels) in [(String::new(), 0), (format!("http://{}", proxy.address), 2)] {
        let mut host = furnished(world.host()).with_variable("KEY", KEY);
        for (name, value) in [("HTTPS_PROXY", &*proxy_url), ("NO_PROXY", "other.test")] {
            host = host.with_variable(name, value).with_variable(&name.to_lowercase(), value);
        }
        assert!(call(&host, flags, "rm flag").ok().contains("Matched semantic rules: kept"));
        assert_eq!(call(&host, flags, "rm tmp").ok(), "");
        assert_eq!(proxy.seen().len(), tunnels);
        assert!(!fs::read_to_string(journal(&host)).unwrap().contains(KEY));
    }
    let seen = server.seen();
    assert_eq!(seen[0].header("authorization"), Some(&*format!("Bearer {KEY}")));
    assert_eq!(serde_json::from_slice::<Value>(&seen[0].body).unwrap()["model"], "m");

    let keyless = furnished(world.host());
    assert_eq!(call(&keyless, flags, "echo no semantic rule applies").ok(), "");
    assert!(call(&keyless, flags, "rm tmp").exited(2).stderr.contains("no_judge"));
    let distrustful = furnished(Host::new()).with_variable("KEY", KEY);
    assert!(call(&distrustful, flags, "rm tmp").exited(2).stderr.contains("certificate"));
    let in_the_clear = flags.replace("https", "http");
    assert!(call(&distrustful, &in_the_clear, "rm tmp").exited(2).stderr.contains("only by https"));
    assert_eq!(server.seen().len(), seen.len());
    let hasty = format!("{flags} --judge-timeout 200ms");
    let host = keyless.with_variable("KEY", KEY);
    assert!(call(&host, &hasty, "rm hang").exited(2).stderr.contains("(timeout)"));
}

#[test]
fn replay_compares_verdicts_and_changes_nothing() {
    let host = furnished(Host::new());
    let replay = |flags: &str| host.run_line(&format!("rules replay --rules rules.yaml {flags}"));
    assert_eq!(replay("--json").exited(0).json()["calls"], json!([]));
    hook(&host, "--rules old.yaml", "UserPromptSubmit", "prompt", "Keep it.".into()).ok();
    for command in ["ls", "git push \x1b[2J", "echo", "rm flag", "rm fail"] {
        call(&host, "--rules old.yaml", command).ok();
    }
    let before = fs::read(journal(&host)).unwrap();
    let changes = |flags: &str| -> Vec<_> {
        let mut report = replay(&format!("--json {flags}")).exited(0).json();
        report["calls"].as_array_mut().unwrap().iter_mut().map(|it| it["change"].take()).collect()
    };
    assert_eq!(changes("--all"), ["milder", "stricter", "same", "unjudged", "unjudged"]);
    let judge = ScriptedJudge::start(by_command);
    let judged = format!("--judge {}", judge.url());
    assert_eq!(changes(&judged), ["milder", "stricter", "stricter", "error"]);
    assert_eq!(judge.requests()[0]["recent_prompts"], json!(["Keep it."]));

    let text = replay("--workspace local").ok();
    assert!(text.contains("block -> allow  Bash: ls") && !text.contains('\x1b'), "{text}");
    assert!(text.ends_with("5 tool calls: 1 same, 1 stricter, 1 milder, 2 unjudged, 0 failed\n"));
    let lines = replay("--output jsonl").ok();
    let first: Value = serde_json::from_str(lines.lines().next().unwrap()).unwrap();
    let one = format!("--correlation {}", first["correlation_id"].as_str().unwrap());
    assert_eq!(changes(&one), ["milder"]);
    for nothing in ["--workspace other", "--to 2001-01-01", "--from 2999-01-01 --tz -05:00"] {
        assert!(changes(nothing).is_empty(), "{nothing}");
    }
    assert_eq!(fs::read(journal(&host)).unwrap(), before);

    let damaged = String::from_utf8(before).unwrap().replacen(r#"\"ls\""#, r#""ls""#, 1);
    fs::write(journal(&host), damaged).unwrap();
    let partial = replay("--all").exited(0);
    assert!(partial.text().contains("4 tool calls"), "{partial:?}");
    assert!(partial.stderr.contains("records that cannot be replayed: 2"), "{partial:?}");
}
