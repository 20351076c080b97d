//! The SDK's transport, with two things that it keeps from its handlers: the requests that were
//! screened out of the input, and the input's end.

use std::io;
use std::time::Duration;

use rmcp::RoleServer;
use rmcp::model::{ErrorData, RequestId};
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{DuplexStream, Stdout};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::input::{self, MAX_MESSAGE_BYTES};

/// How long calls may go on after the input has ended, before they are cancelled.
const GRACE: Duration = Duration::from_secs(1);

pub struct Lines {
    lines: AsyncRwTransport<RoleServer, DuplexStream, Stdout>,
    too_complex: mpsc::Receiver<RequestId>,
    /// A task writes each refusal, since the SDK may drop a `receive` at any time.
    refusing: JoinSet<io::Result<()>>,
    is_closing: watch::Sender<bool>,
}

impl Lines {
    pub fn new(is_closing: watch::Sender<bool>) -> Self {
        let (input, too_complex) = input::screened();
        let lines = AsyncRwTransport::new(input, tokio::io::stdout())
            .with_max_line_length(MAX_MESSAGE_BYTES);
        Self { lines, too_complex, refusing: JoinSet::new(), is_closing }
    }

    fn refuse(&mut self, id: RequestId) {
        let error = ErrorData::invalid_request("the message has too many levels or values", None);
        let refusal = TxJsonRpcMessage::<RoleServer>::error(error, Some(id));
        self.refusing.spawn(self.lines.send(refusal));
    }
}

impl Transport<RoleServer> for Lines {
    type Error = io::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<RoleServer>,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.lines.send(message)
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleServer>> {
        let message = loop {
            self.refusing.join_next().await;
            tokio::select! {
                // A refusal that precedes the input's end is still written.
                biased;
                Some(id) = self.too_complex.recv() => self.refuse(id),
                message = self.lines.receive() => break message,
            }
        };
        if message.is_none() {
            let is_closing = self.is_closing.clone();
            tokio::spawn(async move {
                sleep(GRACE).await;
                is_closing.send_replace(true);
            });
        }
        message
    }

    async fn close(&mut self) -> io::Result<()> {
        self.lines.close().await
    }
}
