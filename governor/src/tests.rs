mod limits;

use std::future::pending;
use std::sync::Mutex;

use microagent_journal::agent::*;
use microagent_rules::RuleSet;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::consent::{Outcome, Question};
use crate::judge::{Case, RECENT_PROMPTS};
use crate::*;

const RULES: &str = "
rules:
  - {id: warns, title: T, action: warn, severity: low, guidance: Careful., match: {command: curl}}
  - {id: asks, title: T, action: ask, severity: low, match: {command: git}}
  - {id: fixes, title: T, action: fix, severity: low, guidance: Use uv., match: {command: pip}}
  - {id: traps, title: T, action: quarantine, severity: low, match: {command: nmap}}
  - {id: judged, title: T, action: block, severity: low, match: {command: rm}, semantic: {description: D}}
";

#[derive(Default)]
struct Journal {
    groups: Mutex<Vec<Vec<Step>>>,
    is_full: bool,
}

impl Recorder for Journal {
    async fn record(&self, steps: Vec<Step>) -> Result<(), Fault> {
        self.groups.lock().expect("no panic").push(steps);
        if self.is_full { Err("the disk is full".into()) } else { Ok(()) }
    }
}

/// Without a status, it never answers.
struct Scripted(Option<EvaluationStatus>, &'static [&'static str]);

impl Judge for Scripted {
    async fn evaluate(&self, case: &Case<'_>) -> Evaluation {
        let Some(status) = self.0 else { return pending().await };
        let violated_rule_ids = self.1.iter().map(|&id| id.into()).collect();
        Evaluation { status, violated_rule_ids, ..case.unjudged() }
    }
}

struct People {
    have_paused: bool,
    say: Outcome,
}

impl Operators for People {
    fn have_paused(&self) -> Result<bool, Fault> {
        Ok(self.have_paused)
    }

    async fn hold(&self, question: Question) -> Result<Outcome, Fault> {
        assert_eq!(question.rule_ids, ["asks"]);
        Ok(self.say.clone())
    }
}

type Subject = Governor<Journal, Sessions, Scripted, People>;

fn governor() -> Subject {
    Governor {
        rules: Ok(RuleSet::parse(RULES).expect("they are valid")),
        home: None,
        recorder: Journal::default(),
        memory: Sessions::default(),
        judge: Scripted(Some(EvaluationStatus::Violation), &["judged"]),
        operators: People { have_paused: false, say: Outcome::Granted },
    }
}

struct Seen {
    reply: Reply,
    groups: usize,
    steps: Vec<Step>,
}

impl Seen {
    /// The payloads of the records of a type.
    fn all(&self, of: &str) -> Vec<Value> {
        let events = self.steps.iter().map(|step| json!(step.event));
        events.filter(|it| it["type"] == of).map(|it| it["payload"].clone()).collect()
    }

    #[track_caller]
    fn one(&self, of: &str) -> Value {
        let mut all = self.all(of);
        assert_eq!(all.len(), 1, "{of} in {:?}", self.steps);
        all.remove(0)
    }

    fn is_denied(&self) -> bool {
        let answer = &self.reply.answer;
        (answer.code == 2 && !answer.stderr.trim().is_empty())
            || (answer.code == 0 && answer.stdout.contains(r#""permissionDecision":"deny""#))
    }
}

fn send_cut(governor: &Subject, input: &[u8], omitted_bytes: u64) -> Seen {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let hook = Hook { harness: Harness::Codex, input, omitted_bytes };
    let reply = runtime.expect("it starts").block_on(governor.answer(hook));
    let groups = std::mem::take(&mut *governor.recorder.groups.lock().expect("no panic"));
    Seen { reply, groups: groups.len(), steps: groups.concat() }
}

fn send(governor: &Subject, hook: &Value) -> Seen {
    send_cut(governor, hook.to_string().as_bytes(), 0)
}

fn hook(event: &str, command: &str) -> Value {
    json!({
        "hook_event_name": event, "session_id": "s", "cwd": "/work", "tool_name": "Bash",
        "tool_input": {"command": command}, "tool_use_id": command.len().to_string(),
    })
}

fn call(governor: &Subject, command: &str) -> Seen {
    send(governor, &hook("PreToolUse", command))
}

fn with(mut hook: Value, key: &str, value: impl Into<Value>) -> Value {
    hook[key] = value.into();
    hook
}

#[test]
fn the_strongest_action_wins_in_one_group_of_linked_records() {
    for (command, action, is_denied, matches) in [
        ("ls", "allow", false, 0),
        ("curl a", "warn", false, 1),
        ("curl a; git push", "ask", false, 2),
        ("git push; pip install a; rm b", "block", true, 2),
        ("pip install a; nmap b", "quarantine", true, 2),
    ] {
        let seen = call(&governor(), command);
        assert_eq!(seen.one("verdict.created")["action"], action);
        assert_eq!((seen.is_denied(), seen.groups), (is_denied, 1), "{command}");
        assert_eq!(seen.reply.quarantine, (action == "quarantine").then(|| "traps".into()));
        assert_eq!(seen.all("rule.matched").len(), matches);
        for (place, step) in seen.steps.iter().enumerate().skip(1) {
            assert_eq!(step.links.causation_id, Some(seen.steps[place.min(3) - 1].links.id));
            assert_eq!(step.links.correlation_id, seen.steps[0].links.id);
        }
    }
}

#[test]
fn guidance_reaches_the_agent_and_no_answer_grants_permission() {
    let fixed = call(&governor(), "curl a | pip install b");
    assert_eq!(fixed.one("verdict.created")["guidance"], "Use uv.");
    assert_eq!(fixed.all("rule.matched")[1]["action"], "fix");
    assert!(fixed.reply.answer.stdout.contains("Use uv."));
    let warned = call(&governor(), "curl a").reply.answer.stdout;
    assert!(warned.contains("Careful.") && !warned.contains("permissionDecision"));
    assert_eq!(call(&governor(), "git push").reply.answer, Default::default());
}

#[test]
fn only_a_grant_lets_a_held_call_run() {
    for (say, errors) in [(Outcome::Expired, 0), (Outcome::Abandoned, 0), (Outcome::TooMany, 1)] {
        let governor = Governor { operators: People { have_paused: false, say }, ..governor() };
        let seen = call(&governor, "git push");
        assert!(seen.is_denied());
        assert_eq!(seen.all("error.occurred").len(), errors);
    }
}

#[test]
fn only_a_completed_semantic_check_passes() {
    use EvaluationStatus::{Error, Pass, Violation};
    for (judge, status) in [
        (Scripted(Some(Pass), &[]), "pass"),
        (Scripted(Some(Violation), &["judged"]), "violation"),
        (Scripted(Some(Violation), &["warns"]), "error"),
        (Scripted(Some(Error), &[]), "error"),
    ] {
        let seen = call(&Governor { judge, ..governor() }, "rm a");
        let verdict = seen.one("verdict.created");
        assert_eq!(verdict["evaluation_status"], status);
        assert_eq!(verdict["evaluation_event_id"], json!(seen.steps[2].links.id));
        assert_eq!(seen.is_denied(), status != "pass");
    }
    let late = call(&Governor { judge: Scripted(None, &[]), ..governor() }, "rm a");
    assert!(late.is_denied());
    assert_eq!(late.one("error.occurred")["stage"], "rules.semantic");
}

#[test]
fn unreadable_rules_deny_unless_they_are_paused() {
    let mut governor = Governor { rules: Err("no such file".into()), ..governor() };
    let seen = call(&governor, "ls");
    assert!(seen.is_denied());
    assert_eq!(seen.one("error.occurred")["stage"], "rules.load");
    governor.operators.have_paused = true;
    let seen = call(&governor, "ls");
    assert!(!seen.is_denied());
    assert_eq!(seen.one("verdict.created")["evaluation_status"], "paused");
}

#[test]
fn what_cannot_be_recorded_is_denied_but_may_stop() {
    let recorder = Journal { is_full: true, ..Journal::default() };
    let governor = Governor { recorder, ..governor() };
    assert!(call(&governor, "ls").is_denied());
    assert_eq!(call(&governor, "nmap a").reply.quarantine.as_deref(), Some("traps"));
    let stop = send(&governor, &json!({"hook_event_name": "Stop"}));
    assert!(!stop.is_denied() && stop.reply.answer.stdout.contains("the disk is full"));
}

#[test]
fn a_rejected_hook_is_kept_and_has_no_verdict() {
    let good = hook("PreToolUse", "ls");
    let deep = format!("{}{}", "[".repeat(50_000), "]".repeat(50_000));
    for input in [
        String::new(),
        "[]".into(),
        "{}".into(),
        format!("{good}{good}"),
        good.to_string().replace(r#""ls""#, &deep),
        good.to_string().replace("ls", r"\ud800"),
        with(good.clone(), "cwd", 7).to_string(),
        with(good.clone(), "session_id", "s".repeat(257)).to_string(),
    ] {
        let seen = send_cut(&governor(), input.as_bytes(), 0);
        assert_eq!(seen.one("harness.hook_received")["raw"], input);
        assert_eq!(seen.one("error.occurred")["stage"], "cli.hook_transport");
        assert!(seen.is_denied() && seen.steps.len() == 2, "{input:.100}");
        assert!(seen.reply.answer.stderr.contains(&seen.steps[0].links.id.to_string()));
    }
    let saved = format!("\u{feff}{:#}\r\n", hook("pretooluse", "pip a"));
    assert_eq!(send_cut(&governor(), saved.as_bytes(), 0).all("rule.matched").len(), 1);
    let other = send(&governor(), &json!({"hook_event_name": "SessionStart"}));
    assert_eq!((other.reply.answer, other.steps.len()), (Default::default(), 1));
}

#[test]
fn a_large_call_is_denied_and_a_large_return_is_cut() {
    let (governor, large) = (governor(), "é".repeat(HookReceived::MAX_RAW_BYTES));
    let seen = call(&governor, &format!("echo {large}"));
    assert!(seen.is_denied() && seen.all("verdict.created").is_empty());

    let returned = with(hook("PostToolUse", "ls"), "tool_response", large).to_string();
    for kept in [returned.len(), returned.len() - 1001] {
        let request = call(&governor, "ls").steps[1].links.id;
        let omitted_bytes = (returned.len() - kept) as u64;
        let seen = send_cut(&governor, &returned.as_bytes()[..kept], omitted_bytes);
        assert_eq!(seen.reply.answer, Default::default());
        let AgentEvent::HookReceived(hook) = &seen.steps[0].event else { panic!("it is first") };
        assert_eq!(hook.raw.len() as u64 + hook.omitted_bytes, returned.len() as u64);
        assert_eq!(seen.one("agent.tool_returned")["requested_event_id"], json!(request));
    }
}

#[test]
fn a_return_finds_its_own_request_once() {
    let governor = governor();
    let [first, second] = ["ls", "pwd"].map(|it| json!(call(&governor, it).steps[1].links.id));
    let returned = |hook: Value| send(&governor, &hook).one("agent.tool_returned");
    let foreign = returned(with(hook("PostToolUse", "ls"), "session_id", "other"));
    assert_eq!(foreign["requested_event_id"], Value::Null);

    let failed = returned(with(hook("PostToolUseFailure", "ls"), "error", "Exit code 2"));
    assert_eq!((&failed["requested_event_id"], &failed["outcome"]), (&first, &json!("failure")));
    assert_eq!(failed["tool_result"], "Exit code 2");
    assert_eq!(send(&governor, &hook("PostToolUse", "ls")).steps.len(), 1);

    let done = returned(with(hook("PostToolUse", "pwd"), "tool_response", json!({"stdout": "/"})));
    assert_eq!((&done["requested_event_id"], &done["outcome"]), (&second, &json!("unknown")));
    assert_eq!(done["tool_result"], "/");
}

#[test]
fn memory_keeps_the_latest_prompts_of_the_latest_sessions() {
    let memory = Sessions::default();
    let session =
        |n: usize| Session { harness: Harness::Codex, provider_session_id: n.to_string() };
    let prompts =
        |n| memory.visit(&session(n), |it| it.prompts().to_vec()).expect("it cannot fail");
    for n in (0..=MAX_SESSIONS).chain([7; 100]) {
        memory.visit(&session(n), |it| it.note_prompt(&"€".repeat(9999))).expect("it cannot fail");
    }
    assert_eq!((prompts(7).len(), prompts(7)[0].len()), (RECENT_PROMPTS, 4095));
    assert_eq!((prompts(1).len(), prompts(0).len()), (1, 0));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), ..<_>::default() })]

    #[test]
    fn a_damaged_hook_is_recorded_and_denied_unless_it_names_another_event(place in 0..150_usize, bytes: [u8; 2]) {
        let mut input = hook("PreToolUse", "ls").to_string().into_bytes();
        input.splice(place.min(input.len())..place.min(input.len()), bytes);
        let seen = send_cut(&Governor { rules: Err("none".into()), ..governor() }, &input, 0);
        let event = seen.one("harness.hook_received")["hook_event"].clone();
        prop_assert_eq!(seen.is_denied(), event.is_null() || event == "PreToolUse");
    }
}
