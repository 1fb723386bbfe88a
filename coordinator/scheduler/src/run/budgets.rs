//! The rates that a pool's runs share: those that give `-rate` the same pattern draw on one budget.
//!
//! Where they name different rates, the highest is the budget and each run still keeps to its own. So no run can slow
//! another below what that one would get by sharing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use nigari_graph::RunId;

use crate::Pattern;

/// A pool, and a pattern.
pub(super) type BudgetName = Arc<(String, Pattern)>;

#[derive(Default)]
pub(crate) struct Budgets(BTreeMap<BudgetName, Budget>);

#[derive(Default)]
struct Budget {
    intervals: BTreeMap<RunId, Duration>,
    /// The run that has started a call and not yet dispatched it.
    holder: Option<RunId>,
    next: Duration,
}

impl Budgets {
    pub(super) fn join(&mut self, name: &BudgetName, run: RunId, interval: Duration) {
        let own = self.0.entry(name.clone()).or_default().intervals.entry(run).or_insert(interval);
        *own = interval.max(*own);
    }

    /// A budget outlasts its runs until it is open again, so that it also holds for runs that follow each other.
    pub(super) fn leave(&mut self, run: RunId, now: Duration) {
        self.0.retain(|_, budget| {
            budget.intervals.remove(&run);
            budget.holder.take_if(|holder| *holder == run);
            !budget.intervals.is_empty() || budget.next > now
        });
    }

    /// When it allows another call. `None` until the last one has been dispatched.
    pub(super) fn opening(&self, name: &BudgetName) -> Option<Duration> {
        self.0.get(name).map_or(Some(Duration::ZERO), |budget| budget.holder.is_none().then_some(budget.next))
    }

    pub(super) fn hold(&mut self, name: &BudgetName, run: RunId) {
        if let Some(budget) = self.0.get_mut(name) {
            budget.holder.get_or_insert(run);
        }
    }

    pub(super) fn spend(&mut self, name: &BudgetName, run: RunId, now: Duration) {
        if let Some(budget) = self.0.get_mut(name) {
            budget.holder.take_if(|holder| *holder == run);
            budget.next = now.saturating_add(budget.intervals.values().copied().min().unwrap_or_default());
        }
    }
}
