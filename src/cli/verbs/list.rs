use serde::Serialize;

use super::DONE;
use crate::cli::console::{headed_table, time};
use crate::cli::failure::Outcome;
use crate::cli::globals::Context;
use crate::{Listed, State};

#[derive(Serialize)]
struct Document<'a> {
    workspaces: &'a [Listed],
}

pub fn all(context: &Context) -> Outcome {
    show(context, &context.microagent.list()?)
}

/// One that cannot be read may be live, so it is shown.
pub fn live(context: &Context) -> Outcome {
    let mut workspaces = context.microagent.list()?;
    workspaces.retain(|listed| {
        listed.state.is_none_or(|state| state.is_live() || state == State::Quarantined)
    });
    show(context, &workspaces)
}

fn show(context: &Context, workspaces: &[Listed]) -> Outcome {
    let heading = ["NAME", "STATE", "BACKEND", "PROFILE", "NETWORK", "RESTART", "SINCE"];
    context
        .console
        .print(&Document { workspaces }, || headed_table(heading, workspaces.iter().map(row)))?;
    DONE
}

fn row(listed: &Listed) -> [String; 7] {
    fn cell(value: Option<impl ToString>) -> String {
        value.map_or_else(|| "-".into(), |value| value.to_string())
    }
    [
        listed.name.to_string(),
        listed.state.map_or_else(|| "unknown".into(), |state| state.to_string()),
        cell(listed.backend),
        cell(listed.profile),
        cell(listed.network.as_ref()),
        cell(listed.restart),
        cell(listed.error.clone().or(listed.observed_at.map(time))),
    ]
}
