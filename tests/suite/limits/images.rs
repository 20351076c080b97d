//! Images, from files and from registries.

use std::fs;
use std::io::{self, Write};

use microagent::Digest;
use microagent_image::fixture::{Compression, Entry, Layer, Layout, TestImage};
use serde_json::json;

use super::{assert_refused, assert_says, capped, capped_at};
use crate::registries::mock::{Mock, reply};
use crate::support::Host;

const CREATE: &str = "microagent create w --image oci:image";

/// A layer of `start` and then `copies` of `repeated`. A frame of zstd may follow another.
fn bomb(start: &[u8], repeated: &[u8], copies: usize) -> Layout {
    let pack = |plain| Compression::Zstd.compress(plain);
    let blob = [pack(start), pack(repeated).repeat(copies)].concat();
    TestImage::new().layer(Layer { tar: Vec::new(), blob, compression: Compression::Zstd }).layout()
}

/// Without the zeros that end a layer.
fn tar_of(entries: impl IntoIterator<Item = Entry>) -> Vec<u8> {
    let mut tar = Layer::of(entries).tar;
    tar.truncate(tar.len() - 1024);
    tar
}

fn holding(entries: impl IntoIterator<Item = Entry>) -> Layout {
    TestImage::new().layer(Layer::of(entries)).layout()
}

fn assert_exceed<const N: usize>(cases: [(Layout, &str); N]) {
    for (layout, limit) in cases {
        let host = Host::sharing(&[]);
        layout.write_folder(&host.scratch().join("image"));
        assert_refused(&host, 1, &[(CREATE, limit)]);
    }
}

#[test]
fn bombs() {
    let zeros = vec![0; 16 << 20];
    let file = |key, bytes: u64| tar_of([Entry::file("a", "").pax(key, bytes.to_string())]);
    let mut extended = tar::Header::new_ustar();
    extended.set_entry_type(tar::EntryType::XHeader);
    extended.set_size(4 << 30);
    extended.set_cksum();
    let link = tar_of([Entry::symlink("l", "./".repeat(2000))]);
    let through_links = tar_of([Entry::fifo("l/".repeat(40) + "a")]);
    let padded = tar_of([Entry::fifo("a").pax("comment", "x".repeat(1_000_000))]);
    assert_exceed([
        (bomb(&file("size", 100 << 30), &zeros, 6400), "2000 times a layer's stored size"),
        (bomb(&file("GNU.sparse.size", 1 << 50), &zeros, 1), "137438953472 bytes of files"),
        (bomb(&[], &zeros, 6400), "16777216 bytes after the end of a layer"),
        (bomb(extended.as_bytes(), &zeros, 256), "1048576 bytes in an extended header"),
        (bomb(&[], &padded, 10_000), "536870912 bytes of names and extended headers"),
        (bomb(&link, &through_links, 100_000), "67108864 bytes of symbolic links"),
    ]);
}

#[test]
fn entries() {
    let (file, long) = (|| Entry::file("a", ""), "x".repeat(1_000_000));
    let attributes = (0..20_000).fold(file(), |entry, n| entry.xattr(&format!("user.{n}"), ""));
    assert_exceed([
        (holding([Entry::file(&long, "")]), "4095 bytes in a path"),
        (holding([Entry::symlink("a", &long)]), "4095 bytes in a path"),
        (holding([Entry::file(&long[..4000], "")]), "255 bytes in a name"),
        (holding([Entry::file("d/".repeat(2000) + "a", "")]), "256 nested directories"),
        (holding([Entry::symlink("l", "l"), Entry::file("l/a", "")]), "40 symbolic links"),
        (holding([file().xattr("user.a", &long)]), "65536 bytes in an extended attribute"),
        (holding([attributes]), "4060 bytes to list"),
    ]);
}

/// The tree is built in memory, so this limit alone needs a higher cap.
#[test]
fn too_many_entries() {
    let host = Host::sharing(&[]);
    let entries = (0..40_000).map(|n| Entry::fifo(format!("{n}/{}a", "d/".repeat(250))));
    holding(entries).write_folder(&host.scratch().join("image"));
    assert_says(&capped_at(512, &host, CREATE), 1, "2000000 entries");
}

#[test]
fn documents() {
    let mut indexes = Layout::default();
    let mut top = indexes.add_index(&[]);
    for _ in 0..30 {
        top = indexes.add_index(&[top.clone(), top]);
    }
    indexes.set_index(&[top]);
    let layers = vec![Layer::of([]); 30_000].into_iter().fold(TestImage::new(), TestImage::layer);
    assert_exceed([(indexes, "64 indexes and manifests"), (layers.layout(), "1024 layers")]);
    let index = format!("mkdir image; mv huge image/index.json; {CREATE}");
    assert_refused(&Host::sharing(&[]), 1, &[(&index, "8388608 bytes in a JSON document")]);
}

#[test]
fn registries() {
    let host = Host::sharing(&[]);
    let pull = |mock: &Mock| capped(&host, &format!("microagent image pull {}", mock.image()));
    let endless = || {
        Mock::new(|_, stream| {
            let _ = stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
            let _ = io::copy(&mut io::repeat(b' '), stream);
        })
    };
    assert_says(&pull(&endless()), 1, "the 8388608 bytes allowed");

    let always = |head: String| Mock::registry(&TestImage::new(), move |_| Some(reply(&head, "")));
    let realm = format!("realm=\"http://{}/token\"", endless().address);
    let guarded = always(format!("401 Unauthorized\r\nwww-authenticate: Bearer {realm}"));
    assert_says(&pull(&guarded), 1, "the 1048576 bytes allowed");

    let circular = always("307 Temporary Redirect\r\nlocation: /again".into());
    assert_says(&pull(&circular), 1, "redirects in a circle");
    assert_eq!(circular.requests_with("/again"), 10);

    let image = TestImage::new().layer(Layer::of([]));
    let config = Layout::default().add_blob("config.v1+json", image.config_json().to_string());
    let kind = "application/vnd.oci.image.layer.v1.tar";
    let layer = json!({"mediaType": kind, "digest": Digest::of("vast"), "size": 1_u64 << 50});
    let manifest = json!({"schemaVersion": 2, "config": config, "layers": [layer]}).to_string();
    let vast = Mock::registry(&image, move |request| {
        request.contains("/manifests/").then(|| reply("200 OK", &manifest))
    });
    assert_says(&pull(&vast), 1, "68719476736 bytes of layers to download");

    let authorities = host.scratch().join("docker/certs.d").join(&vast.address);
    fs::create_dir_all(&authorities).unwrap();
    std::os::unix::fs::symlink("/dev/zero", authorities.join("ca.crt")).unwrap();
    assert_says(&pull(&vast), 1, "larger than 4194304 bytes");
}
