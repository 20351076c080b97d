//! Named volumes: disks that outlive workspaces, and that one machine holds at a time.
//!
//! To hold a volume is to have the lock on its disk, which passes to the supervisor with the
//! descriptor and so ends when the machine does.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use microagent_cache::Cache;
use microagent_image::create_writable_disk;
use microagent_supervisor::machine::{Access, Disk};
use serde::{Deserialize, Serialize};

use crate::files::{self, Versioned};
use crate::{Error, ErrorKind, Microagent, Mount, Name, Result};

const DESCRIPTION: &str = "volume.json";
const DISK: &str = "volume.ext4";

/// The emulator of a supervisor that was killed can take a moment longer to go, before scaling.
const RELEASE_SECONDS: u32 = 1;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum VolumeError {
    #[error("there is no volume named {0}")]
    Absent(Name),
    #[error("a volume named {0} already exists")]
    AlreadyExists(Name),
    #[error("the volume {volume} is held by the workspace {holder}")]
    Held { volume: Name, holder: Name },
    #[error("the volume {volume} is evidence in the quarantine of {holder}")]
    Evidence { volume: Name, holder: Name },
}

impl VolumeError {
    pub(crate) fn kind(&self) -> ErrorKind {
        match self {
            Self::Absent(_) => ErrorKind::NotFound,
            Self::AlreadyExists(_) | Self::Held { .. } | Self::Evidence { .. } => {
                ErrorKind::Conflict
            }
        }
    }

    pub(crate) fn remedy(&self) -> &'static str {
        match self {
            Self::Absent(_) => {
                "make it with `microagent volume create`; for a folder of the host, write ./NAME"
            }
            Self::AlreadyExists(_) => "choose another name, or delete that volume",
            Self::Held { .. } => "halt that workspace first",
            Self::Evidence { .. } => "finish that quarantine, or see `microagent custody release`",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Volume {
    pub name: Name,
    pub size_mib: u64,
    /// What its sparse file takes on the host.
    pub allocated_bytes: u64,
    pub created_at: Timestamp,
    pub path: PathBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<Name>,
}

impl Volume {
    pub(crate) const USUAL_SIZE_MIB: u64 = 1024;
}

#[derive(Debug, Serialize, Deserialize)]
struct Description {
    version: u32,
    created_at: Timestamp,
    last_holder: Option<Name>,
}

impl Versioned for Description {
    const VERSION: u32 = 1;
}

/// A volume's folder, locked, so that its disk's lock and its holder's name change together.
struct Opened {
    name: Name,
    folder: PathBuf,
    /// Before the gate, so that it is closed first.
    disk: File,
    description: Description,
    _gate: File,
}

impl Microagent {
    pub fn create_volume(&self, name: &Name, size_mib: u64) -> Result<Volume> {
        let is_ours =
            self.volume_store().build_if_absent(name.as_str(), |folder| -> Result<()> {
                create_writable_disk(&folder.join(DISK), size_mib)?;
                let description = Description {
                    version: Description::VERSION,
                    created_at: Timestamp::now(),
                    last_holder: None,
                };
                Ok(files::create(&folder.join(DESCRIPTION))?.write_all(&description.to_bytes()?)?)
            })?;
        if is_ours {
            self.volume(name)
        } else {
            Err(VolumeError::AlreadyExists(name.clone()).into())
        }
    }

    pub fn volume(&self, name: &Name) -> Result<Volume> {
        let opened = self.open_volume(name, Access::ReadOnly)?;
        let disk = opened.disk.metadata()?;
        Ok(Volume {
            name: name.clone(),
            size_mib: disk.len() >> 20,
            allocated_bytes: disk.blocks() * 512,
            created_at: opened.description.created_at,
            path: opened.folder.join(DISK),
            holder: match opened.lock() {
                Err(Error::Volume(VolumeError::Held { holder, .. })) => Some(holder),
                locked => locked.map(|()| None)?,
            },
        })
    }

    /// By name.
    pub fn volumes(&self) -> Result<Vec<Volume>> {
        let volumes = Name::all_in(&self.volume_store())?.map(|name| self.volume(&name));
        volumes.filter(|it| !matches!(it, Err(Error::Volume(VolumeError::Absent(_))))).collect()
    }

    /// Tells whether there was one. A volume that is held is never deleted.
    pub fn delete_volume(&self, name: &Name) -> Result<bool> {
        let Some(_locked) = self.lock_volume_to_delete(name)? else { return Ok(false) };
        Ok(self.volume_store().discard(name.as_str()).map(|()| true)?)
    }

    /// What [`delete_volume`](Self::delete_volume) would answer now.
    pub(crate) fn would_delete_volume(&self, name: &Name) -> Result<bool> {
        Ok(self.lock_volume_to_delete(name)?.is_some())
    }

    fn lock_volume_to_delete(&self, name: &Name) -> Result<Option<Opened>> {
        match self.lock_volume(name, Access::ReadOnly) {
            Err(Error::Volume(VolumeError::Absent(_))) => Ok(None),
            locked => locked.and_then(|it| self.refuse_evidence(&it).map(|()| Some(it))),
        }
    }

    /// The volume is `holder`'s until every copy of the disk's descriptor is closed.
    pub(crate) fn hold_volume(&self, mount: &Mount, holder: &Name) -> Result<Disk> {
        let access = if mount.read_only { Access::ReadOnly } else { Access::ReadWrite };
        let mut opened = self.lock_volume(&mount.volume, access)?;
        self.refuse_evidence(&opened)?;
        opened.description.last_holder = Some(holder.clone());
        files::write_json(&opened.folder.join(DESCRIPTION), &opened.description)?;
        Ok(Disk { file: opened.disk, access })
    }

    fn refuse_evidence(&self, opened: &Opened) -> Result<()> {
        let Some(holder) = opened.description.last_holder.clone() else { return Ok(()) };
        if self.workspace(&holder).is_ok_and(|it| it.needs_as_evidence(&opened.name)) {
            return Err(VolumeError::Evidence { volume: opened.name.clone(), holder }.into());
        }
        Ok(())
    }

    /// No machine can have the volume until the file is closed. Nothing, if a workspace other
    /// than `holder` had it last.
    pub(crate) fn hold_volume_to_read(&self, name: &Name, holder: &Name) -> Result<Option<File>> {
        let Opened { disk, description, .. } = self.lock_volume(name, Access::ReadOnly)?;
        Ok(description.last_holder.is_none_or(|last| last == *holder).then_some(disk))
    }

    fn lock_volume(&self, name: &Name, access: Access) -> Result<Opened> {
        let deadline = Instant::now() + self.settings.time_scale.seconds(RELEASE_SECONDS);
        let is_live = |holder: &Name| {
            self.workspace(holder).and_then(|it| it.status()).is_ok_and(|it| it.state.is_live())
        };
        loop {
            let locked = self.open_volume(name, access).and_then(|it| it.lock().map(|()| it));
            match &locked {
                Err(Error::Volume(VolumeError::Held { holder, .. }))
                    if Instant::now() < deadline && !is_live(holder) =>
                {
                    std::thread::sleep(Duration::from_millis(20));
                }
                _ => return locked,
            }
        }
    }

    fn open_volume(&self, name: &Name, access: Access) -> Result<Opened> {
        let folder = self.volume_store().entry(name.as_str());
        let gate = loop {
            let gate = match files::open(&folder) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    Err(VolumeError::Absent(name.clone()))?
                }
                gate => gate?,
            };
            gate.lock()?;
            // It may have been deleted, and even made anew, during the wait.
            let inode = gate.metadata()?.ino();
            if folder.metadata().is_ok_and(|now| now.ino() == inode) {
                break gate;
            }
        };
        let description = files::read_json(&folder.join(DESCRIPTION))?;
        let disk = files::private()
            .read(true)
            .write(access == Access::ReadWrite)
            .open(folder.join(DISK))?;
        Ok(Opened { name: name.clone(), folder, disk: disk.into_file(), description, _gate: gate })
    }

    fn volume_store(&self) -> Cache {
        Cache::new(self.state_dir().join("volumes"))
    }
}

impl Opened {
    fn lock(&self) -> Result<()> {
        match (self.disk.try_lock(), self.description.last_holder.clone()) {
            (Err(TryLockError::WouldBlock), Some(holder)) => {
                Err(VolumeError::Held { volume: self.name.clone(), holder }.into())
            }
            (locked, _) => Ok(locked.map_err(io::Error::from)?),
        }
    }
}

impl Description {
    fn to_bytes(&self) -> io::Result<Vec<u8>> {
        Ok(serde_json::to_vec_pretty(self)?)
    }
}
