//! The broker, for an upstream that is trusted with any request.

use std::fs;

use super::{BROKER, KEY, careless, files_with, host_with_key, sh};
use crate::support::world::Authority;
use crate::support::{BUSYBOX, World};

/// Quiet, because the progress bar is made of the stars that cover a key.
const GET: &str = "wget -qS -O- --header 'x-api-key: @secret:API'";

#[test]
fn essential_an_isolated_guest_uses_a_key_that_is_nowhere_in_its_memory_disks_or_state() {
    const CONTROL: &str = "sk-control-3f8a60d1c9e2b574";
    let world = World::new();
    let host = host_with_key(&world);
    let api = world.https("api.test", World::PUBLIC_V4, |request, reply| {
        reply.ok(format!("{CONTROL} {}", request.header("x-api-key").unwrap()));
    });
    host.start("w", BUSYBOX, &format!("--network isolated {BROKER} --broker-proxy"));

    // The control value arrives and is kept exactly as an echo of the key would be.
    let printed =
        sh(&host, &format!("{GET} -Y off -O /answer $API_URL/models; sync; wc -c /answer"));
    assert!(printed.contains("200 OK"), "{printed}");
    let [request] = &api.seen()[..] else { panic!("{:?}", api.seen()) };
    assert_eq!((&*request.target, request.header("x-api-key")), ("/v1/models", Some(KEY)));
    let direct = sh(&host, &format!("nc {} 443 </dev/null", World::PUBLIC_V4));
    assert!(direct.contains("unreachable"), "{direct}");
    assert!(sh(&host, &format!("wget -O- http://{}/", World::PUBLIC_V4)).contains("403"));

    host.ok(&["snapshot", "create", "w", "--tag", "dump"]);
    host.ok(&["halt", "w"]);
    assert_eq!(files_with(&host, KEY), [""; 0]);
    let (disks, memory): (Vec<_>, Vec<_>) =
        files_with(&host, CONTROL).into_iter().partition(|path| path.ends_with(".ext4"));
    assert_eq!(disks.len(), 2, "{disks:?}");
    assert!(memory.iter().any(|path| path.contains("/dump/")), "{memory:?}");

    let request = &host.payloads("w", "broker.request")[0];
    assert_eq!([&request["verdict"], &request["host"]], ["allow", "api.test"]);
    assert_eq!(request["secret_refs"][0], "API");
    assert_eq!(host.payloads("w", "broker.response")[0]["status"], 200);
    assert_eq!(host.payloads("w", "secret.access")[0]["access"], "broker");
    assert!(host.ok(&["--json", "events", "w"]).contains("broker_request_allow"));
    let records = host.ok(&["--json", "egress", "w"]);
    assert!(records.contains("broker_request_allow") && !records.contains("/models"), "{records}");
}

#[test]
fn the_key_goes_to_its_upstream_alone_and_no_echo_or_redirect_brings_it_back() {
    let world = World::new();
    let host = host_with_key(&world);
    let api = world.https("api.test", World::PUBLIC_V4, careless);
    let other = world.http((World::OTHER_V4, 80), careless);
    world.dns.set("other.test", &[World::OTHER_V4]);
    host.start("w", BUSYBOX, BROKER);
    let covered = "*".repeat(KEY.len());

    assert_eq!(sh(&host, &format!("{GET} $API_URL/echo")).matches(&covered).count(), 2);
    assert!(sh(&host, &format!("{GET} $API_URL/trickle")).contains(&covered));
    assert!(sh(&host, &format!("{GET} $API_URL/away")).contains("answered"));
    assert!(sh(&host, &format!("{GET} http://other.test/echo")).contains("x-seen: @secret:API"));
    assert_eq!(other.seen()[0].target, format!("/?k={covered}"));
    assert!(other.seen().iter().all(|it| it.header("x-api-key") == Some("@secret:API")));

    sh(&host, "wget -O- --post-data @secret:API $API_URL/find?key=@secret:API");
    let request = api.seen().pop().unwrap();
    assert_eq!(request.target, format!("/v1/find?key={KEY}"));
    assert_eq!(request.body, b"@secret:API");

    assert!(sh(&host, "wget -O- --header 'x-api-key: @secret:OTHER' $API_URL").contains("403"));
    assert_eq!(api.seen().len(), 4);
    assert_eq!(host.payloads("w", "broker.request")[4]["rule"], "unresolved_secret_ref");
    assert_eq!(host.payloads("w", "broker.response")[0]["rule"], "credential_disclosure");
}

#[test]
fn each_endpoint_has_its_own_port_key_and_trust_and_one_may_be_the_proxy() {
    let world = World::new();
    let host = host_with_key(&world).with_variable("SECOND_KEY", "the-second-key");
    let own = Authority::new("The upstream's own");
    fs::write(host.scratch().join("own.pem"), own.pem()).unwrap();
    let private = world.https_with((World::PRIVATE_V4, 443), own.server(&["own.test"]), careless);
    world.dns.set("own.test", &[World::PRIVATE_V4]);
    let api = world.https("api.test", World::PUBLIC_V4, careless);
    let public = world.http((World::OTHER_V4, 80), careless);
    let inside = world.http((World::PRIVATE_V4, 80), careless);
    let endpoint = |settings| format!("--broker-endpoint assurance=trusted-upstream;{settings} ");
    let endpoints = [
        "upstream=https://own.test;secret=API=env:API_KEY;ca=own.pem;proxy",
        "upstream=https://api.test;secret=SECOND=env:SECOND_KEY;base-url-env=SECOND_URL",
        "upstream=https://own.test;secret=API=env:API_KEY;base-url-env=UNTRUSTED_URL",
    ];
    host.start("w", BUSYBOX, &endpoints.map(endpoint).concat());

    assert!(sh(&host, &format!("{GET} http://127.0.0.1:18888/")).contains("answered"));
    assert_eq!(private.seen()[0].header("x-api-key"), Some(KEY));
    assert!(sh(&host, &format!("{GET} $SECOND_URL/")).contains("403"));
    sh(&host, "wget -O- --header 'x-api-key: @secret:SECOND' $SECOND_URL/");
    assert_eq!(api.seen()[0].header("x-api-key"), Some("the-second-key"));
    assert!(sh(&host, &format!("{GET} $UNTRUSTED_URL/")).contains("502"));
    assert_eq!(private.seen().len(), 1);

    assert!(sh(&host, &format!("{GET} http://{}/", public.address)).contains("answered"));
    assert_eq!(public.seen()[0].header("x-api-key"), Some("@secret:API"));
    assert!(sh(&host, &format!("{GET} http://{}/", inside.address)).contains("403"));
    assert!(inside.seen().is_empty());
}
