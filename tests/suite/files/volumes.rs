//! Named volumes.

use serde_json::json;

use super::{assert_refused, image_with_a_user};
use crate::support::{BUSYBOX, Host};

#[test]
fn essential_a_volume_has_one_holder_and_outlives_it() {
    let host = Host::new();
    let disk = host.json(&["volume", "create", "data", "--size-mib", "16"])["path"].take();
    host.ok(&["volume", "create", "inner", "--size-mib", "16"]);
    let image = image_with_a_user(&host);
    host.ok(&[
        "create",
        "writer",
        "--image",
        &image,
        "-v",
        "inner:/data/in",
        "-v",
        "data:/data:rw",
    ]);
    host.ok(&["create", "reader", "--image", BUSYBOX, "-v", "data:/seen:ro"]);
    host.ok(&["start", "writer"]);
    host.sh("writer", "echo kept >/data/file; touch /data/in/other");

    assert_eq!(host.json(&["volume", "status", "data"])["holder"], "writer");
    let held = "held by the workspace writer";
    assert_refused(
        &host,
        &[("start reader", "conflict", held), ("volume delete data --force", "conflict", held)],
    );
    assert_eq!(host.state_of("reader"), "prepared");

    host.ok(&["halt", "writer"]);
    let check = format!("PATH=$PATH:/sbin; e2fsck -fn {disk}; dumpe2fs -h {disk}");
    assert!(!host.bash(&check).ok().contains("needs_recovery"));
    host.ok(&["delete", "writer", "--yes"]);
    host.ok(&["start", "reader"]);
    let script = "cd /seen; cat file; ls in; if touch new; then exit 1; fi
        mount -o remount,rw /seen || :; ! touch new";
    assert_eq!(host.sh("reader", script), "kept\n");

    host.ok(&["kill", "reader", "--yes", "--reason", "test"]);
    assert_eq!(host.json(&["volume", "delete", "data", "--yes"])["deleted"], true);
    assert_refused(&host, &[("start reader", "not_found", "no volume named data")]);
}

#[test]
fn a_volume_that_was_cut_off_is_recovered_by_a_writer_alone() {
    let host = Host::new();
    host.ok(&["volume", "create", "v", "--size-mib", "16"]);
    host.ok(&["create", "w", "--image", BUSYBOX, "-v", "v:/v"]);
    host.ok(&["start", "w"]);
    host.sh("w", "echo kept >/v/file; sync");
    host.ok(&["kill", "w", "--yes", "--reason", "test"]);
    let reader = host.run(&["run", "-v", "v:/v:ro", BUSYBOX, "true"]).exited(125);
    assert!(reader.stderr.contains("mount it once with :rw"), "{reader:?}");
    assert_eq!(host.bash("microagent cp w:/v/file .; cat file").ok(), "kept\n");
}

#[test]
fn volumes_are_listed_and_guarded() {
    let host = Host::new();
    assert_eq!(host.json(&["volume", "list"]), json!({"volumes": []}));
    assert_eq!(host.json(&["volume", "create", "v"])["size_mib"], 1024);
    assert_refused(
        &host,
        &[
            ("volume create v", "conflict", "already exists"),
            ("volume create ../v", "permanent", "../v"),
            ("volume create tiny --size-mib 1", "permanent", "MiB"),
            ("volume status ghost", "not_found", "ghost"),
            ("volume delete v", "policy_denied", "confirmation"),
        ],
    );
    assert_eq!(
        host.json(&["volume", "list"])["volumes"],
        json!([host.json(&["volume", "status", "v"])])
    );
    assert_eq!(host.json(&["volume", "delete", "ghost"])["deleted"], false);
    host.bash("sed -i 's/\"version\": 1/\"version\": 2/' state/volumes/v/volume.json").ok();
    assert_refused(&host, &[("volume delete v --yes", "unsupported", "format version 2")]);
}
