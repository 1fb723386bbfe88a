//! Adopts the attempts of earlier leaders. The graph runs again from its start, and an operation that reaches
//! its change finds the earlier attempt here instead of making another.

use std::time::Duration;

use nigari_graph::{Attempt, Operation, Task, WorkerId};

use super::attempts::Flight;
use super::{Context, Fate, Run};
use crate::execution::{Ending, Stage};
use crate::queue::Job;
use crate::{Affinity, Cause, Demand, Effect, Entry, History, Map, Set};

#[derive(Default)]
pub(super) struct Takeover {
    /// Until their operations are reached.
    inherited: Map<Task, Inherited>,
    /// Every attempt of an earlier leader that this one has dealt with.
    known: Set<Attempt>,
    /// The last attempt at each task that the journal has seen end.
    latest: Map<Task, Attempt>,
    /// On the healthy clock.
    roll_call_ends: Option<Duration>,
    has_unrecorded: bool,
}

#[derive(Clone, Copy)]
struct Inherited {
    attempt: Attempt,
    /// Its worker, if the journal lacks its `Started` entry.
    unrecorded: Option<WorkerId>,
    /// `None` while it runs.
    fate: Option<Fate>,
}

impl Takeover {
    pub fn is_calling_roll(&self) -> bool {
        self.roll_call_ends.is_some()
    }

    pub fn end_roll_call_if_due(&mut self, cx: &Context) -> bool {
        self.roll_call_ends.take_if(|end| *end <= cx.healthy_time).is_some()
    }

    pub fn deadline(&self, cx: &Context) -> Option<Duration> {
        self.roll_call_ends.map(|end| cx.next_look(end))
    }

    pub fn take_unrecorded_losses(&mut self) -> Vec<(Attempt, WorkerId)> {
        let lost = self.inherited.drain().filter(|(_, each)| matches!(each.fate, Some(Fate::Unknown(_))));
        lost.filter_map(|(_, each)| Some((each.attempt, each.unrecorded?))).collect()
    }

    pub fn set_fate(&mut self, attempt: Attempt, fate: Fate) {
        if let Some(inherited) = self.inherited.get_mut(&attempt.task).filter(|each| each.attempt == attempt)
        {
            inherited.fate = Some(fate);
        }
    }
}

impl Run {
    pub(super) fn inherit(&mut self, history: History, cx: &mut Context) {
        if !history.taken_over {
            return;
        }
        self.takeover.roll_call_ends = Some(cx.healthy_time.saturating_add(cx.timing.roll_call));
        self.takeover.latest.extend(history.ended.iter().map(|attempt| (attempt.task, *attempt)));
        self.takeover.known.extend(history.ended);
        self.given_up.extend(history.lost);
        for (attempt, worker) in history.open {
            cx.fleet.expect(worker, self.pool(), cx.healthy_time.saturating_add(cx.timing.grace));
            cx.fleet.occupy(worker, attempt, true);
            self.adopt(Inherited { attempt, unrecorded: None, fate: None }, worker, cx);
        }
    }

    pub fn doubts_journal(&self) -> bool {
        self.takeover.is_calling_roll() || self.takeover.has_unrecorded
    }

    pub fn set_home(&mut self, worker: WorkerId) {
        self.partition.set_home(worker);
    }

    /// Takes note of a change that a worker holds. The journal lacks it only if the store has lost writes.
    pub fn adopt_unrecorded(&mut self, attempt: Attempt, worker: WorkerId, cx: &mut Context) {
        if attempt.fence >= cx.fence || self.takeover.known.contains(&attempt) {
            return;
        }
        self.takeover.has_unrecorded = true;
        // A task is tried again only once its earlier attempt is withdrawn, so that entry was lost as well.
        if let Some((earlier, on)) = self.flight_before(attempt) {
            cx.vacate(on, earlier);
            self.end(earlier, on, Fate::NeverBegun, cx);
        }
        let stage = self.execution.as_ref().zip(attempt.task.operation()).and_then(|(all, id)| all.stage(id));
        if matches!(
            stage,
            Some(Stage::Running | Stage::Finishing | Stage::Ended(Ending::Succeeded | Ending::Failed))
        ) || self.takeover.inherited.contains_key(&attempt.task)
            || self.takeover.latest.get(&attempt.task) > Some(&attempt)
        {
            // Its result can no longer stand for the operation, but is still kept.
            self.takeover.known.insert(attempt);
            return self.give_up(attempt, Cause::WorkerLost(worker), cx);
        }
        self.adopt(Inherited { attempt, unrecorded: Some(worker), fate: None }, worker, cx);
    }

    /// Counts the inherited attempts against limits and providers, now that their routes are known.
    pub(super) fn charge_inherited(&mut self, cx: &mut Context) {
        let mut attempts: Vec<_> = self.flights.keys().copied().collect();
        attempts.sort_unstable();
        for attempt in attempts {
            self.charge_one(attempt, cx);
        }
    }

    /// Lets an earlier leader's attempt stand for a job, if there is one that can.
    pub(super) fn resume_inherited(&mut self, job: Job, cx: &mut Context) -> bool {
        let Some(Inherited { attempt, unrecorded, fate }) = self.takeover.inherited.remove(&job.task) else {
            return false;
        };
        // Only now is the request at hand from which a doubt is made.
        if let Some(worker) = unrecorded.filter(|_| fate != Some(Fate::Answered)) {
            self.journal(attempt, Entry::Started(worker), cx);
            if let Some(Fate::Unknown(cause)) = fate {
                self.give_up(attempt, cause, cx);
            }
        }
        match fate {
            None => {
                let Some(flight) = self.flights.get_mut(&attempt) else { return false };
                flight.job = Some(job);
                if let Some((execution, id)) = self.execution.as_mut().zip(job.task.operation()) {
                    execution.begin(id, flight.worker, cx.now);
                }
            }
            Some(Fate::Answered) => self.deliver(attempt, cx),
            Some(Fate::Unknown(cause)) if !job.repeatable => self.abandon(job.task, cause, cx),
            Some(Fate::Unknown(_) | Fate::NeverBegun) => {
                self.given_up.remove(&attempt);
                self.journal(attempt, Entry::Withdrawn, cx);
                return false;
            }
        }
        true
    }

    pub(super) fn end_inherited(&mut self, attempt: Attempt, fate: Fate, cx: &mut Context) {
        self.takeover.set_fate(attempt, fate);
        match fate {
            Fate::Answered => self.journal(attempt, Entry::Completed, cx),
            Fate::NeverBegun => {
                self.takeover.inherited.remove(&attempt.task);
                self.journal(attempt, Entry::Withdrawn, cx);
            }
            // A loss is journaled only after its start, which holds the doubt.
            Fate::Unknown(cause)
                if self.takeover.inherited.get(&attempt.task).is_some_and(|it| it.unrecorded.is_some()) =>
            {
                if let Cause::WorkerLost(worker) = cause {
                    self.given_up.insert(attempt, worker);
                }
            }
            Fate::Unknown(cause) => self.give_up(attempt, cause, cx),
        }
    }

    /// An older attempt at the same task.
    fn flight_before(&self, attempt: Attempt) -> Option<(Attempt, WorkerId)> {
        let mut flights = self.flights.iter().map(|(&earlier, flight)| (earlier, flight.worker));
        flights.find(|(earlier, _)| earlier.task == attempt.task && *earlier < attempt)
    }

    fn adopt(&mut self, inherited: Inherited, worker: WorkerId, cx: &mut Context) {
        let attempt = inherited.attempt;
        self.takeover.known.insert(attempt);
        self.takeover.inherited.insert(attempt.task, inherited);
        self.flights.insert(attempt, Flight { worker, job: None, charged: None, sent: true });
        self.add_running(1);
        self.charge_one(attempt, cx);
    }

    fn charge_one(&mut self, attempt: Attempt, cx: &mut Context) {
        let Some(worker) =
            self.flights.get(&attempt).filter(|each| each.charged.is_none()).map(|each| each.worker)
        else {
            return;
        };
        let Some((execution, id)) = self.execution.as_ref().zip(attempt.task.operation()) else { return };
        let effect = match execution.workload.graph.get(id) {
            Some(Operation::Provision(..)) => Effect::Provision,
            _ => Effect::Apply,
        };
        let Some(Job { needs, .. }) = self.operation_job(id, Demand { effect, place: Affinity::Anywhere })
        else {
            return;
        };
        self.charge(needs, worker, cx);
        self.throttles.dispatched(needs.throttles, cx);
        if needs.at_home {
            self.partition.set_home(worker);
        }
        self.flights.entry(attempt).and_modify(|flight| flight.charged = Some(needs));
    }
}
