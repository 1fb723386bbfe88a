//! When a run's state is written to its backend, and so when the workers may drop their results.

use std::collections::BTreeMap;
use std::time::Duration;

use nigari_graph::{Attempt, RunId, WorkerId};

use super::Context;
use crate::Command;

/// A pause lasts this many times as long as the write before it, so that a large state is not written all the time.
const PAUSE_FACTOR: u32 = 8;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// The pause once the run may be killed at any moment.
const HURRIED_PAUSE: Duration = Duration::from_millis(200);

type Kept = BTreeMap<WorkerId, Vec<Attempt>>;

#[derive(Default)]
pub(super) struct Snapshots {
    /// Results that no snapshot has yet, not even the one being written.
    unsaved: Kept,
    /// Those of the snapshot being written.
    saving: Option<Kept>,
    /// Notices of interruptions. They stay to the end: a worker that holds nothing of an attempt is taken never
    /// to have begun it.
    notices: Kept,
    due: Option<Duration>,
    /// When the latest write began.
    began: Duration,
    is_hurried: bool,
    /// The run's own shortest pause.
    every: Option<Duration>,
}

impl Snapshots {
    pub fn new(every: Option<Duration>) -> Self {
        Self { every, ..Self::default() }
    }

    /// The ledger has changed.
    pub fn touch(&mut self, cx: &Context) {
        let pause = self.shortest_pause(cx);
        self.due.get_or_insert(cx.now.saturating_add(pause));
    }

    pub fn hurry(&mut self, cx: &Context) {
        (self.is_hurried, self.due) = (true, Some(cx.now.saturating_add(HURRIED_PAUSE)));
    }

    fn shortest_pause(&self, cx: &Context) -> Duration {
        if self.is_hurried { HURRIED_PAUSE } else { self.every.unwrap_or(cx.timing.snapshot_every) }
    }

    pub fn keep(&mut self, worker: WorkerId, attempt: Attempt, cx: &Context) {
        self.unsaved.entry(worker).or_default().push(attempt);
        self.touch(cx);
    }

    pub fn keep_notice(&mut self, worker: WorkerId, attempt: Attempt) {
        self.notices.entry(worker).or_default().push(attempt);
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.due.filter(|_| self.saving.is_none())
    }

    pub fn begin_if_due(&mut self, run: RunId, cx: &mut Context) {
        if cx.store_is_up && self.deadline().is_some_and(|due| due <= cx.now) {
            (self.due, self.began) = (None, cx.now);
            self.saving = Some(std::mem::take(&mut self.unsaved));
            cx.commands.push(Command::Snapshot { run });
        }
    }

    pub fn saved(&mut self, cx: &mut Context) {
        release(self.saving.take().unwrap_or_default(), cx);
        let pause = cx.now.saturating_sub(self.began).saturating_mul(PAUSE_FACTOR).min(LONGEST_PAUSE);
        let pause = if self.is_hurried { HURRIED_PAUSE } else { pause.max(self.shortest_pause(cx)) };
        self.due = self.due.map(|_| cx.now.saturating_add(pause));
    }

    pub fn failed(&mut self, cx: &Context) {
        for (worker, attempts) in self.saving.take().unwrap_or_default() {
            self.unsaved.entry(worker).or_default().extend(attempts);
        }
        self.due = None;
        self.touch(cx);
    }

    /// The run ends with no snapshot, so its results are for the next command on the state.
    pub fn hand_on(self, cx: &mut Context) {
        for (worker, attempts) in self.saving.into_iter().flatten().chain(self.unsaved) {
            cx.commands.extend(attempts.into_iter().map(|attempt| Command::Late { worker, attempt }));
        }
    }

    /// The run's last snapshot is written.
    pub fn release_all(self, is_in_it: impl Fn(&Attempt) -> bool, cx: &mut Context) {
        for mut kept in [self.saving.unwrap_or_default(), self.unsaved, self.notices] {
            kept.values_mut().for_each(|attempts| attempts.retain(&is_in_it));
            release(kept, cx);
        }
    }
}

fn release(kept: Kept, cx: &mut Context) {
    cx.commands.extend(kept.into_iter().map(|(worker, attempts)| Command::Release { worker, attempts }));
}
