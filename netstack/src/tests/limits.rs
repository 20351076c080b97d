use std::io::ErrorKind;
use std::time::Duration;

use microagent_wire::network::{GUEST_V4, MAX_ETHERNET_FRAME_BYTES};
use smoltcp::wire::TcpControl;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::packets::questions;
use super::wire::{PIPE_BYTES, Wire, syn, tcp, udp};
use super::{FAR_V4, settle};
use crate::outbox::FULL_BYTES;
use crate::switchboard::MAX_ORPHANS;
use crate::{Arrival, Reason, Stack};

const LONG: Duration = Duration::from_secs(600);

async fn assert_is_turned_away(wire: &mut Wire, stack: &mut Stack) {
    wire.send(&tcp(FAR_V4.ip(), &syn(u16::MAX, FAR_V4))).await;
    assert_eq!(stack.dropped().await.reason, Reason::TooManyConnections);
    assert_eq!(wire.segment().await.control, TcpControl::Rst);
}

#[tokio::test(start_paused = true)]
async fn a_knock_past_1024_is_turned_away() {
    let (mut wire, mut stack) = Wire::attach();
    let mut knocks = Vec::new();
    for port in (1..).take(1024) {
        wire.send(&tcp(FAR_V4.ip(), &syn(port, FAR_V4))).await;
        knocks.push(stack.knock().await);
    }
    assert_is_turned_away(&mut wire, &mut stack).await;
}

#[tokio::test(start_paused = true)]
async fn a_connection_past_2048_is_turned_away() {
    let (mut wire, mut stack) = Wire::attach();
    let mut streams = Vec::new();
    for port in (1..).take(2048) {
        streams.push(wire.open(&mut stack, port, FAR_V4).await);
    }
    assert_is_turned_away(&mut wire, &mut stack).await;
    assert!(stack.handle().connect_to_guest(80).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn the_oldest_connection_that_the_guest_never_closes_is_reset() {
    let (mut wire, mut stack) = Wire::attach();
    for port in (1..).take(MAX_ORPHANS) {
        wire.open(&mut stack, port, FAR_V4).await;
        assert_eq!(wire.segment().await.control, TcpControl::Fin);
    }
    wire.open(&mut stack, u16::MAX, FAR_V4).await;
    let reset = wire.segment().await;
    assert_eq!((reset.control, reset.dst_port), (TcpControl::Rst, 1));
}

#[tokio::test(start_paused = true)]
async fn a_guest_that_stops_reading_is_owed_a_bounded_amount() {
    let (mut wire, mut stack) = Wire::attach();
    let (mut stream, _) = wire.open(&mut stack, 1000, FAR_V4).await;
    assert!(timeout(LONG, stream.write_all(&vec![0; 1 << 20])).await.is_err());
    for _ in 0..1000 {
        stack.handle().send_udp(FAR_V4, (GUEST_V4, 1000).into(), &[0; 30_000]);
        wire.send(&questions()[0]).await;
        settle().await;
    }
    let mut owed = 0;
    while let Some(frame) = wire.receive().await {
        owed += frame.len();
    }
    assert!((FULL_BYTES / 2..=2 * FULL_BYTES + PIPE_BYTES).contains(&owed), "{owed}");
}

#[tokio::test(start_paused = true)]
async fn a_flood_waits_for_its_reader_and_none_of_it_is_lost() {
    let (mut wire, mut stack) = Wire::attach();
    let frame = udp((GUEST_V4, 1000).into(), FAR_V4, &[0; 10_000]);
    let mut flood = tokio::spawn(async move {
        for _ in 0..1000 {
            wire.send(&frame).await;
        }
    });
    assert!(timeout(LONG, &mut flood).await.is_err());
    for _ in 0..1000 {
        assert!(matches!(stack.next().await, Some(Arrival::Udp(_))));
    }
}

#[tokio::test(start_paused = true)]
async fn an_oversize_frame_ends_the_link_by_its_length_alone() {
    let (mut wire, mut stack) = Wire::attach();
    wire.stream.write_u32((MAX_ETHERNET_FRAME_BYTES + 1).try_into().unwrap()).await.unwrap();
    assert_eq!(stack.dropped().await.reason, Reason::Oversize);
    assert!(stack.next().await.is_none());
    assert_eq!(wire.stream.read(&mut [0]).await.unwrap(), 0);
}

#[tokio::test(start_paused = true)]
async fn the_end_of_the_frames_fails_all_that_waits() {
    for torn in [&[][..], &[0, 0], &[0, 0, 0, 60, 1, 2, 3]] {
        let (mut wire, mut stack) = Wire::attach();
        let (mut stream, _) = wire.open(&mut stack, 1000, FAR_V4).await;
        wire.send(&tcp(FAR_V4.ip(), &syn(1001, FAR_V4))).await;
        let (knock, handle) = (stack.knock().await, stack.handle());
        let (read, call, ()) = tokio::join!(stream.read_u8(), handle.connect_to_guest(80), async {
            wire.stream.write_all(torn).await.unwrap();
            wire.stream.shutdown().await.unwrap();
        });
        assert!(stack.next().await.is_none());
        let errors = [
            read.unwrap_err(),
            call.unwrap_err(),
            stream.write(b"!").await.unwrap_err(),
            knock.accept().await.unwrap_err(),
            handle.connect_to_guest(80).await.unwrap_err(),
        ];
        assert_eq!(errors.map(|error| error.kind()), [ErrorKind::ConnectionAborted; 5]);
    }
}

#[tokio::test(start_paused = true)]
async fn dropping_the_stack_ends_the_link() {
    let (mut wire, stack) = Wire::attach();
    drop(stack);
    assert_eq!(wire.stream.read(&mut [0]).await.unwrap(), 0);
}
