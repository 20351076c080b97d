//! The records of hooks. A guest chooses their size, so they wait for room and never fail the ledger.

use microagent_journal::access::Submission;
use microagent_journal::agent::{AgentEvent, Failure, Stage, Step};
use microagent_journal::is_modest_json;

use super::{Ledger, MAX_BACKLOG, Unrecorded};

pub(super) const ROOM_BYTES: usize = 16 << 20;
/// What a short step is charged, so that the room bounds their number too.
const MIN_CHARGE_BYTES: usize = Submission::MAX_BYTES;
const MAX_GROUP: usize = MAX_BACKLOG / 2;

impl Ledger {
    /// Submits the steps together, calls `submitted`, and returns once they are durable.
    ///
    /// If the journal could not take one, an error is recorded in place of it and of those after
    /// it, and this fails.
    pub async fn record_steps(
        &self,
        steps: &[Step],
        submitted: impl FnOnce(),
    ) -> Result<(), Unrecorded> {
        let mut lines: Vec<_> = steps.iter().take(MAX_GROUP).map_while(line).collect();
        let left_out = steps.get(lines.len());
        lines.extend(left_out.and_then(|step| line(&stand_in(step))));
        let charge: usize = lines.iter().map(|line| line.len().max(MIN_CHARGE_BYTES)).sum();
        let charge = u32::try_from(charge.min(ROOM_BYTES)).map_err(|_| Unrecorded)?;
        let room = self.0.room_for_steps.clone().acquire_many_owned(charge).await;
        let room = room.map_err(|_| Unrecorded)?;
        lines.into_iter().for_each(|line| self.enqueue(line));
        if let Some(last) = self.queue().unacknowledged.back_mut() {
            last.room.get_or_insert(room);
        }
        submitted();
        self.settled().await?;
        left_out.map_or(Ok(()), |_| Err(Unrecorded))
    }

    /// For the end of something that waited its turn when it began.
    pub fn note_step(&self, step: Step) {
        line(&step).into_iter().for_each(|line| self.enqueue(line));
    }
}

fn line(step: &Step) -> Option<Vec<u8>> {
    // Its shape is counted twice, which leaves room for the rest of its record.
    let fits = |line: &Vec<u8>| line.len() <= Step::MAX_BYTES && is_modest_json(&line.repeat(2));
    serde_json::to_vec(step).ok().filter(fits)
}

fn stand_in(Step { links, occurred_at, event }: &Step) -> Step {
    let message =
        format!("the hook is denied, as a record of it is too large: {:.300}", event.to_string());
    let failure = Failure { stage: Stage::HookTransport, message, agent_event_id: None };
    Step { links: *links, occurred_at: *occurred_at, event: AgentEvent::Error(failure) }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::future::ready;
    use std::time::Duration;

    use super::*;

    fn step(bytes: usize) -> Step {
        let message = "x".repeat(bytes);
        Step::first(AgentEvent::Error(Failure {
            stage: Stage::Semantic,
            message,
            agent_event_id: None,
        }))
    }

    #[tokio::test]
    async fn a_step_that_is_too_large_fails_its_hook_and_not_the_ledger() {
        let (ledger, mut supervisor) = Ledger::supervised();
        let steps = [step(1), step(Step::MAX_BYTES), step(2), step(3)];
        let submit = async {
            [
                &ledger.record_steps(&steps[..3], || ()).await,
                &ledger.record_steps(&steps[3..], || ()).await,
            ]
            .map(Result::is_ok)
        };
        let receive = async {
            for expected in [&steps[0], &stand_in(&steps[1]), &steps[3]] {
                assert_eq!(supervisor.receive_step().await.as_ref(), Some(expected));
                supervisor.acknowledge().await;
            }
        };
        assert_eq!(tokio::join!(submit, receive).0, [false, true]);
    }

    #[tokio::test(start_paused = true)]
    async fn steps_past_16_mib_wait() {
        let (ledger, _supervisor) = Ledger::supervised();
        let (large, count) = (step(1 << 20), Cell::new(0));
        let excess = line(&large).unwrap().len() - (1 << 20);
        let mebibyte = Step { event: step((1 << 20) - excess).event, ..large };
        for step in std::iter::repeat_n(mebibyte, 16).chain([step(1)]) {
            let steps = [step];
            let recording = ledger.record_steps(&steps, || count.set(count.get() + 1));
            assert!(tokio::time::timeout(Duration::from_secs(60), recording).await.is_err());
        }
        assert_eq!(count.get(), 16);
    }

    #[tokio::test]
    async fn submitters_that_give_up_leave_no_more_than_the_room_behind() {
        let (ledger, mut supervisor) = Ledger::supervised();
        let (steps, count) = ([step(1)], Cell::new(0));
        let submit_and_give_up = async || {
            tokio::task::yield_now().await;
            tokio::select! {
                biased;
                _ = ledger.record_steps(&steps, || count.set(count.get() + 1)) => panic!("it is not durable"),
                () = ready(()) => {}
            }
        };
        let most = ROOM_BYTES / MIN_CHARGE_BYTES;
        for _ in 0..most + 10 {
            submit_and_give_up().await;
        }
        assert_eq!(count.get(), most);
        supervisor.receive_step().await.unwrap();
        supervisor.acknowledge().await;
        while count.get() == most {
            submit_and_give_up().await;
        }
        drop(supervisor);
        assert!(ledger.record_steps(&steps, || ()).await.is_err());
    }
}
