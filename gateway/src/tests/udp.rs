use std::iter::repeat_n;

use microagent_journal::access::Rule;
use microagent_netstack::Datagram;
use tokio::net::UdpSocket;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::*;
use crate::udp::{Link, Udp};

/// A refusal is `None`.
impl Link for UnboundedSender<Option<Vec<u8>>> {
    fn answer(&self, _: &Datagram, payload: &[u8]) {
        self.send(Some(payload.into())).unwrap();
    }

    fn refuse(&self, _: &Datagram) {
        self.send(None).unwrap();
    }
}

pub async fn server() -> (UdpSocket, Datagram) {
    let server = UdpSocket::bind((LOOPBACK, 0)).await.unwrap();
    let (source, destination) = ((LOOPBACK, 1).into(), server.local_addr().unwrap());
    (server, Datagram { source, destination, payload: b"ping".into() })
}

#[tokio::test]
async fn datagrams_between_two_ports_are_one_flow_until_they_pause() {
    let (mut rig, mut udp) = (Rig::with(loopback()), Udp::new());
    let ((server, datagram), (link, mut answers)) = (server().await, unbounded_channel());
    tokio::spawn(udp.take(&rig.mediator, link.clone(), datagram.clone()).unwrap());
    assert!(udp.take(&rig.mediator, link.clone(), datagram.clone()).is_none());
    for _ in 0..2 {
        let (count, sender) = server.recv_from(&mut [0; 8]).await.unwrap();
        assert_eq!(count, 4);
        server.send_to(b"a", sender).await.unwrap();
        assert_eq!(answers.recv().await, Some(Some(b"a".into())));
    }
    assert_eq!(rig.allow().await.flow.protocol, Protocol::Udp);

    tokio::time::pause();
    let closure = rig.closure().await;
    assert_eq!((closure.bytes_out, closure.bytes_in, closure.error), (8, 2, None));
    assert!(udp.take(&rig.mediator, link, datagram).is_some());
}

#[tokio::test]
async fn a_closed_port_is_passed_on_as_a_refusal() {
    let (mut rig, mut udp) = (Rig::with(loopback()), Udp::new());
    let ((server, datagram), (link, mut answers)) = (server().await, unbounded_channel());
    // It keeps the port, and takes nothing from anyone else.
    server.connect(datagram.destination).await.unwrap();
    udp.take(&rig.mediator, link, datagram).unwrap().await;
    assert_eq!(answers.recv().await, Some(None));
    rig.allow().await;
    assert!(rig.closure().await.error.unwrap().contains("refused"));
}

#[tokio::test]
async fn each_denied_datagram_is_refused_and_recorded() {
    let (mut rig, mut udp) = (Rig::with(allowing(&["127.0.0.1:1"])), Udp::new());
    let ((server, datagram), (link, mut answers)) = (server().await, unbounded_channel());
    let flows = [(); 2].map(|()| udp.take(&rig.mediator, link.clone(), datagram.clone()).unwrap());
    for flow in flows {
        flow.await;
        assert_eq!(answers.recv().await, Some(None));
        assert_eq!(rig.denial().await.rule, Rule::Inside);
    }
    assert!(server.into_std().unwrap().recv(&mut [0]).is_err());
}

/// Hands over a datagram of each size from each port while no flow runs, and then runs them.
/// Returns the bytes that each flow sent.
async fn burst(datagrams: impl Iterator<Item = (u16, usize)>) -> Vec<u64> {
    let (mut rig, mut udp) = (Rig::with(loopback()), Udp::new());
    let ((_server, mut datagram), (link, _answers)) = (server().await, unbounded_channel());
    let mut flows = Vec::new();
    for (port, size) in datagrams {
        datagram.source.set_port(port);
        datagram.payload = vec![0; size];
        flows.extend(udp.take(&rig.mediator, link.clone(), datagram.clone()));
    }
    drop(udp);
    let mut sent = Vec::new();
    for flow in flows {
        flow.await;
        rig.allow().await;
        sent.push(rig.closure().await.bytes_out);
    }
    sent
}

#[tokio::test]
async fn datagrams_that_wait_are_lost_past_256_of_one_flow() {
    assert_eq!(burst(repeat_n((1, 1), 257).chain([(2, 1)])).await, [256, 1]);
}

#[tokio::test]
async fn datagrams_that_wait_are_lost_past_8_mib_in_all() {
    let filling = (1..=4).flat_map(|port| repeat_n((port, 16 << 10), 128));
    assert_eq!(burst(filling.chain([(1, 1), (5, 1)])).await, [2 << 20; 4]);
}
