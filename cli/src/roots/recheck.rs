//! Plans a root once more before its apply, if another root's apply may have made its plan wrong.

use std::collections::BTreeMap;
use std::sync::Arc;

use crossbeam_channel::Receiver;
use nigari_coordinator::Goal;
use nigari_graph::{Action, Plan, PlanOptions};
use nigari_roots::RootId;
use nigari_value::addr::{InstanceAddr, Mode};
use nigari_value::{Kind, Value};

use super::Root;
use super::jobs::{Jobs, no_lock};
use crate::configuration;
use crate::error::{Error, Result};
use crate::follow::Presentation;

pub(super) enum Finding {
    /// With the second plan, if that does what was approved with newer readings.
    Holds(Option<Arc<Plan>>),
    /// Only under `-converge`, since it is an error otherwise.
    Outdated { cause: RootId, reads: Vec<String> },
}

impl Jobs<'_> {
    pub fn recheck(&self, id: RootId, interrupts: &Receiver<()>) -> Result<Finding> {
        let targets = || self.estate.links.of(id).map(|link| link.target);
        let lacking = targets().find(|&target| self.slot(target).has_lost_output);
        let changed = || targets().max_by_key(|&target| self.slot(target).row.changes);
        let has_early_reads = self.slot(id).has_early_reads;
        let Some(cause) = lacking.or_else(|| changed().filter(|_| has_early_reads)) else {
            return Ok(Finding::Holds(None));
        };
        let (Root { context, variables, .. }, plan) = (self.root(id), self.spool.get(id)?);
        let mut options =
            PlanOptions { follows: None, timestamp: Some(plan.timestamp.clone()), ..plan.options.clone() };
        options.planned_states.retain(|state| state.outputs.defers());
        let inputs = configuration::load_saved(context, &plan, variables)?;
        let state = self.slot(id).lock.as_ref().map(|lock| lock.location.clone()).ok_or_else(no_lock)?;
        let later =
            self.make_plan(id, inputs, Goal::Plan(options), state, Presentation::silent(), interrupts)?;
        let (reads, path) = (differing_reads(&plan, &later), self.estate.path(cause));
        let why = match (reads.is_empty(), still_holds(&plan, &later)) {
            (true, holds) if holds || lacking.is_none() => return Ok(Finding::Holds(None)),
            (true, _) => format!(
                "An output of {path} has turned out null, so its state leaves it out, and this root's plan counted on it."
            ),
            (false, true) if does_no_more(&plan, &later) => return Ok(Finding::Holds(Some(later))),
            (false, _) => {
                format!("Since {path} was applied, reading {} finds something else.", reads.join(", "))
            }
        };
        if self.converges {
            return Ok(Finding::Outdated { cause, reads: [reads, self.links_to(id, cause)].concat() });
        }
        let detail = format!("{why} Nothing was changed here. Apply again; -converge does so by itself.");
        Err(Error::new("The plan no longer holds", detail))
    }
}

/// Whether each change of a `later` plan is one of `plan`, or a lesser one.
fn does_no_more(plan: &Plan, later: &Plan) -> bool {
    let approved = BTreeMap::from_iter(plan.changes.iter().map(|it| ((&it.addr, it.deposed), it.action)));
    later.changes.iter().all(|it| match (it.action, approved.get(&(&it.addr, it.deposed))) {
        (Action::NoOp, None) => it.importing.is_none(),
        (Action::NoOp | Action::Read, _) => true,
        (Action::Update, Some(approved)) if approved.is_replace() => true,
        (action, approved) => approved == Some(&action),
    })
}

/// The early reads of a plan for which a `later` one has other results.
fn differing_reads(plan: &Plan, later: &Plan) -> Vec<String> {
    let differs = |addr: &&InstanceAddr| {
        let [before, now] =
            [plan, later].map(|plan| plan.prior_state.object(addr, None).map(|it| &it.attributes));
        before.is_some() && before != now
    };
    plan.early_reads.iter().filter(differs).map(ToString::to_string).collect()
}

/// Whether a `later` plan, which knows more, agrees with all that `plan` knew.
fn still_holds(plan: &Plan, later: &Plan) -> bool {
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
