//! The task that writes a run's serial log.

use std::fs::File;
use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Weak};

use microagent_journal::SERIAL_HEAD_BYTES;
use tokio::task::JoinHandle;

use crate::host::register;
use crate::serial::{self, Bounds, Totals};

const BOUNDS: Bounds = Bounds { head_bytes: SERIAL_HEAD_BYTES, tail_bytes: 64 << 10 };

pub struct Console {
    task: JoinHandle<io::Result<Totals>>,
    /// A stream that stayed open after the task had failed would block the guest.
    stream: Weak<UnixStream>,
}

impl Console {
    pub fn keep(serial: UnixStream, log: File) -> io::Result<Self> {
        let (reader, serial) = (register(serial.try_clone()?)?, Arc::new(serial));
        let stream = Arc::downgrade(&serial);
        let task = tokio::spawn(async move {
            let _serial = serial;
            serial::keep(reader, log, BOUNDS).await
        });
        Ok(Self { task, stream })
    }

    /// Returns when the log has its last lines. The machine may be only frozen.
    pub async fn sever(self) -> io::Result<Totals> {
        if let Some(stream) = self.stream.upgrade() {
            stream.shutdown(Shutdown::Read)?;
        }
        self.close().await
    }

    /// For a machine that has ended.
    pub async fn close(self) -> io::Result<Totals> {
        self.task.await?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_log_holds_its_first_256_and_its_last_64_kib() {
        let (head, tail) = ("h".repeat(256 << 10), "t".repeat(64 << 10));
        let marker = "\n[microagent: this log is full]\n[microagent: 1 bytes left out]\n";
        for (middle, in_its_place) in [("", ""), ("m", marker)] {
            let mut log = Vec::new();
            serial::keep(format!("{head}{middle}{tail}").as_bytes(), &mut log, BOUNDS)
                .await
                .unwrap();
            assert!(log == format!("{head}{in_its_place}{tail}").as_bytes());
        }
    }
}
