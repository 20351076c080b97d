//! How the state folder's files are read and replaced.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use fs_err::os::unix::fs::OpenOptionsExt;
use nix::fcntl::OFlag;
use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::manifest::at_most;
use crate::{Error, Result};

/// Several times the largest manifest.
pub const MAX_JSON_BYTES: usize = 32 << 20;

/// A stored JSON object with a `version` key.
pub trait Versioned: DeserializeOwned {
    const VERSION: u32;
}

/// All that one version of a format can tell of another.
#[derive(Debug, Deserialize)]
pub struct Header {
    version: u32,
}

impl Header {
    pub fn require_at_most(&self, known: u32, path: &Path) -> Result<()> {
        match self.version {
            version if version > known => Err(Error::NewerFormat { path: path.into(), version }),
            _ => Ok(()),
        }
    }
}

pub fn read_json<T: Versioned>(path: &Path) -> Result<T> {
    parse_json(&read_at_most(path, MAX_JSON_BYTES)?, path, T::VERSION)
}

/// Refuses a version past `known`. Errors name `path`.
pub fn parse_json<T: DeserializeOwned>(bytes: &[u8], path: &Path, known: u32) -> Result<T> {
    let damaged = |source| Error::Damaged { path: path.into(), source };
    serde_json::from_slice::<Header>(bytes).map_err(damaged)?.require_at_most(known, path)?;
    serde_json::from_slice(bytes).map_err(damaged)
}

/// For a verb that removes or replaces what it has no need to read. Damage does not stop it.
pub fn refuse_newer<T>(read: Result<T>) -> Result<()> {
    match read {
        Err(error @ Error::NewerFormat { .. }) => Err(error),
        _ => Ok(()),
    }
}

/// Replaces the file durably.
pub fn write_json<T: Versioned + Serialize>(path: &Path, value: &T) -> Result<()> {
    let content = serde_json::to_vec_pretty(value).map_err(io::Error::from)?;
    at_most("the file's new content", content.len(), MAX_JSON_BYTES)?;
    Ok(replace(path, &content, Durability::Synced)?)
}

pub fn open(path: impl Into<PathBuf>) -> io::Result<File> {
    Ok(fs_err::File::open(path)?.into_file())
}

/// The file may be a pipe or a device that never ends.
pub fn read_at_most(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    fs_err::File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        let complaint = format!("`{}` is larger than {limit} bytes", path.display());
        return Err(io::Error::new(io::ErrorKind::InvalidData, complaint));
    }
    Ok(bytes)
}

/// Options that create files for their owner alone.
pub fn private() -> fs_err::OpenOptions {
    let mut options = fs_err::OpenOptions::new();
    options.mode(0o600);
    options
}

pub fn create(path: &Path) -> io::Result<File> {
    Ok(private().read(true).write(true).create_new(true).open(path)?.into_file())
}

/// Opens a file that a supervisor made, which may have been taken over by its guest.
pub fn open_untrusted(path: &Path, limit: u64) -> Result<Option<io::Take<File>>> {
    let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK;
    let file = match private().read(true).custom_flags(flags.bits()).open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened?.into_file(),
    };
    let metadata = file.metadata()?;
    if !metadata.is_file() || metadata.len() > limit {
        return Err(Error::Suspicious { path: path.into(), limit });
    }
    Ok(Some(file.take(limit)))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    Synced,
    /// For what a reboot makes worthless, or can be derived again.
    Lazy,
}

/// Readers see the old content or the new, never a part. The caller holds a lock on the folder.
pub fn replace(path: &Path, content: &[u8], durability: Durability) -> io::Result<()> {
    replace_with(path, |draft| {
        let mut file = create(draft)?;
        file.write_all(content)?;
        if durability == Durability::Synced { file.sync_data() } else { Ok(()) }
    })?;
    match path.parent() {
        Some(folder) if durability == Durability::Synced => open(folder)?.sync_all(),
        _ => Ok(()),
    }
}

pub fn replace_with_link(path: &Path, target: &Path) -> io::Result<()> {
    replace_with(path, |draft| fs_err::os::unix::fs::symlink(target, draft))
}

pub fn replace_with(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let draft = draft_of(path);
    remove(&draft)?;
    make(&draft)?;
    fs_err::rename(draft, path)
}

/// Where the replacement for `path` is made.
pub fn draft_of(path: &Path) -> PathBuf {
    path.with_added_extension("draft")
}

/// Removes a file or a tree, if it is there.
pub fn remove(path: &Path) -> io::Result<()> {
    let removed = fs_err::symlink_metadata(path).and_then(|found| {
        if found.is_dir() { fs_err::remove_dir_all(path) } else { fs_err::remove_file(path) }
    });
    match removed {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// The first place from `offset` on that is not in a hole.
pub fn next_data(file: &File, offset: u64) -> io::Result<Option<u64>> {
    match seek(file, SeekFrom::Data(offset)) {
        Err(Errno::NXIO) => Ok(None),
        found => Ok(Some(found?)),
    }
}

/// A short path to an open file or folder, wherever it is now. A socket's address holds 107 bytes.
pub fn path_through(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Serialize, Deserialize)]
    struct Padded {
        version: u32,
        padding: String,
    }

    impl Versioned for Padded {
        const VERSION: u32 = 1;
    }

    #[test]
    fn no_file_is_written_that_could_not_be_read_again() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("padded.json");
        let padded = |bytes| Padded { version: 1, padding: "x".repeat(bytes) };
        let room = (32 << 20) - serde_json::to_vec_pretty(&padded(0)).unwrap().len();
        write_json(&path, &padded(room)).unwrap();
        assert!(matches!(write_json(&path, &padded(room + 1)), Err(Error::TooLong { .. })));
        assert_eq!(read_json::<Padded>(&path).unwrap().padding.len(), room);
    }
}
