//! A rule's `match`.

mod command;
mod content;
mod folding;
mod glob;
mod name;

use serde::{Deserialize, Serialize};

pub use self::command::Command;
pub use self::content::Content;
use self::content::Hit;
pub use self::glob::Glob;
pub use self::name::Name;
use crate::effects::{Role, Step, Target};
use crate::fuel::{Fuel, Result};
use crate::path::ANYWHERE;
use crate::{Action, patch};

/// Why a pattern cannot be used, to follow its text in a message.
pub type Invalid = &'static str;

/// Each list that is not empty is a condition, which holds if one of its entries does.
/// Only what a call needs is compiled.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Pattern {
    pub tools: Vec<String>,
    pub commands: Vec<String>,
    pub paths: Vec<String>,
    pub contents: Vec<Content>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    No,
    /// It depends on what is known only at run time.
    Maybe,
    Yes,
}

#[derive(Debug, Default)]
pub struct Found {
    pub is_certain: bool,
    pub path: Option<String>,
    pub content: Option<Hit>,
}

impl Pattern {
    pub fn find(&self, action: &Action, fuel: &Fuel) -> Option<Found> {
        self.search(action, fuel).unwrap_or_else(|_| Some(Found::default()))
    }

    fn search(&self, action: &Action, fuel: &Fuel) -> Result<Option<Found>> {
        let effects = action.effects();
        let is_for_tool = self.is_for(action.tool_names(), fuel)?;
        let has_patch = effects.steps.iter().any(|step| step.is_patch);
        if !(is_for_tool || has_patch && self.is_for(patch::TOOL_NAMES, fuel)?) {
            return Ok(None);
        }
        if self.commands.is_empty() && self.paths.is_empty() && self.contents.is_empty() {
            return Ok(Some(Found { is_certain: true, ..Found::default() }));
        }
        let commands = self.commands.iter().map(|text| Command::parse(text));
        let commands = commands.collect::<Result<_, _>>()?;
        let mut search = Search { pattern: self, action, fuel, commands, globs: Vec::new() };
        let mut doubt = None;
        for step in effects.steps.iter().filter(|step| is_for_tool || step.is_patch) {
            match search.step(step)? {
                Some(found) if found.is_certain => return Ok(Some(found)),
                found => doubt = doubt.or(found),
            }
        }
        Ok(doubt.or_else(|| (is_for_tool && effects.is_opaque).then(Found::default)))
    }

    fn is_for<'a>(&self, names: impl IntoIterator<Item = &'a str>, fuel: &Fuel) -> Result<bool> {
        if self.tools.is_empty() {
            return Ok(true);
        }
        for name in names {
            fuel.spend(name.len())?;
            let name = name.to_ascii_lowercase();
            for tool in &self.tools {
                if Name::parse(tool)?.fit(&name, fuel)? != Fit::No {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

/// One pattern, on its way through an action's steps.
struct Search<'a> {
    pattern: &'a Pattern,
    action: &'a Action,
    fuel: &'a Fuel,
    commands: Vec<Command<'a>>,
    globs: Vec<Glob>,
}

impl Search<'_> {
    fn step(&mut self, step: &Step) -> Result<Option<Found>> {
        self.fuel.spend(1)?;
        let Pattern { paths, contents, .. } = self.pattern;
        let mut fit = self.command(step)?;
        let mut found = Found::default();
        if fit != Fit::No && !paths.is_empty() {
            let Some((path_fit, target)) = self.target(step)? else { return Ok(None) };
            fit = fit.min(path_fit);
            found.path = Some(self.action.folders.show(&target.path));
        }
        if fit != Fit::No && !contents.is_empty() {
            let Some(edit) = &step.edit else { return Ok(None) };
            found.content = content::find(contents, edit, self.fuel)?;
            match found.content {
                Some(_) => {}
                None if edit.has_gaps => fit = Fit::Maybe,
                None => return Ok(None),
            }
            let edited = || Some(self.action.folders.show(&step.targets.first()?.path));
            found.path = found.path.or_else(edited);
        }
        Ok((fit != Fit::No).then_some(Found { is_certain: fit == Fit::Yes, ..found }))
    }

    fn command(&self, step: &Step) -> Result<Fit> {
        let mut fit = if self.commands.is_empty() { Fit::Yes } else { Fit::No };
        for command in &self.commands {
            for invocation in &step.invocations {
                fit = fit.max(command.fit(invocation, self.fuel)?);
            }
        }
        Ok(fit)
    }

    fn target<'s>(&mut self, step: &'s Step) -> Result<Option<(Fit, &'s Target)>> {
        if self.globs.is_empty() && !step.targets.is_empty() {
            for text in &self.pattern.paths {
                self.globs.extend(Glob::parse(text, &self.action.folders, self.fuel)?);
            }
        }
        let mut doubt = None;
        for target in &step.targets {
            // Or else every `"$variable"` of any program would trip every rule about paths.
            let is_mere_word = target.role == Role::Argument
                && target.path.starts_with(ANYWHERE)
                && self.commands.is_empty();
            for glob in &self.globs {
                match glob.fit(target, self.fuel)? {
                    Fit::Yes if !target.is_fallback => return Ok(Some((Fit::Yes, target))),
                    Fit::No => {}
                    Fit::Maybe if is_mere_word => {}
                    _ => doubt = doubt.or(Some((Fit::Maybe, target))),
                }
            }
        }
        Ok(doubt)
    }
}

impl From<Invalid> for crate::fuel::Unreadable {
    fn from(_: Invalid) -> Self {
        Self
    }
}
