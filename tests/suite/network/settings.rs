//! Flags and files. No machine is started.

use std::fs;

use serde_json::{Value, json};

use crate::support::{BUSYBOX, Finished, Host};

fn create(host: &Host, flags: &str) -> Finished {
    host.run_line(&format!("--json create w --image {BUSYBOX} {flags}"))
}

fn write(host: &Host, name: &str, content: impl AsRef<[u8]>) {
    fs::write(host.scratch().join(name), content).unwrap();
}

#[test]
fn a_spec_a_policy_file_and_flags_merge_into_a_policy_that_is_on_the_record() {
    let host = Host::new();
    let spec = "
network:
  forwards: [{hostPort: 8080, guestPort: 80}]
  dns: [192.0.2.1]
  hosts: ['db:192.0.2.2', 'cache:192.0.2.3']
agent:
  allow: [spec.test]
  lockAllowlist: true";
    write(&host, "spec", spec);
    write(
        &host,
        "policy",
        r#"{"allow": ["File.Test.", "spec.test"], "passthrough": [".bank.test"]}"#,
    );
    let flags = "--file spec --egress-policy policy --egress-allow flag.test,[::1]:22 \
        --egress MITM --egress-max-conns 0 --dns 192.0.2.9:54 --add-host db:192.0.2.4";
    let preview = create(&host, &format!("{flags} --dry-run")).exited(0).json();
    create(&host, flags).exited(0);

    let shown = host.json(&["network", "status", "w"]);
    let policy = json!({
        "mode": "mitm",
        "allow": ["spec.test", "file.test", "flag.test", "[::1]:22"],
        "passthrough": [".bank.test"],
        "lock_allowlist": true,
        "caps": { "bytes_per_second": 100 << 20, "total_bytes": 50_u64 << 30, "connections": 0 },
    });
    let recorded = &host.journal("w")[1]["payload"]["manifest"];
    assert_eq!([&preview["egress"], &shown["egress"], &recorded["egress"]], [&policy; 3]);
    let network = json!({
        "mode": "user",
        "portForwards": [{ "protocol": "tcp", "host": "127.0.0.1", "hostPort": 8080, "guestPort": 80 }],
        "dns": ["192.0.2.9:54"],
        "hosts": [{ "name": "cache", "ip": "192.0.2.3" }, { "name": "db", "ip": "192.0.2.4" }],
        "ip": "192.0.0.2",
        "subnet": "192.0.0.0/29",
        "gateway": "192.0.0.1",
    });
    let status = host.json(&["status", "w"]);
    assert_eq!([&shown["network"], &status["network"]], [&network; 2]);
    assert_eq!(status["boundedOperations"]["egressMaxConcurrentConns"], 0);
    assert_eq!(host.json(&["network", "w"]), shown);
}

#[test]
fn a_policy_file_as_people_save_it_reads_like_a_clean_one() {
    let host = Host::new();
    let read = |content: &[u8]| -> Value {
        write(&host, "policy", content);
        create(&host, "--dry-run --egress-policy policy").exited(0).json()["egress"].clone()
    };
    let clean = "allow:\n  - a.test\n  - 10.0.0.1:80\n  - ::1\npassthrough:\n  - .b.test\n";
    let expected = read(clean.as_bytes());
    assert_eq!(expected["allow"], json!(["a.test", "10.0.0.1:80", "::1"]));
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n\r\n"));
    let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for variant in [
        windows.as_bytes(),
        &utf16,
        clean.to_uppercase().as_bytes(),
        b"{\n\t\"allow\": [\"a.test\", \"10.0.0.1:80\", \"::1\"],\n\t\"passthrough\": \".b.test\"\n}",
    ] {
        assert_eq!(read(variant), expected, "{}", variant.escape_ascii());
    }
}

#[test]
fn a_setting_that_is_doubtful_or_could_do_nothing_is_refused() {
    let host = Host::new();
    write(&host, "typo", "allow: [a.test]\npasthrough: [b.test]");
    write(&host, "deny", "allow: [a.test]\n\negress: off");
    write(&host, "url", "allow:\n- a.test\n- https://b.test/");
    write(&host, "long", (0..5000).fold("allow:".to_owned(), |all, it| format!("{all}\n- n{it}")));
    write(&host, "off", "agent: {egress: off}");
    write(&host, "cut", "network: {mode: isolated}\nagent: {allow: [a.test]}");
    write(&host, "fixed", "network: {ip: 192.0.2.1}");
    for (flags, kind, words) in [
        ("--egress off", "unsupported", "only way out"),
        ("--file off", "unsupported", "only way out"),
        ("--file fixed", "unsupported", "\"ip\""),
        ("-p 53:53/udp", "unsupported", "only TCP"),
        ("--egress on", "permanent", "broker or mitm"),
        ("-p 80", "permanent", "HOST_PORT:GUEST_PORT"),
        ("-p 80:80 -p localhost:80:81", "permanent", "twice"),
        ("--dns ns.test", "permanent", "IP[:PORT]"),
        ("--add-host db", "permanent", "NAME:IP"),
        ("--egress-allow *.a.test", "permanent", "\".a.test\""),
        (
            "--egress-policy typo",
            "permanent",
            "line 2: there is no key \"pasthrough\" here; the nearest is \"passthrough\"",
        ),
        ("--egress-policy deny", "permanent", "line 3: there is no key \"egress\""),
        ("--egress-policy url", "permanent", "line 3"),
        ("--egress-policy long", "permanent", "more than 4096"),
        ("--egress-policy absent", "permanent", "absent"),
        ("--file cut", "permanent", "isolated"),
        ("--network isolated -p 80:80", "permanent", "isolated"),
        ("--network isolated --egress broker", "permanent", "isolated"),
        ("--network isolated --egress-max-bps 1", "permanent", "isolated"),
        ("--network isolated --dns 192.0.2.1", "permanent", "isolated"),
        ("--network isolated --add-host db:192.0.2.1", "permanent", "isolated"),
    ] {
        create(&host, flags).refused(kind, words);
    }
    assert_eq!(host.json(&["list"])["workspaces"], json!([]));
}
