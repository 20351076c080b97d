//! One run of a workspace, from `starting` to its terminal record.

mod console;
mod conversation;
mod custody;
mod folder;
mod ledger;
mod network;
mod recorder;
mod streams;
#[cfg(test)]
mod testing;
mod verdict;

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use jiff::Timestamp;
use microagent_jailer::Role;
use microagent_journal::{
    Ending, Entry, Event, MAX_CAPTURED_BYTES, Request, RunId, RunResult, Writer, run_files,
};

use self::console::Console;
use self::conversation::{Conversation, Parties, Terms};
use self::custody::Ties;
use self::folder::Folder;
use self::network::Network;
use self::recorder::{Recorder, Records};
use self::streams::{Outputs, Streams};
use self::verdict::{Facts, Verdict};
use crate::capture::CALLER_SECONDS;
use crate::host::{self, Host, register};
use crate::machine::Boot;
use crate::plan::{MachinePlan, RunPlan};
use crate::requests::{self, Queues};
use crate::serial::Totals;
use crate::tasks::Tasks;
use crate::{Error, describe, link};

/// How long a gateway may take to confine itself, before scaling.
const GATEWAY_START_SECONDS: u32 = 20;

pub fn supervise(machine: MachinePlan, plan: RunPlan, launcher: UnixStream) -> Result<(), Error> {
    let RunPlan {
        run_id,
        job,
        continues,
        limits,
        journal,
        last_record,
        closing_marker,
        folder,
        requests,
        locks: _locks,
        attachment,
        gateway,
        keeper,
    } = plan;
    let request = last_record.request.aftermath();
    let mut closing = Closing::new(run_id, request.clone(), closing_marker);
    let folder = Arc::new(Folder(folder));
    let mut records = Records::new(Writer::resume(journal, last_record), folder.clone());
    let time_scale = machine.time_scale;
    let is_restored = matches!(machine.boot, Boot::Restore { .. });

    let runtime = host::runtime()?;
    let set_up = || -> Result<_, Error> {
        let files = Files::create(&folder)?;
        let host = Host::create(machine, Some(folder.0.as_fd()), gateway)?;
        let patience = time_scale.seconds(GATEWAY_START_SECONDS);
        let process = host.gateway.as_ref().map(|it| it.await_ready(patience)).transpose()?;
        let start_recorder = Recorder::spawn(host.jail.threads())?;
        host.jail.threads().enter(Role::Control)?;
        Ok((files, host, process, start_recorder))
    };
    let (files, host, gateway_process, start_recorder) = match set_up() {
        Ok(ready) => ready,
        Err(fault) => return closing.record(&mut records, Verdict::of_fault(&fault)),
    };
    let Host { jail, mut machine, control, serial, gateway } = host;
    let recorder = start_recorder(records);

    runtime.block_on(async {
        let network =
            gateway.map(|it| Network::watch(it, recorder.clone(), request.clone(), time_scale));
        let console = Console::keep(serial, files.serial)?;
        let (to_guest, from_guest) = link::open(register(control)?);
        let (mut streams, stdin) = Streams::new(files.spools, attachment, &to_guest)?;
        let mut tasks = Tasks::new(to_guest.clone());
        let Queues { mut orders, mut summonses } = requests::listen(requests)?;
        // These outlive the conversation: the guest's port, whose closing would show in its memory,
        // and the keeper, which may be the one to ask for a quarantine.
        let (_port, mut keeper) = (to_guest.clone(), keeper.map(register).transpose()?);
        let parties = Parties {
            machine: machine.as_mut(),
            recorder: &recorder,
            streams: &mut streams,
            tasks: &mut tasks,
            to_guest,
            from_guest,
            orders: &mut orders,
            launcher: register(launcher)?,
            keeper: &mut keeper,
        };
        let terms = Terms {
            job,
            limits,
            time_scale,
            is_restored,
            continues,
            confinement: jail.confinement().clone(),
            gateway: gateway_process,
            request,
        };
        let held = tokio::select! {
            biased;
            Some(summons) = summonses.recv() => Err(summons),
            held = Conversation::new(parties, terms, stdin).hold() => Ok(held),
        };
        let (heard, fault) = match held {
            Ok(held) => held,
            Err(summons) => {
                let ties = Ties { network, tasks, streams, console, orders };
                let patience = time_scale.seconds(CALLER_SECONDS);
                custody::keep(machine, ties, summons, summonses, patience).await
            }
        };

        drop((orders, summonses, keeper));
        let machine = machine.stop();
        tasks.close().await;
        streams.close();
        streams.hurry();
        let mut fault = fault.or(streams.drained().await.err());
        if let Some(network) = network {
            fault = fault.or(network.close().await.err());
        }
        match console.close().await {
            Ok(totals) => closing.serial = totals,
            Err(error) => fault = fault.or(Some(Error::storing(run_files::SERIAL)(error))),
        }
        closing.output_bytes = streams.total_bytes();
        closing.started_at = heard.started_at.unwrap_or(closing.started_at);
        closing.request = heard.request;
        let facts = Facts { cause: heard.cause, outcome: heard.outcome, machine, fault };
        recorder.run(move |records| closing.record(records, facts.into())).await
    })
}

struct Files {
    serial: File,
    spools: Outputs<File>,
}

impl Files {
    fn create(folder: &Folder) -> Result<Self, Error> {
        let create = |name| folder.create(name).map_err(Error::storing(name));
        let spools =
            Outputs { stdout: create(run_files::STDOUT)?, stderr: create(run_files::STDERR)? };
        Ok(Self { serial: create(run_files::SERIAL)?, spools })
    }
}

/// What a run's last records say, apart from the verdict.
struct Closing {
    run_id: RunId,
    request: Request,
    started_at: Timestamp,
    output_bytes: Outputs<u64>,
    serial: Totals,
    marker: Option<(Event, String)>,
}

impl Closing {
    fn new(run_id: RunId, request: Request, marker: Option<(Event, String)>) -> Self {
        Self {
            run_id,
            request,
            started_at: Timestamp::now(),
            output_bytes: Outputs::default(),
            serial: Totals::default(),
            marker,
        }
    }

    /// The result is durable before the record that tells readers to look for it.
    fn record(self, records: &mut Records, verdict: Verdict) -> Result<(), Error> {
        let (ending, detail) = self.deliver(records, verdict).unwrap_or_else(|error| {
            (Ending::without_result(microagent_journal::Reason::HostError), describe(&error))
        });
        let mut entries = Vec::new();
        if let Totals { total_bytes, dropped_bytes: dropped_bytes @ 1.. } = self.serial {
            let detail =
                format!("the serial log leaves out {dropped_bytes} of {total_bytes} bytes");
            entries.push(Entry::new(
                Event::SerialTruncated { total_bytes, dropped_bytes },
                detail,
                &self.request,
            ));
        }
        let Outputs { stdout, stderr } = self.output_bytes;
        for (file, total) in [(run_files::STDOUT, stdout), (run_files::STDERR, stderr)] {
            if ending.exit_code.is_none() && total > MAX_CAPTURED_BYTES {
                entries.push(Entry::capture_full(
                    file,
                    MAX_CAPTURED_BYTES,
                    Some(total),
                    &self.request,
                ));
            }
        }
        entries.push(Entry::new(ending, detail, &self.request));
        entries.extend(self.marker.map(|(event, detail)| Entry::new(event, detail, &self.request)));
        records.append(entries)
    }

    fn deliver(&self, records: &Records, verdict: Verdict) -> Result<(Ending, String), Error> {
        match verdict {
            Verdict::NoResult { reason, detail } => Ok((Ending::without_result(reason), detail)),
            Verdict::Delivered { reason, exit_code, error, start_error } => {
                let result = RunResult {
                    run_id: self.run_id,
                    reason,
                    started_at: self.started_at,
                    exited_at: Timestamp::now(),
                    exit_code,
                    stdout: records.captured(run_files::STDOUT, self.output_bytes.stdout)?,
                    stderr: records.captured(run_files::STDERR, self.output_bytes.stderr)?,
                    error,
                    start_error,
                };
                records.deliver(&result)?;
                // Further lines are what a set-up script printed, which may be a secret.
                let headline = result.summary().lines().take(1).collect();
                Ok((result.ending(), headline))
            }
        }
    }
}
