//! The gateway's process, as its supervisor holds it. Nothing that it says is trusted.

use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use microagent_jailer::{Child, Threshold};
use microagent_journal::GatewayProcess;
use nix::sys::wait::WaitStatus;

use crate::Error;
use crate::host::register;
use crate::plan::GatewayPlan;
use crate::timed::Timed;

const MAX_GREETING_BYTES: u64 = 1 << 10;
const MAX_LAST_WORDS_BYTES: u64 = 500;

/// Dropping it ends the process.
#[derive(Debug)]
pub struct Gateway {
    pid: u32,
    child: Child,
    stdout: UnixStream,
    stderr: UnixStream,
    pub ledger: UnixStream,
}

/// How a gateway ended.
#[derive(Debug)]
pub struct Exit {
    pub is_clean: bool,
    /// Its status, and what it last said.
    pub account: String,
}

impl Gateway {
    /// Also returns the machine's end of the stream of frames.
    pub fn spawn(plan: GatewayPlan, threshold: &Threshold) -> Result<(Self, UnixStream), Error> {
        let GatewayPlan { program, stdin, frames, ledger } = plan;
        let ((stdout, their_stdout), (stderr, their_stderr)) =
            (UnixStream::pair()?, UnixStream::pair()?);
        stderr.set_nonblocking(true)?;
        let mut command = microagent_jailer::command(&program);
        command.stdin(OwnedFd::from(stdin));
        command.stdout(OwnedFd::from(their_stdout)).stderr(OwnedFd::from(their_stderr));
        let (pid, child) = threshold.spawn_gateway(command)?;
        Ok((Self { pid, child, stdout, stderr, ledger }, frames))
    }

    /// Waits until it says that it is confined, which is before it reads a frame.
    pub fn await_ready(&self, patience: Duration) -> Result<GatewayProcess, Error> {
        match serde_json::from_slice(&greeting(self.stdout.try_clone()?, patience)?) {
            Ok(confinement) => Ok(GatewayProcess { pid: self.pid, confinement }),
            Err(_) => Err(Error::GatewayFailed(self.kill().account)),
        }
    }

    /// It prints nothing once it is ready, so anything that can be read is its end.
    pub async fn ended(&self) -> io::Result<()> {
        register(self.stdout.try_clone()?)?.readable().await
    }

    /// If it has already ended, tells how.
    pub fn kill(&self) -> Exit {
        self.child.kill();
        let status = self.child.wait();
        let how = match &status {
            Ok(WaitStatus::Exited(_, code)) => format!("exit code {code}"),
            Ok(WaitStatus::Signaled(_, signal, _)) => signal.to_string(),
            _ => "status unknown".into(),
        };
        let mut words = Vec::new();
        // What was read before an error is kept.
        let _ = (&self.stderr).take(MAX_LAST_WORDS_BYTES).read_to_end(&mut words);
        let account = match String::from_utf8_lossy(&words).trim() {
            "" => how,
            words => format!("{words} ({how})"),
        };
        Exit { is_clean: matches!(status, Ok(WaitStatus::Exited(_, 0))), account }
    }
}

/// The first line, or as much of it as came before the stream ended.
fn greeting(stream: UnixStream, patience: Duration) -> Result<Vec<u8>, Error> {
    let timed = Timed { stream, deadline: Instant::now() + patience };
    let mut line = Vec::new();
    match BufReader::new(timed.take(MAX_GREETING_BYTES)).read_until(b'\n', &mut line) {
        Err(error) if error.kind() == io::ErrorKind::TimedOut => {
            Err(Error::GatewaySilent(patience))
        }
        _ => Ok(line),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_gateway_that_never_finishes_its_greeting_is_given_up_on() {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        theirs.write_all(b"{").unwrap();
        let heard = greeting(ours, Duration::from_millis(1));
        assert!(matches!(heard, Err(Error::GatewaySilent(_))), "{heard:?}");
    }
}
