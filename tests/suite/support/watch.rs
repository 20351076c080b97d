//! Waiting for what happens to files.

use std::fs;
use std::os::fd::AsFd;
use std::path::Path;
use std::process::Child;

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, InotifyEvent};

use super::{Host, eventually, patience};

pub struct Watch(Inotify);

impl Watch {
    pub fn new(path: &Path, changes: AddWatchFlags) -> Self {
        let inotify = Inotify::init(InitFlags::IN_CLOEXEC).unwrap();
        inotify.add_watch(path, changes).unwrap();
        Self(inotify)
    }

    /// Those since the last call, once there is one.
    #[track_caller]
    pub fn changes(&self) -> Vec<InotifyEvent> {
        let interest = PollFd::new(self.0.as_fd(), PollFlags::POLLIN);
        assert_eq!(ppoll(&mut [interest], Some(patience().into()), None), Ok(1), "no change");
        self.0.read_events().unwrap()
    }
}

/// Returns the moment that the workspace's journal has `text`.
#[track_caller]
pub fn await_record(host: &Host, name: &str, text: &str) {
    let journal = host.folder_of(name).join("journal.jsonl");
    let watch = Watch::new(&journal, AddWatchFlags::IN_MODIFY);
    while !fs::read_to_string(&journal).unwrap().contains(text) {
        watch.changes();
    }
}

/// Returns once `child` waits for an exclusive lock, which the kernel lists with an arrow.
#[track_caller]
pub fn await_blocked(child: &mut Child) {
    let waiter = format!(" WRITE {} ", child.id());
    eventually(|| {
        assert_eq!(child.try_wait().unwrap(), None, "it did not wait");
        let locks = fs::read_to_string("/proc/locks").unwrap();
        locks.lines().any(|line| line.contains("-> FLOCK") && line.contains(&waiter))
    });
}
