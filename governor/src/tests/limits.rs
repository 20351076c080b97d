//! Each limit of a hook, at its value and one past it.

use std::time::Duration;

use super::*;
use crate::consent::HoldTime;

const KIB: usize = 1 << 10;

#[track_caller]
fn assert_limit(limit: usize, refusal: &str, hook_of: impl Fn(usize) -> Value) {
    assert_eq!(send(&governor(), &hook_of(limit)).one("verdict.created")["action"], "allow");
    let past = send(&governor(), &hook_of(limit + 1));
    assert!(past.is_denied() && past.reply.answer.stderr.contains(refusal), "{:?}", past.reply);
}

fn call_with(key: &str, value: impl Into<Value>) -> Value {
    with(hook("PreToolUse", "ls"), key, value)
}

#[test]
fn a_call_and_its_fields_are_denied_past_their_sizes() {
    let bare = call_with("padding", "").to_string().len();
    assert_limit(512 * KIB, "512 KiB", |bytes| call_with("padding", "x".repeat(bytes - bare)));
    for (key, limit) in [("session_id", 256), ("tool_name", 256), ("cwd", 4 * KIB)] {
        let refusal = format!("1 to {limit} bytes");
        assert_limit(limit, &refusal, |bytes| call_with(key, "x".repeat(bytes)));
    }
    let input = |items: Value| with(call_with("tool_name", "Other"), "tool_input", items);
    assert_limit(2048, "too many values", |lists| input(json!(vec![json!([]); lists - 1])));
    assert_limit(32_768, "too many values", |commas| input(json!(vec![0; commas + 1])));
}

#[test]
fn a_recorded_result_is_cut_at_4_kib_between_characters() {
    let whole = "x".repeat(4 * KIB);
    let short = &whole[1..];
    for (said, kept) in
        [(whole.clone(), &*whole), (format!("{whole}y"), &whole), (format!("{short}é"), short)]
    {
        let returned = with(hook("PostToolUse", "ls"), "tool_response", said);
        assert_eq!(send(&governor(), &returned).one("agent.tool_returned")["tool_result"], kept);
    }
}

/// The verdict of rules that all match, with these IDs and guidances.
fn verdict_of(rules: impl IntoIterator<Item = (String, String)>) -> Value {
    let any = json!({"tool": "*"});
    let rule = |(id, text)| json!({"id": id, "action": "block", "guidance": text, "match": any});
    let file = json!({"rules": rules.into_iter().map(rule).collect::<Vec<_>>()});
    let rules = Ok(RuleSet::parse(&file.to_string()).expect("they are valid"));
    call(&Governor { rules, ..governor() }, "ls").one("verdict.created")
}

#[test]
fn a_recorded_reason_and_guidance_are_cut_to_4_kib_with_their_ellipsis() {
    for excess in [0, 1] {
        let lengths = [("a", 4000), ("b", 95 + excess)];
        let guided = verdict_of(lengths.map(|(id, bytes)| (id.into(), "x".repeat(bytes))));
        // After a heading of 23 bytes, and with 2 between them.
        let lengths = [100; 39].into_iter().chain([95 + excess]).enumerate();
        let listed = verdict_of(lengths.map(|(id, width)| (format!("{id:0width$}"), "x".into())));
        for text in [&guided["guidance"], &listed["reason"]] {
            let text = text.as_str().expect("it is text");
            assert_eq!((text.len(), text.ends_with('…')), (4 * KIB, excess > 0));
        }
    }
}

#[test]
fn the_oldest_of_more_than_64_open_calls_returns_unlinked() {
    for (calls, linked) in [(64, [true, true]), (65, [false, true])] {
        let governor = governor();
        let numbered = |event, n: usize| {
            send(&governor, &with(hook(event, "ls"), "tool_use_id", n.to_string()))
        };
        let requests: Vec<_> =
            (0..calls).map(|n| numbered("PreToolUse", n).steps[1].links.id).collect();
        for (n, is_linked) in linked.into_iter().enumerate() {
            let returned = numbered("PostToolUse", n).one("agent.tool_returned");
            assert_eq!(returned["requested_event_id"], json!(is_linked.then_some(requests[n])));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_without_a_decision_is_denied_after_570_seconds() {
    let governor = Governor { judge: Scripted(None, &[]), ..governor() };
    let (input, began) = (hook("PreToolUse", "rm a").to_string(), tokio::time::Instant::now());
    let hook = Hook { harness: Harness::Codex, input: input.as_bytes(), omitted_bytes: 0 };
    let answer = governor.answer(hook).await.answer;
    assert_eq!((answer.code, began.elapsed().as_secs()), (DENYING_EXIT_CODE, 570));
}

#[test]
fn a_call_is_held_for_8_minutes_at_most() {
    let is_taken = |seconds| HoldTime::new(Duration::from_secs(seconds)).is_some();
    assert_eq!([0, 1, 480, 481].map(is_taken), [false, true, true, false]);
}
