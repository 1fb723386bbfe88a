//! Forgets old runs, but never one with results that no state holds.

use std::time::Duration;

use super::Leader;
use crate::wire::Phase;

/// More ended runs than this are forgotten, however young.
const MAX_ENDED: usize = 1000;
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

impl Leader {
    /// It does not return.
    pub(super) async fn tidy(&self) {
        let keep = self.term.settings.keep_runs;
        loop {
            let now = self.cx.now();
            self.unabridged.borrow_mut().expire(now.elapsed);
            self.holders.borrow_mut().expire(keep, now.elapsed);
            let mut forgotten = self.strays.borrow_mut().expire(keep, now.elapsed);
            for (younger, entry) in self.entries(|entry| !entry.is_live()).iter().rev().enumerate() {
                let forget = {
                    let record = entry.record();
                    let Phase::Ended { at, .. } = record.phase else { continue };
                    let is_old = now.wall.duration_since(at).unsigned_abs() > keep;
                    let is_needed = record.is_uncollected() || record.holds_lock;
                    !is_needed && (is_old || (younger >= MAX_ENDED && record.owed.is_empty()))
                };
                if forget && self.forget(entry).await.is_ok() {
                    forgotten.push(entry.id);
                }
            }
            forgotten.into_iter().for_each(|run| self.cx.dispatcher().release_withheld(run, &[]));
            self.cx.sleep(keep.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        }
    }
}
