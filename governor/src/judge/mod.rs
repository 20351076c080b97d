//! The check of semantic rules by a model behind an OpenAI-compatible endpoint.

mod answer;
mod client;
mod endpoint;
mod question;
#[cfg(test)]
mod tests;

use std::io;
use std::time::Duration;

use microagent_journal::agent::{
    Evaluation, EvaluationError, EvaluationStatus, ToolRequested, VerdictAction,
};
pub use microagent_proxy::Io;
use microagent_rules::Rule;
use serde_json::Value;
use tokio::time::{Instant, timeout};
use uuid::Uuid;

use self::answer::Finding;
pub use self::endpoint::{Endpoint, EndpointError, JudgeUrl};
use self::question::Question;
pub use self::question::RECENT_PROMPTS;

/// How a judge's caller reaches the network.
pub trait Dial: Sync {
    /// Gives a plain stream either way. `is_tls` tells which of the host's proxies applies.
    fn dial(
        &self,
        host: &str,
        port: u16,
        is_tls: bool,
    ) -> impl Future<Output = io::Result<Box<dyn Io>>> + Send;

    /// The certificates to trust, in PEM.
    fn authorities(&self) -> String;
}

/// A tool call, and the semantic rules that may apply to it.
#[derive(Debug, Clone, Copy)]
pub struct Case<'a> {
    pub agent_event_id: Uuid,
    pub tool: &'a ToolRequested,
    pub tool_input: &'a Value,
    /// Oldest first.
    pub recent_prompts: &'a [String],
    pub rules: &'a [&'a Rule],
}

/// Why a check has no result.
#[derive(Debug)]
struct Fault(EvaluationError, String);

impl Endpoint {
    pub async fn evaluate(&self, dial: &impl Dial, case: &Case<'_>) -> Evaluation {
        let began = Instant::now();
        let question = Question::new(case);
        let asking = async {
            if question.rule_ids.is_empty() {
                return Ok(Finding::default());
            }
            let reply = self.post(dial, question.body(self.model.as_deref())).await?;
            Finding::read(&reply, &question.rule_ids)
        };
        let outcome = timeout(self.timeout, asking).await.unwrap_or_else(|_| {
            let reason = format!("the judge did not answer within {:?}", self.timeout);
            Err(Fault(EvaluationError::Timeout, reason))
        });
        let evaluation = case.conclude(question, outcome);
        Evaluation {
            model: self.model.clone().or(evaluation.model).map(|it| self.presentable(&it)),
            response_reason: evaluation.response_reason.map(|it| self.presentable(&it)),
            latency_ms: milliseconds(began.elapsed()),
            timeout_ms: milliseconds(self.timeout),
            ..evaluation
        }
    }
}

impl Case<'_> {
    /// The record of a check for which there is no judge.
    pub fn unjudged(&self) -> Evaluation {
        self.unasked("a semantic rule applies, but there is no judge; name one with --judge".into())
    }

    /// The same, for a judge that cannot be set up.
    pub fn unasked(&self, reason: String) -> Evaluation {
        self.conclude(Question::new(self), Err(Fault(EvaluationError::NoJudge, reason)))
    }

    fn conclude(&self, question: Question, outcome: Result<Finding, Fault>) -> Evaluation {
        let (finding, fault) = match outcome {
            // Were a mild rule enough, an agent could break one to have its padding overlooked.
            Ok(finding) if !self.is_refused_by(&finding) => {
                (finding, question.gap.map(|gap| Fault(EvaluationError::Incomplete, gap.into())))
            }
            Ok(finding) => (finding, None),
            Err(fault) => (Finding::default(), Some(fault)),
        };
        let status = match fault {
            Some(_) => EvaluationStatus::Error,
            None if finding.violated_rule_ids.is_empty() => EvaluationStatus::Pass,
            None => EvaluationStatus::Violation,
        };
        let (error_code, cause) = fault.map(|Fault(code, cause)| (code, cause)).unzip();
        Evaluation {
            agent_event_id: self.agent_event_id,
            request: question.text,
            model: finding.model,
            candidate_rule_ids: self.rules.iter().map(|rule| rule.id.clone()).collect(),
            violated_rule_ids: finding.violated_rule_ids,
            status,
            error_code,
            latency_ms: 0,
            timeout_ms: 0,
            response_reason: cause.or(finding.reason),
        }
    }

    fn is_refused_by(&self, finding: &Finding) -> bool {
        self.rules.iter().any(|rule| {
            VerdictAction::from(rule.action) >= VerdictAction::Block
                && finding.violated_rule_ids.contains(&rule.id)
        })
    }
}

pub(crate) fn milliseconds(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
