//! Declaring and resolving, with no guest.

use std::fs;

use serde_json::json;

use super::{VALUE, host_with_key};
use crate::support::{BUSYBOX, Finished};

#[track_caller]
fn assert_discreet(finished: &Finished) {
    assert!(!finished.mentions("hunter2"), "{finished:?}");
}

#[test]
fn check_tries_every_reference_and_shows_no_value() {
    let host = host_with_key()
        .with_variable("TOKEN", VALUE)
        .with_variable("MICROAGENT_SECRET_HELPER", "./helper");
    host.bash(r#"echo "A=$TOKEN" >.env; printf '#!/bin/sh\ncat key >&2; cat "$1"' >helper; chmod +x helper"#).ok();
    let words =
        "--json secret check E=env:TOKEN F=file:key D=dotenv:.env#A H=helper:key X=helper:$(id)";
    let finished = host.run(&words.split(' ').collect::<Vec<_>>()).exited(1);
    assert_discreet(&finished);
    let checks = finished.json();
    for (index, source) in ["env", "file", "dotenv", "helper"].into_iter().enumerate() {
        let check = &checks[index];
        assert_eq!(
            json!([check["ok"], check["source"], check["bytes"]]),
            json!([true, source, VALUE.len()])
        );
        assert_eq!(check["warning"].is_string(), source != "helper");
    }
    assert_eq!(checks[4]["error"], "the helper ended with exit status: 1");
}

#[test]
fn a_value_in_place_of_a_reference_is_refused_and_not_repeated() {
    const AS_A_NAME: &str = "hunter2_7c1e94b0d35a";
    let host = host_with_key().with_variable("TOKEN", AS_A_NAME);
    let create = ["create", "w", "--image", BUSYBOX];
    let expanded = format!("A=env:{AS_A_NAME}");
    for mistake in ["hunter2", "hunter2==", "A=hunter2", "A=hunter2:x", "hunter2/=env:A", &expanded]
    {
        for flag in ["--secret", "--secret-on-demand"] {
            assert_discreet(&host.run(&[&create[..], &[flag, mistake]].concat()).exited(1));
        }
        assert_discreet(&host.run(&["secret", "check", mistake]).exited(1));
    }
    for yaml in ["secrets: {A: hunter2}", "secrets: [A=hunter2]", "secretsOnDemand: A=hunter2"] {
        fs::write(host.scratch().join("spec.yaml"), yaml).unwrap();
        assert_discreet(&host.run(&[&create[..], &["--file", "spec.yaml"]].concat()).exited(1));
    }
    assert!(!host.folder_of("w").exists());
}

#[test]
fn flags_lie_over_the_file_and_paths_become_absolute() {
    let host = host_with_key();
    let yaml = "secrets: {A: 'file:a', B: 'env:B'}\nsecrets_on_demand: {C: 'vault:kv/c#d'}\nsecretsEnvFile: .env";
    fs::create_dir(host.scratch().join("app")).unwrap();
    fs::write(host.scratch().join("app/spec.yaml"), yaml).unwrap();
    let create = ["create", "w", "--image", BUSYBOX, "--file", "app/spec.yaml", "--dry-run"];
    let create = [&create[..], &["--secret-on-demand", "B=dotenv:b#K"]].concat();
    let here = host.scratch().canonicalize().unwrap();
    let here = here.display();
    let expected = json!({
        "delivered": { "A": format!("file:{here}/app/a") },
        "on_demand": { "B": format!("dotenv:{here}/b#K"), "C": "vault:kv/c#d" },
        "env_file": format!("{here}/app/.env"),
    });
    assert_eq!(host.json(&create)["secrets"], expected);
    let twice = host.run(&[&create[..], &["--secret", "B=env:B"]].concat()).exited(1);
    assert!(twice.stderr.contains("the secret B is declared twice"), "{twice:?}");
}

#[test]
fn a_secret_without_a_value_aborts_the_start_before_anything_is_recorded() {
    let host = host_with_key().with_variable("BLANK", "");
    fs::write(host.scratch().join("wrapped"), "A=1\nhunter2=\n").unwrap();
    for (flag, argument, cause) in [
        ("--secret", "KEY=env:BLANK", "the secret KEY: it is empty"),
        ("--secret", "KEY=file:absent", "No such file"),
        ("--secret-on-demand", "KEY=env:ABSENT", "the secret KEY: the variable ABSENT is not set"),
        ("--secrets-env-file", "wrapped", "line 2 of"),
    ] {
        host.ok(&["create", "w", "--image", BUSYBOX, flag, argument]);
        let before = host.journal("w");
        let finished = host.run(&["--json", "start", "w"]).exited(1);
        assert_discreet(&finished);
        let error = finished.error();
        assert!(error["message"].as_str().unwrap().contains(cause), "{error}");
        assert!(error["remediation"].is_string());
        assert_eq!(host.journal("w"), before);
        host.ok(&["delete", "w", "--force"]);
    }
}
