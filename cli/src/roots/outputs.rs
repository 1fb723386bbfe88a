//! Holds the outputs that a root has stored against those that its readers were planned with.

use std::collections::BTreeMap;

use nigari_coordinator::Applied;
use nigari_graph::{Action, Plan};
use nigari_value::addr::{InstanceAddr, Mode};
use nigari_value::{Kind, Value};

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

/// The early reads of a plan for which a `later` one has other results.
pub(super) fn differing_reads(plan: &Plan, later: &Plan) -> Vec<String> {
    let differs = |addr: &&InstanceAddr| {
        let [before, now] =
            [plan, later].map(|plan| plan.prior_state.object(addr, None).map(|it| &it.attributes));
        before.is_some() && before != now
    };
    plan.early_reads.iter().filter(differs).map(ToString::to_string).collect()
}

/// Whether a `later` plan, which knows more, agrees with all that `plan` knew.
pub(super) fn still_holds(plan: &Plan, later: &Plan) -> bool {
    let [objects, later_objects] = [plan, later].map(|plan| {
        let managed = plan.changes.iter().filter(|it| it.addr.resource.mode == Mode::Managed);
        BTreeMap::from_iter(managed.map(|it| ((&it.addr, it.deposed), &it.after)))
    });
    let is_deferred = |name: &str| plan.postponed.iter().any(|it| it.strip_prefix("output.") == Some(name));
    let mut outputs = plan.outputs.iter().filter(|output| !is_deferred(&output.name));
    (objects.len() == later_objects.len() || !plan.deferred.is_empty())
        && objects.iter().all(|(key, value)| later_objects.get(key).is_some_and(|it| may_become(value, it)))
        && outputs.all(|output| {
            later.outputs.iter().any(|it| it.name == output.name && may_become(&output.after, &it.after))
        })
}

fn may_become(value: &Value, later: &Value) -> bool {
    if value.is_unknown() || later.is_unknown() {
        return true;
    }
    if value.is_null() || later.is_null() {
        return value.is_null() == later.is_null();
    }
    let is_known = value.is_wholly_known() && later.is_wholly_known();
    // The unknown elements of a set have no places to be compared at.
    if is_known || matches!(value.kind(), Kind::Set(_)) {
        return value.unmarked_deep().known_equal(&later.unmarked_deep()) != Some(false);
    }
    let mut pairs = value.children().zip(later.children());
    value.len() == later.len()
        && pairs.all(|((step, one), (other_step, other))| step == other_step && may_become(one, other))
}
