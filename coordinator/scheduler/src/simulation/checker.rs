//! Knows what really happened, and holds the promises against it. It shares no logic with the scheduler.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nigari_graph::{Attempt, ChangeId, Fence, Half, Operation, RunId, WorkerId};
use nigari_state::State;

use super::case::{Case, Instance, LIMITED, PROVIDERS, RATE_MILLIS, RATED, object};
use super::world::Millis;
use crate::{Entry, Record};

/// Things that some seeds must reach, or the faults have stopped biting.
pub const SIGHTS: [&str; 10] = [
    "two leaders",
    "a fenced dispatch",
    "a fenced journal",
    "a gap in the journal",
    "a fold",
    "an adopted result",
    "a result after its attempt was given up",
    "a doubt settled after the run",
    "a doubt for good",
    "a complete run",
];

struct Begun {
    operation: Operation,
    worker: WorkerId,
    answered: bool,
}

pub struct Checker {
    pub sights: BTreeSet<&'static str>,
    cases: Arc<[Case]>,
    begun: BTreeMap<Attempt, Begun>,
    running: BTreeSet<Attempt>,
    /// Ever durable as started.
    journaled: BTreeSet<Attempt>,
    /// Given up on a worker that was away. No limit can hold for them.
    written_off: BTreeSet<Attempt>,
    /// Runs that need not have done everything.
    excused: BTreeSet<RunId>,
    journal_writers: BTreeMap<RunId, Fence>,
    last_rated: BTreeMap<(RunId, Fence), Millis>,
    closed_providers: BTreeSet<(RunId, &'static str)>,
}

impl Checker {
    pub fn new(cases: Arc<[Case]>) -> Self {
        Self {
            sights: BTreeSet::new(),
            cases,
            begun: BTreeMap::new(),
            running: BTreeSet::new(),
            journaled: BTreeSet::new(),
            written_off: BTreeSet::new(),
            excused: BTreeSet::new(),
            journal_writers: BTreeMap::new(),
            last_rated: BTreeMap::new(),
            closed_providers: BTreeSet::new(),
        }
    }

    pub fn saw(&mut self, sight: &'static str) {
        self.sights.insert(sight);
    }

    pub fn excuse(&mut self, run: RunId) {
        self.excused.insert(run);
    }

    pub fn evaluated(&mut self, run: RunId, operation: Operation, fence: Fence) {
        let Operation::CloseProvider(provider) = operation else { return };
        let provider = PROVIDERS[provider.index()];
        self.closed_providers.insert((run, provider));
        let uses =
            |attempt: &&Attempt| attempt.fence == fence && self.instance(**attempt).provider == provider;
        let user = self.counted(run).filter(|attempt| attempt.task.is_change()).find(uses);
        assert_eq!(user, None, "a provider was closed under a user");
    }

    pub fn decided(&mut self, attempt: Attempt, entry: Entry, fence: Fence) {
        match entry {
            Entry::Completed if self.written_off.contains(&attempt) => {
                self.saw("a result after its attempt was given up")
            }
            Entry::Completed if attempt.fence < fence => self.saw("an adopted result"),
            Entry::Lost | Entry::Interrupted => self.excuse(attempt.run),
            _ => {}
        }
        if entry == Entry::Lost || (entry == Entry::Withdrawn && !self.instance(attempt).has_remote_objects())
        {
            self.written_off.insert(attempt);
        }
    }

    pub fn journaled(&mut self, run: RunId, record: &Record, fence: Fence) {
        let earlier = self.journal_writers.insert(run, fence);
        assert!(earlier <= Some(fence), "two leaders wrote one journal");
        if let Record::Started { attempt, .. } = record {
            self.journaled.insert(*attempt);
        }
    }

    pub fn dispatched(&mut self, attempt: Attempt, now: Millis) {
        let is_rated = !self.case(attempt.run).policy.rules().rates.is_empty()
            && attempt.task.is_change()
            && self.instance(attempt).provider == RATED
            && matches!(self.operation(attempt), Operation::Apply(..));
        if is_rated && let Some(last) = self.last_rated.insert((attempt.run, attempt.fence), now) {
            assert!(now - last >= RATE_MILLIS, "the rate was exceeded");
        }
    }

    pub fn began(&mut self, attempt: Attempt, worker: WorkerId) {
        let (operation, instance) = (self.operation(attempt), self.instance(attempt));
        if attempt.task.is_change() {
            let is_repeatable = matches!(operation, Operation::Apply(..)) && !instance.has_remote_objects();
            assert!(
                is_repeatable || self.attempts(attempt.run, operation).next().is_none(),
                "a change ran twice"
            );
            assert!(self.journaled.contains(&attempt), "a change ran before its start was journaled");
            let all = &self.case(attempt.run).instances;
            assert!(
                instance.after.iter().all(|&earlier| self.is_done(attempt.run, earlier, &all[earlier])),
                "order"
            );
            if let Operation::Provision(change, half, _) = operation {
                assert!(self.has_succeeded(attempt.run, Operation::Apply(change, half)), "order");
            }
        }
        self.begun.insert(attempt, Begun { operation, worker, answered: false });
        self.running.insert(attempt);
        if attempt.task.is_change() {
            self.check_limits(attempt.run);
        }
    }

    pub fn answered(&mut self, attempt: Attempt) {
        self.begun.get_mut(&attempt).unwrap().answered = true;
    }

    pub fn stopped(&mut self, attempt: Attempt) {
        self.running.remove(&attempt);
    }

    pub fn dropped(&self, attempt: Attempt, state: &State) {
        if self.begun[&attempt].answered && self.made_remote_object(attempt) {
            assert!(self.holds(state, attempt), "a worker dropped a result that no snapshot holds");
        }
    }

    pub fn written(&self, run: RunId, before: &State, after: &State) {
        assert_eq!(before.lineage, after.lineage);
        assert!(after.serial > before.serial || after.same_content(before), "a serial was used twice");
        for &attempt in
            self.begun.keys().filter(|attempt| attempt.run == run && self.made_remote_object(**attempt))
        {
            assert!(
                self.holds(after, attempt) || !self.holds(before, attempt),
                "a snapshot forgot an object"
            );
        }
    }

    pub fn ended(&mut self, run: RunId, state: &State, survivors: &BTreeSet<WorkerId>) {
        assert_eq!(state.notes.unfinished, None);
        let doubted =
            |attempt: &Attempt| state.notes.doubts.values().any(|doubt| doubt.attempt == attempt.to_string());
        for (&attempt, begun) in self.begun.iter().filter(|(attempt, _)| attempt.run == run) {
            if self.made_remote_object(attempt) {
                let is_recorded = self.holds(state, attempt);
                assert!(is_recorded != doubted(&attempt), "{attempt} must be either recorded or in doubt");
                assert!(
                    is_recorded || !begun.answered || !survivors.contains(&begun.worker),
                    "a result was lost"
                );
            }
        }
        if !state.notes.doubts.is_empty() {
            self.saw("a doubt for good");
        }
        if self.excused.contains(&run) {
            return;
        }
        assert!(state.notes.doubts.is_empty(), "a doubt has no cause");
        assert!(
            PROVIDERS.iter().all(|provider| self.closed_providers.contains(&(run, provider))),
            "left open"
        );
        let all = &self.case(run).instances;
        for (index, instance) in all.iter().enumerate() {
            let is_due = instance.after.iter().all(|&earlier| self.is_done(run, earlier, &all[earlier]));
            let is_done = self.is_done(run, index, instance);
            assert_eq!(is_done, is_due && !instance.fails, "{} was left undone", instance.addr);
            assert_eq!(state.instance(&instance.addr).is_some(), is_done == (instance.half == Half::Put));
        }
        self.saw("a complete run");
    }

    fn check_limits(&self, run: RunId) {
        let rules = self.case(run).policy.rules();
        let changes = || self.counted(run).filter(|attempt| attempt.task.is_change());
        let applies = |provider| {
            changes().filter(move |attempt| {
                self.instance(**attempt).provider == provider
                    && matches!(self.operation(**attempt), Operation::Apply(..))
            })
        };
        assert!(rules.parallelism.is_none_or(|most| changes().count() <= most as usize), "parallelism");
        assert!(
            rules.limits.iter().all(|limit| applies(LIMITED).count() <= limit.most.get() as usize),
            "limit"
        );
        for provider in &PROVIDERS[..2] {
            let workers: BTreeSet<_> = applies(provider).map(|attempt| self.begun[attempt].worker).collect();
            assert!(workers.len() <= 1, "two processes made the changes of {provider}");
        }
    }

    fn counted(&self, run: RunId) -> impl Iterator<Item = &Attempt> {
        self.running.iter().filter(move |attempt| attempt.run == run && !self.written_off.contains(attempt))
    }

    fn attempts(&self, run: RunId, operation: Operation) -> impl Iterator<Item = &Begun> {
        let of_run = self.begun.iter().filter(move |(attempt, _)| attempt.run == run);
        of_run.map(|(_, begun)| begun).filter(move |begun| begun.operation == operation)
    }

    fn has_succeeded(&self, run: RunId, operation: Operation) -> bool {
        !self.case(run).instance(operation).unwrap().fails
            && self.attempts(run, operation).any(|begun| begun.answered)
    }

    fn is_done(&self, run: RunId, index: usize, instance: &Instance) -> bool {
        let change = ChangeId(index as u32);
        self.has_succeeded(run, Operation::Apply(change, instance.half))
            && (!instance.provisioned || self.has_succeeded(run, Operation::Provision(change, Half::Put, 0)))
    }

    /// A create takes effect the moment that it begins.
    fn made_remote_object(&self, attempt: Attempt) -> bool {
        let instance = self.instance(attempt);
        matches!(self.operation(attempt), Operation::Apply(_, Half::Put))
            && instance.has_remote_objects()
            && !instance.fails
    }

    fn holds(&self, state: &State, attempt: Attempt) -> bool {
        let made = object(&attempt.to_string());
        state
            .object(&self.instance(attempt).addr, None)
            .is_some_and(|known| known.attributes == made.attributes)
    }

    fn case(&self, run: RunId) -> &Case {
        &self.cases[run.0 as usize]
    }

    fn operation(&self, attempt: Attempt) -> Operation {
        self.case(attempt.run).graph.get(attempt.task.operation().unwrap()).unwrap()
    }

    fn instance(&self, attempt: Attempt) -> &Instance {
        self.case(attempt.run).instance(self.operation(attempt)).unwrap()
    }
}
