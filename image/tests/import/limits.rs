//! Input at and past each stated limit.

use microagent_image::ErrorKind::{Invalid, LimitExceeded};
use microagent_image::Limit;
use microagent_image::fixture::{Compression, Entry, Layer, Layout, TestImage};

use crate::disk::{Disk, assert_refused, image_of};

#[track_caller]
fn assert_exceeds(layout: &Layout, limit: Limit) {
    assert_refused(layout, LimitExceeded, &limit.to_string());
}

fn one_past(limit: Limit) -> usize {
    at(limit) + 1
}

fn at(limit: Limit) -> usize {
    usize::try_from(limit.maximum()).unwrap()
}

#[test]
fn entries_at_a_limit_are_kept() {
    let deep = "d/".repeat(at(Limit::Depth)) + "a";
    // Each of these takes 20 bytes of the table.
    let attributes = (0..at(Limit::XattrTableBytes) / 20)
        .fold(Entry::fifo("marked"), |entry, n| entry.xattr(&format!("user.{n}"), ""));
    let disk = Disk::of_layers([
        vec![Entry::file(&deep, "deep"), attributes, Entry::file("a", "")],
        (1..at(Limit::HardLinks)).map(|n| Entry::hard_link(n.to_string(), "a")).collect(),
        vec![Entry::symlink("l", "."), Entry::file("l/".repeat(at(Limit::SymlinkHops)) + "b", "b")],
    ]);
    assert_eq!(disk.read(&deep), b"deep");
    assert_eq!(disk.ask("ea_list marked").matches("user.").count(), 203);
    disk.assert_stat("a", &["Links: 65000"]);
    assert_eq!(disk.read("b"), b"b");
}

#[test]
fn entries_past_a_limit_are_refused() {
    let file = || Entry::file("a", "");
    let text = |limit| "x".repeat(one_past(limit));
    let hole = file().pax("GNU.sparse.size", (Limit::ExpandedBytes.maximum() / 2 + 1).to_string());
    let links = (1..one_past(Limit::HardLinks)).map(|n| Entry::hard_link(n.to_string(), "a"));
    let attributes = (0..300).fold(file(), |entry, n| entry.xattr(&format!("user.{n}"), ""));
    let map = Entry::file("a", "1000000\n".to_owned() + &"0\n".repeat(at(Limit::HeaderBytes)));
    for (entries, limit) in [
        (vec![file().pax("size", u64::MAX.to_string())], Limit::ExpandedBytes),
        (vec![hole.clone(), hole], Limit::ExpandedBytes),
        (vec![file().pax("comment", text(Limit::HeaderBytes))], Limit::HeaderBytes),
        (vec![map.pax("GNU.sparse.major", "1").pax("GNU.sparse.size", "0")], Limit::HeaderBytes),
        (vec![Entry::file(text(Limit::PathBytes), "")], Limit::PathBytes),
        (vec![Entry::symlink("a", text(Limit::PathBytes))], Limit::PathBytes),
        (vec![Entry::file(text(Limit::NameBytes), "")], Limit::NameBytes),
        (vec![Entry::file("d/".repeat(one_past(Limit::Depth)) + "a", "")], Limit::Depth),
        (vec![Entry::symlink("l", "l"), Entry::file("l/a", "")], Limit::SymlinkHops),
        ([file()].into_iter().chain(links).collect(), Limit::HardLinks),
        (vec![file().xattr("user.a", text(Limit::XattrValueBytes))], Limit::XattrValueBytes),
        (vec![attributes], Limit::XattrTableBytes),
    ] {
        assert_exceeds(&image_of([entries]).layout(), limit);
    }
}

#[test]
fn implied_directories_count_as_entries() {
    let count = one_past(Limit::Entries) / 250 + 1;
    let entries = (0..count).map(|n| Entry::fifo(format!("{n}/{}a", "d/".repeat(250))));
    assert_exceeds(&image_of([entries.collect()]).layout(), Limit::Entries);
}

#[test]
fn following_links_cannot_take_for_ever() {
    let link = Entry::symlink("l", "./".repeat(2000));
    let entries = vec![Entry::fifo("l/".repeat(40) + "a"); one_past(Limit::SymlinkBytes) / 150_000];
    assert_exceeds(&image_of([vec![link], entries]).layout(), Limit::SymlinkBytes);
}

#[test]
fn headers_count_even_when_nothing_of_them_is_kept() {
    let padded = Layer::of([Entry::fifo("a").pax("comment", "x".repeat(1_000_000))]).tar;
    let frame = Compression::Zstd.compress(&padded[..padded.len() - 1024]);
    let blob = frame.repeat(one_past(Limit::MetadataBytes) / 1_000_000 + 1);
    let layer = Layer { tar: Vec::new(), blob, compression: Compression::Zstd };
    assert_exceeds(&TestImage::new().layer(layer).layout(), Limit::MetadataBytes);
}

#[test]
fn a_layer_cannot_go_on_after_its_end() {
    let layer = Layer::from_tar(vec![0; 512 + one_past(Limit::TrailingBytes)]);
    assert_exceeds(&TestImage::new().layer(layer).layout(), Limit::TrailingBytes);
}

#[test]
fn a_layer_may_ask_for_a_zstd_window_of_128_mib_and_no_more() {
    let with_window = |coded_size| {
        let layer = Layer::of([Entry::file("a", "a")]);
        let raw_block = (layer.tar.len() << 3 | 1).to_le_bytes();
        let blob = [&b"\x28\xb5\x2f\xfd\0"[..], &[coded_size], &raw_block[..3], &layer.tar];
        TestImage::new().layer(Layer { blob: blob.concat(), ..layer })
    };
    assert_eq!(Disk::of(&with_window(0x88)).read("a"), b"a");
    assert_refused(&with_window(0x89).layout(), Invalid, "too much memory");
}

#[test]
fn documents_past_a_limit_are_refused() {
    let wordy = TestImage::new().env("A", &"x".repeat(one_past(Limit::JsonBytes)));
    assert_exceeds(&wordy.layout(), Limit::JsonBytes);

    let layers = vec![Layer::of([]); one_past(Limit::Layers)];
    assert_exceeds(
        &layers.into_iter().fold(TestImage::new(), TestImage::layer).layout(),
        Limit::Layers,
    );

    let mut layout = Layout::default();
    let mut top = layout.add_index(&[]);
    for _ in 0..30 {
        top = layout.add_index(&[top.clone(), top]);
    }
    layout.set_index(&[top]);
    assert_exceeds(&layout, Limit::Manifests);
}

#[test]
fn a_sparse_map_must_fit_its_file_and_its_data() {
    for map in ["0", "0,1", "5,1,0,1", "99,2", "18446744073709551615,2"] {
        let entry = Entry::file("a", "ab").pax("GNU.sparse.size", "100").pax("GNU.sparse.map", map);
        assert_refused(&image_of([vec![entry]]).layout(), Invalid, "sparse map");
    }
}
