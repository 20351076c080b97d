//! The warden: a runner's parent, which keeps its log short and stops it after its last holder.
//!
//! It takes nothing from a jail, and only waits for the locks that gateways have.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, PipeReader, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::thread;

use jiff::Timestamp;
use microagent_jailer::parcel::{self, descriptor};
use microagent_supervisor::describe;
use rustix::process::Signal;
use serde::{Deserialize, Serialize};

use super::berth::{Berth, Record};
use super::runners::{signal_group, stop};
use super::{ModelError, ModelRef};
use crate::files::{self, Versioned};
use crate::host::process::{Process, ProcessIdentity};
use crate::{Digest, Error, Microagent, Result, TimeScale};

/// A guest can make a runner write for ever. A log that reaches this begins again.
const MAX_LOG_BYTES: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Plan {
    pub berth: Berth,
    pub argv: Vec<String>,
    pub variables: BTreeMap<String, String>,
    pub model_ref: ModelRef,
    pub engine: String,
    pub digest: Digest,
    pub port: u16,
    pub time_scale: TimeScale,
    /// That of the runners' folder, kept until the runner is on record even if the starter dies.
    #[serde(with = "descriptor")]
    pub lock: File,
}

/// Returns once the runner has its record.
pub(super) fn start(microagent: &Microagent, plan: &Plan) -> Result<()> {
    let mut command = microagent.unjailed_command("warden")?;
    command.stderr(Stdio::null());
    let failure: Option<String> = microagent.launch_unjailed(command, plan, parcel::receive)?;
    let program = plan.argv[0].clone();
    failure.map_or(Ok(()), |why| Err(ModelError::Unrunnable { program, why }.into()))
}

/// The warden's `main`. Its standard input is a socket to its starter.
pub(crate) fn watch(microagent: Microagent) -> Result<()> {
    let starter = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let plan: Plan = parcel::receive(&starter)?;
    let (berth, time_scale) = (plan.berth.clone(), plan.time_scale);
    let launched = plan.launch();
    // A starter that has died has let go of its hold, which is seen below.
    let _ = parcel::send(&starter, &launched.as_ref().err().map(|error| describe(error)));
    let Launched { mut child, process, output, log } = launched?;

    let logging = thread::spawn(move || keep_log(output, log));
    if let Some(process) = process.map(Arc::new) {
        let (microagent, runner) = (microagent.clone(), process.clone());
        thread::spawn(move || {
            // One that can no longer be accounted for is stopped too.
            match await_last_release(&microagent, &berth, &runner) {
                Ok(None) => Ok(()),
                _locked => stop(&runner, time_scale),
            }
        });
        process.has_ended_within(None)?;
    }
    let lock = microagent.lock_existing_runners();
    signal_group(child.id().cast_signed(), Signal::KILL);
    child.wait()?;
    drop(lock);
    Ok(logging.join().unwrap_or(Ok(()))?)
}

struct Launched {
    child: Child,
    /// Absent if it has ended already.
    process: Option<Process>,
    output: PipeReader,
    log: File,
}

impl Plan {
    fn launch(self) -> Result<Launched> {
        let Self { berth, argv, variables, model_ref, engine, digest, port, lock: _lock, .. } =
            self;
        files::remove(&berth.log())?;
        let (log, (output, writer)) = (files::create(&berth.log())?, io::pipe()?);
        let mut command = microagent_jailer::command(argv[0].as_ref());
        command.args(&argv[1..]).envs(variables).current_dir(&berth.0);
        let mut child =
            command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
        let pid = child.id().cast_signed();
        let record = || -> Result<_> {
            let (version, started_at) = (Record::VERSION, Timestamp::now());
            let (process, pinned) = (ProcessIdentity::of(pid)?, false);
            let record =
                Record { version, model_ref, engine, digest, port, process, pinned, started_at };
            berth.write(&record)?;
            record.process.find()
        };
        match record() {
            Ok(process) => Ok(Launched { child, process, output, log }),
            Err(error) => {
                signal_group(pid, Signal::KILL);
                child.wait().map_err(Error::from).and(Err(error))
            }
        }
    }
}

/// Returns the lock of the runners' folder, or nothing once the runner is pinned.
fn await_last_release(
    microagent: &Microagent,
    berth: &Berth,
    runner: &Process,
) -> Result<Option<File>> {
    loop {
        let lock = microagent.lock_existing_runners()?;
        let ours = berth.find()?.filter(|(_, process)| process.pid == runner.pid);
        let hold = match ours {
            Some((record, _)) if record.pinned => return Ok(None),
            Some(_) => berth.holds().live()?.pop(),
            None => None,
        };
        let Some(hold) = hold else { return Ok(Some(lock)) };
        drop(lock);
        hold.await_release()?;
    }
}

/// It reads on if the disk is full, so that the runner is never held up.
fn keep_log(mut output: PipeReader, mut log: File) -> io::Result<()> {
    let mut piece = [0; 16 << 10];
    loop {
        let count = output.read(&mut piece)?;
        if count == 0 {
            return Ok(());
        }
        if log.stream_position()? + count as u64 > MAX_LOG_BYTES && log.set_len(0).is_ok() {
            log.rewind()?;
        }
        let _ = log.write_all(&piece[..count]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_is_emptied_when_it_would_pass_one_mib() {
        let mut log = tempfile::tempfile().unwrap();
        log.write_all(&vec![b'x'; (1 << 20) - 1]).unwrap();
        for bytes in [1 << 20, 1] {
            let (output, mut runner) = io::pipe().unwrap();
            runner.write_all(b"y").unwrap();
            drop(runner);
            keep_log(output, log.try_clone().unwrap()).unwrap();
            assert_eq!(log.metadata().unwrap().len(), bytes);
        }
    }
}
