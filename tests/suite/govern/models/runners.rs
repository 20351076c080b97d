//! Runners, with no machine.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{fs, thread};

use serde_json::json;

use super::{MODEL, RUNNER, host, runners};
use crate::support::{BUSYBOX, Finish, Process, StopOnDrop};

const SERVE: [&str; 4] = ["model", "serve", MODEL, RUNNER];
const CREATE: [&str; 5] = ["create", "w", "--image", BUSYBOX, "--size-mib=16"];

#[test]
fn callers_with_one_configuration_share_one_runner() {
    let host = host().with_variable("OUR_KEY", "private").with_variable("PASSED", "on");
    let _unpin = StopOnDrop(&host, MODEL);
    let served = thread::scope(|scope| {
        [(); 6].map(|()| scope.spawn(|| host.json(&SERVE))).map(|it| it.join().unwrap())
    });
    assert!(served.iter().all(|it| *it == served[0]), "{served:#?}");
    assert_eq!(runners(&host), served[..1]);
    assert_eq!([&served[0]["pinned"], &served[0]["holders"]], [&json!(true), &json!([])]);

    let with = |variable| host.json(&[&SERVE[..], &["--runner-env", variable]].concat());
    let passed = with("PASSED");
    assert_eq!(with("PASSED=on"), passed);
    assert_ne!(with("PASSED=off")["runner_config_digest"], passed["runner_config_digest"]);
    let log = fs::read_to_string(passed["log_path"].as_str().unwrap()).unwrap();
    assert!(log.contains("PASSED") && !log.contains("OUR_KEY"), "{log}");

    let processes: Vec<_> = runners(&host).iter().map(|it| Process::of(&it["pid"])).collect();
    assert_eq!(host.json(&["model", "stop", MODEL])["runners"].as_array().unwrap().len(), 3);
    processes.iter().for_each(Process::await_end);
    assert!(runners(&host).is_empty());
    host.ok(&["gc"]);
    assert!(!Path::new(passed["log_path"].as_str().unwrap()).exists());
}

#[test]
fn a_runner_that_died_is_replaced_and_a_stranger_with_its_pid_is_spared() {
    let host = host();
    let _unpin = StopOnDrop(&host, MODEL);
    let first = host.json(&SERVE);
    let runner = Process::of(&first["pid"]);
    runner.kill();

    let mut stranger = host.program("cat").stdin(std::process::Stdio::piped()).spawn().unwrap();
    let record = Path::new(first["log_path"].as_str().unwrap()).with_file_name("runner.json");
    let mut stale: serde_json::Value = serde_json::from_slice(&fs::read(&record).unwrap()).unwrap();
    stale["process"]["pid"] = stranger.id().into();
    stale["process"]["start_ticks"] = 1.into();
    fs::write(record, stale.to_string()).unwrap();
    assert_eq!(host.json(&["model", "stop", MODEL]), json!({"runners": []}));
    assert_ne!(host.json(&SERVE)["pid"], first["pid"]);
    drop(stranger.stdin.take());
    stranger.finish().exited(0);
}

#[test]
fn llama_server_is_found_on_the_path_and_its_log_stays_short() {
    let host = host();
    let _unpin = StopOnDrop(&host, MODEL);
    let script = host.scratch().join("llama-server");
    let runner = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/govern/models/runner.pl");
    let body = format!(
        "#!/bin/sh\nhead -c 3000000 /dev/zero\necho \"$*\" >\"$0.argv\"\nshift $(($# - 4))\n\
        exec perl '{runner}' - $2 $4"
    );
    fs::write(&script, body).unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o700)).unwrap();
    let served = host.bash(&format!("PATH=$PWD:$PATH microagent --json model serve {MODEL}"));
    let served = served.exited(0).json();
    assert_eq!(served["engine"], "llamacpp");
    assert!(fs::metadata(served["log_path"].as_str().unwrap()).unwrap().len() <= 1 << 20);
    let argv = fs::read_to_string(script.with_extension("argv")).unwrap();
    assert!(argv.contains("/tiny.gguf --alias tiny.gguf --host 127.0.0.1 --port "), "{argv}");
}

#[test]
fn a_runner_that_cannot_serve_fails_the_start_before_it_is_recorded() {
    let host = host();
    let exposed = RUNNER.replace("{host}", "0.0.0.0");
    for (command, words) in [
        ("--model-runner-command=./missing {model} {port}", "cannot run"),
        ("--model-runner-command=false {model} {port}", "runner.log"),
        (&exposed, "more than loopback"),
    ] {
        host.ok(&[&CREATE[..], &["--model", MODEL, command]].concat());
        let failed = host.run(&["start", "w"]).exited(1);
        assert!(failed.stderr.contains(words), "{failed:?}");
        assert_eq!(host.state_of("w"), "prepared");
        assert!(runners(&host).is_empty());
        host.ok(&["delete", "--yes", "w"]);
    }
}

#[test]
fn what_cannot_work_is_refused_at_once() {
    let host = host();
    fs::write(host.scratch().join("text.gguf"), "text").unwrap();
    let file = "model: tiny.gguf\nmodelRunner: {command: touch ran}";
    fs::write(host.scratch().join("runner.yaml"), file).unwrap();
    for (flags, words) in [
        (&["--model=org/repo"][..], "does not end in .gguf"),
        (&["--model=text.gguf"], "not a GGUF file"),
        (&["--model=missing.gguf"], "missing.gguf"),
        (&[RUNNER], "need --model"),
        (&["--model", MODEL, "--model-runner=vllm"], "unsupported"),
        (&["--model", MODEL, "--model-mediation=policy"], "unsupported"),
        (&["--model", MODEL, "--model-runner=custom"], "it needs one"),
        (&["--model", MODEL, "--model-runner-command=serve {port}"], "needs {model}"),
        (&["--model", MODEL, "--model-runner-command=serve {model}"], "{port} or {addr}"),
        (&["--model", MODEL, "--model-runner-command=serve '{model}"], "open quote"),
        (&["--model", MODEL, "--model-runner-health-path=health"], "health path"),
        (&["--file=runner.yaml"], "unsupported"),
    ] {
        let refused = host.run(&[&["--json"], &CREATE[..], flags].concat());
        assert!(
            refused.code != Some(0) && refused.stderr.contains(words),
            "{flags:?}: {refused:?}"
        );
    }
    assert!(!host.folder_of("w").exists());
}

#[test]
fn a_file_names_a_model_beside_itself_and_flags_add_the_runner() {
    let host = host();
    fs::create_dir(host.scratch().join("in")).unwrap();
    fs::write(host.scratch().join("in/w.yaml"), "\u{feff}Model: ../tiny.gguf\r\n").unwrap();
    let flags = ["--file=in/w.yaml", "--runner-env=KEY=private", "--runner-arg", "-t", "--dry-run"];
    let model = &host.json(&[&CREATE[..], &flags].concat())["model"];
    assert!(model["model_ref"].as_str().unwrap().ends_with("/in/../tiny.gguf"), "{model}");
    assert_eq!(model["runner"], json!({"args": ["-t"], "env": {"KEY": "[withheld]"}}));
}
