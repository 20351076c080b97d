//! What the guest gets back, and the record of it.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http_body_util::Full;
use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Response, StatusCode};
use microagent_journal::access::{Access, BrokeredResponse};
use microagent_proxy::describe_briefly;
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::Instant;
use uuid::Uuid;

use super::screen::MAX_SEPARATORS;
use super::{MAX_BODY_BYTES, RECORDED_HOST};
use crate::ledger::Ledger;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("only the model's inference endpoints can be reached from a workspace")]
    NoRoute,
    #[error("the body is over {MAX_BODY_BYTES} bytes, or did not arrive whole")]
    NotWhole,
    #[error("the body has over {MAX_SEPARATORS} commas and opening brackets")]
    TooManyValues,
    #[error("the body is not a JSON object")]
    NotJson,
    #[error("`{0}` cannot be set from a workspace")]
    Administrative(&'static str),
    #[error("media must be sent as a data: URL")]
    LinkedMedia,
    #[error("the request cannot be recorded")]
    Unrecorded,
    #[error("the runner of {0} does not answer")]
    Unreachable(String),
}

impl Refusal {
    /// In the shape that OpenAI's clients show.
    pub fn response(&self) -> Response<Full<Bytes>> {
        let error = json!({ "error": { "type": "microagent", "message": self.to_string() } });
        let mut response = Response::new(Full::from(error.to_string()));
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        *response.status_mut() = match self {
            Self::NoRoute | Self::Administrative(_) | Self::LinkedMedia => StatusCode::FORBIDDEN,
            Self::NotWhole | Self::TooManyValues => StatusCode::PAYLOAD_TOO_LARGE,
            Self::NotJson => StatusCode::BAD_REQUEST,
            Self::Unrecorded => StatusCode::SERVICE_UNAVAILABLE,
            Self::Unreachable(_) => StatusCode::BAD_GATEWAY,
        };
        response
    }
}

/// Records the end of a request when it is dropped, however that comes about.
#[derive(Debug)]
pub struct Receipt {
    ledger: Ledger,
    began: Instant,
    record: BrokeredResponse,
    /// It ends with the receipt, which tells the runner to stop generating.
    pub connection: JoinSet<hyper::Result<()>>,
}

impl Receipt {
    pub fn new(ledger: Ledger, operation_id: Uuid, bytes_out: usize) -> Self {
        let record = BrokeredResponse {
            operation_id,
            host: RECORDED_HOST.into(),
            status: None,
            bytes_out: bytes_out as u64,
            bytes_in: 0,
            duration_ms: 0,
            rule: None,
            error: Some("the guest left, or the run ended".into()),
        };
        Self { ledger, began: Instant::now(), record, connection: JoinSet::new() }
    }

    pub fn fail(&mut self, error: &dyn std::error::Error) {
        self.record.error = Some(describe_briefly(error));
    }

    /// Of the runner's headers only the type is passed on.
    pub fn stream(mut self, response: Response<Incoming>) -> Response<Streamed> {
        let (mut head, body) = response.into_parts();
        self.record.status = Some(head.status.as_u16());
        let mut response = Response::new(Streamed { body, receipt: self });
        *response.status_mut() = head.status;
        response
            .headers_mut()
            .extend(head.headers.remove(CONTENT_TYPE).map(|it| (CONTENT_TYPE, it)));
        response
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        self.record.duration_ms = self.began.elapsed().as_millis().try_into().unwrap_or(u64::MAX);
        self.ledger.note(Access::Response(self.record.clone()));
    }
}

/// The runner's answer, piece by piece as it comes.
#[derive(Debug)]
pub struct Streamed {
    body: Incoming,
    receipt: Receipt,
}

impl Body for Streamed {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        match &frame {
            Some(Ok(frame)) => {
                self.receipt.record.bytes_in += frame.data_ref().map_or(0, Bytes::len) as u64;
            }
            Some(Err(error)) => self.receipt.fail(error),
            None => self.receipt.record.error = None,
        }
        Poll::Ready(frame)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Streamed {
    /// A body of known length is not polled past its last byte.
    fn drop(&mut self) {
        if self.body.is_end_stream() {
            self.receipt.record.error = None;
        }
    }
}
