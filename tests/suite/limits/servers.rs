//! The answers of mocks of Vault, a registry and Nomad.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::{assert_says, capped};
use crate::support::world::{Reply, Request, on_loopback};
use crate::support::{Finished, Host};

const MIB: usize = 1 << 20;

fn padded(document: Value, bytes: usize) -> Vec<u8> {
    let mut text = document.to_string().into_bytes();
    text.resize(bytes.max(text.len()), b' ');
    text
}

/// Runs `script` with the address of a new server in `$mock`.
fn against(script: &str, serve: impl Fn(&Request, Reply) + Send + Sync + 'static) -> Finished {
    capped(&Host::sharing(&[]), &format!("mock={}; {script}", on_loopback(serve)))
}

#[test]
fn an_answer_from_vault() {
    let check = |bytes| {
        let script = "VAULT_ADDR=http://$mock VAULT_TOKEN=t microagent secret check S=vault:kv/s#f";
        against(script, move |_, reply| reply.ok(padded(json!({"data": {"f": "value"}}), bytes)))
    };
    check(4 * MIB).exited(0);
    assert_says(&check(4 * MIB + 1), 1, "more than 4194304 bytes");
}

const PULL: &str = "microagent image pull $mock/app:1";
/// What a pull says that has come through to the registry's last word.
const ABSENT: &str = "has no app:1";

#[test]
fn a_registrys_redirects() {
    let pull = |redirects: usize| {
        against(PULL, move |request, reply| match request.target.matches('+').count() {
            done if done < redirects && request.target.contains("/manifests/") => {
                reply.send(&format!("302 Found\r\nlocation: {}+", request.target), "");
            }
            _ => reply.send("404 Not Found", ""),
        })
    };
    assert_says(&pull(10), 1, ABSENT);
    assert_says(&pull(11), 1, "redirects in a circle");
}

#[test]
fn a_registrys_token() {
    let pull = |bytes| {
        against(PULL, move |request, reply| {
            let realm = format!("http://{}/token", request.header("host").unwrap());
            if request.target.starts_with("/token") {
                reply.ok(padded(json!({"token": "t"}), bytes));
            } else if request.header("authorization").is_none() {
                reply.send(&format!("401 No\r\nwww-authenticate: Bearer realm=\"{realm}\""), "");
            } else {
                reply.send("404 Not Found", "");
            }
        })
    };
    assert_says(&pull(MIB), 1, ABSENT);
    assert_says(&pull(MIB + 1), 1, "the 1048576 bytes allowed for a token");
}

#[test]
fn a_registrys_attempts() {
    let attempts = Arc::new(AtomicUsize::new(0));
    let counter = attempts.clone();
    let pull = against(PULL, move |request, reply| {
        counter.fetch_add(request.target.contains("/manifests/").into(), Ordering::Relaxed);
        reply.send("503 Busy\r\nretry-after: 0", "");
    });
    assert_says(&pull, 75, "answers 503");
    assert_eq!(attempts.load(Ordering::Relaxed), 4);
}

/// The sizes of what Nomad has of a job that has ended.
#[derive(Clone, Copy, Default)]
struct Nomad {
    answer: usize,
    /// Its `stat` says one byte, so only the count of what arrives can tell.
    receipt: usize,
    /// By its `stat`. One byte of it arrives.
    journal: usize,
}

impl Nomad {
    fn run(self, verb: &str) -> Finished {
        let script = format!("NOMAD_ADDR=http://$mock microagent fleet {verb} a/dispatch-1");
        against(&script, move |request, reply| reply.ok(self.answer_to(&request.target)))
    }

    fn answer_to(self, target: &str) -> Vec<u8> {
        let exit = json!({"Type": "Terminated", "ExitCode": 0, "DisplayMessage": ""});
        let allocation = json!({
            "ID": uuid::Uuid::nil(), "NodeName": "node", "CreateIndex": 1, "DesiredStatus": "run",
            "ClientStatus": "complete", "TaskStates": {"vm": {"Events": [exit]}},
        });
        let receipt = json!({
            "version": 1, "state": "stopped", "detail": "by the receipt", "is_kept": false,
            "journal_head": microagent::Digest::of(""),
        });
        let has = |part| target.contains(part);
        match (has("/fs/stat/"), has("/fs/cat/"), has("journal")) {
            (true, _, true) => padded(json!({"Size": self.journal}), 0),
            (true, _, false) => padded(json!({"Size": 1}), 0),
            (_, true, true) => b"\n".into(),
            (_, true, false) => padded(receipt, self.receipt),
            _ if has("/allocations") => padded(json!([allocation]), 0),
            _ => padded(json!({"Stop": false, "Meta": {"workspace": "w"}}), self.answer),
        }
    }
}

#[test]
fn an_answer_from_nomad() {
    let status = |answer| Nomad { answer, ..Nomad::default() }.run("status");
    assert_says(&status(8 * MIB), 0, "by the receipt");
    assert_says(&status(8 * MIB + 1), 1, "more than 8388608 bytes");
}

#[test]
fn a_nodes_receipt() {
    let status = |receipt| Nomad { receipt, ..Nomad::default() }.run("status");
    assert_says(&status(MIB), 0, "by the receipt");
    assert_says(&status(MIB + 1), 1, "more than 1048576 bytes");
}

#[test]
fn a_nodes_journal() {
    let events = |journal| Nomad { journal, ..Nomad::default() }.run("events");
    assert_says(&events(2048 * MIB), 1, "1 of 2147483648 bytes came");
    assert_says(&events(2048 * MIB + 1), 1, "more than 2147483648 bytes");
}
