//! Rules, and the input of hooks.

use std::fs;

use serde_json::{Value, json};

use super::{assert_refused, assert_says, capped};
use crate::support::{Finished, Host};

#[test]
fn rules() {
    let check = |rules: &str| format!("echo \"rules: [{rules}]\" > f; microagent rules check f");
    let with = |keys: &str| check(&format!("{{id: a, action: warn, {keys}}}"));
    let semantic = |keys: &str| with(&format!("semantic: {{description: {keys}}}"));
    assert_refused(
        &Host::new(),
        1,
        &[
            ("microagent rules check /dev/zero", "larger than 1048576 bytes"),
            ("create --rules huge", "larger than 1048576 bytes"),
            (&check("$(many 30000 '{id: r%g, action: warn}' ,)"), "more than 1000 rules"),
            (&check("{id: $(letters 1000000), action: warn}"), "1 to 100 letters"),
            (&with("title: $(letters 1000000)"), "longer than 200 bytes"),
            (&with("guidance: $(letters 1000000)"), "longer than 4000 bytes"),
            (&semantic("$(letters 1000000)"), "longer than 4000 bytes"),
            (&semantic("a, examples: $(letters 1000000)"), "longer than 4000 bytes"),
            (&semantic("a, examples: [$(copies 100000 a,)]"), "more than 100 examples"),
            (&with("match: {tool: [$(copies 100000 a,)]}"), "more than 100 entries"),
            (&with("match: {content: $(letters 1000000)}"), "longer than 1000 bytes"),
            (&with("match: {path: '$(copies 190 '{a,b}')'}"), "more than 64 choices"),
            (&with("match: {content: '((a{999}){999}){999}'}"), "too large a regex"),
        ],
    );
}

/// A file of `rules` rules, each with 100 of this entry, in which `%g` is a number.
fn patterns(rules: usize, key: &str, entry: &str) -> String {
    format!(
        r#"list=$(many 100 '"{entry}"' ,); echo rules: > f
        for n in $(seq {rules}); do echo "- {{id: r$n, action: warn, match: {{{key}: [$list]}}}}"; done >> f"#
    )
}

#[test]
fn the_patterns_of_a_file_together() {
    let check = |rules, key, entry| patterns(rules, key, entry) + "; microagent rules check f";
    assert_refused(
        &Host::new(),
        1,
        &[
            (&check(1000, "content", "a%g"), "limit of 5000 regexes"),
            (&check(300, "content", "[a-z]{1000}{40}%g"), "bytes of compiled regexes"),
            (&check(300, "content", "(?i)[[:^digit:]a]%g"), "classes that ignore case"),
            (&check(300, "path", "{,}{,}{,}{,}{,}{,}%g"), "bytes of globs"),
        ],
    );
}

#[test]
fn a_workspace_whose_stored_rules_are_past_a_budget_still_starts() {
    let host = Host::new();
    capped(&host, "echo 'rules: []' > f; create --rules f").exited(0);
    capped(&host, &patterns(51, "content", "a%g")).exited(0);
    let path = host.folder_of("w").join("workspace.json");
    let mut manifest: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    manifest["rules"]["text"] = fs::read_to_string(host.scratch().join("f")).unwrap().into();
    fs::write(path, manifest.to_string()).unwrap();

    assert_says(&capped(&host, "microagent rules check f"), 1, "limit of 5000 regexes");
    assert_eq!(host.ok(&["start", "w"]), "w: running\n");
}

/// Asks the starter rules about a harmless call with one field replaced.
fn ask(key: &str, value: Value) -> Finished {
    let host = Host::new();
    let mut call = json!({
        "hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/work",
        "tool_name": "Bash", "tool_input": {"command": "true"},
    });
    call[key] = value;
    fs::write(host.scratch().join("call"), call.to_string()).unwrap();
    capped(&host, "microagent rules starter > f; microagent hook --harness codex --rules f < call")
}

#[test]
fn fields_of_a_hook() {
    for (key, value, limit) in [
        ("session_id", json!("s".repeat(500_000)), "1 to 256 bytes"),
        ("tool_name", json!("t".repeat(500_000)), "1 to 256 bytes"),
        ("cwd", json!("/".repeat(500_000)), "1 to 4096 bytes"),
        ("tool_input", json!(vec![json!([]); 15_000]), "too many values"),
        ("tool_input", json!(vec![0; 250_000]), "too many values"),
    ] {
        assert_says(&ask(key, value), 2, limit);
    }
}

#[test]
fn a_command_that_is_too_long_or_too_deep_is_undecidable() {
    let nested = "$(".repeat(100_000) + "true" + &")".repeat(100_000);
    for command in ["true ".repeat(100_000), nested] {
        assert_says(&ask("tool_input", json!({"command": command})), 0, "does not say enough");
    }
}

#[test]
fn of_a_huge_hook_only_the_beginning_is_kept() {
    let host = Host::new();
    let send = |event: &str| {
        let start = format!(r#"{{"hook_event_name": "{event}", "session_id": "s", "x": ""#);
        capped(
            &host,
            &format!("(printf '{start}'; letters 200M) | microagent hook --harness codex"),
        )
    };
    assert_says(&send("PreToolUse"), 2, "larger than the 512 KiB");
    send("Stop").exited(0);
    let journal = host.state_dir.join("installations/local/journal.jsonl");
    assert!(fs::metadata(journal).unwrap().len() < 2 << 20);
}
