//! Holds rules to calls as agents make them.

#![cfg(test)]

mod file;
mod hostile;
mod limits;
mod shell;
mod tools;

use microagent_journal::agent::{MatchKind, RuleMatch};
use microagent_rules::{Action, RuleSet};
use serde_json::{Value, json};

const CWD: &str = "/work/acme";

/// One rule that blocks, with these conditions.
fn rule(conditions: &str) -> RuleSet {
    RuleSet::parse(&format!("rules: [{{id: a, action: block, match: {{{conditions}}}}}]")).unwrap()
}

fn bash(command: &str) -> Action {
    Action::new("Bash", &json!({ "command": command }), CWD)
}

fn matched(rules: &RuleSet, tool: &str, input: Value) -> Option<RuleMatch> {
    rules.check(&Action::new(tool, &input, CWD)).pop()
}

fn kind(rules: &RuleSet, command: &str) -> Option<MatchKind> {
    rules.check(&bash(command)).first().map(|found| found.kind)
}

/// One command a line, in which `⏎` is a line's end.
fn commands(lines: &str) -> impl Iterator<Item = String> {
    lines.lines().map(str::trim).filter(|line| !line.is_empty()).map(|line| line.replace('⏎', "\n"))
}

#[track_caller]
fn expect(rules: &RuleSet, expected: Option<MatchKind>, lines: &str) {
    let outcomes = commands(lines).map(|command| (kind(rules, &command), command));
    let wrong: Vec<_> = outcomes.filter(|(kind, _)| *kind != expected).collect();
    assert!(wrong.is_empty(), "expected {expected:?}: {wrong:#?}");
}
