//! Volumes, images and clones, with no machine.

use serde_json::json;

use super::Agent;
use crate::support::{BUSYBOX, Host};

#[test]
fn a_volume_is_made_shown_and_deleted_but_not_by_a_preview() {
    let host = Host::new();
    let mut agent = Agent::start(&host, &[]);
    let v = json!({"name": "v"});
    let created = agent.ok("volume.create", json!({"name": "v", "size_mib": 16}));
    assert_eq!(created["size_mib"], 16);
    agent.refused("volume.create", v.clone(), "conflict");
    agent.refused("volume.create", json!({"name": "empty", "size_mib": 0}), "permanent");
    assert_eq!(agent.preview("volume.delete", v.clone()), ["Delete the volume v and its files."]);
    assert_eq!(agent.ok("volume.inspect", v.clone()), host.json(&["volume", "status", "v"]));
    assert_eq!(agent.ok("volume.list", json!({})), host.json(&["volume", "list"]));
    assert_eq!(agent.ok("volume.list", json!({"after_index": 1})), json!({"volumes": []}));

    assert_eq!(agent.ok("volume.delete", v.clone()), json!({"name": "v", "deleted": true}));
    assert_eq!(agent.preview("volume.delete", v.clone()).len(), 0);
    assert_eq!(agent.ok("volume.delete", v.clone())["deleted"], false);
    agent.refused("volume.inspect", v, "not_found");
}

#[test]
fn images_take_only_local_names_and_go_as_their_previews_say() {
    let host = Host::sharing(&[]);
    let mut agent = Agent::start(&host, &[]);
    let pulled = agent.ok("images.pull", json!({"image": BUSYBOX}));
    let digest = pulled["digest"].as_str().unwrap();
    for name in ["local/a:1", "local/b:1", "local/c:1"] {
        agent.ok("images.tag", json!({"image": digest, "name": name}));
    }
    let moving = agent.preview("images.tag", json!({"image": digest, "name": "local/a:1"}));
    assert_eq!(moving[0], format!("Take the name local/a:1 from {digest}."));
    host.create_small("w", &[]);
    for name in ["python:3.13-slim", "localhost/app:1"] {
        agent.refused("images.tag", json!({"image": digest, "name": name}), "policy_denied");
        agent.refused("workspace.commit", json!({"name": "w", "image": name}), "policy_denied");
    }
    agent.refused("images.tag", json!({"image": "local/no:1", "name": "local/d:1"}), "not_found");
    agent.refused("images.delete", json!({"images": ["local/a:1"], "purge": true}), "conflict");
    assert_eq!(agent.ok("images.list", json!({})), host.json(&["image", "list"]));

    let one = json!({"images": ["local/a:1"]});
    assert_eq!(agent.preview("images.delete", one.clone()), ["Remove the name local/a:1."]);
    assert_eq!(agent.ok("images.delete", one), json!({"untagged": ["local/a:1"], "deleted": []}));
    host.ok(&["delete", "w", "--yes"]);
    assert_eq!(agent.ok("images.prune", json!({})), json!({"untagged": [], "deleted": []}));
    let actions = agent.preview("images.prune", json!({"purge": true}));
    assert_eq!(
        actions[1..],
        ["Remove the name local/c:1.", &format!("Delete the image {digest}.")]
    );
    assert_eq!(
        agent.ok("images.prune", json!({"purge": true})),
        json!({"untagged": ["local/b:1", "local/c:1"], "deleted": [digest]})
    );
}

#[test]
fn a_clone_publishes_only_an_allowed_port() {
    let host = Host::new();
    host.create_small("w", &[]);
    let mut agent = Agent::start(&host, &["--allow-publish", "18080"]);
    let cloning = |port: &str| json!({"source": "w", "target": "twin", "publish": [port]});
    agent.refused("workspace.clone", cloning("18081:80"), "policy_denied");
    let clone = agent.ok("workspace.clone", cloning("18080:80"));
    assert_eq!(clone["network"], host.json(&["network", "twin"])["network"]);
    assert!(clone["network"].to_string().contains("18080"), "{clone}");
    agent.refused("workspace.clone", cloning("18080:80"), "conflict");
}
