use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use microagent_journal::TimeScale;
use microagent_journal::access::BrokeredResponse;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::net::TcpListener;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::Instant;

use super::*;
use crate::ledger::Ledger;
use crate::plan::HostNetwork;
use crate::tripwire::Tripwires;

const CHAT: &str = "POST /v1/chat/completions";

struct Rig {
    runner: Runner,
    mediator: Mediator,
    listener: TcpListener,
    records: UnboundedReceiver<Access>,
    /// Its closing stands for the runner's end.
    life: Option<UnixStream>,
}

impl Rig {
    async fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (life, pidfd) = UnixStream::pair().unwrap();
        let pidfd = File::from(OwnedFd::from(pidfd));
        let (address, hold) = (listener.local_addr().unwrap(), pidfd.try_clone().unwrap());
        let runner = Runner::new(Plan { name: "tiny".into(), address, pidfd, hold }).unwrap();
        let ((ledger, records), host) = (Ledger::recording(), HostNetwork::default());
        let mediator =
            Mediator::new(None, &host, false, ledger, Tripwires::default(), TimeScale::default());
        Self { runner, mediator, listener, records, life: Some(life) }
    }

    async fn call(&self, line: &str, body: &str) -> DuplexStream {
        let head = format!("{line} HTTP/1.1\r\nx-mine: 1\r\ncontent-length: {}", body.len());
        self.send(&format!("{head}\r\n\r\n{body}")).await
    }

    async fn send(&self, text: &str) -> DuplexStream {
        let (mut guest, ours) = tokio::io::duplex(2 * MAX_BODY_BYTES);
        guest.write_all(text.as_bytes()).await.unwrap();
        let (runner, mediator) = (self.runner.clone(), self.mediator.clone());
        tokio::spawn(async move { runner.serve(&mediator, ours).await });
        guest
    }

    async fn verdict(&mut self) -> Verdict {
        let Some(Access::Request(request)) = self.records.recv().await else { panic!() };
        request.verdict
    }

    async fn response(&mut self) -> BrokeredResponse {
        let Some(Access::Response(response)) = self.records.recv().await else { panic!() };
        response
    }
}

async fn until(stream: &mut (impl AsyncRead + Unpin), end: &str) -> String {
    let mut text = String::new();
    while !text.ends_with(end) {
        text.push(stream.read_u8().await.unwrap().into());
    }
    text
}

#[tokio::test]
async fn a_request_is_made_anew_and_its_answer_streams() {
    let mut rig = Rig::new().await;
    let body = r#"{"z":1,"messages":[{"content":[{"image_url":{"url":"data:image/png,"}}]}]}"#;
    let mut guest = rig.call(&format!("{CHAT}?action=erase"), body).await;
    let (mut runner, _) = rig.listener.accept().await.unwrap();
    let request = until(&mut runner, body).await;
    assert!(request.starts_with(&format!("{CHAT} HTTP/1.1\r\n")), "{request}");
    assert!(!request.contains("x-mine"), "{request}");

    let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nserver: mine\r\n";
    let first = format!("{head}transfer-encoding: chunked\r\n\r\n3\r\none\r\n");
    runner.write_all(first.as_bytes()).await.unwrap();
    let answer = until(&mut guest, "\r\none").await;
    assert!(answer.contains("text/event-stream") && !answer.contains("mine"), "{answer}");
    runner.write_all(b"3\r\ntwo\r\n0\r\n\r\n").await.unwrap();
    until(&mut guest, "two\r\n0\r\n\r\n").await;

    assert_eq!(rig.verdict().await, Verdict::Allow);
    let BrokeredResponse { status, bytes_out, bytes_in, error, .. } = rig.response().await;
    assert_eq!((status, bytes_out, bytes_in, error), (Some(200), body.len() as u64, 6, None));
}

#[tokio::test]
async fn all_but_inference_is_refused_on_the_record() {
    let mut rig = Rig::new().await;
    let huge = format!("{{{}}}", " ".repeat(MAX_BODY_BYTES));
    for (line, body, status) in [
        ("GET /slots", "", 403),
        ("POST /props", "{}", 403),
        ("POST /lora-adapters", "{}", 403),
        ("GET /v1/models/../../slots", "", 403),
        ("DELETE /v1/models", "", 403),
        ("GET /v1/models", "GET /slots HTTP/1.1", 403),
        (CHAT, r#"{"id\u005fslot":0}"#, 403),
        (CHAT, r#"{"lora":[]}"#, 403),
        (CHAT, r#"{"messages":[{"content":[{"image_url":{"url":"http://a.test"}}]}]}"#, 403),
        ("POST /v1/responses", r#"{"input":[{"content":[{"image_url":"file://a"}]}]}"#, 403),
        ("POST /v1/messages", r#"{"messages":[{"source":{"url":"http://a.test"}}]}"#, 403),
        (CHAT, r#"{"messages":[{"content":[{"input_audio":{"data":"http://a.test"}}]}]}"#, 403),
        (CHAT, r#"{"messages":[{"content":[{"input_video":{"url":"a.test"}}]}]}"#, 403),
        (CHAT, &format!(r#"{{"x":[{}0]}}"#, "0,".repeat(100_000)), 413),
        (CHAT, "[]", 400),
        (CHAT, &"[".repeat(10_000), 400),
        (CHAT, &huge, 413),
    ] {
        let answer = until(&mut rig.call(line, body).await, "}}").await;
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{line} {body:.80}: {answer}");
        assert_eq!(rig.verdict().await, Verdict::Deny);
    }
    assert!(rig.listener.into_std().unwrap().accept().is_err());
}

#[tokio::test]
async fn an_answer_that_breaks_off_is_not_passed_on_as_whole() {
    let mut rig = Rig::new().await;
    let mut guest = rig.call(CHAT, "{}").await;
    let (mut runner, _) = rig.listener.accept().await.unwrap();
    until(&mut runner, "{}").await;
    let begun = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n3\r\none\r\n";
    runner.write_all(begun).await.unwrap();
    until(&mut guest, "\r\none\r\n").await;
    drop(runner);
    assert_eq!(guest.read(&mut [0]).await.unwrap(), 0);
    rig.verdict().await;
    let error = rig.response().await.error.unwrap();
    assert!(error.contains(": unexpected EOF"), "{error}");
}

#[tokio::test]
async fn the_port_of_a_runner_that_has_ended_is_left_alone() {
    let mut rig = Rig::new().await;
    rig.life = None;
    rig.runner.0.pidfd.readable().await.unwrap();
    assert!(until(&mut rig.call(CHAT, "{}").await, "}}").await.starts_with("HTTP/1.1 502"));
    rig.verdict().await;
    assert_eq!(rig.response().await.error.unwrap(), "the runner has ended");
    assert!(rig.listener.into_std().unwrap().accept().is_err());
}

#[tokio::test]
async fn a_body_may_have_8_mib_and_100_000_separators() {
    let long = |bytes: usize| format!("{{{}}}", " ".repeat(bytes - 2));
    let busy = |separators: usize| format!(r#"{{"x":[{}0]}}"#, "0,".repeat(separators - 2));
    for (body, verdict) in [
        (long(8 << 20), Verdict::Allow),
        (long((8 << 20) + 1), Verdict::Deny),
        (busy(100_000), Verdict::Allow),
        (busy(100_001), Verdict::Deny),
    ] {
        let mut rig = Rig::new().await;
        let _guest = rig.call(CHAT, &body).await;
        assert_eq!(rig.verdict().await, verdict, "{} bytes", body.len());
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_past_16_waits_for_those_whose_bodies_are_given_up_after_60_seconds() {
    let (rig, began) = (Rig::new().await, Instant::now());
    let (unfinished, mut stalled) =
        (format!("{CHAT} HTTP/1.1\r\ncontent-length: 2\r\n\r\n{{"), vec![]);
    for (others, waited) in [(15, 0), (16, 60)] {
        while stalled.len() < others {
            stalled.push(rig.send(&unfinished).await);
        }
        until(&mut rig.call("GET /slots", "").await, "}}").await;
        assert_eq!(began.elapsed().as_secs(), waited);
    }
    for mut guest in stalled {
        assert!(until(&mut guest, "}}").await.starts_with("HTTP/1.1 413"));
    }
}

#[tokio::test]
async fn an_answer_that_has_not_begun_after_10_minutes_fails() {
    let rig = Rig::new().await;
    let (began, mut guest) = (Instant::now(), rig.call(CHAT, "{}").await);
    let (mut runner, _) = rig.listener.accept().await.unwrap();
    until(&mut runner, "{}").await;
    tokio::time::pause();
    let asked = Instant::now();
    assert!(until(&mut guest, "}}").await.starts_with("HTTP/1.1 502"));
    // Its wait began between the two.
    assert!(began.elapsed().as_secs() >= 600 && asked.elapsed().as_secs() <= 600);
}
