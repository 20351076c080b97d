//! Each verb's flags and output.

mod artifact;
mod clone;
mod commit;
mod completions;
mod connect;
mod consent;
mod control;
mod cp;
mod create;
mod custody;
mod delete;
mod dry_run;
mod egress;
mod events;
mod exec;
mod fleet;
mod gc;
pub(super) mod hook;
mod host;
mod image;
mod kernel;
mod list;
mod logs;
mod man_pages;
mod model;
mod network;
mod onboard;
mod perf;
mod quarantine;
mod registry;
mod result;
mod rules;
mod run;
mod secret;
mod serve;
mod snapshot;
mod start;
mod stats;
mod status;
mod supervise;
mod trace;
mod volume;
mod wait;

use std::process::ExitCode;

use clap::Subcommand;
use nix::poll::PollTimeout;

use super::console::{Format, reader_leaves};
use super::failure::{Failure, Outcome};
use super::globals::Context;
use super::signals::on_interrupt;

// Describing the flags of every verb would take longer than most verbs do.
#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub enum Verb {
    /// Run a command in a new workspace, and exit with its code
    #[command(override_usage = "microagent run [OPTIONS] IMAGE [--] [ARGV]...")]
    Run(run::Run),
    /// The same, and sum up where the guest went
    #[command(override_usage = "microagent dispatch [OPTIONS] IMAGE [--] [ARGV]...")]
    Dispatch(run::Run),
    /// Make a workspace without starting it
    Create(create::Create),
    /// Start a workspace and leave it running
    Start(start::Start),
    /// Run a command in a running workspace, and exit with its code
    Exec(exec::Execute),
    /// Open a shell in a running workspace; Ctrl-] leaves it
    Connect(connect::Connect),
    /// Keep a workspace running as its restart policy says
    Supervise(supervise::Supervise),
    /// Wait until a workspace's run has ended
    Wait(wait::Wait),
    /// Show what a workspace's command produced
    Result(result::ShowResult),
    /// Search the records of all workspaces, or show, follow or verify the history of one
    Events(Box<events::Events>),
    /// Show the records of one run as a tree of causes
    Trace(trace::ShowTrace),
    /// Show or follow what a guest reached or tried to, or suggest an allowlist
    Egress(egress::ShowEgress),
    /// Show a workspace's network and egress policy
    Network(network::ShowNetwork),
    /// Show a workspace's state
    #[command(visible_alias = "inspect")]
    Status(status::ShowStatus),
    /// Show a workspace's serial console
    #[command(visible_alias = "log")]
    Logs(logs::Logs),
    /// Show what a workspace costs the host
    Stats(stats::ShowStats),
    /// Time starts on this host, and measure the memory of a workspace
    #[command(subcommand)]
    Perf(perf::PerfVerb),
    /// Copy a file or a folder into or out of a workspace
    Cp(cp::Cp),
    /// List or fetch the outputs that a workspace declares
    Artifact(artifact::Artifact),
    /// Keep files on disks that outlive workspaces
    #[command(subcommand)]
    Volume(volume::VolumeVerb),
    /// List all workspaces
    #[command(visible_alias = "ls")]
    List,
    /// List the workspaces that are live
    Ps,
    /// Shut a workspace down, keeping its disk
    #[command(visible_alias = "stop")]
    Halt(control::Control),
    /// End a workspace's run at once
    Kill(control::Kill),
    /// Freeze a workspace
    Pause(control::Control),
    /// Let a paused workspace run on
    Resume(control::Control),
    /// Freeze a workspace for good, cut it off and keep it as evidence
    Quarantine(quarantine::Quarantine),
    /// Read, export and release what is in quarantine
    #[command(subcommand)]
    Custody(custody::CustodyVerb),
    /// List the actions that rules hold, and grant or cancel them
    #[command(subcommand)]
    Consent(consent::ConsentVerb),
    /// Answer a hook of Claude Code or Codex, which is read from standard input
    Hook(hook::AnswerHook),
    /// Save, list and delete a workspace's live states
    #[command(subcommand)]
    Snapshot(snapshot::SnapshotVerb),
    /// Copy a stopped workspace's configuration and disk
    Clone(clone::CloneWorkspace),
    /// Remove workspaces, keeping their journals
    #[command(visible_alias = "rm")]
    Delete(delete::Delete),
    /// Reconcile every workspace and remove leftovers
    Gc,
    /// Make an image of a stopped workspace
    Commit(commit::Commit),
    /// Pull, list, name and remove images
    #[command(subcommand)]
    Image(image::ImageVerb),
    /// Pull models, and run them for workspaces
    #[command(subcommand)]
    Model(model::ModelVerb),
    /// Log in to registries
    #[command(subcommand)]
    Registry(registry::RegistryVerb),
    /// Try references to secrets, and see who was given which
    #[command(subcommand)]
    Secret(secret::SecretVerb),
    /// Work with the rules that an agent's tool calls are held to
    #[command(subcommand)]
    Rules(rules::RulesVerb),
    /// Choose the guests' kernel
    #[command(subcommand)]
    Kernel(kernel::KernelVerb),
    /// Run workspaces on the nodes of a Nomad cluster
    #[command(subcommand)]
    Fleet(fleet::FleetVerb),
    /// Offer workspaces to an agent as tools
    #[command(subcommand)]
    Serve(serve::ServeVerb),
    /// Install the hooks for this user's Claude Code and Codex, or verify them
    Onboard(onboard::Onboard),
    /// List the presets of memory, processors and disk
    Profiles,
    /// Check that this host can run workspaces
    Doctor,
    /// Print the script that completes verbs and flags in a shell
    Completions(completions::Completions),
    /// Show the version
    Version,
    /// Write a man page for each verb into a folder; packages are built with this
    #[command(hide = true)]
    ManPages(man_pages::ManPages),
    /// Serve the on-demand secrets and tripwires of one run; `start` runs this itself
    #[command(hide = true)]
    Keeper,
    /// Watch over the runner of one model; `start` runs this itself
    #[command(hide = true)]
    Warden,
}

impl Verb {
    pub fn carry_out(self, context: &Context) -> Outcome {
        match self {
            Self::Run(verb) => verb.carry_out(context, run::Report::Workspace),
            Self::Dispatch(verb) => verb.carry_out(context, run::Report::Egress),
            Self::Create(verb) => verb.carry_out(context),
            Self::Start(verb) => verb.carry_out(context),
            Self::Exec(verb) => verb.carry_out(context),
            Self::Connect(verb) => verb.carry_out(context),
            Self::Supervise(verb) => verb.carry_out(context),
            Self::Wait(verb) => verb.carry_out(context),
            Self::Result(verb) => verb.carry_out(context),
            Self::Events(verb) => verb.carry_out(context),
            Self::Trace(verb) => verb.carry_out(context),
            Self::Egress(verb) => verb.carry_out(context),
            Self::Network(verb) => verb.carry_out(context),
            Self::Status(verb) => verb.carry_out(context),
            Self::Logs(verb) => verb.carry_out(context),
            Self::Stats(verb) => verb.carry_out(context),
            Self::Perf(verb) => verb.carry_out(context),
            Self::Artifact(verb) => verb.carry_out(context),
            Self::Volume(verb) => verb.carry_out(context),
            Self::Cp(verb) => verb.carry_out(context),
            Self::List => list::all(context),
            Self::Ps => list::live(context),
            Self::Halt(verb) => verb.halt(context),
            Self::Kill(verb) => verb.carry_out(context),
            Self::Pause(verb) => verb.pause(context),
            Self::Resume(verb) => verb.resume(context),
            Self::Quarantine(verb) => verb.carry_out(context),
            Self::Custody(verb) => verb.carry_out(context),
            Self::Consent(verb) => verb.carry_out(context),
            Self::Hook(verb) => verb.carry_out(context),
            Self::Snapshot(verb) => verb.carry_out(context),
            Self::Clone(verb) => verb.carry_out(context),
            Self::Delete(verb) => verb.carry_out(context),
            Self::Gc => gc::collect_garbage(context),
            Self::Commit(verb) => verb.carry_out(context),
            Self::Image(verb) => verb.carry_out(context),
            Self::Model(verb) => verb.carry_out(context),
            Self::Registry(verb) => verb.carry_out(context),
            Self::Secret(verb) => verb.carry_out(context),
            Self::Rules(verb) => verb.carry_out(context),
            Self::Kernel(verb) => verb.carry_out(context),
            Self::Fleet(verb) => verb.carry_out(context),
            Self::Serve(verb) => verb.carry_out(context),
            Self::Onboard(verb) => verb.carry_out(context),
            Self::Profiles => host::profiles(context),
            Self::Doctor => host::doctor(context),
            Self::Completions(verb) => verb.carry_out(context),
            Self::Version => host::version(context),
            Self::ManPages(verb) => verb.carry_out(),
            Self::Warden => model::watch_runner(context),
            Self::Keeper => secret::keep(context),
        }
    }
}

const DONE: Outcome = Ok(ExitCode::SUCCESS);

fn success_if(is_ok: bool) -> Outcome {
    Ok(if is_ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Readies a `--follow`: it has no single document to print, and its ordinary ends are Ctrl-C and a
/// reader that leaves, which a quiet workspace would otherwise never let it notice.
fn begin_following(context: &Context) -> Result<(), Failure> {
    if context.console.format == Format::Json {
        return Err(Failure::FollowWithJson);
    }
    std::thread::spawn(|| reader_leaves(PollTimeout::NONE).then(|| std::process::exit(0)));
    on_interrupt(|| std::process::exit(0))
}
