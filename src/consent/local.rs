//! On a plain host each hook holds its own action, and listens in `consent/` meanwhile.
//!
//! A socket is named after the action's `agent.tool_requested` record. It is bound under the
//! installation's lock, so one that refuses a holder of that lock is a dead hook's.

use std::future::ready;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use microagent_cache::create_private_dirs;
use microagent_governor::consent::{Desk, MAX_HELD, Outcome, Question, abandonment};
use microagent_governor::{Fault, Operators};
use microagent_journal::agent::{AgentEvent, ConsentAnswer};
use microagent_journal::{Initiator, Request};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use uuid::Uuid;

use super::{fate, pause};
use crate::host::socket;
use crate::installation::Installation;
use crate::workspace::JOURNAL;
use crate::{Result, files};

const SOCKETS: &str = "consent";

#[derive(Debug)]
pub struct LocalOperators {
    installation: Installation,
    request: Request,
}

impl Installation {
    /// For the process of one hook.
    pub(crate) fn operators(&self, request: Request) -> LocalOperators {
        LocalOperators { installation: self.clone(), request }
    }
}

impl Operators for LocalOperators {
    fn have_paused(&self) -> Result<bool, Fault> {
        Ok(pause::is_marked(&self.installation.folder)?)
    }

    async fn hold(&self, question: Question) -> Result<Outcome, Fault> {
        let Self { installation, request } = self;
        let abandoned = harness_leaves()?;
        let path = installation.folder.join(SOCKETS).join(question.agent_event_id.to_string());
        let Some(listener) = installation.listen(&path)? else { return Ok(Outcome::TooMany) };
        listener.set_nonblocking(true)?;
        let listener = tokio::net::UnixListener::from_std(listener)?;
        let desk = Desk::new(installation.microagent.settings.hold_time, false, None);
        let record = |step| ready(installation.append(vec![step], request));
        let outcome = tokio::select! {
            outcome = desk.hold(question, record, abandoned) => outcome?,
            never = desk.serve(listener, record) => match never {},
        };
        // After a failure it stays, so that whoever tidies it closes the consent.
        let _ = files::remove(&path);
        Ok(outcome)
    }
}

/// A harness gives up with a signal, or by no longer reading the answer.
fn harness_leaves() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    let (reading, unread) = oneshot::channel::<()>();
    std::thread::Builder::new().spawn(move || {
        let stdout = io::stdout();
        // With no interest stated, only an error or a hang-up is reported.
        let mut interest = [PollFd::new(stdout.as_fd(), PollFlags::empty())];
        while poll(&mut interest, PollTimeout::NONE) == Err(Errno::EINTR) {}
        drop(reading);
    })?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            _ = hang_up.recv() => {}
            _ = unread => {}
        }
    })
}

impl Installation {
    /// Nothing if too many actions are held.
    fn listen(&self, path: &Path) -> Result<Option<UnixListener>> {
        self.tidy_holds()?;
        let _turn = self.lock()?;
        create_private_dirs(&self.folder.join(SOCKETS))?;
        Ok((self.hold_sockets()?.len() < MAX_HELD).then(|| socket::bind(path)).transpose()?)
    }

    pub(super) fn hold_sockets(&self) -> Result<Vec<PathBuf>> {
        let entries = match fs_err::read_dir(self.folder.join(SOCKETS)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut paths = entries.map(|it| Ok(it?.path())).collect::<Result<Vec<_>>>()?;
        paths.retain(|path| action_of(path).is_some());
        Ok(paths)
    }

    /// Cancels the consents of hooks that were killed, and removes their sockets.
    pub(crate) fn tidy_holds(&self) -> Result<()> {
        let is_dead = |path: &Path| matches!(socket::connect(path), Ok(None)) && path.exists();
        for path in self.hold_sockets()?.into_iter().filter(|path| is_dead(path)) {
            // Its hook may have bound it and not listen yet.
            let Some(action) = action_of(&path) else { continue };
            if !self.lock().map(|_turn| is_dead(&path))? {
                continue;
            }
            // The search may be long, so hooks do not wait for it. Damage must not keep the place.
            let journal = self.folder.join(JOURNAL);
            let found = fate::records(&journal, action, |it| it.agent_event_id == action);
            let turn = self.lock()?;
            if let Some((links, last)) = found.into_iter().flatten().next()
                && let AgentEvent::ConsentRequested(consent)
                | AgentEvent::ConsentGranted(ConsentAnswer { consent, .. }) = last
                && path.exists()
            {
                let request = Request::new(Initiator::Reconciler, None);
                turn.append(vec![links.cause(abandonment(consent))], &request)?;
            }
            files::remove(&path)?;
        }
        Ok(())
    }
}

fn action_of(socket: &Path) -> Option<Uuid> {
    socket.file_name()?.to_str()?.parse().ok()
}
