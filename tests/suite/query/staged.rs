//! Workspaces whose records a test chooses, for `events` and `trace`.

use std::fs::{self, File};

use jiff::Timestamp;
use microagent_journal::access::Access;
use microagent_journal::{Entry, Initiator, Record, Request, RunId, Subject, Writer};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::support::{Host, words};

pub fn host_in(zone: &str) -> Host {
    Host::new().with_variable("TZ", zone)
}

fn request() -> Request {
    Request::new(Initiator::Library, None)
}

/// An `egress.KIND` record of flow number `flow`, whose detail is `detail`.
pub fn egress(kind: &str, flow: u128, detail: &str) -> Entry {
    let payload = json!({
        "operation_id": Uuid::from_u128(flow), "protocol": "tcp", "host": detail, "dst": null,
        "rule": "public", "bytes_out": 1, "bytes_in": 2, "duration_ms": 3,
    });
    let access = json!({"type": format!("egress.{kind}"), "payload": payload});
    Entry::new(
        microagent::Event::Access(serde_json::from_value::<Access>(access).unwrap()),
        detail,
        &request(),
    )
}

/// Creates a workspace, and appends `entries` as a correlation of their own.
pub fn stage(host: &Host, name: &str, entries: impl IntoIterator<Item = Entry>) -> Vec<Record> {
    host.create(name, "true");
    let path = host.folder_of(name).join("journal.jsonl");
    let file = File::options().read(true).append(true).open(path).unwrap();
    let mut writer = Writer::open(file, &request()).unwrap();
    writer.set_subject(Subject {
        run_id: Some(RunId::generate()),
        correlation_id: Uuid::now_v7(),
        ..writer.subject().clone()
    });
    writer.append(entries).unwrap()
}

/// A workspace with a denial for each `(detail, recorded_at, occurred_at)`.
pub fn stage_times(host: &Host, name: &str, times: &[(&str, &str, &str)]) {
    let entries = times.iter().map(|(detail, _, occurred_at)| Entry {
        occurred_at: occurred_at.parse().unwrap(),
        ..egress("deny", 0, detail)
    });
    stage(host, name, entries);
    let path = host.folder_of(name).join("journal.jsonl");
    let backdated = |line: &str| {
        let mut record: Record = serde_json::from_str(line).unwrap();
        let time = times.iter().find(|(detail, ..)| *detail == record.detail);
        record.recorded_at = time.map_or(Timestamp::UNIX_EPOCH, |it| it.1.parse().unwrap());
        serde_json::to_string(&record).unwrap() + "\n"
    };
    fs::write(&path, fs::read_to_string(&path).unwrap().lines().map(backdated).collect::<String>())
        .unwrap();
}

/// The text at `pointer` in each of a document's `events`.
pub fn column<'a>(document: &'a Value, pointer: &str) -> Vec<&'a str> {
    crate::support::column(&document["events"], pointer)
}

/// The details that `filters` find, oldest first, which must be the same in every form of output.
#[track_caller]
pub fn found(host: &Host, name: &str, filters: &str) -> Vec<String> {
    let page = host.json(&words(&format!("events --workspace {name} {filters}")));
    let details: Vec<String> =
        column(&page, "/envelope/detail").into_iter().rev().map(Into::into).collect();
    let history = host.json(&words(&format!("events {name} {filters}")));
    assert_eq!(column(&history, "/detail"), details, "{filters}");
    for form in ["", "--follow", "--output jsonl"] {
        let text = host.ok(&words(&format!("events {name} {filters} {form}")));
        assert_eq!(text.lines().count(), details.len(), "{filters} {form}: {text}");
        assert!(text.lines().zip(&details).all(|(line, detail)| line.contains(detail)), "{text}");
    }
    details
}
