//! The guest's files, read from the evidence by a jailed process. Nothing is booted or mounted.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use microagent_forensics::{
    Change, ChangeKind, Damages, Disks, ExamineError, Examiner, Extracted, ListedFile, Refusal,
};
use serde::Serialize;

use super::{Custody, CustodyError, ExhibitKind};
use crate::workspace::copy_sparse;
use crate::{Error, ErrorKind, Name, Result, files};

pub const WRITE_BACK_NOTE: &str =
    "writes of about the last second before the freeze are only in the memory image";

pub const COVERED_FILES_NOTE: &str = "/etc/hosts, /etc/hostname and /etc/resolv.conf are kept in \
    the guest's memory, so its edits to them are not on the disk";

/// Init mounts a file of its own over each.
const COVERED_FILES: [&str; 3] = ["/etc/hosts", "/etc/hostname", "/etc/resolv.conf"];
/// Of each kind, so that a tree of new files hides no deletion.
const LISTED_CHANGES: u64 = 10_000;
const READER_CPU_SECONDS: u32 = 600;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Changes {
    /// The first 10,000 of each kind. The counts are of all.
    pub listed: Vec<Change>,
    pub added: u64,
    pub changed: u64,
    pub deleted: u64,
    pub damage: Damages,
}

impl Changes {
    fn add(&mut self, change: Change) {
        let count = match change.change {
            ChangeKind::Added => &mut self.added,
            ChangeKind::Changed => &mut self.changed,
            ChangeKind::Deleted => &mut self.deleted,
        };
        *count += 1;
        if *count <= LISTED_CHANGES {
            self.listed.push(change);
        }
    }
}

/// The guest's root or one of its volumes. Paths start from its top, and links resolve inside it.
#[derive(Debug)]
pub struct GuestFiles<'a> {
    custody: &'a Custody<'a>,
    volume: Option<Name>,
}

impl Custody<'_> {
    pub fn files(&self, volume: Option<Name>) -> GuestFiles<'_> {
        GuestFiles { custody: self, volume }
    }

    /// All that the guest did to its image.
    pub fn changes(&self) -> Result<Changes> {
        let mut changes = Changes::default();
        let damage = self.diff("/".as_ref(), |change| {
            changes.add(change);
            Ok(())
        })?;
        Ok(Changes { damage, ..changes })
    }

    /// Gives `each` the changes at and under `path`, as they are found.
    pub fn diff(
        &self,
        path: &Path,
        mut each: impl FnMut(Change) -> io::Result<()>,
    ) -> Result<Damages> {
        Ok(self.files(None).examiner()?.diff(bytes(path), &mut each)?)
    }

    /// Copies the ELF core to `file`, which must not exist, and returns its length.
    pub fn extract_memory(&self, file: &Path) -> Result<u64> {
        let core = self.open_exhibit(ExhibitKind::Memory, None)?;
        if file.symlink_metadata().is_ok() {
            return Err(ExamineError::Exists(file.into()).into());
        }
        copy_sparse(&core, &files::create(file)?, || Ok(()))
            .inspect_err(|_| drop(files::remove(file)))?;
        Ok(core.metadata()?.len())
    }

    fn open_exhibit(&self, kind: ExhibitKind, name: Option<&Name>) -> Result<std::fs::File> {
        let exhibit = self.seal.evidence.iter().find(|exhibit| {
            let is_named = |name: &Name| exhibit.path.file_stem() == Some(name.as_str().as_ref());
            exhibit.kind == kind && name.is_none_or(is_named)
        });
        let what = name.map_or_else(|| kind.to_string(), |name| format!("{kind} named {name}"));
        let exhibit = exhibit
            .ok_or_else(|| CustodyError::NoExhibit { name: self.workspace.name().clone(), what })?;
        Ok(files::open(self.path_of(exhibit))?)
    }
}

impl GuestFiles<'_> {
    /// Gives `each` the entries of a folder, or else the one entry that `path` names.
    pub fn list(
        &self,
        path: &Path,
        mut each: impl FnMut(ListedFile) -> io::Result<()>,
    ) -> Result<Damages> {
        Ok(self.examiner()?.list(bytes(path), &mut each)?)
    }

    pub fn cat(&self, path: &Path, mut out: impl Write) -> Result<Damages> {
        Ok(self.examiner()?.cat(bytes(path), &mut out)?)
    }

    /// Makes `destination`, which must not exist, a copy of a file or a tree.
    pub fn extract(&self, path: &Path, destination: &Path) -> Result<Extracted> {
        Ok(self.examiner()?.extract(bytes(path), destination)?)
    }

    /// Whether `path` names a file of [`COVERED_FILES_NOTE`], or a folder above one. Links are
    /// not followed.
    pub fn includes_covered_file(&self, path: &Path) -> bool {
        let mut named = PathBuf::from("/");
        for component in path.components() {
            match component {
                Component::Normal(name) => named.push(name),
                Component::ParentDir => _ = named.pop(),
                _ => {}
            }
        }
        self.volume.is_none() && COVERED_FILES.iter().any(|it| Path::new(it).starts_with(&named))
    }

    fn examiner(&self) -> Result<Examiner> {
        let custody = self.custody;
        let microagent = custody.workspace.microagent();
        let disks = match &self.volume {
            Some(name) => Disks {
                written: custody.open_exhibit(ExhibitKind::Volume, Some(name))?,
                image: None,
            },
            None => Disks {
                written: custody.open_exhibit(ExhibitKind::Disk, None)?,
                image: Some(files::open(microagent.images().open(&custody.seal.image)?.disk)?),
            },
        };
        let mut reader = microagent_jailer::command(&microagent.keeper_path()?);
        reader.args(["custody", "reader", "--state-dir"]).arg(microagent.state_dir());
        let cpu_seconds = microagent.settings.time_scale.seconds(READER_CPU_SECONDS).as_secs();
        Ok(Examiner { reader, disks, cpu_seconds })
    }
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

impl From<ExamineError> for Error {
    fn from(error: ExamineError) -> Self {
        match error {
            ExamineError::Output(error) => error.into(),
            other => CustodyError::Examine(other).into(),
        }
    }
}

pub(super) fn kind_of(error: &ExamineError) -> ErrorKind {
    match error {
        ExamineError::Refused(Refusal::NotFound(_)) => ErrorKind::NotFound,
        ExamineError::Refused(Refusal::Unconfined(_)) => ErrorKind::Unsupported,
        ExamineError::Exists(_) => ErrorKind::Conflict,
        ExamineError::Write { source, .. } => source.kind().into(),
        _ => ErrorKind::Permanent,
    }
}

pub(super) fn remedy_for(error: &ExamineError) -> &'static str {
    use ExamineError::*;
    match error {
        NoReader { .. } => "install microagent beside microagent-supervisor",
        Exists(_) | Write { .. } => "choose another destination",
        Refused(Refusal::Unconfined(_)) => "run `microagent doctor`",
        Refused(Refusal::TooSparse { .. }) => "`microagent custody extract` keeps them as holes",
        Refused(Refusal::NotFound(_) | Refusal::NotAFile(_) | Refusal::Endless(_)) | Special(_) => {
            "see `microagent custody ls`, and `microagent custody diff` for what was deleted"
        }
        Refused(Refusal::TooManyEntries | Refusal::TooMuchData) | Stopped(_) => {
            "name a narrower path"
        }
        _ => "`microagent custody show` names the disk, of which other tools can examine a copy",
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::custody::fixture::change;

    #[test]
    fn a_flood_of_one_kind_of_change_pushes_out_no_other() {
        let mut changes = Changes::default();
        std::iter::repeat_n(change("added"), 10_001).for_each(|it| changes.add(it));
        let late = [change("changed"), change("deleted")];
        late.iter().for_each(|it| changes.add(it.clone()));
        assert_eq!((changes.added, changes.changed, changes.deleted), (10_001, 1, 1));
        assert_eq!(changes.listed[10_000..], late);
    }
}
