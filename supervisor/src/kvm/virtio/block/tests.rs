use std::os::unix::fs::FileExt;

use proptest::prelude::*;
use virtio_bindings::virtio_blk::VIRTIO_BLK_T_DISCARD;
use virtio_bindings::virtio_mmio::*;

use super::*;
use crate::kvm::virtio::driver::{Buffer, Driver, FOUND, block, seeded};

const DONE: u8 = 0;
const FAILED: u8 = 1;
const UNSUPPORTED: u8 = 2;

fn start(size: u64, access: Access) -> (Driver, File) {
    let (block, file) = block(size, access);
    (Driver::start(block), file)
}

fn header(kind: u32, sector: u64) -> Vec<u8> {
    [u64::from(kind).to_le_bytes(), sector.to_le_bytes()].concat()
}

/// Gives the buffer in which the status will be.
fn submit(driver: &mut Driver, kind: u32, sector: u64, data: &[Buffer]) -> Buffer {
    let (header, status) = (driver.readable(&header(kind, sector)), driver.writable(1));
    driver.add(0, &[&[header], data, &[status]].concat());
    status
}

fn request(driver: &mut Driver, kind: u32, sector: u64, data: &[Buffer]) -> u8 {
    let before = driver.finished(0).len();
    let status = submit(driver, kind, sector, data);
    driver.serve();
    assert_eq!(driver.finished(0).len(), before + 1);
    driver.contents(status)[0]
}

fn stored(file: &File) -> Vec<u8> {
    let mut bytes = vec![0; file.metadata().unwrap().len().try_into().unwrap()];
    file.read_exact_at(&mut bytes, 0).unwrap();
    bytes
}

#[test]
fn a_write_is_flushed_and_read_back() {
    let (mut driver, file) = start(2048, Access::ReadWrite);
    let (out, back) = (driver.readable(&[7; 512]), driver.writable(1024));
    assert_eq!(request(&mut driver, VIRTIO_BLK_T_OUT, 3, &[out]), DONE);
    assert_eq!(request(&mut driver, VIRTIO_BLK_T_FLUSH, 0, &[]), DONE);
    assert_eq!(request(&mut driver, VIRTIO_BLK_T_IN, 2, &[back]), DONE);
    assert_eq!(driver.contents(back), [[0; 512], [7; 512]].concat());
    assert_eq!(stored(&file)[1024..], driver.contents(back));
    assert_eq!(driver.finished(0), [1, 1, 1025]);
}

#[test]
fn bad_requests_fail_and_change_nothing() {
    let (mut driver, file) = start(1024, Access::ReadWrite);
    let (two_sectors, ragged) = (driver.readable(&[7; 1024]), driver.readable(&[7; 100]));
    let writable = driver.writable(512);
    for (kind, sector, data) in [
        (VIRTIO_BLK_T_OUT, 1, two_sectors),
        (VIRTIO_BLK_T_OUT, u64::MAX, two_sectors),
        (VIRTIO_BLK_T_OUT, 1 << 55, two_sectors),
        (VIRTIO_BLK_T_OUT, 0, ragged),
        (VIRTIO_BLK_T_OUT, 0, writable),
        (VIRTIO_BLK_T_IN, 0, two_sectors),
        (VIRTIO_BLK_T_IN, 2, writable),
    ] {
        assert_eq!(request(&mut driver, kind, sector, &[data]), FAILED, "{kind} {sector} {data:?}");
    }
    assert_eq!(request(&mut driver, VIRTIO_BLK_T_DISCARD, 0, &[]), UNSUPPORTED);
    assert_eq!(stored(&file), [0; 1024]);
    assert_eq!(driver.contents(two_sectors), [7; 1024]);
}

#[test]
fn a_request_may_have_254_segments_of_64_kib() {
    let (mut driver, _file) = start(1 << 30, Access::ReadWrite);
    let offered = [VIRTIO_MMIO_QUEUE_NUM_MAX, VIRTIO_MMIO_CONFIG + 8, VIRTIO_MMIO_CONFIG + 12];
    driver.set(VIRTIO_MMIO_QUEUE_SEL, 0);
    assert_eq!(offered.map(|register| driver.get(register)), [256, 64 << 10, 254]);
    let mut segments = [driver.writable(64 << 10); 254];
    assert_eq!(request(&mut driver, VIRTIO_BLK_T_IN, 0, &segments), DONE);
    segments[0] = driver.writable((64 << 10) + 512);
    assert_eq!(request(&mut driver, VIRTIO_BLK_T_IN, 0, &segments), FAILED);
}

#[test]
fn one_buffer_repeated_cannot_make_a_huge_request() {
    let (mut driver, _file) = start(1 << 30, Access::ReadWrite);
    let buffer = driver.writable(1 << 20);
    assert_eq!(request(&mut driver, VIRTIO_BLK_T_IN, 0, &[buffer; 200]), FAILED);
}

#[test]
fn a_read_only_disk_refuses_writes_even_if_its_file_would_not() {
    let (mut driver, file) = start(512, Access::ReadOnly);
    let data = driver.readable(&[7; 512]);
    assert_eq!(request(&mut driver, VIRTIO_BLK_T_OUT, 0, &[data]), FAILED);
    assert_eq!(stored(&file), [0; 512]);
}

#[test]
fn reading_a_file_that_has_shrunk_fails() {
    let (mut driver, file) = start(1024, Access::ReadOnly);
    file.set_len(512).unwrap();
    let data = driver.writable(1024);
    assert_eq!(request(&mut driver, VIRTIO_BLK_T_IN, 0, &[data]), FAILED);
}

#[test]
fn a_request_without_a_whole_header_or_a_status_breaks_the_device() {
    for (header_size, status_size) in [(15, 1), (16, 0)] {
        let (mut driver, _file) = start(512, Access::ReadWrite);
        let chain = [driver.readable(&vec![0; header_size]), driver.writable(status_size)];
        driver.add(0, &chain);
        driver.serve();
        assert!(driver.is_broken());
    }
}

#[test]
fn a_full_host_disk_ends_the_machine_and_the_write_is_never_answered() {
    let file = File::options().write(true).open("/dev/full").unwrap();
    let mut driver =
        Driver::start(Block { file: Some(file), access: Access::ReadWrite, sectors: 1 });
    let data = driver.readable(&[7; 512]);
    submit(&mut driver, VIRTIO_BLK_T_OUT, 0, &[data]);
    assert!(matches!(driver.device.serve(), Err(MachineError::HostDiskFull)));
    assert!(driver.finished(0).is_empty());
}

#[test]
fn a_write_that_takes_several_calls_is_stored_whole() {
    let (mut driver, file) = start(1 << 20, Access::ReadWrite);
    let data: Vec<_> = (0..=250).cycle().take(1 << 20).collect();
    let mut chain = vec![driver.readable(&header(VIRTIO_BLK_T_OUT, 0))];
    chain.extend(data.chunks(50_000).map(|bytes| driver.readable(bytes)));
    chain.push(driver.writable(1));
    driver.add(0, &chain);
    driver.serve();
    let mut stored = vec![0; data.len()];
    file.read_exact_at(&mut stored, 0).unwrap();
    assert!(stored == data);
}

#[test]
fn a_restored_slot_describes_the_disk_that_it_has_now() {
    let read_only = |driver: &Driver| driver.offered() & 1 << VIRTIO_BLK_F_RO != 0;
    let mut driver = Driver::attach(Block::empty(Access::ReadOnly));
    driver.set(VIRTIO_MMIO_STATUS, FOUND);
    assert_eq!((driver.get(VIRTIO_MMIO_CONFIG), read_only(&driver)), (0, true));
    driver.move_to(block(4096, Access::ReadWrite).0);
    assert_eq!((driver.get(VIRTIO_MMIO_CONFIG), read_only(&driver)), (8, false));
}

#[test]
fn a_driver_that_was_bound_to_an_empty_slot_is_told_of_its_disk() {
    let mut driver = Driver::start(Block::empty(Access::ReadWrite));
    assert_eq!(driver.offered() & 1 << VIRTIO_BLK_F_RO, 0);
    driver.move_to(block(4096, Access::ReadWrite).0);
    assert!(driver.device.interrupt().clear());
    assert_eq!(driver.get(VIRTIO_MMIO_INTERRUPT_STATUS), VIRTIO_MMIO_INT_CONFIG);
    assert_eq!(driver.get(VIRTIO_MMIO_CONFIG), 8);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_request_may_be_cut_into_descriptors_anywhere(
        data in prop::collection::vec(any::<u8>(), 1024),
        piece in 10..1100usize,
    ) {
        let (mut driver, file) = start(1024, Access::ReadWrite);
        let write = [header(VIRTIO_BLK_T_OUT, 0), data.clone()].concat();
        let mut chain: Vec<_> = write.chunks(piece).map(|bytes| driver.readable(bytes)).collect();
        chain.push(driver.writable(1));
        driver.add(0, &chain);
        let mut chain = vec![driver.readable(&header(VIRTIO_BLK_T_IN, 0))];
        let room = |bytes: &[u8]| driver.writable(bytes.len().try_into().unwrap());
        chain.extend([0; 1025].chunks(piece).map(room));
        driver.add(0, &chain);
        driver.serve();

        let read: Vec<_> = chain[1..].iter().flat_map(|buffer| driver.contents(*buffer)).collect();
        prop_assert_eq!(read, [&data[..], &[DONE]].concat());
        prop_assert_eq!(stored(&file), data);
    }
}
