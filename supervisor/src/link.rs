//! The control stream to the guest's init.

use std::convert::Infallible;
use std::io;
use std::time::SystemTime;

use microagent_wire::{
    Decoder, Flow, FreezeId, FromTask, GuestMessage, HostMessage, Job, MAX_CHUNK, Message, encode,
};
use rustix::rand::{GetRandomFlags, getrandom};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::OwnedReadHalf;
use tokio::sync::{mpsc, oneshot};

use crate::error::Violation;

/// Far more than a guest that reads its port lets pile up.
const QUEUED_ORDERS: usize = 256;

pub fn open(control: UnixStream) -> (ToGuest, FromGuest) {
    let (reader, mut writer) = control.into_split();
    let (orders, mut queued_orders) = mpsc::channel(QUEUED_ORDERS);
    let (data, mut queued_data) = mpsc::channel(1);
    let (freezes, mut queued_freezes) = mpsc::channel(1);
    tokio::spawn(async move {
        let mut frozen: Option<oneshot::Receiver<Infallible>> = None;
        loop {
            let message = if let Some(released) = frozen.take() {
                let _ = released.await;
                HostMessage::Thaw
            } else {
                tokio::select! {
                    biased;
                    Some(order) = queued_orders.recv() => order,
                    Some((id, released)) = queued_freezes.recv() => {
                        frozen = Some(released);
                        HostMessage::Freeze(id)
                    }
                    Some(data) = queued_data.recv() => data,
                    else => break,
                }
            };
            let Ok(frame) = encode(&message) else { break };
            if writer.write_all(&frame).await.is_err() {
                break;
            }
        }
        // Whatever went wrong, the reading half or a deadline reports it.
        writer.forget();
    });
    let buffer = vec![0; GuestMessage::MAX_FRAME_BYTES];
    (ToGuest { orders, data, freezes }, FromGuest { reader, decoder: Decoder::default(), buffer })
}

/// Keeps the guest frozen, and all other messages back, until it is dropped.
#[derive(Debug)]
pub struct Freeze {
    _release: oneshot::Sender<Infallible>,
}

/// Separate queues, so that data never crowds out an order.
#[derive(Debug, Clone)]
pub struct ToGuest {
    orders: mpsc::Sender<HostMessage>,
    data: mpsc::Sender<HostMessage>,
    freezes: mpsc::Sender<(FreezeId, oneshot::Receiver<Infallible>)>,
}

impl ToGuest {
    pub fn begin(&self, job: Job) -> io::Result<()> {
        self.tell(HostMessage::Begin {
            entropy: entropy()?,
            now: SystemTime::now(),
            job: Box::new(job),
        });
        Ok(())
    }

    /// In place of [`begin`](Self::begin), for a guest that was saved frozen.
    pub fn continue_as(&self, job: Job) -> io::Result<()> {
        self.tell(HostMessage::Continue {
            entropy: entropy()?,
            now: SystemTime::now(),
            hostname: job.hostname,
            surroundings: Box::new(job.surroundings),
        });
        Ok(())
    }

    /// Never waits, as [`tell`](Self::tell).
    pub fn freeze(&self, id: FreezeId) -> Freeze {
        let (_release, released) = oneshot::channel();
        let _ = self.freezes.try_send((id, released));
        Freeze { _release }
    }

    /// Waits for room, which a guest that reads nothing never makes.
    pub async fn send(&self, data: HostMessage) {
        let _ = self.data.send(data).await;
    }

    /// Never waits. A guest that has stopped reading misses the order and meets a deadline.
    pub fn tell(&self, order: HostMessage) {
        let _ = self.orders.try_send(order);
    }
}

fn entropy() -> io::Result<[u8; 32]> {
    let mut entropy = [0; 32];
    getrandom(&mut entropy, GetRandomFlags::empty())?;
    Ok(entropy)
}

#[derive(Debug)]
pub struct FromGuest {
    reader: OwnedReadHalf,
    decoder: Decoder<GuestMessage>,
    buffer: Vec<u8>,
}

impl FromGuest {
    /// The next message, or `None` once the machine has ended. Cancelling it loses nothing.
    pub async fn receive(&mut self) -> Result<Option<GuestMessage>, Violation> {
        loop {
            match self.decoder.take()? {
                // Credit counts chunks, so it bounds bytes only if their size is bounded too.
                Some(GuestMessage::Task(_, FromTask::Flow(_, Flow::Data(chunk))))
                    if chunk.len() > MAX_CHUNK =>
                {
                    return Err(Violation::Overdraft);
                }
                Some(message) => return Ok(Some(message)),
                None => {}
            }
            match self.reader.read(&mut self.buffer).await {
                Ok(0) | Err(_) => return Ok(None),
                Ok(count) => self.decoder.feed(&self.buffer[..count]),
            }
        }
    }
}
