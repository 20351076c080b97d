//! A `run` whose caller stays.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use rustix::process::Signal;

use super::{BUSYBOX, Host, Process, spawn};

/// A foreground `run` of the workspace `w`, whose script has begun.
pub struct Attended {
    pub cli: Child,
    stdout: BufReader<ChildStdout>,
}

impl Attended {
    pub fn run(host: &Host, flags: &[&str], script: &str) -> Self {
        let script = format!("echo begun; {script}");
        let arguments =
            [&["run", "--name", "w", "--timeout", "0"], flags, &[BUSYBOX, "sh", "-c", &script]];
        let mut cli = spawn(host.command(&arguments.concat()).stdin(Stdio::piped()));
        let mut run = Self { stdout: BufReader::new(cli.stdout.take().unwrap()), cli };
        assert_eq!(run.line(), "begun");
        run
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line.trim_end().into()
    }

    pub fn ask(&mut self, question: &str) -> String {
        writeln!(self.cli.stdin.as_ref().unwrap(), "{question}").unwrap();
        self.line()
    }

    pub fn signal(&self, signal: Signal) {
        Process::open(self.cli.id().into()).unwrap().signal(signal);
    }
}
