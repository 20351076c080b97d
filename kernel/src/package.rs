//! From a file that someone offers as a kernel to the parts that a guest boots.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Command;

use fs_err as fs;
use microagent_cache::{Digest, Progress};
use walkdir::WalkDir;

use crate::image::Image;
use crate::modules::{self, Module};
use crate::{Error, MAX_FILE_BYTES, tool};

const DEB_MAGIC: &[u8] = b"!<arch>\ndebian-binary";
/// A block, which is what a folder takes.
const NAME_BYTES: u64 = 4096;

#[derive(Debug)]
pub struct Parts {
    pub image: Image,
    pub modules: Vec<Module>,
}

impl Parts {
    /// Reads an image or a `.deb`. Nothing is parsed unless the file has the `expected` digest.
    pub fn from_file(
        path: &Path,
        expected: Option<Digest>,
        scratch: &Path,
        progress: &dyn Progress,
    ) -> Result<Self, Error> {
        let path = &locate(path)?;
        let bytes = read(path)?;
        if let Some(expected) = expected {
            let actual = Digest::of(&bytes);
            if actual != expected {
                return Err(Error::DigestMismatch { expected, actual });
            }
        }
        if bytes.starts_with(DEB_MAGIC) {
            let path = unpack(std::slice::from_ref(path), scratch, progress)?;
            Self::from_image(read(&path)?, &path, progress)
        } else {
            Self::from_image(bytes, path, progress)
        }
    }

    fn from_image(bytes: Vec<u8>, path: &Path, progress: &dyn Progress) -> Result<Self, Error> {
        progress.begin("Extracting the kernel", None);
        let image = Image::parse(bytes)?;
        Ok(Self { modules: modules::needed(&image, path)?, image })
    }
}

/// Unpacks the packages of one kernel into one tree, and returns the path of its image.
pub fn unpack(debs: &[PathBuf], scratch: &Path, progress: &dyn Progress) -> Result<PathBuf, Error> {
    progress.begin("Unpacking the kernel's package", None);
    let tree = scratch.join("tree");
    fs::create_dir(&tree)?;
    for deb in debs {
        let mut dpkg = Command::new("dpkg-deb");
        dpkg.args(["--fsys-tarfile", "--"]).arg(deb);
        tool::stream(&mut dpkg, Error::BadPackage, |tar| extract(tar, &tree))?;
    }
    let mut images = Vec::new();
    for entry in WalkDir::new(&tree) {
        let entry = entry.map_err(io::Error::from)?;
        let name = entry.file_name().to_string_lossy();
        if entry.file_type().is_file() && name.starts_with("vmlinuz") {
            images.push(entry.into_path());
        }
    }
    let [image] = images.try_into().map_err(|all: Vec<_>| Error::ImageCount(all.len()))?;
    Ok(image)
}

/// `dpkg-deb --extract` would let a small package fill the disk.
fn extract(tar: impl Read, tree: &Path) -> Result<(), Error> {
    let failed = |source| Error::Decompress { what: "the kernel's package".into(), source };
    let mut archive = tar::Archive::new(tar.take(MAX_FILE_BYTES + 1));
    let (mut bytes, mut previous) = (0_u64, PathBuf::new());
    for entry in archive.entries()? {
        let mut entry = entry.map_err(failed)?;
        // Each name takes room too, and an entry brings the folders above it.
        let path = entry.path().map_err(failed)?.into_owned();
        let shared = path.iter().zip(&previous).take_while(|(ours, its)| ours == its).count();
        let names = path.iter().skip(shared).count() as u64;
        bytes = bytes.saturating_add(entry.size()).saturating_add(names * NAME_BYTES);
        previous = path;
        if bytes > MAX_FILE_BYTES {
            return Err(Error::PackageTooLarge);
        }
        entry.unpack_in(tree).map_err(failed)?;
    }
    // Its writer fails if the padding is left unread.
    let mut rest = archive.into_inner();
    io::copy(&mut rest, &mut io::sink())?;
    if rest.limit() == 0 { Err(Error::PackageTooLarge) } else { Ok(()) }
}

/// Follows links, as modules are looked for beside the image itself.
pub fn locate(path: &Path) -> Result<PathBuf, Error> {
    fs::canonicalize(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Error::NoSuchFile(path.to_owned()),
        _ => error.into(),
    })
}

pub fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(Error::NotAFile(path.to_owned()));
    }
    if metadata.len() > MAX_FILE_BYTES {
        return Err(Error::TooLarge);
    }
    Ok(fs::read(path)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_that_cannot_be_unpacked_keeps_its_causes() {
        let mut tar = tar::Builder::new(Vec::new());
        for path in ["file", "file/below"] {
            let mut header = tar::Header::new_gnu();
            header.set_size(0);
            tar.append_data(&mut header, path, io::empty()).unwrap();
        }
        let tree = tempfile::tempdir().unwrap();
        let error = extract(&tar.into_inner().unwrap()[..], tree.path()).unwrap_err();
        assert_eq!(error.to_string(), "cannot unpack the kernel's package");
        let mut cause: &dyn std::error::Error = &error;
        while let Some(deeper) = cause.source() {
            cause = deeper;
        }
        assert!(cause.to_string().contains("Not a directory"), "{error:?}");
    }
}
