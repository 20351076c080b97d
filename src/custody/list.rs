//! The workspaces that are behind a fence.

use jiff::Timestamp;
use microagent_supervisor::describe;
use serde::Serialize;

use super::{Containment, ContainmentState, FENCE};
use crate::{Error, Microagent, Name, Operator, Release, Result, Trigger};

/// Where a fenced workspace stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Stage {
    InProgress,
    Contained,
    Released,
    /// Its records cannot be read.
    Unknown,
}

impl Stage {
    pub(super) fn of(
        containment: &Result<Option<Containment>>,
        release: &Result<Option<Release>>,
    ) -> Self {
        match (containment, release) {
            (_, Ok(Some(_))) => Self::Released,
            (Err(_), _) | (_, Err(_)) => Self::Unknown,
            (Ok(Some(it)), _) if it.state == ContainmentState::Contained => Self::Contained,
            _ => Self::InProgress,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Fenced {
    pub name: Name,
    pub stage: Stage,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator: Option<Operator>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trigger: Option<Trigger>,
    /// Why it cannot be read, or why its quarantine is not complete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl Microagent {
    /// Every workspace whose quarantine has begun, by name. One that is damaged hides no other.
    pub fn fenced(&self) -> Result<Vec<Fenced>> {
        Ok(Name::all_in(&self.workspaces())?.filter_map(|name| self.if_fenced(name)).collect())
    }

    fn if_fenced(&self, name: Name) -> Option<Fenced> {
        // A workspace that has lost its journal cannot be opened, and may still have its fence.
        let fence = self.workspaces().entry(name.as_str()).join(FENCE);
        if fence.try_exists().is_ok_and(|exists| !exists) {
            return None;
        }
        let (containment, release) = match self.workspace(&name) {
            Ok(workspace) => (workspace.containment(), workspace.release()),
            Err(Error::NoSuchWorkspace(_)) => return None,
            Err(error) => (Err(error), Ok(None)),
        };
        let damage = containment.as_ref().err().or(release.as_ref().err());
        let known = containment.as_ref().ok().and_then(Option::as_ref);
        Some(Fenced {
            name,
            stage: Stage::of(&containment, &release),
            accepted_at: known.map(|it| it.accepted_at),
            operator: known.map(|it| it.warrant.operator.clone()),
            reason: known.and_then(|it| it.warrant.request.reason.clone()),
            trigger: known.and_then(|it| it.warrant.trigger.clone()),
            error: damage.map(|it| describe(it)).or_else(|| known?.error.clone()),
        })
    }
}
