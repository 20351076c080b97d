//! Reads tar headers: V7, ustar, GNU and PAX.
//!
//! The `tar` crate does not serve here. It reads extended headers of any size into memory, splits
//! PAX records at newlines, which binary attributes contain, and knows no PAX sparse files.

use std::io::Read;
use std::ops::Range;

use super::pax::Extensions;
use super::{skip, sparse};
use crate::limits::Meter;
use crate::tree::{Device, Metadata, Timestamp, Xattr};
use crate::{Error, Limit};

pub const RECORD: usize = 512;

const NAME: Range<usize> = 0..100;
const MODE: Range<usize> = 100..108;
const UID: Range<usize> = 108..116;
const GID: Range<usize> = 116..124;
const SIZE: Range<usize> = 124..136;
const MTIME: Range<usize> = 136..148;
const CHECKSUM: Range<usize> = 148..156;
const TYPE: usize = 156;
const LINK_NAME: Range<usize> = 157..257;
const MAGIC: Range<usize> = 257..263;
const MAJOR: Range<usize> = 329..337;
const MINOR: Range<usize> = 337..345;
const PREFIX: Range<usize> = 345..500;

pub struct Entry {
    pub path: Vec<u8>,
    pub metadata: Metadata,
    pub body: Body,
    /// How much data follows the headers.
    pub data_bytes: u64,
}

pub enum Body {
    /// The entry's data fills `segments` in order. The rest of the file is zeros.
    File {
        size: u64,
        segments: Vec<Range<u64>>,
    },
    Directory,
    HardLink(Vec<u8>),
    Symlink(Vec<u8>),
    CharDevice(Device),
    BlockDevice(Device),
    Fifo,
}

impl Entry {
    /// How far the next header is from the end of the data.
    pub fn padding(&self) -> u64 {
        padding(self.data_bytes)
    }
}

/// Reads entries and holds their sum to the limits, over any number of streams.
pub struct Headers {
    entries: Meter,
    metadata: Meter,
}

impl Headers {
    pub fn new() -> Self {
        Self { entries: Meter::new(Limit::Entries), metadata: Meter::new(Limit::MetadataBytes) }
    }

    /// Reads up to the next entry's data, which the caller must pass along with its padding.
    pub fn next(&mut self, stream: &mut impl Read) -> Result<Option<Entry>, Error> {
        let mut extensions = Extensions::default();
        let mut extended = false;
        loop {
            let Some(header) = Header::read(stream)? else {
                return if extended { Err(Error::Truncated) } else { Ok(None) };
            };
            match header.0[TYPE] {
                b'x' => extensions.parse(&self.extension(&header, stream)?)?,
                b'L' => extensions.path = Some(text(&self.extension(&header, stream)?).into()),
                b'K' => extensions.link = Some(text(&self.extension(&header, stream)?).into()),
                // Container runtimes ignore global headers and volume labels too.
                b'g' | b'V' => {
                    self.entries.add(1)?;
                    self.extension(&header, stream)?;
                    continue;
                }
                _ => {
                    self.entries.add(1)?;
                    let entry = header.entry(extensions, stream)?;
                    self.metadata.add(entry.path.len() as u64)?;
                    return Ok(Some(entry));
                }
            }
            if extended {
                // One is usual. Without a count, empty ones could follow each other for ever.
                self.entries.add(1)?;
            }
            extended = true;
        }
    }

    fn extension(&mut self, header: &Header, stream: &mut impl Read) -> Result<Vec<u8>, Error> {
        let size: usize = number(&header.0[SIZE], "size")?;
        Limit::HeaderBytes.check(size)?;
        self.metadata.add(size as u64)?;
        let mut data = vec![0; size];
        stream.read_exact(&mut data).map_err(Error::reading)?;
        skip(stream, padding(size as u64))?;
        Ok(data)
    }
}

struct Header([u8; RECORD]);

impl Header {
    /// Some writers leave out the closing records, so a stream may also just stop.
    fn read(stream: &mut impl Read) -> Result<Option<Self>, Error> {
        let mut bytes = Vec::with_capacity(RECORD);
        stream.take(RECORD as u64).read_to_end(&mut bytes).map_err(Error::reading)?;
        if bytes.iter().all(|&byte| byte == 0) {
            return Ok(None);
        }
        let header = Self(bytes.try_into().map_err(|_| Error::Truncated)?);
        let mut summed = header.0;
        summed[CHECKSUM].fill(b' ');
        let unsigned: i64 = summed.iter().map(|&byte| i64::from(byte)).sum();
        let signed = || summed.iter().map(|&byte| i64::from(byte.cast_signed())).sum::<i64>();
        let checksum: i64 = number(&header.0[CHECKSUM], "header checksum")?;
        if checksum != unsigned && checksum != signed() {
            return Err(Error::Tar("header checksum"));
        }
        Ok(Some(header))
    }

    fn entry(&self, extensions: Extensions, stream: &mut impl Read) -> Result<Entry, Error> {
        let Extensions { path, link, size, uid, gid, mtime, xattrs, mut sparse } = extensions;
        let path = checked_path(sparse.name.take().or(path).unwrap_or_else(|| self.path()))?;
        let target = || checked_path(link.unwrap_or_else(|| text(&self.0[LINK_NAME]).into()));
        // Only files have data, whatever size the others state.
        let mut data_bytes = 0;
        let body = match self.0[TYPE] {
            b'0' | 0 if path.ends_with(b"/") => Body::Directory,
            kind @ (b'0' | 0 | b'7' | b'S') => {
                data_bytes = size.map_or_else(|| number(&self.0[SIZE], "size"), Ok)?;
                Limit::ExpandedBytes.check(data_bytes)?;
                if kind == b'S' {
                    sparse = sparse::Map::read_gnu(&self.0, stream)?;
                }
                sparse.into_file(&mut data_bytes, stream)?
            }
            b'1' => Body::HardLink(target()?),
            b'2' => Body::Symlink(target()?),
            b'3' => Body::CharDevice(self.device()?),
            b'4' => Body::BlockDevice(self.device()?),
            b'5' => Body::Directory,
            b'6' => Body::Fifo,
            other => return Err(Error::EntryType(other.into())),
        };
        let whole_seconds = |seconds| Timestamp { seconds, nanos: 0 };
        let metadata = Metadata {
            mode: (number::<u64>(&self.0[MODE], "mode")? & 0o7777) as u16,
            uid: uid.map_or_else(|| number(&self.0[UID], "owner"), Ok)?,
            gid: gid.map_or_else(|| number(&self.0[GID], "group"), Ok)?,
            mtime: mtime.map_or_else(|| number(&self.0[MTIME], "time").map(whole_seconds), Ok)?,
            xattrs: xattrs.into_iter().map(|(name, value)| Xattr { name, value }).collect(),
        };
        Ok(Entry { path, metadata, body, data_bytes })
    }

    fn path(&self) -> Vec<u8> {
        let (prefix, name) = (text(&self.0[PREFIX]), text(&self.0[NAME]));
        if self.0[MAGIC] == *b"ustar\0" && !prefix.is_empty() {
            [prefix, b"/", name].concat()
        } else {
            name.into()
        }
    }

    fn device(&self) -> Result<Device, Error> {
        let major = number(&self.0[MAJOR], "device number")?;
        let minor = number(&self.0[MINOR], "device number")?;
        if major >= 1 << 12 || minor >= 1 << 20 {
            return Err(Error::Tar("device number"));
        }
        Ok(Device { major, minor })
    }
}

fn checked_path(path: Vec<u8>) -> Result<Vec<u8>, Error> {
    Limit::PathBytes.check(path.len())?;
    if path.is_empty() || path.contains(&0) { Err(Error::Tar("path")) } else { Ok(path) }
}

fn padding(size: u64) -> u64 {
    size.wrapping_neg() % RECORD as u64
}

fn text(field: &[u8]) -> &[u8] {
    field.split(|&byte| byte == 0).next().unwrap_or(field)
}

/// Octal text or, when the top bit is set, big-endian two's complement in the bits after it.
pub fn number<T: TryFrom<i128>>(field: &[u8], what: &'static str) -> Result<T, Error> {
    let value = match field {
        [first @ 0x80..=0xff, rest @ ..] => {
            let top = i128::from((first << 1).cast_signed() >> 1);
            Some(rest.iter().fold(top, |value, &byte| value << 8 | i128::from(byte)))
        }
        _ => text(field).trim_ascii().iter().try_fold(0, |value, &digit| {
            Some(value << 3 | i128::from(char::from(digit).to_digit(8)?))
        }),
    };
    value.and_then(|value| value.try_into().ok()).ok_or(Error::Tar(what))
}
