//! Workspaces that hold runners.

use std::{fs, thread};

use serde_json::json;

use super::{MODEL, RUNNER, host, runners};
use crate::support::{BUSYBOX, Host, Live, Process, StopOnDrop};

const ASK: &str = r#"wget -qO- --post-data '{"n":1}' $OPENAI_BASE_URL/chat/completions"#;

fn create(host: &Host, name: &str, flags: &[&str]) {
    let create = ["create", name, "--image", BUSYBOX, "--network=isolated", "--model", MODEL];
    host.ok(&[&create[..], &[RUNNER], flags].concat());
}

/// Returns the runner.
fn start(host: &Host, name: &str) -> Process {
    host.ok(&["start", name]);
    Process::of(&runners(host)[0]["pid"])
}

/// The state of each marker in `events`, and what it says.
fn markers(events: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    let marker = |line: &str| {
        let words: Vec<_> = line.split_whitespace().collect();
        Some(format!("{} {}", words.get(1)?, words.get(2)?.strip_prefix("model_worker=")?))
    };
    events.into_iter().filter_map(|line| marker(line.as_ref())).collect()
}

#[test]
fn essential_an_isolated_guest_reaches_inference_and_no_more() {
    let host = host();
    create(&host, "w", &["--model-runner-env=GREETING=private-value"]);
    let runner = start(&host, "w");
    let listed = runners(&host).remove(0);
    let mut follower = Live::spawn(&mut host.command(&["events", "w", "--follow"]));
    let mut events = follower.stdout.until("  running  ");

    let script = format!("{ASK}; wget -O- ${{MICROAGENT_MODEL_URL%/v1}}/slots 2>&1 | grep -c 403");
    let answers = host.ok(&["exec", "w", "--", "sh", "-c", &script]);
    assert_eq!(answers, "POST /v1/chat/completions HTTP/1.1 {\"n\":1} private-value\n1\n");
    assert!(!fs::read_to_string(listed["log_path"].as_str().unwrap()).unwrap().contains("slots"));
    host.ok(&["halt", "w"]);
    runner.await_end();

    events.extend(follower.stdout.by_ref());
    let [model, digest, url] =
        ["model_ref", "runner_config_digest", "url"].map(|key| listed[key].as_str().unwrap());
    let attached = format!(
        "starting  model_worker=attached model_ref={model} engine=custom pid={} \
        runner_config_digest={digest} holder=w model_url={url}",
        listed["pid"]
    );
    assert!(events.iter().any(|line| line.ends_with(&attached)), "{events:#?}");
    let released = format!("halted    model_worker=released model_ref={model} holder=w");
    assert!(events.last().unwrap().ends_with(&released), "{events:#?}");
    assert_eq!(markers(&events), ["starting attached", "halted released"]);

    let journal = host.journal("w");
    let requests = journal.iter().filter(|record| record["type"] == "broker.request");
    let requests: Vec<_> =
        requests.map(|it| json!([it["payload"]["verdict"], it["payload"]["route"]])).collect();
    assert_eq!(requests, [json!(["allow", "/v1/chat/completions"]), json!(["deny", null])]);
    assert!(!json!(journal).to_string().contains("private-value"));
}

#[test]
fn a_runner_is_shared_and_stops_with_its_last_holder_unless_it_is_pinned() {
    let host = host();
    let _unpin = StopOnDrop(&host, MODEL);
    let ask = |name| host.run(&["exec", name, "--", "sh", "-c", ASK]);
    thread::scope(|scope| {
        for name in ["a", "b"] {
            create(&host, name, &[]);
            let host = &host;
            scope.spawn(move || host.ok(&["start", name]));
        }
    });
    let listed = runners(&host);
    assert_eq!((listed.len(), &listed[0]["holders"]), (1, &json!(["a", "b"])));
    let runner = Process::of(&listed[0]["pid"]);
    assert!(host.run(&["model", "stop", MODEL]).exited(1).stderr.contains("held by a, b"));
    host.ok(&["kill", "a", "--yes", "--reason=test"]);
    assert_eq!(runners(&host)[0]["holders"], json!(["b"]));
    ask("b").ok();

    runner.kill();
    assert!(ask("b").exited(1).stderr.contains("502"));
    let runner = start(&host, "a");
    assert_eq!(runners(&host)[0]["holders"], json!(["a"]));
    host.ok(&["kill", "a", "--yes", "--reason=test"]);
    runner.await_end();

    host.ok(&["start", "a"]);
    let pinned = host.json(&["model", "serve", MODEL, RUNNER]);
    host.ok(&["kill", "a", "--yes", "--reason=test"]);
    assert_eq!((&runners(&host)[0]["pid"], &pinned["holders"]), (&pinned["pid"], &json!(["a"])));
    let events = host.ok(&["events", "a"]);
    assert_eq!(markers(events.lines()), ["starting attached", "stopped released"].repeat(3));
}

/// The runner must stop with no further verb, and a follower must see both markers.
#[track_caller]
fn ends(flags: &[&str], state: &str, end: impl FnOnce(&Host)) -> Host {
    let host = host().with_variable("VALUE", "x");
    create(&host, "w", flags);
    let runner = start(&host, "w");
    let mut follower = Live::spawn(&mut host.command(&["events", "w", "--follow"]));
    let mut events = follower.stdout.until("  running  ");
    end(&host);
    runner.await_end();
    events.extend(follower.stdout.by_ref());
    let expected = ["starting attached".into(), format!("{state} released")];
    assert_eq!(markers(&events), expected);
    if host.folder_of("w").exists() {
        assert_eq!(host.run(&["--json", "wait", "w"]).json()["state"], state);
        let status = host.json(&["status", "w"]);
        assert!(!status["event"]["detail"].as_str().unwrap().contains("model_worker"), "{status}");
        // Whatever settles the journal again owes nothing.
        host.run(&["kill", "w", "--yes", "--reason=test"]);
        assert_eq!(markers(host.ok(&["events", "w"]).lines()), expected);
        host.ok(&["events", "w", "--verify"]);
    }
    host
}

#[test]
fn a_guests_own_exit_releases() {
    let host = ends(&["--exec=mkfifo /go; cat /go"], "stopped", |host| {
        host.run(&["exec", "w", "--", "sh", "-c", "until [ -p /go ]; do :; done; : >/go"]);
    });
    host.ok(&["result", "w"]);
    let library = host.library();
    let run = library.workspace(&"w".parse().unwrap()).unwrap().status().unwrap().run_id.unwrap();
    let page = library.run_events(run, &Default::default()).unwrap();
    assert_eq!(
        (page.terminal, &*page.events.last().unwrap().r#type),
        (true, "marker.model_released")
    );
}

#[test]
fn a_kill_releases() {
    ends(&[], "stopped", |host| drop(host.ok(&["kill", "w", "--yes", "--reason=test"])));
}

#[test]
fn a_deletion_releases() {
    ends(&[], "halted", |host| drop(host.ok(&["delete", "--yes", "w"])));
}

#[test]
fn a_quarantine_releases() {
    let quarantine = ["quarantine", "w", "--yes", "--reason=test"];
    let host = ends(&[], "quarantined", |host| drop(host.ok(&quarantine)));
    let records = host.journal("w").len();
    host.ok(&quarantine);
    assert_eq!(host.journal("w").len(), records);
    host.ok(&["custody", "show", "w"]);
}

#[test]
fn a_dead_supervisor_releases() {
    ends(&[], "failed", |host| Process::supervisor_of(host, "w").kill());
}

#[test]
fn a_dead_keeper_releases() {
    ends(&["--secret-on-demand=KEY=env:VALUE"], "failed", |host| {
        Process::keeper_of(host, "w").kill();
    });
}

#[test]
fn a_timeout_and_a_failed_start_release() {
    let host = host();
    for (name, flag) in [("slow", "--timeout=1s"), ("broken", "--setup=false")] {
        create(&host, name, &["--exec=sleep 9999", flag]);
        host.run(&["start", name, "--wait"]).exited(1);
        let events = host.ok(&["events", name]);
        assert_eq!(markers(events.lines()), ["starting attached", "failed released"]);
        assert!(runners(&host).is_empty());
    }
}
