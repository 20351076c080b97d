//! A guest's datagrams. Those between one pair of ports are a flow, until they pause.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::{io, mem};

use microagent_journal::access::{Protocol, Rule};
use microagent_netstack::{Datagram, Handle, MAX_DATAGRAM_BYTES};
use tokio::io::Interest;
use tokio::net::UdpSocket;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::{sleep_until, timeout};
use uuid::Uuid;

use crate::flows::{Direction, Pass};
use crate::mediator::{Mediator, new_flow};
use crate::route::Route;
use crate::socket::udp_to;
use crate::tripwire::Cursor;

const IDLE_SECONDS: u32 = 30;
/// A resolver is sent each query from a new port, and each counts as a connection.
const DNS_IDLE_SECONDS: u32 = 5;
/// Datagrams that find no room are lost, as on any network.
const WAITING_PER_FLOW: usize = 256;
const WAITING_BYTES: usize = 8 << 20;

/// The way back to the guest.
pub trait Link: Send + Sync + 'static {
    fn answer(&self, first: &Datagram, payload: &[u8]);
    fn refuse(&self, first: &Datagram);
}

impl Link for Handle {
    fn answer(&self, first: &Datagram, payload: &[u8]) {
        self.send_udp(first.destination, first.source, payload);
    }

    fn refuse(&self, first: &Datagram) {
        Self::refuse(self, first);
    }
}

type Waiting = (Vec<u8>, OwnedSemaphorePermit);

#[derive(Debug)]
pub struct Udp {
    /// By the guest's end and the far one.
    flows: HashMap<(SocketAddr, SocketAddr), (mpsc::Sender<Waiting>, Cursor)>,
    room: Arc<Semaphore>,
}

impl Udp {
    pub fn new() -> Self {
        Self { flows: HashMap::new(), room: Arc::new(Semaphore::new(WAITING_BYTES)) }
    }

    /// If the datagram begins a flow, returns the task that carries it.
    pub fn take<L: Link>(
        &mut self,
        mediator: &Mediator,
        link: L,
        mut datagram: Datagram,
    ) -> Option<impl Future<Output = ()> + use<L>> {
        let ends = (datagram.source, datagram.destination);
        let size = u32::try_from(datagram.payload.len()).ok()?;
        let room = self.room.clone().try_acquire_many_owned(size).ok();
        if let Some((flow, cursor)) = self.flows.get_mut(&ends).filter(|it| !it.0.is_closed()) {
            inspect(mediator, cursor, &datagram).ok()?;
            let _ = flow.try_send((datagram.payload, room?));
            return None;
        }
        let mut cursor = Cursor::default();
        inspect(mediator, &mut cursor, &datagram).ok()?;
        let route = mediator.route(Protocol::Udp, datagram.destination);
        let (sender, waiting) = mpsc::channel(WAITING_PER_FLOW);
        // The flow keeps only the ends, since what it held would count against no limit.
        let payload = mem::take(&mut datagram.payload);
        // Each datagram of a flow that is denied is a denial of its own.
        if route.ruling.is_allowed() {
            let _ = sender.try_send((payload, room?));
            self.flows.retain(|_, (flow, _)| !flow.is_closed());
            self.flows.insert(ends, (sender, cursor));
        }
        let mediator = mediator.clone();
        Some(async move {
            let flow = UdpFlow { link, first: datagram };
            if flow.run(&mediator, route, waiting).await.is_err() {
                flow.link.refuse(&flow.first);
            }
        })
    }
}

fn inspect(mediator: &Mediator, cursor: &mut Cursor, datagram: &Datagram) -> io::Result<()> {
    if !mediator.flows.tripwires().finds_canary(cursor, &datagram.payload) {
        return Ok(());
    }
    let peer = mediator.route(Protocol::Udp, datagram.destination).peer;
    Err(mediator.flows.deny(new_flow(Protocol::Udp, peer.name(), peer.address), Rule::Canary, None))
}

struct UdpFlow<L> {
    link: L,
    first: Datagram,
}

impl<L: Link> UdpFlow<L> {
    async fn run(
        &self,
        mediator: &Mediator,
        route: Route,
        mut waiting: mpsc::Receiver<Waiting>,
    ) -> io::Result<()> {
        let pass = mediator.admit(&route, Uuid::now_v7()).await?;
        let is_dns = route.peer.port == microagent_wire::network::DNS_PORT;
        let idle =
            mediator.time_scale.seconds(if is_dns { DNS_IDLE_SECONDS } else { IDLE_SECONDS });
        let carry = async {
            let socket = udp_to(route.peer.dialable()?)?;
            socket.set_nonblocking(true)?;
            let socket = UdpSocket::from_std(socket)?;
            loop {
                let step = timeout(idle, self.step(&socket, &pass, &mut waiting)).await;
                let Some((direction, bytes)) = step.unwrap_or(Ok(None))? else { return Ok(()) };
                if let Some(until) = pass.count(direction, bytes) {
                    sleep_until(until).await;
                }
            }
        };
        carry.await.inspect_err(|error| pass.fail(error))
    }

    /// Moves one datagram. `None` once the guest can send no more.
    async fn step(
        &self,
        socket: &UdpSocket,
        pass: &Pass,
        waiting: &mut mpsc::Receiver<Waiting>,
    ) -> io::Result<Option<(Direction, usize)>> {
        // One byte more than fits shows a datagram to be too long, and the link drops it.
        let receive = socket.async_io(Interest::READABLE | Interest::ERROR, || {
            let mut payload = Vec::with_capacity(MAX_DATAGRAM_BYTES + 1);
            rustix::io::read(socket, rustix::buffer::spare_capacity(&mut payload))?;
            Ok(payload)
        });
        tokio::select! {
            next = waiting.recv() => {
                let Some((payload, _room)) = next else { return Ok(None) };
                pass.afford(payload.len())?;
                pass.tripwires().spend(payload.len())?;
                Ok(Some((Direction::Out, socket.send(&payload).await?)))
            }
            payload = receive => {
                let payload = payload?;
                pass.afford(payload.len())?;
                self.link.answer(&self.first, &payload);
                Ok(Some((Direction::In, payload.len())))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc::unbounded_channel;
    use tokio::time::Instant;

    use super::*;
    use crate::tests::{Rig, loopback, udp};

    #[tokio::test(start_paused = true)]
    async fn a_flow_ends_after_30_seconds_of_silence_or_5_on_port_53() {
        let (rig, (_server, first)) = (Rig::with(loopback()), udp::server().await);
        let flow = UdpFlow { link: unbounded_channel().0, first };
        for (port, seconds) in [(54, 30), (53, 5)] {
            // Only the server's address is dialled, whatever the port is said to be.
            let mut route = rig.mediator.route(Protocol::Udp, flow.first.destination);
            route.peer.port = port;
            let (began, (_guest, waiting)) = (Instant::now(), mpsc::channel(1));
            flow.run(&rig.mediator, route, waiting).await.unwrap();
            assert_eq!(began.elapsed().as_secs(), seconds);
        }
    }
}
