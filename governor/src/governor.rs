//! One hook, from its input to its records and its answer.

use std::mem;
use std::time::Duration;

use microagent_journal::agent::{AgentEvent, Failure, HookReceived, Links, Stage, Step};
use microagent_rules::RuleSet;
use microagent_wire::invocation::Answer;
use tokio::time::{Instant, timeout};
use uuid::Uuid;

use crate::hook::Report;
use crate::judge::milliseconds;
use crate::text::{beginning, describe};
use crate::{Fault, Hook, Judge, Memory, Operators, Recorder, answer};

/// What every installed hook declares. When it is over, the harness runs the tool.
pub const HOOK_TIMEOUT_SECONDS: u32 = 600;

/// A hook that has taken this long is refused. Like the harness's timeout, it is not scaled.
pub const ANSWER_DEADLINE: Duration = Duration::from_secs(570);

/// For the record of a failure, which must not delay the denial for long.
const LAST_WORD: Duration = Duration::from_secs(5);

/// Leaves a message room for its trace ID.
const MAX_TRACED_BYTES: usize = 3 << 10;

#[derive(Debug)]
pub struct Governor<R, M, J, O> {
    /// Rules that could not be read deny every tool call.
    pub rules: Result<RuleSet, Fault>,
    /// What `~` stands for, where that is known.
    pub home: Option<String>,
    pub recorder: R,
    pub memory: M,
    pub judge: J,
    pub operators: O,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reply {
    pub answer: Answer,
    /// The ID of a rule that wants the workspace quarantined. The answer denies the call.
    pub quarantine: Option<String>,
}

impl<R: Recorder, M: Memory, J: Judge, O: Operators> Governor<R, M, J, O> {
    /// A tool only runs if the records that say so are durable.
    pub async fn answer(&self, hook: Hook<'_>) -> Reply {
        let (received, report) = hook.read();
        let mut chain = Chain::begin(received);
        let answered = async { self.follow(report?, &mut chain).await };
        let answered = timeout(ANSWER_DEADLINE, answered).await.unwrap_or_else(|_| {
            Err(format!("there is no decision after {ANSWER_DEADLINE:?}").into())
        });
        let answer = match answered {
            Ok(answer) => answer,
            Err(fault) => hook.refusal(self.record_failure(&fault, &mut chain).await),
        };
        Reply { answer, quarantine: chain.quarantine }
    }

    /// Records and refuses a hook whose caller has found fault with it.
    pub async fn reject(&self, hook: Hook<'_>, fault: Fault) -> Answer {
        hook.refusal(self.record_failure(&fault, &mut Chain::begin(hook.read().0)).await)
    }

    async fn follow(&self, report: Report, chain: &mut Chain) -> Result<Answer, Fault> {
        match report {
            Report::Call(call) => return self.check(call, chain).await,
            Report::Prompt(session, prompt) => {
                self.memory.visit(&session, |known| known.note_prompt(&prompt))?;
            }
            Report::Return(key, returned) => {
                let session = returned.session.clone();
                let first = self.memory.visit(&session, |known| known.close_call(key, returned))?;
                first.into_iter().for_each(|it| chain.branch(AgentEvent::ToolReturned(it)));
            }
            Report::Other => {}
        }
        chain.flush(&self.recorder).await?;
        Ok(answer::no_objection())
    }

    /// Returns what to tell the agent.
    async fn record_failure(&self, fault: &Fault, chain: &mut Chain) -> String {
        let message = describe(&**fault);
        if chain.is_broken {
            return format!("the hook cannot be recorded: {message}");
        }
        let failure =
            Failure { stage: chain.stage, message: message.clone(), agent_event_id: chain.request };
        chain.branch(AgentEvent::Error(failure));
        match timeout(LAST_WORD, chain.flush(&self.recorder)).await {
            Ok(Ok(())) => chain.traced(&message),
            Ok(Err(fault)) => {
                format!("{message}; the hook cannot be recorded: {}", describe(&*fault))
            }
            Err(_) => chain.traced(&message),
        }
    }
}

/// The records of one hook, which are written in as few groups as can be.
#[derive(Debug)]
pub(crate) struct Chain {
    began: Instant,
    unwritten: Vec<Step>,
    /// A group may be missing, so nothing can follow.
    is_broken: bool,
    /// What causes the next step.
    pub last: Links,
    /// Where a failure would be.
    pub stage: Stage,
    /// The `agent.tool_requested` record.
    pub request: Option<Uuid>,
    pub quarantine: Option<String>,
}

impl Chain {
    fn begin(hook: HookReceived) -> Self {
        let first = Step::first(AgentEvent::HookReceived(hook));
        Self {
            began: Instant::now(),
            last: first.links,
            unwritten: vec![first],
            is_broken: false,
            stage: Stage::HookTransport,
            request: None,
            quarantine: None,
        }
    }

    pub fn push(&mut self, step: Step) {
        self.last = step.links;
        self.unwritten.push(step);
    }

    /// Adds a step that causes no other.
    pub fn branch(&mut self, event: AgentEvent) {
        self.unwritten.push(self.last.cause(event));
    }

    pub async fn flush(&mut self, recorder: &impl Recorder) -> Result<(), Fault> {
        self.is_broken = true;
        recorder.record(mem::take(&mut self.unwritten)).await?;
        self.is_broken = false;
        Ok(())
    }

    pub fn time_left(&self) -> Duration {
        ANSWER_DEADLINE.saturating_sub(self.began.elapsed())
    }

    pub fn elapsed_ms(&self) -> u64 {
        milliseconds(self.began.elapsed())
    }

    pub fn traced(&self, message: &str) -> String {
        let message = beginning(message, MAX_TRACED_BYTES);
        format!("{message}\nSee `microagent trace {}`", self.last.correlation_id)
    }
}
