//! The entropy device: random bytes from the host's kernel.

use rustix::rand::{GetRandomFlags, getrandom};
use virtio_bindings::virtio_ids::VIRTIO_ID_RNG;

use super::queue::{Handled, Queue};
use super::{Device, Fault, Model, Next};
use crate::kvm::error::Context;
use crate::kvm::memory::Memory;

/// The most that one request gets. Up to this size, `getrandom` is never cut short.
const PORTION: usize = 256;

#[derive(Debug)]
pub struct Entropy;

impl Device for Entropy {
    fn model(&self) -> Model {
        Model { id: VIRTIO_ID_RNG, queues: 1, is_served_by_vcpu: true, ..Model::default() }
    }

    fn serve(&mut self, queues: &mut [Queue], memory: &Memory) -> Result<Next, Fault> {
        let turn = queues[0].serve(memory, |mut chain| {
            if !chain.readable.is_empty() {
                return Err(Fault::Driver);
            }
            let mut bytes = [0; PORTION];
            let count =
                getrandom(&mut bytes, GetRandomFlags::empty()).context("get random bytes")?;
            Ok(Handled::Done(chain.writable.write(&bytes[..count])))
        })?;
        Ok(turn.next())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kvm::virtio::driver::Driver;
    use crate::kvm::virtio::mmio::QUEUE_NOTIFY;
    use crate::kvm::virtio::queue::TURN;

    #[test]
    fn each_request_gets_fresh_bytes_up_to_a_limit() {
        let mut driver = Driver::start(Entropy);
        let buffers = [32, 32, 1 << 20].map(|length| driver.writable(length));
        buffers.iter().for_each(|buffer| driver.add(0, &[*buffer]));
        driver.serve();
        assert_eq!(driver.finished(0), [32, 32, 256]);
        assert_ne!(driver.contents(buffers[0]), driver.contents(buffers[1]));
    }

    #[test]
    fn a_request_wakes_the_devices_thread_only_for_what_one_turn_leaves() {
        let mut driver = Driver::start(Entropy);
        for (count, finished, wakes) in [(1, 1, false), (TURN + 1, TURN + 1, true)] {
            driver.device.doorbell().clear();
            for _ in 0..count {
                let buffer = driver.writable(8);
                driver.add(0, &[buffer]);
            }
            driver.set(QUEUE_NOTIFY, 0);
            assert_eq!(driver.finished(0).len(), finished);
            assert_eq!(driver.device.doorbell().clear(), wakes);
        }
    }

    #[test]
    fn a_readable_buffer_is_refused() {
        let mut driver = Driver::start(Entropy);
        let buffer = driver.readable(&[0; 8]);
        driver.add(0, &[buffer]);
        driver.serve();
        assert!(driver.is_broken());
        assert_eq!(driver.contents(buffer), [0; 8]);
    }
}
