//! A fenced workspace that is only a journal, for tests that need no machine.

use std::fs;
use std::path::PathBuf;

use microagent_forensics::Change;
use microagent_journal::access::{Access, Closure, Decision, Flow, Protocol, Rule};
use microagent_journal::agent::Step;
use microagent_journal::{Entry, Launch, Subject, Writer};
use tempfile::TempDir;
use uuid::Uuid;

use crate::workspace::JOURNAL;
use crate::{Backend, Event, Initiator, Microagent, Request, RunId, Settings, Workspace, files};

pub struct Fixture {
    pub workspace: Workspace,
    pub request: Request,
    journal: Writer,
    _state: TempDir,
}

impl Fixture {
    pub fn new() -> Self {
        let state = tempfile::tempdir().unwrap();
        let folder = state.path().join("workspaces/case");
        fs::create_dir_all(folder.join(super::FENCE)).unwrap();
        let subject = Subject {
            workspace: "case".into(),
            backend: Backend::QemuTcg,
            run_id: None,
            correlation_id: Uuid::now_v7(),
            purpose: Some("triage".into()),
            caller_correlation_id: None,
        };
        let journal = Writer::create(files::create(&folder.join(JOURNAL)).unwrap(), subject);
        let microagent = Microagent::new(state.path(), Settings::default()).unwrap();
        let workspace = microagent.workspace(&"case".parse().unwrap()).unwrap();
        let request = Request::new(Initiator::Library, None);
        let mut fixture = Self { workspace, request, journal, _state: state };
        fixture.record(Event::Prepared {}, "prepared");
        fixture
    }

    pub fn record(&mut self, event: impl Into<Event>, detail: &str) {
        self.journal.append([Entry::new(event, detail, &self.request)]).unwrap();
    }

    pub fn start(&mut self) -> RunId {
        let run = RunId::generate();
        self.journal.set_subject(Subject { run_id: Some(run), ..self.journal.subject().clone() });
        let launch = Launch {
            method: Default::default(),
            allow_unconfined: false,
            time_scale: Default::default(),
            lease_seconds: 0,
            host_limits: None,
        };
        self.record(Event::Starting(launch), "starting");
        run
    }

    pub fn access(&mut self, accesses: impl IntoIterator<Item = Access>) {
        let entries = accesses.into_iter().map(|access| Entry::access(access, &self.request));
        self.journal.append(entries).unwrap();
    }

    pub fn steps(&mut self, steps: impl IntoIterator<Item = Step>) {
        self.journal.append(steps.into_iter().map(|it| Entry::step(it, &self.request))).unwrap();
    }

    pub fn journal_path(&self) -> PathBuf {
        self.workspace.folder().join(JOURNAL)
    }
}

fn decision(protocol: Protocol, host: &str, rule: Rule) -> Decision {
    let flow = Flow { operation_id: Uuid::now_v7(), protocol, host: Some(host.into()), dst: None };
    Decision { flow, rule, entry: None, signal: None, count: None }
}

pub fn denied_lookup(host: &str) -> Access {
    Access::Deny(decision(Protocol::Dns, host, Rule::LockedAllowlist))
}

/// Its allow and its end.
pub fn connection(host: &str, bytes_out: u64) -> [Access; 2] {
    let allow = decision(Protocol::Tcp, host, Rule::Public);
    let flow = allow.flow.clone();
    let close =
        Closure { flow, bytes_out, bytes_in: 7, duration_ms: 1, answers: Vec::new(), error: None };
    [Access::Allow(allow), Access::Close(close)]
}

pub fn change(kind: &str) -> Change {
    let change = serde_json::json!({"path": "/file", "change": kind, "differences": []});
    serde_json::from_str(&change.to_string()).unwrap()
}
