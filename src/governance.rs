//! The rules by which a workspace's gateway answers the hooks of its agents.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use microagent_gateway::hooks;
use microagent_journal::agent::RuleAction;
use microagent_rules::{RuleSet, RulesError, read_text};
use microagent_wire::Program;
use serde::{Deserialize, Serialize};

use crate::workspace::wiring::Wiring;
use crate::{Digest, Error, JudgeError, JudgeSettings, Manifest, Result, Spec, Trigger, Workspace};

/// A valid set of rules. It is kept as text, so a later edit of its file changes nothing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    digest: Digest,
    count: usize,
    pub(crate) text: String,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum GovernanceError {
    #[error("cannot use the workspace's rules")]
    Text(#[from] RulesError),
    #[error(
        "the rule {0} is semantic, but the workspace has no judge; give --judge URL or --model"
    )]
    NoJudge(String),
    #[error("a judge is named, but there are no rules for it; give --rules")]
    NoRules,
}

impl Rules {
    pub fn read(path: &Path) -> Result<Self> {
        let rules = read_text(path).and_then(Self::validate);
        rules.map_err(|source| Error::RulesFile { path: path.into(), source })
    }

    /// The `ruleset_digest` of the verdicts.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    fn validate(text: String) -> Result<Self, RulesError> {
        let set = RuleSet::parse(&text)?;
        Ok(Self { digest: set.digest(), count: set.rules().len(), text })
    }

    fn set(&self) -> Result<RuleSet, GovernanceError> {
        Ok(RuleSet::parse_stored(&self.text)?)
    }
}

impl FromStr for Rules {
    type Err = GovernanceError;

    fn from_str(text: &str) -> Result<Self, GovernanceError> {
        Ok(Self::validate(text.into())?)
    }
}

/// What is shown of a workspace's rules.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RulesSummary {
    pub digest: Digest,
    pub count: usize,
    #[serde(skip_serializing_if = "JudgeSettings::is_empty")]
    pub judge: JudgeSettings,
}

impl RulesSummary {
    pub(crate) fn of(rules: Option<&Rules>, judge: &JudgeSettings) -> Option<Self> {
        rules.map(|it| Self { digest: it.digest, count: it.count, judge: judge.clone() })
    }
}

impl fmt::Display for RulesSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {}", self.count, self.digest)?;
        self.judge.url.iter().try_for_each(|url| write!(f, ", judged at {url}"))
    }
}

impl JudgeSettings {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Spec {
    /// The form to store. Refuses rules that could not be judged, and a judge with nothing to do.
    pub(crate) fn checked_judge(&self) -> Result<JudgeSettings> {
        let has_runner = self.model.is_some();
        let judge = self.judge.checked(has_runner)?;
        match &self.rules {
            None if !judge.is_empty() => return Err(GovernanceError::NoRules.into()),
            Some(rules) if judge.url.is_none() && !has_runner => {
                if let Some(rule) = rules.set()?.rules().iter().find(|it| it.semantic.is_some()) {
                    return Err(GovernanceError::NoJudge(rule.id.clone()).into());
                }
            }
            _ => {}
        }
        Ok(judge)
    }
}

/// Comes after the wiring of the model, whose runner may be the judge.
pub(crate) fn wire(workspace: &Workspace, manifest: &Manifest, wiring: &mut Wiring) -> Result<()> {
    let Some(rules) = &manifest.rules else { return Ok(()) };
    let settings = &workspace.microagent().settings;
    let runner = wiring.model.as_ref().filter(|_| manifest.judge.url.is_none());
    let url = runner.map(|it| format!("http://{}/v1", it.address).parse()).transpose();
    let url = url.map_err(JudgeError::Endpoint)?;
    let mut judge = manifest.judge.endpoint(url, settings.time_scale)?;
    if let Some((judge, runner)) = judge.as_mut().zip(runner) {
        judge.model.get_or_insert_with(|| runner.name.clone());
    }
    wiring.hooks = Some(hooks::Plan {
        rules: rules.set()?,
        home: home(manifest),
        judge,
        is_runner_the_judge: runner.is_some(),
        operators: workspace.operators_listener()?,
        is_paused: workspace.rules_paused()?,
        hold_time: settings.hold_time,
        journal: workspace.reopen_journal()?,
    });
    wiring.surroundings.governed = true;
    Ok(())
}

/// Another user's is in the guest's own files.
pub(crate) fn home(manifest: &Manifest) -> Option<String> {
    let Program { mut env, user, .. } = manifest.program(Vec::new());
    let is_root = user.is_none_or(|it| matches!(it.split(':').next(), Some("" | "root" | "0")));
    env.remove("HOME").or_else(|| is_root.then(|| "/root".into()))
}

/// One for each rule that quarantines.
pub(crate) fn triggers(wiring: &Wiring) -> impl Iterator<Item = Trigger> {
    let rules = wiring.hooks.iter().flat_map(|hooks| hooks.rules.rules());
    let gravest = rules.filter(|rule| rule.action == RuleAction::Quarantine);
    gravest.map(|rule| Trigger::Rule { id: rule.id.clone() })
}
