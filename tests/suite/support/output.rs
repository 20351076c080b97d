//! What a program left when it ended.

use std::fmt;
use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use super::patience;

pub struct Finished {
    /// Absent if a signal ended it.
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

/// With its output kept for [`Finish::finish`].
pub fn spawn(command: &mut Command) -> Child {
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// The same, with `input` sent. Its standard input stays open until it is waited for.
pub fn spawn_fed(command: &mut Command, input: &str) -> Child {
    let mut child = spawn(command.stdin(Stdio::piped()));
    child.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
    child
}

pub trait Finish {
    /// Waits for the end and collects the output. A program that hangs fails the test.
    fn finish(self) -> Finished;
}

impl Finish for &mut Command {
    fn finish(self) -> Finished {
        spawn(self).finish()
    }
}

impl Finish for Child {
    fn finish(self) -> Finished {
        let pid = Pid::from_raw(self.id().cast_signed());
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || sender.send(self.wait_with_output().unwrap()));
        let Ok(output) = receiver.recv_timeout(patience()) else {
            let _ = kill(pid, Signal::SIGKILL);
            panic!("the program, or something that holds its output, never ended");
        };
        let stderr = String::from_utf8_lossy(&output.stderr).into();
        Finished { code: output.status.code(), stdout: output.stdout, stderr }
    }
}

impl Finished {
    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:?}");
        self
    }

    /// Requires success, and returns standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        self.exited(0).text()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into()
    }

    /// Anywhere in either stream. The `Debug` form has only their beginnings.
    pub fn mentions(&self, text: &str) -> bool {
        self.stderr.contains(text) || self.text().contains(text)
    }

    /// Requires an error of this kind in JSON, with its exit code and with `cause` in its message.
    #[track_caller]
    pub fn refused(self, kind: &str, cause: &str) {
        let error = self.exited(if kind == "transient" { 75 } else { 1 }).error();
        let is_named = error["message"].as_str().unwrap().contains(cause);
        assert!(error["kind"] == kind && is_named, "expected {kind} and {cause:?}: {error}");
    }

    /// The one document on standard output.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// The one line of JSON on standard error.
    #[track_caller]
    pub fn error(&self) -> Value {
        assert_eq!(self.stderr.lines().count(), 1, "{self:?}");
        serde_json::from_str(&self.stderr).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

impl fmt::Debug for Finished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "exit {:?}\nstdout: {:.4000}\nstderr: {:.4000}",
            self.code,
            self.text(),
            self.stderr
        )
    }
}
