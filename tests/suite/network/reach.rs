//! Which of a workspace's machines have its network.

use std::fs;
use std::net::TcpListener;

use serde_json::json;

use super::{Guest, Records};
use crate::support::{BUSYBOX, Host, World};

#[test]
fn set_up_and_a_clone_have_the_network_and_the_policy_and_an_errand_needs_neither() {
    let world = World::new();
    let host = world.host();
    world.http((World::PUBLIC_V4, 80), |_, reply| reply.ok("fetched"));
    for name in ["listed.test", "other.test"] {
        world.dns.set(name, &[World::PUBLIC_V4]);
    }
    let fetch = "wget -qO /page http://listed.test/ && ! wget -q http://other.test/ 2>/dev/null";
    fs::write(host.scratch().join("setup"), fetch).unwrap();
    fs::write(host.scratch().join("key"), "value").unwrap();
    let flags = "--setup-file setup --egress-lock-allowlist --egress-allow listed.test \
        -p 8080:80 --secret KEY=file:key";
    let records = Guest::start(&host, "w", BUSYBOX, flags).finish();
    records.find("egress_allow", json!({ "host": "listed.test" }));

    host.ok(&["clone", "w", "copy"]);
    let _taken = TcpListener::bind("127.0.0.1:8080").unwrap();
    host.ok(&["start", "copy"]);
    let copy = Guest { host: &host, name: "copy" };
    copy.sh(fetch);
    copy.finish().find("egress_dns_deny", json!({ "host": "other.test" }));

    // A start would now fail, for the port and for the secret.
    fs::remove_file(host.scratch().join("key")).unwrap();
    host.ok(&["cp", "w:/page", "page"]);
    assert_eq!(fs::read_to_string(host.scratch().join("page")).unwrap(), "fetched");
    assert_eq!(Records::of(&host, "w").0, records.0);
    assert!(!world.dns.was_asked_for("other.test"));
}

#[test]
fn an_isolated_workspace_takes_a_resolver_and_added_hosts_only_for_its_broker() {
    let host = Host::new();
    let create = "microagent create w --image builtin:busybox --dry-run --network isolated";
    let broker = "--broker-upstream https://api.test --broker-secret KEY=env:KEY \
        --broker-assurance trusted-upstream";
    for flag in ["--dns 192.0.2.1", "--add-host api.test:192.0.2.1"] {
        assert!(host.bash(&format!("{create} {flag}")).exited(1).stderr.contains("isolated"));
        host.bash(&format!("{create} {flag} {broker}")).ok();
    }
}
