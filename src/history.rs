//! The journals of deleted workspaces, each in `history/<name>@<id>/`.
//!
//! One that was quarantined also keeps its `containment/` there, and is never removed.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use microagent_cache::{Cache, create_private_dirs};
use uuid::Uuid;

use crate::custody::FENCE;
use crate::workspace::{JOURNAL, finish_deletion};
use crate::{Microagent, Name, Result, files};

pub const HISTORY: &str = "history";

const RETENTION: Duration = Duration::from_hours(90 * 24);

impl Microagent {
    fn history(&self) -> Cache {
        Cache::new(self.state_dir().join(HISTORY))
    }

    /// Moves a workspace's folder into the history, which is the moment at which it is deleted.
    pub(crate) fn retire(&self, name: &Name, folder: &Path) -> Result<PathBuf> {
        let retired = self.place_in_history(name.as_str())?;
        fs_err::rename(folder, &retired)?;
        Ok(retired)
    }

    /// Moves a journal there whose owner goes on with a new one.
    pub(crate) fn retire_journal(&self, owner: &str, journal: &Path) -> Result<()> {
        let retired = self.place_in_history(owner)?;
        create_private_dirs(&retired)?;
        fs_err::rename(journal, retired.join(JOURNAL))?;
        Ok(retired.ancestors().take(2).try_for_each(|folder| files::open(folder)?.sync_all())?)
    }

    fn place_in_history(&self, owner: &str) -> io::Result<PathBuf> {
        create_private_dirs(&self.history().entry(""))?;
        Ok(self.history().entry(&format!("{owner}@{}", Uuid::now_v7())))
    }

    /// Removes the journals of every deleted workspace of this name that was not quarantined, and
    /// counts them.
    pub fn purge(&self, name: &Name) -> Result<usize> {
        let history = self.history();
        let mut keys = history.keys()?;
        keys.retain(|key| owner_of(key) == Some(name.as_str()));
        keys.retain(|key| !was_quarantined(&history.entry(key)));
        let removed = keys.iter().try_for_each(|key| files::remove(&history.entry(key)));
        self.forget_removed_journals()?;
        removed?;
        Ok(keys.len())
    }

    /// Finishes deletions that were interrupted, and counts the journals that it lets expire.
    pub(crate) fn tidy_history(&self) -> Result<usize> {
        let history = self.history();
        let mut expired = 0;
        for key in history.keys()? {
            match age(&key) {
                Some(age) if age > RETENTION && !was_quarantined(&history.entry(&key)) => {
                    files::remove(&history.entry(&key))?;
                    expired += 1;
                }
                Some(_) => finish_deletion(&history.entry(&key))?,
                // Someone else put it here.
                None => {}
            }
        }
        self.forget_removed_journals()?;
        Ok(expired)
    }
}

/// The name of the workspace whose journal the entry `key` holds.
pub fn owner_of(key: &str) -> Option<&str> {
    Some(key.split_once('@')?.0)
}

fn was_quarantined(retired: &Path) -> bool {
    retired.join(FENCE).try_exists().unwrap_or(true)
}

pub fn keep_only_the_record(retired: &Path) -> io::Result<()> {
    for entry in fs_err::read_dir(retired)? {
        let entry = entry?;
        if entry.file_name() != JOURNAL && entry.file_name() != FENCE {
            files::remove(&entry.path())?;
        }
    }
    Ok(())
}

/// The identifier holds the time of the deletion, which no copy or restore of the folder changes.
fn age(key: &str) -> Option<Duration> {
    let id: Uuid = key.split_once('@')?.1.parse().ok()?;
    let deleted_at = std::time::UNIX_EPOCH + Duration::from_secs(id.get_timestamp()?.to_unix().0);
    Some(deleted_at.elapsed().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use uuid::{NoContext, Timestamp};

    use super::*;

    #[test]
    fn a_journal_expires_after_90_days() {
        let state = tempfile::tempdir().unwrap();
        let microagent = Microagent::new(state.path(), crate::Settings::default()).unwrap();
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
        let retired = [90 * 24 - 1, 90 * 24 + 1].map(|hours| {
            let id = Uuid::new_v7(Timestamp::from_unix(NoContext, now - hours * 3600, 0));
            let folder = microagent.history().entry(&format!("w@{id}"));
            create_private_dirs(&folder).map(|()| folder).unwrap()
        });
        assert_eq!(microagent.tidy_history().unwrap(), 1);
        assert_eq!(retired.map(|folder| folder.exists()), [true, false]);
    }
}
