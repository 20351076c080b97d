//! Kernels and modules that have the structure of real ones, and no code.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use fs_err as fs;

use crate::compression::Compression;

pub const RELEASE: &str = "9.8.7-test";
pub const DRIVERS: &str =
    "virtio-mmio\0virtio_console\0virtio_blk\0virtio_rng\0virtio_net\0overlayfs: EXT4-fs";
pub const PVH_NOTE: u32 = 18;
const ELF_HEADER: usize = 64;

pub fn compress(compression: Compression, plain: &[u8]) -> Vec<u8> {
    match compression {
        Compression::Gzip => {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
            encoder.write_all(plain).unwrap();
            encoder.finish().unwrap()
        }
        Compression::Xz => {
            let options = lzma_rust2::XzOptions::with_preset(0);
            let mut encoder = lzma_rust2::XzWriter::new(Vec::new(), options).unwrap();
            encoder.write_all(plain).unwrap();
            encoder.finish().unwrap()
        }
        Compression::Zstd => zstd::encode_all(plain, 1).unwrap(),
    }
}

/// `size` bytes that are zero but for these `(offset, width, value)` fields.
fn structure(size: usize, fields: &[(usize, usize, usize)]) -> Vec<u8> {
    let mut bytes = vec![0; size];
    for &(offset, width, value) in fields {
        bytes[offset..offset + width].copy_from_slice(&value.to_le_bytes()[..width]);
    }
    bytes
}

fn elf_header(tables: &[(usize, usize, usize)]) -> Vec<u8> {
    let mut header = structure(ELF_HEADER, &[&[(18, 2, 62), (20, 4, 1)], tables].concat());
    header[..7].copy_from_slice(b"\x7fELF\x02\x01\x01");
    header
}

/// An ELF kernel with one Xen note, that holds `text`.
pub fn vmlinux(note: u32, text: &str) -> Vec<u8> {
    [
        elf_header(&[(32, 8, ELF_HEADER), (54, 2, 56), (56, 2, 1)]),
        structure(56, &[(0, 4, 4), (8, 8, ELF_HEADER + 56), (32, 8, 20), (48, 8, 4)]),
        structure(12, &[(0, 4, 4), (4, 4, 4), (8, 4, note as usize)]),
        format!("Xen\0\0\0\0\0Linux version %s (%s)\0Linux version {RELEASE} (x)\0{text}").into(),
    ]
    .concat()
}

pub fn bzimage(payload: &[u8]) -> Vec<u8> {
    let fields = [(0x1f1, 1, 1), (0x20e, 2, 0x100), (0x236, 2, 1), (0x24c, 4, payload.len() + 4)];
    let mut setup = structure(1024, &fields);
    setup[0x202..0x206].copy_from_slice(b"HdrS");
    setup[0x300..=0x300 + RELEASE.len()].copy_from_slice(format!("{RELEASE} ").as_bytes());
    [&setup, payload, b"size"].concat()
}

/// A bzImage that needs no modules.
pub fn monolith(text: &str) -> Vec<u8> {
    bzimage(&compress(Compression::Gzip, &vmlinux(PVH_NOTE, &format!("{DRIVERS}{text}"))))
}

pub fn module(info: &str) -> Vec<u8> {
    let names = "\0.modinfo\0";
    let data = ELF_HEADER + 3 * 64;
    [
        elf_header(&[(40, 8, ELF_HEADER), (58, 2, 64), (60, 2, 3), (62, 2, 1)]),
        structure(64, &[]),
        structure(64, &[(4, 4, 3), (24, 8, data), (32, 8, names.len())]),
        structure(64, &[(0, 4, 1), (4, 4, 1), (24, 8, data + names.len()), (32, 8, info.len())]),
        format!("{names}{info}").into(),
    ]
    .concat()
}

pub fn write(path: PathBuf, content: impl AsRef<[u8]>) -> PathBuf {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, content).unwrap();
    path
}

/// Lays out an unpacked package under `root`. Returns its image and its folder of modules.
pub fn package_tree(root: &Path, lib: &str) -> (PathBuf, PathBuf) {
    let folder = root.join(lib).join("modules").join(RELEASE);
    write(folder.join("modules.builtin"), "kernel/virtio_console.ko\nkernel/virtio-ring.ko\n");
    for (file, compression, info) in [
        ("virtio_mmio.ko.xz", Some(Compression::Xz), "depends=virtio,virtio_ring\0"),
        ("virtio.ko.zst", Some(Compression::Zstd), "depends=\0"),
        ("virtio_blk.ko.gz", Some(Compression::Gzip), "depends=virtio\0"),
        ("virtio-rng.ko", None, "depends=rng-core\0"),
        ("rng-core.ko", None, ""),
        ("virtio_net.ko", None, "depends=net_failover\0"),
        ("net_failover.ko", None, "depends=failover\0"),
        ("failover.ko", None, ""),
        ("tcp_diag.ko", None, ""),
        ("overlay.ko", None, "softdep=pre: absent post: unwanted\0"),
        ("ext4.ko", None, "softdep=pre: crc32c\0depends=jbd2\0"),
        ("jbd2.ko", None, ""),
        ("crc32c_generic.ko", None, ""),
        ("unwanted.ko", None, ""),
    ] {
        let plain = module(info);
        let content = compression.map_or(plain.clone(), |format| compress(format, &plain));
        write(folder.join("kernel").join(file), content);
    }
    let image = bzimage(&compress(Compression::Zstd, &vmlinux(PVH_NOTE, "")));
    (write(root.join(format!("boot/vmlinuz-{RELEASE}")), image), folder.join("kernel"))
}

pub fn deb(tree: &Path) -> PathBuf {
    let control = "Package: k\nVersion: 1\nArchitecture: amd64\nMaintainer: k\nDescription: k\n";
    write(tree.join("DEBIAN/control"), control);
    let deb = tree.with_extension("deb");
    let mut dpkg = Command::new("dpkg-deb");
    let built = dpkg.args(["--nocheck", "--build"]).arg(tree).arg(&deb).output().unwrap();
    assert!(built.status.success(), "{built:?}");
    deb
}

/// The name, mode and content of each entry of a `newc` archive.
pub fn read_cpio(mut archive: &[u8]) -> Vec<(String, usize, Vec<u8>)> {
    let mut entries = Vec::new();
    while !archive.is_empty() {
        let header = str::from_utf8(&archive[..110]).unwrap();
        let field = |n: usize| usize::from_str_radix(&header[6 + 8 * n..][..8], 16).unwrap();
        let name = str::from_utf8(&archive[110..][..field(11) - 1]).unwrap().to_owned();
        let data = &archive[(110 + field(11)).next_multiple_of(4)..];
        entries.push((name, field(1), data[..field(6)].to_vec()));
        archive = &data[field(6).next_multiple_of(4)..];
    }
    entries
}
