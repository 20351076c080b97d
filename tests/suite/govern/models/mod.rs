//! Models and their runners.

mod guests;
mod hub;
mod runners;

use std::fs;

use serde_json::Value;

use crate::support::Host;

const MODEL: &str = "tiny.gguf";
pub const RUNNER: &str = concat!(
    "--model-runner-command=perl '",
    env!("CARGO_MANIFEST_DIR"),
    "/tests/suite/govern/models/runner.pl' {model} {host} {port}"
);

/// With a model's file in its scratch folder.
fn host() -> Host {
    let host = Host::new();
    fs::write(host.scratch().join(MODEL), "GGUF").unwrap();
    host
}

fn runners(host: &Host) -> Vec<Value> {
    host.json(&["model", "runners"])["runners"].as_array().unwrap().clone()
}
