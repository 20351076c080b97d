//! A volume with room for folders that `debugfs` would take hours to fill.

use std::fs::File;

use microagent_forensics::{Disks, Examiner};

use crate::AS_READER;
use crate::support::{BLOCK, Disk, find, node};

/// From here on, nothing uses the volume's blocks.
pub const SPARE: u32 = 200_000;

/// A volume of 8 GiB, nearly all a hole, with the empty file `/file`.
pub fn volume() -> Disk {
    let disk = Disk::unformatted();
    microagent_image::create_writable_disk(&disk.path(), 8 << 10).unwrap();
    disk.debugfs("write /dev/null file");
    disk
}

pub fn examiner(disk: &Disk) -> Examiner {
    let mut reader = microagent_jailer::command(&std::env::current_exe().unwrap());
    reader.arg(AS_READER);
    let disks = Disks { written: File::open(disk.path()).unwrap(), image: None };
    Examiner { reader, disks, cpu_seconds: 3600 }
}

/// Adds the same `names` for `/file` to each of `folders`, which then share those blocks. The names
/// are all of one length.
pub fn flood(disk: &Disk, folders: &[&str], names: impl Iterator<Item = Vec<u8>>) {
    let inode = find(&disk.open(), "file").number.0;
    let mut names = names.peekable();
    let record_bytes = 8 + names.peek().unwrap().len().next_multiple_of(4);
    let mut blocks = 0;
    while names.peek().is_some() {
        let (mut block, mut offset) = ([0; 4096], 0);
        while offset < block.len() {
            let (name, rest) = (names.next().unwrap(), block.len() - offset);
            let is_last = rest < 2 * record_bytes || names.peek().is_none();
            let length = if is_last { rest } else { record_bytes };
            let record = &mut block[offset..];
            record[..4].copy_from_slice(&inode.to_le_bytes());
            record[4..6].copy_from_slice(&u16::try_from(length).unwrap().to_le_bytes());
            record[6] = name.len().try_into().unwrap();
            record[8..][..name.len()].copy_from_slice(&name);
            offset += length;
        }
        disk.patch(u64::from(SPARE + blocks) * BLOCK, &block);
        blocks += 1;
    }
    for folder in folders {
        let own = disk.block_of(folder, 0).try_into().unwrap();
        let map = node(0, &[[0, 1, own], [1, blocks, SPARE]]);
        disk.set_map(folder, &map, u64::from(1 + blocks) * BLOCK);
    }
}

/// Distinct names of `length` digits, in order.
pub fn numbered(count: u32, length: usize) -> impl Iterator<Item = Vec<u8>> {
    (0..count).map(move |number| format!("{number:0length$}").into())
}
