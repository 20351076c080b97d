use microagent_journal::agent::{AgentEvent, Harness, HookReceived};
use microagent_journal::{Initiator, Origin, Record};
use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::run::testing::{recorder_in, records_in};

struct Served {
    outcome: Result<(), Breach>,
    acknowledged: usize,
    records: Vec<Record>,
    opened_at: Timestamp,
}

/// Plays a gateway that sends `submitted` and hangs up.
async fn serve(submitted: String, cap: u64) -> Served {
    let folder = TempDir::new().unwrap();
    let recorder = recorder_in(folder.path());
    let opened_at = Timestamp::now();
    let ledger = Ledger {
        request: Request::new(Initiator::Supervisor, None),
        opened_at,
        cap,
        trigger: Arc::default(),
    };

    let (mut ours, theirs) = UnixStream::pair().unwrap();
    let (mut answers, mut submissions) = theirs.into_split();
    let mut acknowledgements = Vec::new();
    // Both fail once the ledger has hung up on a breach.
    let (outcome, ..) = tokio::join!(
        async move { ledger.serve(&mut ours, &recorder).await },
        async move { submissions.write_all(submitted.as_bytes()).await },
        answers.read_to_end(&mut acknowledgements),
    );
    let records = records_in(folder.path());
    Served { outcome, acknowledged: acknowledgements.len(), records, opened_at }
}

fn line(kind: &str, operation: usize, occurred_at: &str) -> String {
    let payload = json!({
        "operation_id": format!("{operation:032x}"), "protocol": "tcp", "host": "a.test", "dst": null,
        "rule": "public", "bytes_out": 1, "bytes_in": 2, "duration_ms": 3,
    });
    let access = json!({"type": kind, "payload": payload});
    format!("{}\n", json!({"occurred_at": occurred_at, "access": access}))
}

fn allow(operation: usize) -> String {
    line("egress.allow", operation, "2000-01-01T00:00:00Z")
}

#[tokio::test]
async fn a_flood_is_recorded_in_order_and_each_close_names_its_allow() {
    let closes = (0..1000).map(|flow| line("egress.close", flow, "9000-01-01T00:00:00Z"));
    let served = serve((0..1000).map(allow).chain(closes).collect(), u64::MAX).await;
    served.outcome.unwrap();
    assert_eq!((served.acknowledged, served.records.len()), (2000, 2000));
    let (allows, closes) = served.records.split_at(1000);
    assert!(allows.iter().zip(closes).all(|(allow, close)| close.causation_id == Some(allow.id)));
    for record in &served.records {
        assert!((served.opened_at..=record.recorded_at).contains(&record.occurred_at));
        assert_eq!((record.origin, record.operations_offset), (Origin::Host, Some(0)));
    }
}

#[tokio::test]
async fn anything_but_a_short_access_record_ends_the_ledger() {
    let forged = line("lifecycle.starting", 1, "2000-01-01T00:00:00Z");
    let padded = " ".repeat(Submission::MAX_BYTES) + &allow(1);
    for bad in [forged, padded, "\n".into(), "x".repeat(1 << 20)] {
        let served = serve(allow(0) + &bad + &allow(2), u64::MAX).await;
        assert!(matches!(served.outcome, Err(Breach::Malformed)), "{bad:.80}");
        assert!(matches!(served.records[..], [Record { event: Event::Access(_), .. }]));
    }
}

#[tokio::test]
async fn one_alarm_becomes_a_marker_and_a_second_ends_the_ledger() {
    let alarm = format!("{}\n", json!({"trigger": {"kind": "canary", "name": "KEY"}}));
    let served = serve(alarm.clone() + &allow(0) + &alarm, u64::MAX).await;
    assert!(matches!(served.outcome, Err(Breach::Malformed)));
    let trigger = Trigger::Canary { name: "KEY".into() };
    assert_eq!((served.records.len(), &served.records[0].event), (2, &Event::Tripwire { trigger }));
}

#[tokio::test]
async fn nothing_is_acknowledged_beyond_the_cap() {
    let served = serve((0..2000).map(allow).collect(), 10_000).await;
    assert!(matches!(served.outcome, Err(Breach::JournalFull)));
    assert!((1..2000).contains(&served.records.len()));
    assert!(served.acknowledged <= served.records.len());
}

fn hook(raw: String) -> Step {
    Step::first(AgentEvent::HookReceived(HookReceived {
        harness: Harness::Codex,
        hook_event: None,
        provider_session_id: None,
        raw,
        omitted_bytes: 0,
    }))
}

fn line_of(step: &Step) -> String {
    serde_json::to_string(step).unwrap() + "\n"
}

/// Its line has `bytes` before the newline.
fn hook_of(bytes: usize) -> Step {
    let with = |raw| Step { occurred_at: Timestamp::UNIX_EPOCH, ..hook(raw) };
    with("x".repeat(bytes + 1 - line_of(&with(String::new())).len()))
}

#[tokio::test]
async fn the_longest_steps_keep_their_links_and_are_read_back() {
    let steps = [hook_of(Step::MAX_BYTES), hook("\0".repeat(HookReceived::MAX_RAW_BYTES))];
    let served = serve(steps.iter().map(|it| line_of(it) + &allow(0)).collect(), u64::MAX).await;
    served.outcome.unwrap();
    assert_eq!((served.acknowledged, served.records.len()), (4, 4));
    for (step, record) in steps.into_iter().zip(served.records.iter().step_by(2)) {
        assert!(record.event == Event::Agent(step.event));
        assert_eq!([record.id, record.subject.correlation_id], [step.links.id; 2]);
        assert_eq!((record.origin, record.occurred_at), (Origin::Guest, served.opened_at));
    }
}

#[tokio::test]
async fn a_step_that_is_too_long_or_poses_as_the_run_ends_the_ledger() {
    let mut impostor = hook(String::new());
    impostor.links.correlation_id = Default::default();
    let padded = allow(1).replacen('{', &format!(r#"{{"links":"{}","#, "x".repeat(1 << 20)), 1);
    let endless = format!(r#"{{"links":{}"#, " ".repeat(2 * Step::MAX_BYTES));
    for bad in [line_of(&hook_of(Step::MAX_BYTES + 1)), line_of(&impostor), padded, endless] {
        let served = serve(allow(0) + &bad + &allow(2), u64::MAX).await;
        assert!(matches!(served.outcome, Err(Breach::Malformed)), "{bad:.80}");
        assert_eq!(served.records.len(), 1);
    }
}
