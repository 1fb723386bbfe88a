//! The life of an attempt: a slot, for a change a durable `Started` entry, the dispatch, and its end.
//!
//! A completion releases its dependents as soon as it is appended to the journal. Their own `Started` entries
//! come later in that journal, so no change is sent before the results that it builds on are durable.

use nigari_graph::{Attempt, WorkerId};

use super::{Context, Run};
use crate::execution::Execution;
use crate::fleet::Claim;
use crate::partition::Workers;
use crate::queue::{Gate, Job, Needs, Reach};
use crate::{Cause, Command, Effect, Entry, Mark, Presence, Set};

/// A call that crashes its plugin this often is taken to be the cause.
const MOST_INTERRUPTIONS: u8 = 3;

/// An attempt that holds a place on a worker.
pub(super) struct Flight {
    pub worker: WorkerId,
    /// `None` for an earlier leader's attempt whose operation this one has not reached yet.
    pub job: Option<Job>,
    /// What it counts against.
    pub charged: Option<Needs>,
    pub sent: bool,
}

/// How an attempt ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Answered,
    NeverBegun,
    Unknown(Cause),
}

impl Run {
    pub fn can_start(&self, cx: &Context) -> bool {
        let Some(job) = self.queue.first().filter(|_| cx.store_is_up) else { return false };
        let free = match cx.fleet.pool(self.pool()).map_or(0, |pool| pool.free_slots()) {
            0 => u32::from(self.running == 0 && self.free_worker(&job, cx).is_some()),
            free => free,
        };
        let free = free.min(self.room());
        let is_outranked =
            |execution: &Execution| job.task.is_change() && execution.is_outranked(job.rank, free);
        free > 0 && !self.execution.as_ref().is_some_and(is_outranked)
    }

    /// Starts the best job that is not known to be blocked, or finds that it is.
    pub fn start_first(&mut self, cx: &mut Context) {
        let Some(job) = self.queue.first() else { return };
        let Some(spare) = self.free_worker(&job, cx) else { return };
        if self.resume_inherited(job, cx) {
            return self.queue.take_first();
        }
        match self.place(&job, spare, cx) {
            Ok(worker) => {
                self.queue.take_first();
                self.start(job, worker, cx);
            }
            Err(gate) => self.queue.park_first(gate),
        }
    }

    pub(super) fn start_functions(&mut self, cx: &mut Context) {
        while let Some(&job) = self.functions.front()
            && let Some(worker) =
                self.partition.place_function(&job, Workers::of(&cx.fleet, &self.policy.rules().pool))
        {
            self.functions.pop_front();
            self.start(job, worker, cx);
        }
    }

    pub fn journaled(&mut self, durable: Mark, cx: &mut Context) {
        while let Some((_, attempt)) = self.unsent.pop_front_if(|(mark, _)| *mark <= durable) {
            let Some(worker) = self.flights.get(&attempt).map(|flight| flight.worker) else { continue };
            if !self.cancelled && cx.fleet.presence_in(self.pool(), worker) == Some(Presence::Present) {
                self.send(attempt, cx);
            } else {
                cx.vacate(worker, attempt);
                self.end(attempt, worker, Fate::NeverBegun, cx);
            }
        }
    }

    pub fn is_unsent(&self, attempt: Attempt) -> bool {
        self.flights.get(&attempt).is_some_and(|flight| !flight.sent)
    }

    pub fn end(&mut self, attempt: Attempt, worker: WorkerId, fate: Fate, cx: &mut Context) {
        match fate {
            _ if !attempt.task.is_change() => {}
            Fate::Answered => self.snapshots.keep(worker, attempt, cx),
            Fate::Unknown(Cause::Interrupted(_)) => self.snapshots.keep_notice(worker, attempt),
            Fate::Unknown(_) | Fate::NeverBegun => {}
        }
        // A result is true whoever brings it. That there is none, only the process that was sent the attempt can say.
        let sent_to = self.flights.get(&attempt).map(|flight| &flight.worker).or(self.given_up.get(&attempt));
        match sent_to.copied().filter(|&sent_to| sent_to != worker) {
            Some(sent_to) if fate == Fate::Answered => cx.vacate(sent_to, attempt),
            Some(_) => return,
            None => {}
        }
        let Some(flight) = self.flights.remove(&attempt) else { return self.end_given_up(attempt, fate, cx) };
        self.discharge(&flight, cx);
        let fate = if flight.sent { fate } else { Fate::NeverBegun };
        let Some(mut job) = flight.job else { return self.end_inherited(attempt, fate, cx) };
        job.interruptions += u8::from(matches!(fate, Fate::Unknown(Cause::Interrupted(_))));
        match fate {
            Fate::Answered => {
                self.journal(attempt, Entry::Completed, cx);
                self.deliver(attempt, cx);
            }
            Fate::Unknown(cause) if !job.repeatable || job.interruptions >= MOST_INTERRUPTIONS => {
                self.give_up(attempt, cause, cx);
                self.abandon(job.task, cause, cx);
            }
            Fate::Unknown(_) | Fate::NeverBegun => {
                self.journal(attempt, Entry::Withdrawn, cx);
                self.enqueue(job, cx);
            }
        }
    }

    /// A worker that is back without an attempt that was given up never got it.
    pub fn withdraw_given_up(&mut self, worker: WorkerId, held: &Set<Attempt>, cx: &mut Context) {
        let missing = self.given_up.iter().filter(|&(attempt, on)| *on == worker && !held.contains(attempt));
        for attempt in missing.map(|(attempt, _)| *attempt).collect::<Vec<_>>() {
            self.end_given_up(attempt, Fate::NeverBegun, cx);
        }
    }

    pub(super) fn give_up(&mut self, attempt: Attempt, cause: Cause, cx: &mut Context) {
        if !attempt.task.is_change() {
            return;
        }
        self.snapshots.touch(cx);
        if let Cause::WorkerLost(worker) = cause {
            self.given_up.insert(attempt, worker);
            self.journal(attempt, Entry::Lost, cx);
        } else {
            self.journal(attempt, Entry::Interrupted, cx);
        }
    }

    fn end_given_up(&mut self, attempt: Attempt, fate: Fate, cx: &mut Context) {
        let entry = match fate {
            Fate::Answered => Entry::Completed,
            Fate::NeverBegun => Entry::Withdrawn,
            Fate::Unknown(Cause::Interrupted(_)) => Entry::Interrupted,
            Fate::Unknown(_) => return,
        };
        if let Some(worker) = self.given_up.remove(&attempt) {
            if self.execution.is_none() {
                self.stragglers.insert(attempt, (worker, fate));
            }
            self.journal(attempt, entry, cx);
            self.snapshots.touch(cx);
            self.takeover.set_fate(attempt, fate);
        }
    }

    /// Only changes are journaled.
    pub(super) fn journal(&mut self, attempt: Attempt, entry: Entry, cx: &mut Context) {
        if attempt.task.is_change() {
            self.last_mark.0 += 1;
            cx.commands.push(Command::Journal { attempt, entry, mark: self.last_mark });
        }
    }

    pub(super) fn add_running(&mut self, change: i32) {
        self.running = self.running.saturating_add_signed(change);
        self.throttles.add_slots(change);
    }

    pub(super) fn charge(&mut self, needs: Needs, worker: WorkerId, cx: &mut Context) {
        self.throttles.started(needs.throttles, cx);
        self.partition.started(needs, worker);
    }

    pub(super) fn discharge(&mut self, flight: &Flight, cx: &mut Context) {
        self.add_running(-i32::from(flight.charged.is_none_or(takes_slot)));
        if self.running == 0 {
            // It may take a spare slot now.
            self.queue.lift_workers();
        }
        let Some(needs) = flight.charged else { return };
        if !flight.sent {
            self.throttles.dispatched(needs.throttles, cx);
        }
        self.throttles.stopped(needs.throttles);
        if let Some(gate) = self.partition.stopped(needs) {
            self.queue.wake(gate);
        }
    }

    fn claim(&self, job: &Job) -> Claim {
        match self.running {
            0 if job.needs.effect.is_change() => Claim::HalfOfSpare,
            0 => Claim::Spare,
            _ => Claim::Own,
        }
    }

    fn free_worker(&self, job: &Job, cx: &Context) -> Option<WorkerId> {
        cx.fleet.least_busy_with_slot(self.pool(), self.claim(job))
    }

    fn place(&mut self, job: &Job, spare: WorkerId, cx: &Context) -> Result<WorkerId, Gate> {
        let is_bound = job.task.is_change() || job.needs.reach != Reach::Any || job.needs.at_home;
        if is_bound && self.takeover.is_calling_roll() {
            return Err(Gate::RollCall);
        }
        if let Some(index) = job.needs.provider.filter(|&index| !self.make_room(index, cx)) {
            return Err(Gate::Room(index));
        }
        if let Some(gate) = self.throttles.closed(job.needs.throttles, cx) {
            return Err(gate);
        }
        let (own, claim) = (Workers::of(&cx.fleet, &self.policy.rules().pool), self.claim(job));
        // A spare slot is the last resort, so that it stays free while another worker could take the job.
        match self.partition.place(job, own, spare) {
            Err(_) if claim != Claim::Own => self.partition.place(job, Workers { claim, ..own }, spare),
            placed => placed,
        }
    }

    fn start(&mut self, job: Job, worker: WorkerId, cx: &mut Context) {
        let attempt = cx.new_attempt(self.id, job.task);
        self.last_served = attempt.serial;
        self.add_running(takes_slot(job.needs).into());
        cx.fleet.occupy(worker, attempt, takes_slot(job.needs));
        self.charge(job.needs, worker, cx);
        self.flights
            .insert(attempt, Flight { worker, job: Some(job), charged: Some(job.needs), sent: false });
        if let Some((execution, id)) = self.execution.as_mut().zip(job.task.operation()) {
            execution.begin(id, worker, cx.now);
        }
        if job.task.is_change() {
            self.journal(attempt, Entry::Started(worker), cx);
            self.unsent.push_back((self.last_mark, attempt));
        } else {
            self.send(attempt, cx);
        }
    }

    fn send(&mut self, attempt: Attempt, cx: &mut Context) {
        let Some(flight) = self.flights.get_mut(&attempt) else { return };
        flight.sent = true;
        self.throttles.dispatched(flight.charged.map_or(0, |needs| needs.throttles), cx);
        cx.commands.push(Command::Dispatch { worker: flight.worker, attempt });
    }
}

fn takes_slot(needs: Needs) -> bool {
    needs.effect != Effect::Function
}
