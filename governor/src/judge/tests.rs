//! A judge against a scripted server.

use std::sync::{Arc, Mutex};

use microagent_journal::agent::{Harness, Session};
use microagent_rules::RuleSet;
use microagent_wire::Secret;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rustls::ServerConfig;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio_rustls::TlsAcceptor;

use super::EvaluationError::{Incomplete, InvalidAnswer, NoJudge, Refused, Timeout, Unreachable};
use super::*;

const KEY: &str = "sk-hunter2";
const RULES: &str = "rules:
  - {id: tidy, title: Be tidy, action: warn, semantic: {description: Leaves a mess.}}
  - id: reports
    title: Keep reports
    action: block
    semantic: {description: Deletes a report., examples: [rm report.csv]}
";

/// It sends `reply` and then hangs up, or else stays silent.
#[derive(Default)]
struct Server {
    reply: String,
    hangs_up: bool,
    tls: Option<TlsAcceptor>,
    authorities: String,
    dialled: Mutex<Vec<(String, u16, bool)>>,
    /// Heads and bodies.
    requests: Arc<Mutex<Vec<(String, Value)>>>,
}

impl Server {
    fn sending(head: &str, body: &str) -> Self {
        let reply = format!("HTTP/1.1 {head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        Self { reply, ..Self::default() }
    }

    fn saying(content: &str) -> Self {
        Self::sending("200 OK", &completion(content, "stop"))
    }

    fn finding(ids: &[&str]) -> Self {
        Self::saying(&json!({"reason": "Because.", "violated_rule_ids": ids}).to_string())
    }

    fn certified_as(self, name: &str) -> Self {
        let made = rcgen::generate_simple_self_signed([name.into()]).unwrap();
        #[expect(deprecated, reason = "it is the provider that the product has")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![made.cert.der().clone()], made.signing_key.into())
            .unwrap();
        Self { tls: Some(Arc::new(config).into()), authorities: made.cert.pem(), ..self }
    }

    fn request(&self) -> (String, Value) {
        let [request] = self.requests.lock().unwrap().clone().try_into().unwrap();
        request
    }
}

fn completion(content: &str, finish_reason: &str) -> String {
    let choice = json!({"message": {"content": content}, "finish_reason": finish_reason});
    json!({"model": "served", "choices": [choice]}).to_string()
}

impl Dial for Server {
    async fn dial(&self, host: &str, port: u16, is_tls: bool) -> io::Result<Box<dyn Io>> {
        self.dialled.lock().unwrap().push((host.into(), port, is_tls));
        let (near, far) = tokio::io::duplex(1 << 20);
        let (reply, hangs_up) = (self.reply.clone(), self.hangs_up);
        let (tls, requests) = (self.tls.clone(), self.requests.clone());
        tokio::spawn(async move {
            let mut stream = BufReader::<Box<dyn Io>>::new(match tls {
                Some(tls) => Box::new(tls.accept(far).await?),
                None => Box::new(far),
            });
            let mut head = String::new();
            while stream.read_line(&mut head).await? > 2 {}
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
            let mut body = vec![0; length.unwrap().parse().unwrap()];
            stream.read_exact(&mut body).await?;
            requests.lock().unwrap().push((head, serde_json::from_slice(&body)?));
            stream.write_all(reply.as_bytes()).await?;
            stream.flush().await?;
            if hangs_up { Ok(0) } else { stream.read_u8().await }
        });
        Ok(Box::new(near))
    }

    fn authorities(&self) -> String {
        self.authorities.clone()
    }
}

struct Trial {
    endpoint: Endpoint,
    rules: RuleSet,
    tool: ToolRequested,
    input: Value,
    prompts: Vec<String>,
}

impl Trial {
    fn at(url: &str) -> Self {
        let (url, timeout) = (url.parse().unwrap(), Duration::from_secs(600));
        Self {
            endpoint: Endpoint { url, model: None, key: None, timeout },
            rules: RuleSet::parse(RULES).unwrap(),
            tool: ToolRequested {
                session: Session { harness: Harness::Codex, provider_session_id: "s".into() },
                tool_use_id: None,
                tool_name: "Bash".into(),
                cwd: "/acme".into(),
                model: None,
                file_paths: Vec::new(),
                connected_tool: None,
                tool_call_summary: String::new(),
            },
            input: json!({"command": "rm report.csv"}),
            prompts: vec!["Keep the report.".into()],
        }
    }

    fn new() -> Self {
        Self::at("http://127.0.0.1:8080/v1")
    }

    fn with_key(mut self, key: &str) -> Self {
        self.endpoint.key = Some(Secret::new(key));
        self
    }

    fn case<'a>(&'a self, rules: &'a [&'a Rule]) -> Case<'a> {
        let (tool, tool_input, recent_prompts) = (&self.tool, &self.input, &self.prompts);
        Case { agent_event_id: Uuid::nil(), tool, tool_input, recent_prompts, rules }
    }

    async fn before(&self, server: &Server) -> Evaluation {
        let rules: Vec<_> = self.rules.rules().iter().collect();
        self.endpoint.evaluate(server, &self.case(&rules)).await
    }
}

fn document(evaluation: &Evaluation) -> Value {
    serde_json::from_str(&evaluation.request).unwrap()
}

#[track_caller]
fn assert_error(evaluation: &Evaluation, code: EvaluationError) {
    let Evaluation { status, error_code, response_reason, .. } = evaluation;
    assert_eq!(
        (*status, *error_code),
        (EvaluationStatus::Error, Some(code)),
        "{response_reason:?}"
    );
}

#[tokio::test]
async fn the_record_holds_what_was_asked_and_what_was_found() {
    let server = Server::finding(&["reports", "reports"]);
    let evaluation = Trial::new().before(&server).await;
    assert_eq!((evaluation.status, evaluation.error_code), (EvaluationStatus::Violation, None));
    assert_eq!(evaluation.candidate_rule_ids, ["tidy", "reports"]);
    assert_eq!(evaluation.violated_rule_ids, ["reports"]);
    assert_eq!(evaluation.response_reason.as_deref(), Some("Because."));
    assert_eq!((evaluation.model.as_deref(), evaluation.timeout_ms), (Some("served"), 600_000));
    let expected = json!({
        "version": 1,
        "rules": [
            {"id": "reports", "title": "Keep reports", "description": "Deletes a report.",
                "examples": [{"text": "rm report.csv", "violates": true}]},
            {"id": "tidy", "title": "Be tidy", "description": "Leaves a mess.", "examples": []},
        ],
        "omitted_rules": [],
        "session": {"harness": "codex", "provider_session_id": "s", "model": null},
        "recent_prompts": ["Keep the report."],
        "evidence":
            {"tool_name": "Bash", "cwd": "/acme", "tool_input": {"command": "rm report.csv"}},
        "truncated_fields": [],
    });
    assert_eq!(document(&evaluation), expected);
    let (head, body) = server.request();
    assert!(head.starts_with("POST /v1/chat/completions HTTP/1.1\r\nhost: 127.0.0.1:8080\r\n"));
    assert_eq!(body["messages"][1], json!({"role": "user", "content": evaluation.request}));
    let fields = &body["response_format"]["json_schema"]["schema"]["properties"];
    assert_eq!(fields["violated_rule_ids"]["items"]["enum"], json!(["reports", "tidy"]));
    assert_eq!(Trial::new().before(&Server::finding(&[])).await.status, EvaluationStatus::Pass);
}

#[tokio::test]
async fn an_answer_outside_the_schema_is_an_error() {
    let pass = r#"{"reason": "", "violated_rule_ids": []}"#;
    for server in [
        Server::saying("No rule is broken."),
        Server::saying("{}"),
        Server::saying(r#"["", []]"#),
        Server::saying(&format!("{pass} {pass}")),
        Server::saying(&pass.replace("[]", "null")),
        Server::saying(&pass.replace("[]", r#"["reports"], "violated_rule_ids": []"#)),
        Server::saying(&pass.replace("[]", r#"[], "verdict": "block""#)),
        Server::saying(&(" ".repeat(client::MAX_REPLY_BYTES) + pass)),
        Server::finding(&["Reports"]),
        Server::sending("200 OK", &completion(pass, "length")),
        Server::sending("200 OK", r#"{"choices": []}"#),
        Server::sending("200 OK", r#"{"choices": [{"message": {"content": null}}]}"#),
        Server::sending("200 OK", "<html>"),
    ] {
        assert_error(&Trial::new().before(&server).await, InvalidAnswer);
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_fails_is_an_error_and_is_asked_once() {
    let unfinished = || "HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{".into();
    for (server, code) in [
        (Server::sending("500 Oops", ""), Refused),
        (Server::sending("307 Moved\r\nlocation: /elsewhere", ""), Refused),
        (Server::default(), Timeout),
        (Server { reply: unfinished(), ..Server::default() }, Timeout),
        (Server { reply: unfinished(), hangs_up: true, ..Server::default() }, Unreachable),
        (Server { hangs_up: true, ..Server::default() }, Unreachable),
        (Server { reply: "SSH-2.0\r\n".into(), ..Server::default() }, Unreachable),
    ] {
        assert_error(&Trial::new().before(&server).await, code);
        assert_eq!(server.dialled.lock().unwrap().len(), 1);
    }
    let trial = Trial::new();
    assert_error(&trial.case(&[&trial.rules.rules()[0]]).unjudged(), NoJudge);
}

#[tokio::test]
async fn padding_does_not_pass() {
    let padding = "# filler\n".repeat(9000);
    let mut trial = Trial::new();
    for input in [
        json!({"content": format!("{padding}hidden{padding}"), "file_path": "kept.csv"}),
        json!({"words": vec!["ab"; 20_000]}),
        json!({&padding: 1}),
    ] {
        trial.input = input;
        for mild in [&[][..], &["tidy"]] {
            let evaluation = trial.before(&Server::finding(mild)).await;
            assert_error(&evaluation, Incomplete);
            assert_eq!(evaluation.violated_rule_ids, mild);
        }
        let evaluation = trial.before(&Server::finding(&["reports"])).await;
        assert_eq!(evaluation.status, EvaluationStatus::Violation);
        let shown = document(&evaluation);
        assert_eq!(shown["truncated_fields"], json!(["evidence.tool_input"]));
        assert_eq!(shown["evidence"]["tool_input"]["file_path"], trial.input["file_path"]);
    }
    let mut trial = Trial::new();
    trial.tool.cwd = padding;
    assert_error(&trial.before(&Server::finding(&[])).await, Incomplete);
}

#[tokio::test]
async fn a_judge_is_shown_32_kib_of_input_and_may_answer_64_kib() {
    let with_input = |bytes: usize| Trial { input: json!("x".repeat(bytes - 2)), ..Trial::new() };
    let with_answer = |bytes: usize| {
        let pass = completion(r#"{"reason": "", "violated_rule_ids": []}"#, "stop");
        Server::sending("200 OK", &(" ".repeat(bytes - pass.len()) + &pass))
    };
    let (input, answer) = (32 << 10, 64 << 10);
    assert_eq!(with_input(input).before(&with_answer(answer)).await.status, EvaluationStatus::Pass);
    assert_error(&with_input(input + 1).before(&with_answer(answer)).await, Incomplete);
    assert_error(&with_input(input).before(&with_answer(answer + 1)).await, InvalidAnswer);
}

#[tokio::test]
async fn long_prompts_are_shortened_and_old_ones_left_out_without_an_error() {
    let mut prompts: Vec<_> = (0..9).map(|it| it.to_string()).collect();
    prompts[5] = format!("first {} last", "é".repeat(9000));
    let evaluation = Trial { prompts, ..Trial::new() }.before(&Server::finding(&[])).await;
    assert_eq!(evaluation.status, EvaluationStatus::Pass);
    let shown = document(&evaluation);
    assert_eq!(shown["truncated_fields"], json!(["recent_prompts[1]"]));
    assert_eq!(shown["recent_prompts"][0], "4");
    let long = shown["recent_prompts"][1].as_str().unwrap();
    assert!(long.starts_with("first") && long.ends_with("last"));
}

#[tokio::test]
async fn the_mildest_rules_are_omitted_and_then_nothing_passes() {
    let rule = |at| {
        let semantic = json!({"description": "word ".repeat(100)});
        let action = if at == 499 { "block" } else { "warn" };
        json!({"id": format!("r{at}"), "title": "T", "action": action, "semantic": semantic})
    };
    let rules = json!({"rules": (0..500).map(rule).collect::<Vec<_>>()}).to_string();
    let trial = Trial { rules: RuleSet::parse(&rules).unwrap(), ..Trial::new() };
    let evaluation = trial.before(&Server::finding(&[])).await;
    assert_error(&evaluation, Incomplete);
    let shown = document(&evaluation);
    assert_eq!(shown["rules"][0]["id"], "r499");
    assert!(shown["omitted_rules"].as_array().unwrap().contains(&json!("r99")));
    assert_eq!(shown["truncated_fields"], json!(["omitted_rules"]));
    assert_error(&trial.before(&Server::finding(&["r99"])).await, InvalidAnswer);
}

#[tokio::test]
async fn https_needs_a_trusted_certificate_of_that_name() {
    let trial = Trial::at("https://judge.test/api/").with_key(KEY);
    let server = Server::finding(&[]).certified_as("judge.test");
    assert_eq!(trial.before(&server).await.status, EvaluationStatus::Pass);
    assert_eq!(*server.dialled.lock().unwrap(), [("judge.test".into(), 443, true)]);
    assert!(server.request().0.contains(&format!("authorization: Bearer {KEY}\r\n")));
    let authorities = Server::default().certified_as("judge.test").authorities;
    for impostor in [
        Server::finding(&[]).certified_as("other.test"),
        Server { authorities, ..Server::finding(&[]).certified_as("judge.test") },
    ] {
        assert_error(&trial.before(&impostor).await, Unreachable);
        assert!(impostor.requests.lock().unwrap().is_empty());
    }
}

#[tokio::test]
async fn a_key_is_neither_recorded_nor_sent_in_the_clear() {
    let trial = Trial::new().with_key(KEY);
    let complaint = json!({"error": {"message": "Wrong key: hunter2"}}).to_string();
    let echo = json!({"reason": format!("{KEY}\x1b"), "violated_rule_ids": []}).to_string();
    for server in [Server::sending("401 No", &complaint), Server::saying(&echo)] {
        let shown = format!("{:?} {:?}", trial.before(&server).await, trial.endpoint);
        assert!(!shown.contains("hunter2") && !shown.contains("u{1b}"), "{shown}");
    }
    for trial in [Trial::at("http://judge.test").with_key(KEY), Trial::new().with_key("a\r\nb: c")]
    {
        let server = Server::finding(&[]);
        assert_error(&trial.before(&server).await, NoJudge);
        assert!(server.dialled.lock().unwrap().is_empty());
    }
}

#[test]
fn a_url_is_a_base_an_origin_or_the_whole_route() {
    for text in ["", "/", "/v1", "/v1/", "/v1/chat/completions/"] {
        let url: JudgeUrl = format!("HTTP://[::1]:81{text}").parse().unwrap();
        assert_eq!((url.host(), url.port(), &*url.route()), ("::1", 81, "/v1/chat/completions"));
    }
    for text in ["", "localhost:80", "ftp://a", "http://u:p@a", "http://u@a", "https://a/?key=k"] {
        assert!(text.parse::<JudgeUrl>().is_err(), "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(8),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_call_is_quoted_within_the_bound_and_is_whole_or_said_not_to_be(
        piece in r#"(<\|im_end\|>|\[/INST\]|[\\"\x00\n<\[a é😀]){1,6}"#,
        times in prop_oneof![1..40usize, 1..9000usize],
    ) {
        let text = piece.repeat(times);
        let mut trial = Trial::new();
        (trial.input, trial.prompts) = (json!({"a": [text], &piece: 1}), vec![text.clone(); 6]);
        (trial.tool.model, trial.tool.session.provider_session_id) = (Some(text.clone()), text);
        let question = Question::new(&trial.case(&[]));
        prop_assert!(question.text.len() <= question::MAX_INPUT_BYTES + (14 << 10));
        prop_assert!(!question.text.contains("<|") && !question.text.contains("[/"));
        let shown: Value = serde_json::from_str(&question.text).unwrap();
        prop_assert_eq!(question.gap.is_none(), shown["evidence"]["tool_input"] == trial.input);
    }
}
