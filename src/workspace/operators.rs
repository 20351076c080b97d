//! The operators' socket of a governed run, and the pause of a workspace's rules.

use std::os::unix::net::UnixListener;

use microagent_governor::consent::protocol::{Order, Reply};
use microagent_journal::{Entry, Request};

use super::Workspace;
use crate::consent::socket::OF_WORKSPACE;
use crate::consent::{author, pause};
use crate::host::socket;
use crate::{ConsentError, Result, files};

/// Keeps the records of two callers in the order of their changes to the marker.
const SWITCH_LOCK: &str = "rules.lock";

impl Workspace {
    /// For the holder of the run lock.
    pub(crate) fn operators_listener(&self) -> Result<UnixListener> {
        Ok(socket::bind(&self.folder.join(OF_WORKSPACE))?)
    }

    pub(crate) fn rules_paused(&self) -> Result<bool> {
        pause::is_marked(&self.folder)
    }

    /// Returns once it is recorded and in effect, for this run and later ones.
    pub(crate) fn switch_rules(&self, is_paused: bool, request: &Request) -> Result<()> {
        let by = author(request)?;
        self.refuse_fenced()?;
        files::refuse_newer(self.rules_paused())?;
        let rules = self.manifest()?.rules.ok_or(ConsentError::NoRules(self.name.clone()))?;
        let turn = self.open_lock_file(SWITCH_LOCK)?;
        turn.lock()?;
        loop {
            let before = self.observe()?.last;
            if !before.state.is_live() {
                let (_run_lock, mut journal) = self.take_charge(request)?;
                let record = |step| Ok(journal.append([Entry::step(step, request)]).map(drop)?);
                return pause::switch(&self.folder, is_paused, by, Some(rules.digest()), record);
            }
            if !is_paused {
                let _gate = self.unfenced_gate()?;
                pause::unmark(&self.folder)?;
            }
            // Without the gate, which a quarantine must not have to wait for.
            let order = Order::Switch { is_paused, by: by.clone() };
            let path = self.folder.join(OF_WORKSPACE);
            let is_done =
                self.microagent.call(self.name.as_str(), &path, order)? == Some(Reply::Done);
            if !is_done {
                self.await_exit()?;
            }
            let _gate = self.unfenced_gate()?;
            let now = self.last_record()?;
            // Another start may have read the marker as it was.
            if now.state.is_live() && now.subject.run_id == before.subject.run_id {
                return match (is_done, is_paused) {
                    (true, true) => pause::mark(&self.folder),
                    (true, false) => Ok(()),
                    (false, _) => Err(ConsentError::GatewayLost(self.name.clone()).into()),
                };
            }
        }
    }
}
