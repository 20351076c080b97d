//! The keys of a rule's `match`, and what makes their entries valid.

use serde::Deserialize;
use serde_saphyr::Spanned;

use super::schema::{Given, Problem, given};
use crate::budget::{Budget, Cost};
use crate::fuel::Fuel;
use crate::marks;
use crate::path::Folders;
use crate::pattern::{Command, Content, Glob, Name, Pattern};
use crate::yaml::{Section, Texts, Whole};

const MAX_ENTRIES: usize = 100;
const MAX_PATTERN_BYTES: usize = 1000;
/// Enough for the longest glob with the most choices.
const GLOB_FUEL: usize = 1 << 20;

#[derive(Default, Deserialize)]
pub struct Conditions {
    #[serde(default, deserialize_with = "given")]
    tool: Given<Whole<Texts>>,
    #[serde(default, deserialize_with = "given")]
    command: Given<Whole<Texts>>,
    #[serde(default, deserialize_with = "given")]
    path: Given<Whole<Texts>>,
    #[serde(default, deserialize_with = "given")]
    content: Given<Whole<Texts>>,
}

pub fn pattern(
    given: Spanned<Option<Section<Conditions>>>,
    budget: &mut Budget,
) -> Result<Pattern, Problem> {
    let Conditions { tool, command, path, content } = given.value.unwrap_or_default().0;
    if [&tool, &command, &path, &content].iter().all(|condition| condition.is_none()) {
        let problem = "`match` is empty; give it `tool`, `command`, `path` or `content`";
        return Err((given.referenced.line(), problem.into()));
    }
    let mut pattern = Pattern {
        tools: list(tool, "tool", valid_tool)?,
        commands: list(command, "command", |text| {
            Command::parse(text.trim())?;
            Ok(text.split_whitespace().collect::<Vec<_>>().join(" "))
        })?,
        paths: list(path, "path", |text| valid_path(text.trim(), budget))?,
        // The end of a line comes with YAML's `|`, and is not meant.
        contents: list(content, "content", |text| {
            Content::new(text.trim_end_matches('\n').into(), budget)
        })?,
    };
    for texts in [&mut pattern.tools, &mut pattern.commands, &mut pattern.paths] {
        texts.sort();
        texts.dedup();
    }
    pattern.contents.sort_by(|one, other| one.text.cmp(&other.text));
    pattern.contents.dedup_by(|one, other| one.text == other.text);
    Ok(pattern)
}

fn valid_tool(text: &str) -> Result<String, String> {
    let text = text.trim().to_ascii_lowercase();
    let is_allowed = |it: char| it.is_ascii_alphanumeric() || "_-.:*?".contains(it);
    if !text.chars().all(is_allowed) || text.contains(".*") {
        return Err("is not a name or a glob; for several, write a list, as [Edit, Write]".into());
    }
    Name::parse(&text)?;
    Ok(text)
}

fn valid_path(text: &str, budget: &mut Budget) -> Result<String, String> {
    // With a known home there is one glob for each choice.
    let folders = Folders { is_home_guessed: false, ..Folders::new("/") };
    let choices = Glob::parse(text, &folders, &Fuel::new(GLOB_FUEL))?.len();
    budget.spend(Cost::GlobBytes, choices * text.len())?;
    Ok(text.into())
}

fn list<T>(
    given: Given<Whole<Texts>>,
    key: &str,
    mut validate: impl FnMut(&str) -> Result<T, String>,
) -> Result<Vec<T>, Problem> {
    let Some(Spanned { value, referenced, .. }) = given else { return Ok(Vec::new()) };
    let line = referenced.line();
    let texts = value.map(|texts| texts.0.into_vec()).unwrap_or_default();
    if texts.is_empty() || texts.iter().any(|text| text.trim().is_empty()) {
        return Err((
            line,
            format!("`{key}` is empty; a value such as \">\" or \"~\" needs quotes"),
        ));
    }
    if texts.len() > MAX_ENTRIES {
        return Err((line, format!("`{key}` has more than {MAX_ENTRIES} entries")));
    }
    let checked = texts.iter().map(|text| match text {
        _ if text.len() > MAX_PATTERN_BYTES => {
            Err(format!("a `{key}` is longer than {MAX_PATTERN_BYTES} bytes"))
        }
        _ if !marks::is_literal(text) => Err(format!("a `{key}` has a Unicode noncharacter")),
        _ if is_typeset(text, key) => Err(format!(
            "the {key} `{text}` has a curly quote, a long dash or an odd space, and would not \
             match; type the plain character"
        )),
        _ if key != "content" && text.trim().contains('\n') => {
            Err(format!("a `{key}` has several lines; write a list"))
        }
        _ => validate(text).map_err(|problem| format!("the {key} `{text}` {problem}")),
    });
    checked.collect::<Result<_, _>>().map_err(|problem| (line, problem))
}

/// Whether it seems to have been through a word processor.
fn is_typeset(text: &str, key: &str) -> bool {
    let is_quoted = text.starts_with(['‘', '“']) && text.ends_with(['’', '”']);
    is_quoted
        || key == "command" && text.contains(['–', '—', '‘', '’', '“', '”'])
        || key != "content" && text.contains('\u{200b}')
        || key != "command" && text.contains('\u{a0}')
}
