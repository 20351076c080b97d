//! Registries that fail or misbehave.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};

use microagent::Digest;
use microagent_image::fixture::{Compression, Entry, Layer, TestImage};

use super::mock::{Mock, header, reply};
use super::{small, stored};
use crate::support::Host;

#[test]
fn layers_come_in_parallel_passing_faults_are_retried_and_a_known_name_causes_no_traffic() {
    let [broken, whole] = ["a", "b"].map(|name| Layer::of([Entry::file(name, [7; 5000])]));
    let image = TestImage::new().layer(broken.clone()).layer(whole.clone()).layer(whole.clone());
    let [broken_hex, whole_hex] = [&broken, &whole].map(|layer| Digest::of(&layer.blob).hex());
    let (is_busy, both) = (AtomicBool::new(true), Barrier::new(2));
    let mock = Mock::registry(&image, move |request| {
        if request.contains("/manifests/") && is_busy.swap(false, Ordering::Relaxed) {
            return Some(reply("429 Too Many Requests\r\nretry-after: 0", ""));
        }
        if header(request, "range") == Some("bytes=1000-") {
            return Some(reply("206 Partial Content", &broken.blob[1000..]));
        }
        if request.contains(&broken_hex) || request.contains(&whole_hex) {
            both.wait();
        }
        let mut cut = reply("200 OK", &broken.blob);
        cut.truncate(cut.len() - broken.blob.len() + 1000);
        request.contains(&broken_hex).then_some(cut)
    });
    let host = Host::sharing(&[]);
    let steps = host.run(&["--progress", "plain", "image", "pull", &mock.image()]).exited(0).stderr;
    assert_eq!(steps.matches("Pulling").count(), 1, "{steps}");
    assert_eq!((mock.requests_with("/blobs/"), mock.requests_with("range")), (4, 1));

    let before = mock.requests_with("");
    host.ok(&["create", "w", "--image", &mock.image()]);
    assert_eq!(mock.requests_with(""), before);
}

#[test]
fn a_bad_answer_is_refused_with_its_cause_and_leaves_nothing() {
    let layer = Layer::of([Entry::file("file", [7; 5000])]);
    let (hex, size) = (Digest::of(&layer.blob).hex(), layer.blob.len());
    let image = TestImage::new().layer(layer);
    // Nothing can listen on port 0, so a broken guard would reach nobody.
    let plain = "307 Temporary Redirect\r\nlocation: http://0.0.0.0:0/";
    let plain_realm = "401 Unauthorized\r\nwww-authenticate: Bearer realm=\"http://0.0.0.0:0/\"";
    let limited = r#"{"errors":[{"code":"TOOMANYREQUESTS","message":"slow down"}]}"#;
    let host = Host::sharing(&[]);
    for (about, answer, kind, cause) in [
        ("/manifests/", reply("200 OK", vec![b' '; (8 << 20) + 1]), "permanent", "8388608 bytes"),
        ("/manifests/", reply("200 OK", "<html>"), "permanent", "malformed"),
        ("/manifests/", reply("200 OK", r#"{"schemaVersion":1}"#), "unsupported", "schema 1"),
        ("/manifests/", reply("429 No\r\nretry-after: 3600", limited), "transient", "slow down"),
        ("/manifests/", reply(plain_realm, ""), "permanent", "no HTTPS address"),
        ("/blobs/", reply("200 OK", "{}"), "permanent", "truncated or corrupt"),
        (&hex, reply(plain, ""), "permanent", "plain HTTP"),
        (&hex, reply("200 OK", vec![1; size]), "permanent", "is corrupt: its digest"),
        (&hex, reply("200 OK", vec![1; size + 1]), "permanent", "more than the"),
        (&hex, reply("200 OK", "short"), "transient", "ended a layer early"),
        (&hex, reply("404 Not Found", ""), "not_found", "has no layer"),
    ] {
        let about = about.to_owned();
        let mock =
            Mock::registry(&image, move |request| request.contains(&about).then(|| answer.clone()));
        host.run(&["--json", "create", "w", "--image", &mock.image()]).refused(kind, cause);
        assert_eq!(stored(&host), 0, "{cause}");
    }
    let mock = Mock::registry(&small(""), |_| None);
    let pinned = format!("{}@{}", mock.image(), Digest::of("another"));
    host.run(&["--json", "image", "pull", &pinned]).refused("permanent", "its digest is");
    assert!(!host.state_dir.join("image-names.json").exists() && !host.folder_of("w").exists());
}

#[test]
fn a_layer_that_would_expand_too_far_is_refused_at_its_header() {
    let layer = Layer::of([Entry::file("bomb", "").pax("size", (100u64 << 30).to_string())]);
    let mock =
        Mock::registry(&TestImage::new().layer(layer.compressed(Compression::Zstd)), |_| None);
    let pull = Host::sharing(&[]).run(&["--json", "image", "pull", &mock.image()]);
    pull.refused("permanent", "2000 times a layer's stored size");
}
