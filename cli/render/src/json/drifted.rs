//! What `drift -json` prints. It names attributes, and holds no value.

use nigari_graph::{Action, Change, Plan};
use serde::Serialize;

#[derive(Serialize)]
pub struct Drifted {
    /// Under `-all`.
    #[serde(skip_serializing_if = "Option::is_none")]
    root: Option<String>,
    address: String,
    /// `update`, or `delete` for an object that is gone.
    action: &'static str,
    attributes: Vec<String>,
}

pub fn drifted(plan: &Plan, root: Option<&str>) -> Vec<Drifted> {
    plan.drift.iter().map(|change| Drifted::new(change, root)).collect()
}

impl Drifted {
    fn new(change: &Change, root: Option<&str>) -> Self {
        let found = change.after.as_entries().unwrap_or_default().iter();
        let differing = found.filter(|(name, now)| change.before.get_attr(name) != Some(now));
        Self {
            root: root.map(str::to_owned),
            address: change.addr.to_string(),
            action: if change.action == Action::Delete { "delete" } else { "update" },
            attributes: differing.map(|(name, _)| name.to_string()).collect(),
        }
    }
}
