//! Disks that were damaged on purpose.

use std::fs::File;

use crate::support::{BLOCK, Disk, assert_fails, contents, find, names, node, noise, survey};

/// Blocks that nothing uses on a small writable disk.
const SPARE: u32 = 3000;

/// A disk with the file `victim`, and one that damage to it must not spoil.
fn disk() -> Disk {
    let disk = Disk::writable();
    disk.put("data", noise(5000));
    disk.debugfs("write data victim; write data bystander");
    disk
}

/// Gives the victim the greatest size and the map `root`.
fn set_map(disk: &Disk, root: &[u32]) {
    disk.set_map("victim", root, 1 << 44);
}

#[track_caller]
fn assert_one_error(disk: &Disk, cause: &str) {
    let system = disk.open();
    let errors: Vec<_> = survey(&system).into_values().flat_map(|found| found.errors).collect();
    assert!(matches!(&errors[..], [error] if error.contains(cause)), "no {cause:?} in {errors:?}");
    assert_eq!(contents(&system, "bystander"), noise(5000));
}

#[test]
fn impossible_superblocks_are_refused_by_cause() {
    let disk = disk();
    for (offset, value, cause) in [
        (0x38, 0, "no ext4 file system"),
        (0x00, 0, "count of inodes is"),
        (0x04, 0, "count of blocks"),
        (0x18, 6, "blocks of over 4 KiB"),
        (0x18, u32::MAX, "block size"),
        (0x28, 0, "count of inodes in a group"),
        (0x58, 0, "inode size"),
        (0x58, 0x8000, "inode size"),
        (0x60, 0x80, "descriptor size"),
        (0x60, 0x8000_0052, "incompatible features 0x80000010"),
    ] {
        let sound = disk.peek(1024 + offset, 4);
        disk.patch(1024 + offset, &value.to_le_bytes());
        assert_fails(disk.try_open(), cause);
        disk.patch(1024 + offset, &sound);
    }
    let file = File::options().write(true).open(disk.path()).unwrap();
    file.set_len(2 * BLOCK).unwrap();
    assert_fails(disk.open().root(), "past the disk's end");
    file.set_len(0).unwrap();
    assert_fails(disk.try_open(), "no ext4 file system");
}

#[test]
fn a_bad_extent_tree_spoils_only_its_file() {
    let disk = disk();
    disk.put_words(SPARE, &node(1, &[[0, SPARE, 0]]));
    disk.put_words(SPARE + 1, &node(0, &[]));
    disk.put_words(SPARE + 2, &node(0, &[[0, 9, 100]]));
    for (root, cause) in [
        (vec![0], "malformed node"),
        (vec![5 << 16 | 0xf30a], "malformed node"),
        (node(6, &[[0, SPARE, 0]]), "malformed node"),
        (node(0, &[[0, 0, 100]]), "malformed node"),
        (node(1, &[[0, SPARE, 0]]), "malformed node"),
        (node(2, &[[0, SPARE, 0]]), "uses block 3000 twice"),
        (node(1, &[[0, SPARE + 1, 0], [9, SPARE + 1, 0]]), "uses block 3001 twice"),
        (node(0, &[[0, 9, 100], [9, 9, 108]]), "uses block 108 twice"),
        (node(0, &[[0, 9, 100], [8, 9, 200]]), "overlap"),
        (node(0, &[[9, 1, 100], [0, 1, 200]]), "out of order"),
        (node(0, &[[u32::MAX, 2, 100]]), "overlap"),
        (node(1, &[[1, SPARE + 2, 0]]), "out of order"),
        (node(1, &[[0, SPARE + 2, 0], [8, SPARE + 1, 0]]), "overlap"),
        (node(0, &[[0, 2, 4095]]), "block 4096 lies outside"),
        (node(1, &[[0, u32::MAX, 0xffff]]), "lies outside"),
    ] {
        set_map(&disk, &root);
        assert_one_error(&disk, cause);
    }
}

#[test]
fn indirect_blocks_that_lead_to_themselves_are_refused() {
    let disk = disk();
    disk.put_words(SPARE, &[SPARE; 1024]);
    set_map(&disk, &[&[0; 14][..], &[SPARE]].concat());
    disk.debugfs("sif victim flags 0");
    assert_one_error(&disk, "uses block 3000 twice");
}

#[test]
fn vast_maps_meet_the_limits() {
    // The disk's file is sparse, and its superblock claims all of it.
    let disk = disk();
    set_map(&disk, &[&[0; 14][..], &[SPARE]].concat());
    disk.debugfs("sif victim flags 0");
    File::options().write(true).open(disk.path()).unwrap().set_len(BLOCK << 16).unwrap();
    disk.patch(1024 + 0x04, &(1_u32 << 16).to_le_bytes());
    disk.put_words(SPARE, &Vec::from_iter(5000..5033));
    disk.put_words(5000, &Vec::from_iter(6000..6000 + 33 * 1024));
    assert_one_error(&disk, "over the limit of 32768 blocks in a file's map");
    disk.put_words(6000, &vec![SPARE; 1025 * 1024]);
    assert_one_error(&disk, "over the limit of 1048576 extents");
}

#[test]
fn a_bad_inode_spoils_only_itself() {
    for (requests, cause) in [
        ("sif victim mode 0", "is of no known type"),
        ("sif victim size 0xffffffffffffffff", "larger than ext4 allows"),
        ("sif victim mode 0120777", "limit of 4096 bytes in a link's target"),
        ("sif victim flags 0x80800", "cannot read encrypted contents"),
        ("sif victim flags 0x10000000", "stored inside their inode"),
        ("sif victim file_acl 3000", "attributes are malformed"),
        ("sif victim file_acl 5000", "block 5000 lies outside"),
        ("mkdir folder; sif folder size 0xffffffff", "bytes in a folder"),
    ] {
        let disk = disk();
        disk.debugfs(requests);
        assert_one_error(&disk, cause);
    }
}

#[test]
fn attributes_cannot_point_anywhere() {
    let disk = disk();
    disk.debugfs(&format!("sif victim file_acl {SPARE}"));
    let bystander = find(&disk.open(), "bystander").number.0;
    for (offset, holder, size, cause) in [
        (4090, 0, 7, "attributes are malformed"),
        (0, 0, u32::MAX, "limit of 65536 bytes"),
        (0, bystander, 5000, "attributes are malformed"),
        (0, u32::MAX, 1, "there is no inode"),
    ] {
        let entry = [offset << 16 | 0x0101, holder, size, 0, b'a'.into()];
        disk.put_words(SPARE, &[&[0xea02_0000, 1, 1, 0, 0, 0, 0, 0][..], &entry].concat());
        assert_one_error(&disk, cause);
    }
}

#[test]
fn a_bad_entry_costs_only_the_rest_of_its_block() {
    let disk = disk();
    // Each of these names takes 260 bytes, so that the first block holds 15.
    let pipes: String = (0..20).map(|index| format!("mknod {index:0>250} p;")).collect();
    disk.debugfs(&format!("mkdir folder; expand_dir folder; cd folder; {pipes}"));
    let third = disk.block_of("folder", 0) * BLOCK + 24 + 2 * 260;
    for (length, name_length) in [(0_u16, 0), (4, 0), (262, 250), (4096, 250), (12, 250), (260, 0)]
    {
        disk.patch(third + 4, &[&length.to_le_bytes()[..], &[name_length]].concat());
        assert_one_error(&disk, "malformed entry at byte 544");
        let system = disk.open();
        assert_eq!(names(&system, &find(&system, "folder")).len(), 2 + 5);
    }
}

#[test]
fn cycles_and_names_that_no_kernel_writes_are_handed_on_as_they_are() {
    let disk = disk();
    disk.debugfs("mkdir folder; link / folder/123456");
    disk.patch(disk.block_of("folder", 0) * BLOCK + 24 + 8, b"../\0/x");
    let system = disk.open();
    assert_eq!(names(&system, &find(&system, "folder")), ["../\\x00/x"]);
    let entry = system.entries(&find(&system, "folder")).unwrap().entries.remove(0);
    assert_eq!(system.inode(entry.inode).unwrap(), system.root().unwrap());
}
