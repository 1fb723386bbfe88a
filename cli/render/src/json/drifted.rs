//! What `drift -json` prints. It names attributes, and holds no value.

use nigari_graph::{Action, Change, Plan};
use serde::Serialize;

#[derive(Serialize)]
pub struct Drifted {
    address: String,
    /// `update`, or `delete` for an object that is gone.
    action: &'static str,
    attributes: Vec<String>,
}

pub fn drifted(plan: &Plan) -> Vec<Drifted> {
    plan.drift.iter().map(Drifted::new).collect()
}

impl Drifted {
    fn new(change: &Change) -> Self {
        let found = change.after.as_entries().unwrap_or_default().iter();
        let differing = found.filter(|(name, now)| change.before.get_attr(name) != Some(now));
        Self {
            address: change.addr.to_string(),
            action: if change.action == Action::Delete { "delete" } else { "update" },
            attributes: differing.map(|(name, _)| name.to_string()).collect(),
        }
    }
}
