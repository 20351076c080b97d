//! Random verbs, against a model that shares nothing with the product.

use std::collections::BTreeSet;

use super::seed;
use crate::support::{BUSYBOX, Host, KILL, Process, history, sound_journal};

const ABSENT: &str = "absent";
const STATES: [&str; 7] = [ABSENT, "prepared", "running", "paused", "halted", "stopped", "failed"];
const VERBS: [&str; 9] =
    ["create", "start", "pause", "resume", "halt", "kill", "delete", "crash", "result"];

/// The exit code, the lifecycle records that are added, and the next state.
fn model(state: &'static str, verb: &str) -> (i32, &'static [&'static str], &'static str) {
    let is_live = matches!(state, "running" | "paused");
    match (state, verb) {
        (ABSENT, "create") => (0, &["prepared"], "prepared"),
        (_, "delete") => (0, &[], ABSENT),
        (_, "crash") if is_live => (0, &["failed"], "failed"),
        (_, "crash") => (0, &[], state),
        (ABSENT, _) => (1, &[], ABSENT),
        (_, "start") if !is_live => (0, &["starting", "running"], "running"),
        ("running", "pause") => (0, &["paused"], "paused"),
        ("paused", "resume") => (0, &["resumed"], "running"),
        (_, "halt") if is_live => (0, &["stopping", "halted"], "halted"),
        (_, "kill") if is_live => (0, &["stopped"], "stopped"),
        (_, "halt" | "kill") | ("halted", "result") => (0, &[], state),
        _ => (1, &[], state),
    }
}

fn apply(host: &Host, state: &str, verb: &str) -> Option<i32> {
    match verb {
        "create" => host.run(&["create", "w", "--image", BUSYBOX]).code,
        "kill" => host.run(KILL).code,
        "delete" => host.run(&["delete", "w", "--yes"]).code,
        "crash" => {
            if matches!(state, "running" | "paused") {
                Process::supervisor_of(host, "w").kill();
            }
            Some(0)
        }
        verb => host.run(&[verb, "w"]).code,
    }
}

#[test]
fn every_verb_in_every_state_does_what_the_model_says() {
    let host = Host::new();
    let mut random = fastrand::Rng::with_seed(seed());
    let mut untried: BTreeSet<_> =
        STATES.into_iter().flat_map(|state| VERBS.map(|verb| (state, verb))).collect();
    let (mut state, mut expected) = (ABSENT, Vec::new());
    while !untried.is_empty() {
        // A random walk that prefers what it has not tried, since every start costs a VM.
        let mut verbs = VERBS;
        random.shuffle(&mut verbs);
        let has_news = |state| untried.iter().any(|&(it, _)| it == state);
        let is_new = |verb: &&str| untried.contains(&(state, *verb));
        let leads_on = |verb: &&str| has_news(model(state, verb).2);
        let verb = verbs.into_iter().find(is_new).or(verbs.into_iter().find(leads_on));
        let verb = verb.unwrap_or(verbs[0]);
        untried.remove(&(state, verb));

        println!("{verb} when {state}");
        let (code, records, next) = model(state, verb);
        assert_eq!(apply(&host, state, verb), Some(code));
        state = next;
        assert_eq!(
            host.json(&["list"])["workspaces"][0]["state"].as_str().unwrap_or(ABSENT),
            state
        );
        if state == ABSENT {
            expected.clear();
            continue;
        }
        expected.extend_from_slice(records);
        let journal = host.journal("w");
        let recorded =
            journal.iter().filter_map(|it| it["type"].as_str()?.strip_prefix("lifecycle."));
        assert_eq!(recorded.collect::<Vec<_>>(), expected);
    }
    host.ok(&["delete", "w", "--force"]);
    for folder in history(&host) {
        assert_eq!(sound_journal(&folder).pop().unwrap()["type"], "lifecycle.deleted");
    }
}
