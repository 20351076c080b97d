//! Snapshots, forks and clones.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::time::{SystemTime, UNIX_EPOCH};

use microagent::{Initiator, Request};
use microagent_journal::Operation;
use microagent_supervisor::requests::{Order, Verb};
use serde_json::{Value, json};

use crate::support::{BUSYBOX, Host, Live};

/// Adds each number that it is sent to a sum that is only in its memory, until it is sent 0.
const ADDER: &str = "mkfifo /dev/in /dev/out; echo early; sum=0
    while read n </dev/in; [ $n != 0 ]; do sum=$((sum + n)); echo $sum >/dev/out; done
    echo late $sum; head -c 600000 /dev/zero >&2; exit 3";

fn sh(host: &Host, name: &str, script: &str) -> String {
    host.sh(name, script).trim().into()
}

fn add(host: &Host, name: &str, number: u32) -> String {
    sh(
        host,
        name,
        &format!("until [ -p /dev/out ]; do :; done; echo {number} >/dev/in; cat /dev/out"),
    )
}

#[track_caller]
fn refused(host: &Host, arguments: &[&str], words: &str) {
    let finished = host.run(arguments);
    assert!(finished.code != Some(0) && finished.stderr.contains(words), "{finished:?}");
}

fn tags(host: &Host, name: &str) -> Vec<Value> {
    let list = host.json(&["snapshot", "list", name]);
    list["snapshots"].as_array().unwrap().iter().map(|it| it["tag"].clone()).collect()
}

fn operations(host: &Host, name: &str, kind: &str) -> Vec<Value> {
    let payloads = host.journal(name).into_iter().map(|record| record["payload"].clone());
    payloads.filter(|payload| payload["kind"] == kind).collect()
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

#[test]
fn essential_forks_continue_from_one_moment_and_diverge() {
    let host = Host::new();
    host.create("source", ADDER);
    host.ok(&["start", "source"]);
    // The first task of a fork has the same number as this one, whose daemon must outlive it.
    sh(&host, "source", "sleep 9999 >/dev/null 2>&1 & echo $! >/daemon; date -s 2001-01-01");
    assert_eq!(add(&host, "source", 40), "40");
    let mut open = Live::spawn(&mut host.command(&[
        "exec",
        "source",
        "--",
        "sh",
        "-c",
        "echo up; exec sleep 7777",
    ]));
    open.stdout.until("up");
    assert_eq!(host.ok(&["snapshot", "create", "source", "--tag", "t"]), "source:t\n");
    assert_eq!(add(&host, "source", 100), "140");
    assert_eq!(sh(&host, "source", "ps | grep -c 'sleep 777[7]'"), "1");
    for fork in ["a", "b"] {
        host.ok(&["create", fork, "--from-snapshot", "source:t"]);
    }
    host.ok(&["delete", "--force", "source"]);
    refused(&host, &["clone", "a", "c"], "has not run yet");

    let mut randomness = Vec::new();
    for (fork, number) in [("a", 1), ("b", 2)] {
        let before = now();
        host.ok(&["start", fork]);
        host.run(&["exec", fork, "--timeout", "1s", "--", "sleep", "9998"]).exited(124);
        assert_eq!(add(&host, fork, number), (40 + number).to_string());
        let facts = sh(
            &host,
            fork,
            "hostname; cat /etc/hostname; date +%s; cat /proc/sys/kernel/random/uuid
            ps | grep -c 'sleep 777[7]' || :; kill -0 $(cat /daemon) && set -C && : >/mine",
        );
        let facts: Vec<_> = facts.lines().collect();
        assert_eq!([facts[0], facts[1], facts[4]], [fork, fork, "0"]);
        assert!((before..=now()).contains(&facts[2].parse().unwrap()), "{facts:?}");
        randomness.push(facts[3].to_owned());
        assert_eq!(operations(&host, fork, "fork")[0]["source"], "source");
    }
    assert_ne!(randomness[0], randomness[1]);

    host.run(&["exec", "a", "--", "sh", "-c", "echo 0 >/dev/in"]);
    host.run(&["wait", "a"]);
    let result = &host.json(&["result", "a"])["result"];
    assert_eq!((&result["exitCode"], &result["stdout"]), (&json!(3), &json!("late 41\n")));
    assert_eq!(result["stderr"].as_str().unwrap().len(), 600_000);
    host.ok(&["events", "a", "--verify"]);
    assert!(!host.folder_of("a").join("continuation").exists());
}

#[test]
fn a_restore_rolls_back_memory_and_disk_unless_the_snapshot_does_not_fit() {
    let host = Host::new();
    host.ok(&["create", "w", "--image", BUSYBOX, "--exec", ADDER]);
    host.ok(&["start", "w"]);
    add(&host, "w", 5);
    sh(&host, "w", "echo old >/file");
    host.ok(&["pause", "w"]);
    let first = host.json(&["snapshot", "create", "w"])["tag"].as_str().unwrap().to_owned();
    host.ok(&["snapshot", "create", "w", "--tag", "t"]);
    assert!(first.starts_with("snap-20"));
    assert_eq!(
        (host.state_of("w"), tags(&host, "w")),
        ("paused".into(), vec![json!(first), json!("t")])
    );
    refused(&host, &["snapshot", "create", "w", "--tag", "t"], "already has");
    refused(&host, &["start", "w", "--from-snapshot", "t"], "paused");
    host.ok(&["snapshot", "delete", "w", &first]);
    host.ok(&["resume", "w"]);
    assert_eq!(add(&host, "w", 5), "10");
    sh(&host, "w", "echo new >/file");
    host.ok(&["halt", "w"]);

    let restore = ["start", "w", "--from-snapshot", "t"];
    let disk = || fs::metadata(host.folder_of("w").join("rootfs.ext4")).unwrap().ino();
    let before = disk();
    refused(&host, &[&restore[..], &["--memory", "256"]].concat(), "512 MiB, not");
    refused(&host, &[&restore[..], &["--cold"]].concat(), "--cold");
    let folder = host.folder_of("w").join("snapshots/t");
    let seal = fs::read(folder.join("manifest.json")).unwrap();
    let sound: Value = serde_json::from_slice(&seal).unwrap();
    let other_backend = if sound["backend"] == "qemu-tcg" { "linux-kvm" } else { "qemu-tcg" };
    for (key, value, words) in [
        ("version", json!(99), "format version 99"),
        ("backend", json!(other_backend), "the backend"),
        ("hypervisor", json!("another"), "the hypervisor"),
        ("protocol", json!(99), "init's protocol"),
        ("kernel", sound["digest"].clone(), "the kernel"),
        ("digest", sound["kernel"].clone(), "damaged"),
    ] {
        let mut changed = sound.clone();
        changed[key] = value;
        fs::write(folder.join("manifest.json"), changed.to_string()).unwrap();
        refused(&host, &restore, words);
    }
    let mut of_another_build = sound.clone();
    of_another_build["init"] = sound["digest"].clone();
    fs::write(folder.join("manifest.json"), of_another_build.to_string()).unwrap();
    assert_eq!((disk(), host.state_of("w")), (before, "halted".into()));

    host.ok(&restore);
    let mut records = host.journal("w").into_iter();
    let inputs = records.rfind(|it| it["type"] == "constraint.boot_verification").unwrap();
    assert_eq!(inputs["payload"]["init"], of_another_build["init"]);
    assert_eq!(add(&host, "w", 1), "6");
    assert_eq!(sh(&host, "w", "echo 3 >/proc/sys/vm/drop_caches; cat /file"), "old");
    host.ok(&["snapshot", "create", "w", "--tag", "again"]);
    host.ok(&["kill", "w", "--yes", "--reason", "to restore"]);
    host.ok(&["start", "w", "--from-snapshot", "again"]);
    assert_eq!(add(&host, "w", 1), "7");
    host.ok(&["halt", "w"]);
    host.ok(&["snapshot", "delete", "w", "t"]);
    let counts =
        ["snapshot", "restore", "delete_snapshot"].map(|kind| operations(&host, "w", kind).len());
    assert_eq!(counts, [3, 2, 2]);
    host.ok(&["events", "w", "--verify"]);
}

#[test]
fn a_caller_that_dies_leaves_the_workspace_running_and_no_snapshot() {
    let host = Host::new();
    host.ok(&["create", "w", "--image", BUSYBOX, "--exec", ADDER, "--cold"]);
    host.ok(&["start", "w"]);
    add(&host, "w", 1);
    // It leaves before the guest has frozen, and then in the middle of the memory.
    for bytes in [0, 1 << 20] {
        let mut socket = UnixStream::connect(host.folder_of("w").join("control.sock")).unwrap();
        let verb =
            Verb::Snapshot(Operation::Snapshot { tag: "lost".into(), secrets_acknowledged: false });
        let order = Order { verb, request: Request::new(Initiator::Cli, None) };
        writeln!(socket, "{}", json!(order)).unwrap();
        socket.read_exact(&mut vec![0; bytes]).unwrap();
    }
    // The limit ends the real command with a signal when it has stored a part.
    let killed = host.bash("ulimit -c 0 -f 4096; exec microagent snapshot create w --tag t");
    assert_eq!(killed.code, None, "{killed:?}");
    let view = || fs::metadata(host.folder_of("w").join("events.json")).unwrap().ino();
    let before = view();
    assert_eq!(add(&host, "w", 1), "2");
    assert_eq!(view(), before, "an operation rewrote the view of lifecycle events");
    host.ok(&["gc"]);
    assert_eq!(fs::read_dir(host.folder_of("w").join("snapshots")).unwrap().count(), 0);
    assert!(tags(&host, "w").is_empty());

    host.ok(&["snapshot", "create", "w", "--tag", "t"]);
    host.ok(&["create", "fork", "--from-snapshot", "w:t"]);
    host.ok(&["start", "fork"]);
    assert_eq!(add(&host, "fork", 1), "3");
}

#[test]
fn gc_removes_the_copy_of_a_restore_only_once_that_has_died() {
    let host = Host::new();
    host.create("w", "true");
    let draft = host.folder_of("w").join("rootfs.ext4.draft");
    fs::write(&draft, "a part").unwrap();
    let restoring = fs::File::open(host.folder_of("w").join("run.lock")).unwrap();
    restoring.lock().unwrap();
    host.ok(&["gc"]);
    assert!(draft.exists());
    restoring.unlock().unwrap();
    host.ok(&["gc"]);
    assert!(!draft.exists());
}

#[test]
fn a_clone_has_the_disk_and_a_history_of_its_own() {
    let host = Host::new();
    host.start_idle("a");
    sh(&host, "a", "echo kept >/file");
    refused(&host, &["clone", "a", "b"], "needs it stopped");
    host.ok(&["halt", "a"]);
    host.ok(&["clone", "a", "b"]);
    refused(&host, &["clone", "a", "b"], "already exists");
    host.ok(&["delete", "--force", "a"]);
    assert_eq!(
        (host.journal("b").len(), operations(&host, "b", "clone")[0]["source"].clone()),
        (3, json!("a"))
    );
    host.ok(&["start", "b"]);
    assert_eq!(sh(&host, "b", "hostname; cat /file"), "b\nkept");
}

#[test]
fn a_clone_is_sparse_and_never_parses_the_disk() {
    let host = Host::new();
    host.create("a", "true");
    let disk = |name| host.folder_of(name).join("rootfs.ext4");
    let garbage = fs::File::create(disk("a")).unwrap();
    garbage.set_len(1 << 30).unwrap();
    garbage.write_all_at(b"no file system", 1 << 29).unwrap();
    fs::write(host.folder_of("a").join("provisioned"), "").unwrap();
    host.ok(&["clone", "a", "b"]);
    let (copy, mut text) = (fs::File::open(disk("b")).unwrap(), [0; 14]);
    copy.read_exact_at(&mut text, 1 << 29).unwrap();
    let size = copy.metadata().unwrap();
    assert_eq!((&text, size.len()), (b"no file system", 1 << 30));
    assert!(size.blocks() < 8192 && host.folder_of("b").join("provisioned").exists());
}

#[test]
fn what_cannot_be_done_is_refused_by_name() {
    let host = Host::new();
    host.create("w", "true");
    refused(&host, &["snapshot", "create", "w"], "not running");
    refused(&host, &["snapshot", "create", "w", "--tag", "../x"], "cannot be a snapshot's tag");
    refused(&host, &["snapshot", "create", "w", "--forensic"], "--forensic");
    refused(&host, &["snapshot", "delete", "w", "t"], "no snapshot t");
    refused(&host, &["start", "w", "--from-snapshot", "t"], "no snapshot t");
    refused(&host, &["create", "f", "--from-snapshot", "w"], "WORKSPACE:TAG");
    refused(&host, &["create", "f", "--from-snapshot", "w:t"], "no snapshot t");
    for flag in ["--image", "--exec", "--memory", "--size-mib", "--kernel"] {
        refused(&host, &["create", "f", "--from-snapshot", "w:t", flag, "1"], flag);
    }
    host.ok(&["volume", "create", "data"]);
    host.ok(&["create", "v", "--image", BUSYBOX, "-v", "data:/data"]);
    refused(&host, &["snapshot", "create", "v"], "has volumes");
    assert!(tags(&host, "w").is_empty() && !host.folder_of("f").exists());
}
