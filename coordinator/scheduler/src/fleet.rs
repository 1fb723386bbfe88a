//! The workers: their pools, their free slots, and the grace of those that are away.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nigari_graph::{Attempt, WorkerId};

use crate::Map;

/// How many of the least busy workers are compared for one choice, which bounds its cost.
pub(crate) const CANDIDATES: usize = 64;

/// A connection that ends this soon after a successor has come was that of a dead process. One that lasts shows
/// that the successor has a copy.
const DEAD_LINK: Duration = Duration::from_secs(15);

/// How many slots a worker has beyond its own, for runs that hold none. So however slow other runs' calls are, a run
/// gets one call at a time.
pub fn spare_slots(slots: u32) -> u32 {
    slots.div_ceil(2).max(2)
}

/// Which of a worker's slots a call may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Claim {
    Own,
    /// A change may take long, so changes leave half of the spare slots to plans.
    HalfOfSpare,
    Spare,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Present,
    /// It finishes what it has, and takes no more.
    Draining,
    /// Not connected, and within its grace.
    Away,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorkerStatus {
    pub id: WorkerId,
    pub pool: String,
    pub slots: u32,
    pub busy: u32,
    pub presence: Presence,
}

struct Worker {
    pool: String,
    slots: u32,
    presence: Presence,
    /// Each with whether it takes a slot.
    attempts: BTreeMap<Attempt, bool>,
    busy: u32,
    /// When its grace ends, on the scheduler's healthy clock.
    expiry: Option<Duration>,
    /// When a successor came while it was still connected.
    replaced: Option<Duration>,
}

/// The workers of one pool that are present.
#[derive(Default)]
pub(crate) struct Pool {
    /// Spare slots that are in use count against a worker.
    by_free_slots: BTreeSet<(Reverse<i64>, WorkerId)>,
    slots: u32,
    free_slots: u32,
}

impl Pool {
    pub fn free_slots(&self) -> u32 {
        self.free_slots
    }

    pub fn slots(&self) -> u32 {
        self.slots
    }

    pub fn workers(&self) -> usize {
        self.by_free_slots.len()
    }

    /// With or without a free slot.
    pub fn least_busy(&self) -> Option<WorkerId> {
        self.by_free_slots.first().map(|&(_, id)| id)
    }

    /// Those with a free slot, the least busy first.
    pub fn free(&self) -> impl Iterator<Item = WorkerId> {
        self.by_free_slots.iter().take_while(|(Reverse(free), _)| *free > 0).map(|&(_, id)| id)
    }
}

#[derive(Default)]
pub(crate) struct Fleet {
    workers: Map<WorkerId, Worker>,
    pools: Map<String, Pool>,
    expiries: BTreeSet<(Duration, WorkerId)>,
}

impl Fleet {
    /// `None` when it has no worker present.
    pub fn pool(&self, name: &str) -> Option<&Pool> {
        self.pools.get(name).filter(|pool| !pool.by_free_slots.is_empty())
    }

    /// `None` for a worker that is unknown, or now belongs to another pool.
    pub fn presence_in(&self, pool: &str, id: WorkerId) -> Option<Presence> {
        self.workers.get(&id).filter(|worker| worker.pool == pool).map(|worker| worker.presence)
    }

    pub fn has_free_slot(&self, pool: &str, id: WorkerId, claim: Claim) -> bool {
        self.workers.get(&id).is_some_and(|worker| {
            let spare = match claim {
                _ if worker.slots == 0 => 0,
                Claim::Own => 0,
                Claim::HalfOfSpare => spare_slots(worker.slots) / 2,
                Claim::Spare => spare_slots(worker.slots),
            };
            let is_free = worker.busy < worker.slots.saturating_add(spare);
            worker.presence == Presence::Present && is_free && worker.pool == pool
        })
    }

    /// The least busy worker that has a slot for the claim.
    pub fn least_busy_with_slot(&self, pool: &str, claim: Claim) -> Option<WorkerId> {
        let workers = self.pool(pool)?.by_free_slots.iter().map(|&(_, id)| id);
        workers
            .take(if claim == Claim::Own { 1 } else { CANDIDATES })
            .find(|&id| self.has_free_slot(pool, id, claim))
    }

    pub fn attempts(&self, id: WorkerId) -> Vec<Attempt> {
        self.workers.get(&id).map(|worker| worker.attempts.keys().copied().collect()).unwrap_or_default()
    }

    pub fn join(&mut self, id: WorkerId, pool: String, slots: u32) {
        self.expect(id, &pool, Duration::ZERO);
        self.set_expiry(id, None);
        self.update(id, |worker| {
            (worker.pool, worker.slots, worker.presence) = (pool, slots, Presence::Present)
        });
    }

    /// Notes a worker that a journal names, unless it is known.
    pub fn expect(&mut self, id: WorkerId, pool: &str, expiry: Duration) {
        if let Entry::Vacant(place) = self.workers.entry(id) {
            let (pool, attempts) = (pool.to_owned(), BTreeMap::new());
            place.insert(Worker {
                pool,
                slots: 0,
                presence: Presence::Away,
                attempts,
                busy: 0,
                expiry: None,
                replaced: None,
            });
            self.set_expiry(id, Some(expiry));
        }
    }

    pub fn drain(&mut self, id: WorkerId) {
        self.update(id, |worker| {
            if worker.presence == Presence::Present {
                worker.presence = Presence::Draining;
            }
        });
    }

    /// Starts a worker's grace, unless it has drained and so is not expected back.
    pub fn leave(&mut self, id: WorkerId, now: Duration, grace: Duration) {
        let Some(worker) = self.workers.get(&id).filter(|worker| worker.presence != Presence::Away) else {
            return;
        };
        let drained = worker.presence == Presence::Draining && worker.attempts.is_empty();
        let died = worker.replaced.is_some_and(|then| now.saturating_sub(then) < DEAD_LINK);
        self.update(id, |worker| worker.presence = Presence::Away);
        self.set_expiry(id, Some(if drained || died { now } else { now.saturating_add(grace) }));
    }

    /// Ends the grace of a worker that has a successor, now or as soon as its connection ends.
    pub fn replace(&mut self, id: WorkerId, now: Duration) {
        match self.workers.get_mut(&id) {
            Some(worker) if worker.presence == Presence::Away => self.set_expiry(id, Some(now)),
            Some(worker) => worker.replaced = Some(now),
            None => {}
        }
    }

    pub fn next_expiry(&self) -> Option<Duration> {
        self.expiries.first().map(|&(expiry, _)| expiry)
    }

    /// Removes a worker whose grace has ended, and gives its attempts.
    pub fn take_expired(&mut self, now: Duration) -> Option<(WorkerId, Vec<Attempt>)> {
        self.next_expiry().filter(|&expiry| expiry <= now)?;
        let (_, id) = self.expiries.pop_first()?;
        Some((id, self.workers.remove(&id)?.attempts.into_keys().collect()))
    }

    pub fn occupy(&mut self, id: WorkerId, attempt: Attempt, takes_slot: bool) {
        self.update(id, |worker| {
            if worker.attempts.insert(attempt, takes_slot).is_none() {
                worker.busy += u32::from(takes_slot);
            }
        });
    }

    pub fn vacate(&mut self, id: WorkerId, attempt: Attempt) {
        self.update(id, |worker| worker.busy -= u32::from(worker.attempts.remove(&attempt) == Some(true)));
    }

    pub fn statuses(&self) -> impl Iterator<Item = WorkerStatus> {
        self.workers.iter().map(|(&id, worker)| WorkerStatus {
            id,
            pool: worker.pool.clone(),
            slots: worker.slots,
            busy: worker.busy,
            presence: worker.presence,
        })
    }

    fn set_expiry(&mut self, id: WorkerId, expiry: Option<Duration>) {
        let Some(worker) = self.workers.get_mut(&id) else { return };
        if let Some(before) = std::mem::replace(&mut worker.expiry, expiry) {
            self.expiries.remove(&(before, id));
        }
        self.expiries.extend(expiry.map(|expiry| (expiry, id)));
    }

    /// Changes a worker, and keeps its pool's index true.
    fn update(&mut self, id: WorkerId, change: impl FnOnce(&mut Worker)) {
        let Some(worker) = self.workers.get_mut(&id) else { return };
        let key = |worker: &Worker| (Reverse(i64::from(worker.slots) - i64::from(worker.busy)), id);
        let free = |worker: &Worker| worker.slots.saturating_sub(worker.busy);
        if let Some(pool) = self.pools.get_mut(&worker.pool)
            && pool.by_free_slots.remove(&key(worker))
        {
            pool.slots = pool.slots.saturating_sub(worker.slots);
            pool.free_slots = pool.free_slots.saturating_sub(free(worker));
        }
        change(worker);
        if worker.presence == Presence::Present {
            let pool = match self.pools.get_mut(&worker.pool) {
                Some(pool) => pool,
                None => self.pools.entry(worker.pool.clone()).or_default(),
            };
            pool.by_free_slots.insert(key(worker));
            pool.slots = pool.slots.saturating_add(worker.slots);
            pool.free_slots = pool.free_slots.saturating_add(free(worker));
        }
    }
}
