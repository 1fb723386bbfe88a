//! How many objects a plan changes or an apply changed, and the sentence that says so.

use nigari_graph::{Action, Plan};
use serde::Serialize;

/// Serialises as the counts of a `change_summary` message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    pub add: u64,
    pub change: u64,
    pub import: u64,
    pub remove: u64,
    pub forget: u64,
}

impl Tally {
    pub fn of(plan: &Plan) -> Self {
        let mut tally = Self::default();
        for change in plan.changes.iter().filter(|change| crate::json::is_listed(change)) {
            tally.add += u64::from(change.action.creates());
            tally.change += u64::from(change.action == Action::Update);
            tally.import += u64::from(change.importing.is_some());
            tally.remove += u64::from(change.action.deletes());
            tally.forget += u64::from(change.action.forgets());
        }
        tally
    }

    /// `1 to add, 0 to change, 0 to destroy.`
    pub fn planned(&self) -> String {
        self.sentence(["to import", "to add", "to change", "to destroy", "to forget"])
    }

    /// `1 added, 0 changed, 0 destroyed.`
    pub fn applied(&self) -> String {
        self.sentence(["imported", "added", "changed", "destroyed", "forgotten"])
    }

    fn sentence(&self, [import, add, change, remove, forget]: [&str; 5]) -> String {
        let parts = [
            (self.import > 0).then(|| format!("{} {import}", self.import)),
            Some(format!("{} {add}, {} {change}, {} {remove}", self.add, self.change, self.remove)),
            (self.forget > 0).then(|| format!("{} {forget}", self.forget)),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ") + "."
    }
}
