//! What the tests share.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::Command;

use microagent_forensics::ext4::{Error, FileSystem, Inode, InodeNumber, Kind};
use tempfile::TempDir;

pub const BLOCK: u64 = 4096;

/// A disk in a temporary folder, in which e2fsprogs run.
pub struct Disk(TempDir);

impl Disk {
    pub fn unformatted() -> Self {
        let disk = Self(tempfile::tempdir().unwrap());
        fs::create_dir(disk.beside("tree")).unwrap();
        disk
    }

    /// An empty disk such as a workspace gets.
    pub fn writable() -> Self {
        let disk = Self::unformatted();
        microagent_image::create_writable_disk(&disk.path(), 16).unwrap();
        disk
    }

    /// Makes a file system of what the folder `tree` holds. Later options override earlier ones.
    pub fn format(self, options: &str) -> Self {
        self.run("mke2fs", &format!("-q -t ext4 -b 4096 -I 256 -d tree {options} disk 16M"));
        self
    }

    pub fn copy(&self) -> Self {
        let copy = Self::unformatted();
        fs::copy(self.path(), copy.path()).unwrap();
        copy
    }

    pub fn path(&self) -> PathBuf {
        self.beside("disk")
    }

    pub fn beside(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn put(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.beside(name), contents).unwrap();
    }

    /// An ordinary user's `PATH` may lack the program. `e2fsck` exits 1 if it changed something.
    pub fn run(&self, program: &str, arguments: &str) -> (String, String) {
        let output = Command::new(format!("/sbin/{program}"))
            .args(arguments.split_whitespace())
            .current_dir(&self.0)
            .output()
            .expect("the e2fsprogs package is installed");
        let [out, err] = [output.stdout, output.stderr].map(|b| String::from_utf8_lossy(&b).into());
        let changed = program == "e2fsck" && output.status.code() == Some(1);
        assert!(output.status.success() || changed, "{program}: {out}{err}");
        (out, err)
    }

    /// Runs requests that `;` separates.
    pub fn debugfs(&self, requests: &str) -> String {
        self.put("requests", requests.replace(';', "\n"));
        let (out, err) = self.run("debugfs", "-w -f requests disk");
        // It exits 0 whatever happens, and always prints its version.
        assert_eq!(err.lines().count(), 1, "{requests}: {err}");
        out
    }

    /// The disk's block that holds a file's block `index`.
    pub fn block_of(&self, path: &str, index: u64) -> u64 {
        let answer = self.debugfs(&format!("bmap {path} {index}"));
        answer.lines().last().unwrap().parse().unwrap()
    }

    pub fn peek(&self, offset: u64, count: u64) -> Vec<u8> {
        let mut bytes = vec![0; count.try_into().unwrap()];
        File::open(self.path()).unwrap().read_exact_at(&mut bytes, offset).unwrap();
        bytes
    }

    pub fn patch(&self, offset: u64, bytes: &[u8]) {
        File::options().write(true).open(self.path()).unwrap().write_all_at(bytes, offset).unwrap();
    }

    pub fn put_words(&self, block: u32, words: &[u32]) {
        let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        self.patch(u64::from(block) * BLOCK, &bytes);
    }

    /// Replaces what leads to the blocks of `path`, and its size.
    pub fn set_map(&self, path: &str, root: &[u32], size: u64) {
        let fields =
            (0..12).map(|index| index.to_string()).chain(["IND", "DIND", "TIND"].map(Into::into));
        let words =
            fields.zip(root).map(|(field, word)| format!("sif {path} block[{field}] {word};"));
        self.debugfs(&format!("{}sif {path} size {size}", words.collect::<String>()));
    }

    pub fn try_open(&self) -> Result<FileSystem, Error> {
        FileSystem::open(File::open(self.path()).unwrap())
    }

    pub fn open(&self) -> FileSystem {
        self.try_open().unwrap()
    }
}

/// Of an extent tree. An entry is `[file block, length, disk block]` in a leaf, and otherwise
/// `[file block, child, 0]`.
pub fn node(depth: u32, entries: &[[u32; 3]]) -> Vec<u32> {
    let count = u32::try_from(entries.len()).unwrap();
    [&[count << 16 | 0xf30a, depth << 16 | count, 0], entries.as_flattened()].concat()
}

/// Bytes in which no two blocks are alike.
pub fn noise(count: u64) -> Vec<u8> {
    let mut bytes = vec![0; count.try_into().unwrap()];
    fastrand::Rng::with_seed(count).fill(&mut bytes);
    bytes
}

pub fn find(system: &FileSystem, path: &str) -> Inode {
    path.split('/').fold(system.root().unwrap(), |folder, name| {
        let entries = system.entries(&folder).unwrap().entries;
        let entry = entries.iter().find(|entry| entry.name == name.as_bytes());
        system.inode(entry.unwrap_or_else(|| panic!("no {path}")).inode).unwrap()
    })
}

pub fn names(system: &FileSystem, folder: &Inode) -> Vec<String> {
    let entries = system.entries(folder).unwrap().entries;
    entries.iter().map(|entry| entry.name.escape_ascii().to_string()).collect()
}

/// Reads in pieces that do not line up with blocks.
pub fn contents(system: &FileSystem, path: &str) -> Vec<u8> {
    let (file, mut piece, mut all) = (find(system, path), [1; 10_007], Vec::new());
    while let count @ 1.. = system.read_at(&file, all.len() as u64, &mut piece).unwrap() {
        all.extend(&piece[..count]);
    }
    all
}

#[track_caller]
pub fn assert_fails<T: Debug>(result: Result<T, Error>, cause: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(cause), "no {cause:?} in {message:?}");
}

/// All that can be learnt of one inode. Of each stretch of data, only the start is read.
#[derive(Debug, Default, PartialEq)]
pub struct Findings {
    pub inode: Option<Inode>,
    pub bytes: Vec<Vec<u8>>,
    pub errors: Vec<String>,
}

/// Tries every call on everything that can be reached, and checks what each promises.
pub fn survey(system: &FileSystem) -> BTreeMap<InodeNumber, Findings> {
    let (mut all, mut due) = (BTreeMap::new(), BTreeSet::from([InodeNumber::ROOT]));
    while let Some(number) = due.pop_first() {
        all.entry(number).or_insert_with(|| {
            let mut findings = Findings::default();
            let outcome = findings.gather(system, number, &mut due);
            findings.errors.extend(outcome.err().map(|error| error.to_string()));
            findings
        });
    }
    all
}

impl Findings {
    fn gather(
        &mut self,
        system: &FileSystem,
        number: InodeNumber,
        due: &mut BTreeSet<InodeNumber>,
    ) -> Result<(), Error> {
        let inode = system.inode(number)?;
        self.inode = Some(inode.clone());
        match system.xattrs(&inode) {
            Ok(all) => self.bytes.extend(all.into_iter().flat_map(|x| [x.name, x.value])),
            Err(error) => self.errors.push(error.to_string()),
        }
        match inode.kind {
            Kind::Directory => {
                let listing = system.entries(&inode)?;
                due.extend(listing.entries.iter().map(|entry| entry.inode));
                self.bytes.extend(listing.entries.into_iter().map(|entry| entry.name));
                return listing.damage.map_or(Ok(()), Err);
            }
            Kind::Symlink => self.bytes.push(system.link_target(&inode)?),
            Kind::Regular => {
                let ranges = system.data_ranges(&inode)?;
                assert!(ranges.is_sorted_by(|first, second| first.end < second.start));
                for range in ranges {
                    assert!(!range.is_empty() && range.end <= inode.size);
                    let mut start = vec![0; (range.end - range.start).min(1 << 16) as usize];
                    assert_eq!(system.read_at(&inode, range.start, &mut start)?, start.len());
                    self.bytes.push(start);
                }
            }
            _ => {}
        }
        Ok(())
    }
}
