//! The tools that tell how workspaces are, and what they produced.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::paging::fitting;
use crate::mcp::{Call, Declaration, Effect, Failure, Outcome, Tool, schema};
use crate::report::Response;
use crate::{Listed, Name, RunResult};

/// Of each stream. Two of them fit in a result even if every byte is escaped.
const MAX_EXCERPT_BYTES: usize = 16 << 10;
const MAX_LISTED: usize = 500;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new(Declaration {
            name: "workspace.list",
            description: "List the workspaces and their states, by name.",
            effect: Effect::Reads,
            output: schema::object(&[("workspaces", "array"), ("next_after?", "string")]),
            body: list,
        }),
        Tool::new(Declaration {
            name: "workspace.inspect",
            description: "Show a workspace's state and its latest runID.",
            effect: Effect::Reads,
            output: response(&[
                ("readiness?", "object"),
                ("containment?", "object"),
                ("rules?", "object"),
            ]),
            body: inspect,
        }),
        Tool::new(Declaration {
            name: "workspace.result",
            description: "Read the exit code and the output of a workspace's latest run, once it \
                has ended. Each stream comes 16 KiB at a time.",
            effect: Effect::Reads,
            output: response(&[("result", "object")]),
            body: result,
        }),
    ]
}

/// The schema of a [`Response`] that has these keys too.
pub fn response(more: &[(&str, &str)]) -> Value {
    let usual = [
        ("ok", "boolean"),
        ("backend", "string"),
        ("state", "string"),
        ("runID?", "string"),
        ("reason?", "string"),
        ("error?", "string"),
        ("event", "object"),
    ];
    schema::object(&[&usual, more].concat())
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct List {
    /// The next_after of a reply that did not hold them all.
    after: Option<Name>,
}

#[derive(Debug, Serialize)]
struct Listing {
    workspaces: Vec<Listed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_after: Option<Name>,
}

fn list(call: &Call, List { after }: List) -> Outcome<Listing> {
    let mut workspaces = call.microagent.list()?;
    workspaces.retain(|listed| Some(&listed.name) > after.as_ref());
    let kept = fitting(&workspaces).min(MAX_LISTED);
    let next_after = (kept < workspaces.len()).then(|| workspaces[kept - 1].name.clone());
    workspaces.truncate(kept);
    Ok(Listing { workspaces, next_after })
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Inspect {
    name: Name,
    /// full adds readiness, network, limits and what the run was made from.
    #[serde(default)]
    format: Detail,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Detail {
    #[default]
    Summary,
    Full,
}

fn inspect(call: &Call, Inspect { name, format }: Inspect) -> Outcome<Response> {
    let workspace = call.microagent.workspace(&name)?;
    let status = workspace.status()?;
    Ok(match format {
        Detail::Summary => Response::new(&status),
        // The output is for `workspace.result`, which checks who may read it.
        Detail::Full => Response::full(&workspace, &status)?.with_result(&workspace, &status, None),
    })
}

#[derive(Debug, Deserialize, JsonSchema)]
struct ReadResult {
    name: Name,
    #[serde(flatten)]
    excerpt: Excerpt,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct Excerpt {
    /// The byte at which stdout and stderr begin.
    #[serde(default)]
    offset: usize,
}

impl Excerpt {
    /// The counts of bytes stay those of the whole streams.
    pub fn of(&self, mut result: RunResult) -> RunResult {
        for stream in [&mut result.stdout.bytes, &mut result.stderr.bytes] {
            *stream = stream.iter().skip(self.offset).take(MAX_EXCERPT_BYTES).copied().collect();
        }
        result
    }
}

fn result(call: &Call, ReadResult { name, excerpt }: ReadResult) -> Outcome<Response> {
    let workspace = call.open_output(&name)?;
    let status = workspace.status()?;
    let response = Response::new(&status);
    match workspace.result(&status)? {
        Some(result) => Ok(response.with_result(&workspace, &status, Some(&excerpt.of(result)))),
        None => Err(Failure::from(workspace.no_result(&status))),
    }
}
