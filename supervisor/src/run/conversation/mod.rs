//! The run loop: hears the guest, obeys operators and keeps the deadlines.

mod orders;
mod snapshot;
#[cfg(test)]
mod tests;
mod waits;

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use microagent_jailer::Confinement;
use microagent_journal::{Entry, Event, GatewayProcess, Request, State, TimeScale};
use microagent_wire::{FreezeId, FromTask, GuestMessage, HostMessage, Job, Outcome, TaskId};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::sync::mpsc;
use tokio::time::Instant;

use self::waits::{after, at, keeper_lost};
use super::recorder::Recorder;
use super::streams::{Stdin, Streams};
use super::verdict::Cause;
use crate::Error;
use crate::error::Violation;
use crate::host::{BOOT_SECONDS, launcher_gone};
use crate::link::{FromGuest, ToGuest};
use crate::machine::Machine;
use crate::plan::{Cue, Limits};
use crate::requests::{Caller, Order};
use crate::tasks::Tasks;

/// How long a halted workload has to end by itself.
const GRACE: Duration = Duration::from_secs(10);

/// How long the guest then has to write out its disk and deliver a result, before scaling.
const SHUTDOWN_SECONDS: u32 = 20;

const POWER_OFF_SECONDS: u32 = 5;

pub struct Parties<'a> {
    pub machine: &'a mut dyn Machine,
    pub recorder: &'a Recorder,
    pub streams: &'a mut Streams,
    pub tasks: &'a mut Tasks,
    pub to_guest: ToGuest,
    pub from_guest: FromGuest,
    pub orders: &'a mut mpsc::Receiver<(Order, Caller)>,
    pub launcher: UnixStream,
    pub keeper: &'a mut Option<UnixStream>,
}

pub struct Terms {
    pub job: Job,
    pub limits: Limits,
    pub time_scale: TimeScale,
    /// A restored guest said `Ready` before it was saved.
    pub is_restored: bool,
    pub continues: bool,
    pub confinement: Confinement,
    pub gateway: Option<GatewayProcess>,
    pub request: Request,
}

/// What the conversation established.
#[derive(Debug)]
pub struct Heard {
    pub started_at: Option<Timestamp>,
    pub cause: Option<Cause>,
    pub outcome: Option<Outcome>,
    /// The request that ended the run, or else the one that started it.
    pub request: Request,
}

/// How far the guest has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    Booting,
    Preparing,
    /// The launcher is running tasks before the workload.
    Staged,
    Launching,
    /// It was told that its workload will never run, and can only agree.
    CalledOff,
    Working,
    /// It has finished, and its output is still being passed on.
    Draining,
    PoweringOff,
}

pub struct Conversation<'a> {
    parties: Parties<'a>,
    terms: Terms,
    stdin: Option<Stdin>,
    is_attached: bool,
    stage: Stage,
    state: State,
    heard: Heard,
    /// When the machine is stopped without the guest's consent.
    patience_ends: Option<Instant>,
    timeout_ends: Option<Instant>,
    lease_ends: Option<Instant>,
    paused_at: Option<Instant>,
    latest_freeze: FreezeId,
}

impl<'a> Conversation<'a> {
    pub fn new(parties: Parties<'a>, terms: Terms, stdin: Stdin) -> Self {
        Self {
            is_attached: stdin.is_attached(),
            stdin: Some(stdin),
            stage: Stage::Booting,
            state: State::Starting,
            heard: Heard {
                started_at: None,
                cause: None,
                outcome: None,
                request: terms.request.clone(),
            },
            patience_ends: after(Some(terms.time_scale.seconds(BOOT_SECONDS))),
            timeout_ends: None,
            lease_ends: after(terms.limits.lease),
            paused_at: None,
            latest_freeze: FreezeId::default(),
            parties,
            terms,
        }
    }

    /// Returns when the machine has ended or must be stopped. A quarantine drops it at any point.
    pub async fn hold(mut self) -> (Heard, Option<Error>) {
        let fault = self.converse().await.err();
        (self.heard, fault)
    }

    async fn converse(&mut self) -> Result<(), Error> {
        if self.terms.is_restored {
            self.begin()?;
        }
        self.parties.machine.resume()?;
        let mut is_drained = false;
        loop {
            if self.stage == Stage::Draining && is_drained {
                self.power_off()?;
            }
            let is_up = self.state != State::Starting;
            let may_stop = is_up && self.heard.cause.is_none();
            let is_staged = self.stage == Stage::Staged;
            let is_paused = self.state == State::Paused;
            let Limits { timeout, lease } = self.terms.limits;
            tokio::select! {
                message = self.parties.from_guest.receive() => match message? {
                    Some(message) => self.hear(message).await?,
                    None => return Ok(()),
                },
                drained = self.parties.streams.drained(), if !is_drained => is_drained = drained.map(|()| true)?,
                Some((order, caller)) = self.parties.orders.recv(), if is_up || is_staged => {
                    self.obey(order, caller).await?;
                }
                () = launcher_gone(&mut self.parties.launcher), if is_staged || may_stop && self.is_attached => {
                    self.shut_down(Cause::LauncherGone).await?;
                }
                () = keeper_lost(self.parties.keeper), if is_staged || may_stop => {
                    self.shut_down(Cause::KeeperLost).await?;
                }
                () = at(self.timeout_ends), if may_stop && !is_paused => {
                    self.shut_down(Cause::Timeout(timeout.unwrap_or_default())).await?;
                }
                () = at(self.lease_ends), if is_staged || may_stop => {
                    self.shut_down(Cause::Lease(lease.unwrap_or_default())).await?;
                }
                () = at(self.patience_ends) => return match self.stage {
                    Stage::Booting | Stage::Preparing | Stage::Launching | Stage::CalledOff => Err(Error::BootTooSlow(self.terms.time_scale.seconds(BOOT_SECONDS))),
                    _ => Ok(()),
                },
            }
        }
    }

    async fn hear(&mut self, message: GuestMessage) -> Result<(), Error> {
        match (self.stage, message) {
            (Stage::Booting, GuestMessage::Ready) => self.begin()?,
            (Stage::Preparing, GuestMessage::Staged) if self.terms.job.awaits_launch => {
                (self.stage, self.patience_ends) = (Stage::Staged, None);
                self.cue(Cue::Staged).await;
            }
            (Stage::Launching, GuestMessage::Started) => self.started().await?,
            (
                Stage::Working,
                GuestMessage::Task(TaskId::WORKLOAD, FromTask::Flow(stream, flow)),
            ) => self.parties.streams.accept(stream, flow)?,
            (
                Stage::Staged | Stage::Launching | Stage::CalledOff | Stage::Working,
                GuestMessage::Task(task, news),
            ) if task != TaskId::WORKLOAD => self.parties.tasks.accept(task, news)?,
            // Whoever asked has given up.
            (Stage::Working, GuestMessage::Frozen(_)) => {}
            // Once its workload has run, a guest cannot claim that it never did.
            (Stage::Working, GuestMessage::Finished(Outcome::NeverRan(_))) => {
                Err(Violation::OutOfTurn)?
            }
            (Stage::Working, GuestMessage::Finished(outcome))
            | (
                Stage::Preparing | Stage::Launching | Stage::CalledOff,
                GuestMessage::Finished(outcome @ Outcome::NeverRan(_)),
            ) => {
                self.stage = Stage::Draining;
                self.heard.outcome = Some(outcome);
                // A workload that finished in time has not timed out, however slow its reader.
                self.timeout_ends = None;
                self.parties.streams.close();
            }
            _ => Err(Violation::OutOfTurn)?,
        }
        Ok(())
    }

    fn begin(&mut self) -> Result<(), Error> {
        if self.terms.continues {
            self.parties.to_guest.continue_as(self.terms.job.clone())?;
        } else {
            self.parties.to_guest.begin(self.terms.job.clone())?;
        }
        self.stage = if self.terms.job.awaits_launch { Stage::Preparing } else { Stage::Launching };
        Ok(())
    }

    fn launch(&mut self, verdict: Result<(), String>) {
        self.stage = if verdict.is_ok() { Stage::Launching } else { Stage::CalledOff };
        self.patience_ends = after(Some(self.terms.time_scale.seconds(BOOT_SECONDS)));
        self.parties.to_guest.tell(HostMessage::Launch(verdict));
    }

    /// A launcher that has gone needs no answer.
    async fn cue(&mut self, cue: Cue) {
        let _ = self.parties.launcher.write_u8(cue as u8).await;
    }

    async fn started(&mut self) -> Result<(), Error> {
        self.stage = Stage::Working;
        self.patience_ends = None;
        self.timeout_ends = after(self.terms.limits.timeout);
        self.heard.started_at = Some(Timestamp::now());
        if let Some(stdin) = self.stdin.take() {
            tokio::spawn(stdin.feed());
        }
        let event = Event::Running {
            confinement: self.terms.confinement.clone(),
            gateway: self.terms.gateway.clone(),
        };
        self.record(Entry::new(event, "the guest is up", &self.terms.request)).await?;
        self.cue(Cue::Up).await;
        Ok(())
    }

    fn power_off(&mut self) -> Result<(), Error> {
        // A pause can overtake the guest's last message.
        self.thaw()?;
        self.stage = Stage::PoweringOff;
        self.patience_ends = after(Some(self.terms.time_scale.seconds(POWER_OFF_SECONDS)));
        self.parties.to_guest.tell(HostMessage::PowerOff);
        Ok(())
    }

    fn thaw(&mut self) -> Result<(), Error> {
        if let Some(paused_at) = self.paused_at.take() {
            self.timeout_ends =
                self.timeout_ends.and_then(|end| end.checked_add(paused_at.elapsed()));
            self.parties.machine.resume()?;
            self.parties.to_guest.tell(HostMessage::SetClock(SystemTime::now()));
        }
        Ok(())
    }

    async fn shut_down(&mut self, cause: Cause) -> Result<(), Error> {
        self.parties.streams.hurry();
        if self.stage == Stage::Staged {
            self.launch(Err(format!("its set-up was cut short: {}", cause.detail())));
            return Ok(());
        }
        if self.stage != Stage::Working {
            // The workload's own outcome stands.
            (self.lease_ends, self.is_attached) = (None, false);
            return Ok(());
        }
        self.heard.cause = Some(cause);
        self.record(Entry::new(Event::Stopping {}, cause.detail(), &self.heard.request)).await?;
        self.thaw()?;
        let grace =
            if matches!(cause, Cause::Halt | Cause::Unhealthy) { GRACE } else { Duration::ZERO };
        self.patience_ends = after(Some(grace + self.terms.time_scale.seconds(SHUTDOWN_SECONDS)));
        self.parties.to_guest.tell(HostMessage::Shutdown { grace });
        Ok(())
    }

    async fn record(&mut self, entry: Entry) -> Result<(), Error> {
        self.state = self.parties.recorder.append(entry).await?;
        Ok(())
    }
}
