//! Secrets that a guest is given.

mod guests;
mod references;
mod snapshots;
mod vault;

use std::fs;

use crate::support::{BUSYBOX, Host};

const VALUE: &str = "hunter2-7c1e94b0d35a";

/// A host with [`VALUE`] in the file `key`.
fn host_with_key() -> Host {
    let host = Host::new();
    fs::write(host.scratch().join("key"), format!("{VALUE}\n")).unwrap();
    host
}

#[track_caller]
fn start(host: &Host, name: &str, flags: &[&str]) {
    host.ok(&[&["create", name, "--image", BUSYBOX, "--network", "isolated"], flags].concat());
    host.ok(&["start", name]);
}

/// The value of an on-demand secret, or the error. Busybox cannot open a Unix socket, so this goes
/// to where that leads.
#[track_caller]
fn ask(host: &Host, name: &str, secret: &str) -> Result<String, String> {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use microagent_wire::network::{GATEWAY_V4, SECRETS_PORT};
    let line = host.sh(name, &format!("echo GET {secret} | nc {GATEWAY_V4} {SECRETS_PORT}"));
    let reply: serde_json::Value = serde_json::from_str(&line).unwrap();
    let text = |key: &str| reply[key].as_str().unwrap().to_owned();
    if reply["ok"] == false {
        return Err(text("error"));
    }
    Ok(String::from_utf8(BASE64_STANDARD.decode(text("value")).unwrap()).unwrap())
}

/// The files that hold `text`, by their names. Other tests may be changing the shared stores.
fn files_with(host: &Host, text: &str) -> Vec<String> {
    let found = host.bash(&format!("grep -RslF -D skip {text} state || true")).ok();
    let mut names: Vec<_> = found.lines().map(|it| it.rsplit('/').next().unwrap().into()).collect();
    names.sort();
    names
}
