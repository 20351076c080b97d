//! Joins a descriptor to a stream of the control port, within that stream's credit.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};

use microagent_wire::{CREDIT_BATCH, Flow, MAX_CHUNK, WINDOW};
use nix::poll::{PollFd, PollFlags};

/// More than the kernel holds for a terminal, some of it where `FIONREAD` does not look.
const TERMINAL_BACKLOG_BYTES: usize = 128 << 10;

nix::ioctl_read_bad!(bytes_waiting, libc::FIONREAD, libc::c_int);

/// Read here, and sent to the host.
#[derive(Debug)]
pub struct Source {
    pub file: File,
    credit: usize,
    /// How much more is sent, once the task has ended.
    left: Option<usize>,
}

impl Source {
    pub fn new(file: File) -> Self {
        Self { file, credit: WINDOW, left: None }
    }

    pub fn grant(&mut self, chunks: usize) {
        self.credit += chunks;
    }

    pub fn reset_credit(&mut self) {
        self.credit = WINDOW;
    }

    /// Ends the stream after what has been written so far, even if a descendant writes on.
    pub fn cut_off(&mut self, is_terminal: bool) {
        let mut waiting = 0;
        // SAFETY: the request writes one integer. If it fails, nothing counts as waiting.
        let _ = unsafe { bytes_waiting(self.file.as_raw_fd(), &mut waiting) };
        self.left = Some(if is_terminal {
            TERMINAL_BACKLOG_BYTES
        } else {
            waiting.unsigned_abs() as usize
        });
    }

    /// The next message, if one can be had without blocking.
    pub fn read(&mut self) -> Option<Flow> {
        if self.left == Some(0) {
            return Some(Flow::End);
        }
        if self.credit == 0 {
            return None;
        }
        let mut chunk = vec![0; self.left.unwrap_or(MAX_CHUNK).min(MAX_CHUNK)];
        match self.file.read(&mut chunk) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock && self.left.is_none() => None,
            Ok(0) | Err(_) => Some(Flow::End),
            Ok(count) => {
                self.credit -= 1;
                self.left = self.left.map(|left| left - count);
                chunk.truncate(count);
                Some(Flow::Data(chunk))
            }
        }
    }

    pub fn interest(&self) -> Option<PollFd<'_>> {
        (self.credit > 0).then(|| PollFd::new(self.file.as_fd(), PollFlags::POLLIN))
    }
}

/// Received from the host, and written here.
#[derive(Debug)]
pub struct Sink {
    /// Absent once nobody reads. What arrives after that is dropped, and earns no credit.
    file: Option<File>,
    pending: VecDeque<Vec<u8>>,
    owed: usize,
    ended: bool,
}

impl Sink {
    pub fn new(file: File) -> Self {
        Self { file: Some(file), pending: VecDeque::new(), owed: 0, ended: false }
    }

    pub fn accept(&mut self, flow: Flow) {
        match flow {
            Flow::Data(chunk) if self.file.is_some() => self.pending.push_back(chunk),
            Flow::End => self.ended = true,
            Flow::Data(_) | Flow::Credit(_) => {}
        }
    }

    /// Writes what it can without blocking, and returns the credit that this has earned.
    pub fn write(&mut self) -> Option<Flow> {
        while let (Some(file), Some(chunk)) = (&mut self.file, self.pending.front_mut()) {
            match file.write(chunk) {
                Ok(count) if count < chunk.len() => drop(chunk.drain(..count)),
                Ok(_) => {
                    self.pending.pop_front();
                    self.owed += 1;
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(_) => self.close(),
            }
        }
        if self.ended && self.pending.is_empty() {
            self.close();
        }
        (self.owed >= CREDIT_BATCH).then(|| Flow::Credit(std::mem::take(&mut self.owed)))
    }

    pub fn close(&mut self) {
        self.file = None;
        self.pending.clear();
    }

    pub fn interest(&self) -> Option<PollFd<'_>> {
        let file = self.file.as_ref().filter(|_| !self.pending.is_empty())?;
        Some(PollFd::new(file.as_fd(), PollFlags::POLLOUT))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_output_is_read_only_as_far_as_its_credit() {
        let mut source = Source::new(File::open("/dev/zero").unwrap());
        let chunk = Flow::Data(vec![0; 32_000]);
        assert!(std::iter::from_fn(|| source.read()).eq(vec![chunk.clone(); 8]));
        assert!(source.interest().is_none());
        source.grant(1);
        assert!(std::iter::from_fn(|| source.read()).eq([chunk]));
    }
}
