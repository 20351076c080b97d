//! The file of rules.

mod conditions;
mod schema;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde_saphyr::budget::BudgetBreach;

use self::schema::Document;
use crate::RuleSet;
use crate::budget::Budget;
use crate::yaml::{self, Section};

pub const MAX_FILE_BYTES: usize = 1 << 20;
/// With every alias written out.
const MAX_EXPANDED_BYTES: usize = 4 << 20;
const MAX_RULES: usize = 1000;
const VERSION: u32 = 1;

/// It does not name the file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RulesError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is larger than {MAX_FILE_BYTES} bytes")]
    TooLarge,
    #[error("with its aliases written out, it has more than {MAX_EXPANDED_BYTES} bytes of text")]
    TooLargeExpanded,
    #[error("it is not text in UTF-8, or in UTF-16 with a byte order mark")]
    NotText,
    #[error("{0}")]
    Yaml(String),
    #[error("line {line}: there is no key {key:?} here; the nearest is {nearest:?}")]
    UnknownKey { line: u64, key: String, nearest: &'static str },
    #[error("it is of version {0}, and this program reads version {VERSION}")]
    OtherVersion(u32),
    #[error("it has no list of `rules`; write `rules: []` to have none")]
    NoRules,
    #[error("it has more than {MAX_RULES} rules")]
    TooManyRules,
    #[error("line {line}: the id {id:?} is also that of the rule at line {first_line}")]
    RepeatedId { line: u64, first_line: u64, id: String },
    #[error("line {line}: rule {id:?}: {problem}")]
    InvalidRule { line: u64, id: String, problem: String },
}

impl From<serde_saphyr::Error> for RulesError {
    fn from(error: serde_saphyr::Error) -> Self {
        if let Some(BudgetBreach::ScalarBytes { .. }) = error.budget_breach() {
            return Self::TooLargeExpanded;
        }
        match yaml::unknown_key(&error) {
            Some((line, key, Some(nearest))) => Self::UnknownKey { line, key, nearest },
            _ => Self::Yaml(yaml::explain(&error)),
        }
    }
}

/// The text of a file, which may be a pipe.
pub fn read_text(path: &Path) -> Result<String, RulesError> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    decode(&bytes)
}

/// UTF-8, or what a byte order mark says.
pub fn decode(bytes: &[u8]) -> Result<String, RulesError> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(RulesError::TooLarge);
    }
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.into()),
        _ => Err(RulesError::NotText),
    }
}

impl RuleSet {
    pub fn read(path: &Path) -> Result<Self, RulesError> {
        Self::parse(&read_text(path)?)
    }

    /// Validates every rule, which is slow beside deserialising the result.
    pub fn parse(text: &str) -> Result<Self, RulesError> {
        let options = serde_saphyr::options! {
            reject_unsupported_tags: true,
            budget: serde_saphyr::budget! { max_total_scalar_bytes: MAX_EXPANDED_BYTES },
        };
        Self::parse_within(text, options, Budget::default())
    }

    /// For rules that a workspace was created with, which stay usable whatever they cost.
    pub fn parse_stored(text: &str) -> Result<Self, RulesError> {
        let options = serde_saphyr::options! { reject_unsupported_tags: true };
        Self::parse_within(text, options, Budget::waived())
    }

    fn parse_within(
        text: &str,
        options: serde_saphyr::Options,
        mut budget: Budget,
    ) -> Result<Self, RulesError> {
        if text.len() > MAX_FILE_BYTES {
            return Err(RulesError::TooLarge);
        }
        let document: Option<Section<Document>> =
            serde_saphyr::from_str_with_options(text, options)?;
        let Document { version, rules } = document.ok_or(RulesError::NoRules)?.0;
        if let Some(version) = version.map(|it| it.0).filter(|version| *version != VERSION) {
            return Err(RulesError::OtherVersion(version));
        }
        let entries = rules.ok_or(RulesError::NoRules)?;
        if entries.len() > MAX_RULES {
            return Err(RulesError::TooManyRules);
        }
        let (mut rules, mut lines) = (Vec::new(), HashMap::new());
        for Section(entry) in entries {
            let line = entry.line();
            let rule = entry.into_rule(&mut budget)?;
            if let Some(first_line) = lines.insert(rule.id.to_ascii_lowercase(), line) {
                return Err(RulesError::RepeatedId { line, first_line, id: rule.id });
            }
            rules.push(rule);
        }
        Ok(Self::new(rules))
    }
}
