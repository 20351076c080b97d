//! A rule's `content`.

use std::sync::OnceLock;

use microagent_journal::agent::Coverage;
use regex_automata::meta::Regex;
use regex_syntax::ast::{self, Ast};
use regex_syntax::hir::Hir;
use regex_syntax::hir::literal::Extractor;
use regex_syntax::hir::translate::TranslatorBuilder;
use serde::{Deserialize, Serialize};

use super::folding::folded_characters;
use crate::budget::{Budget, Cost};
use crate::effects::Edit;
use crate::fuel::{Fuel, Result, Unreadable};

/// Each further match may take another pass over the text.
const MAX_COUNT: usize = 100;
const MAX_COMPILED_BYTES: usize = 4 << 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Content {
    pub text: String,
    /// Every match begins with one of these. To look for them is far cheaper than to compile.
    beginnings: Vec<String>,
    #[serde(skip)]
    compiled: OnceLock<Option<Regex>>,
}

#[derive(Debug, Clone, Copy)]
pub struct Hit {
    pub hunk_ordinal: u32,
    pub coverage: Coverage,
    pub count: u32,
}

impl Content {
    pub fn new(text: String, budget: &mut Budget) -> Result<Self, String> {
        if text.contains('\u{8}') {
            return Err("has a backspace; put \\b in single quotes".into());
        }
        budget.spend(Cost::Regexes, 1)?;
        budget.spend(Cost::RegexBytes, text.len())?;
        let syntax = parse(&text)?;
        budget.spend(Cost::FoldedCharacters, folded_characters(&syntax))?;
        let meaning = translate(&text, &syntax)?;
        budget.spend(Cost::CompiledBytes, compile(&meaning)?.memory_usage())?;
        let prefixes = Extractor::new().limit_total(32).extract(&meaning);
        // A prefix may end within a character.
        let whole =
            |bytes: &[u8]| bytes.utf8_chunks().next().map_or("", |it| it.valid()).to_owned();
        let beginnings = match prefixes.literals() {
            Some(literals) => literals.iter().map(|literal| whole(literal.as_bytes())).collect(),
            None => vec![String::new()],
        };
        Ok(Self { text, beginnings, compiled: OnceLock::new() })
    }

    fn count(&self, hunk: &str, fuel: &Fuel) -> Result<usize> {
        fuel.spend((1 + hunk.len() / 128) * self.beginnings.len())?;
        if hunk.is_empty() || !self.beginnings.iter().any(|beginning| hunk.contains(beginning)) {
            return Ok(0);
        }
        fuel.spend(hunk.len())?;
        let regex = self.compiled.get_or_init(|| {
            parse(&self.text).and_then(|syntax| compile(&translate(&self.text, &syntax)?)).ok()
        });
        Ok(regex.as_ref().ok_or(Unreadable)?.find_iter(hunk).take(MAX_COUNT).count())
    }
}

fn parse(text: &str) -> Result<Ast, String> {
    ast::parse::Parser::new().parse(text).map_err(|error| format!("is no regex: {}", error.kind()))
}

fn translate(text: &str, syntax: &Ast) -> Result<Hir, String> {
    let mut translator = TranslatorBuilder::new().multi_line(true).crlf(true).build();
    translator.translate(text, syntax).map_err(|error| format!("is no regex: {}", error.kind()))
}

fn compile(meaning: &Hir) -> Result<Regex, String> {
    let config = Regex::config().nfa_size_limit(Some(MAX_COMPILED_BYTES));
    let compiled = Regex::builder().configure(config).build_from_hir(meaning);
    compiled.map_err(|_| "is too large a regex; lower its counts of repetition".into())
}

pub fn find(contents: &[Content], edit: &Edit, fuel: &Fuel) -> Result<Option<Hit>> {
    let (mut first, mut count) = (None, 0);
    for (hunk_ordinal, hunk) in (1..).zip(&edit.hunks) {
        for content in contents {
            count += content.count(hunk, fuel)?;
        }
        if count > 0 {
            first.get_or_insert(hunk_ordinal);
        }
        if count >= MAX_COUNT {
            break;
        }
    }
    let count = count.min(MAX_COUNT).try_into().unwrap_or(u32::MAX);
    Ok(first.map(|hunk_ordinal| Hit { hunk_ordinal, coverage: edit.coverage, count }))
}
