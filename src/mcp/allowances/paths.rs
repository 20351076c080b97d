//! The files of the host that tools may touch.

use std::path::{Component, Path, PathBuf};

use serde::Serialize;

use super::AllowanceError;
use crate::mcp::{Failure, Outcome};
use crate::registry::login_stores;
use crate::secrets::helper_places;
use crate::{Error, Microagent};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

#[derive(Debug, Serialize)]
pub struct Paths {
    read: Vec<String>,
    write: Vec<String>,
    /// Out of reach even under an allowed folder.
    #[serde(skip)]
    private: Vec<PathBuf>,
    /// What a later call would run, so never to be written.
    #[serde(skip)]
    programs: Vec<PathBuf>,
}

impl Paths {
    pub fn new(
        read: &[PathBuf],
        write: &[PathBuf],
        secret_files: Vec<PathBuf>,
        microagent: &Microagent,
    ) -> Result<Self, AllowanceError> {
        let roots = |paths: &[PathBuf]| -> Result<Vec<String>, AllowanceError> {
            let root = |path: &PathBuf| {
                let resolved = fs_err::canonicalize(path).map_err(Error::from)?;
                let text = resolved.into_os_string().into_string();
                text.map_err(|_| AllowanceError::NotText(path.clone()))
            };
            paths.iter().map(root).collect()
        };
        // This process's variables and memory are files in `/proc`.
        let fixed = [microagent.state_dir().into(), "/proc".into(), "/sys".into()];
        let private = fixed.into_iter().chain(login_stores()).chain(secret_files);
        let own =
            [microagent.keeper_path(), microagent.supervisor_path(), microagent.gateway_path()];
        let programs = own.into_iter().flatten().chain(helper_places());
        Ok(Self {
            read: roots(read)?,
            write: roots(write)?,
            private: private.flat_map(both_forms).collect(),
            programs: programs.flat_map(both_forms).collect(),
        })
    }

    /// A refusal does not tell whether a path outside the allowance exists.
    pub fn resolve(&self, path: &Path, access: Access) -> Outcome<PathBuf> {
        let (read, programs, remedy) = match access {
            Access::Read => (&self.read[..], &[][..], "the operator can pass --allow-read"),
            Access::Write => (&[][..], &self.programs[..], "the operator can pass --allow-write"),
        };
        if path.components().any(|part| part == Component::ParentDir) {
            return Err(Failure::denied(format!("{path:?} has a `..`"), "give the direct path"));
        }
        let is_allowed =
            |it: &PathBuf| read.iter().chain(&self.write).any(|root| it.starts_with(root));
        let Some(resolved) = without_links(path).filter(is_allowed) else {
            let complaint = format!("{path:?} is not among the host's paths that are allowed");
            return Err(Failure::denied(complaint, remedy));
        };
        let mut guarded = self.private.iter().chain(programs);
        if guarded.any(|it| resolved.starts_with(it) || it.starts_with(&resolved)) {
            let complaint = format!("{path:?} overlaps microagent's own files or a credential");
            return Err(Failure::denied(complaint, "name a file or folder beside them"));
        }
        Ok(resolved)
    }
}

/// Where a link is, and where it leads.
fn both_forms(path: PathBuf) -> impl Iterator<Item = PathBuf> {
    let absolute = std::path::absolute(&path).unwrap_or(path);
    let parent = absolute.parent().and_then(without_links);
    let place = parent.zip(absolute.file_name()).map(|(parent, name)| parent.join(name));
    place.into_iter().chain(without_links(&absolute))
}

/// Resolves as much of `path` as exists. A link that leads nowhere has no answer.
fn without_links(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    let existing = path.ancestors().find(|it| it.symlink_metadata().is_ok())?;
    let mut resolved = existing.canonicalize().ok()?;
    resolved.extend(path.strip_prefix(existing).ok()?);
    Some(resolved)
}
