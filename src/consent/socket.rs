//! The caller's side of an operators' socket. A gateway may have been taken over by its guest, so
//! a reply is bounded in size and in time.

use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Instant;

use microagent_governor::consent::protocol::{Call, MAX_REPLY_BYTES, Order, Reply, VERSION};

use super::ConsentError;
use crate::host::socket::{Until, connect};
use crate::{Microagent, Result};

/// In the workspace's own folder, which no jailed process can reach.
pub const OF_WORKSPACE: &str = "operators.sock";

/// Before scaling. A hook is stopped with its agent by Ctrl-Z, and must not hold up a list for long.
const LIST_SECONDS: u32 = 10;
const RECORD_SECONDS: u32 = 60;

impl Microagent {
    /// Nothing if the holder has ended, or ends without a reply.
    pub(crate) fn call(&self, workspace: &str, path: &Path, order: Order) -> Result<Option<Reply>> {
        let seconds = if order == Order::List { LIST_SECONDS } else { RECORD_SECONDS };
        let patience = self.settings.time_scale.seconds(seconds);
        let exchange = || -> io::Result<_> {
            let Some(mut socket) = connect(path)? else { return Ok(None) };
            let call = serde_json::to_string(&Call { version: VERSION, order })?;
            socket.write_all(format!("{call}\n").as_bytes())?;
            let reply = Until { socket: &socket, deadline: Instant::now() + patience };
            let reply = io::BufReader::new(reply.take(MAX_REPLY_BYTES));
            Ok(serde_json::Deserializer::from_reader(reply).into_iter().next().transpose()?)
        };
        use io::ErrorKind::*;
        let failure = match exchange() {
            Ok(Some(Reply::Unrecorded)) => ConsentError::Unrecorded,
            Ok(Some(Reply::NotUnderstood)) => ConsentError::Garbled,
            Ok(reply) => return Ok(reply),
            Err(error) => match error.kind() {
                ConnectionReset | BrokenPipe | UnexpectedEof => return Ok(None),
                WouldBlock => ConsentError::Unresponsive,
                InvalidData => ConsentError::Garbled,
                _ => return Err(error.into()),
            },
        };
        Err(failure(workspace.into()).into())
    }
}
