//! Leaves changes to a later round.

use foldhash::HashSet;
use nigari_graph::{Action, Change, DeferralReason, Deferred, PlanMode};
use nigari_value::addr::Mode;

use super::Walk;
use crate::outline::NodeId;

impl Walk<'_, '_> {
    /// A deferred object may turn out to be deleted, which has to come before the delete of what it depends on.
    pub(super) fn hold_back_deletes(&mut self) {
        if self.findings.deferred.is_empty() || self.brief.options.mode != PlanMode::Normal {
            return;
        }
        let (outline, stored) = (self.eval.outline(), self.brief.stored);
        let is_deferred = |id: &NodeId| {
            let progress = &self.findings.progress[id.index()];
            progress.defers || progress.postponed
        };
        let blocks = outline.ids().filter(is_deferred).filter_map(|id| outline[id].resource());
        let resources =
            blocks.filter(|it| it.resource.mode == Mode::Managed).flat_map(|it| stored.resources_of(it));
        let objects = resources.flat_map(|(_, it)| it.instances.values()).flat_map(|it| it.objects());
        let needed: HashSet<_> = objects.flat_map(|(_, object)| object.dependencies.iter()).collect();
        let is_needed = |it: &mut Change| it.action == Action::Delete && needed.contains(&it.addr.config());
        self.findings.deferred.extend(self.findings.changes.extract_if(.., is_needed).map(|change| {
            Deferred {
                address: change.addr.to_string(),
                reason: DeferralReason::DeferredPrerequisite,
                change: Some(change),
            }
        }));
    }

    pub(super) fn defer(
        &mut self,
        node: NodeId,
        address: String,
        reason: DeferralReason,
        change: Option<Change>,
    ) {
        self.progress(node).defers = true;
        self.findings.deferred.push(Deferred { address, reason, change });
    }
}
