//! What others do to a stopped workspace's disks does not become its evidence.

use std::fs::File;

use super::{QUARANTINE, assert_in_custody, stored};
use crate::support::{BUSYBOX, Finish, Host, await_record, spawn};

#[test]
fn a_copy_that_is_under_way_is_killed() {
    let host = Host::new();
    host.ok(&["create", "w", "--image", BUSYBOX]);
    File::create(host.scratch().join("large")).unwrap().set_len(800 << 20).unwrap();
    let copy = spawn(&mut host.command(&["cp", "large", "w:/large"]));
    await_record(&host, "w", "copy_in");

    host.ok(QUARANTINE);
    copy.finish().exited(1);
    assert_eq!(assert_in_custody(&host)[0], ["disk"]);
}

#[test]
fn a_volume_that_another_workspace_had_last_is_missing() {
    let host = Host::new();
    host.ok(&["volume", "create", "v", "--size-mib", "16"]);
    host.create_small("w", &["-v", "v:/v"]);
    host.ok(&["run", "-v", "v:/v", BUSYBOX, "touch", "/v/theirs"]);

    host.ok(QUARANTINE);
    assert_eq!(assert_in_custody(&host)[0], ["disk"]);
    let missing = stored(&host, "custody.json")["missing"].to_string();
    assert!(missing.contains("another workspace had it last"), "{missing}");
}
