//! `hook` on a plain host: whatever goes wrong, no tool runs and no agent is trapped.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::Child;
use std::sync::mpsc;

use microagent_journal::MAX_JOURNAL_BYTES;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::judge::{Reply, ScriptedJudge};
use crate::support::{Finish, Finished, Host, patience, spawn_fed};

const HOOK: [&str; 3] = ["hook", "--harness", "claude-code"];
const STOP: &str = r#"{"hook_event_name": "Stop", "session_id": "s"}"#;

fn of_tool(event: &str, session: usize, id: usize) -> String {
    let hook = json!({
        "hook_event_name": event, "session_id": session.to_string(), "cwd": "/work",
        "tool_name": "Bash", "tool_input": {"command": "rm ~/notes"}, "tool_use_id": id.to_string(),
    });
    hook.to_string()
}

fn call() -> String {
    of_tool("PreToolUse", 0, 0)
}

/// Its standard input stays open until it is waited for.
fn begin(host: &Host, arguments: &[&str], input: &str) -> Child {
    spawn_fed(&mut host.command(arguments), input)
}

fn send(host: &Host, flags: &[&str], input: &str) -> Finished {
    begin(host, &[&HOOK, flags].concat(), input).finish()
}

fn local(host: &Host, name: &str) -> PathBuf {
    host.state_dir.join("installations/local").join(name)
}

fn records(host: &Host) -> Vec<Value> {
    let path = local(host, "journal.jsonl");
    let verified = microagent_journal::verify(File::open(&path).unwrap()).unwrap();
    let text = fs::read_to_string(path).unwrap();
    let records: Vec<_> = text.lines().filter_map(|it| serde_json::from_str(it).ok()).collect();
    assert_eq!((verified.fault, verified.records), (None, records.len() as u64));
    records
}

fn write_rule(host: &Host, rule: &str) {
    let rules = format!("rules: [{{id: the-rule, title: T, severity: low, {rule}}}]");
    fs::write(host.scratch().join("rules.yaml"), rules).unwrap();
}

#[track_caller]
fn assert_denied(finished: Finished, why: &str) {
    let finished = finished.exited(2);
    assert!(finished.stderr.contains(why), "{finished:?}");
}

/// A call is denied and a `Stop` is not, and both say why.
#[track_caller]
fn assert_fails_safely(run: impl Fn(&str) -> Finished, why: &str) {
    assert_denied(run(&call()), why);
    let stop = run(STOP).exited(0).json();
    assert_eq!(stop.as_object().unwrap().len(), 1);
    assert!(stop["systemMessage"].as_str().unwrap().contains(why), "{stop}");
}

#[test]
fn an_edit_of_the_rules_counts_from_the_next_call() {
    let host = Host::new().with_variable("HOME", "/home/ada");
    let ask = || send(&host, &["--rules", "rules.yaml"], &call());
    assert_eq!(send(&host, &[], &call()).ok(), "");
    assert_denied(ask(), "rules.yaml");
    write_rule(&host, "action: warn, match: {path: /home/ada/notes}");
    for _parsed_and_then_kept in 0..2 {
        let warned = ask().exited(0).json();
        assert_eq!(warned["systemMessage"], "microagent: Matched pattern rules: the-rule");
    }
    for entry in fs::read_dir(local(&host, "parsed-rules")).unwrap() {
        fs::write(entry.unwrap().path(), "{").unwrap();
    }
    assert!(ask().ok().contains("additionalContext"));
    write_rule(&host, "action: quarantine, match: {command: rm}");
    assert_eq!(ask().exited(0).json()["hookSpecificOutput"]["permissionDecision"], "deny");
    write_rule(&host, "action: blok, match: {command: rm}");
    assert_denied(ask(), "blok");
    assert_eq!(send(&host, &["--rules", "rules.yaml"], STOP).ok(), "");
}

#[test]
fn a_bad_command_line_or_state_folder_denies() {
    let host = Host::new();
    fs::write(host.scratch().join("file"), "").unwrap();
    for (arguments, why) in [
        ("hook", "--harness"),
        ("hook --harness cursor", "cursor"),
        ("--model m hook --harness codex", "--model"),
        ("--json hook --harness codex --rulez r", "--rulez"),
        ("hook --harness codex --judge-model m", "no judge"),
        ("hook --harness codex --state-dir file/state", "cannot write to"),
    ] {
        let arguments: Vec<_> = arguments.split(' ').collect();
        assert_fails_safely(|input| begin(&host, &arguments, input).finish(), why);
    }
    let host = host.with_variable("MICROAGENT_TIME_SCALE", "slow");
    assert_fails_safely(|input| send(&host, &[], input), "MICROAGENT_TIME_SCALE");
}

#[test]
fn a_rejected_hook_is_found_by_the_id_in_its_warning() {
    let host = Host::new();
    let rejected = send(&host, &[], "not JSON").exited(2);
    let id =
        rejected.stderr.split("microagent trace ").nth(1).unwrap().trim_end_matches(['`', '\n']);
    assert!(host.ok(&["trace", id]).contains("cli.hook_transport"));
    let records = records(&host);
    assert_eq!((records.len(), &records[0]["payload"]["raw"]), (2, &json!("not JSON")));

    let huge = "\u{1}".repeat(9 << 20);
    assert_denied(send(&host, &[], &huge), "microagent trace");
    let padded = call().replace("notes", &"a".repeat(9 << 20));
    let padded = padded.replacen('{', r#"{"hook_event_name": "PreToolUse","#, 1);
    assert_denied(send(&host, &[], &padded), "split it");
    assert_eq!(send(&host, &[], &padded.replace("PreToolUse", "Stop")).ok(), "");
}

#[test]
fn a_journal_that_cannot_be_written_denies_and_a_torn_one_is_mended() {
    let host = Host::new();
    let journal = local(&host, "journal.jsonl");
    let limited = |input: &str| {
        host.bash(&format!("ulimit -f 1; echo '{input}' | microagent {}", HOOK.join(" ")))
    };
    send(&host, &[], &call()).ok();
    assert_fails_safely(limited, "cannot be recorded");

    let mut file = File::options().append(true).open(&journal).unwrap();
    file.write_all(br#"{"version":1,"#).unwrap();
    send(&host, &[], &call()).ok();
    assert_eq!(records(&host)[3]["type"], "marker.torn_tail");

    file.write_all(b"damage\n").unwrap();
    assert_fails_safely(|input| send(&host, &[], input), "move the file away");
    fs::rename(&journal, host.scratch().join("damaged")).unwrap();
    send(&host, &[], &call()).ok();
    assert_eq!(records(&host).len(), 3);
}

#[test]
fn a_full_journal_moves_to_the_history() {
    let host = Host::new();
    send(&host, &[], &call()).ok();
    let journal = File::options().write(true).open(local(&host, "journal.jsonl")).unwrap();
    let written = journal.metadata().unwrap().len();
    journal.set_len(MAX_JOURNAL_BYTES).unwrap();
    send(&host, &[], &call()).ok();
    journal.set_len(written).unwrap();
    assert_eq!(records(&host).len(), 3);
    let verdicts = || {
        let page = host.json(&["events", "--workspace", "local", "--type", "verdict"]);
        page["events"].as_array().unwrap().len()
    };
    assert_eq!(verdicts(), 2);
    host.ok(&["delete", "local", "--purge", "--yes"]);
    assert_eq!(verdicts(), 1);
}

#[test]
fn a_stuck_lock_and_an_input_that_never_ends_deny() {
    let [locked, waiting] = [Host::new(), Host::new()];
    send(&locked, &[], STOP).ok();
    let lock = File::open(local(&locked, "lock")).unwrap();
    lock.lock().unwrap();
    let mut stuck = begin(&locked, &HOOK, &call());
    drop(stuck.stdin.take());
    let [mut call, mut stop] = [&call(), STOP].map(|input| begin(&waiting, &HOOK, input));
    let _open = [call.stdin.take(), stop.stdin.take()];
    assert_denied(call.finish(), "did not end");
    assert!(stop.finish().ok().contains("did not end"));
    assert_denied(stuck.finish(), "another process has held");
}

#[test]
fn a_hook_that_is_signalled_or_cannot_print_denies() {
    let host = Host::new();
    let (asked, questions) = mpsc::channel();
    let judge = ScriptedJudge::start(move |_| {
        asked.send(()).unwrap();
        Reply::Silence
    });
    write_rule(&host, "action: block, semantic: {description: D}");
    let (url, hook) = (judge.url(), [&HOOK[..], &["--rules", "rules.yaml"]].concat());
    for (signal, why) in
        [(Signal::SIGTERM, "interrupted"), (Signal::SIGALRM, "in time"), (Signal::SIGABRT, "")]
    {
        let mut child = begin(&host, &[&hook[..], &["--judge", &url]].concat(), &call());
        drop(child.stdin.take());
        questions.recv_timeout(patience()).unwrap();
        kill(Pid::from_raw(child.id().cast_signed()), signal).unwrap();
        assert_denied(child.finish(), why);
    }
    assert_denied(begin(&host, &hook, &call()).finish(), "no_judge");

    write_rule(&host, "action: block, match: {command: rm}");
    let script = format!("echo '{}' | microagent {} >/dev/full", call(), hook.join(" "));
    assert_denied(host.bash(&script), "cannot answer");
}

#[test]
fn hooks_that_run_at_once_make_one_chain_and_lose_no_link() {
    let host = Host::new();
    for event in ["PreToolUse", "PostToolUse"] {
        let mut hooks: Vec<_> =
            (0..32).map(|id| begin(&host, &HOOK, &of_tool(event, id % 2, id))).collect();
        hooks.iter_mut().for_each(|hook| drop(hook.stdin.take()));
        hooks.into_iter().for_each(|hook| assert_eq!(hook.finish().ok(), ""));
    }
    let records = records(&host);
    let of = |kind: &'static str| records.iter().filter(move |it| it["type"] == kind);
    let requests: HashMap<_, _> =
        of("agent.tool_requested").map(|it| (&it["payload"]["tool_use_id"], &it["id"])).collect();
    let returns = of("agent.tool_returned").map(|it| &it["payload"]);
    let links: HashMap<_, _> =
        returns.map(|it| (&it["tool_use_id"], &it["requested_event_id"])).collect();
    assert_eq!((requests.len(), requests), (32, links));
}

#[test]
fn only_the_latest_sessions_are_remembered() {
    let host = Host::new();
    let sessions = local(&host, "sessions");
    fs::create_dir_all(&sessions).unwrap();
    (0..300).for_each(|name| fs::write(sessions.join(name.to_string()), "").unwrap());
    send(&host, &[], &call()).ok();
    assert_eq!(fs::read_dir(sessions).unwrap().count(), 256);
    send(&host, &[], &of_tool("PostToolUse", 0, 0)).ok();
    let records = records(&host);
    assert_eq!(records[4]["payload"]["requested_event_id"], records[1]["id"]);
}
