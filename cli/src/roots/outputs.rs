//! Holds the outputs that a root has stored against those that its readers were planned with.

use nigari_coordinator::Applied;
use nigari_graph::{Action, Plan};

use crate::error::{Error, Result};

/// Other roots were planned against the outputs that the plan knew.
pub(super) fn check(plan: &Plan, applied: &Applied) -> Result {
    let known = plan.outputs.iter().filter(|it| it.action != Action::Delete && it.after.is_wholly_known());
    let mut differing = known.filter(|output| {
        let stored = applied.outputs.get(&output.name);
        !output.after.is_null() && stored.is_none_or(|it| it.value.known_equal(&output.after) == Some(false))
    });
    differing.next().map_or(Ok(()), |output| {
        let detail = format!(
            "The root is applied, but its output {:?} is not the value that its readers were planned with. Apply again.",
            output.name
        );
        Err(Error::new("An output differs from its plan", detail))
    })
}

/// Whether an unknown output has turned out null. A state leaves that one out, so its readers counted one too many.
pub(super) fn has_lost_one(plan: &Plan, applied: &Applied) -> bool {
    plan.outputs.iter().any(|output| output.after.is_unknown() && !applied.outputs.contains_key(&output.name))
}
