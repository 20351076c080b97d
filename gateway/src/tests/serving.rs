//! A whole gateway, whose guest only ever sends what it is told to here.

use std::os::unix::net::UnixStream;

use microagent_jailer::Enforcement;
use microagent_journal::Trigger;
use microagent_journal::access::{Rule, Signal};
use microagent_wire::network::{DNS_PORT, GATEWAY_MAC, GATEWAY_V4, GUEST_MAC, GUEST_V4};

use super::*;
use crate::ledger::testing::Supervisor;
use crate::plan::{Plan, Published};
use crate::policy::Caps;
use crate::socket::asynchronous;
use crate::testing::wire;
use crate::{Error, serve, tripwire};

struct Run {
    gateway: tokio::task::JoinHandle<Result<(), Error>>,
    frames: tokio::net::UnixStream,
    supervisor: Supervisor,
    published: SocketAddr,
    keeper: tokio::net::UnixStream,
}

const SECOND_DENIAL: Trigger = Trigger::DeniedEgress { limit: 2 };

async fn start() -> Run {
    start_with(loopback(), [Trigger::EgressBytes { limit: 100 }, SECOND_DENIAL]).await
}

async fn start_uncapped() -> Run {
    start_with(Policy { caps: Caps { connections: 0, ..Caps::default() }, ..loopback() }, []).await
}

async fn start_with(policy: Policy, triggers: impl IntoIterator<Item = Trigger>) -> Run {
    let (keeper, alarms) = UnixStream::pair().unwrap();
    let wires = triggers.into_iter().map(wire).collect();
    let [(frames, guest), (ledger, supervisor)] = [(); 2].map(|()| UnixStream::pair().unwrap());
    let (listener, published) = listen().await;
    let gateway = tokio::spawn(serve(Plan {
        enforcement: Enforcement::Required,
        time_scale: TimeScale::default(),
        frames,
        ledger,
        policy: Some(policy),
        host: HostNetwork::default(),
        published: vec![Published { listener: listener.into_std().unwrap(), guest_port: 80 }],
        credentials: Default::default(),
        on_demand: Vec::new(),
        keeper: None,
        hooks: None,
        model: None,
        tripwires: Some(tripwire::Plan { wires, keeper }),
    }));
    let supervisor = Supervisor::new(asynchronous(supervisor).unwrap());
    let [frames, keeper] = [guest, alarms].map(|it| asynchronous(it).unwrap());
    Run { gateway, frames, supervisor, published, keeper }
}

impl Run {
    /// Returns once the gateway is calling the guest.
    async fn visit(&mut self) -> TcpStream {
        let visitor = TcpStream::connect(self.published).await.unwrap();
        let Some(Access::Allow(allow)) = self.supervisor.receive().await else { panic!() };
        assert_eq!((allow.rule, allow.flow.dst), (Rule::Published, visitor.local_addr().ok()));
        self.supervisor.acknowledge().await;
        self.frames.read_u32().await.unwrap();
        visitor
    }

    /// Acknowledges nothing, so every flow so far goes on waiting, and none is dialled.
    async fn next_denial(&mut self) -> (Rule, Protocol, Option<SocketAddr>) {
        loop {
            if let Access::Deny(denial) = self.supervisor.receive().await.unwrap() {
                return (denial.rule, denial.flow.protocol, denial.flow.dst);
            }
        }
    }

    /// Returns once the visitor is cut off, with four records that await their acknowledgement.
    async fn trip(&mut self) {
        let mut visitor = self.visit().await;
        for _ in 0..2 {
            send_frame(&mut self.frames, b"no frame").await;
            assert!(matches!(self.supervisor.receive().await, Some(Access::Deny(_))));
        }
        assert_eq!(self.supervisor.receive_alarm().await.unwrap().trigger, SECOND_DENIAL);
        let Some(Access::Close(closure)) = self.supervisor.receive().await else { panic!() };
        assert_eq!(closure.error.unwrap(), "a tripwire fired");
        expect_reset(&mut visitor).await;
        assert!(TcpStream::connect(self.published).await.is_err());
    }
}

#[tokio::test]
async fn the_end_of_the_frames_closes_each_flow_on_the_record() {
    let mut run = start().await;
    let mut visitor = run.visit().await;
    send_frame(&mut run.frames, b"no frame").await;
    run.frames.shutdown().await.unwrap();

    let Some(Access::Deny(denial)) = run.supervisor.receive().await else { panic!() };
    assert_eq!(
        (denial.rule, denial.signal),
        (Rule::Unmediatable, Some(Signal::UnmediatableProtocol))
    );
    let Some(Access::Close(closure)) = run.supervisor.receive().await else { panic!() };
    assert_eq!(closure.flow.protocol, Protocol::Inbound);
    expect_reset(&mut visitor).await;
    tokio::time::pause();
    tokio::time::sleep(std::time::Duration::from_secs(60)).await;
    assert!(!run.gateway.is_finished(), "it gave up on a slow journal");
    run.supervisor.acknowledge().await;
    run.supervisor.acknowledge().await;
    run.gateway.await.unwrap().unwrap();
}

#[tokio::test]
async fn the_end_of_the_ledger_cuts_each_flow() {
    let mut run = start().await;
    let mut visitor = run.visit().await;
    drop(run.supervisor);
    assert!(matches!(run.gateway.await.unwrap(), Err(Error::Unrecorded(_))));
    expect_reset(&mut visitor).await;
}

#[tokio::test]
async fn a_tripwire_keeps_the_gateway_until_the_fence_even_if_the_guest_has_gone() {
    let mut run = start().await;
    run.trip().await;
    run.frames.shutdown().await.unwrap();
    for _ in 0..4 {
        run.supervisor.acknowledge().await;
    }
    assert_eq!(run.keeper.read_u32().await.unwrap(), 1);
    tokio::time::pause();
    tokio::time::sleep(std::time::Duration::from_secs(60)).await;
    assert!(!run.gateway.is_finished());
    run.keeper.write_u8(0).await.unwrap();
    run.gateway.await.unwrap().unwrap();
}

#[tokio::test]
async fn a_hung_supervisor_does_not_keep_a_tripwire_from_the_keeper_whose_death_is_a_failure() {
    let mut run = start().await;
    run.trip().await;
    tokio::time::pause();
    assert_eq!(run.keeper.read_u32().await.unwrap(), 1);
    drop(run.keeper);
    assert!(matches!(run.gateway.await.unwrap(), Err(Error::KeeperLost)));
}

#[tokio::test]
async fn a_severance_cuts_each_flow_on_the_record() {
    let mut run = start().await;
    let mut visitor = run.visit().await;
    run.supervisor.sever().await;
    expect_reset(&mut visitor).await;
    let Some(Access::Close(closure)) = run.supervisor.receive().await else { panic!() };
    assert_eq!(closure.error.unwrap(), "the workspace was quarantined");
    run.supervisor.acknowledge().await;
    run.gateway.await.unwrap().unwrap();
}

#[tokio::test]
async fn whatever_the_caps_flows_and_lookups_past_8192_are_denied() {
    const QUERY: &[u8] = b"\0\x01\x01\0\0\x01\0\0\0\0\0\0\x01a\x04test\0\0\x01\0\x01";
    let (mut run, (_listener, tcp_server)) = (start_uncapped().await, listen().await);
    let servers = [udp::server().await, udp::server().await];
    let [within, past] = servers.each_ref().map(|(_, datagram)| datagram.destination);
    for port in 1..=8192 {
        let to = if port <= 1000 { (GATEWAY_V4, DNS_PORT).into() } else { within };
        send_frame(&mut run.frames, &datagram(port, to, QUERY)).await;
    }
    send_frame(&mut run.frames, &datagram(1, past, b"")).await;
    send_frame(&mut run.frames, &syn(1, tcp_server)).await;
    assert_eq!(run.next_denial().await, (Rule::MaxConnections, Protocol::Udp, Some(past)));
    assert_eq!(run.next_denial().await, (Rule::MaxConnections, Protocol::Tcp, Some(tcp_server)));
}

#[tokio::test]
async fn whatever_the_caps_an_unanswered_connection_past_1024_is_denied() {
    let mut run = start_uncapped().await;
    let [(_first, within), (_second, past)] = [listen().await, listen().await];
    for port in 1..=1024 {
        send_frame(&mut run.frames, &syn(port, within)).await;
    }
    send_frame(&mut run.frames, &syn(1, past)).await;
    assert_eq!(run.next_denial().await, (Rule::MaxConnections, Protocol::Tcp, Some(past)));
}

fn syn(port: u16, to: SocketAddr) -> Vec<u8> {
    frame(6, port, to, b"\0\0\0\x01\0\0\0\0\x50\x02\xff\xff\0\0\0\0")
}

fn datagram(port: u16, to: SocketAddr, payload: &[u8]) -> Vec<u8> {
    let length = u16::try_from(8 + payload.len()).unwrap().to_be_bytes();
    frame(17, port, to, &[&length[..], &[0, 0], payload].concat())
}

/// `rest` follows the two ports. There are no checksums, as the stack verifies none.
fn frame(protocol: u8, port: u16, to: SocketAddr, rest: &[u8]) -> Vec<u8> {
    let IpAddr::V4(far) = to.ip() else { panic!("{to} is not of IPv4") };
    let [high, low] = u16::try_from(24 + rest.len()).unwrap().to_be_bytes();
    let ethernet = [&GATEWAY_MAC[..], &GUEST_MAC, &[8, 0]].concat();
    let ip = [[0x45, 0, high, low], [0; 4], [64, protocol, 0, 0], GUEST_V4.octets(), far.octets()];
    let ports = [port, to.port()].map(u16::to_be_bytes);
    [&ethernet, ip.as_flattened(), ports.as_flattened(), rest].concat()
}

async fn send_frame(frames: &mut tokio::net::UnixStream, frame: &[u8]) {
    frames.write_u32(frame.len().try_into().unwrap()).await.unwrap();
    frames.write_all(frame).await.unwrap();
}
