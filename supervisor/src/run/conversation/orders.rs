//! Obeys an operator's order, or says why not.

use microagent_journal::{Entry, Event, Operation, Request, State, Transition};
use tokio::time::Instant;

use super::{Conversation, Stage};
use crate::Error;
use crate::requests::{Caller, Order, Refusal, Reply, Verb};
use crate::run::verdict::Cause;

impl Conversation<'_> {
    pub(super) async fn obey(
        &mut self,
        Order { verb, request }: Order,
        caller: Caller,
    ) -> Result<(), Error> {
        let reply = match (verb, self.stage) {
            (Verb::Task(operation), _) => return self.admit(operation, &request, caller).await,
            (Verb::Snapshot(operation), _) => {
                return self.snapshot(operation, &request, caller).await;
            }
            (Verb::Record(operation), _) => {
                self.record(Entry::operation(operation, &request)).await.map(Ok)?
            }
            (Verb::Launch(verdict), Stage::Staged) => {
                self.launch(verdict);
                Ok(())
            }
            (Verb::Launch(_) | Verb::Custody(_), _) => Err(Refusal::NotRunning(self.true_state())),
            (Verb::Halt, Stage::Staged) => self.shut_down(Cause::Halt).await.map(Ok)?,
            (Verb::Halt, _) => {
                self.parties.streams.hurry();
                self.change(Transition::BeginShutdown, request).await?
            }
            (Verb::EndUnhealthy(finding), _) => self.end_unhealthy(finding, request).await?,
            (Verb::Pause, _) => self.change(Transition::Pause, request).await?,
            (Verb::Resume, _) => self.change(Transition::Resume, request).await?,
        };
        caller.answer(reply).await;
        Ok(())
    }

    /// A guest that has finished is on its way out, whatever has been recorded so far.
    pub(super) fn true_state(&self) -> State {
        if matches!(self.stage, Stage::Draining | Stage::PoweringOff) {
            State::Stopping
        } else {
            self.state
        }
    }

    async fn admit(
        &mut self,
        operation: Option<Operation>,
        request: &Request,
        caller: Caller,
    ) -> Result<(), Error> {
        let room = match self.true_state() {
            State::Starting | State::Running => self.parties.tasks.check_room(),
            state => Err(Refusal::NotRunning(state)),
        };
        if room.is_err() {
            caller.answer(room).await;
            return Ok(());
        }
        if let Some(operation) = operation {
            self.record(Entry::operation(operation, request)).await?;
        }
        self.parties.tasks.admit(caller).await;
        Ok(())
    }

    async fn end_unhealthy(&mut self, finding: String, request: Request) -> Result<Reply, Error> {
        if self.true_state() != State::Running {
            return Ok(Err(Refusal::NotRunning(self.true_state())));
        }
        self.record(Entry::operation(Operation::EndUnhealthy { finding }, &request)).await?;
        self.heard.request = request;
        self.shut_down(Cause::Unhealthy).await.map(Ok)
    }

    async fn change(&mut self, transition: Transition, request: Request) -> Result<Reply, Error> {
        match self.true_state().after(transition) {
            Err(refused) => return Ok(Err(Refusal::Transition(refused))),
            Ok(State::Paused) => {
                self.parties.machine.pause()?;
                self.paused_at = Some(Instant::now());
                self.record(Entry::new(Event::Paused {}, "the vCPUs are frozen", &request)).await?;
            }
            Ok(State::Running) => {
                self.record(Entry::new(Event::Resumed {}, "the vCPUs run again", &request)).await?;
                self.thaw()?;
            }
            Ok(_) => {
                self.heard.request = request;
                self.shut_down(Cause::Halt).await?;
            }
        }
        Ok(Ok(()))
    }
}
