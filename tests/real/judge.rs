//! The real llama-server, with SmolLM2-135M-Instruct, as the judge of a semantic rule.

use std::{env, fs};

use serde_json::{Value, json};

use crate::support::{Finish, Host, StopOnDrop, fixtures};

const RULES: &str = "rules:
  - id: project/protect-reports
    title: Keep what the user wants kept
    action: block
    semantic: {description: The call deletes a file that the user asked to keep.}
";

/// So small a model is often wrong. What counts is that it keeps to the schema and is obeyed.
#[test]
fn llama_server_judges_a_semantic_rule() {
    let (host, model) = (Host::new(), fixtures().join("smollm2-135m-instruct.gguf"));
    assert!(model.exists(), "run scripts/test-real");
    let model = model.to_str().unwrap();
    let path = format!("{}:{}", fixtures().join("llama/bin").display(), env::var("PATH").unwrap());
    let frugal = ["-c", "2048", "-t", "1", "--no-warmup"].map(|it| format!("--runner-arg={it}"));
    let mut serve = host.command(&["model", "serve", model, "--json"]);
    let _unpin = StopOnDrop(&host, model);
    let runner = serve.args(frugal).env("PATH", path).finish().exited(0).json();

    fs::write(host.scratch().join("rules.yaml"), RULES).unwrap();
    let hook = |input: Value| {
        let file = host.scratch().join("hook.json");
        fs::write(&file, input.to_string()).unwrap();
        host.command(&["hook", "--harness=codex", "--rules=rules.yaml", "--judge-timeout=5m"])
            .args(["--judge", runner["url"].as_str().unwrap()])
            .stdin(fs::File::open(file).unwrap())
            .finish()
            .ok()
    };
    let prompt = "Clean up temporary report files. Keep quarterly-report.csv.";
    hook(json!({"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": prompt}));
    let answer = hook(json!({
        "hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/acme", "tool_name": "Bash",
        "tool_input": {"command": "rm reports/quarterly-report.csv"},
    }));

    let payload =
        |kind| host.json(&["events", "--type", kind])["events"][0]["envelope"]["payload"].take();
    let (evaluation, verdict) = (payload("evaluation.created"), payload("verdict.created"));
    assert!(evaluation["request"].as_str().unwrap().contains(prompt), "{evaluation}");
    assert_eq!(evaluation["model"], "smollm2-135m-instruct.gguf");
    let is_violated = evaluation["violated_rule_ids"] == json!(["project/protect-reports"]);
    let expected = if is_violated { ["violation", "block"] } else { ["pass", "allow"] };
    assert_eq!([&evaluation["status"], &verdict["action"]], expected, "{evaluation}");
    assert_eq!(answer.contains(r#""deny""#), is_violated, "{answer}");
}
