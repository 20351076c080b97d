//! `cp`.

use std::fs;

use procfs::process::Process;

use super::{assert_refused, image_with_a_user};
use crate::support::{BUSYBOX, Host};

const TREE: &str = r#"
    long=$(printf 'x%.0s' {1..200})
    mkdir -p tree/{empty,locked,"a b/naïve 雪",$long}
    echo one >tree/locked/file; : >"tree/a b/naïve 雪/nothing"; echo two >tree/$'\xff\xfe\nline'
    seq 30000 >tree/$long/$long; ln tree/$long/$long tree/twin
    ln -s /etc/passwd tree/absolute; ln -s ".//$long/../$long/" tree/untidy
    chmod 751 tree/twin; chmod 555 tree/locked; chmod 1777 tree/empty
    touch -hd '2001-02-03 04:05:06.123456789' tree/{twin,absolute,locked,}
    touch -d '1969-06-01 00:00:00.25' tree/locked/file"#;

fn listing(host: &Host, folder: &str) -> String {
    let facts = "find . -printf '%p %y %m %T@ %l\n' -type f -printf '%p %n\n' -exec cksum {} +";
    host.bash(&format!("cd {folder}; {facts} | sort")).ok()
}

#[test]
fn essential_a_tree_goes_into_a_stopped_workspace_and_comes_back_the_same() {
    let host = Host::new();
    host.bash(TREE).ok();
    host.ok(&["create", "w", "--image", &image_with_a_user(&host)]);
    assert_eq!(host.json(&["cp", "tree", "w:/work"])["entries"], 13);
    assert_eq!(host.state_of("w"), "prepared");

    host.ok(&["start", "w"]);
    assert_eq!(host.sh("w", "find tree -exec stat -c %u:%g {} + | sort -u"), "1000:100\n");
    host.ok(&["cp", "w:/work/tree", "back"]);
    assert_eq!(listing(&host, "back"), listing(&host, "tree"));
    host.bash("chmod -R u+w tree back").ok();

    let kinds: Vec<_> = host
        .journal("w")
        .iter()
        .filter_map(|it| Some(it["payload"]["kind"].as_str()?.to_owned()))
        .collect();
    assert_eq!(kinds, ["copy_in", "exec", "copy_out"]);
    host.ok(&["events", "w", "--verify"]);
}

#[test]
fn destinations_follow_cp_and_a_failure_spoils_nothing() {
    let host = Host::new();
    host.ok(&["create", "w", "--image", BUSYBOX, "--size-mib", "16"]);
    host.ok(&["start", "w"]);
    let script = "mkdir d out; echo 1 >d/f; echo kept >kept; mkfifo d/pipe; ln -s out link
        truncate -s 32M large
        microagent cp d w:/new; microagent cp d w:/new; microagent cp d/f w:/new/renamed
        microagent cp w:/new/. out; microagent cp w:/new/f link/; microagent cp w:/new/d out/
        find out | sort";
    let copied = host.bash(script).exited(0);
    assert_eq!(copied.text(), "out\nout/d\nout/d/f\nout/f\nout/renamed\n");
    assert!(copied.stderr.contains("devices and pipes left out: 1"), "{copied:?}");

    assert_refused(
        &host,
        &[
            ("cp w:/absent kept", "not_found", "/absent"),
            ("cp absent w:/new", "not_found", "absent"),
            ("cp kept w:/absent/f", "not_found", "/absent/f"),
            ("cp kept ghost:/f", "not_found", "ghost"),
            ("cp w:/new kept", "permanent", "is a file"),
            ("cp w:/new link", "permanent", "symbolic link"),
            ("cp w:/new/f absent/", "permanent", "Not a directory"),
            ("cp w:/dev/zero kept", "permanent", "not a file"),
            ("cp large w:/new/f", "permanent", "No space left"),
            ("cp kept w:relative", "permanent", "absolute"),
            ("cp kept out", "permanent", "one side"),
        ],
    );
    assert_eq!(fs::read_to_string(host.scratch().join("kept")).unwrap(), "kept\n");
    assert_eq!(host.sh("w", "cd /new; cat f; ls -A"), "1\nd\nf\nrenamed\n");
    host.ok(&["pause", "w"]);
    assert_refused(&host, &[("cp kept w:/", "conflict", "paused")]);
}

/// `MICROAGENT_TEST_COPY_MIB` sets the size.
#[test]
fn a_large_copy_takes_little_memory() {
    const LIMIT_KIB: u64 = 64 << 10;
    const GUEST_BYTES: u64 = 512 << 20;
    let mib: u64 = std::env::var("MICROAGENT_TEST_COPY_MIB").map_or(72, |it| it.parse().unwrap());
    let host = Host::new();
    host.ok(&["create", "w", "--image", BUSYBOX, "--size-mib", &(mib + 256).to_string()]);
    host.ok(&["start", "w"]);
    let script = format!(
        "seq 9999 >large; truncate -s {mib}M large; seq 9999 >>large
        command time -ao peaks -f %M microagent cp large w:/large
        command time -ao peaks -f %M microagent cp w:/large back
        cmp large back; cat peaks"
    );
    let mut peaks: Vec<u64> =
        host.bash(&script).ok().lines().map(|it| it.parse().unwrap()).collect();

    let pid = host.json(&["status", "w"])["pid"].as_i64().unwrap();
    let supervisor = Process::new(pid.try_into().unwrap()).unwrap();
    let maps = supervisor.smaps().unwrap().into_iter();
    let guest = maps.filter(|map| map.address.1 - map.address.0 == GUEST_BYTES);
    let guest_kib = guest.map(|map| map.extension.map["Rss"]).sum::<u64>() >> 10;
    peaks.push(supervisor.status().unwrap().vmhwm.unwrap().saturating_sub(guest_kib));
    println!("peak KiB of cp in, cp out and the supervisor: {peaks:?}");
    assert!(peaks.len() == 3 && peaks.iter().all(|&peak| peak < LIMIT_KIB), "{peaks:?}");
}
