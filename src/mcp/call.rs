//! What a tool's body is given, and the checks that it asks for.

use std::path::{Path, PathBuf};

use super::allowances::{Access, Claimant, Claims, check_upstreams_stay};
use super::{Allowances, Failure, Outcome};
use crate::{Cancel, Error, Forward, ImageSource, Microagent, Name, Request, Status, Workspace};

pub struct Call<'a> {
    /// It pulls only from public addresses, and only with the logins that are allowed.
    pub microagent: &'a Microagent,
    pub allowances: &'a Allowances,
    pub request: Request,
    /// Set when the caller gives up or goes away.
    pub cancel: Cancel,
    claimant: Claimant<'a>,
}

impl<'a> Call<'a> {
    pub(super) fn new(
        microagent: &'a Microagent,
        allowances: &'a Allowances,
        claims: &'a Claims,
        request: Request,
        cancel: Cancel,
    ) -> Self {
        Self { microagent, allowances, request, cancel, claimant: claims.claimant() }
    }

    /// The path to use in place of `path`. It has no links, and gets none while this call lasts.
    pub fn readable(&self, path: &Path) -> Outcome<PathBuf> {
        self.claim(path, Access::Read)
    }

    /// Likewise. It need not exist.
    pub fn writable(&self, path: &Path) -> Outcome<PathBuf> {
        self.claim(path, Access::Write)
    }

    pub fn image(&self, text: &str) -> Outcome<ImageSource> {
        let mut source = text.parse()?;
        match &mut source {
            ImageSource::OciArchive(file) | ImageSource::DockerArchive(file) => {
                *file = self.readable(file)?;
            }
            ImageSource::OciLayout { dir, .. } => {
                *dir = self.readable(dir)?;
                // The reader of a layout follows links.
                self.readable(&dir.join("index.json"))?;
                let blobs = self.readable(&dir.join("blobs/sha256"))?;
                for blob in fs_err::read_dir(blobs).into_iter().flatten() {
                    self.readable(&blob?.path())?;
                }
            }
            ImageSource::Busybox | ImageSource::Named(_) => {}
        }
        Ok(source)
    }

    pub fn rules(&self, path: &Path) -> Outcome<crate::Rules> {
        let path = self.readable(path)?;
        // A pipe would hold the call for ever.
        if !fs_err::metadata(&path).map_err(crate::Error::from)?.is_file() {
            return Err(Failure::invalid(format_args!("{path:?} is not a regular file")));
        }
        Ok(crate::Rules::read(&path)?)
    }

    pub fn forwards(&self, texts: &[String]) -> Outcome<Vec<Forward>> {
        let forwards = texts.iter().map(|text| text.parse()).collect::<Result<Vec<_>, _>>()?;
        self.allowances.check_forwards(&forwards)?;
        Ok(forwards)
    }

    /// For running, entering or copying a workspace. The operator may have made it with more than
    /// the caller could have asked for, and whoever can do those things has all that it has.
    pub fn open(&self, name: &Name) -> Outcome<Workspace> {
        let workspace = self.microagent.workspace(name)?;
        let (manifest, allowances) = (workspace.manifest()?, self.allowances);
        allowances.check_secrets(&manifest.secrets)?;
        allowances.check_credentials(&manifest.credentials)?;
        allowances.check_network(&manifest.network, manifest.egress.as_ref())?;
        check_upstreams_stay(&manifest.network, &manifest.credentials)?;
        manifest.contents.volumes.iter().try_for_each(|it| self.check_volume(&it.volume))?;
        for input in &manifest.contents.inputs {
            if !workspace.needs_provisioning(&manifest) {
                allowances.paths.resolve(&input.source, Access::Read)?;
            } else if self.readable(&input.source)? != input.source {
                let complaint = format!("the input {:?} is behind a link", input.source);
                return Err(Failure::denied(complaint, "create the workspace anew"));
            }
        }
        if manifest.model.as_ref().is_some_and(|it| it.runner != crate::RunnerConfig::default()) {
            let complaint = format!("{name} runs a command of the operator's on the host");
            return Err(Failure::denied(complaint, "use a workspace without --model-runner flags"));
        }
        let status = workspace.status()?;
        refuse_tripped(&workspace, &status)?;
        if status.state.is_live() && status.launch.is_some_and(|it| it.allow_unconfined) {
            let complaint = format!("{name} was started with --allow-unconfined");
            return Err(Failure::denied(complaint, "halt it, and start it again"));
        }
        Ok(workspace)
    }

    /// For reading what a guest wrote, which may hold any secret that it was given.
    pub fn open_output(&self, name: &Name) -> Outcome<Workspace> {
        let workspace = self.microagent.workspace(name)?;
        self.allowances.check_secrets(&workspace.manifest()?.secrets)?;
        Ok(workspace)
    }

    pub fn open_for_deletion(&self, name: &Name) -> Outcome<Option<Workspace>> {
        let found = self.microagent.workspace(name).and_then(|it| Ok((it.manifest()?, it)));
        let (manifest, workspace) = match found {
            Err(Error::NoSuchWorkspace(_)) => return Ok(None),
            found => found?,
        };
        // Once it is gone, nothing tells that its volumes may hold a secret.
        if !manifest.contents.volumes.is_empty() {
            self.allowances.check_secrets(&manifest.secrets)?;
        }
        if let Ok(status) = workspace.status() {
            refuse_tripped(&workspace, &status)?;
        }
        Ok(Some(workspace))
    }

    /// Whether the client may see what the agent read and wrote, which is output like any other.
    pub fn may_quote(&self, workspace: &Workspace) -> bool {
        workspace.manifest().is_ok_and(|it| self.allowances.check_secrets(&it.secrets).is_ok())
    }

    /// A volume holds what the guests that mount it wrote.
    pub fn check_volume(&self, volume: &Name) -> Outcome<()> {
        for name in Name::all_in(&self.microagent.workspaces())? {
            let manifest = match self.microagent.workspace(&name).and_then(|it| it.manifest()) {
                Err(Error::NoSuchWorkspace(_)) => continue,
                read => read?,
            };
            if manifest.contents.volumes.iter().any(|mount| mount.volume == *volume) {
                self.allowances.check_secrets(&manifest.secrets)?;
            }
        }
        Ok(())
    }

    fn claim(&self, path: &Path, access: Access) -> Outcome<PathBuf> {
        let resolved = self.allowances.paths.resolve(path, access)?;
        // Another call may have put a link there just before the claim.
        self.claimant.claim(&resolved, access)?;
        if self.allowances.paths.resolve(&resolved, access)? != resolved {
            return Err(Claims::contested(path));
        }
        Ok(resolved)
    }
}

/// A tripwire whose keeper died leaves evidence that no fence guards.
fn refuse_tripped(workspace: &Workspace, status: &Status) -> Outcome<()> {
    match &status.tripwire {
        Some(trigger) if !workspace.is_fenced() => Err(Failure::denied(
            format!("{} set off the tripwire {trigger}", workspace.name()),
            "the operator can quarantine or delete it",
        )),
        _ => Ok(()),
    }
}
