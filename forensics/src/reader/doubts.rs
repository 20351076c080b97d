//! Signs that an answer may lack some of what the guest did, whichever path was asked for.

use microagent_journal::describe;

use super::overlay::UPPER;
use crate::GuestBytes;
use crate::ext4::{FileSystem, Listing};

const WORK: &[u8] = b"work";
const LOST_AND_FOUND: &[u8] = b"lost+found";
/// All that a workspace's disk has at its top, unless its guest went around the overlay.
const TOP_NAMES: [&[u8]; 3] = [UPPER, WORK, LOST_AND_FOUND];

pub fn about_journal(disk: &FileSystem) -> Option<String> {
    let error = disk.replay().damage.as_ref()?;
    Some(format!("the newest changes may be missing: {}", describe(error)))
}

/// Signs that the guest went around the overlay on a workspace's disk.
pub fn about_layout(disk: &FileSystem) -> Vec<String> {
    // A top that cannot be read at all leaves no answer to doubt.
    let Listing { entries: top, damage } =
        disk.root().and_then(|top| disk.entries(&top)).unwrap_or_default();
    let mut doubts = Vec::from_iter(damage.map(|error| describe(&error)));
    let find = |name: &[u8]| top.iter().find(|entry| entry.name == name);
    let stray = top.iter().find(|entry| !TOP_NAMES.contains(&&entry.name[..]));
    let twin = top.windows(2).find(|pair| pair[0].name == pair[1].name).map(|pair| &pair[1]);
    doubts.extend(stray.or(twin).map(|entry| outside(&entry.name)));
    // Init makes `upper` first.
    if find(WORK).is_some() && find(UPPER).is_none() {
        doubts.push("the disk was booted, but `upper`, with all its changes, is gone".into());
    }
    // The kernel keeps its scratch files in `work/work`.
    for (name, expected) in [(LOST_AND_FOUND, None), (WORK, Some(WORK))] {
        let Some(folder) = find(name) else { continue };
        match disk.inode(folder.inode).and_then(|it| disk.entries(&it)) {
            Ok(Listing { entries, damage }) => {
                let stray = entries.iter().find(|entry| Some(&entry.name[..]) != expected);
                doubts.extend(stray.map(|it| outside(&[name, b"/", &it.name].concat())));
                doubts.extend(damage.map(|error| describe(&error)));
            }
            Err(error) => {
                let (name, why) = (GuestBytes::from(name), describe(&error));
                doubts.push(format!("the disk's `{name}` cannot be read: {why}"));
            }
        }
    }
    doubts
}

fn outside(name: &[u8]) -> String {
    let name = GuestBytes::from(name);
    format!("the disk holds `{name}` outside the guest's root, where only debugfs looks")
}
