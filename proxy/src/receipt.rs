//! The records of a request and of its end.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use http_body_util::BodyExt;
use hyper::body::Body as _;
use hyper::{Method, StatusCode};
use microagent_journal::access::{
    Access, Assurance, BrokerRule, BrokeredRequest, BrokeredResponse, GrantedOperation, Verdict,
};
use microagent_journal::describe;
use tokio::time::Instant;
use uuid::Uuid;

use crate::body::Body;
use crate::outside::{Outside, Unrecorded};
use crate::refusal::Refusal;

// A record has a largest size, and a peer chooses these texts.
const MAX_METHOD_CHARS: usize = 32;
const MAX_ERROR_CHARS: usize = 400;

/// An error with its causes, short enough for a record. That of a wrong certificate lists every
/// name in it.
pub fn describe_briefly(error: &dyn std::error::Error) -> String {
    describe(error).chars().take(MAX_ERROR_CHARS).collect()
}

/// A request that awaits its verdict.
pub struct Application<'a, O> {
    outside: &'a O,
    record: BrokeredRequest,
}

impl<'a, O: Outside> Application<'a, O> {
    pub fn new(outside: &'a O, assurance: Assurance, method: &Method, host: String) -> Self {
        let record = BrokeredRequest {
            operation_id: Uuid::now_v7(),
            verdict: Verdict::Deny,
            assurance,
            method: method.as_str().chars().take(MAX_METHOD_CHARS).collect(),
            host,
            secret_refs: Vec::new(),
            rule: match assurance {
                Assurance::Semantic => BrokerRule::Grant,
                Assurance::Swap => BrokerRule::Swap,
                _ => BrokerRule::Upstream,
            },
            granted: None,
        };
        Self { outside, record }
    }

    /// Hands the refusal back once it is on the record.
    pub async fn deny(mut self, refusal: Refusal) -> Refusal {
        self.record.rule = refusal.rule().unwrap_or(self.record.rule);
        let recorded = self.outside.record(Access::Request(self.record)).await;
        recorded.map_or_else(Refusal::from, |()| refusal)
    }

    /// Nothing may leave before this has succeeded.
    pub async fn allow(
        self,
        secret_refs: Vec<String>,
        granted: Option<GrantedOperation>,
    ) -> Result<Receipt<O>, Unrecorded> {
        let record =
            BrokeredRequest { verdict: Verdict::Allow, secret_refs, granted, ..self.record };
        // It exists first, because the record may be written even if this future is dropped.
        let mut receipt = Receipt {
            outside: Some(self.outside.clone()),
            began: Instant::now(),
            bytes_out: Arc::default(),
            record: BrokeredResponse {
                operation_id: record.operation_id,
                host: record.host.clone(),
                status: None,
                bytes_out: 0,
                bytes_in: 0,
                duration_ms: 0,
                rule: None,
                error: Some("abandoned before the response had ended".into()),
            },
        };
        let recorded = self.outside.record(Access::Request(record)).await;
        recorded.inspect_err(|_| receipt.outside = None)?;
        Ok(receipt)
    }
}

/// Records the end of an allowed request when it is dropped, however that comes about.
pub struct Receipt<O: Outside> {
    /// None if the request itself is not on the record.
    outside: Option<O>,
    began: Instant,
    bytes_out: Arc<AtomicU64>,
    record: BrokeredResponse,
}

impl<O: Outside> Receipt<O> {
    /// Counts a request's body as it leaves.
    pub fn meter(&self, body: Body) -> Body {
        if body.is_end_stream() {
            return body;
        }
        let bytes_out = self.bytes_out.clone();
        let metered = body.map_frame(move |frame| {
            let length = frame.data_ref().map_or(0, |data| data.len());
            bytes_out.fetch_add(length as u64, Ordering::Relaxed);
            frame
        });
        metered.boxed_unsync()
    }

    pub fn answered(&mut self, status: StatusCode) {
        self.record.status = Some(status.as_u16());
    }

    pub fn received(&mut self, bytes: usize) {
        self.record.bytes_in += bytes as u64;
    }

    pub fn redacted(&mut self) {
        self.record.rule = Some(BrokerRule::CredentialDisclosure);
    }

    pub fn completed(&mut self) {
        self.record.error = None;
    }

    pub fn failed(&mut self, error: &dyn std::error::Error) {
        self.record.error = Some(describe_briefly(error));
    }

    pub fn refused(&mut self, refusal: &Refusal) {
        self.record.rule = refusal.rule();
        self.failed(refusal);
    }
}

impl<O: Outside> Drop for Receipt<O> {
    fn drop(&mut self) {
        let Some(outside) = &self.outside else { return };
        outside.note(Access::Response(BrokeredResponse {
            bytes_out: self.bytes_out.load(Ordering::Relaxed),
            duration_ms: self.began.elapsed().as_millis().try_into().unwrap_or(u64::MAX),
            ..self.record.clone()
        }));
    }
}
