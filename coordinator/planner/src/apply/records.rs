//! Which of the objects that an apply writes are recorded as `create_before_destroy`.
//!
//! A plan spreads the setting to whole blocks. What OpenTofu then stores is narrower: it spreads only from
//! instances that the apply works on, and only to those that they wait for. The next plan widens it again, so
//! this matters only to an object whose block is removed before then.

use foldhash::{HashMap, HashSet};
use nigari_graph::{Action, Plan};
use nigari_value::addr::{InstanceAddr, InstanceKey, ModuleInstance};

use crate::eval::Evaluator;
use crate::outline::{Kind, NodeId, Outline, Read};
use crate::usage::{self, Usage};

/// Instances of a block: in one module instance or in all, and with one key or with any.
type Range<'p> = (NodeId, Option<&'p ModuleInstance>, Option<&'p InstanceKey>);

struct Spread<'p> {
    outline: &'p Outline<'p>,
    usage: &'p Usage,
    /// By node: whether the setting passes on to all that it reads, in every module instance.
    passes: Vec<bool>,
    imposed: HashSet<Range<'p>>,
}

pub(super) fn creating_first(eval: &Evaluator, plan: &Plan, usage: &Usage) -> HashSet<InstanceAddr> {
    let outline = eval.outline();
    let asks = |id: NodeId| outline[id].block().is_some_and(|block| block.creates_before_destroy());
    let mut found = HashSet::default();
    if !outline.ids().any(asks) {
        return found;
    }
    let mut work: HashMap<_, Vec<_>> = HashMap::default();
    usage::work(eval, plan)
        .for_each(|(node, addr, action)| work.entry(node).or_default().push((addr, action)));
    let mut spread =
        Spread { outline, usage, passes: vec![false; outline.len()], imposed: HashSet::default() };
    for &node in outline.order.iter().rev() {
        let mut last_module = None;
        for &(addr, action) in work.get(&node).into_iter().flatten() {
            if asks(node) || action == Some(Action::CreateThenDelete) || spread.reaches(node, addr) {
                found.insert(addr.clone());
                if last_module.replace(&addr.module) != Some(&addr.module) {
                    spread.pass_on(node, Some(&addr.module));
                }
            }
        }
        if spread.passes[node.index()] {
            spread.pass_on(node, None);
        }
    }
    found
}

impl<'p> Spread<'p> {
    fn reaches(&self, node: NodeId, addr: &'p InstanceAddr) -> bool {
        let (module, key) = (Some(&addr.module), Some(&addr.key));
        [(None, None), (module, None), (None, key), (module, key)]
            .into_iter()
            .any(|(module, key)| self.imposed.contains(&(node, module, key)))
    }

    /// From an instance of `node` in one module instance, or from the node as a whole.
    fn pass_on(&mut self, node: NodeId, module: Option<&'p ModuleInstance>) {
        let outline = self.outline;
        let reads = outline[node].reads.iter().chain(&outline[node].argument_reads);
        reads.for_each(|read| self.follow(read, module));
        let mut around = Vec::from_iter(outline.call_of(outline[node].module));
        if let Kind::Complete(callee) = outline[node].kind {
            around.extend(outline.nodes_of(callee.module).chain([node.expansion()]));
        }
        for other in around {
            self.passes[other.index()] = true;
            self.imposed.insert((other, None, None));
        }
    }

    fn follow(&mut self, read: &'p Read, module: Option<&'p ModuleInstance>) {
        let key = self.usage.pick(read);
        self.passes[read.node.index()] |= key.is_none();
        self.imposed.insert((read.node, module, key));
    }
}
