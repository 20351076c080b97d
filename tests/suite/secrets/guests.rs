//! Delivery, the keeper and the audit.

use std::fs;

use serde_json::Value;

use super::{VALUE, ask, files_with, host_with_key, start};
use crate::support::{Host, Process, debian};

fn audit(host: &Host, name: &str) -> Vec<String> {
    let text = |entry: &Value| {
        ["name", "access", "result"].map(|it| entry[it].as_str().unwrap().to_owned()).join(" ")
    };
    host.json(&["secret", "audit", name])["secrets"].as_array().unwrap().iter().map(text).collect()
}

#[test]
fn essential_a_guest_gets_its_secrets_and_each_access_is_on_the_record() {
    let host = host_with_key().with_variable("TOKEN", "from the starter");
    fs::write(host.scratch().join(".env"), "export LISTED='a $b'\r\nLATER=early\r\n").unwrap();
    let flags = "--secret KEY=file:key --secrets-env-file .env --secrets-audit \
        --secret-on-demand LATER=file:later --secret-on-demand TOKEN=env:TOKEN";
    start(&host, "w", &flags.split(' ').collect::<Vec<_>>());

    let files = "cd /run/secrets; stat -c '%n %a' *; stat -fc %T .; cat KEY LISTED";
    assert_eq!(host.sh("w", files), format!("KEY 400\nLISTED 400\ntmpfs\n{VALUE}a $b"));
    assert_eq!(ask(&host, "w", "TOKEN").unwrap(), "from the starter");
    assert_eq!(ask(&host, "w", "KEY").unwrap_err(), "no on-demand secret has that name");
    assert_eq!(ask(&host, "w", "LATER").unwrap_err(), "the host cannot resolve that secret");
    let log = fs::read_to_string(host.folder_of("w").join("keeper.log")).unwrap();
    assert!(log.contains("cannot resolve the secret LATER"));
    fs::write(host.scratch().join("later"), "in time").unwrap();
    assert_eq!(ask(&host, "w", "LATER").unwrap(), "in time");

    let keeper = Process::keeper_of(&host, "w");
    host.ok(&["halt", "w"]);
    keeper.await_end();
    assert_eq!(host.state_of("w"), "halted");
    assert_eq!(
        audit(&host, "w"),
        [
            "KEY materialize ok",
            "LISTED materialize ok",
            "TOKEN on-demand ok",
            "KEY on-demand denied",
            "LATER on-demand error",
            "LATER on-demand ok",
        ]
    );
    let events = host.json(&["events", "w"]);
    let mut secret =
        events["events"].as_array().unwrap().iter().filter(|it| it["source"] == "secret");
    assert_eq!(secret.next().unwrap()["event"], "secret_materialize_ok");
    assert_eq!(secret.count(), 5);
}

#[test]
fn the_socket_serves_many_callers_and_the_largest_value() {
    const CLIENT: &str = r#"
import base64, json, os, socket
from concurrent.futures import ThreadPoolExecutor
def get(name):
    with socket.socket(socket.AF_UNIX) as api:
        api.connect(os.environ["MICROAGENT_SECRETS_SOCK"])
        api.sendall(f"GET {name}\n".encode())
        return base64.b64decode(json.load(api.makefile())["value"])
print(*{it.decode() for it in ThreadPoolExecutor(20).map(get, ["KEY"] * 100)})
print(get("BIG") == open("/run/secrets/SAME", "rb").read() == bytes(range(256)) * 1024)
"#;
    let host = host_with_key();
    fs::write(host.scratch().join("big"), Vec::from_iter(0..=255).repeat(1024)).unwrap();
    let flags = "run --secret SAME=file:big --secret-on-demand BIG=file:big --secret-on-demand KEY=file:key";
    let image = debian();
    let words: Vec<_> = flags.split(' ').chain([&image, "python3", "-c", CLIENT]).collect();
    assert_eq!(host.ok(&words), format!("{VALUE}\nTrue\n"));
}

#[test]
fn no_value_is_stored_and_each_start_looks_it_up_anew() {
    let host = host_with_key();
    start(&host, "w", &["--secret", "KEY=file:key", "--secret-on-demand", "ASKED=file:key"]);
    assert_eq!(host.sh("w", "cat /run/secrets/KEY"), VALUE);
    assert_eq!(ask(&host, "w", "ASKED").unwrap(), VALUE);
    host.sh("w", "rev /run/secrets/KEY >/control");
    host.ok(&["halt", "w"]);
    assert_eq!(files_with(&host, &VALUE.chars().rev().collect::<String>()), ["rootfs.ext4"]);
    assert_eq!(files_with(&host, VALUE), [""; 0]);

    host.ok(&["clone", "w", "copy"]);
    fs::write(host.scratch().join("key"), "rotated").unwrap();
    host.bash("cd /; microagent start copy").ok();
    assert_eq!(host.sh("copy", "cat /run/secrets/KEY"), "rotated");
    assert_eq!(ask(&host, "copy", "ASKED").unwrap(), "rotated");
}

#[test]
fn a_keeper_that_dies_fails_the_run_but_one_that_follows_the_gateway_does_not() {
    let host = host_with_key();
    start(&host, "w", &["--secret-on-demand", "KEY=file:key"]);
    Process::keeper_of(&host, "w").kill();
    host.run(&["wait", "w"]).exited(1);
    let last = host.journal("w").pop().unwrap();
    assert_eq!(
        (&last["type"], &last["payload"]["reason"]),
        (&"lifecycle.failed".into(), &"keeper_lost".into())
    );

    host.ok(&["start", "w"]);
    let keeper = Process::keeper_of(&host, "w");
    Process::gateway_of(&host, "w").kill();
    keeper.await_end();
    assert_eq!(host.sh("w", "echo alive"), "alive\n");
    host.ok(&["halt", "w"]);
    assert_eq!(host.state_of("w"), "halted");
}
