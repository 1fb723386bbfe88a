//! OpenTofu's order, in which a named value or a module call is one step for all the instances of its module.
//! Only resource instances that read each other directly are kept apart by module instance.

use nigari_config::ModuleId;
use nigari_graph::OpId;
use nigari_value::addr::InstanceKey;

use super::{Question, References};
use crate::outline::{Kind, NodeId, Outline};

/// What a module's completion waits for. A `check` with a data source runs after every change, so it is left out.
pub(super) fn contents<'o>(outline: &'o Outline, module: ModuleId) -> impl Iterator<Item = NodeId> + 'o {
    outline.nodes_of(module).filter(|&id| match outline[id].kind {
        Kind::Check(check) => check.data.is_none(),
        _ => !outline[id].serves_check(),
    })
}

impl References<'_, '_> {
    /// `node` in every instance of its module, without the instances of a block.
    pub(super) fn everywhere(&mut self, node: NodeId) -> Option<OpId> {
        self.passes_order(node).then_some(())?;
        self.ask(Question::Everywhere(node), |this| {
            let (eval, outline) = (this.eval, this.eval.outline());
            let behind = this.behind(node);
            let mut all = Vec::from_iter(behind);
            for frame in eval.frames_of(outline[node].module) {
                all.extend(match outline[node].kind {
                    Kind::Resource(_) if this.values.is_unsettled(&frame, node) => {
                        this.expansion(&frame, node)
                    }
                    Kind::Resource(_) | Kind::Complete(_) => None,
                    _ if this.narrowing.is_wide(node) => {
                        this.values.evaluate(this.graph, &frame, node, behind)
                    }
                    _ => this.whole(&frame, node),
                });
            }
            all
        })
    }

    fn behind(&mut self, node: NodeId) -> Option<OpId> {
        self.ask(Question::Behind(node), |this| {
            let outline = this.eval.outline();
            let mut all = Vec::new();
            for read in outline[node].reads.iter().chain(&outline[node].argument_reads) {
                let key = this.usage.pick(read);
                all.extend(this.instances_everywhere(read.node, key));
                all.extend(key.is_none().then(|| this.everywhere(read.node)).flatten());
            }
            all.extend(outline.call_of(outline[node].module).and_then(|call| this.everywhere(call)));
            if let Kind::Complete(callee) = outline[node].kind {
                for inner in contents(outline, callee.module).chain([node.expansion()]) {
                    all.extend(this.instances_everywhere(inner, None));
                    all.extend(this.everywhere(inner));
                }
            }
            all
        })
    }

    fn instances_everywhere(&mut self, node: NodeId, key: Option<&InstanceKey>) -> Option<OpId> {
        self.usage.works_on(node).then_some(())?;
        self.ask(Question::InstancesEverywhere(node, key.cloned()), |this| {
            let frames = this.eval.frames_of(this.eval.outline()[node].module);
            let each = frames.iter().filter_map(|frame| match key {
                Some(key) => this.picked(frame, node, key),
                None => this.instances(frame, node),
            });
            each.collect()
        })
    }
}
