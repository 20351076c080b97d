//! Programs that are watched while they run.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{Finish, Finished, Host, patience, spawn};

/// The lines of a pipe, as they arrive.
pub struct Lines(Receiver<String>);

impl Lines {
    pub(super) fn of(pipe: impl Read + Send + 'static) -> Self {
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || {
            let mut lines = BufReader::new(pipe).split(b'\n').map_while(Result::ok);
            lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into()))
        });
        Self(receiver)
    }

    /// The lines up to and including the first that contains `text`.
    #[track_caller]
    pub fn until(&mut self, text: &str) -> Vec<String> {
        let mut lines = Vec::new();
        while lines.last().is_none_or(|line: &String| !line.contains(text)) {
            let Some(line) = self.next() else { panic!("no {text:?} in {lines:#?}") };
            lines.push(line);
        }
        lines
    }

    /// Reads to the end, however long the silences.
    pub(super) fn drain(self) {
        self.0.into_iter().for_each(drop);
    }
}

impl Iterator for Lines {
    type Item = String;

    fn next(&mut self) -> Option<String> {
        let line = self.0.recv_timeout(patience());
        assert_ne!(line, Err(RecvTimeoutError::Timeout), "the program fell silent");
        line.ok()
    }
}

pub struct Live {
    child: Child,
    pub stdout: Lines,
    pub stderr: Lines,
}

impl Live {
    pub fn spawn(command: &mut Command) -> Self {
        let mut child = spawn(command);
        let stdout = Lines::of(child.stdout.take().unwrap());
        let stderr = Lines::of(child.stderr.take().unwrap());
        Self { child, stdout, stderr }
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().cast_signed()), signal).unwrap();
    }
}

impl Finish for Live {
    /// The output is what had not been read yet.
    fn finish(self) -> Finished {
        let rest = |lines: Lines| lines.map(|line| line + "\n").collect::<String>();
        let code = self.child.finish().code;
        Finished { code, stdout: rest(self.stdout).into(), stderr: rest(self.stderr) }
    }
}

/// A script on a terminal, in a tmux server of its own. Its last line is `exit=CODE`.
pub struct Terminal<'a> {
    host: &'a Host,
    /// In control mode, it prints a line whenever the screen changes.
    client: Live,
}

impl<'a> Terminal<'a> {
    pub fn open(host: &'a Host, script: &str) -> Self {
        let script = format!("{script}; echo exit=$?; exec cat");
        let mut client = Live::spawn(
            tmux(host).args(["-C", "new-session", "bash", "-c", &script]).stdin(Stdio::piped()),
        );
        client.stdout.until("%session-changed");
        Self { host, client }
    }

    /// The lines on the screen and above it, once they contain `text`.
    #[track_caller]
    pub fn showing(&mut self, text: &str) -> Vec<String> {
        loop {
            let screen = tmux(self.host).args(["capture-pane", "-pJ", "-S", "-"]).finish().ok();
            if screen.contains(text) {
                return screen.trim_end().lines().map(|line| line.trim_end().into()).collect();
            }
            assert!(self.client.stdout.next().is_some(), "no {text:?} in {screen}");
            self.client.stdout.0.try_iter().for_each(drop);
        }
    }

    pub fn press(&self, keys: &[&str]) {
        tmux(self.host).arg("send-keys").args(keys).finish().ok();
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        let _ = tmux(self.host).arg("kill-server").output();
        let _ = self.client.child.wait();
    }
}

fn tmux(host: &Host) -> Command {
    let mut command = host.program("tmux");
    command.env_remove("TMUX").args(["-f", "/dev/null", "-S"]).arg(host.scratch().join("tmux"));
    command
}
