//! The ceiling on live workspaces.
//!
//! Each supervisor holds a lock on one byte of one file. The kernel frees it when the supervisor
//! ends, so counting needs no look at any workspace and can never be stale.

use std::fs::File;
use std::io;
use std::num::NonZeroU32;
use std::ops::Range;

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc::{self, c_short, flock};
use procfs::{Current, Meminfo};

use crate::{Error, Microagent, Result, files};

const FILE: &str = "slots.lock";
const EVERY_SLOT: Range<i64> = 0..1 << 32;
const BYTES_PER_WORKSPACE: u64 = 512 << 20;

impl Microagent {
    /// How many workspaces may be live at once.
    pub fn ceiling(&self) -> Result<u32> {
        if let Some(chosen) = self.settings.max_workspaces.map(NonZeroU32::get) {
            return Ok(chosen);
        }
        Ok(usual_ceiling(Meminfo::current()?.mem_total))
    }

    /// How many workspaces are live or about to be.
    pub fn active_workspaces(&self) -> Result<usize> {
        match files::open(self.state_dir().join(FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(0),
            file => Ok(taken(&file?)?.len()),
        }
    }

    /// The slot is held until the last copy of the returned descriptor closes.
    pub(crate) fn claim_slot(&self) -> Result<File> {
        let path = self.state_dir().join(FILE);
        let turn = files::private().create(true).append(true).open(&path)?.into_file();
        turn.lock()?;
        let slot = files::open(path)?;
        let (taken, ceiling) = (taken(&slot)?, self.ceiling()?);
        let free = EVERY_SLOT.into_iter().find(|place| !taken.contains(place));
        let place =
            free.filter(|_| taken.len() < ceiling as usize).ok_or(Error::Ceiling(ceiling))?;
        fcntl(&slot, FcntlArg::F_OFD_SETLK(&byte_lock(libc::F_RDLCK, place..place + 1)))?;
        Ok(slot)
    }
}

fn usual_ceiling(memory_bytes: u64) -> u32 {
    u32::try_from(memory_bytes / BYTES_PER_WORKSPACE).unwrap_or(u32::MAX).clamp(4, 100)
}

/// The kernel names one lock in a range, so the range is split around each that it finds.
fn taken(file: &File) -> Result<Vec<i64>> {
    let mut taken = Vec::new();
    let mut unexplored = vec![EVERY_SLOT];
    while let Some(range) = unexplored.pop() {
        let mut found = byte_lock(libc::F_WRLCK, range.clone());
        fcntl(file, FcntlArg::F_OFD_GETLK(&mut found))?;
        if i32::from(found.l_type) != libc::F_UNLCK && found.l_len == 1 {
            taken.push(found.l_start);
            let sides = [range.start..found.l_start, found.l_start + 1..range.end];
            unexplored.extend(sides.into_iter().filter(|side| !side.is_empty()));
        }
    }
    Ok(taken)
}

pub fn byte_lock(kind: i32, bytes: Range<i64>) -> flock {
    let l_type = c_short::try_from(kind).unwrap_or_default();
    flock { l_type, l_whence: 0, l_start: bytes.start, l_len: bytes.end - bytes.start, l_pid: 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_ceiling_follows_the_memory_from_4_to_100() {
        let ceilings =
            [512, 2559, 2560, 51_199, 51_200, 1 << 42].map(|mib| usual_ceiling(mib << 20));
        assert_eq!(ceilings, [4, 4, 5, 99, 100, 100]);
    }
}
