mod fixtures;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;

use fs_err as fs;
use microagent_cache::{Digest, Progress, Silent};
use tempfile::TempDir;

use self::fixtures::*;
use crate::compression::Compression;
use crate::{Error, ErrorKind, Kernel, KernelStore, Source};

struct Host {
    root: TempDir,
    store: KernelStore,
}

impl Host {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        Self { store: KernelStore::new(root.path().join("store")), root }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn import(&self, image: &[u8]) -> Result<Kernel, Error> {
        let path = self.path(&Digest::of(image).hex());
        self.store.import(&write(path, image), &Silent)
    }

    fn install(&self, image: &[u8]) -> Result<Kernel, Error> {
        self.store.install(Source::File(write(self.path("chosen"), image)), None, &Silent)
    }

    fn entries(&self) -> usize {
        fs::read_dir(self.path("store")).unwrap().count()
    }
}

#[derive(Default)]
struct Steps(AtomicU32);

impl Progress for Steps {
    fn begin(&self, _step: &str, _total_bytes: Option<u64>) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    fn advance(&self, _bytes: u64) {}
}

/// Answers one request on loopback.
fn serve(status: &'static str, body: Vec<u8>) -> Source {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/kernel", listener.local_addr().unwrap());
    thread::spawn(move || {
        let (mut client, _) = listener.accept().unwrap();
        BufReader::new(&client).lines().find(|line| line.as_ref().unwrap().is_empty());
        let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n", body.len());
        client.write_all(&[head.as_bytes(), &body].concat()).unwrap();
    });
    Source::Url(url)
}

#[test]
fn the_elf_is_extracted_from_each_kind_of_payload() {
    let elf = vmlinux(PVH_NOTE, DRIVERS);
    for compression in [Compression::Gzip, Compression::Xz, Compression::Zstd] {
        let (host, image) = (Host::new(), bzimage(&compress(compression, &elf)));
        let kernel = host.import(&image).unwrap();
        assert_eq!((kernel.release.as_str(), kernel.digest), (RELEASE, Digest::of(&image)));
        assert_eq!(fs::read(kernel.image()).unwrap(), image);
        assert_eq!(fs::read(kernel.template_image()).unwrap(), elf);
    }
}

#[test]
fn a_payload_may_ask_for_a_dictionary_of_128_mib_and_no_more() {
    // Each format codes the size in one byte. That of xz is in the block's header, under a checksum.
    let elf = vmlinux(PVH_NOTE, DRIVERS);
    let xz = |size| {
        let mut packed = compress(Compression::Xz, &elf);
        packed[16] = size;
        let mut checksum = flate2::Crc::new();
        checksum.update(&packed[12..20]);
        packed[20..24].copy_from_slice(&checksum.sum().to_le_bytes());
        packed
    };
    let zstd = |size| {
        let raw_block = (elf.len() << 3 | 1).to_le_bytes();
        [&b"\x28\xb5\x2f\xfd\0"[..], &[size], &raw_block[..3], &elf].concat()
    };
    let host = Host::new();
    for (at_limit, next_larger) in [(xz(30), xz(31)), (zstd(0x88), zstd(0x89))] {
        let kernel = host.import(&bzimage(&at_limit)).unwrap();
        assert_eq!(fs::read(kernel.template_image()).unwrap(), elf);
        let error = host.import(&bzimage(&next_larger)).unwrap_err();
        let Error::Decompress { source, .. } = error else { panic!("{error}") };
        assert!(source.to_string().contains("memory"), "{source}");
    }
}

#[test]
fn a_bare_elf_and_a_bzimage_without_pvh_boot_as_shipped() {
    let without_pvh = bzimage(&compress(Compression::Gzip, &vmlinux(1, DRIVERS)));
    for image in [vmlinux(PVH_NOTE, DRIVERS), without_pvh] {
        let kernel = Host::new().import(&image).unwrap();
        assert_eq!(kernel.release, RELEASE);
        assert_eq!(kernel.template_image(), kernel.image());
    }
}

#[test]
fn unusable_files_are_named_and_leave_nothing() {
    let host = Host::new();
    let mut arm = vmlinux(PVH_NOTE, DRIVERS);
    arm[18] = 183;
    assert!(matches!(host.import(&arm), Err(Error::WrongArchitecture)));
    assert!(matches!(host.import(b"text"), Err(Error::NotAKernel)));
    assert!(matches!(host.import(&vmlinux(1, DRIVERS)), Err(Error::NoPvhEntry)));
    assert!(matches!(host.import(&monolith("")[..1030]), Err(Error::Truncated)));
    for compression in [Compression::Gzip, Compression::Xz, Compression::Zstd] {
        let cut = bzimage(&compress(compression, &vmlinux(PVH_NOTE, DRIVERS))[..60]);
        assert!(matches!(host.import(&cut), Err(Error::Decompress { .. })), "{compression:?}");
    }
    assert!(matches!(host.import(&vmlinux(PVH_NOTE, "")), Err(Error::MissingModule { .. })));
    assert!(matches!(host.import(b"!<arch>\ndebian-binary"), Err(Error::BadPackage(_))));
    assert!(matches!(host.store.import(host.root.path(), &Silent), Err(Error::NotAFile(_))));
    let absent = host.store.import(&host.path("absent"), &Silent).unwrap_err();
    assert_eq!(absent.kind(), ErrorKind::NotFound);
    assert_eq!(host.entries(), 0);
}

#[test]
fn no_cut_or_changed_byte_panics_the_parser() {
    for image in [monolith(""), vmlinux(PVH_NOTE, DRIVERS)] {
        let mut refused = 0;
        for place in 0..image.len() {
            let mut changed = image.clone();
            changed[place] ^= 0xff;
            for bytes in [changed, image[..place].to_vec()] {
                refused += usize::from(crate::image::Image::parse(bytes).is_err());
            }
        }
        assert!(refused > image.len() / 2);
    }
}

#[test]
fn the_initramfs_holds_plain_modules_with_dependencies_first() {
    for lib in ["lib", "usr/lib"] {
        let host = Host::new();
        let (image, _) = package_tree(&host.path("tree"), lib);
        let mut archive = Vec::new();
        host.store.import(&image, &Silent).unwrap().write_initramfs(b"x", &mut archive).unwrap();
        let entries = read_cpio(&archive);
        let names: Vec<_> = entries.iter().map(|entry| entry.0.as_str()).collect();
        let expected = "init dev dev/console modules modules/00-virtio.ko \
            modules/01-virtio_mmio.ko modules/02-virtio_blk.ko modules/03-rng_core.ko \
            modules/04-virtio_rng.ko modules/05-failover.ko modules/06-net_failover.ko \
            modules/07-virtio_net.ko modules/08-overlay.ko modules/09-crc32c_generic.ko \
            modules/10-jbd2.ko modules/11-ext4.ko modules/12-tcp_diag.ko TRAILER!!!";
        assert_eq!(names.join(" "), expected);
        assert_eq!((entries[0].1, &entries[0].2[..]), (0o100_755, &b"x"[..]));
        assert_eq!(entries[2].1, 0o020_600);
        assert_eq!(entries[4].2, module("depends=\0"));
    }
}

#[test]
fn a_missing_dependency_and_a_cycle_are_named() {
    let host = Host::new();
    let (image, modules) = package_tree(&host.path("tree"), "lib");
    fs::remove_file(modules.join("jbd2.ko")).unwrap();
    let missing = host.store.import(&image, &Silent);
    assert!(matches!(missing, Err(Error::MissingModule { module, .. }) if module == "jbd2"));
    write(modules.join("jbd2.ko"), module("depends=ext4\0"));
    assert!(matches!(host.store.import(&image, &Silent), Err(Error::ModuleCycle(_))));
}

#[test]
fn modules_are_bounded_in_number_and_in_size() {
    let host = Host::new();
    let (image, modules) = package_tree(&host.path("tree"), "lib");
    for number in 0..1000 {
        write(modules.join(format!("m{number}.ko")), module(&format!("depends=m{}\0", number + 1)));
    }
    write(modules.join("jbd2.ko"), module("depends=m0\0"));
    assert!(matches!(host.store.import(&image, &Silent), Err(Error::TooManyModules)));
    for number in 0..10 {
        let file = fs::OpenOptions::new().write(true).open(modules.join(format!("m{number}.ko")));
        file.unwrap().set_len(100 << 20).unwrap();
    }
    assert!(matches!(host.store.import(&image, &Silent), Err(Error::ModulesTooLarge)));
}

#[test]
fn the_fingerprint_follows_the_content_and_not_the_packaging() {
    let host = Host::new();
    let (image, modules) = package_tree(&host.path("tree"), "lib");
    let packaged = host.store.import(&deb(&host.path("tree")), &Silent).unwrap();
    assert_eq!(host.store.import(&image, &Silent).unwrap(), packaged);
    write(modules.join("jbd2.ko"), module("version=2\0"));
    let changed = host.store.install(Source::File(image), None, &Silent).unwrap();
    assert_eq!(changed.digest, packaged.digest);
    assert_ne!(changed.fingerprint(), packaged.fingerprint());
}

#[test]
fn a_file_is_imported_once_and_again_when_it_changes() {
    let (host, steps) = (Host::new(), Steps::default());
    let path = write(host.path("image"), monolith(""));
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| host.store.import(&path, &steps).unwrap());
        }
    });
    assert_eq!(steps.0.into_inner(), 1);
    write(path.clone(), monolith("rebuilt"));
    assert_eq!(host.store.import(&path, &Silent).unwrap().digest, Digest::of(monolith("rebuilt")));
    assert_eq!(host.store.installed().unwrap(), None);
}

#[test]
fn install_replaces_the_default_only_when_it_succeeds() {
    let host = Host::new();
    let first = host.install(&monolith("first")).unwrap();
    assert!(host.install(b"text").is_err());
    assert_eq!(host.store.default_kernel(&Silent).unwrap(), first);
    let second = host.install(&monolith("second")).unwrap();
    assert_eq!(host.store.installed().unwrap(), Some(second));
    assert_eq!(fs::read(first.image()).unwrap(), monolith("first"));
}

#[test]
fn a_damaged_choice_is_reported_and_install_repairs_it() {
    let host = Host::new();
    let kernel = host.install(&monolith("")).unwrap();
    fs::write(kernel.template_image(), "cut").unwrap();
    assert!(matches!(host.store.installed(), Err(Error::Damaged(_))));
    assert!(matches!(host.store.default_kernel(&Silent), Err(Error::Damaged(_))));
    host.install(&monolith("")).unwrap();
    assert_eq!(host.store.default_kernel(&Silent).unwrap(), kernel);
}

#[test]
fn a_kernel_stored_with_too_few_drivers_is_stored_again_unless_it_was_chosen() {
    let (host, steps) = (Host::new(), Steps::default());
    let (image, modules) = package_tree(&host.path("tree"), "lib");
    fs::remove_file(modules.join("tcp_diag.ko")).unwrap();
    let kernel = host.store.import(&image, &Silent).unwrap();
    host.install(&monolith("")).unwrap();
    for entry in fs::read_dir(host.path("store")).unwrap() {
        let record = entry.unwrap().path().join("kernel.json");
        if let Ok(text) = fs::read_to_string(&record) {
            fs::write(record, text.replace("\"drivers\"", "\"unknown\"")).unwrap();
        }
    }
    assert_eq!(host.store.import(&image, &steps).unwrap(), kernel);
    assert_eq!(steps.0.into_inner(), 1);
    assert!(matches!(host.store.default_kernel(&Silent), Err(Error::Outdated(_))));
    let chosen = host.install(&monolith("")).unwrap();
    assert_eq!(host.store.default_kernel(&Silent).unwrap(), chosen);
}

#[test]
fn a_record_of_a_later_format_is_refused() {
    let host = Host::new();
    write(host.path("store/default/kernel.json"), r#"{"version": 2}"#);
    assert_eq!(host.store.default_kernel(&Silent).unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn a_download_is_installed_only_with_its_digest() {
    let (host, image) = (Host::new(), monolith(""));
    let install =
        |status, digest| host.store.install(serve(status, image.clone()), digest, &Silent);
    let digest = Digest::of(&image);
    assert!(matches!(install("200 OK", None), Err(Error::DigestRequired)));
    assert!(matches!(install("200 OK", Some(Digest::of(""))), Err(Error::DigestMismatch { .. })));
    assert!(matches!(install("404 Not Found", Some(digest)), Err(Error::Download { .. })));
    assert_eq!(host.entries(), 0);
    assert_eq!(install("200 OK", Some(digest)).unwrap().digest, digest);
    assert_eq!(fs::read_dir(host.path("store/default")).unwrap().count(), 1);
}
