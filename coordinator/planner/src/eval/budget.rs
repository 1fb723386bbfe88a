//! Asks a run's memory budget for what the planner is about to build, and for what it causes on other threads.

use nigari_value::{Diagnostic, Value, watchdog};

use super::Evaluator;
use crate::errors::Attempt;

/// A value that leaves the evaluator comes back from a worker, and is encoded for the store and for the client. None
/// of these copies shares anything, and the evaluator's own meter sees none.
const COPIES: usize = 4;
/// What goes with each such value: its call, its response and its records.
const ENVELOPE: usize = 1024;

impl Evaluator<'_> {
    fn ask(&self, bytes: impl FnOnce() -> usize) -> Result<(), Diagnostic> {
        watchdog::afford(|| bytes().saturating_add(self.copied.get()))
    }

    /// Fails unless the budget, if there is one, has room for `bytes` more.
    pub fn afford(&self, bytes: impl FnOnce() -> usize) -> Attempt<()> {
        self.accept(self.ask(bytes))
    }

    pub fn is_over_budget(&self) -> bool {
        self.ask(|| 0).is_err()
    }

    /// Charges for a value that goes to a worker or into the plan.
    pub(super) fn afford_copies(&self, value: &Value) -> Attempt<()> {
        self.afford(|| {
            let copies = value.weight().saturating_mul(COPIES).saturating_add(ENVELOPE);
            self.copied.update(|so_far| so_far.saturating_add(copies));
            0
        })
    }
}
