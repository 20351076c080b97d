//! `--egress mitm`, with its swaps and its authority.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Mutex, mpsc};

use super::{BROKER, KEY, careless, files_with, host_with_key, sh};
use crate::support::world::Authority;
use crate::support::{BUSYBOX, Finish, Live, World, debian_with_clients, patience};

/// In the world this name leads to the test's own server.
const PROVIDER: &str = "api.anthropic.com";

const SWAPS: &str = "swaps:
  notes: {type: static, domains: [notes.test, impostor.test], key_ref: 'env:API_KEY'}";

const CLIENTS: &str = r#"export URL=https://api.anthropic.com/v1/messages
curl -sS -H "x-api-key: $ANTHROPIC_API_KEY" $URL
python3 -c 'import os, urllib.request as web; print(web.urlopen(os.environ["URL"]).read().decode(), end="")'
node -e 'require("https").get(process.env.URL, it => it.pipe(process.stdout))'
curl -sS https://notes.test"#;

#[test]
fn curl_python_and_node_trust_the_interception_and_only_the_upstream_sees_the_key() {
    let world = World::new();
    let host = host_with_key(&world).with_variable("ANTHROPIC_API_KEY", KEY);
    let provider = world.https(PROVIDER, World::PUBLIC_V4, careless);
    let notes = world.https("notes.test", World::PUBLIC_V6, careless);
    let other = world.https("other.test", World::OTHER_V4, careless);
    let plain = world.http((World::PUBLIC_V4, 80), careless);
    let untrusted = Authority::new("Nobody").server(&["impostor.test"]);
    let impostor = world.https_with((World::OTHER_V4, 8443), untrusted, careless);
    world.dns.set("impostor.test", &[World::OTHER_V4]);
    world.https_with((World::OTHER_V4, 444), world.authority.server(&["pinned.test"]), careless);
    world.dns.set("pinned.test", &[World::OTHER_V4]);
    fs::write(host.scratch().join("swaps.yaml"), SWAPS).unwrap();
    let flags = "--egress mitm --cred-swap anthropic --egress-swap-config swaps.yaml \
        --egress-passthrough pinned.test";
    host.start("w", &debian_with_clients(), flags);

    assert_eq!(sh(&host, CLIENTS), "answered\n".repeat(4));
    let keys: Vec<_> =
        provider.seen().iter().map(|it| it.header("x-api-key") == Some(KEY)).collect();
    assert_eq!(keys, [true; 3]);
    assert_eq!(notes.seen()[0].header("authorization"), Some(&*format!("Bearer {KEY}")));
    let issuer = |url| sh(&host, &format!("curl -sv {url} 2>&1 | grep issuer:"));
    assert!(issuer("https://other.test").contains("microagent w"));
    assert!(issuer("https://pinned.test:444").contains("The world's authority"));

    let curl =
        |url: &str| sh(&host, &format!(r#"curl -sSi -H "x-api-key: $ANTHROPIC_API_KEY" {url}"#));
    for path in ["echo", "trickle", "away"] {
        assert!(curl(&format!("https://{PROVIDER}/{path}")).contains(&"*".repeat(KEY.len())));
    }
    curl(&format!("https://other.test http://{PROVIDER}"));
    for server in [other, plain] {
        assert_eq!(server.seen().pop().unwrap().header("x-api-key"), Some("@secret:anthropic"));
    }
    assert!(curl(&format!("-H 'Host: other.test' https://{PROVIDER}")).contains("421"));
    assert!(curl("https://impostor.test:8443").contains("502"));
    assert!(impostor.seen().is_empty());

    let swap = &host.payloads("w", "broker.request")[0];
    assert_eq!([&swap["assurance"], &swap["secret_refs"][0]], ["swap", "anthropic"]);
    host.ok(&["halt", "w"]);
    assert_eq!(files_with(&host, KEY), [""; 0]);
}

#[test]
fn an_event_reaches_the_guest_before_the_next_is_sent() {
    let world = World::new();
    let host = host_with_key(&world);
    let (acknowledge, acknowledged) = mpsc::channel();
    let acknowledged = Mutex::new(acknowledged);
    let api = world.https("api.test", World::PUBLIC_V4, move |_, reply| {
        let events = (0..3).map(|number| {
            if number > 0 {
                acknowledged.lock().unwrap().recv_timeout(patience()).unwrap();
            }
            format!("data: {number}\n\n")
        });
        reply.stream("200 OK\r\ncontent-type: text/event-stream", events);
    });
    let swaps = "swaps: {API: {domains: api.test, header: x-api-key, key_ref: 'env:API_KEY'}}";
    fs::write(host.scratch().join("swaps.yaml"), swaps).unwrap();
    let flags = format!("{BROKER} --egress mitm --egress-swap-config swaps.yaml");
    host.start("w", &debian_with_clients(), &flags);

    for url in ["http://127.0.0.1:18888", "https://api.test"] {
        let curl = ["curl", "-sSN", "-H", "x-api-key: @secret:API", url];
        let mut curl = Live::spawn(host.command(&["exec", "w", "--stream", "--"]).args(curl));
        for number in 0..2 {
            curl.stdout.until(&format!("data: {number}"));
            acknowledge.send(()).unwrap();
        }
        assert!(curl.finish().ok().contains("data: 2"));
        assert_eq!(api.seen().pop().unwrap().header("x-api-key"), Some(KEY));
    }
}

#[test]
fn a_workspace_keeps_its_authority_a_fork_shares_it_and_a_clone_gets_its_own() {
    let world = World::new();
    let host = host_with_key(&world);
    let api = world.https("api.test", World::PUBLIC_V4, careless);
    host.start("w", BUSYBOX, &format!("--egress mitm {BROKER}"));
    let trusted = |name| host.ok(&["exec", name, "--", "cat", "/run/microagent/authorities.pem"]);
    let first = trusted("w");
    assert!(first.contains("CERTIFICATE") && !first.contains("KEY---"), "{first}");
    let stored = fs::metadata(host.folder_of("w").join("authority.json")).unwrap();
    assert_eq!(stored.permissions().mode() & 0o777, 0o600);

    let script = "microagent snapshot create w --tag t; microagent halt w
        microagent create fork --from-snapshot w:t; microagent clone w clone
        for name in w fork clone; do microagent start $name; done";
    host.bash(script).ok();
    assert_eq!([trusted("w"), trusted("fork")], [&*first; 2]);
    assert_ne!(trusted("clone"), first);
    let get = "wget -qO- --header 'x-api-key: @secret:API' $API_URL";
    assert_eq!(host.ok(&["exec", "fork", "--", "sh", "-c", get]), "answered\n");
    assert_eq!(api.seen()[0].header("x-api-key"), Some(KEY));
}

/// Busybox's TLS is too old and a real client too slow in the lab, so the guest relays the host's.
#[test]
fn essential_a_swap_sets_the_key_under_the_authority_that_the_guest_trusts() {
    let world = World::new();
    let host = host_with_key(&world);
    let provider = world.https(PROVIDER, World::PUBLIC_V4, careless);
    let flags = ["--egress", "mitm", "--cred-swap", "anthropic=env:API_KEY", "-p", "4443:443"];
    let relay = format!(
        "cat $SSL_CERT_FILE; nc -l -p 443 -e nc {PROVIDER} 443 & \
        until netstat -ltn | grep -q :443; do :; done; echo listening; wait"
    );
    let mut run = host.command(&["run"]);
    let mut run = Live::spawn(run.args(flags).args([BUSYBOX, "sh", "-c", &relay]));
    fs::write(host.scratch().join("trusted"), run.stdout.until("listening").join("\n")).unwrap();
    let curl =
        format!("curl -sS --cacert trusted --connect-to ::127.0.0.1:4443 https://{PROVIDER}/echo");
    assert_eq!(host.bash(&curl).ok(), "*".repeat(KEY.len()));
    assert_eq!(provider.seen()[0].header("x-api-key"), Some(KEY));
    run.finish().ok();
}
