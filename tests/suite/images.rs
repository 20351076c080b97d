//! Images, from their files on the host to what the guest sees.

use std::fs;
use std::path::Path;

use microagent_image::fixture::{Compression, Entry, Layer, TestImage};

use crate::support::{BUSYBOX, Finish, Host, spawn};

/// Hidden entries included. A folder that was never made has none.
fn entries(folder: &Path) -> usize {
    fs::read_dir(folder).map_or(0, Iterator::count)
}

#[test]
fn essential_layers_merge_as_the_specification_says_and_never_touch_the_host() {
    let host = Host::new();
    let outside = host.scratch().join("outside");
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("precious"), "untouched").unwrap();

    let lower = Layer::of([
        Entry::file("t/x", "deleted"),
        Entry::file("t/opaque/old", "hidden"),
        Entry::file("t/again/old", "deleted"),
        Entry::symlink("e", outside.to_str().unwrap()),
    ]);
    let middle = Layer::of([
        Entry::whiteout("t/x"),
        Entry::file("t/opaque/new", "new "),
        Entry::opaque("t/opaque"),
        Entry::whiteout("t/again"),
        Entry::file("e/planted", "inside "),
        Entry::whiteout("e/precious"),
    ]);
    let upper = Layer::of([
        Entry::file("t/again/back", "back"),
        Entry::hard_link("t/link", "t/again/back"),
    ]);
    let image = TestImage::busybox()
        .layer(lower.compressed(Compression::Gzip))
        .layer(middle.compressed(Compression::Zstd))
        .layer(upper)
        .write_oci_archive(&host.scratch().join("image.tar"));

    let script =
        "echo $(find /t | sort); cat /t/opaque/new /e/planted /t/link; stat -c ' %h' /t/link";
    assert_eq!(
        host.ok(&["run", &image.to_string(), "sh", "-c", script]),
        "/t /t/again /t/again/back /t/link /t/opaque /t/opaque/new\nnew inside back 2\n"
    );
    assert_eq!(entries(&outside), 1);
    assert_eq!(fs::read_to_string(outside.join("precious")).unwrap(), "untouched");
}

#[test]
fn every_kind_of_source_runs_and_is_not_needed_once_imported() {
    let host = Host::sharing(&["kernels", "templates"]);
    let saying = |word| TestImage::busybox().cmd(["echo", word]);
    saying("archive").write_oci_archive(&host.scratch().join("oci.tar"));
    saying("docker").write_docker_archive(&host.scratch().join("docker.tar"));
    saying("folder").write_oci_layout(&host.scratch().join("folder"));
    let mut layout = saying("unused").layout();
    let tagged = ["one", "two"].map(|tag| {
        let mut manifest = layout.add_image(&saying(tag));
        manifest["annotations"]["org.opencontainers.image.ref.name"] = tag.into();
        manifest
    });
    layout.set_index(&tagged);
    layout.write_folder(&host.scratch().join("tags"));

    assert_eq!(host.ok(&["run", "docker-archive:docker.tar"]), "docker\n");
    assert_eq!(host.ok(&["run", "oci:folder"]), "folder\n");
    assert_eq!(host.ok(&["run", "oci:tags:two"]), "two\n");
    host.ok(&["create", "w", "--image", "oci-archive:oci.tar", "--image-command"]);
    fs::remove_file(host.scratch().join("oci.tar")).unwrap();
    host.ok(&["start", "w", "--wait"]);
    assert_eq!(host.json(&["result", "w"])["result"]["stdout"], "archive\n");
}

#[test]
fn a_bad_image_is_refused_with_its_cause_and_leaves_nothing() {
    let host = Host::sharing(&[]);
    let at = |name| host.scratch().join(name);
    let layer = Layer::of([Entry::file("file", [7; 50_000])]);
    let image = TestImage::new().layer(layer.clone()).cmd(["true"]);

    let mut corrupt = image.layout();
    corrupt.blob_mut(&layer.blob)[20_000] ^= 1;
    corrupt.write_archive(&at("flipped.tar"));
    image.write_oci_archive(&at("whole.tar"));
    fs::write(at("cut.tar"), &fs::read(at("whole.tar")).unwrap()[..30_000]).unwrap();
    image.architecture("arm64").write_docker_archive(&at("foreign.tar"));
    fs::write(at("text.tar"), "no archive\n".repeat(100)).unwrap();

    for (source, kind, cause) in [
        ("oci-archive:flipped.tar", "permanent", "is corrupt: its digest"),
        ("oci-archive:cut.tar", "permanent", "truncated"),
        ("oci-archive:text.tar", "permanent", "not a tar file"),
        ("docker-archive:foreign.tar", "unsupported", "linux/arm64"),
        ("oci-archive:absent.tar", "not_found", "absent.tar"),
        ("oci:whole.tar", "permanent", "is not a"),
    ] {
        for verb in [&["run"][..], &["create", "w", "--image"]] {
            host.run(&[&["--json"], verb, &[source]].concat()).refused(kind, cause);
        }
        for store in fs::read_dir(&host.state_dir).unwrap() {
            assert_eq!(entries(&store.unwrap().path()), 0, "after {source}");
        }
    }
}

#[test]
fn eight_runs_at_once_on_empty_caches_make_one_image_and_one_template() {
    let host = Host::sharing(&["kernels"]);
    let names = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let runs = names.map(|name| {
        let mut run = host.command(&["run", "--name", name, BUSYBOX, "hostname"]);
        spawn(run.env("MICROAGENT_MAX_WORKSPACES", "8"))
    });
    assert_eq!(runs.map(|run| run.finish().ok()), names.map(|name| format!("{name}\n")));
    assert_eq!(entries(&host.state_dir.join("images")), 1);
    assert_eq!(entries(&host.state_dir.join("templates")), 1);
}

#[test]
fn of_two_runs_with_one_name_one_is_a_conflict_and_the_other_is_unharmed() {
    let host = Host::sharing(&["kernels", "templates"]);
    let runs = ["first", "second"].map(|word| {
        let mut run = host.command(&["--json", "run", "--keep", "--name", "w", BUSYBOX]);
        (word, spawn(run.args(["echo", word])))
    });
    let mut finished = runs.map(|(word, run)| (word, run.finish()));
    finished.sort_by_key(|(_, run)| run.code);
    let [(word, winner), (_, loser)] = finished;
    assert_eq!(loser.exited(1).error()["kind"], "conflict");
    winner.exited(0);
    assert_eq!(host.json(&["result", "w"])["result"]["stdout"], format!("{word}\n"));
}
