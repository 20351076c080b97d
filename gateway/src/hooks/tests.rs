//! The service, between a guest in memory and a supervisor that is told when to acknowledge.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use microagent_journal::Trigger;
use microagent_journal::agent::{AgentEvent, EvaluationError, Step};
use serde_json::json;
use tokio::io::DuplexStream;
use tokio::task::JoinSet;

use super::*;
use crate::ledger::Ledger;
use crate::ledger::testing::Supervisor;
use crate::plan::HostNetwork;
use crate::tripwire::{Tripwires, Wire};

const RULES: &str = "
rules:
  - {id: ask, title: Ask, action: ask, severity: low, match: {command: git}}
  - {id: trap, title: Trap, action: quarantine, severity: high, match: {command: nc}}
  - id: kind
    title: Kind
    action: block
    severity: low
    match: {command: echo}
    semantic: {description: Be kind.}
";
const CANARY: &str = "q7w8e9r0t1y2u3i4o5p6a7s8d9f0";
const HOOK: &str = "hook --harness codex";

struct Rig {
    service: Arc<Service>,
    supervisor: Supervisor,
    tripwires: Tripwires,
    calls: JoinSet<io::Result<()>>,
    /// Never answers.
    judge: std::net::TcpListener,
}

impl Rig {
    fn new() -> Self {
        let (ledger, supervisor) = Ledger::supervised();
        let tripwires = Tripwires::new(&[
            Wire { trigger: Trigger::Canary { name: "KEY".into() }, telltale: Some(CANARY.into()) },
            Wire { trigger: Trigger::Rule { id: "trap".into() }, telltale: None },
        ]);
        let (host, scale) = (HostNetwork::default(), TimeScale::default());
        let mediator = Mediator::new(None, &host, false, ledger, tripwires.clone(), scale);
        let judge = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", judge.local_addr().unwrap()).parse().unwrap();
        let desk = SocketAddr::from_abstract_name(uuid::Uuid::now_v7().to_string()).unwrap();
        let plan = Plan {
            rules: RuleSet::parse(RULES).unwrap(),
            home: None,
            judge: Some(Endpoint { url, model: None, key: None, timeout: Duration::from_secs(60) }),
            operators: UnixListener::bind_addr(&desk).unwrap(),
            is_runner_the_judge: false,
            is_paused: false,
            hold_time: HoldTime::default(),
            journal: std::fs::File::open("/dev/null").unwrap(),
        };
        let service = Arc::new(Service::new(plan, &mediator, "", None).unwrap().0);
        Self { service, supervisor, tripwires, calls: JoinSet::new(), judge }
    }

    async fn send(&mut self, bytes: &[u8]) -> DuplexStream {
        let (mut guest, ours) = tokio::io::duplex(2 * Invocation::MAX_FRAME_BYTES);
        guest.write_all(bytes).await.unwrap();
        let service = self.service.clone();
        self.calls.spawn(async move { service.serve(ours).await });
        guest
    }

    async fn call(&mut self, line: &str, command: &str) -> DuplexStream {
        let hook = json!({
            "hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/work", "tool_name": "Bash",
            "tool_input": { "command": command },
        });
        let arguments = line.split(' ').map(Into::into).collect();
        let invocation = Invocation { arguments, input: hook.to_string().into(), omitted_bytes: 0 };
        self.send(&encode(&invocation).unwrap()).await
    }

    /// Acknowledges the steps up to the first of this type, and returns that.
    async fn record_until(&mut self, kind: &str) -> AgentEvent {
        loop {
            let Step { event, .. } = self.supervisor.receive_step().await.unwrap();
            self.supervisor.acknowledge().await;
            if json!(event)["type"] == kind {
                return event;
            }
        }
    }
}

async fn answer(mut guest: DuplexStream) -> Option<Answer> {
    let (mut frame, mut decoder) = (Vec::new(), Decoder::default());
    guest.read_to_end(&mut frame).await.unwrap();
    decoder.feed(&frame);
    decoder.take().unwrap()
}

#[tokio::test]
async fn a_call_is_allowed_only_once_its_verdict_is_durable() {
    let mut rig = Rig::new();
    let guest = rig.call("hook --harness=Codex", "ls").await;
    rig.record_until("verdict.created").await;
    assert_eq!(answer(guest).await, Some(Answer::default()));

    let guest = rig.call(HOOK, "ls").await;
    rig.record_until("agent.tool_requested").await;
    drop(rig.supervisor);
    let denial = answer(guest).await.unwrap();
    assert!(denial.code == 2 && denial.stderr.contains("cannot be recorded"), "{denial:?}");
}

#[tokio::test]
async fn a_guest_brings_no_rules_and_gives_no_orders() {
    let mut rig = Rig::new();
    let guest = rig.call("hook --rules=/dev/null --harness codex", "ls").await;
    rig.record_until("error.occurred").await;
    assert!(answer(guest).await.is_some_and(|it| it.code == 2 && it.stderr.contains("--rules")));
    for line in ["hook", "hook --harness vi", "consent grant 1", "rules pause", ""] {
        let refusal = answer(rig.call(line, "ls").await).await.unwrap();
        assert!(refusal.code != 0 && !refusal.stderr.is_empty(), "{line}: {refusal:?}");
    }
}

#[tokio::test]
async fn a_consent_is_cancelled_when_its_caller_leaves_and_when_the_run_ends() {
    let mut rig = Rig::new();
    let guest = rig.call(HOOK, "git push").await;
    rig.record_until("consent.requested").await;
    drop(guest);
    rig.record_until("consent.cancelled").await;

    let _guest = rig.call(HOOK, "git push").await;
    let AgentEvent::ConsentRequested(held) = rig.record_until("consent.requested").await else {
        panic!()
    };
    rig.calls.shutdown().await;
    let cancelled = rig.record_until("consent.cancelled").await;
    assert_eq!(cancelled, microagent_governor::consent::abandonment(held));
}

#[tokio::test]
async fn a_caller_that_leaves_at_once_still_fires_its_rule() {
    let mut rig = Rig::new();
    drop(rig.call(HOOK, "nc -l").await);
    rig.record_until("rule.matched").await;
    assert_eq!(rig.tripwires.fired().unwrap().trigger, Trigger::Rule { id: "trap".into() });
}

#[tokio::test]
async fn a_canary_may_be_in_a_hook_but_does_not_leave_for_the_judge() {
    let mut rig = Rig::new();
    let guest = rig.call(HOOK, &format!("grep {CANARY}")).await;
    rig.record_until("verdict.created").await;
    assert_eq!((answer(guest).await, rig.tripwires.fired()), (Some(Answer::default()), None));

    let _guest = rig.call(HOOK, &format!("echo {CANARY}")).await;
    let AgentEvent::Evaluation(check) = rig.record_until("evaluation.created").await else {
        panic!()
    };
    assert_eq!(check.error_code, Some(EvaluationError::NoJudge));
    assert_eq!(rig.tripwires.fired().unwrap().trigger, Trigger::Canary { name: "KEY".into() });
    rig.judge.set_nonblocking(true).unwrap();
    assert_eq!(rig.judge.accept().unwrap_err().kind(), io::ErrorKind::WouldBlock);
}

#[tokio::test]
async fn what_is_no_modest_invocation_gets_no_answer() {
    let mut rig = Rig::new();
    let wordy =
        Invocation { arguments: vec![String::new(); 128], input: Vec::new(), omitted_bytes: 0 };
    for frame in [&[0xff; 4][..], &[0; 4], b"\x02\0\0\0\x7f\x7f", &encode(&wordy).unwrap()] {
        assert_eq!(answer(rig.send(frame).await).await, None);
    }
}

#[tokio::test]
async fn an_invocation_may_have_127_arguments_and_8_mib_of_input() {
    let (mut rig, arguments) = (Rig::new(), vec!["hook".into(); 127]);
    let largest = Invocation { arguments, input: vec![b' '; 8 << 20], omitted_bytes: 0 };
    assert!(answer(rig.send(&encode(&largest).unwrap()).await).await.is_some());
    let too_long = u32::try_from(Invocation::MAX_FRAME_BYTES + 1).unwrap().to_le_bytes();
    let _guest = rig.send(&too_long).await;
    let errors: Vec<_> = rig.calls.join_all().await.into_iter().filter_map(Result::err).collect();
    assert!(matches!(&errors[..], [it] if it.kind() != io::ErrorKind::TimedOut), "{errors:?}");
}

#[tokio::test(start_paused = true)]
async fn callers_that_stall_are_bounded_and_then_dropped() {
    let mut rig = Rig::new();
    let header = u32::try_from(Invocation::MAX_FRAME_BYTES).unwrap().to_le_bytes();
    let (began, mut stalled) = (tokio::time::Instant::now(), Vec::new());
    for _ in 0..MAX_CALLERS {
        stalled.push(rig.send(&header).await);
    }
    assert_eq!(answer(rig.call("hook", "ls").await).await, None);
    assert_eq!(rig.service.room.available_permits(), 0);
    for guest in stalled {
        assert_eq!(answer(guest).await, None);
    }
    assert_eq!(began.elapsed(), Duration::from_secs(30));
    assert!(answer(rig.call("hook", "ls").await).await.is_some());
}
