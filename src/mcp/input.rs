//! The client's lines, before the SDK parses them.
//!
//! Parsed, a message could take 200 times the room of its text, and the SDK bounds only the length.

use std::io;

use microagent_journal::is_modest_json;
use rmcp::model::RequestId;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::sync::mpsc::{self, Receiver, Sender};

pub const MAX_MESSAGE_BYTES: usize = 4 << 20;
const BUFFER_BYTES: usize = 64 << 10;

/// Standard input without the messages that have too many levels or values, and the IDs of the
/// requests among those.
pub fn screened() -> (DuplexStream, Receiver<RequestId>) {
    let ((ours, theirs), (refuse, refused)) = (tokio::io::duplex(BUFFER_BYTES), mpsc::channel(1));
    tokio::spawn(pass_on(ours, refuse));
    (theirs, refused)
}

async fn pass_on(mut sdk: DuplexStream, refuse: Sender<RequestId>) -> io::Result<()> {
    let mut input = BufReader::with_capacity(BUFFER_BYTES, tokio::io::stdin());
    let mut is_within_a_line = false;
    loop {
        let mut piece = Vec::new();
        let mut input = (&mut input).take(MAX_MESSAGE_BYTES as u64 + 1);
        if input.read_until(b'\n', &mut piece).await? == 0 {
            return Ok(());
        }
        // The SDK refuses such a line itself, without parsing it.
        let is_too_long = is_within_a_line || piece.len() > MAX_MESSAGE_BYTES;
        is_within_a_line = !piece.ends_with(b"\n");
        if is_too_long || is_modest_json(&piece) {
            sdk.write_all(&piece).await?;
        } else if let Some(id) = request_id(&piece) {
            refuse.send(id).await.map_err(io::Error::other)?;
        }
    }
}

/// The rest of the message is skipped, which takes no room.
fn request_id(line: &[u8]) -> Option<RequestId> {
    #[derive(Deserialize)]
    struct Request<'a> {
        #[serde(borrow)]
        id: &'a RawValue,
        #[serde(rename = "method")]
        _method: IgnoredAny,
    }
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    let id = serde_json::from_slice::<Request>(line).ok()?.id.get();
    is_modest_json(id.as_bytes()).then(|| serde_json::from_str(id).ok())?
}
