//! What the guest's root has that the image has not, and the reverse.

use microagent_journal::describe;

use super::overlay::{Node, Place};
use super::walk::{Fault, Stop, Walk};
use crate::ext4::{Error, Kind};
use crate::protocol::{CHUNK_BYTES, Reply};
use crate::{Change, ChangeKind, Difference};

/// Init puts this on what it makes only to mount something there.
const MOUNT_POINT_MARK: &[u8] = b"trusted.microagent.mount_point";
/// Init makes these too, if the image lacks them.
const KERNEL_FOLDERS: [&[u8]; 3] = [b"/dev", b"/proc", b"/sys"];
const OVERLAY_PREFIX: &[u8] = b"trusted.overlay.";

pub fn diff<'a>(mut walk: Walk<'a>, place: &Place<'a>) -> Result<(), Stop> {
    let outcome = visit(&mut walk, place, &mut Vec::new());
    walk.conclude(outcome)
}

/// `withheld` has the mount points above, which are told only once something turns up in them. A
/// guest can forge their mark, and must not hide anything by it.
fn visit<'a>(
    walk: &mut Walk<'a>,
    place: &Place<'a>,
    withheld: &mut Vec<Change>,
) -> Result<(), Fault> {
    if place.written.is_none() && place.image_shows {
        return Ok(());
    }
    let (change, differences) = match (&place.image, &place.written) {
        (None, None) => return Ok(()),
        (None, Some(_)) => (ChangeKind::Added, Vec::new()),
        (Some(_), None) => (ChangeKind::Deleted, Vec::new()),
        (Some(before), Some(after)) => (ChangeKind::Changed, compare(walk, before, after)?),
    };
    let above = withheld.len();
    // The overlay copies a file up when it is merely opened for writing.
    if change != ChangeKind::Changed || !differences.is_empty() {
        let facts = |node: &Option<Node<'_>>| node.as_ref().map(Node::facts).transpose();
        let (before, after) = (facts(&place.image)?, facts(&place.written)?);
        withheld.push(Change { path: walk.path(), change, differences, before, after });
        if !is_mount_point(walk, place) {
            withheld.drain(..).try_for_each(|change| walk.send(&Reply::Change(change)))?;
        }
    }
    walk.enter(place, &mut |walk, child| visit(walk, child, withheld))?;
    withheld.truncate(above);
    Ok(())
}

fn is_mount_point(walk: &Walk<'_>, place: &Place<'_>) -> bool {
    let (None, Some(Node { disk, inode })) = (&place.image, &place.written) else { return false };
    let is_marked = || matches!(disk.xattr(inode, MOUNT_POINT_MARK), Ok(Some(_)));
    match inode.kind {
        Kind::Directory => KERNEL_FOLDERS.contains(&&walk.path().0[..]) || is_marked(),
        Kind::Regular => inode.size == 0 && is_marked(),
        _ => false,
    }
}

fn compare(
    walk: &mut Walk<'_>,
    before: &Node<'_>,
    after: &Node<'_>,
) -> Result<Vec<Difference>, Stop> {
    let (old, new) = (&before.inode, &after.inode);
    if old.kind != new.kind {
        return Ok(vec![Difference::Type]);
    }
    let same_attributes = attributes(before).and_then(|old| Ok(old == attributes(after)?));
    let mut differences = Vec::new();
    for (difference, is_same) in [
        (Difference::Content, same_content(before, after)),
        (Difference::Mode, Ok(old.mode == new.mode)),
        (Difference::Owner, Ok((old.uid, old.gid) == (new.uid, new.gid))),
        (Difference::Attributes, same_attributes),
    ] {
        // What cannot be read is not what it was.
        if !is_same.or_else(|error| walk.damage(describe(&error)).map(|()| false))? {
            differences.push(difference);
        }
    }
    Ok(differences)
}

fn attributes(node: &Node<'_>) -> Result<Vec<crate::ext4::Xattr>, Error> {
    let mut attributes = node.disk.xattrs(&node.inode)?;
    attributes.retain(|attribute| !attribute.name.starts_with(OVERLAY_PREFIX));
    Ok(attributes)
}

fn same_content(before: &Node<'_>, after: &Node<'_>) -> Result<bool, Error> {
    let (old, new) = (&before.inode, &after.inode);
    match old.kind {
        Kind::Regular => Ok(old.size == new.size && same_bytes(before, after)?),
        Kind::Symlink => Ok(before.disk.link_target(old)? == after.disk.link_target(new)?),
        _ => Ok(old.rdev == new.rdev),
    }
}

/// Where both have a hole, nothing is read.
fn same_bytes(one: &Node<'_>, other: &Node<'_>) -> Result<bool, Error> {
    let mut ranges = one.disk.data_ranges(&one.inode)?;
    ranges.extend(other.disk.data_ranges(&other.inode)?);
    ranges.sort_by_key(|range| range.start);
    let (mut ones, mut others) = (vec![0; CHUNK_BYTES], vec![0; CHUNK_BYTES]);
    let mut compared = 0;
    for range in ranges {
        for offset in (range.start.max(compared)..range.end).step_by(CHUNK_BYTES) {
            let count = one.disk.read_at(&one.inode, offset, &mut ones)?;
            other.disk.read_at(&other.inode, offset, &mut others)?;
            if ones[..count] != others[..count] {
                return Ok(false);
            }
            compared = offset + count as u64;
        }
    }
    Ok(true)
}
