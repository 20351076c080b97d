//! Gathers all that a run needs, and hands it to a new supervisor.

use std::io::Read;
use std::mem::take;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use microagent_cache::{Cache, Progress, create_private_dirs};
use microagent_jailer::{Enforcement, parcel};
use microagent_journal::access::Access;
use microagent_journal::{
    BootInputs, Entry, Event, Launch, Reason, Request, RunId, StartMethod, Subject, Transition,
    run_files,
};
use microagent_supervisor::describe;
use microagent_supervisor::plan::{Attachment, Cue, Plan, RunPlan, Task};
use microagent_supervisor::requests::Verb;
use microagent_wire::Job;

use super::machine::Prepared;
use super::{Cancel, JOURNAL, MANIFEST, RUNS, SUPERVISOR_LOG, Status, Tag, Workspace};
use crate::files::{self, Durability};
use crate::host::watch::any_readable;
use crate::manifest::{check_purpose, unless_zero};
use crate::{Manifest, Result, Sizing, models};

/// How many earlier runs keep their output and logs.
const KEPT_RUNS: usize = 7;

const FENCE_RECHECK: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct StartOptions {
    /// Boots the kernel for this run, whatever the workspace's own start method.
    pub cold: bool,
    /// Lets this run go ahead on a host that cannot enforce the whole jail.
    pub allow_unconfined: bool,
    /// Puts this snapshot's disk back, and continues its machine.
    pub from_snapshot: Option<Tag>,
    pub cancel: Cancel,
    /// This and the following change the workspace for later runs too.
    pub sizing: Sizing,
    pub timeout: Option<Duration>,
    pub ttl: Option<Duration>,
    pub kernel: Option<PathBuf>,
}

/// The workload's standard streams. The run is ended if the leash is dropped.
#[derive(Debug)]
#[non_exhaustive]
pub struct Attached {
    pub stdin: UnixStream,
    pub stdout: UnixStream,
    pub stderr: UnixStream,
    pub leash: UnixStream,
}

impl Workspace {
    /// Starts a run that outlives this process. Returns once `running`, or the run's end, is durable.
    pub fn start(
        &self,
        options: &StartOptions,
        request: &Request,
        progress: &dyn Progress,
    ) -> Result<Status> {
        self.start_with(options, request, progress, || Ok((None, ())))?;
        self.status()
    }

    /// Starts a run whose streams the caller serves. If it fails to start, they are at their end.
    pub fn start_attached(
        &self,
        options: &StartOptions,
        request: &Request,
        progress: &dyn Progress,
    ) -> Result<Attached> {
        let (leash, (stdin, stdout, stderr)) =
            self.start_with(options, request, progress, || {
                let (stdin, stdout, stderr) =
                    (UnixStream::pair()?, UnixStream::pair()?, UnixStream::pair()?);
                let theirs = Attachment { stdin: stdin.0, stdout: stdout.0, stderr: stderr.0 };
                Ok((Some(theirs), (stdin.1, stdout.1, stderr.1)))
            })?;
        Ok(Attached { stdin, stdout, stderr, leash })
    }

    fn start_with<T>(
        &self,
        options: &StartOptions,
        request: &Request,
        progress: &dyn Progress,
        attach: impl Fn() -> Result<(Option<Attachment>, T)>,
    ) -> Result<(UnixStream, T)> {
        check_purpose("--reason", request.reason.as_deref())?;
        let mut may_retry = true;
        loop {
            self.refuse_fenced()?;
            self.observe()?.last.state.after(Transition::Start)?;
            let mut prepared = self.prepare(options, request, progress, |it| {
                self.wiring(it, &options.cancel, progress)
            })?;
            options.cancel.check()?;
            let template = prepared.template.take();
            let (attachment, ours) = attach()?;
            progress.begin("Starting", None);
            let manifest = prepared.manifest.clone();
            let mut socket = self.launch(prepared, attachment, request)?;
            let mut cue = self.await_cue(&mut socket)?;
            if cue == Some(Cue::Staged) && self.needs_provisioning(&manifest) {
                may_retry = false;
                let verdict = self
                    .provision(&manifest, &options.cancel, request, progress)
                    .map_err(|error| describe(&error));
                self.yield_to_quarantine()?;
                // A refusal means that the run is ending anyway.
                self.order(Verb::Launch(verdict), request)?;
                cue = self.await_cue(&mut socket)?;
            }
            if cue == Some(Cue::Up) {
                return Ok((socket, ours));
            }
            self.yield_to_quarantine()?;
            self.await_exit()?;
            // The guest never spoke, so nothing of the workload can have run twice.
            let was_silent = self
                .status()?
                .ending
                .is_some_and(|it| it.exit_code.is_none() && it.reason != Reason::Killed);
            match template {
                Some(template)
                    if may_retry
                        && was_silent
                        && self.microagent.discard_if_unusable(&template)? =>
                {
                    may_retry = false
                }
                _ => return Ok((socket, ours)),
            }
        }
    }

    /// The supervisor is named before `starting` is recorded, and gets its plan after. Wherever
    /// this process dies, a reader of that record has a supervisor to probe.
    fn launch(
        &self,
        prepared: Prepared,
        attachment: Option<Attachment>,
        request: &Request,
    ) -> Result<UnixStream> {
        let Prepared {
            manifest,
            backend,
            method,
            machine,
            inputs,
            mut journal,
            locks,
            mut wiring,
            ..
        } = prepared;
        let _gate = self.unfenced_gate()?;
        self.check_mandate(request)?;
        let run_id = RunId::generate();
        let run_folder = self.run_folder(run_id);
        journal.reserve()?;
        self.forget_old_runs(journal.subject().run_id)?;
        create_private_dirs(&run_folder)?;
        let requests = self.bind_socket()?;
        let (surroundings, accesses) = (wiring.surroundings.clone(), take(&mut wiring.accesses));
        let (keeper, worker) = (wiring.lifeline.take(), wiring.model_worker.take());
        let (gateway, handover) = self.plan_gateway(wiring, &machine)?.unzip();
        let (mut child, socket) =
            self.microagent.spawn_supervisor(files::create(&run_folder.join(SUPERVISOR_LOG))?)?;
        let installed = self.install_supervisor(Some(run_id), child.id(), machine.shape);
        // A caller that lives on must not collect zombies.
        std::thread::Builder::new().name("reaper".into()).spawn(move || child.wait())?;
        let host_limits = installed?;

        if manifest != self.manifest()? {
            journal.append([manifest.written(request)?])?;
            files::replace(&self.folder.join(MANIFEST), &manifest.to_bytes()?, Durability::Synced)?;
        }
        let launch = Launch {
            method,
            allow_unconfined: machine.enforcement == Enforcement::BestEffort,
            time_scale: machine.time_scale,
            lease_seconds: manifest.ttl.unwrap_or_default().as_secs(),
            host_limits,
        };
        self.link_into(run_id, run_files::RESULT)?;
        journal.set_subject(Subject {
            backend,
            run_id: Some(run_id),
            correlation_id: run_id.0,
            ..journal.subject().clone()
        });
        // No value is handed over before its use is durable.
        let accesses = accesses.into_iter().map(|it| Entry::access(Access::Secret(it), request));
        let attached = worker.iter().map(models::attached);
        let attached = attached.map(|(event, detail)| Entry::new(event, detail, request));
        let opening =
            opening_entries(launch, inputs, request).into_iter().chain(attached).chain(accesses);
        journal.append_sparing_reserve(opening)?;
        self.write_recent_events(&run_folder.join(run_files::EVENTS))?;
        self.link_into(run_id, run_files::EVENTS)?;

        self.use_up_continuation()?;
        let continues = method == StartMethod::Snapshot;
        let run = RunPlan {
            run_id,
            job: Job {
                awaits_launch: !continues && self.needs_provisioning(&manifest),
                surroundings,
                ..manifest.job()?
            },
            continues,
            limits: manifest.limits(),
            journal: files::private().append(true).open(self.folder.join(JOURNAL))?.into_file(),
            last_record: self.last_record()?,
            closing_marker: worker.map(models::released),
            folder: files::open(run_folder)?,
            requests,
            locks,
            attachment,
            gateway,
            keeper,
        };
        // A supervisor that takes no plan has died, and is reconciled like any other.
        let _ = parcel::send(&socket, &Plan { machine, task: Task::Run(Box::new(run)) });
        if let Some(handover) = handover {
            handover.send();
        }
        Ok(socket)
    }

    /// A frozen supervisor gives no cue, and does not end either.
    fn await_cue(&self, supervisor: &mut UnixStream) -> Result<Option<Cue>> {
        while !any_readable([supervisor.as_fd()], Some(FENCE_RECHECK))? {
            self.yield_to_quarantine()?;
        }
        Ok(read_cue(supervisor))
    }

    fn link_into(&self, run: RunId, file: &str) -> Result<()> {
        Ok(files::replace_with_link(
            &self.folder.join(file),
            &Path::new(RUNS).join(run.to_string()).join(file),
        )?)
    }

    fn forget_old_runs(&self, latest: Option<RunId>) -> Result<()> {
        let runs = Cache::new(self.folder.join(RUNS));
        let spared = latest.map(|run| run.to_string());
        for old in
            runs.keys()?.iter().rev().skip(KEPT_RUNS).filter(|&key| Some(key) != spared.as_ref())
        {
            files::remove(&runs.entry(old))?;
        }
        Ok(())
    }
}

fn read_cue(supervisor: &mut UnixStream) -> Option<Cue> {
    let mut byte = [0];
    supervisor.read_exact(&mut byte).ok()?;
    [Cue::Up, Cue::Staged].into_iter().find(|&cue| [cue as u8] == byte)
}

fn opening_entries(launch: Launch, inputs: BootInputs, request: &Request) -> [Entry; 2] {
    let how = match launch.method {
        StartMethod::Cold => "booting the kernel",
        StartMethod::Snapshot => "continuing a snapshot",
        _ => "restoring a template",
    };
    let caveat = if launch.allow_unconfined { ", with --allow-unconfined" } else { "" };
    let digests = format!(
        "manifest={} kernel={} image={}",
        inputs.manifest_sha256, inputs.kernel, inputs.image
    );
    [
        Entry::new(Event::Starting(launch), format!("{how}{caveat}"), request),
        Entry::new(Event::BootVerification(inputs), digests, request),
    ]
}

impl StartOptions {
    pub(super) fn apply_to(&self, mut manifest: Manifest) -> Result<Manifest> {
        manifest.resources = manifest.resources.resized(self.sizing)?;
        manifest.profile = self.sizing.profile.unwrap_or(manifest.profile);
        manifest.timeout = self.timeout.map_or(manifest.timeout, unless_zero);
        manifest.ttl = self.ttl.map_or(manifest.ttl, unless_zero);
        if let Some(kernel) = &self.kernel {
            manifest.kernel = Some(std::path::absolute(kernel)?);
        }
        Ok(manifest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::custody::fixture::Fixture;

    #[test]
    fn the_ninth_start_removes_the_first_runs_folder() {
        let fixture = Fixture::new();
        let (workspace, mut runs) = (&fixture.workspace, Vec::new());
        for earlier in 0..10_usize {
            workspace.forget_old_runs(runs.last().copied()).unwrap();
            runs.push(RunId::generate());
            create_private_dirs(&workspace.run_folder(runs[earlier])).unwrap();
            let kept = runs.iter().filter(|&&run| workspace.run_folder(run).exists());
            assert!(kept.eq(&runs[runs.len().saturating_sub(8)..]), "after {earlier} runs");
        }
    }
}
