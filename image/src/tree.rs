//! The merged file system, in memory. Paths are resolved here and nowhere else.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::error::excerpt;
use crate::limits::Meter;
use crate::spool::Content;
use crate::{Error, Limit};

pub type NodeId = usize;
pub const ROOT: NodeId = 0;

pub struct Node {
    pub metadata: Metadata,
    pub kind: Kind,
}

#[derive(Default)]
pub struct Metadata {
    /// Permissions with the setuid, setgid and sticky bits.
    pub mode: u16,
    pub uid: u32,
    pub gid: u32,
    pub mtime: Timestamp,
    /// Sorted by name.
    pub xattrs: Box<[Xattr]>,
}

pub struct Xattr {
    pub name: Box<[u8]>,
    pub value: Box<[u8]>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Timestamp {
    pub seconds: i64,
    pub nanos: u32,
}

pub enum Kind {
    Directory(Directory),
    File(Content),
    Symlink(Vec<u8>),
    CharDevice(Device),
    BlockDevice(Device),
    Fifo,
}

#[derive(Clone, Copy)]
pub struct Device {
    pub major: u32,
    pub minor: u32,
}

#[derive(Default)]
pub struct Directory {
    /// The last layer to hide all that lower layers put here. It need not do so twice.
    opaque_in: usize,
}

/// A directory, and a name in it.
type Slot = (NodeId, Box<[u8]>);

struct Link {
    node: NodeId,
    /// The last layer that wrote this name or below it. A layer's whiteouts spare its own work.
    layer: usize,
}

impl Node {
    /// A directory that no entry describes.
    pub fn implied_directory() -> Self {
        Self {
            metadata: Metadata { mode: 0o755, ..Metadata::default() },
            kind: Kind::Directory(Directory::default()),
        }
    }

    pub fn is_directory(&self) -> bool {
        matches!(self.kind, Kind::Directory(_))
    }
}

/// Splits a path into names, with `.` and `..` worked out as text. `..` stops at the root.
pub fn components(path: &[u8]) -> Vec<&[u8]> {
    let mut names = Vec::new();
    for name in path.split(|&byte| byte == b'/') {
        match name {
            b"" | b"." => {}
            b".." => drop(names.pop()),
            _ => names.push(name),
        }
    }
    names
}

#[derive(Clone, Copy, PartialEq)]
enum Walk {
    Find,
    Create,
}

pub struct Tree {
    nodes: Vec<Node>,
    /// One map for all directories, as even the smallest map takes several hundred bytes.
    links: BTreeMap<Slot, Link>,
    layer: usize,
    entries: Meter,
    /// Long chains of links would otherwise make a small layer take hours.
    followed: Meter,
}

impl Tree {
    pub fn new() -> Self {
        Self {
            nodes: vec![Node::implied_directory()],
            links: BTreeMap::new(),
            layer: 0,
            entries: Meter::new(Limit::Entries),
            followed: Meter::new(Limit::SymlinkBytes),
        }
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }

    /// In the order of the names' bytes.
    pub fn children(&self, directory: NodeId) -> impl Iterator<Item = (&[u8], NodeId)> {
        self.links.range(slots_of(directory)).map(|((_, name), link)| (&**name, link.node))
    }

    pub fn begin_layer(&mut self) {
        self.layer += 1;
    }

    /// Puts `node` in place of what is at `path`. Two directories merge instead.
    pub fn insert(&mut self, path: &[&[u8]], node: Node) -> Result<(), Error> {
        let Some((name, parents)) = path.split_last() else {
            if !node.is_directory() {
                return Err(Error::NotADirectory);
            }
            self.nodes[ROOT].metadata = node.metadata;
            return Ok(());
        };
        let parent = self.walk(parents, Walk::Create)?.ok_or(Error::NotADirectory)?;
        let id = match self.child(parent, name) {
            Some(id) if node.is_directory() && self.nodes[id].is_directory() => {
                self.nodes[id].metadata = node.metadata;
                id
            }
            _ => self.push(node)?,
        };
        self.link(parent, name, id)
    }

    /// Gives the file now at `target` another name, which outlives whatever befalls the first.
    pub fn hard_link(&mut self, path: &[&[u8]], target: &[u8]) -> Result<(), Error> {
        let id = self
            .find(&components(target))?
            .filter(|&id| !self.nodes[id].is_directory())
            .ok_or_else(|| Error::HardLinkTarget(excerpt(target)))?;
        let (name, parents) = path.split_last().ok_or(Error::NotADirectory)?;
        let parent = self.walk(parents, Walk::Create)?.ok_or(Error::NotADirectory)?;
        self.link(parent, name, id)
    }

    /// Removes what lower layers put at and below `name` in the directory `parents`.
    pub fn white_out(&mut self, parents: &[&[u8]], name: &[u8]) -> Result<(), Error> {
        let layer = self.layer;
        let Some(parent) = self.walk(parents, Walk::Find)? else { return Ok(()) };
        let slot = (parent, name.into());
        match self.links.get(&slot) {
            Some(&Link { node, layer: written }) if written == layer => self.hide_lower(node),
            _ => drop(self.links.remove(&slot)),
        }
        Ok(())
    }

    /// Removes what lower layers put below the directory `path`.
    pub fn make_opaque(&mut self, path: &[&[u8]]) -> Result<(), Error> {
        if let Some(directory) = self.walk(path, Walk::Find)? {
            self.hide_lower(directory);
        }
        Ok(())
    }

    fn hide_lower(&mut self, top: NodeId) {
        let mut pending = vec![top];
        while let Some(id) = pending.pop() {
            if let Kind::Directory(directory) = &mut self.nodes[id].kind
                && directory.opaque_in != self.layer
            {
                directory.opaque_in = self.layer;
                let is_lower = |_: &Slot, link: &mut Link| link.layer != self.layer;
                self.links.extract_if(slots_of(id), is_lower).for_each(drop);
                pending.extend(self.children(id).map(|(_, child)| child));
            }
        }
    }

    /// Looks `path` up without following a symbolic link at its end.
    fn find(&mut self, path: &[&[u8]]) -> Result<Option<NodeId>, Error> {
        let Some((name, parents)) = path.split_last() else { return Ok(Some(ROOT)) };
        Ok(self.walk(parents, Walk::Find)?.and_then(|parent| self.child(parent, name)))
    }

    /// Finds the directory `path`, following symbolic links as a process confined to the tree would.
    fn walk(&mut self, path: &[&[u8]], walk: Walk) -> Result<Option<NodeId>, Error> {
        let mut trail = Vec::new();
        let found = self.descend(&mut trail, path, walk, &mut Meter::new(Limit::SymlinkHops))?;
        Ok(found.then(|| trail.last().copied().unwrap_or(ROOT)))
    }

    /// Extends `trail`, the directories entered since the root, by `path`.
    fn descend(
        &mut self,
        trail: &mut Vec<NodeId>,
        path: &[&[u8]],
        walk: Walk,
        hops: &mut Meter,
    ) -> Result<bool, Error> {
        for &name in path {
            if matches!(name, b"" | b".") {
                continue;
            }
            if name == b".." {
                trail.pop();
                continue;
            }
            let parent = trail.last().copied().unwrap_or(ROOT);
            let Some(id) = self.step(parent, name, walk)? else { return Ok(false) };
            match &self.nodes[id].kind {
                Kind::Directory(_) => {
                    trail.push(id);
                    Limit::Depth.check(trail.len())?;
                }
                Kind::Symlink(target) => {
                    hops.add(1)?;
                    self.followed.add(target.len() as u64)?;
                    let target = target.clone();
                    if target.starts_with(b"/") {
                        trail.clear();
                    }
                    let names: Vec<_> = target.split(|&byte| byte == b'/').collect();
                    if !self.descend(trail, &names, walk, hops)? {
                        return Ok(false);
                    }
                }
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    /// A walk that creates makes a missing directory, and marks one that is there as written below.
    fn step(&mut self, parent: NodeId, name: &[u8], walk: Walk) -> Result<Option<NodeId>, Error> {
        if walk == Walk::Find {
            return Ok(self.child(parent, name));
        }
        let Some(link) = self.links.get_mut(&(parent, name.into())) else {
            let id = self.push(Node::implied_directory())?;
            return self.link(parent, name, id).map(|()| Some(id));
        };
        if self.nodes[link.node].is_directory() {
            link.layer = self.layer;
        }
        Ok(Some(link.node))
    }

    fn push(&mut self, node: Node) -> Result<NodeId, Error> {
        self.entries.add(1)?;
        self.nodes.push(node);
        Ok(self.nodes.len() - 1)
    }

    fn child(&self, parent: NodeId, name: &[u8]) -> Option<NodeId> {
        self.links.get(&(parent, name.into())).map(|link| link.node)
    }

    fn link(&mut self, parent: NodeId, name: &[u8], node: NodeId) -> Result<(), Error> {
        Limit::NameBytes.check(name.len())?;
        self.links.insert((parent, name.into()), Link { node, layer: self.layer });
        Ok(())
    }
}

fn slots_of(directory: NodeId) -> Range<Slot> {
    (directory, Box::default())..(directory + 1, Box::default())
}
