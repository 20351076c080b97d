//! Pulls, logins and the images on a host.

mod access;
mod catalog;
mod faults;
pub mod mock;

use std::fs;

use microagent_image::fixture::{Compression, Entry, Layer, TestImage};

use crate::support::{Host, Registry};

fn small(content: &str) -> TestImage {
    TestImage::new().layer(Layer::of([Entry::file("file", content)]).compressed(Compression::Gzip))
}

fn stored(host: &Host) -> usize {
    fs::read_dir(host.state_dir.join("images")).map_or(0, Iterator::count)
}

#[test]
fn essential_a_name_is_pulled_for_this_platform_and_then_runs_with_the_registry_down() {
    let (host, registry) = (Host::sharing(&["kernels", "templates"]), Registry::start());
    let mut layout = TestImage::new().layout();
    let platforms = ["arm64", "amd64"].map(|architecture| {
        let image = TestImage::busybox().layer(Layer::of([Entry::file("is", architecture)]));
        let mut manifest = layout.add_image(&image.architecture(architecture).cmd(["cat", "/is"]));
        manifest["platform"] = serde_json::json!({ "os": "linux", "architecture": architecture });
        manifest
    });
    let index = layout.add_index(&platforms);
    layout.set_index(&[index]);
    layout.write_folder(&host.scratch().join("both"));
    let name = registry.push(&format!("oci:{}/both", host.scratch().display()), "team/both:1");

    host.ok(&["create", "w", "--image", &name]);
    host.run(&["--json", "run", &format!("{name}0")]).refused("not_found", "team/both:10");
    drop(registry);
    assert_eq!(host.ok(&["run", &name]), "amd64");
    host.run(&["--json", "image", "pull", &name]).refused("transient", "cannot reach");
    assert_eq!(host.json(&["image", "list"])["images"][0]["names"][0], name);
}

#[test]
fn pull_follows_a_moved_tag_in_either_manifest_format_and_a_digest_stays() {
    let (host, registry) = (Host::sharing(&[]), Registry::start());
    let name = registry.push(&host.archive(&small("old")), "app");
    let old = host.json(&["image", "pull", &name])["digest"].clone();
    registry.push_with(&host.archive(&small("new")), "app", &["--format", "v2s2"]);
    assert_ne!(host.json(&["image", "pull", &name])["digest"], old);
    let pinned = format!("{name}:latest@{}", old.as_str().unwrap());
    assert_eq!(host.json(&["image", "pull", &pinned])["digest"], old);
    let foreign = registry.push(&host.archive(&small("").architecture("arm64")), "foreign");
    host.run(&["--json", "image", "pull", &foreign]).refused("unsupported", "linux/arm64");
    assert_eq!(stored(&host), 2);
}
