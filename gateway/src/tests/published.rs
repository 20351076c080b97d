use std::num::NonZeroU16;

use super::*;

#[tokio::test]
async fn a_visitor_past_256_waits_until_another_has_left() {
    // No visit reaches its deadline until the clock is paused.
    let ((ledger, records), scale) = (Ledger::recording(), TimeScale(NonZeroU16::new(30).unwrap()));
    let mediator =
        Mediator::new(None, &HostNetwork::default(), false, ledger, Tripwires::default(), scale);
    let (_silent_guest, frames) = tokio::io::duplex(1);
    let (stack, (listener, port)) = (microagent_netstack::attach(frames), listen().await);
    tokio::spawn(crate::published::serve(mediator.clone(), stack.handle(), listener, 80));
    let (mut rig, mut visitors) = (Rig { mediator, records }, Vec::new());
    for _ in 0..256 {
        visitors.push(TcpStream::connect(port).await.unwrap());
        rig.allow().await;
    }
    let late = TcpStream::connect(port).await.unwrap();

    tokio::time::pause();
    rig.closure().await;
    let admitted = loop {
        if let Access::Allow(allow) = rig.records.recv().await.unwrap() {
            break allow.flow.dst;
        }
    };
    assert_eq!(admitted, late.local_addr().ok());
}
