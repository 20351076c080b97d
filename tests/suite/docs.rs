//! The manual's examples.
//!
//! A page's `sh` and `console` blocks run in order, in one shell on a fresh host. Each command of
//! an `sh` block must succeed. In a `console` block the lines after `$ ` are commands and the rest
//! is what they print, where `...` stands for any text within a line.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::{Finish, Host};

macro_rules! pages {
    ($($test:ident: $page:literal,)*) => {
        const PAGES: &[&str] = &[$($page),*];
        $(#[test]
        fn $test() {
            run_examples($page);
        })*
    };
}

pages! {
    readme: "README.md",
    agent_records: "docs/agent-records.md",
    bundles: "docs/bundles.md",
    cli: "docs/cli.md",
    consent: "docs/consent.md",
    credentials: "docs/credentials.md",
    custody: "docs/custody.md",
    differences: "docs/differences.md",
    events: "docs/events.md",
    evidence: "docs/evidence.md",
    exec: "docs/exec.md",
    files: "docs/files.md",
    detached_starts_guide: "docs/guides/detached-starts.md",
    inspecting_custody_guide: "docs/guides/inspecting-custody.md",
    secure_host_guide: "docs/guides/secure-host.md",
    hooks: "docs/hooks.md",
    judge: "docs/judge.md",
    lifecycle: "docs/lifecycle.md",
    mcp: "docs/mcp.md",
    models: "docs/models.md",
    network: "docs/network.md",
    onboard: "docs/onboard.md",
    perf: "docs/perf.md",
    quarantine: "docs/quarantine.md",
    registries: "docs/registries.md",
    rules: "docs/rules.md",
    secrets: "docs/secrets.md",
    snapshots: "docs/snapshots.md",
    spec: "docs/spec.md",
    supervise: "docs/supervise.md",
    tripwires: "docs/tripwires.md",
}

/// Its one block is the command for the jailer's tests, which run anyway.
const LEFT_OUT: &str = "docs/jail.md";

#[test]
fn every_page_with_examples_has_its_test() {
    let mut grep = Command::new("grep");
    grep.args(["-rlE", "^```(sh|console)$", "README.md", "SECURITY.md", "docs"]);
    let found = grep.current_dir(env!("CARGO_MANIFEST_DIR")).finish().ok();
    let found: BTreeSet<_> = found.lines().filter(|page| *page != LEFT_OUT).collect();
    assert_eq!(found, PAGES.iter().copied().collect());
}

fn run_examples(page: &str) {
    let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(page)).unwrap();
    let host = Host::new();
    let mut script = String::new();
    let mut transcripts = Vec::new();
    for (index, block) in text.split("\n```").skip(1).step_by(2).enumerate() {
        match block.split_once('\n').unwrap() {
            ("sh", commands) => script += &format!("{commands}\n"),
            ("console", session) => {
                let (commands, printed): (Vec<_>, Vec<_>) =
                    session.lines().partition(|line| line.starts_with("$ "));
                let commands: Vec<_> = commands.iter().map(|line| &line[2..]).collect();
                let file = host.scratch().join(format!(".transcript-{index}"));
                script += &format!(
                    "{{\n{}\n}} >'{}' 2>&1 || true\n",
                    commands.join("\n"),
                    file.display()
                );
                transcripts.push((file, printed));
            }
            _ => {}
        }
    }
    assert!(!script.is_empty(), "{page} has no examples");
    host.bash(&script).ok();
    for (file, expected) in transcripts {
        let printed = fs::read_to_string(file).unwrap();
        assert!(
            printed.lines().count() == expected.len()
                && printed.lines().zip(&expected).all(|(line, pattern)| fits(line, pattern)),
            "{page} shows\n{}\nbut the commands print\n{printed}",
            expected.join("\n")
        );
    }
}

fn fits(line: &str, pattern: &str) -> bool {
    let Some((before, after)) = pattern.split_once("...") else { return line == pattern };
    line.strip_prefix(before).is_some_and(|rest| {
        (0..=rest.len()).filter_map(|skipped| rest.get(skipped..)).any(|tail| fits(tail, after))
    })
}
