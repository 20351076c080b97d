//! Asks the operator's program for a secret.
//!
//! The environment names the program and a reference only its argument, so a spec file from
//! someone else cannot run a command on the host.

use std::env;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};

use super::{MAX_VALUE_BYTES, PATIENCE_SECONDS, ResolveError};
use crate::TimeScale;
use crate::host::ambient;
use crate::host::watch::any_readable;

const PROGRAM: &str = "MICROAGENT_SECRET_HELPER";
/// Where the C library looks if there is no `PATH`.
const DEFAULT_PATH: &str = "/bin:/usr/bin";

pub(super) fn ask(item: &str, scale: TimeScale) -> Result<Vec<u8>, ResolveError> {
    let program = ambient::variable(PROGRAM).ok_or(ResolveError::Unconfigured(PROGRAM))?;
    run(Command::new(program).arg(item), scale.seconds(PATIENCE_SECONDS))
}

/// Each place from which the helper could be run. A bare name is looked for all along `PATH`.
pub(crate) fn helper_places() -> Vec<PathBuf> {
    match ambient::variable(PROGRAM).map(PathBuf::from) {
        Some(name) if name.file_name() == Some(name.as_os_str()) => {
            let folders = env::var_os("PATH").unwrap_or(DEFAULT_PATH.into());
            env::split_paths(&folders).map(|folder| folder.join(&name)).collect()
        }
        path => path.into_iter().collect(),
    }
}

fn run(command: &mut Command, patience: Duration) -> Result<Vec<u8>, ResolveError> {
    // Its complaints may quote the secret.
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0);
    let mut child = command.spawn().map_err(ResolveError::HelperUnusable)?;
    let output = output_of(&mut child, patience);
    if output.is_err() {
        // It has not been waited for, so the number is still its own.
        let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
        child.kill()?;
    }
    let status = child.wait()?;
    let output = output?;
    if status.success() { Ok(output) } else { Err(ResolveError::HelperFailed(status)) }
}

/// Reads until the process ends, not the pipe: an agent that it started may hold that open.
fn output_of(child: &mut Child, patience: Duration) -> Result<Vec<u8>, ResolveError> {
    let deadline = Instant::now() + patience;
    let process =
        pidfd_open(Pid::from_child(child), PidfdFlags::empty()).map_err(io::Error::from)?;
    let pipe = child.stdout.as_mut().expect("its output is piped");
    rustix::io::ioctl_fionbio(&pipe, true).map_err(io::Error::from)?;
    let mut pipe = pipe.take(MAX_VALUE_BYTES as u64 + 1);
    let mut output = Vec::new();
    loop {
        let has_ended =
            any_readable([process.as_fd()], Some(Duration::ZERO)).map_err(io::Error::other)?;
        let is_open = match pipe.read_to_end(&mut output) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => true,
            read => read.map(|_| false)?,
        };
        if output.len() > MAX_VALUE_BYTES {
            return Err(ResolveError::TooLarge(MAX_VALUE_BYTES));
        }
        if has_ended {
            return Ok(output);
        }
        let left = deadline.checked_duration_since(Instant::now());
        let left = left.ok_or(ResolveError::HelperTooSlow(patience))?;
        let awaited = is_open.then(|| pipe.get_ref().as_fd()).into_iter().chain([process.as_fd()]);
        any_readable(awaited, Some(left)).map_err(io::Error::other)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: Duration = Duration::from_secs(600);

    fn shell(script: &str, patience: Duration) -> Result<Vec<u8>, ResolveError> {
        run(Command::new("sh").args(["-c", script]), patience)
    }

    #[test]
    fn output_larger_than_a_pipe_arrives_whole() {
        assert_eq!(shell("head -c 200000 /dev/zero", LONG).unwrap(), [0; 200_000]);
    }

    #[test]
    fn a_child_that_keeps_the_pipe_is_not_waited_for() {
        let output = shell("sleep 900 & printf $!", LONG).unwrap();
        let child = Pid::from_raw(str::from_utf8(&output).unwrap().parse().unwrap()).unwrap();
        rustix::process::kill_process(child, Signal::KILL).unwrap();
    }

    #[test]
    fn a_failure_gives_no_value_whatever_was_printed() {
        let error = shell("echo hunter2; echo hunter2 >&2; exit 3", LONG).unwrap_err();
        assert_eq!(error.to_string(), "the helper ended with exit status: 3");
    }

    #[test]
    fn a_helper_that_hangs_or_floods_is_ended() {
        let brief = Duration::from_millis(50);
        for script in ["sleep 900", "exec >&-; sleep 900"] {
            assert!(matches!(shell(script, brief), Err(ResolveError::HelperTooSlow(_))));
        }
        assert!(matches!(shell("yes; sleep 900", LONG), Err(ResolveError::TooLarge(_))));
    }
}
