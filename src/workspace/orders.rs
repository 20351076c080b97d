//! The caller's side of a supervisor's socket.

use std::io::{self, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use microagent_journal::{Operation, Request, reserve};
use microagent_supervisor::requests::{MAX_REPLY_BYTES, Order, Refusal, Reply, Verb};
use microagent_wire::Task;

use super::task::RunningTask;
use super::{JOURNAL, SOCKET, SnapshotError, Workspace};
use crate::host::socket::{Until, bind, connect};
use crate::manifest::check_purpose;
use crate::{Error, Result, files};

/// Longer than any deadline that the supervisor keeps itself, before scaling.
const PATIENCE_SECONDS: u32 = 180;

impl Workspace {
    pub(super) fn bind_socket(&self) -> Result<UnixListener> {
        Ok(bind(&self.folder.join(SOCKET))?)
    }

    /// The reply and the connection, unless the supervisor ends first.
    pub(super) fn order(
        &self,
        verb: Verb,
        request: &Request,
    ) -> Result<Option<(Reply, UnixStream)>> {
        self.order_within(self.patience(), verb, request)
    }

    pub(super) fn order_within(
        &self,
        patience: Duration,
        verb: Verb,
        request: &Request,
    ) -> Result<Option<(Reply, UnixStream)>> {
        check_purpose("--reason", request.reason.as_deref())?;
        let exchange = || -> io::Result<_> {
            let Some(mut socket) = connect(&self.folder.join(SOCKET))? else { return Ok(None) };
            let order = serde_json::to_string(&Order { verb, request: request.clone() })?;
            socket.write_all(format!("{order}\n").as_bytes())?;
            let reply = read_reply(Until { socket: &socket, deadline: Instant::now() + patience })?;
            socket.set_read_timeout(Some(patience))?;
            Ok(Some((reply, socket)))
        };
        use io::ErrorKind::*;
        match exchange() {
            Ok(answered) => Ok(answered),
            Err(error) => match error.kind() {
                ConnectionReset | BrokenPipe | UnexpectedEof => Ok(None),
                WouldBlock => Err(Error::Unresponsive(self.name.clone())),
                _ => Err(error.into()),
            },
        }
    }

    /// Like [`order`](Self::order), for an order that must be carried out.
    pub(super) fn demand(&self, verb: Verb, request: &Request) -> Result<UnixStream> {
        let name = self.name.clone();
        match self.order(verb, request)? {
            Some((Ok(()), socket)) => Ok(socket),
            Some((Err(Refusal::Transition(refused)), _)) => Err(refused.into()),
            Some((Err(Refusal::NotRunning(state)), _)) => Err(Error::NotRunning { name, state }),
            Some((Err(Refusal::TooManyTasks), _)) => Err(Error::TooManyTasks(name)),
            Some((Err(Refusal::GuestSilent), _)) => Err(SnapshotError::GuestSilent(name).into()),
            Some((Err(Refusal::MachineLost), _)) => Err(SnapshotError::MachineLost(name).into()),
            None => {
                self.await_exit()?;
                Err(Error::NotRunning { name, state: self.observe()?.last.state })
            }
        }
    }

    /// Starts a task in the guest that is up. The journal has `operation` before the task begins.
    pub(crate) fn spawn_task(
        &self,
        task: Task,
        operation: Option<Operation>,
        request: &Request,
    ) -> Result<RunningTask> {
        self.refuse_fenced()?;
        if operation.is_some() {
            self.renew_reserve()?;
        }
        RunningTask::spawn(self.name.clone(), self.demand(Verb::Task(operation), request)?, task)
    }

    /// Before a record that would otherwise use up the room for the run's closing ones.
    pub(super) fn renew_reserve(&self) -> Result<()> {
        let journal = files::private().append(true).open(self.folder.join(JOURNAL));
        Ok(reserve(journal.map_err(|error| self.unless_deleted(error))?.file())?)
    }

    pub(super) fn patience(&self) -> Duration {
        self.scaled(PATIENCE_SECONDS)
    }
}

/// A byte at a time, because more than the reply may follow.
fn read_reply(mut socket: impl Read) -> io::Result<Reply> {
    let mut line = Vec::new();
    while line.len() < MAX_REPLY_BYTES && !line.ends_with(b"\n") {
        let mut byte = [0];
        socket.read_exact(&mut byte)?;
        line.extend(byte);
    }
    Ok(serde_json::from_slice(&line)?)
}
