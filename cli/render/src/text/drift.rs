//! Picks the drift that is worth a reader's time: that of attributes which the plan's changes read.

use std::borrow::Cow;
use std::collections::HashMap;

use nigari_graph::{Action, Change, Plan, PlanMode};
use nigari_value::addr::{InstanceAddr, InstanceKey};
use nigari_value::{Kind, Value};

use super::compare::Paths;

pub(super) fn relevant(plan: &Plan) -> Vec<Cow<'_, Change>> {
    if plan.options.mode == PlanMode::RefreshOnly {
        return plan.drift.iter().map(Cow::Borrowed).collect();
    }
    if plan.drift.is_empty() || !plan.has_changes() {
        return Vec::new();
    }
    let mut read: HashMap<&InstanceAddr, Paths> = HashMap::new();
    for (addr, path) in &plan.relevant_attributes {
        read.entry(addr).or_default().0.push(path);
    }
    let narrowed = plan.drift.iter().filter_map(|change| {
        let whole_block = InstanceAddr { key: InstanceKey::None, ..change.addr.clone() };
        let paths = read.get(&change.addr).or_else(|| read.get(&whole_block))?;
        if change.action == Action::Delete {
            return Some(Cow::Borrowed(change));
        }
        let after = narrow(&change.before, &change.after, paths);
        (after != change.before).then(|| Cow::Owned(Change { after, ..change.clone() }))
    });
    narrowed.collect()
}

/// `after`, with the attributes that no path leads to as they were before.
fn narrow(before: &Value, after: &Value, paths: &Paths) -> Value {
    if paths.0.is_empty() {
        return before.clone();
    }
    if paths.end_here() || !matches!(after.kind(), Kind::Object(_)) {
        return after.clone();
    }
    after.map_children(|step, new| {
        before.step(&step).map_or_else(|| new.clone(), |old| narrow(old, new, &paths.under(&step)))
    })
}
