//! The operator's side of the rules: the actions that wait for consent, and the pause.

mod error;
mod fate;
mod local;
pub(crate) mod pause;
pub(crate) mod socket;

use std::path::PathBuf;

use microagent_governor::consent::protocol::{Author, Decision, Held, Order, Reply};
use microagent_journal::Request;
use microagent_journal::agent::{Consent, Session};
use serde::Serialize;
use serde_json::Value;
use uuid::Uuid;

pub use error::ConsentError;

use crate::host::account::operator;
use crate::installation::LOCAL;
use crate::manifest::check_purpose;
use crate::workspace::JOURNAL;
use crate::{Error, Microagent, Name, Result};

pub const HOLD_TIME_VARIABLE: &str = "MICROAGENT_CONSENT_TIMEOUT";

/// An action that waits for an answer.
#[derive(Debug, Serialize)]
pub struct Pending {
    pub workspace: String,
    #[serde(flatten)]
    pub consent: Consent,
    pub correlation_id: Uuid,
    #[serde(flatten)]
    pub session: Session,
    pub cwd: String,
    pub tool_input: Value,
}

#[derive(Debug, Default)]
pub struct Survey {
    /// Oldest first.
    pub pending: Vec<Pending>,
    /// One holder that does not answer hides no other.
    pub failures: Vec<Error>,
}

/// A hook on the plain host, or a workspace's gateway.
#[derive(Debug, Clone)]
struct Holder {
    workspace: String,
    socket: PathBuf,
}

impl Microagent {
    pub(crate) fn consents(&self) -> Result<Survey> {
        let mut survey = Survey::default();
        survey.failures.extend(self.local().tidy_holds().err());
        for holder in self.holders()? {
            match self.held_by(&holder) {
                Ok(pending) => survey.pending.extend(pending),
                Err(error) => survey.failures.push(error),
            }
        }
        survey.pending.sort_by_key(|it| it.consent.consent_id);
        Ok(survey)
    }

    /// Returns the workspace once the answer is durable, and a grant has been used.
    pub(crate) fn answer_consent(
        &self,
        consent_id: Uuid,
        decision: Decision,
        request: &Request,
    ) -> Result<String> {
        let order = Order::Answer { consent_id, decision, by: author(request)? };
        let mut failure = None;
        for holder in self.holders()? {
            match self.held_by(&holder) {
                Ok(pending) if pending.iter().any(|it| it.consent.consent_id == consent_id) => {
                    match self.call(&holder.workspace, &holder.socket, order)? {
                        Some(Reply::Done) => return Ok(holder.workspace),
                        _ => break,
                    }
                }
                Ok(_) => {}
                Err(error) => failure = Some(error),
            }
        }
        // Only for a better message, as it closes what a dead hook left open.
        let _ = self.local().tidy_holds();
        let folders = self.governed()?.into_iter().map(|(_, folder)| folder);
        let journals = [self.local().folder].into_iter().chain(folders).map(|it| it.join(JOURNAL));
        Err(match (fate::explain(consent_id, journals), failure) {
            (ConsentError::Orphaned(_), Some(failure)) => failure,
            (explanation, _) => explanation.into(),
        })
    }

    fn holders(&self) -> Result<Vec<Holder>> {
        let local = self.local().hold_sockets()?.into_iter();
        let local = local.map(|socket| Holder { workspace: LOCAL.into(), socket });
        // A start binds the socket long before there is a gateway to serve it.
        let may_hold = |(name, _): &(Name, PathBuf)| {
            let observed = self.workspace(name).and_then(|it| it.observe());
            observed.map_or(true, |it| it.last.state.is_live())
        };
        let gateways = self.governed()?.into_iter().filter(may_hold).map(|(name, folder)| Holder {
            workspace: name.to_string(),
            socket: folder.join(socket::OF_WORKSPACE),
        });
        Ok(local.chain(gateways).collect())
    }

    /// The workspaces that have run with rules, and their folders.
    fn governed(&self) -> Result<Vec<(Name, PathBuf)>> {
        let workspaces = self.workspaces();
        let governed = |name: Name| {
            let folder = workspaces.entry(name.as_str());
            folder.join(socket::OF_WORKSPACE).exists().then_some((name, folder))
        };
        Ok(Name::all_in(&workspaces)?.filter_map(governed).collect())
    }

    fn held_by(&self, Holder { workspace, socket }: &Holder) -> Result<Vec<Pending>> {
        let garbled = || Error::from(ConsentError::Garbled(workspace.clone()));
        let pending = |Held { consent, correlation_id, session, cwd, tool_input }| {
            let tool_input = serde_json::from_str(&tool_input).map_err(|_| garbled())?;
            let workspace = workspace.clone();
            Ok(Pending { workspace, consent, correlation_id, session, cwd, tool_input })
        };
        match self.call(workspace, socket, Order::List)? {
            Some(Reply::Held(held)) => held.into_iter().map(pending).collect(),
            Some(_) => Err(garbled()),
            None => Ok(Vec::new()),
        }
    }
}

pub(crate) fn author(request: &Request) -> Result<Author> {
    check_purpose("--reason", request.reason.as_deref())?;
    Ok(Author { operator: operator(), reason: request.reason.clone() })
}
