use std::time::Duration;

use microagent_journal::access::Rule;
use tokio::time::Instant;

use super::*;
use crate::flows::Direction;
use crate::mediator::new_flow;
use crate::metered::Metered;
use crate::policy::Caps;

const NONE: Caps = Caps { bytes_per_second: 0, total_bytes: 0, connections: 0 };

fn capped(caps: Caps) -> Rig {
    Rig::with(Policy { caps, ..loopback() })
}

#[tokio::test]
async fn a_connection_past_the_cap_is_denied_until_another_ends() {
    let mut rig = capped(Caps { connections: 1, ..NONE });
    let first = rig.connect_to_new_server().await;
    let (_listener, address) = listen().await;
    assert!(rig.connect(address).await.is_err());
    assert_eq!(rig.denial().await.rule, Rule::MaxConnections);
    drop(first);
    rig.closure().await;
    rig.connect(address).await.unwrap();
}

#[tokio::test]
async fn no_byte_past_the_total_moves() {
    let mut rig = capped(Caps { total_bytes: 10, ..NONE });
    let (mut guest, mut server) = rig.connect_to_new_server().await;
    send(&mut server, "1234").await;
    expect(&mut guest, "1234").await;
    send(&mut guest, "567890abc").await;
    expect_reset(&mut guest).await;
    assert_eq!(rig.denial().await.rule, Rule::MaxTotalBytes);
    let closure = rig.closure().await;
    assert_eq!((closure.bytes_in, closure.bytes_out), (4, 6));

    assert!(rig.connect(listen().await.1).await.is_err());
    assert_eq!(rig.denial().await.rule, Rule::MaxTotalBytes);
}

#[tokio::test(start_paused = true)]
async fn both_directions_share_a_flows_rate() {
    let rig = capped(Caps { bytes_per_second: 1000, ..NONE });
    let pass = rig.mediator.flows.admit_brokered(new_flow(Protocol::Tcp, None, None)).unwrap();
    let endless = tokio::io::join(tokio::io::repeat(0), tokio::io::sink());
    let (mut reader, mut writer) = tokio::io::split(Metered::new(Box::new(endless), pass));
    let (began, mut room) = (Instant::now(), [0; 5000]);
    tokio::try_join!(reader.read_exact(&mut room), writer.write_all(&[0; 5000])).unwrap();
    let expected = Duration::from_millis(9_600)..=Duration::from_secs(10);
    assert!(expected.contains(&began.elapsed()), "{:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn the_default_caps_are_256_connections_100_mib_a_second_and_50_gib() {
    let mut rig = Rig::with(loopback());
    let admit = || rig.mediator.flows.admit_brokered(new_flow(Protocol::Tcp, None, None));
    let passes: Vec<_> = (0..256).map(|_| admit().unwrap()).collect();
    assert!(admit().is_err());
    assert_eq!(rig.denial().await.rule, Rule::MaxConnections);

    // A flow may be a tenth of a second ahead.
    let resumption = passes[0].count(Direction::Out, 1000 << 20).unwrap();
    assert_eq!(resumption - Instant::now(), Duration::from_millis(9_900));

    let left = (50 << 30) - (1000 << 20);
    passes[0].afford(left).unwrap();
    assert!(passes[0].afford(left + 1).is_err());
    assert_eq!(rig.denial().await.rule, Rule::MaxTotalBytes);
}
