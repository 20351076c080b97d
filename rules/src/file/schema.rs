//! The keys of the file, and what makes a rule valid.

use std::fmt;
use std::str::FromStr;

use microagent_cache::Digest;
use microagent_journal::agent::{RuleAction, Severity};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::Spanned;

use super::conditions::{self, Conditions};
use super::{RulesError, VERSION};
use crate::budget::Budget;
use crate::pattern::Pattern;
use crate::yaml::{Parsed, Section};
use crate::{Example, Rule, Semantic};

const MAX_ID_BYTES: usize = 100;
const MAX_TITLE_BYTES: usize = 200;
const MAX_PROSE_BYTES: usize = 4000;
const MAX_EXAMPLES: usize = 100;

#[derive(Deserialize)]
pub struct Document {
    pub version: Option<Parsed<u32>>,
    pub rules: Option<Vec<Section<Entry>>>,
}

#[derive(Deserialize)]
pub struct Entry {
    id: Spanned<String>,
    title: Option<Spanned<String>>,
    action: Spanned<String>,
    severity: Option<Spanned<String>>,
    guidance: Option<Spanned<String>>,
    #[serde(rename = "match", default, deserialize_with = "given")]
    conditions: Given<Section<Conditions>>,
    #[serde(default, deserialize_with = "given")]
    semantic: Given<Section<Meaning>>,
}

/// Tells a key without a value from an absent one: to ignore it would widen the rule.
pub type Given<T> = Option<Spanned<Option<T>>>;

pub fn given<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    input: D,
) -> Result<Given<T>, D::Error> {
    Spanned::deserialize(input).map(Some)
}

#[derive(Default, Deserialize)]
struct Meaning {
    description: Option<Spanned<String>>,
    examples: Option<Examples>,
}

/// Something wrong, and its line.
pub type Problem = (u64, String);

impl Entry {
    pub fn line(&self) -> u64 {
        self.id.referenced.line()
    }

    pub fn into_rule(self, budget: &mut Budget) -> Result<Rule, RulesError> {
        let id = self.id.value.trim().to_owned();
        let shown = id.chars().take(MAX_ID_BYTES).collect();
        self.validate(id, budget).map_err(|(line, problem)| RulesError::InvalidRule {
            line,
            id: shown,
            problem,
        })
    }

    fn validate(self, id: String, budget: &mut Budget) -> Result<Rule, Problem> {
        let line = self.line();
        let is_allowed = |it: char| it.is_alphanumeric() || "/._-:".contains(it);
        if id.is_empty() || id.len() > MAX_ID_BYTES || !id.chars().all(is_allowed) {
            return Err((line, format!("an id is 1 to {MAX_ID_BYTES} letters, digits and /._-:")));
        }
        let title = prose(self.title, "title", MAX_TITLE_BYTES)?.unwrap_or_else(|| id.clone());
        let action = choice(&self.action, "block, fix, ask, warn, quarantine")?;
        let severity = self.severity.map(|it| choice(&it, "low, medium, high, critical"));
        let severity = severity.transpose()?.unwrap_or(Severity::Medium);
        let guidance = prose(self.guidance, "guidance", MAX_PROSE_BYTES)?;
        if action == RuleAction::Fix && guidance.is_none() {
            return Err((line, "the action `fix` needs `guidance` to give the agent".into()));
        }
        if self.conditions.is_none() && self.semantic.is_none() {
            return Err((line, "it needs `match`, `semantic` or both".into()));
        }
        let pattern = self.conditions.map(|given| conditions::pattern(given, budget));
        let pattern = pattern.transpose()?.unwrap_or_default();
        let semantic = self.semantic.map(semantic).transpose()?;

        // Records name rules by this, so its form must never change within a version.
        let Pattern { tools, commands, paths, contents } = &pattern;
        let contents: Vec<_> = contents.iter().map(|content| &content.text).collect();
        let heading = (VERSION, &id, &title, action, severity, &guidance);
        let meaning = semantic.as_ref().map(|Semantic { description, examples }| {
            (description, examples.iter().map(|it| (&it.text, it.violates)).collect::<Vec<_>>())
        });
        let canonical = serde_json::json!([heading, [tools, commands, paths], contents, meaning]);
        let digest = Digest::of(canonical.to_string());
        Ok(Rule { id, title, action, severity, guidance, semantic, digest, pattern })
    }
}

fn choice<T: FromStr>(word: &Spanned<String>, choices: &str) -> Result<T, Problem> {
    let refusal = format!("\"{:.100}\" is not one of {choices}", word.value);
    word.value.trim().parse().map_err(|_| (word.referenced.line(), refusal))
}

fn prose(text: Option<Spanned<String>>, key: &str, max: usize) -> Result<Option<String>, Problem> {
    let Some(Spanned { value, referenced, .. }) = text else { return Ok(None) };
    match value.trim() {
        "" => Ok(None),
        text if text.len() <= max => Ok(Some(text.into())),
        _ => Err((referenced.line(), format!("`{key}` is longer than {max} bytes"))),
    }
}

fn semantic(given: Spanned<Option<Section<Meaning>>>) -> Result<Semantic, Problem> {
    let line = given.referenced.line();
    let Meaning { description, examples } = given.value.unwrap_or_default().0;
    let description = prose(description, "description", MAX_PROSE_BYTES)?;
    let description = description.ok_or((line, "`semantic` needs a `description`".into()))?;
    let examples = examples.map(|examples| examples.0).unwrap_or_default();
    if examples.len() > MAX_EXAMPLES {
        return Err((line, format!("it has more than {MAX_EXAMPLES} examples")));
    }
    if examples.iter().any(|it| it.text.is_empty() || it.text.len() > MAX_PROSE_BYTES) {
        return Err((line, format!("an example is empty or longer than {MAX_PROSE_BYTES} bytes")));
    }
    Ok(Semantic { description, examples })
}

/// A text, which breaks the rule; `text` with `violates`; or a list of these.
struct Examples(Vec<Example>);

impl<'de> Deserialize<'de> for Examples {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Examples {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an example in quotes, or `text` and `violates`")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        Ok(Self(vec![Example { text: text.trim().into(), violates: true }]))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self, A::Error> {
        #[derive(Deserialize)]
        struct Labelled {
            text: String,
            violates: bool,
        }
        let Section(Labelled { text, violates }) =
            Section::deserialize(MapAccessDeserializer::new(map))?;
        Ok(Self(vec![Example { text: text.trim().into(), violates }]))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(Self(examples)) = list.next_element()? {
            self.0.extend(examples);
        }
        Ok(self)
    }
}
