//! The guest's init: whom the workload runs as, where, and with what around it.

use std::fs;

use microagent_image::fixture::{Entry, Layer, TestImage};
use serde_json::json;

use crate::support::{BUSYBOX, Host};

fn with_accounts() -> TestImage {
    TestImage::busybox().layer(Layer::of([
        Entry::file("etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:1000:100::/home/app:/bin/sh\n"),
        Entry::file("etc/group", "root:x:0:\nusers:x:100:\nstaff:x:50:app\n"),
    ]))
}

/// The host's bash, with its libraries.
fn bash(host: &Host) -> Layer {
    let libraries = host.bash("ldd /bin/bash").ok();
    let paths = libraries.split_whitespace().filter(|word| word.starts_with('/'));
    let copy = |path| Entry::file(path, fs::read(path).unwrap()).mode(0o755);
    Layer::of(paths.chain(["/bin/bash"]).map(copy))
}

#[test]
fn the_images_user_is_obeyed_and_an_unknown_one_never_becomes_root() {
    let host = Host::new();
    let run_as = |user| {
        let image = host.archive(&with_accounts().user(user));
        let script = "echo $(id -u) $(id -g) $HOME $(grep -E 'Groups|CapEff' /proc/self/status)";
        host.run(&["--json", "run", &image, "sh", "-c", script]).json()["result"].take()
    };
    let powerless = "CapEff: 0000000000000000\n";
    assert_eq!(run_as("app")["stdout"], format!("1000 100 /home/app Groups: 50 100 {powerless}"));
    assert_eq!(run_as("4242")["stdout"], format!("4242 0 / Groups: 0 {powerless}"));

    let ghost = run_as("ghost");
    assert_eq!(json!([ghost["reason"], ghost["stdout"]]), json!(["start_error", ""]));
    assert!(ghost["start_error"].as_str().unwrap().contains("no user \"ghost\""), "{ghost}");
}

#[test]
fn the_images_command_runs_alike_on_first_use_cached_cold_and_detached() {
    let host = Host::sharing(&["kernels", "templates"]);
    let greet = Entry::file("opt/tools/greet", "#!/bin/sh\necho $PWD $GREETING \"$@\"\n");
    let image = TestImage::busybox()
        .layer(Layer::of([greet.mode(0o755)]))
        .env("PATH", "/opt/tools:/bin")
        .env("GREETING", "hello")
        .working_dir("/not/in/a/layer")
        .entrypoint(["greet", "fixed"])
        .cmd(["default"]);
    let image = host.archive(&image);
    let expected = "/not/in/a/layer hello fixed default\n";

    assert_eq!(host.ok(&["run", &image]), expected);
    assert_eq!(host.ok(&["run", &image]), expected);
    assert_eq!(host.ok(&["run", "--cold", &image]), expected);
    host.ok(&["create", "w", "--image", &image, "--image-command"]);
    host.ok(&["start", "w", "--wait"]);
    assert_eq!(host.json(&["result", "w"])["result"]["stdout"], expected);

    let overridden = host.ok(&["run", "-e", "GREETING=bye", &image, "given"]);
    assert_eq!(overridden, "/not/in/a/layer bye fixed given\n");
}

#[test]
fn essential_orphans_are_reaped_and_an_ordinary_user_can_reopen_its_streams() {
    let host = Host::new();
    let image = host.archive(&with_accounts().layer(bash(&host)).user("app"));
    // A zombie keeps its folder in /proc, so the loop ends only if init reaps every orphan.
    let script = r#"
        for pid in $(for _ in {1..200}; do (: & echo $!); done); do
            while [[ -e /proc/$pid ]]; do :; done
        done
        cat <(echo ok) >/dev/stdout
        echo fine >/dev/stderr"#;
    let finished = host.run(&["run", "--timeout", "0", &image, "/bin/bash", "-c", script]);
    assert_eq!(finished.stderr, "fine\n");
    assert_eq!(finished.ok(), "ok\n");
}

#[test]
fn the_workload_finds_the_usual_mounts_a_name_and_only_loopback() {
    let host = Host::new();
    let script =
        "stat -fc %T /proc /sys /dev/pts /dev/shm; hostname; cat /sys/class/net/eth0/operstate
        ping -c1 box >/dev/null && echo reached; umask; ls /proc/self/fd | wc -l
        grep SigBlk /proc/self/status";
    let printed =
        host.ok(&["run", "--name", "box", "--network", "isolated", BUSYBOX, "sh", "-c", script]);
    let lines: Vec<_> = printed.lines().collect();
    let (standard_and_listing, unblocked) = ("4", "SigBlk:\t0000000000000000");
    assert_eq!(lines[..4], ["proc", "sysfs", "devpts", "tmpfs"]);
    assert_eq!(lines[4..], ["box", "down", "reached", "0022", standard_and_listing, unblocked]);
}

#[test]
fn a_program_that_cannot_be_executed_is_a_start_error_with_its_cause() {
    let host = Host::new();
    let image = TestImage::busybox().layer(Layer::of([
        Entry::file("plain", "#!/bin/sh\n"),
        Entry::file("orphan", "#!/no/such/shell\n").mode(0o755),
        Entry::file("garbage", "echo never\n").mode(0o755),
    ]));
    let image = host.archive(&image);
    for (program, code, cause) in [
        ("absent", 127, "not found in PATH"),
        ("/plain", 126, "Permission denied"),
        ("/orphan", 126, "interpreter"),
        ("/garbage", 126, "Exec format error"),
    ] {
        let answer = host.run(&["--json", "run", &image, program]).exited(code).json();
        assert!(answer["result"]["start_error"].as_str().unwrap().contains(cause), "{answer}");
    }
}

#[test]
fn odd_files_where_init_looks_neither_hang_it_nor_stop_the_workload() {
    let host = Host::new();
    let image = TestImage::busybox().user("7").env("PATH", "/private:/bin").layer(Layer::of([
        Entry::fifo("etc/passwd"),
        Entry::symlink("etc/group", "/dev/zero"),
        Entry::symlink("etc/hosts", "/no/such/file"),
        Entry::file("proc", ""),
        Entry::symlink("dev", "/tmp"),
        Entry::file("private/sh", "only root may run this").mode(0o700),
    ]));
    // Not `id`, which would wait on that pipe itself.
    let script = "stat -c %u /proc/$$/; head -n1 /etc/hosts; test -c /dev/null -a -d /proc/1 -a ! -e /tmp/null";
    let printed = host.ok(&["run", &host.archive(&image), "sh", "-c", script]);
    assert_eq!(printed, "7\n127.0.0.1\tlocalhost\n");
}

#[test]
fn an_account_file_past_the_limit_is_a_start_error() {
    let host = Host::new();
    let passwd = Entry::file("etc/passwd", vec![b'\n'; (16 << 20) + 1]);
    let image = host.archive(&TestImage::busybox().layer(Layer::of([passwd])));
    let answer = host.run(&["--json", "run", &image, "true"]).exited(125).json();
    assert_eq!(answer["result"]["start_error"], "cannot read /etc/passwd: file too large");
}
