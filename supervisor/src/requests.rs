//! What others may ask of a running supervisor: one line of JSON each way, on its socket.

use std::io;

use microagent_journal::{Operation, Refused, Request, State};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;

const MAX_ORDER_BYTES: u64 = 4 << 20;
pub const MAX_REPLY_BYTES: usize = 4 << 10;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verb {
    Halt,
    /// Shuts the guest down like a halt, and fails the run for this finding.
    EndUnhealthy(String),
    Pause,
    Resume,
    /// Records the operation. After the reply, the socket carries the messages of one task.
    Task(Option<Operation>),
    /// Starts a staged guest's workload, or says why it will never run.
    Launch(Result<(), String>),
    /// Records the operation. After the reply, the socket carries a [`capture`](crate::capture).
    Snapshot(Operation),
    /// Records an operation that the caller carries out itself.
    Record(Operation),
    /// Is taken whatever else is going on. From then on, no other kind of order is.
    Custody(Step),
}

/// What a quarantine needs of a supervisor. Each can be repeated.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// Is answered when the machine is paused for good.
    Freeze,
    /// Is answered when the gateway is gone and every stream has ended.
    Sever,
    /// After the reply, the socket carries the evidence as a [`capture`](crate::capture).
    Capture,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Order {
    pub verb: Verb,
    pub request: Request,
}

/// Sent once the order's record is durable.
pub type Reply = Result<(), Refusal>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Refusal {
    Transition(Refused),
    NotRunning(State),
    TooManyTasks,
    GuestSilent,
    /// It has ended, and left nothing to freeze or capture.
    MachineLost,
}

#[derive(Debug)]
pub(crate) struct Caller(UnixStream);

impl Caller {
    /// A caller, and its own end of the socket.
    #[cfg(test)]
    pub(crate) fn pair() -> (Self, UnixStream) {
        let (ours, theirs) = UnixStream::pair().unwrap();
        (Self(ours), theirs)
    }

    /// A caller that has stopped listening can read the journal instead.
    pub(crate) async fn answer(mut self, reply: Reply) -> UnixStream {
        if let Ok(line) = serde_json::to_string(&reply) {
            let _ = self.0.write_all(format!("{line}\n").as_bytes()).await;
        }
        self.0
    }
}

#[derive(Debug)]
pub(crate) struct Summons {
    pub step: Step,
    pub request: Request,
    pub caller: Caller,
}

/// Separate queues, so that a quarantine waits behind no other order.
#[derive(Debug)]
pub(crate) struct Queues {
    pub orders: mpsc::Receiver<(Order, Caller)>,
    pub summonses: mpsc::Receiver<Summons>,
}

/// Each caller is read on its own, so a silent one holds up nobody.
pub(crate) fn listen(listener: std::os::unix::net::UnixListener) -> io::Result<Queues> {
    listener.set_nonblocking(true)?;
    let listener = UnixListener::from_std(listener)?;
    let (sender, orders) = mpsc::channel(1);
    let (summoner, summonses) = mpsc::channel(1);
    tokio::spawn(async move {
        loop {
            let Ok((mut stream, _)) = listener.accept().await else {
                // Out of descriptors, until some caller leaves.
                tokio::time::sleep(std::time::Duration::from_millis(100)).await;
                continue;
            };
            let (sender, summoner) = (sender.clone(), summoner.clone());
            tokio::spawn(async move {
                let Ok(order) = read_order(&mut stream).await else { return };
                let caller = Caller(stream);
                if let Order { verb: Verb::Custody(step), request } = order {
                    let _ = summoner.send(Summons { step, request, caller }).await;
                } else {
                    let _ = sender.send((order, caller)).await;
                }
            });
        }
    });
    Ok(Queues { orders, summonses })
}

async fn read_order(stream: &mut UnixStream) -> io::Result<Order> {
    let mut line = Vec::new();
    BufReader::new(stream.take(MAX_ORDER_BYTES)).read_until(b'\n', &mut line).await?;
    Ok(serde_json::from_slice(&line)?)
}
