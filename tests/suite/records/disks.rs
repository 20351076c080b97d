//! What a halt keeps, and what a full disk does not take.

use std::fs;

use crate::support::{
    Attended, BUSYBOX, Cramped, Finish, Host, KILL, at_rest, ending, history, sound_journal,
};

#[test]
fn a_halt_keeps_writes_that_were_never_synced() {
    let host = Host::new();
    let script = "[ -e /data ] && exec md5sum /data
        head -c 20000000 /dev/urandom > /data; md5sum /data; exec sleep 100000";
    let mut run = Attended::run(&host, &["--keep"], script);
    let written = run.line();
    assert_eq!(host.json(&["halt", "w"])["state"], "halted");
    run.cli.finish();
    host.ok(&["start", "w", "--wait"]);
    assert_eq!(host.ok(&["result", "w", "--stdout"]), format!("begun\n{written}\n"));
}

#[test]
fn a_guest_that_fills_its_disk_is_told_so_and_carries_on() {
    let script = "cat /dev/zero 2>&1 > /fill; rm /fill; echo room > /again; cat /again";
    let said = Host::new().ok(&["run", "--size-mib", "32", BUSYBOX, "sh", "-c", script]);
    assert!(said.contains("No space left on device") && said.ends_with("room\n"), "{said}");
}

#[test]
fn a_guest_that_fills_the_hosts_disk_fails_by_name() {
    let Cramped { host, .. } = &Cramped::new();
    host.create("w", "dd if=/dev/zero of=/fill bs=1M count=24 conv=fsync; true");
    host.ok(&["start", "w"]);
    assert_eq!(ending(host, "w"), ["failed", "host_error"]);
    let detail = at_rest(host, "w").pop().unwrap()["detail"].to_string();
    assert!(detail.contains("full") || detail.contains("No space"), "{detail}");
    host.ok(&["delete", "w", "--yes"]);
    assert_eq!(sound_journal(&history(host)[0]).pop().unwrap()["type"], "lifecycle.deleted");
}

#[test]
fn a_full_host_disk_loses_no_record_and_the_end_is_still_recorded() {
    let cramped = Cramped::new();
    let host = &cramped.host;
    host.start_idle("w");
    // More than the room that the start set aside.
    let reason = "r".repeat(4000);
    for verb in ["pause", "resume"].repeat(8) {
        host.ok(&[verb, "w", "--reason", &reason]);
    }
    let earlier = host.journal("w");
    cramped.fill();
    host.ok(&["kill", "w", "--yes", "--reason", &reason]);
    assert_eq!(ending(host, "w"), ["stopped", "killed"]);

    for refused in [&["--json", "start", "w"][..], &["--json", "create", "x", "--image", BUSYBOX]] {
        let finished = host.run(refused);
        assert!(
            finished.code != Some(0) && finished.stderr.contains("resource_exhausted"),
            "{finished:?}"
        );
    }
    assert!(at_rest(host, "w").starts_with(&earlier));
    fs::remove_file(host.state_dir.join("ballast")).unwrap();
    host.ok(&["start", "w"]);
    host.ok(KILL);
    at_rest(host, "w");
}
