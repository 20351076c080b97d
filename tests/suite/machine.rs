//! The machine that a workspace gets: its processors, memory, disk and kernel.

use crate::support::{BUSYBOX, Finish, Host, eventually};

/// Processors, MiB of memory and MiB of disk, as the guest counts them, then what `more` prints.
fn measure(host: &Host, flags: &[&str], more: &str) -> Vec<u64> {
    let script = format!(
        "nproc; free -m | awk '/Mem/ {{ print $2 }}'; df -Pm / | awk 'END {{ print $2 }}'; {more}"
    );
    let printed = host.ok(&[&["run"], flags, &[BUSYBOX, "sh", "-ec", &script]].concat());
    printed.lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn several_processors_and_memory_above_4_gib_survive_a_restore() {
    let flags = ["--cpus", "3", "--memory", "4608", "--size-mib", "100"];
    let more = "grep -c '^100000000-.* System RAM' /proc/iomem
        for cpu in 0 1 2; do taskset -c $cpu awk '{ print $39 }' /proc/self/stat; done";
    let measured = measure(&Host::new(), &flags, more);
    assert!(matches!(measured[..], [3, 4300..=4608, 80..=100, 1, 0, 1, 2]), "{measured:?}");
}

#[test]
fn a_profile_sizes_the_whole_machine() {
    let measured = measure(&Host::new(), &["--profile", "tiny"], "");
    assert!(matches!(measured[..], [1, 180..=256, 450..=512]), "{measured:?}");
}

#[test]
fn the_least_memory_that_is_accepted_boots() {
    let measured = measure(&Host::new(), &["--cold", "--memory", "192"], "");
    assert!(matches!(measured[..], [2, 100..=192, 900..=1024]), "{measured:?}");
}

#[test]
fn essential_freed_memory_returns_to_the_host_and_the_rest_is_intact() {
    let host = Host::new();
    host.start_idle("w");
    let sh = |script| host.sh("w", script);
    let held = || host.json(&["perf", "footprint", "w"])["rss_bytes"].as_u64().unwrap();
    sh("cp /bin/busybox /dev/shm/kept; dd if=/dev/zero of=/dev/shm/freed bs=1M count=48");
    let peak = held();
    sh("rm /dev/shm/freed");
    eventually(|| held() < peak - (24 << 20));
    sh(
        "cp /bin/busybox /dev/shm/new; cmp /dev/shm/kept /bin/busybox; cmp /dev/shm/new /bin/busybox",
    );
}

#[test]
fn a_size_out_of_range_is_refused_before_anything_is_made() {
    let host = Host::sharing(&[]);
    for (flag, value) in [
        ("--cpus", "0"),
        ("--cpus", "256"),
        ("--memory", "191"),
        ("--memory", "18446744073709551615"),
        ("--size-mib", "0"),
    ] {
        let refused = host.run(&["run", flag, value, BUSYBOX, "true"]).exited(1);
        assert!(refused.stderr.contains(&format!("{flag} must be between")), "{refused:?}");
    }
    assert_eq!(host.state_dir.read_dir().unwrap().count(), 0);
}

#[test]
fn a_named_kernel_is_booted_and_recorded_and_a_bad_one_is_refused_at_once() {
    let host = Host::sharing(&["images"]);
    // The default kernel, laid out as a distribution would, with a byte added to tell it apart.
    let script = r#"record=$1/default/kernel.json
        stored=$1/$(jq -r '.kernel.fingerprint | ltrimstr("sha256:")' "$record")
        tree=lib/modules/$(jq -r .kernel.release "$record")
        mkdir -p "$tree"
        printf '%s.ko\n' virtio_{mmio,console,blk,rng} overlay ext4 >"$tree/modules.builtin"
        for module in "$stored"/*.ko; do
            name=${module##*/??-}
            cp "$module" "$tree/$name"
            sed -i "/^$name/d" "$tree/modules.builtin"
        done
        { cat "$stored/image"; echo; } >vmlinuz
        sha256sum vmlinuz"#;
    let mut bash = host.program("bash");
    let listed = bash.args(["-ec", script, "bash"]).arg(Host::shared_stores().join("kernels"));
    let digest = listed.finish().ok()[..64].to_owned();

    let run = ["run", "--cold", "--kernel", "vmlinuz", "--keep", "--name", "w", BUSYBOX];
    let release = host.ok(&[&run[..], &["uname", "-r"]].concat());
    let verification = host.json(&["status", "w"])["verification"].take();
    assert_eq!(verification["kernel"]["recordedSHA256"], digest);
    assert_eq!(verification["kernelRelease"], release.trim());
    assert!(!host.state_dir.join("kernels/default").exists());

    std::fs::write(host.scratch().join("text"), "no kernel").unwrap();
    for bad in ["absent", "text"] {
        host.run(&["create", "x", "--image", BUSYBOX, "--kernel", bad]).exited(1);
        assert!(!host.folder_of("x").exists());
    }
}
