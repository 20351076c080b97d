//! Goes through a tree that may have cycles, any depth and damage anywhere.

use std::collections::BTreeSet;
use std::io::{self, Write};

use microagent_journal::describe;

use super::overlay::{Overlay, Place};
use super::send;
use crate::ext4::{self, InodeNumber};
use crate::protocol::{MAX_ENTRIES, Reply};
use crate::{Damage, GuestBytes, Refusal};

// Both count from where the walk starts, so what lies beyond can be asked for by its own path.
const MAX_DEPTH: usize = 256;
const MAX_PATH_BYTES: usize = 3800;

/// What ends a walk.
pub enum Stop {
    Refused(Refusal),
    Output(io::Error),
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

/// What ends the visit of one entry.
pub enum Fault {
    Damaged(ext4::Error),
    Stop(Stop),
}

impl From<ext4::Error> for Fault {
    fn from(error: ext4::Error) -> Self {
        Self::Damaged(error)
    }
}

impl<S: Into<Stop>> From<S> for Fault {
    fn from(stop: S) -> Self {
        Self::Stop(stop.into())
    }
}

pub type Visit<'v, 'a> = dyn FnMut(&mut Walk<'a>, &Place<'a>) -> Result<(), Fault> + 'v;

pub struct Walk<'a> {
    overlay: &'a Overlay,
    out: &'a mut dyn Write,
    /// Of the entry that is being visited. The root's is empty.
    path: Vec<u8>,
    start_bytes: usize,
    depth: usize,
    entries: u64,
    /// The guest's folders that have been entered. A sound one has a single name.
    entered: BTreeSet<InodeNumber>,
}

impl<'a> Walk<'a> {
    pub fn new(overlay: &'a Overlay, path: Vec<u8>, out: &'a mut dyn Write) -> Self {
        let start_bytes = path.len();
        Self { overlay, out, path, start_bytes, depth: 0, entries: 0, entered: BTreeSet::new() }
    }

    pub fn path(&self) -> GuestBytes {
        if self.path.is_empty() { b"/"[..].into() } else { self.path[..].into() }
    }

    pub fn relative_path(&self) -> GuestBytes {
        self.path.get(self.start_bytes + 1..).unwrap_or_default().into()
    }

    pub fn name(&self) -> GuestBytes {
        self.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default().into()
    }

    pub fn send(&mut self, reply: &Reply) -> Result<(), Stop> {
        send(reply, self.out).map_err(Stop::Output)
    }

    pub fn damage_at(&mut self, path: &[u8], why: String) -> Result<(), Stop> {
        self.count()?;
        self.send(&Reply::Damage(Damage { path: path.into(), why }))
    }

    pub fn damage(&mut self, why: String) -> Result<(), Stop> {
        self.damage_at(&self.path().0, why)
    }

    /// Damage to the very thing that was asked for leaves no answer.
    pub fn conclude(&self, outcome: Result<(), Fault>) -> Result<(), Stop> {
        outcome.map_err(|fault| match fault {
            Fault::Damaged(error) => {
                Refusal::Damaged { path: self.path(), why: describe(&error) }.into()
            }
            Fault::Stop(stop) => stop,
        })
    }

    /// Visits what either layer has in `folder`. Damage is reported, and spoils only its entry.
    pub fn enter(&mut self, folder: &Place<'a>, visit: &mut Visit<'_, 'a>) -> Result<(), Stop> {
        if ![&folder.image, &folder.written].into_iter().flatten().any(|node| node.is_folder()) {
            return Ok(());
        }
        if self.depth >= MAX_DEPTH || self.path.len() - self.start_bytes > MAX_PATH_BYTES {
            return self.damage("it lies too deep; name it as the path to go on from there".into());
        }
        if let Some(node) = folder.written.as_ref().filter(|node| node.is_folder())
            && !self.entered.insert(node.inode.number)
        {
            let number = node.inode.number.0;
            return self.damage(format!("it is the folder of inode {number} again, as in a cycle"));
        }
        let children = self.overlay.children(folder);
        children.flaws.into_iter().try_for_each(|flaw| self.damage(describe(&flaw)))?;
        let (overlay, folder_bytes) = (self.overlay, self.path.len());
        self.depth += 1;
        for (name, slot) in children.slots {
            self.count()?;
            self.path.push(b'/');
            self.path.extend(name);
            match overlay.place(&slot).map_err(Fault::from).and_then(|it| visit(self, &it)) {
                Ok(()) => {}
                Err(Fault::Damaged(error)) => self.damage(describe(&error))?,
                Err(Fault::Stop(stop)) => return Err(stop),
            }
            self.path.truncate(folder_bytes);
        }
        self.depth -= 1;
        Ok(())
    }

    fn count(&mut self) -> Result<(), Refusal> {
        self.entries += 1;
        if self.entries > MAX_ENTRIES { Err(Refusal::TooManyEntries) } else { Ok(()) }
    }
}
