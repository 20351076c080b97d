//! Names, removal, and what an image costs a workspace.

use std::fs;
use std::sync::{Mutex, mpsc};

use microagent_image::fixture::{Compression, Entry, Layer, TestImage};
use serde_json::json;

use super::mock::Mock;
use super::{small, stored};
use crate::support::{Finish, Host, await_blocked, patience, spawn};

fn import(host: &Host, image: &TestImage, name: &str) -> String {
    let pulled = host.json(&["image", "pull", &host.archive(image)]);
    let digest = pulled["digest"].as_str().unwrap();
    host.ok(&["image", "tag", &digest[..19], name]);
    digest.into()
}

#[test]
fn removal_spares_what_is_named_or_used() {
    let host = Host::sharing(&[]);
    let nameless = import(&host, &small("nameless"), "local/named");
    let named = import(&host, &small("named"), "local/named");
    let used = import(&host, &small("used"), "local/used");
    host.ok(&["image", "tag", "local/used", "local/alias"]);
    host.ok(&["create", "w", "--image", "local/used"]);
    let image = |words: &str| host.bash(&format!("microagent --json image {words}"));

    image("prune").refused("policy_denied", "confirmation");
    image("push local/used").refused("unsupported", "image push");
    image("pull local/absent").refused("not_found", "local/absent");
    image("delete -y local/named local/absent").refused("not_found", "local/absent");
    image("delete -y --purge local/alias").refused("conflict", "the workspace w");
    image(&format!("delete -y {used}")).refused("conflict", "the workspace w");
    assert_eq!(
        image("delete -y local/alias").json(),
        json!({ "untagged": ["local/alias:latest"], "deleted": [] })
    );
    host.ok(&["gc"]);
    assert_eq!(image("prune -y").json()["deleted"], json!([nameless]));
    assert_eq!(image("prune -y --purge").json()["deleted"], json!([named]));
    assert_eq!(image("list").json()["images"][0]["workspaces"], json!(["w"]));

    fs::write(host.folder_of("w").join("workspace.json"), "damaged").unwrap();
    image("prune -y --purge").refused("conflict", "cannot tell");
    host.ok(&["delete", "-y", "w"]);
    assert_eq!(image("delete -y local/used").json()["deleted"], json!([used]));
    assert_eq!(stored(&host), 0);
}

#[test]
fn a_prune_waits_for_a_create_and_gc_clears_a_killed_pull() {
    let layer = Layer::of([Entry::file("file", "")]);
    let hex = microagent::Digest::of(&layer.blob).hex();
    let ((arrive, arrived), (release, released)) = (mpsc::channel(), mpsc::channel());
    let released = Mutex::new(released);
    let mock = Mock::registry(&TestImage::new().layer(layer), move |request| {
        if request.contains(&hex) {
            arrive.send(()).unwrap();
            let _: Result<(), _> = released.lock().unwrap().recv();
        }
        None
    });
    let host = Host::sharing(&[]);
    let begin = |words: &[&str]| spawn(&mut host.command(words));
    let mut killed = begin(&["image", "pull", &mock.image()]);
    arrived.recv_timeout(patience()).unwrap();
    killed.kill().unwrap();
    killed.finish();
    host.ok(&["gc"]);
    assert_eq!(stored(&host), 0);

    let create = begin(&["create", "w", "--image", &mock.image()]);
    arrived.recv_timeout(patience()).unwrap();
    let mut prune = begin(&["image", "prune", "--purge", "--yes"]);
    await_blocked(&mut prune);
    drop(release);
    create.finish().ok();
    assert_eq!((prune.finish().ok().as_str(), stored(&host)), ("", 1));
}

/// Holes make the large image cheap to build, and reading them would count like any other bytes.
#[test]
fn a_workspace_costs_the_same_for_a_small_and_a_large_image() {
    let host = Host::sharing(&[]);
    let [small, large] = [("small", 5), ("large", 500)]
        .map(|(name, megabytes)| {
            let tar = host.bash(&format!("truncate -s {megabytes}MB file; tar -cS file")).exited(0);
            let layer = Layer::from_tar(tar.stdout).compressed(Compression::Gzip);
            let digest = import(&host, &TestImage::new().layer(layer), &format!("local/{name}"));
            // The disk is stretched to the length that solid content would give it.
            let entry = host.state_dir.join("images").join(&digest[7..]);
            let bytes: u64 = megabytes * 1_000_000;
            let disk = fs::File::options().write(true).open(entry.join("disk.ext4")).unwrap();
            disk.set_len(bytes).unwrap();
            let mut record: serde_json::Value =
                serde_json::from_slice(&fs::read(entry.join("image.json")).unwrap()).unwrap();
            record["disk_bytes"] = bytes.into();
            fs::write(entry.join("image.json"), record.to_string()).unwrap();
            name
        })
        .map(|name| {
            // A shell's counters include those of the children that it has reaped.
            let costs = host.bash(&format!(
                "microagent create {name} --image local/{name} >/dev/null
            sed -n 's/^[rw]char: //p' /proc/$$/io; du -sB1 state/workspaces/{name} | cut -f1"
            ));
            costs.ok().lines().map(|it| it.parse().unwrap()).collect::<Vec<u64>>()
        });
    assert_eq!(small.len(), 3);
    assert!(small.iter().zip(&large).all(|(a, b)| a.abs_diff(*b) <= 4096), "{small:?} {large:?}");
}
