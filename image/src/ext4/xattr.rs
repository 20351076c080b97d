//! Extended attributes. They go in the inode if all fit there, and otherwise in one block, from
//! which the largest values move to inodes of their own until the rest fit.

use std::borrow::Cow;

use crc::{CRC_32_ISCSI, Crc};

use super::inode::{Inode, XATTR_BYTES};
use super::volume::Volume;
use super::{BLOCK, Fields, narrow};
use crate::tree::Xattr;
use crate::{Error, Limit};

const MAGIC: u32 = 0xea02_0000;
const INLINE_HEADER_BYTES: usize = 4;
const BLOCK_HEADER_BYTES: usize = 32;
const TERMINATOR_BYTES: usize = 4;

const NAMESPACES: [(&[u8], u8); 3] = [(b"user.", 1), (b"trusted.", 4), (b"security.", 6)];
const ACLS: [(&[u8], u8); 2] = [(b"system.posix_acl_access", 2), (b"system.posix_acl_default", 3)];
/// The disk is a lower layer of overlayfs, which would take these as instructions.
const OVERLAY_PREFIX: &[u8] = b"trusted.overlay.";

static CRC32C: Crc<u32> = Crc::<u32>::new(&CRC_32_ISCSI);

struct Attribute<'a> {
    namespace: u8,
    name: &'a [u8],
    value: Cow<'a, [u8]>,
    holder: Option<Holder>,
}

/// The inode that a value has moved to.
struct Holder {
    inode: u32,
    hash: u32,
}

pub fn write(volume: &mut Volume, inode: &mut Inode, xattrs: &[Xattr]) -> Result<(), Error> {
    let mut attributes = Vec::new();
    for Xattr { name, value } in xattrs {
        attributes.extend(Attribute::new(name, value)?);
    }
    if attributes.is_empty() {
        return Ok(());
    }
    Limit::XattrTableBytes.check(attributes.iter().map(Attribute::entry_bytes).sum::<usize>())?;
    attributes.sort_by_key(|attribute| (attribute.namespace, attribute.name.len(), attribute.name));

    if INLINE_HEADER_BYTES + table_bytes(&attributes) <= XATTR_BYTES {
        let mut area = [0; XATTR_BYTES];
        area.put_u32(0, MAGIC);
        put_table(&mut area[INLINE_HEADER_BYTES..], 0, &attributes);
        inode.set_inline_xattrs(&area);
        return Ok(());
    }
    while BLOCK_HEADER_BYTES + table_bytes(&attributes) > BLOCK
        && let Some(largest) = attributes.iter_mut().max_by_key(|a| a.local_value_bytes())
    {
        largest.move_out(volume)?;
        inode.add_blocks(narrow(largest.value.len().div_ceil(BLOCK)));
    }
    let mut block = [0; BLOCK];
    block.put_u32(0, MAGIC);
    block.put_u32(4, 1); // h_refcount
    block.put_u32(8, 1); // h_blocks
    put_table(&mut block, BLOCK_HEADER_BYTES, &attributes);
    inode.set_xattr_block(volume.append(&block)?);
    Ok(())
}

impl<'a> Attribute<'a> {
    /// `None` for an attribute that is left out, such as one that only another system could hold.
    fn new(name: &'a [u8], value: &'a [u8]) -> Result<Option<Self>, Error> {
        if name.starts_with(OVERLAY_PREFIX) {
            return Ok(None);
        }
        if let Some(&(_, namespace)) = ACLS.iter().find(|(acl, _)| *acl == name) {
            let value = stored_acl(value).ok_or(Error::Acl)?.into();
            return Ok(Some(Self { namespace, name: b"", value, holder: None }));
        }
        Ok(NAMESPACES.iter().find_map(|&(prefix, namespace)| {
            let name = name.strip_prefix(prefix).filter(|name| !name.is_empty())?;
            Some(Self { namespace, name, value: value.into(), holder: None })
        }))
    }

    fn entry_bytes(&self) -> usize {
        16 + self.name.len().next_multiple_of(4)
    }

    fn local_value_bytes(&self) -> usize {
        if self.holder.is_some() { 0 } else { self.value.len().next_multiple_of(4) }
    }

    fn move_out(&mut self, volume: &mut Volume) -> Result<(), Error> {
        let mut checksum = CRC32C.digest();
        checksum.update(&volume.uuid);
        checksum.update(&self.value);
        // ext4 leaves out the checksum's closing inversion.
        let holder = Holder { inode: volume.allocate_inode(), hash: !checksum.finalize() };
        let mut inode = Inode::for_xattr_value(holder.hash);
        inode.set_data(volume, &self.value)?;
        volume.set_inode(holder.inode, inode);
        self.holder = Some(holder);
        Ok(())
    }

    fn hash(&self, padded_value: &[u8]) -> u32 {
        let of_name = self.name.iter().fold(0, |hash: u32, &b| hash.rotate_left(5) ^ u32::from(b));
        let words = padded_value.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
        let words = words.chain(self.holder.as_ref().map(|holder| holder.hash));
        words.fold(of_name, |hash, word| hash.rotate_left(16) ^ word)
    }
}

fn table_bytes(attributes: &[Attribute]) -> usize {
    let each = attributes.iter().map(|a| a.entry_bytes() + a.local_value_bytes());
    each.sum::<usize>() + TERMINATOR_BYTES
}

/// Entries grow up from `offset`, and values down from the end of `area`.
fn put_table(area: &mut [u8], mut offset: usize, attributes: &[Attribute]) {
    let mut values = area.len();
    for attribute in attributes {
        let local_bytes = attribute.local_value_bytes();
        values -= local_bytes;
        if let Some(holder) = &attribute.holder {
            area.put_u32(offset + 4, holder.inode); // e_value_inum
        } else if local_bytes > 0 {
            area.put_u16(offset + 2, narrow(values)); // e_value_offs
            area.put(values, &attribute.value);
        }
        let hash = attribute.hash(&area[values..][..local_bytes]);
        area.put(offset, &[narrow(attribute.name.len()), attribute.namespace]);
        area.put_u32(offset + 8, narrow(attribute.value.len())); // e_value_size
        area.put_u32(offset + 12, hash); // e_hash
        area.put(offset + 16, attribute.name);
        offset += attribute.entry_bytes();
    }
}

/// Converts an access control list from the form that `getxattr` gives to the one that ext4 keeps,
/// in which only the entries for a named user or group have an ID.
fn stored_acl(value: &[u8]) -> Option<Vec<u8>> {
    let (entries, []) = value.strip_prefix(&2_u32.to_le_bytes())?.as_chunks::<8>() else {
        return None;
    };
    let mut stored = 1_u32.to_le_bytes().to_vec();
    for entry in entries {
        match u16::from_le_bytes([entry[0], entry[1]]) {
            0x02 | 0x08 => stored.extend(entry),
            0x01 | 0x04 | 0x10 | 0x20 => stored.extend(&entry[..4]),
            _ => return None,
        }
    }
    Some(stored)
}
