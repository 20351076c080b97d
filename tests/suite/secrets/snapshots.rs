//! A snapshot holds whatever its guest was given.

use std::fs;

use microagent::{Error, Initiator, Progress, Request, SnapshotError, SnapshotOptions};
use serde_json::{Value, json};

use super::{VALUE, ask, host_with_key, start};
use crate::support::Host;

#[track_caller]
fn assert_refused(host: &Host, name: &str) {
    let error = host.run(&["--json", "snapshot", "create", name]).exited(1).error();
    assert_eq!(error["kind"], "policy_denied");
    assert!(error["message"].as_str().unwrap().ends_with("was given: KEY"), "{error}");
}

#[test]
fn a_delivery_needs_an_acknowledgement_and_a_restore_delivers_anew() {
    let host = host_with_key();
    start(&host, "w", &["--secret", "KEY=file:key"]);
    assert_refused(&host, "w");
    host.ok(&["snapshot", "create", "w", "--tag", "t", "--acknowledge-secrets"]);
    let seal = fs::read(host.folder_of("w").join("snapshots/t/manifest.json")).unwrap();
    let seal: Value = serde_json::from_slice(&seal).unwrap();
    assert_eq!(
        (&seal["held_secrets"], &seal["secrets_acknowledged"]),
        (&json!(["KEY"]), &json!(true))
    );

    // A start that fails leaves the disk as it was.
    host.sh("w", "touch /after");
    host.ok(&["halt", "w"]);
    fs::write(host.scratch().join("key"), "").unwrap();
    host.run(&["start", "w", "--from-snapshot", "t"]).exited(1);
    assert!(host.journal("w").iter().all(|record| record["payload"]["kind"] != "restore"));

    fs::write(host.scratch().join("key"), "rotated").unwrap();
    host.ok(&["start", "w", "--from-snapshot", "t"]);
    assert_eq!(host.sh("w", "test ! -e /after; cat /run/secrets/KEY"), "rotated");
}

/// Has the guest fetch its secret after a snapshot's first check, and before its capture.
struct Interloper<'a>(&'a Host);

impl Progress for Interloper<'_> {
    fn begin(&self, _: &str, _: Option<u64>) {
        assert_eq!(ask(self.0, "w", "KEY").unwrap(), VALUE);
    }

    fn advance(&self, _: u64) {}
}

#[test]
fn a_fetch_counts_even_at_the_last_moment_and_in_runs_that_continue_it() {
    let host = host_with_key();
    start(&host, "w", &["--secret-on-demand", "KEY=file:key"]);
    ask(&host, "w", "OTHER").unwrap_err();
    host.ok(&["snapshot", "create", "w", "--tag", "clean"]);

    let microagent = host.library();
    let workspace = microagent.workspace(&"w".parse().unwrap()).unwrap();
    let request = Request::new(Initiator::Cli, None);
    let raced = workspace.take_snapshot(&SnapshotOptions::default(), &request, &Interloper(&host));
    assert!(matches!(raced, Err(Error::Snapshot(SnapshotError::HoldsSecrets { .. }))), "{raced:?}");
    assert_eq!(fs::read_dir(host.folder_of("w").join("snapshots")).unwrap().count(), 1);

    host.ok(&["snapshot", "create", "w", "--tag", "held", "--acknowledge-secrets"]);
    host.ok(&["create", "fork", "--from-snapshot", "w:held"]);
    host.ok(&["halt", "w"]);
    host.ok(&["start", "w", "--from-snapshot", "held"]);
    host.ok(&["snapshot", "delete", "w", "held"]);
    assert_refused(&host, "w");
    host.ok(&["halt", "w"]);
    host.ok(&["start", "fork"]);
    assert_refused(&host, "fork");
    assert_eq!(ask(&host, "fork", "KEY").unwrap(), VALUE);

    host.ok(&["start", "w", "--from-snapshot", "clean"]);
    host.ok(&["snapshot", "create", "w"]);
}
