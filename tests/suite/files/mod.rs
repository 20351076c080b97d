//! Files in and out of workspaces.

mod copies;
mod fidelity;
mod inputs;
mod streams;
mod volumes;

use microagent_image::fixture::{Entry, Layer, TestImage};

use crate::support::Host;

/// Busybox that runs as 1000:100, in an empty working folder that is root's.
fn image_with_a_user(host: &Host) -> String {
    let layer = Layer::of([
        Entry::file("etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:1000:100::/:/bin/sh\n"),
        Entry::directory("work"),
    ]);
    let image = TestImage::busybox().layer(layer).user("app").working_dir("/work");
    host.archive(&image)
}

#[track_caller]
fn assert_refused(host: &Host, cases: &[(&str, &str, &str)]) {
    for (call, kind, words) in cases {
        let error = host.run_line(&format!("--json {call}")).error();
        let is_named = error["message"].as_str().unwrap().contains(words);
        assert!(error["kind"] == *kind && is_named, "{call}: {error}");
    }
}
