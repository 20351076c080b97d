mod limits;

use std::cell::Cell;
use std::io::Write;

use microagent_cache::Digest;
use microagent_journal::agent::Step;
use microagent_journal::{Backend, Entry, Initiator, JsonText, Request, RunId, Subject, Writer};
use serde_json::{Value, from_value, json, to_value};
use tempfile::NamedTempFile;

use super::*;
use crate::cursor::Form;

/// In all that a guest must not see.
const PRIVATE: &str = "private";

struct Journal {
    file: NamedTempFile,
    writer: Writer,
    own: OwnRecords,
}

fn event<T: serde::de::DeserializeOwned>(name: &str, payload: Value) -> T {
    from_value(json!({"type": name, "payload": payload})).unwrap()
}

fn hook(raw: &str) -> Step {
    let payload = json!({"harness": "codex", "hook_event": "PreToolUse",
        "provider_session_id": "s", "raw": raw, "omitted_bytes": 0});
    Step::first(event("harness.hook_received", payload))
}

fn lookup() -> Event {
    let flow = json!({"operation_id": Uuid::nil(), "protocol": "dns", "host": PRIVATE, "dst": null,
        "rule": microagent_journal::access::Rule::Public});
    event("egress.deny", flow)
}

impl Journal {
    fn new() -> Self {
        let file = NamedTempFile::new().unwrap();
        let subject = Subject {
            workspace: "mine".into(),
            backend: Backend::QemuTcg,
            run_id: None,
            correlation_id: Uuid::now_v7(),
            purpose: Some(PRIVATE.into()),
            caller_correlation_id: Some(PRIVATE.into()),
        };
        let writer = Writer::create(File::options().append(true).open(&file).unwrap(), subject);
        let own = OwnRecords::new(file.reopen().unwrap());
        let mut journal = Self { file, writer, own };
        let manifest = JsonText::of(&json!({"path": PRIVATE})).unwrap();
        journal.add([Event::ManifestWrite { manifest_sha256: Digest::of([]), manifest }]);
        journal
    }

    fn request() -> Request {
        Request::new(Initiator::Cli, Some(PRIVATE.into()))
    }

    fn add(&mut self, events: impl IntoIterator<Item = Event>) -> Vec<Record> {
        let entries = events.into_iter().map(|it| Entry::new(it, PRIVATE, &Self::request()));
        self.writer.append(entries).unwrap()
    }

    fn steps(&mut self, steps: impl IntoIterator<Item = Step>) -> Vec<Record> {
        self.writer.append(steps.into_iter().map(|it| Entry::step(it, &Self::request()))).unwrap()
    }

    /// A run with a check that has every kind of record, a lookup, the return, and a pause.
    fn run(&mut self) -> Vec<Record> {
        let subject = Subject { run_id: Some(RunId::generate()), ..self.writer.subject().clone() };
        self.writer.set_subject(subject);
        let (first, digest) = (hook("{\"prompt\": \"\u{9b}2J\"}"), Digest::of([]));
        let call = json!({"harness": "codex", "provider_session_id": "s", "tool_name": "Bash",
            "cwd": "/", "file_paths": [], "tool_call_summary": "ls\x1b[2J", "outcome": "success",
            "tool_result": "done"});
        let request = first.links.cause(event("agent.tool_requested", call.clone()));
        let operator = json!({"uid": 1, "user": PRIVATE, "host": PRIVATE});
        let facts = json!({
            "agent_event_id": request.links.id, "request": "{}", "model": PRIVATE, "status": "error",
            "candidate_rule_ids": [], "violated_rule_ids": [], "error_code": "unreachable",
            "latency_ms": 1, "timeout_ms": 1, "response_reason": PRIVATE, "stage": "rules.semantic",
            "message": PRIVATE, "action": "ask", "reason": "why", "decision_latency_ms": 1,
            "evaluation_status": "violation", "rule_id": "r", "rule_digest": digest,
            "kind": "pattern", "severity": "low", "consent_id": Uuid::nil(), "action_digest": digest,
            "tool_name": "Bash", "tool_call_summary": "ls", "rule_ids": [], "operator": operator,
            "expires_at": Timestamp::UNIX_EPOCH,
        });
        let decided = "evaluation.created error.occurred verdict.created rule.matched \
            consent.requested consent.granted consent.cancelled consent.expired consent.used";
        let links = request.links;
        let decided = decided.split(' ').map(|name| links.cause(event(name, facts.clone())));
        let mut records = self.steps([first, request].into_iter().chain(decided));
        records.extend(self.add([lookup()]));
        let (after, mut returned) = (hook("{}"), call);
        returned["requested_event_id"] = json!(links.id);
        let returned = after.links.cause(event("agent.tool_returned", returned));
        records.extend(self.steps([after, returned, Step::first(event("rules.paused", facts))]));
        records
    }

    async fn ask(&self, words: &str) -> Answer {
        self.own.answer(&words.split_whitespace().map(String::from).collect::<Vec<_>>()).await
    }

    async fn json(&self, words: &str) -> Value {
        let answer = self.ask(&format!("--json {words}")).await;
        assert_eq!((answer.code, answer.stderr.as_str()), (0, ""), "{words}");
        serde_json::from_str(&answer.stdout).unwrap()
    }
}

fn column<'a>(page: &'a Value, key: &str) -> Vec<&'a str> {
    let events = page["events"].as_array().unwrap();
    events.iter().map(|it| it["envelope"][key].as_str().unwrap()).collect()
}

#[tokio::test]
async fn a_guest_sees_its_hooks_of_every_run_and_nothing_else_whatever_id_it_gives() {
    let mut journal = Journal::new();
    let records = [journal.run(), journal.run()].concat();
    let (hidden, seen): (Vec<_>, Vec<_>) =
        records.iter().partition(|it| ["egress.deny", "rules.paused"].contains(&&*type_of(it)));
    let newest_first: Vec<_> = seen.iter().rev().map(|it| it.id.to_string()).collect();
    assert_eq!(column(&journal.json("events").await, "id"), newest_first);
    assert_eq!(journal.json("events --list-types").await["types"].as_array().unwrap().len(), 12);

    let trace = format!("trace {}", records[0].id);
    for words in ["events --details", "events --json", &trace, &format!("{trace} --output jsonl")] {
        let Answer { code, stdout, .. } = journal.ask(words).await;
        assert!(code == 0 && stdout.contains("verdict") && !stdout.contains(PRIVATE), "{stdout}");
        assert!(!stdout.replace('\n', "").contains(text::is_active), "{stdout}");
    }
    let foreign = Journal::new().run();
    let ids = hidden.into_iter().chain(&foreign).flat_map(|it| [it.id, it.subject.correlation_id]);
    for id in ids {
        for flag in ["--id", "--correlation", "--causation"] {
            assert_eq!(journal.json(&format!("events {flag} {id}")).await["events"], json!([]));
        }
        let answer = journal.ask(&format!("trace {id}")).await;
        assert!(answer.code == 1 && answer.stderr.contains("no record"), "{answer:?}");
    }
    assert_eq!(journal.json("events --workspace other").await["events"], json!([]));
}

#[tokio::test]
async fn a_trace_has_the_check_and_its_return_from_any_of_its_records() {
    let mut journal = Journal::new();
    let records = journal.run();
    journal.run();
    let check = records[..11].iter().chain([&records[13]]);
    let expected: Vec<_> = check.map(|it| it.id.to_string()).collect();
    for record in &records[..11] {
        let trace = journal.json(&format!("trace {}", record.id)).await;
        assert_eq!(column(&trace, "id"), expected);
        assert_eq!(trace["events"][11]["depth"], 2);
    }
}

#[tokio::test]
async fn pages_carry_their_filters_and_neither_skip_nor_repeat_as_the_journal_grows() {
    let mut journal = Journal::new();
    let large = "x".repeat(500 << 10);
    let mut expected = journal.steps((0..7).map(|_| hook(&large)));
    expected.extend(journal.run().into_iter().filter(|it| type_of(it).starts_with("harness")));
    for (limit, pages) in [(3, 3), (50, 2)] {
        let mut words = format!("events --type h* --tz -05:00 --limit {limit}");
        let mut walked = Vec::new();
        for number in 1..=pages {
            let page = journal.json(&words).await;
            assert_eq!(page["filters"]["tz"], "-05:00");
            assert_eq!(page["next_cursor"].is_null(), number == pages);
            walked.extend(column(&page, "id").into_iter().map(|it| it.parse::<Uuid>().unwrap()));
            words = format!("events --cursor {}", page["next_cursor"].as_str().unwrap_or_default());
            journal.add([lookup()]);
        }
        assert!(walked.into_iter().eq(expected.iter().rev().map(|it| it.id)));
    }
}

#[tokio::test]
async fn what_cannot_be_served_is_refused_with_the_remedy() {
    let mut journal = Journal::new();
    journal.run();
    let forged = |arguments: &[&str], limit: usize, before: u64| {
        let content = json!({"arguments": arguments, "limit": limit, "as_of": Timestamp::now(), "before": before});
        format!("events --cursor {}", Form { letter: 'g', version: 1 }.write(&content).unwrap())
    };
    for (words, code, remedy) in [
        ("events --tz America/Chicago", 1, "give the offset"),
        (&forged(&["events", "--tz", "America/Chicago"], 1, 9), 1, "give the offset"),
        (&forged(&["events"], 0, 9), 1, "in that range"),
        (&forged(&["help"], 1, 9), 1, "next_cursor"),
        ("events --cursor c1_e30", 1, "next_cursor"),
        ("events --limit 10001", 1, "in that range"),
        ("events --from today", 1, "2026-09-24"),
        ("events other", 2, "its own workspace"),
        ("events --follow", 2, "its own workspace"),
        ("events --verify --json", 2, "\"remediation\""),
        ("events --cursor x --type rule", 2, "leave them out"),
        ("events --json --output text", 2, "one of them"),
        (&format!("events{}", " --type *".repeat(40)), 2, "a family"),
        ("consent grant x", 2, "--help"),
        ("", 2, "Usage"),
    ] {
        let answer = journal.ask(words).await;
        assert_eq!((answer.code, answer.stdout.as_str()), (code, ""), "{words}");
        assert!(answer.stderr.contains(remedy), "{words}: {}", answer.stderr);
    }
    assert!(journal.ask("events --help").await.stdout.contains("[default: UTC]"));
    for before in (0..journal.writer.bytes().unwrap() + 99).step_by(97) {
        assert!(!journal.json(&forged(&["events"], 1, before)).await.to_string().contains(PRIVATE));
    }
}

#[tokio::test]
async fn a_long_search_lets_other_tasks_run_and_passes_over_damage() {
    let mut journal = Journal::new();
    let oldest = journal.steps([hook("{}")])[0].id;
    let mut file = File::options().append(true).open(&journal.file).unwrap();
    file.write_all(b"junk\n{\"ver<torn>\n").unwrap();
    journal.add((0..5000).map(|_| lookup()));
    file.write_all(b"{\"ver").unwrap();
    let turns = Cell::new(0);
    let neighbour = async {
        loop {
            turns.set(turns.get() + 1);
            tokio::task::yield_now().await;
        }
    };
    let answer = tokio::select! { it = journal.ask("events") => it, () = neighbour => return };
    assert!(answer.stdout.contains(&oldest.to_string()) && answer.stderr.contains("damaged"));
    assert!(turns.get() > journal.writer.bytes().unwrap() / (128 << 10), "{turns:?}");
}

#[tokio::test]
async fn a_hook_is_shown_as_json_only_where_that_is_safe_and_output_is_bounded() {
    let mut journal = Journal::new();
    let view = |record: &Record| to_value(EventView::from(record.clone())).unwrap();
    let sound = view(&journal.steps([hook("\u{feff}{\"a\":\r\n [1]}\n")])[0]);
    assert_eq!(sound["envelope"]["payload"], json!({"a": [1]}));
    let fields = json!({"harness": "codex", "hook_event": "PreToolUse",
        "provider_session_id": "s", "omitted_bytes": 0});
    assert_eq!(sound["typed_payload"]["fields"], fields);

    let nested = |depth, core: &str| "[".repeat(depth) + core + &"]".repeat(depth);
    for raw in ["", "{\"a\"", &nested(100, ""), &nested(1, &["{}"; 100_000].join(","))] {
        assert_eq!(view(&journal.steps([hook(raw)])[0])["envelope"]["payload"], raw);
    }
    let wide = nested(30, &vec!["0"; 250_000].join(","));
    journal.steps([hook(&wide), hook(&wide)]);
    let refused = journal.ask("events --json --limit 2").await;
    assert!(refused.stdout.is_empty() && refused.stderr.contains("--output jsonl"));
    assert_eq!(journal.ask("events --output jsonl --limit 2").await.code, 0);
}

#[test]
fn a_type_is_that_of_the_journal_and_a_document_is_written_in_pieces() {
    let records = Journal::new().run();
    for record in &records {
        assert_eq!(type_of(record), to_value(record).unwrap()["type"]);
    }
    // Had it been made whole first, the fault at its end would have kept all of it back.
    let (mut out, unwritable) = (Vec::new(), BTreeMap::from([((), ())]));
    assert!(text::write_document(&mut out, &(&records, unwritable), Format::Json).is_err());
    assert!(String::from_utf8(out).unwrap().contains("rules.paused"));
}
