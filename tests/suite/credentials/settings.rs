//! The flags and files, with no machine.

use std::fs;

use serde_json::{Value, json};

use super::{BROKER, KEY};
use crate::support::world::Authority;
use crate::support::{BUSYBOX, Finished, Host};

const GRANT: &str = include_str!("grant.yaml");

fn host_with(files: &[(&str, &str)]) -> Host {
    let host = Host::new().with_variable("API_KEY", KEY);
    for (name, text) in files {
        let path = host.scratch().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    host
}

fn create(host: &Host, flags: &str) -> Finished {
    host.run_line(&format!("--json create w --image {BUSYBOX} {flags}"))
}

fn preview(host: &Host, flags: &str) -> Value {
    create(host, &format!("--dry-run {flags}")).exited(0).json()["credentials"].take()
}

#[track_caller]
fn assert_refused(finished: Finished, kind: &str, cause: &str) {
    assert!(!finished.mentions(KEY), "{finished:?}");
    finished.refused(kind, cause);
}

#[test]
fn a_broker_that_is_unsafe_or_unclear_is_refused_and_a_literal_is_not_repeated() {
    let (ca, spec) = (Authority::new("CA").pem(), format!("agent: {{cred-swap: [{KEY}]}}"));
    let host = host_with(&[("grant.yaml", GRANT), ("ca.pem", &ca), ("spec.yaml", &spec)]);
    let semantic = BROKER.replace("trusted-upstream", "semantic --broker-grant grant.yaml");
    let second = "--broker-endpoint upstream=https://b.test;assurance=trusted-upstream;secret";
    let on_loopback = |flags: &str| flags.replace("https://api.test", "http://127.0.0.1:1");
    for (flags, cause) in [
        (BROKER.replace("env:API_KEY", KEY), "never by its value"),
        (BROKER.replace("API=env:API_KEY", KEY), "NAME=REFERENCE"),
        (BROKER.replace("api.test", &format!("me:{KEY}@api.test")), "a login"),
        (BROKER.replace("/v1", &format!("/?key={KEY}")), "a query"),
        (BROKER.replace("https://", ""), "not an https:// URL"),
        (BROKER.replace("--broker-assurance trusted-upstream", ""), "needs an assurance"),
        (BROKER.replace("trusted-upstream", "semantic"), "has a grant if"),
        (format!("{BROKER} --broker-grant grant.yaml"), "has a grant if"),
        (format!("{BROKER} --broker-ca grant.yaml"), "certificates in PEM"),
        (format!("{} --broker-ca ca.pem", on_loopback(BROKER)), "needs an https://"),
        (on_loopback(&semantic), "must use https"),
        (format!("{semantic} --broker-proxy"), "be a proxy"),
        (format!("{BROKER} --broker-proxy --egress mitm"), "past --egress mitm"),
        ("--broker-proxy".into(), "needs an upstream"),
        (format!("{second}=B={KEY}"), "never by its value"),
        (format!("{second}=B=env:B;{KEY}"), "part 4"),
        (format!("{BROKER} {second}=API=env:B"), "two different references"),
        (format!("{BROKER} {second}=B=env:B;base-url-env=API_URL"), "set twice"),
        (format!("{BROKER} --broker-proxy {second}=B=env:B;proxy"), "only one broker"),
        ("--file spec.yaml".into(), "provider is one of"),
    ] {
        assert_refused(create(&host, &flags), "permanent", cause);
    }
    assert_refused(create(&host, &BROKER.replace("https", "http")), "policy_denied", "plain HTTP");
    assert_refused(create(&host, &format!("{second}=B=env:B;capture")), "unsupported", "capture");
    assert_refused(create(&host, "--broker-capture"), "unsupported", "--broker-capture");
    create(&host, &on_loopback(BROKER)).ok();
}

#[test]
fn a_swap_that_could_not_happen_is_refused_and_a_literal_is_not_repeated() {
    let host = host_with(&[]);
    let mitm = "--egress mitm --cred-swap";
    for (flags, cause) in [
        ("--cred-swap openai".into(), "needs --egress mitm"),
        ("--cred-swap openai --network isolated".into(), "needs --egress mitm"),
        (format!("{mitm} openai={KEY}"), "never by its value"),
        (format!("{mitm} {KEY}"), "provider is one of"),
        (format!("{mitm} openai --egress-passthrough .openai.com"), "passed through"),
        (format!("{mitm} openai --egress-lock-allowlist"), "locked allowlist"),
    ] {
        assert_refused(create(&host, &flags), "permanent", cause);
    }
    let usual = "domains: a.test, key_ref: 'env:A'";
    for (keys, kind, cause) in [
        ("token_url: x, type: oauth2-cc".into(), "unsupported", "oauth2-cc"),
        ("type: jwt-bearer".into(), "unsupported", "jwt-bearer"),
        (format!("{usual}, type: other"), "permanent", "`static`"),
        (format!("domains: a.test, key_ref: {KEY}"), "permanent", "never by its value"),
        (format!("{usual}, format: Bearer {KEY}"), "permanent", "{key}"),
        (format!("{usual}, header: Host"), "permanent", "cannot set"),
        (format!("{usual}, haeder: x"), "permanent", "nearest is \"header\""),
        (usual.replace("a.test", ".a.test"), "permanent", "exact host names"),
        (usual.replace("a.test", "api.openai.com"), "permanent", "two credential swaps"),
    ] {
        fs::write(host.scratch().join("swaps"), format!("swaps: {{a: {{{keys}}}}}")).unwrap();
        let flags = format!("{mitm} openai --egress-swap-config swaps");
        assert_refused(create(&host, &flags), kind, cause);
    }
}

#[test]
fn flags_replace_the_files_brokers_and_add_to_its_swaps() {
    let spec = "agent:
      egress: mitm
      cred-swap: [openai=file:key, Groq]
      brokers:
        - {upstream: 'https://a.test', secret: 'A=file:key', assurance: semantic, grant: grant.yaml}
        - {upstream: 'https://b.test', secret: 'B=env:B', assurance: trusted-upstream, ca: ca.pem}";
    let made = rcgen::generate_simple_self_signed(["b.test".into()]).unwrap();
    let with_key = made.signing_key.serialize_pem() + &made.cert.pem();
    let host =
        host_with(&[("p/spec.yaml", spec), ("p/grant.yaml", GRANT), ("p/ca.pem", &with_key)]);
    let key = format!("file:{}/p/key", host.scratch().display());

    let read = preview(&host, "--file p/spec.yaml");
    assert_eq!(
        [&read["brokers"][0]["reference"], &read["swaps"]["openai"]["reference"]],
        [&*key; 2]
    );
    assert_eq!(read["brokers"][0]["grant"]["operations"][0]["name"], "read-note");
    assert_eq!(read["brokers"][1]["authorities"], made.cert.pem());
    assert_eq!(read["swaps"]["groq"]["reference"], "env:GROQ_API_KEY");

    let laid = preview(&host, &format!("--file p/spec.yaml {BROKER} --cred-swap groq=env:G"));
    assert_eq!(laid["brokers"].as_array().unwrap().len(), 1);
    assert_eq!(laid["brokers"][0]["url_variables"], json!(["API_URL"]));
    assert_eq!(laid["swaps"]["groq"]["reference"], "env:G");
    assert_eq!(laid["swaps"]["openai"], read["swaps"]["openai"]);
}

#[test]
fn a_grant_reads_the_same_however_it_was_saved() {
    let saved = GRANT.replace("maxBytes", "max_bytes").replace("effect: read", "Effect: READ");
    let saved = format!("\u{feff}\n{saved}").replace('\n', "\r\n");
    let mistyped = GRANT.replace("required", "requierd");
    let host = host_with(&[("clean", GRANT), ("saved", &saved), ("mistyped", &mistyped)]);
    let flags =
        |file| BROKER.replace("trusted-upstream", &format!("semantic --broker-grant {file}"));
    assert_eq!(preview(&host, &flags("saved")), preview(&host, &flags("clean")));
    assert_refused(create(&host, &flags("mistyped")), "permanent", "line 11");
}

#[test]
fn a_key_that_is_missing_or_also_given_to_the_guest_stops_the_start() {
    let padded = format!(" {KEY} ");
    let host = host_with(&[("lines", "one\ntwo\n"), ("padded", &padded), ("short", "pin")]);
    let from = |file| BROKER.replace("env:API_KEY", file);
    for (flags, kind, cause) in [
        (BROKER.replace("env:API_KEY", "env:ABSENT"), "permanent", "ABSENT is not set"),
        (from("file:lines"), "permanent", "one line"),
        (from("file:padded") + " -e API_KEY", "policy_denied", "the variable \"API_KEY\""),
        (from("file:short") + " --secret S=file:short", "policy_denied", "the secret S"),
        (format!("{BROKER} -e API_KEY"), "policy_denied", "the variable \"API_KEY\""),
        (format!("{BROKER} --secret S=env:API_KEY"), "policy_denied", "the secret S"),
        (format!("{BROKER} --secret-on-demand D=env:API_KEY"), "policy_denied", "the secret D"),
    ] {
        create(&host, &flags).ok();
        assert_refused(host.run(&["--json", "start", "w"]), kind, cause);
        assert_eq!(host.state_of("w"), "prepared");
        host.ok(&["delete", "w", "--yes"]);
    }
}
