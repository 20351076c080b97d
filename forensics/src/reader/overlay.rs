//! The guest's root: the upper folder of the workspace's disk, laid over the image.

use std::collections::BTreeMap;

use jiff::Timestamp;
use microagent_journal::describe;

use super::doubts;
use crate::bytes::is_plain_name;
use crate::ext4::{Device, Entry, Error, FileSystem, Inode, InodeNumber, Kind};
use crate::{Disks, FileFacts, FileKind, FileMode, GuestBytes, Refusal};

pub const UPPER: &[u8] = b"upper";
const WHITEOUT: Device = Device { major: 0, minor: 0 };
const OPAQUE: &[u8] = b"trusted.overlay.opaque";

const MAX_LINKS: usize = 40;
const MAX_RESOLVED_BYTES: usize = 16 << 10;

pub struct Overlay {
    written: FileSystem,
    /// Absent for a volume, which is a file system by itself.
    image: Option<FileSystem>,
}

/// An inode, with its disk.
#[derive(Clone)]
pub struct Node<'a> {
    pub disk: &'a FileSystem,
    pub inode: Inode,
}

/// What each layer has at one path.
#[derive(Clone)]
pub struct Place<'a> {
    pub image: Option<Node<'a>>,
    /// Never a whiteout.
    pub written: Option<Node<'a>>,
    /// Whether the image's entry is left in sight by whiteouts and by the folders above it.
    pub image_shows: bool,
}

/// A name's inodes, not yet read.
#[derive(Default)]
pub struct Slot {
    image: Option<InodeNumber>,
    written: Option<InodeNumber>,
    image_shows: bool,
}

#[derive(Default)]
pub struct Children {
    pub slots: BTreeMap<Vec<u8>, Slot>,
    pub flaws: Vec<Flaw>,
}

/// Why some of a folder's entries may be missing. It is put into words only when it is told: one
/// folder can have a million, whose text would take most of the reader's memory.
#[derive(Debug, thiserror::Error)]
pub enum Flaw {
    #[error(transparent)]
    Unreadable(Error),
    #[error("inode {} has the repeated name `{name}`", inode.0)]
    RepeatedName { inode: InodeNumber, name: GuestBytes },
    #[error("inode {} has the impossible name `{name}`", inode.0)]
    ImpossibleName { inode: InodeNumber, name: GuestBytes },
}

impl Overlay {
    pub fn open(disks: Disks) -> Result<Self, Refusal> {
        let open = |file| FileSystem::open(file).map_err(unreadable);
        Ok(Self { written: open(disks.written)?, image: disks.image.map(open).transpose()? })
    }

    /// What may be missing from any answer.
    pub fn doubts(&self) -> Vec<String> {
        let mut all = Vec::from_iter(doubts::about_journal(&self.written));
        if self.image.is_some() {
            all.extend(doubts::about_layout(&self.written));
        }
        all
    }

    fn root(&self) -> Result<Place<'_>, Error> {
        let disk = &self.written;
        let top = Node::read(disk, InodeNumber::ROOT)?;
        let Some(image) = &self.image else {
            return Ok(Place { image: None, written: Some(top), image_shows: false });
        };
        // A disk that was never booted has none.
        let upper = disk.entries(&top.inode)?.entries.into_iter().find(|it| it.name == UPPER);
        Ok(Place {
            image: Some(Node::read(image, InodeNumber::ROOT)?),
            written: upper.map(|entry| Node::read(disk, entry.inode)).transpose()?,
            image_shows: true,
        })
    }

    /// Of both layers, so it includes what was deleted.
    pub fn children(&self, folder: &Place<'_>) -> Children {
        let mut children = Children::default();
        let is_covered = match &folder.written {
            Some(node) if node.is_folder() => match node.disk.xattr(&node.inode, OPAQUE) {
                Ok(value) => value.is_some_and(|value| value == b"y"),
                Err(error) => {
                    children.flaws.push(Flaw::Unreadable(error));
                    false
                }
            },
            other => other.is_some(),
        };
        children.add(folder.image.as_ref(), |slot| &mut slot.image);
        children.add(folder.written.as_ref(), |slot| &mut slot.written);
        let image_shows = folder.image_shows && !is_covered;
        children.slots.values_mut().for_each(|slot| slot.image_shows = image_shows);
        children
    }

    pub fn place(&self, slot: &Slot) -> Result<Place<'_>, Error> {
        let image = self.image.as_ref().zip(slot.image);
        let mut written = slot.written.map(|it| Node::read(&self.written, it)).transpose()?;
        let whiteout = written.take_if(|Node { inode, .. }| {
            self.image.is_some() && inode.kind == Kind::CharDevice && inode.rdev == Some(WHITEOUT)
        });
        Ok(Place {
            image: image.map(|(disk, number)| Node::read(disk, number)).transpose()?,
            written,
            image_shows: slot.image_shows && whiteout.is_none(),
        })
    }

    /// Finds a place as the guest would, and its path without links. `..` stops at the root.
    pub fn resolve(&self, path: &[u8], follow: bool) -> Result<(Vec<u8>, Place<'_>), Refusal> {
        let asked = || GuestBytes::from(&path[..path.len().min(MAX_RESOLVED_BYTES)]);
        let damaged = |why| Refusal::Damaged { path: asked(), why };
        let steps = |path: &[u8]| -> Vec<Vec<u8>> {
            path.rsplit(|&byte| byte == b'/').map(Into::into).collect()
        };
        let root = (Vec::new(), self.root().map_err(unreadable)?);
        let (mut trail, mut ahead, mut links) = (Vec::new(), steps(path), 0);
        while let Some(name) = ahead.pop() {
            if !is_plain_name(&name) {
                trail.pop_if(|_| name == b"..");
                continue;
            }
            let (folder_path, folder) = trail.last().unwrap_or(&root);
            let Children { slots, flaws } = self.children(folder);
            let Some(slot) = slots.get(&name) else {
                let why = flaws.first().map(|flaw| describe(flaw));
                return Err(why.map_or_else(|| Refusal::NotFound(asked()), damaged));
            };
            let place = self.place(slot).map_err(|error| damaged(describe(&error)))?;
            let resolved = [folder_path, &b"/"[..], &name].concat();
            if links > MAX_LINKS || resolved.len() > MAX_RESOLVED_BYTES {
                return Err(Refusal::Endless(asked()));
            }
            match place.current() {
                Some(Node { disk, inode })
                    if inode.kind == Kind::Symlink && (follow || !ahead.is_empty()) =>
                {
                    let target = disk.link_target(inode).map_err(|it| damaged(describe(&it)))?;
                    if target.starts_with(b"/") {
                        trail.clear();
                    }
                    ahead.extend(steps(&target));
                    links += 1;
                }
                _ => trail.push((resolved, place)),
            }
        }
        Ok(trail.pop().unwrap_or(root))
    }
}

impl Children {
    fn add(&mut self, folder: Option<&Node<'_>>, layer: fn(&mut Slot) -> &mut Option<InodeNumber>) {
        let Some(Node { disk, inode }) = folder.filter(|node| node.is_folder()) else { return };
        let listing = match disk.entries(inode) {
            Ok(listing) => listing,
            Err(error) => return self.flaws.push(Flaw::Unreadable(error)),
        };
        self.flaws.extend(listing.damage.map(Flaw::Unreadable));
        for Entry { name, inode } in listing.entries {
            if !is_plain_name(&name) {
                self.flaws.push(Flaw::ImpossibleName { inode, name: GuestBytes(name) });
                continue;
            }
            match layer(self.slots.entry(name.clone()).or_default()) {
                Some(_) => self.flaws.push(Flaw::RepeatedName { inode, name: GuestBytes(name) }),
                vacant => *vacant = Some(inode),
            }
        }
    }
}

impl<'a> Place<'a> {
    /// What the guest saw.
    pub fn current(&self) -> Option<&Node<'a>> {
        self.written.as_ref().or(self.image.as_ref().filter(|_| self.image_shows))
    }
}

impl<'a> Node<'a> {
    fn read(disk: &'a FileSystem, number: InodeNumber) -> Result<Self, Error> {
        Ok(Self { disk, inode: disk.inode(number)? })
    }

    pub fn is_folder(&self) -> bool {
        self.inode.kind == Kind::Directory
    }

    pub fn modified(&self) -> Timestamp {
        let time = self.inode.mtime;
        Timestamp::new(time.seconds, time.nanos.cast_signed()).unwrap_or_default()
    }

    pub fn facts(&self) -> Result<FileFacts, Error> {
        let Self { disk, inode } = self;
        let target = (inode.kind == Kind::Symlink).then(|| disk.link_target(inode)).transpose()?;
        Ok(FileFacts {
            kind: match inode.kind {
                Kind::Regular => FileKind::File,
                Kind::Directory => FileKind::Folder,
                Kind::Symlink => FileKind::Symlink,
                Kind::CharDevice => FileKind::CharDevice,
                Kind::BlockDevice => FileKind::BlockDevice,
                Kind::Fifo => FileKind::Fifo,
                Kind::Socket => FileKind::Socket,
            },
            mode: FileMode(inode.mode),
            uid: inode.uid,
            gid: inode.gid,
            size: inode.size,
            modified: self.modified(),
            target: target.map(GuestBytes),
        })
    }
}

fn unreadable(error: Error) -> Refusal {
    Refusal::UnreadableDisk(describe(&error))
}
