//! The workload's standard streams: captured to files, and relayed to an attached launcher.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use microagent_journal::{MAX_CAPTURED_BYTES, run_files};
use microagent_wire::{CREDIT_BATCH, Flow, HostMessage, MAX_CHUNK, Stream, TaskId, ToTask, WINDOW};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::Error;
use crate::error::Violation;
use crate::host::register;
use crate::link::ToGuest;
use crate::plan::Attachment;

/// Once a run is being ended, a reader that takes nothing for this long is left behind.
const READER_PATIENCE: Duration = Duration::from_secs(2);

/// Something for each of the two output streams.
#[derive(Debug, Clone, Copy, Default)]
pub struct Outputs<T> {
    pub stdout: T,
    pub stderr: T,
}

#[derive(Debug)]
pub struct Streams {
    stdin_credit: Arc<Semaphore>,
    inboxes: Outputs<Inbox>,
    relays: JoinSet<Result<(), Error>>,
    urgency: watch::Sender<Urgency>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    Patient,
    Hurried,
    Severed,
}

async fn reached(urgency: &mut watch::Receiver<Urgency>, level: Urgency) {
    let _ = urgency.wait_for(|urgency| *urgency >= level).await;
}

impl Streams {
    pub fn new(
        spools: Outputs<File>,
        attachment: Option<Attachment>,
        guest: &ToGuest,
    ) -> io::Result<(Self, Stdin)> {
        let (stdin, stdout, stderr) = match attachment {
            Some(it) => {
                (Some(register(it.stdin)?), Some(register(it.stdout)?), Some(register(it.stderr)?))
            }
            None => (None, None, None),
        };
        let urgency = watch::Sender::new(Urgency::Patient);
        let mut relays = JoinSet::new();
        let mut open = |stream, name, spool, reader| {
            let (sender, chunks) = mpsc::unbounded_channel();
            let window = Arc::new(Semaphore::new(WINDOW));
            let (guest, urgency) = (guest.clone(), urgency.subscribe());
            let relay =
                Relay { stream, name, spool, reader, guest, window: window.clone(), urgency };
            relays.spawn(relay.run(chunks));
            Inbox { chunks: Some(sender), window, total_bytes: 0 }
        };
        let inboxes = Outputs {
            stdout: open(Stream::Stdout, run_files::STDOUT, spools.stdout, stdout),
            stderr: open(Stream::Stderr, run_files::STDERR, spools.stderr, stderr),
        };
        let stdin_credit = Arc::new(Semaphore::new(WINDOW));
        let stdin = Stdin {
            source: stdin,
            credit: stdin_credit.clone(),
            guest: guest.clone(),
            urgency: urgency.subscribe(),
        };
        Ok((Self { stdin_credit, inboxes, relays, urgency }, stdin))
    }

    pub fn accept(&mut self, stream: Stream, flow: Flow) -> Result<(), Violation> {
        match (stream, flow) {
            (Stream::Stdout, flow) => self.inboxes.stdout.accept(flow),
            (Stream::Stderr, flow) => self.inboxes.stderr.accept(flow),
            (Stream::Stdin, Flow::Credit(chunks)) => {
                if chunks > WINDOW - self.stdin_credit.available_permits() {
                    return Err(Violation::Overdraft);
                }
                self.stdin_credit.add_permits(chunks);
                Ok(())
            }
            _ => Err(Violation::OutOfTurn),
        }
    }

    /// No more output will arrive.
    pub fn close(&mut self) {
        self.inboxes.stdout.chunks = None;
        self.inboxes.stderr.chunks = None;
    }

    /// Stops waiting for a reader that has stalled.
    pub fn hurry(&self) {
        self.urgency.send_replace(Urgency::Hurried);
    }

    /// Hangs up on the launcher. What has arrived still reaches the files.
    pub async fn sever(mut self) -> Result<(), Error> {
        self.urgency.send_replace(Urgency::Severed);
        self.close();
        self.drained().await
    }

    /// Resolves when both outputs have ended and been passed on. Cancelling it loses nothing.
    pub async fn drained(&mut self) -> Result<(), Error> {
        while let Some(relayed) = self.relays.join_next().await {
            relayed.map_err(io::Error::from)??;
        }
        Ok(())
    }

    pub fn total_bytes(&self) -> Outputs<u64> {
        Outputs { stdout: self.inboxes.stdout.total_bytes, stderr: self.inboxes.stderr.total_bytes }
    }
}

/// Where an output's chunks wait for their relay. The window bounds them.
#[derive(Debug)]
struct Inbox {
    chunks: Option<mpsc::UnboundedSender<Vec<u8>>>,
    window: Arc<Semaphore>,
    total_bytes: u64,
}

impl Inbox {
    fn accept(&mut self, flow: Flow) -> Result<(), Violation> {
        match (flow, &self.chunks) {
            (Flow::Data(chunk), Some(chunks)) if !chunk.is_empty() => {
                if self.window.forget_permits(1) == 0 {
                    return Err(Violation::Overdraft);
                }
                self.total_bytes += chunk.len() as u64;
                // A relay that has failed says so through `drained`.
                let _ = chunks.send(chunk);
            }
            (Flow::End, Some(_)) => self.chunks = None,
            _ => return Err(Violation::OutOfTurn),
        }
        Ok(())
    }
}

struct Relay {
    stream: Stream,
    name: &'static str,
    spool: File,
    reader: Option<UnixStream>,
    guest: ToGuest,
    window: Arc<Semaphore>,
    urgency: watch::Receiver<Urgency>,
}

impl Relay {
    async fn run(mut self, mut chunks: mpsc::UnboundedReceiver<Vec<u8>>) -> Result<(), Error> {
        let mut room = usize::try_from(MAX_CAPTURED_BYTES).unwrap_or(usize::MAX);
        let mut owed = 0;
        while let Some(chunk) = chunks.recv().await {
            let kept = &chunk[..chunk.len().min(room)];
            self.spool.write_all(kept).map_err(Error::storing(self.name))?;
            room -= kept.len();
            self.forward(&chunk).await;
            owed += 1;
            if owed >= CREDIT_BATCH {
                self.window.add_permits(owed);
                self.guest.tell(to_workload(self.stream, Flow::Credit(std::mem::take(&mut owed))));
            }
        }
        Ok(())
    }

    async fn forward(&mut self, chunk: &[u8]) {
        let Some(reader) = &mut self.reader else { return };
        let stalled = async {
            reached(&mut self.urgency, Urgency::Hurried).await;
            let _ = timeout(READER_PATIENCE, reached(&mut self.urgency, Urgency::Severed)).await;
        };
        let is_reading = tokio::select! {
            biased;
            () = stalled => false,
            written = reader.write_all(chunk) => written.is_ok(),
        };
        if !is_reading {
            self.reader = None;
        }
    }
}

/// The workload's input, which is empty unless a launcher is attached.
#[derive(Debug)]
pub struct Stdin {
    source: Option<UnixStream>,
    credit: Arc<Semaphore>,
    guest: ToGuest,
    urgency: watch::Receiver<Urgency>,
}

impl Stdin {
    pub fn is_attached(&self) -> bool {
        self.source.is_some()
    }

    pub async fn feed(self) {
        let mut urgency = self.urgency.clone();
        tokio::select! {
            biased;
            () = reached(&mut urgency, Urgency::Severed) => {}
            () = self.pass_on() => {}
        }
    }

    async fn pass_on(mut self) {
        let mut buffer = vec![0; MAX_CHUNK];
        while let Some(source) = &mut self.source
            && let Ok(count @ 1..) = source.read(&mut buffer).await
            && let Ok(permit) = self.credit.acquire().await
        {
            permit.forget();
            let data = Flow::Data(buffer[..count].to_vec());
            self.guest.send(to_workload(Stream::Stdin, data)).await;
        }
        self.guest.send(to_workload(Stream::Stdin, Flow::End)).await;
    }
}

fn to_workload(stream: Stream, flow: Flow) -> HostMessage {
    HostMessage::Task(TaskId::WORKLOAD, ToTask::Flow(stream, flow))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::link;

    #[tokio::test]
    async fn each_stream_may_have_eight_chunks_in_flight() {
        let (to_guest, _) = link::open(UnixStream::pair().unwrap().0);
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        let (mut streams, _) = Streams::new(Outputs { stdout, stderr }, None, &to_guest).unwrap();
        // Nothing is awaited, so the relays pass nothing on.
        for stream in [Stream::Stdout, Stream::Stderr] {
            let mut send = || streams.accept(stream, Flow::Data(vec![0; MAX_CHUNK]));
            (0..8).for_each(|_| send().unwrap());
            assert!(matches!(send(), Err(Violation::Overdraft)));
        }
    }
}
