//! Processes that need not be the test's own children.

use std::fs;
use std::os::fd::{AsFd, OwnedFd};

use nix::poll::{PollFd, PollFlags, ppoll};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde_json::Value;

use super::{Host, patience};

/// It is held by a descriptor, so a later process with the same ID is never taken for it.
pub struct Process(OwnedFd);

impl Process {
    pub fn open(pid: i64) -> Option<Self> {
        pidfd_open(Pid::from_raw(pid.try_into().ok()?)?, PidfdFlags::empty()).ok().map(Self)
    }

    /// By its ID in a document.
    #[track_caller]
    pub fn of(pid: &Value) -> Self {
        Self::open(pid.as_i64().unwrap()).unwrap()
    }

    pub fn supervisor_of(host: &Host, name: &str) -> Self {
        Self::of(&host.json(&["status", name])["pid"])
    }

    pub fn gateway_of(host: &Host, name: &str) -> Self {
        Self::of(&host.json(&["status", name])["gateway"]["pid"])
    }

    pub fn keeper_of(host: &Host, name: &str) -> Self {
        let log = fs::read_to_string(host.folder_of(name).join("keeper.log")).unwrap();
        Self::open(log.split_whitespace().nth(1).unwrap().parse().unwrap()).unwrap()
    }

    /// One that has already ended needs no signal.
    pub fn signal(&self, signal: Signal) {
        let _ = pidfd_send_signal(&self.0, signal);
    }

    #[track_caller]
    pub fn await_end(&self) {
        let interest = PollFd::new(self.0.as_fd(), PollFlags::POLLIN);
        assert_eq!(ppoll(&mut [interest], Some(patience().into()), None), Ok(1), "it lives on");
    }

    pub fn kill(&self) {
        self.signal(Signal::KILL);
        self.await_end();
    }
}
