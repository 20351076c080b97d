//! The limit on a copy's entries, which packing and unpacking count alike.

#![cfg(test)]

use std::io::{self, BufWriter, Write};
use std::thread;

use microagent_archive::{Error, Limit, Place, Receiver, Tally, unpack};
use tar::{EntryType, Header};

fn header(kind: EntryType, path: &[u8]) -> Header {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..path.len()].copy_from_slice(path);
    header.set_entry_type(kind);
    header.set_mode(0o755);
    header.set_size(0);
    header.set_cksum();
    header
}

/// Pipes are counted but never made, so they cost the disk nothing.
fn unpack_folder_of_pipes(count: u64) -> Result<Tally, Error> {
    let (stream, out) = io::pipe().unwrap();
    thread::spawn(move || {
        let (mut out, pipe) = (BufWriter::new(out), header(EntryType::Fifo, b"./pipe"));
        out.write_all(header(EntryType::Directory, b".").as_bytes())?;
        (0..count).try_for_each(|_| out.write_all(pipe.as_bytes()))?;
        out.write_all(&[0; 1024])
    });
    let folder = tempfile::tempdir().unwrap();
    unpack(stream, &Place::choose(folder.path(), None, Receiver::Host).unwrap(), Receiver::Host)
}

#[test]
fn a_copy_may_have_two_million_entries_and_no_more() {
    let at_limit = unpack_folder_of_pipes(1_999_999).unwrap();
    assert_eq!(at_limit, Tally { entries: 1, bytes: 0, special: 1_999_999 });
    assert!(matches!(unpack_folder_of_pipes(2_000_000), Err(Error::Limit(Limit::Entries))));
}
