//! What init sets up around a run: the card, trusted authorities and files that are only in memory.

use std::fs;
use std::io::{self, Read, Write};

use microagent_image::fixture::{Entry, Layer, TestImage};

use crate::support::{BUSYBOX, Finish, Host, Live, World};

const BUNDLE: &str = "/run/microagent/ca-bundle.pem";

#[test]
fn essential_the_card_carries_full_frames_both_ways_and_through_a_pause() {
    const BYTES: usize = 3_000_000;
    let world = World::new();
    let host = world.host();
    // It answers only after the half-close, so that a client that cannot do both at once will do.
    let servers = [World::PUBLIC_V4, World::PUBLIC_V6].map(|address| {
        world.tcp((address, 7), |mut stream| {
            let mut bytes = Vec::new();
            stream.read_to_end(&mut bytes).unwrap();
            stream.write_all(&bytes).unwrap();
        })
    });
    host.start_idle("w");
    let script = format!(
        "cat /sys/class/net/eth0/mtu /sys/class/net/eth0/operstate /etc/resolv.conf
        head -c {BYTES} /dev/urandom >/dev/shm/sent
        for server in {} {}; do nc $server 7 </dev/shm/sent | cmp - /dev/shm/sent; done
        cd /sys/class/net/eth0/statistics; cat rx_errors rx_length_errors tx_errors",
        World::PUBLIC_V4,
        World::PUBLIC_V6
    );
    let mut transfer = Live::spawn(&mut host.command(&["exec", "w", "--", "sh", "-ec", &script]));
    assert_eq!(transfer.stdout.until("nameserver"), ["32000", "up", "nameserver 192.0.0.1"]);
    servers[0].wait_for(|_| true);
    host.ok(&["pause", "w"]);
    host.ok(&["resume", "w"]);
    assert_eq!(transfer.finish().ok(), "0\n0\n0\n");
}

#[test]
fn a_fork_has_its_own_secrets_and_its_idle_connections_to_the_outside_end() {
    let world = World::new();
    let host = world.host();
    for address in [World::PUBLIC_V4, World::PUBLIC_V6] {
        world.tcp((address, 7), |mut stream| {
            stream.write_all(b"hello\n").unwrap();
            let _ = io::copy(&mut stream, &mut io::sink());
        });
    }
    fs::write(host.scratch().join("secrets"), "OLD=1\nKEPT=before\n").unwrap();
    host.ok(&["create", "w", "--image", BUSYBOX, "--secrets-env-file", "secrets"]);
    host.ok(&["start", "w"]);
    let (v4, v6) = (World::PUBLIC_V4, World::PUBLIC_V6);
    host.sh(
        "w",
        &format!(
            "cd /dev/shm; mkfifo silence; exec 3<>silence
            (echo hello; cat) <&3 | nc -l -p 7 >/dev/null &
            until netstat -ltn | grep -q :7; do :; done
            for peer in {v4} {v6} 192.0.0.2; do
                (nc $peer 7 <&3 >$peer || :; touch ended-$peer) 2>/dev/null &
                until [ -s $peer ]; do :; done
            done"
        ),
    );
    host.ok(&["snapshot", "create", "w", "--tag", "t", "--acknowledge-secrets"]);
    assert_eq!(host.sh("w", "netstat -tn | grep -c ESTABLISHED"), "4\n");

    fs::write(host.scratch().join("secrets"), "NEW=2\nKEPT=after\n").unwrap();
    host.ok(&["create", "fork", "--from-snapshot", "w:t"]);
    host.ok(&["start", "fork"]);
    let script = format!(
        "netstat -tn | grep -c ESTABLISHED; cd /dev/shm
        until [ -e ended-{v4} -a -e ended-{v6} ]; do :; done
        nc {v4} 7 </dev/null; nc {v6} 7 </dev/null; cd /run/secrets; grep . *"
    );
    assert_eq!(host.sh("fork", &script), "2\nhello\nhello\nKEPT:after\nNEW:2\n");
}

#[test]
fn either_variable_can_name_a_file_or_a_folder_of_private_authorities() {
    let authority = rcgen::generate_simple_self_signed([]).unwrap().cert.pem();
    for (variable, path) in [("SSL_CERT_FILE", "own"), ("SSL_CERT_DIR", "own/ca.pem")] {
        let host = Host::new().with_variable(variable, path);
        fs::create_dir(host.scratch().join("own")).unwrap();
        fs::write(host.scratch().join("own/ca.pem"), &authority).unwrap();
        let trusted =
            host.ok(&["run", "builtin:busybox", "cat", "/run/microagent/authorities.pem"]);
        assert!(trusted.contains(&authority), "{variable}");
    }
}

#[test]
fn trust_joins_the_images_roots_and_nothing_of_a_run_reaches_a_copy_or_an_image() {
    let world = World::new();
    let host = Host::sharing(&["kernels", "templates"])
        .with_variable("SSL_CERT_FILE", world.authority_file());
    let image = TestImage::busybox()
        .layer(Layer::of([
            Entry::file("etc/ssl/certs/ca-certificates.crt", "its roots\n"),
            Entry::symlink("etc/resolv.conf", "../run/systemd/resolv.conf"),
        ]))
        .user("7:8")
        .env("SSL_CERT_FILE", "/etc/ssl/certs/ca-certificates.crt")
        .env("GIT_SSL_CAINFO", "/its/own");
    let image = host.archive(&image);
    fs::write(host.scratch().join("key"), "value").unwrap();
    let secrets = ["--secret", "KEY=file:key", "--secret-on-demand", "LATER=file:key"];
    host.ok(&[&["create", "w", "--image", &image, "-e", "PIP_CERT=mine"], &secrets[..]].concat());
    host.ok(&["start", "w"]);

    let variables = "echo $SSL_CERT_FILE $NODE_EXTRA_CA_CERTS $GIT_SSL_CAINFO $PIP_CERT";
    assert_eq!(host.sh("w", variables), format!("{BUNDLE} {BUNDLE} /its/own mine\n"));
    let files =
        "stat -c '%a %u:%g' /run/secrets/KEY /run/secrets-api.sock; stat -fc %T /run/secrets
        cat /etc/resolv.conf";
    assert_eq!(host.sh("w", files), "400 7:8\n600 7:8\ntmpfs\nnameserver 192.0.0.1\n");
    let more = "echo more >>/etc/ssl/certs/ca-certificates.crt";
    host.ok(&["exec", "w", "--user", "0", "--", "sh", "-c", more]);
    let bundle = host.sh("w", "cat $CURL_CA_BUNDLE");
    assert!(bundle.contains(&world.authority.pem()) && bundle.ends_with("its roots\nmore\n"));

    host.ok(&["cp", "w:/run", "copy"]);
    assert_eq!(host.bash("find copy ! -type d").ok(), "");
    host.run(&["cp", "w:/run/secrets/KEY", "copy"]).exited(1);
    assert_eq!(host.sh("w", "cat /run/secrets/KEY"), "value");

    host.ok(&["kill", "w", "--yes", "--reason", "test"]);
    host.ok(&["commit", "w", "local/new"]);
    let left = "readlink /etc/resolv.conf; find /run 2>/dev/null | grep -v '^/run$' || :";
    let left = host.ok(&["run", "--network", "isolated", "local/new", "sh", "-c", left]);
    assert_eq!(left, "../run/systemd/resolv.conf\n");
}
