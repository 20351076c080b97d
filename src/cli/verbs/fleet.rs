use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, Subcommand};
use serde::Serialize;

use super::{DONE, dry_run, result, success_if};
use crate::cli::console::{Format, ListDocument, for_guest_bytes, labelled, note, time};
use crate::cli::failure::Outcome;
use crate::cli::globals::Context;
use crate::cli::signals::on_interrupt;
use crate::cli::spec_flags::WorkspaceFlags;
use crate::fleet::worker::Worker;
use crate::manifest::unless_zero;
use crate::report::ResultReport;
use crate::{
    Backend, Cancel, Envelope, Fleet, JobId, JobJournal, JobStatus, Name, Order, Output, Verified,
    files, parse_duration,
};

const MAX_JOB_FILE_BYTES: usize = 1 << 20;

#[derive(Debug, Subcommand)]
pub enum FleetVerb {
    /// Run a command once in a new workspace on some node, and print the job's ID
    #[command(override_usage = "microagent fleet submit [OPTIONS] IMAGE [--] [ARGV]...")]
    Submit(Box<Submit>),
    /// Show where a job is, or how it ended
    Status {
        job: JobId,
        /// Wait until it has ended, and exit 1 if it failed, is quarantined or is lost
        #[arg(long)]
        wait: bool,
        /// Give up after this long, such as 30s or 1h30m; 0 waits for ever
        #[arg(long, value_name = "DURATION", value_parser = parse_duration, requires = "wait")]
        timeout: Option<Duration>,
    },
    /// Fetch, verify and show what a job's command produced
    Result {
        job: JobId,
        /// Write the workload's standard output, and nothing else
        #[arg(long, conflicts_with = "stderr")]
        stdout: bool,
        /// Write the workload's standard error, and nothing else
        #[arg(long)]
        stderr: bool,
    },
    /// Fetch, verify and show a job's journal
    Events {
        job: JobId,
        /// Show only how far the journal is sound, and its head
        #[arg(long, conflicts_with = "raw")]
        verify: bool,
        /// Write the journal as it is stored, and nothing else
        #[arg(long)]
        raw: bool,
    },
    /// Carry out one order on a node; Nomad runs this
    #[command(hide = true)]
    Work { order: PathBuf },
}

#[derive(Debug, Args)]
pub struct Submit {
    /// The image, then the command; every word after the image is the guest's
    #[arg(value_name = "IMAGE ARGV", trailing_var_arg = true)]
    words: Vec<String>,
    /// The workspace's name on its node [default: job- and eight random digits]
    #[arg(long, visible_alias = "id")]
    name: Option<Name>,
    /// Keep the workspace on its node afterwards
    #[arg(long)]
    keep: bool,
    /// An edited copy of microagent.nomad.hcl, to dispatch in its place
    #[arg(long, value_name = "FILE")]
    job_file: Option<PathBuf>,
    #[command(flatten)]
    workspace: WorkspaceFlags,
}

#[derive(Serialize)]
struct Submitted<'a> {
    job: &'a JobId,
    workspace: &'a Name,
    backend: Backend,
}

#[derive(Serialize)]
struct Document<'a> {
    ok: bool,
    #[serde(flatten)]
    status: &'a JobStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<ResultReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    journal: Option<Soundness<'a>>,
}

#[derive(Serialize)]
struct Soundness<'a> {
    complete: bool,
    #[serde(flatten)]
    verified: &'a Verified,
}

impl<'a> Document<'a> {
    fn new(status: &'a JobStatus, journal: Option<&'a JobJournal>) -> Self {
        let journal =
            journal.map(|it| Soundness { complete: it.is_complete, verified: &it.verified });
        Self { ok: status.state.is_ok(), status, result: None, journal }
    }
}

impl FleetVerb {
    pub fn carry_out(self, context: &Context) -> Outcome {
        let fleet = || context.microagent.fleet();
        match self {
            Self::Submit(verb) => verb.carry_out(context),
            Self::Status { job, wait, timeout } => {
                let status = match wait {
                    true => fleet()?.wait(&job, timeout.and_then(unless_zero))?,
                    false => fleet()?.status(&job)?,
                };
                context.console.print(&Document::new(&status, None), || describe(&status))?;
                success_if(!wait || status.state.is_ok())
            }
            Self::Result { job, stdout, stderr } => {
                let raw = stdout.then_some(Output::Stdout).or(stderr.then_some(Output::Stderr));
                show_result(context, &fleet()?, &job, raw)
            }
            Self::Events { job, verify, raw } => {
                let fleet = fleet()?;
                let status = fleet.status(&job)?;
                let journal = fleet.journal(&status)?;
                if verify {
                    let document = Document::new(&status, Some(&journal));
                    context.console.print(&document, || soundness(&journal))?;
                } else if raw {
                    let mut out = for_guest_bytes(io::stdout());
                    io::copy(&mut journal.into_file()?, &mut out).and_then(|_| out.flush())?;
                } else {
                    return show_events(context, &status, journal);
                }
                DONE
            }
            Self::Work { order } => {
                let (microagent, cancel) = (&context.microagent, Cancel::default());
                let worker =
                    Worker { microagent, request: context.request(None), cancel: cancel.clone() };
                on_interrupt(move || cancel.cancel())?;
                let (state, detail) = worker.work(&order)?;
                note(format_args!("microagent: {state}: {detail}"));
                Ok(ExitCode::from(state.exit_code()))
            }
        }
    }
}

impl Submit {
    fn carry_out(self, context: &Context) -> Outcome {
        let is_dry_run = self.workspace.dry_run;
        let (in_file, spec) = self.workspace.spec(Some(self.words), context)?;
        let name = self.name.or(in_file).unwrap_or_else(|| Name::generate_after("job"));
        let mut order = Order::new(name, spec);
        order.keep = self.keep;
        order.check()?;
        let edited = self.job_file.as_deref().map(read_job).transpose()?;
        if is_dry_run {
            return dry_run::show(context, &order.name, &order.spec);
        }
        // Whether this host has KVM says nothing about the nodes.
        let backend = context.microagent.settings.backend.unwrap_or(Backend::LinuxKvm);
        let hcl = edited.as_deref().unwrap_or(Fleet::JOB);
        let job = context.microagent.fleet()?.submit(&order, backend, hcl)?;
        let document = Submitted { job: &job, workspace: &order.name, backend };
        context.console.print(&document, || vec![&job])?;
        DONE
    }
}

fn read_job(path: &Path) -> io::Result<String> {
    let bytes = files::read_at_most(path, MAX_JOB_FILE_BYTES)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

fn describe(status: &JobStatus) -> Vec<String> {
    let repeats = status.refused_repeats;
    let fields = [
        ("workspace", Some(status.workspace.to_string())),
        ("state", Some(status.state.to_string())),
        ("detail", Some(status.detail.clone())),
        ("node", status.node.clone()),
        ("allocation", status.allocation.map(|it| it.to_string())),
        ("exit code", status.exit_code.map(|it| it.to_string())),
        ("kept", (status.kept == Some(true)).then(|| "on its node".into())),
        ("refused repeats", (repeats > 0).then(|| repeats.to_string())),
    ];
    labelled(fields.into_iter().filter_map(|(label, value)| Some((label, value?))))
}

fn show_result(context: &Context, fleet: &Fleet, job: &JobId, raw: Option<Output>) -> Outcome {
    let status = fleet.status(job)?;
    let (result, journal) = fleet.result(&status)?;
    if let Some(output) = raw {
        result::write_captured(&result, output)?;
    } else {
        let report = journal.ending.as_ref().map(|it| ResultReport::from_afar(it, &result));
        let document = Document { result: report, ..Document::new(&status, Some(&journal)) };
        context.console.print(&document, || result::describe(&result))?;
    }
    DONE
}

fn soundness(journal: &JobJournal) -> Vec<String> {
    let Verified { records, head, .. } = journal.verified;
    let caveat = if journal.is_complete { "" } else { ", and the node may have more" };
    let mut lines = vec![format!("{records} records are sound{caveat}")];
    lines.extend(head.map(|head| format!("head {head}")));
    lines
}

fn show_events(context: &Context, status: &JobStatus, journal: JobJournal) -> Outcome {
    let console = context.console;
    let is_document = console.format == Format::Json;
    let mut document =
        is_document.then(|| ListDocument::begin(&status.workspace, "events")).transpose()?;
    for record in journal.into_records()? {
        let envelope = Envelope::from(record?);
        let record = &envelope.raw;
        if let Some(document) = &mut document {
            document.push(&envelope)?;
        } else if !console.is_text() || record.event.is_lifecycle() {
            let at = time(record.occurred_at);
            console
                .stream(&envelope, format_args!("{at}  {:<8}  {}", record.state, record.detail))?;
        }
    }
    document.map(ListDocument::end).transpose()?;
    DONE
}
