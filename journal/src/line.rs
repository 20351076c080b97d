//! How a record lies in the file.

use std::io;

use microagent_cache::Digest;
use serde::Deserialize;

use crate::{Error, Record, is_modest_json};

pub const VERSION: u32 = 1;
pub const MAX_LINE_BYTES: usize = 4 << 20;

/// Ends a line that an interrupted write left open, and tells it apart from a damaged record.
pub const TORN_MARK: &[u8] = b"<torn>\n";

/// The length of `,"hash":"sha256:…"}` and the newline, with which every record ends.
const SEAL_BYTES: usize = r#","hash":"sha256:"}"#.len() + 64 + 1;

/// Sets the record's hash and returns its line.
pub fn seal(record: &mut Record) -> Result<Vec<u8>, Error> {
    let serialize = |record: &Record| -> io::Result<Vec<u8>> {
        let mut line = serde_json::to_vec(record)?;
        line.push(b'\n');
        Ok(line)
    };
    record.hash = hash_of(&serialize(record)?);
    let line = serialize(record)?;
    if !is_within_limits(&line) {
        return Err(Error::RecordTooLarge(line.len()));
    }
    Ok(line)
}

/// The same for the writer and every reader, whatever a reader's buffer happens to hold.
fn is_within_limits(line: &[u8]) -> bool {
    line.len() <= MAX_LINE_BYTES && is_modest_json(line)
}

/// Hashes the stored bytes, so that no change in how records are serialised can break old chains.
pub fn hash_of(line: &[u8]) -> Digest {
    Digest::of(&line[..line.len().saturating_sub(SEAL_BYTES)])
}

/// A record counts from the moment that its newline is written.
pub fn is_torn(line: &[u8]) -> bool {
    !line.ends_with(b"\n") || line.ends_with(TORN_MARK)
}

pub fn parse(line: &[u8], offset: u64) -> Result<Record, Error> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    match is_within_limits(line).then(|| serde_json::from_slice::<Record>(line)) {
        Some(Ok(record)) if record.version == VERSION => Ok(record),
        _ => Err(match serde_json::from_slice(line) {
            Ok(Versioned { version }) if version > VERSION => Error::NewerVersion(version),
            _ => Error::Damaged { offset },
        }),
    }
}
