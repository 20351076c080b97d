//! Credentials that a guest uses and never holds.

mod broker;
mod grants;
mod interception;
mod settings;

use crate::support::world::{Reply, Request};
use crate::support::{Host, World};

const KEY: &str = "sk-real-7c1e94b0d2f6a835";
const BROKER: &str = "--broker-upstream https://api.test/v1 --broker-secret API=env:API_KEY \
    --broker-assurance trusted-upstream --broker-env API_URL";

fn host_with_key(world: &World) -> Host {
    world.host().with_variable("API_KEY", KEY)
}

/// An upstream that gives the credential away, by the last part of the path.
fn careless(request: &Request, reply: Reply) {
    let key = request.header("x-api-key").unwrap_or_default();
    match request.target.rsplit('/').next().unwrap() {
        "echo" => reply.send(&format!("200 OK\r\ncontent-type: text/plain\r\nx-seen: {key}"), key),
        "trickle" => reply.stream("200 OK", key.as_bytes().chunks(3)),
        "away" => reply.send(&format!("302 Found\r\nlocation: http://other.test/?k={key}"), ""),
        _ => reply.send("200 OK\r\ncontent-type: text/plain", "answered\n"),
    }
}

/// All that `script` prints in `w`, whether or not it succeeds. That is never the key.
#[track_caller]
fn sh(host: &Host, script: &str) -> String {
    let printed = host.ok(&["exec", "w", "--", "sh", "-c", &format!("exec 2>&1; {script}; true")]);
    assert!(!printed.contains(KEY), "{printed}");
    printed
}

/// Those of the state folder, outside the stores that tests share.
fn files_with(host: &Host, text: &str) -> Vec<String> {
    let found = host.bash(&format!("cd state; grep -rlF -- '{text}' || (($? == 1))")).ok();
    found.lines().map(String::from).collect()
}
