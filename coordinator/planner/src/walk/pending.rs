//! Decides whether a data source or an ephemeral resource can be read while planning, or has to wait for
//! changes to what it depends on.

use nigari_config::DependsOn;
use nigari_value::addr::Mode;

use super::Walk;
use crate::eval::Frame;
use crate::outline::{Kind, NodeId, Outline, Reader};

impl Walk<'_, '_> {
    /// The blocks with changes that `node` has to wait for. It waits for what it names itself, not for what
    /// reaches it through a local or a variable, unless it has conditions.
    pub(super) fn blockers(&self, node: NodeId) -> Vec<NodeId> {
        let outline = self.eval.outline();
        let Some(block) = outline[node].block().filter(|block| block.addr.resource.mode != Mode::Managed)
        else {
            return Vec::new();
        };
        let mode_of = |id: NodeId| outline[id].resource().map(|addr| addr.resource.mode);
        let mut blockers = Vec::new();
        if block.has_conditions() {
            blockers.extend_from_slice(&outline[node].ancestors);
        } else {
            blockers.extend(
                outline[node]
                    .reads
                    .iter()
                    .map(|read| read.node)
                    .filter(|&id| mode_of(id) == Some(Mode::Managed)),
            );
            for named in named_by(outline, node, &block.config.depends_on) {
                blockers.extend(if mode_of(named).is_some() {
                    std::slice::from_ref(&named)
                } else {
                    &outline[named].ancestors
                });
            }
            let calls = std::iter::successors(outline.call_of(outline[node].module), |&call| {
                outline.call_of(outline[call].module)
            });
            for call in calls {
                let Kind::Call(callee) = outline[call].kind else { continue };
                for named in named_by(outline, call, &callee.call.depends_on) {
                    blockers.extend([named].iter().chain(outline[named].ancestors.iter()));
                }
            }
        }
        blockers.retain(|&id| {
            mode_of(id) != mode_of(node) && !self.findings.progress[id.index()].pending.is_empty()
        });
        blockers
    }

    /// Changes in another instance of the same module do not count.
    pub(super) fn has_to_wait(&self, node: NodeId, frame: &Frame, blockers: &[NodeId]) -> bool {
        let outline = self.eval.outline();
        let module_of = |id: NodeId| outline[id].resource().map(|addr| &addr.module);
        blockers.iter().any(|&id| {
            module_of(id) != module_of(node)
                || self.findings.progress[id.index()].pending.contains(&frame.addr)
        })
    }
}

/// The nodes that a `depends_on` names. OpenTofu reads at once despite an entry with an instance key, and a
/// plan has to show the same.
fn named_by(outline: &Outline, node: NodeId, entries: &[DependsOn]) -> Vec<NodeId> {
    let mut reader = Reader::new(outline, &outline.config[outline[node].module], None);
    for entry in entries {
        let has_key = entry
            .expr
            .as_traversal()
            .is_ok_and(|traversal| traversal.steps.iter().any(|step| step.key().is_some()));
        if !has_key {
            reader.depends_on(std::slice::from_ref(entry));
        }
    }
    reader.reads.iter().map(|read| read.node).collect()
}
