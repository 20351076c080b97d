//! Pulls, from a mock hub.

use std::fs;
use std::io::Write;
use std::sync::{Arc, Mutex};

use microagent::Digest;
use serde_json::json;

use super::RUNNER;
use crate::registries::mock::{Mock, reply};
use crate::support::{BUSYBOX, Host, StopOnDrop};

const NAME: &str = "hf.co/org/repo/m.gguf";

fn serving(answer: impl Fn(&str) -> Vec<u8> + Send + Sync + 'static) -> Mock {
    Mock::new(move |request, stream| drop(stream.write_all(&answer(request))))
}

fn tagged(content: &str) -> Vec<u8> {
    reply(&format!("200 OK\r\netag: \"{}\"", Digest::of(content).hex()), content)
}

fn host_of(hub: &Mock) -> Host {
    Host::new()
        .with_variable("HF_ENDPOINT", format!("http://{}/", hub.address))
        .with_variable("HF_TOKEN", "hf_private\n")
}

#[test]
fn the_token_stays_with_the_hub_whose_digest_is_the_one_that_counts() {
    let other_tag = format!("200 OK\r\netag: \"{}\"", Digest::of("another hash").hex());
    let store = serving(move |_| reply(&other_tag, "GGUF one"));
    let (digest, location) = (Digest::of("GGUF one"), format!("http://{}/blob", store.address));
    let head = format!("302 Found\r\nlocation: {location}\r\nx-linked-etag: \"{}\"", digest.hex());
    let hub = serving(move |_| reply(&head, ""));
    let host = host_of(&hub);

    let pulled = host.run(&["model", "pull", "org/repo@v1/q/m.gguf", "--progress=plain"]).exited(0);
    assert_eq!(pulled.text(), format!("hf.co/org/repo@v1/q/m.gguf: {digest}\n"));
    assert!(pulled.stderr.contains("Pulling hf.co/org/repo@v1/q/m.gguf"), "{pulled:?}");
    assert_eq!(hub.requests_with("GET /org/repo/resolve/v1/q/m.gguf "), 1);
    assert_eq!(hub.requests_with("authorization: Bearer hf_private\r\n"), 1);
    assert_eq!([store.requests_with("GET /blob"), store.requests_with("hf_private")], [1, 0]);
    let listed = &host.json(&["model", "list"])["models"][0];
    assert_eq!(fs::read_to_string(listed["path"].as_str().unwrap()).unwrap(), "GGUF one");
}

#[test]
fn a_pull_that_fails_keeps_what_was_there() {
    let answer = Arc::new(Mutex::new(tagged("GGUF one")));
    let current = answer.clone();
    let hub = serving(move |_| current.lock().unwrap().clone());
    let host = host_of(&hub);
    let before = json!({"models": [host.json(&["model", "pull", NAME])]});

    let two = tagged("GGUF two");
    let tag = format!("200 OK\r\netag: {}", Digest::of("GGUF two").hex());
    for (faulty, kind, words) in [
        (reply(&tag, "GGUF 2"), "transient", "does not have the digest"),
        (two[..two.len() - 1].to_vec(), "transient", "cannot reach"),
        (reply(&format!("{tag}\r\nx-linked-size: 4"), "GGUF two"), "permanent", "more than"),
        (reply("200 OK", "GGUF two"), "permanent", "no SHA-256"),
        (tagged("<html>"), "permanent", "not a GGUF file"),
        (reply("404 Not Found", ""), "not_found", "404"),
        (reply("401 Unauthorized", ""), "policy_denied", "HF_TOKEN"),
    ] {
        *answer.lock().unwrap() = faulty;
        let failed = host.run(&["--json", "model", "pull", NAME]);
        assert!(failed.stderr.contains(kind) && failed.stderr.contains(words), "{failed:?}");
        assert_eq!(host.json(&["model", "list"]), before);
        assert_eq!(fs::read_dir(host.state_dir.join("models")).unwrap().count(), 1);
    }
    *answer.lock().unwrap() = two;
    assert_eq!(host.json(&["model", "pull", NAME])["digest"], Digest::of("GGUF two").to_string());
}

#[test]
fn a_model_is_pulled_once_for_its_users_and_kept_while_it_is_served() {
    let hub = serving(|_| tagged("GGUF"));
    let host = host_of(&hub);
    let _unpin = StopOnDrop(&host, NAME);
    let create = ["create", "w", "--image", BUSYBOX, "--size-mib=16", "--model", NAME];
    host.ok(&[&create[..], &["--dry-run"]].concat());
    assert_eq!(hub.requests_with("GET"), 0);
    host.ok(&create);
    host.ok(&["model", "serve", NAME, RUNNER]);
    assert_eq!(hub.requests_with("GET"), 1);

    let delete = ["model", "delete", "--yes", NAME];
    assert!(host.run(&delete).exited(1).stderr.contains("a runner is serving"));
    host.ok(&["model", "stop", NAME]);
    assert_eq!(host.json(&delete), json!({"model_ref": NAME, "deleted": true}));
    assert_eq!(host.json(&delete)["deleted"], false);
}
