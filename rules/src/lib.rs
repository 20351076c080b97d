//! Reads rules, and finds those that an agent's action breaks.

#![forbid(unsafe_code)]

mod action;
mod braces;
mod budget;
mod effects;
mod file;
mod fuel;
mod marks;
mod patch;
mod path;
mod pattern;
mod rule;
mod shell;
#[doc(hidden)]
pub mod yaml;

pub use action::Action;
pub use file::{MAX_FILE_BYTES, RulesError, decode, read_text};
pub use rule::{Candidate, Example, Rule, RuleSet, Semantic};

/// A small set of rules to begin with, in YAML.
pub const STARTER: &str = include_str!("starter.yaml");
