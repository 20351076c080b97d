//! Flows against servers on loopback, which an entry for that address allows. A loopback
//! connection stands in for the guest's.

mod caps;
mod hostile;
mod proxied;
mod published;
mod serving;
mod tcp;
mod tripwires;
pub mod udp;

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use microagent_journal::TimeScale;
use microagent_journal::access::{Access, Closure, Decision, Protocol};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::UnboundedReceiver;
use uuid::Uuid;

use crate::dial::Forwarding;
use crate::ledger::Ledger;
use crate::mediator::Mediator;
use crate::plan::HostNetwork;
use crate::policy::Policy;
use crate::relay::Guest;
use crate::testing::allowing;
use crate::tripwire::Tripwires;

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

impl Guest for TcpStream {
    fn reset(&self) {
        self.set_zero_linger().unwrap();
    }
}

pub struct Rig {
    pub mediator: Mediator,
    records: UnboundedReceiver<Access>,
}

impl Rig {
    fn new(policy: Policy, host: &HostNetwork) -> Self {
        Self::with_tripwires(policy, host, Tripwires::default())
    }

    fn with_tripwires(policy: Policy, host: &HostNetwork, tripwires: Tripwires) -> Self {
        let ((ledger, records), scale) = (Ledger::recording(), TimeScale::default());
        let mediator = Mediator::new(Some(policy), host, false, ledger, tripwires, scale);
        Self { mediator, records }
    }

    pub fn with(policy: Policy) -> Self {
        Self::new(policy, &HostNetwork::default())
    }

    /// Returns the guest's end.
    async fn connect(&self, destination: SocketAddr) -> io::Result<TcpStream> {
        let mediator = self.mediator.clone();
        let route = mediator.route(Protocol::Tcp, destination);
        let opened = mediator.open(route, Uuid::now_v7(), Forwarding::Possible).await?;
        let (guest, ours) = pair().await;
        tokio::spawn(async move { crate::tcp::carry(ours, opened).await.is_some() });
        Ok(guest)
    }

    /// Returns the guest's end and the server's, once the allow has been taken.
    async fn connect_to_new_server(&mut self) -> (TcpStream, TcpStream) {
        let (listener, address) = listen().await;
        let guest = self.connect(address).await.unwrap();
        self.allow().await;
        (guest, accept(&listener).await)
    }

    async fn allow(&mut self) -> Decision {
        match self.records.recv().await {
            Some(Access::Allow(decision)) => decision,
            other => panic!("{other:?} is no allow"),
        }
    }

    async fn denial(&mut self) -> Decision {
        match self.records.recv().await {
            Some(Access::Deny(decision)) => decision,
            other => panic!("{other:?} is no denial"),
        }
    }

    async fn closure(&mut self) -> Closure {
        match self.records.recv().await {
            Some(Access::Close(closure)) => closure,
            other => panic!("{other:?} is no closure"),
        }
    }
}

pub fn loopback() -> Policy {
    allowing(&["127.0.0.1"])
}

async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind((LOOPBACK, 0)).await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

async fn accept(listener: &TcpListener) -> TcpStream {
    listener.accept().await.unwrap().0
}

async fn pair() -> (TcpStream, TcpStream) {
    let (listener, address) = listen().await;
    (TcpStream::connect(address).await.unwrap(), accept(&listener).await)
}

async fn send(stream: &mut TcpStream, bytes: impl AsRef<[u8]>) {
    stream.write_all(bytes.as_ref()).await.unwrap();
}

async fn expect(stream: &mut TcpStream, bytes: impl AsRef<[u8]>) {
    let mut received = vec![0; bytes.as_ref().len()];
    stream.read_exact(&mut received).await.unwrap();
    assert_eq!(received.escape_ascii().to_string(), bytes.as_ref().escape_ascii().to_string());
}

async fn expect_reset(stream: &mut TcpStream) {
    let outcome = stream.read(&mut [0]).await.map_err(|error| error.kind());
    assert_eq!(outcome, Err(io::ErrorKind::ConnectionReset));
}
