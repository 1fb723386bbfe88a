//! Decides where an operation may wait for less than it would under OpenTofu.
//!
//! A reference such as `a[each.key]` narrows to that one instance, and a module instance waits only for its own
//! values. Neither may change a result on disk, where instances meet without any reference: so by default
//! everything waits for a provisioner, or for a provider that writes files, just as it does under OpenTofu.

use nigari_graph::Dependencies;

use crate::Inputs;
use crate::outline::{Key, NodeId, Outline, Read};
use crate::usage::Usage;

pub(super) struct Narrowing {
    /// By node: whether it is one step for all the instances of its module.
    is_wide: Vec<bool>,
    /// By node: whether it is a block that may write to the disk.
    writes: Vec<bool>,
}

impl Narrowing {
    pub fn new(inputs: &Inputs, outline: &Outline, usage: &Usage, mode: Dependencies) -> Self {
        let writes = outline.marked(|id| {
            mode == Dependencies::Auto
                && outline[id].block().is_some_and(|block| {
                    !block.config.provisioners.is_empty()
                        || inputs.traits(&block.config.provider.config.source).writes_files
                })
        });
        let writes_in_many = outline
            .marked(|id| writes[id.index()] && usage.works_on(id) && is_in_repeated_module(outline, id));
        let mut is_wide = outline.marked(|id| {
            mode == Dependencies::Block || outline[id].waits.iter().any(|first| writes_in_many[first.index()])
        });
        outline.spread_to_dependents(&mut is_wide);
        Self { is_wide, writes }
    }

    pub fn is_wide(&self, node: NodeId) -> bool {
        self.is_wide[node.index()]
    }

    /// Whether each instance of the reader waits only for the instance that its own key leads to.
    pub fn narrows(&self, read: &Read) -> bool {
        matches!(read.key, Key::Own | Key::Computed(_))
            && !self.is_wide(read.node)
            && !self.writes[read.node.index()]
    }
}

fn is_in_repeated_module(outline: &Outline, node: NodeId) -> bool {
    let call_above = |&id: &NodeId| outline.call_of(outline[id].module);
    std::iter::successors(call_above(&node), call_above).any(|call| outline[call].is_keyed())
}
