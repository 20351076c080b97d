//! A jailed child, whose life is tied to its parent's.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::{io, process};

use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::{Pid, getppid};
use rustix::process::{PidfdFlags, pidfd_send_signal};

use crate::Error;

/// A jailed child, held by a pidfd. Dropping it kills and reaps the process.
#[derive(Debug)]
pub struct Child(pub(crate) OwnedFd);

impl Child {
    pub(crate) fn hold(mut child: process::Child) -> io::Result<Self> {
        pidfd_open(child.id()).map(Self).inspect_err(|_| {
            let _ = child.kill().and_then(|()| child.wait());
        })
    }

    /// Does nothing to a child that has already ended.
    pub fn kill(&self) {
        let _ = pidfd_send_signal(&self.0, rustix::process::Signal::KILL);
    }

    /// Waits for the child to end. It may be called again, with the same answer.
    pub fn wait(&self) -> Result<WaitStatus, Error> {
        self.wait_with(WaitPidFlag::WNOWAIT).map_err(Error::system("wait for a jailed process"))
    }

    fn wait_with(&self, flags: WaitPidFlag) -> nix::Result<WaitStatus> {
        loop {
            match waitid(Id::PIDFd(self.0.as_fd()), WaitPidFlag::WEXITED | flags) {
                Err(Errno::EINTR) => {}
                status => return status,
            }
        }
    }
}

/// The descriptor becomes readable when the child has ended.
impl AsFd for Child {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
        let _ = self.wait_with(WaitPidFlag::empty());
    }
}

/// For a fork of `parent`, which may have died already.
pub(crate) fn die_with(parent: Pid) -> io::Result<()> {
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    if getppid() == parent { Ok(()) } else { Err(Errno::ESRCH.into()) }
}

pub(crate) fn pidfd_open(pid: u32) -> io::Result<OwnedFd> {
    let pid = rustix::process::Pid::from_raw(pid.cast_signed()).ok_or(Errno::ESRCH)?;
    Ok(rustix::process::pidfd_open(pid, PidfdFlags::empty())?)
}
