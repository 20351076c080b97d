//! Verbs over all workspaces.

use std::path::PathBuf;

use jiff::Timestamp;
use microagent_journal::{Backend, State};
use microagent_supervisor::describe;
use serde::{Serialize, Serializer};

use crate::{Error, Microagent, Name, Profile, Result};

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Listed {
    pub name: Name,
    /// Absent, and shown as `unknown`, if the workspace cannot be read.
    #[serde(serialize_with = "or_unknown")]
    pub state: Option<State>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backend: Option<Backend>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<Profile>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart: Option<crate::Restart>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rootfs_path: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serial_path: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

fn or_unknown<S: Serializer>(state: &Option<State>, serializer: S) -> Result<S::Ok, S::Error> {
    match state {
        Some(state) => state.serialize(serializer),
        None => serializer.serialize_str("unknown"),
    }
}

/// What `gc` did.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize)]
#[non_exhaustive]
pub struct Collected {
    pub checked: usize,
    pub reaped: Vec<Reaped>,
    /// The workspaces that could not be checked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed: Vec<Listed>,
    pub expired_journals: usize,
    pub stale_templates: usize,
}

/// A workspace whose supervisor had died.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Reaped {
    pub name: Name,
    pub was: State,
}

impl Microagent {
    /// Every workspace, reconciled, by name. One that is damaged hides no other.
    pub fn list(&self) -> Result<Vec<Listed>> {
        Ok(self.survey()?.into_iter().map(|(listed, _)| listed).collect())
    }

    /// Reconciles every workspace, and removes what interrupted work and old versions left.
    pub fn gc(&self) -> Result<Collected> {
        let mut collected = Collected::default();
        for (mut listed, reaped_from) in self.survey()? {
            collected.checked += 1;
            collected
                .reaped
                .extend(reaped_from.map(|was| Reaped { name: listed.name.clone(), was }));
            match self.workspace(&listed.name).and_then(|it| it.sweep_snapshots()) {
                Ok(()) | Err(Error::NoSuchWorkspace(_)) => {}
                Err(error) => listed.error = listed.error.or(Some(describe(&error))),
            }
            collected.failed.extend(listed.error.is_some().then_some(listed));
        }
        self.sweep_staging()?;
        self.sweep_runners()?;
        self.local().tidy_holds()?;
        collected.expired_journals = self.tidy_history()?;
        collected.stale_templates = self.discard_stale_templates()?;
        if let Some(cgroups) = &self.settings.cgroups {
            cgroups.sweep()?;
        }
        Ok(collected)
    }

    /// Each workspace, and the state that it was in if its supervisor was found dead.
    fn survey(&self) -> Result<Vec<(Listed, Option<State>)>> {
        let names = Name::all_in(&self.workspaces())?;
        let inspect = |name| {
            let mut listed = Listed {
                name,
                state: None,
                backend: None,
                profile: None,
                restart: None,
                network: None,
                observed_at: None,
                rootfs_path: None,
                serial_path: None,
                error: None,
            };
            match self.fill_in(&mut listed) {
                Ok(reaped_from) => Some((listed, reaped_from)),
                Err(Error::NoSuchWorkspace(_)) => None,
                Err(error) => Some((Listed { error: Some(describe(&error)), ..listed }, None)),
            }
        };
        Ok(names.filter_map(inspect).collect())
    }

    fn fill_in(&self, listed: &mut Listed) -> Result<Option<State>> {
        let workspace = self.workspace(&listed.name)?;
        let observed = workspace.observe()?;
        let last = observed.last;
        listed.state = Some(last.state);
        listed.backend = Some(last.subject.backend);
        listed.observed_at = Some(last.occurred_at);
        listed.rootfs_path = Some(workspace.disk_path());
        listed.serial_path = last.subject.run_id.map(|run| workspace.serial_path(run));
        let manifest = workspace.manifest()?;
        listed.profile = Some(manifest.profile);
        listed.restart = Some(manifest.restart);
        listed.network = Some(manifest.network.mode.to_string());
        Ok(observed.reaped_from)
    }
}
