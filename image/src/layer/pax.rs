//! PAX extended headers: records of the form `<length> <key>=<value>\n`.

use std::collections::BTreeMap;
use std::str::FromStr;

use super::sparse;
use crate::tree::Timestamp;
use crate::{Error, Limit};

const MALFORMED: Error = Error::Tar("PAX record");

/// What overrides the next header.
#[derive(Default)]
pub struct Extensions {
    pub path: Option<Vec<u8>>,
    pub link: Option<Vec<u8>>,
    pub size: Option<u64>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub mtime: Option<Timestamp>,
    pub xattrs: BTreeMap<Box<[u8]>, Box<[u8]>>,
    pub sparse: sparse::Map,
}

impl Extensions {
    pub fn parse(&mut self, mut records: &[u8]) -> Result<(), Error> {
        while !records.is_empty() {
            let (length, _) = split_once(records, b' ').ok_or(MALFORMED)?;
            let (record, rest) = records.split_at_checked(decimal(length)?).ok_or(MALFORMED)?;
            let pair = record.get(length.len() + 1..).and_then(|pair| pair.strip_suffix(b"\n"));
            let (key, value) = pair.and_then(|pair| split_once(pair, b'=')).ok_or(MALFORMED)?;
            self.set(key, value)?;
            records = rest;
        }
        Ok(())
    }

    fn set(&mut self, key: &[u8], value: &[u8]) -> Result<(), Error> {
        if let Some(name) = key.strip_prefix(b"SCHILY.xattr.") {
            if name.contains(&0) {
                return Err(MALFORMED);
            }
            Limit::NameBytes.check(name.len())?;
            Limit::XattrValueBytes.check(value.len())?;
            self.xattrs.insert(name.into(), value.into());
            return Ok(());
        }
        match key {
            _ if value.is_empty() => {}
            b"path" => self.path = Some(value.into()),
            b"linkpath" => self.link = Some(value.into()),
            b"size" => self.size = Some(decimal(value)?),
            b"uid" => self.uid = Some(decimal(value)?),
            b"gid" => self.gid = Some(decimal(value)?),
            b"mtime" => self.mtime = Some(timestamp(value)?),
            b"GNU.sparse.name" => self.sparse.name = Some(value.into()),
            b"GNU.sparse.size" | b"GNU.sparse.realsize" => self.sparse.size = Some(decimal(value)?),
            b"GNU.sparse.major" => self.sparse.leads_data = value != b"0",
            b"GNU.sparse.offset" | b"GNU.sparse.numbytes" | b"GNU.sparse.map" => {
                for number in value.split(|&byte| byte == b',') {
                    self.sparse.numbers.push(decimal(number)?);
                }
            }
            _ => {}
        }
        Ok(())
    }
}

fn split_once(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = bytes.iter().position(|&byte| byte == separator)?;
    Some((&bytes[..at], &bytes[at + 1..]))
}

pub fn decimal<T: FromStr>(digits: &[u8]) -> Result<T, Error> {
    str::from_utf8(digits).ok().and_then(|text| text.parse().ok()).ok_or(MALFORMED)
}

fn timestamp(value: &[u8]) -> Result<Timestamp, Error> {
    let (whole, fraction) = split_once(value, b'.').unwrap_or((value, b""));
    let digits: Vec<u8> = fraction.iter().chain(&[b'0'; 9]).take(9).copied().collect();
    let (seconds, nanos): (i64, u32) = (decimal(whole)?, decimal(&digits)?);
    Ok(if whole.starts_with(b"-") && nanos > 0 {
        Timestamp { seconds: seconds.saturating_sub(1), nanos: 1_000_000_000 - nanos }
    } else {
        Timestamp { seconds, nanos }
    })
}
