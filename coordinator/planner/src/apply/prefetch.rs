//! Makes the calls to providers' functions of several ready operations together.

use nigari_graph::{OpId, Operation};
use nigari_value::addr::InstanceKey;

use super::Applier;
use crate::eval::Site;

impl Applier<'_> {
    /// Whether [`Self::prefetch`] would help the operation.
    pub fn calls_providers(&self, op: OpId) -> bool {
        self.site_of(op).is_some_and(|(_, node, _)| self.eval.calls_providers(node))
    }

    /// The operations must be ready to start.
    pub fn prefetch(&self, ready: &[OpId]) {
        self.eval.prefetch(ready.iter().filter_map(|&op| self.site_of(op)));
    }

    fn site_of(&self, op: OpId) -> Option<Site> {
        match self.plan.graph.get(op).filter(|_| !self.restored.contains_key(&op))? {
            Operation::Desired(id) | Operation::ReadData(id) if !self.written.contains(&id) => {
                let addr = &self.plan.change(id)?.addr;
                self.eval.site(addr).map(|(frame, node)| (frame, node, addr.key.clone()))
            }
            Operation::Evaluate(id) => {
                let (frame, node) = self.values.get(id.index())?;
                let is_named =
                    self.eval.outline()[*node].block().is_none() && self.shown_output(*node).is_none();
                is_named.then(|| (frame.clone(), *node, InstanceKey::None))
            }
            _ => None,
        }
    }
}
