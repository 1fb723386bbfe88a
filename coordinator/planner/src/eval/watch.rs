//! Tells whether an evaluation was settled: whether it is sure to go the same way when the plan is applied.

use std::cell::Cell;

use nigari_value::Value;

use super::Evaluator;

/// Holds whether the evaluation that is being watched, if any, is still settled.
#[derive(Default)]
pub(super) struct Watch(Cell<Option<bool>>);

impl Watch {
    pub fn is_on(&self) -> bool {
        self.0.get().is_some()
    }

    pub fn unsettle(&self) {
        self.0.set(self.0.get().map(|_| false));
    }

    /// Even a known result may fail later if something unknown went into it. What is ephemeral may change.
    pub fn read(&self, value: &Value) {
        if self.is_on() && (!value.is_wholly_known() || value.deep_marks().is_ephemeral()) {
            self.unsettle();
        }
    }
}

impl Evaluator<'_> {
    /// Does the work, and tells whether it was settled.
    pub fn watching<T>(&self, work: impl FnOnce() -> T) -> (T, bool) {
        let outer = self.watch.0.replace(Some(true));
        let result = work();
        (result, self.watch.0.replace(outer) == Some(true))
    }
}
