//! Spares a destroy the calls that its two walks would make in vain. A provider without remote objects plans from
//! its arguments alone, so an object that has them already stays as it is, and its delete needs no plan.

use nigari_graph::{Action, Found, Outcome, Planned, Proposal, ProviderId, Refreshed, Response};
use nigari_state::Status;
use nigari_value::Value;

use super::{Purpose, Sent, Task, Walk};
use crate::apply::has_arguments;
use crate::outline::Block;

impl Walk<'_, '_> {
    /// Whether this walk comes before a destroy's, and can tell by itself that an object does not change.
    pub(super) fn previews_alone(&self, provider: ProviderId) -> bool {
        let instances = &self.eval.program.providers.instances;
        matches!(self.brief.purpose, Purpose::Preview)
            && instances
                .get(provider.index())
                .is_some_and(|addr| self.eval.program.inputs.traits(&addr.config.source).no_remote_objects)
    }

    /// The answer to the plan of a delete, if the preview has made that call needless.
    pub(super) fn foregone_delete(&self, task: &Task) -> Option<Response> {
        let Purpose::Destroy { previewed } = self.brief.purpose else { return None };
        let value = previewed.get(&task.addr).filter(|_| task.deposed().is_none())?.clone();
        let object = self.brief.stored.object(&task.addr, None)?.clone();
        let proposal = Proposal {
            private: object.private.to_vec(),
            ..proposal(Action::Delete, value.clone(), Value::null(value.ty().clone()))
        };
        Some(foregone(Found { object, value }, proposal))
    }
}

/// The plan of an object that has the arguments which were sent for, if it does.
pub(super) fn foregone_no_op(sent: &Sent, block: &Block, found: &Found) -> Option<Proposal> {
    let is_unchanged = found.object.status == Status::Ready
        && has_arguments(&block.schema.block, &found.value.unmarked_deep(), &sent.config);
    is_unchanged.then(|| {
        proposal(
            Action::NoOp,
            found.value.clone(),
            found.value.mark_sensitive(&sent.config.sensitive_paths()),
        )
    })
}

/// The answer of a call that was not made.
pub(super) fn foregone(prior: Found, proposal: Proposal) -> Response {
    let (prior, proposal) = (Some(prior), Some(proposal));
    let planned = Planned { prior, refreshed: Refreshed::Same, proposal, companions: Vec::new() };
    Response::new(Outcome::Planned(Box::new(planned)))
}

pub(super) fn proposal(action: Action, before: Value, after: Value) -> Proposal {
    Proposal {
        action,
        before,
        after,
        replace_paths: Vec::new(),
        private: Vec::new(),
        identity: None,
        settled: true,
    }
}
