//! The read-only disk of an image. The same tree always gives the same bytes.

use std::collections::HashMap;
use std::path::Path;

use fs_err::OpenOptions;
use fs_err::os::unix::fs::OpenOptionsExt;
use microagent_cache::{Digest, Progress};

use super::directory::{self, Entry};
use super::extent::Extent;
use super::inode::{FileType, Inode};
use super::volume::{ROOT_INODE, Volume};
use super::{narrow, xattr};
use crate::error::excerpt;
use crate::spool::Spool;
use crate::tree::{Device, Kind, Node, NodeId, ROOT, Tree};
use crate::{Error, Limit};

pub fn write_image(
    path: &Path,
    digest: &Digest,
    tree: &Tree,
    spool: &Spool,
    progress: &dyn Progress,
) -> Result<(), Error> {
    let file = OpenOptions::new().write(true).create_new(true).mode(0o444).open(path)?;
    let uuid = uuid::Uuid::try_parse(&digest.hex()[..32]).expect("a digest is hexadecimal");
    let mut volume = Volume::new(file.into_file(), uuid.into_bytes());
    let plan = Plan::new(tree, &mut volume);
    progress.begin("Writing the disk", Some(plan.data_bytes()));
    for placed in &plan.nodes {
        let inode = plan.write(placed, &mut volume, spool, progress);
        let named =
            |error: Error| Error::Entry { path: excerpt(placed.name), source: error.into() };
        volume.set_inode(placed.inode, inode.map_err(named)?);
    }
    let geometry = volume.tight_geometry();
    Ok(volume.finish(geometry)?)
}

/// The nodes that survived the last layer, each with its inode.
struct Plan<'a> {
    tree: &'a Tree,
    nodes: Vec<Placed<'a>>,
    positions: HashMap<NodeId, usize>,
}

struct Placed<'a> {
    id: NodeId,
    node: &'a Node,
    /// The first name by which the node was reached, and the inode that holds that name.
    name: &'a [u8],
    parent: u32,
    inode: u32,
    /// The directory entries that lead here, `.` and `..` included.
    links: u64,
}

impl<'a> Plan<'a> {
    fn new(tree: &'a Tree, volume: &mut Volume) -> Self {
        let node = tree.node(ROOT);
        let root =
            Placed { id: ROOT, node, name: b"/", parent: ROOT_INODE, inode: ROOT_INODE, links: 2 };
        let (mut nodes, mut positions) = (vec![root], HashMap::new());
        let mut current = 0;
        while let Some(&Placed { id: directory, inode: parent, .. }) = nodes.get(current) {
            for (name, id) in visible(tree, directory) {
                let node = tree.node(id);
                let position = *positions.entry(id).or_insert_with(|| {
                    let inode = volume.allocate_inode();
                    nodes.push(Placed { id, node, name, parent, inode, links: 0 });
                    nodes.len() - 1
                });
                nodes[position].links += 1;
                if node.is_directory() {
                    nodes[position].links += 1;
                    nodes[current].links += 1;
                }
            }
            current += 1;
        }
        Self { tree, nodes, positions }
    }

    fn data_bytes(&self) -> u64 {
        let runs = self.nodes.iter().flat_map(|placed| match &placed.node.kind {
            Kind::File(content) => &content.runs[..],
            _ => &[],
        });
        runs.map(|run| run.length).sum()
    }

    fn write(
        &self,
        placed: &Placed,
        volume: &mut Volume,
        spool: &Spool,
        progress: &dyn Progress,
    ) -> Result<Inode, Error> {
        let Node { metadata, kind } = placed.node;
        let links = match Limit::HardLinks.check(placed.links) {
            // `dir_nlink`: 1 stands for more subdirectories than the field can count.
            Err(_) if placed.node.is_directory() => 1,
            checked => checked.map(|()| narrow(placed.links))?,
        };
        let mode = if matches!(kind, Kind::Symlink(_)) { 0o777 } else { metadata.mode };
        let mut inode = Inode::new(file_type(kind), mode, links);
        inode.set_owner(metadata.uid, metadata.gid);
        inode.set_times(metadata.mtime);
        match kind {
            Kind::Directory(_) => {
                let entry = |(name, id)| {
                    let Placed { node, inode, .. } = self.nodes[self.positions[&id]];
                    Entry { name, inode, file_type: file_type(&node.kind) }
                };
                let entries: Vec<_> = visible(self.tree, placed.id).map(entry).collect();
                directory::write(volume, &mut inode, placed.inode, placed.parent, &entries)?;
            }
            Kind::File(content) => {
                let mut extents = Vec::new();
                for run in &content.runs {
                    let block = volume.append_from(spool.read(run)?)?;
                    extents.push(Extent::new(run.file_offset, block, run.length));
                    progress.advance(run.length);
                }
                inode.set_extents(volume, content.size, &extents)?;
            }
            Kind::Symlink(target) => inode.set_symlink(volume, target)?,
            Kind::CharDevice(device) | Kind::BlockDevice(device) => inode.set_device(*device),
            Kind::Fifo => {}
        }
        xattr::write(volume, &mut inode, &metadata.xattrs)?;
        Ok(inode)
    }
}

/// Leaves out character devices numbered 0:0, which overlayfs would take for whiteouts.
fn visible(tree: &Tree, directory: NodeId) -> impl Iterator<Item = (&[u8], NodeId)> {
    tree.children(directory).filter(|&(_, id)| {
        !matches!(tree.node(id).kind, Kind::CharDevice(Device { major: 0, minor: 0 }))
    })
}

fn file_type(kind: &Kind) -> FileType {
    match kind {
        Kind::Directory(_) => FileType::Directory,
        Kind::File(_) => FileType::Regular,
        Kind::Symlink(_) => FileType::Symlink,
        Kind::CharDevice(_) => FileType::CharDevice,
        Kind::BlockDevice(_) => FileType::BlockDevice,
        Kind::Fifo => FileType::Fifo,
    }
}
