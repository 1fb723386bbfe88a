//! Finds the managed objects that an instance reads directly: by way of variables, locals and outputs, but of no other
//! resource or data source.

use std::rc::Rc;

use foldhash::HashSet;
use nigari_value::addr::{InstanceKey, Mode};

use super::value_reads;
use crate::eval::{Each, Evaluator, Frame, FrameId, Place};
use crate::outline::{Key, Kind, NodeId, Read};

/// The instance of a block or a module call whose `each` and `count` an expression sees.
type Owner<'k> = (NodeId, &'k InstanceKey);

/// It follows nothing twice, so all the searches of a walk together take linear time.
#[derive(Default)]
pub(crate) struct InputSearch {
    seen: HashSet<(FrameId, NodeId, Option<InstanceKey>)>,
    named: Vec<(Rc<Frame>, NodeId)>,
    found: Vec<(Rc<Frame>, NodeId, InstanceKey)>,
}

impl InputSearch {
    pub fn inputs_of(
        &mut self,
        eval: &Evaluator,
        frame: &Rc<Frame>,
        owner: Owner,
    ) -> Vec<(Rc<Frame>, NodeId, InstanceKey)> {
        let outline = eval.outline();
        value_reads(&outline[owner.0]).for_each(|read| self.follow(eval, frame, read, Some(owner)));
        while let Some((frame, node)) = self.named.pop() {
            match outline[node].kind {
                Kind::Variable(variable) => drop(self.follow_argument(eval, &frame, node, &variable.name)),
                _ => value_reads(&outline[node]).for_each(|read| self.follow(eval, &frame, read, None)),
            }
        }
        std::mem::take(&mut self.found)
    }

    /// `None` if the variable has no argument.
    fn follow_argument(
        &mut self,
        eval: &Evaluator,
        frame: &Frame,
        variable: NodeId,
        name: &str,
    ) -> Option<()> {
        let outline = eval.outline();
        let (parent, call) = (eval.frame(frame.parent?), outline.call_of(frame.module)?);
        let references = nigari_lang::references(&outline[call].callee()?.call.arguments.get(name)?.expr);
        let reads_each = references.iter().any(|reference| reference.traversal.root == "each");
        let reads =
            outline[variable].argument_reads.iter().chain(value_reads(&outline[call]).filter(|_| reads_each));
        reads.for_each(|read| self.follow(eval, &parent, read, Some((call, frame.key()))));
        Some(())
    }

    fn follow(&mut self, eval: &Evaluator, frame: &Rc<Frame>, read: &Read, owner: Option<Owner>) {
        let outline = eval.outline();
        match &outline[read.node].kind {
            Kind::Variable(_) | Kind::Local(_) => self.visit(frame.clone(), read.node),
            Kind::Resource(block) if block.addr.resource.mode == Mode::Managed => {
                let key = picked(eval, frame, read.node, read, owner).filter(|key| frame.has(read.node, key));
                if self.seen.insert((frame.id, read.node, key.clone())) {
                    let keys = key.map_or_else(|| frame.keys(read.node), |key| vec![key]);
                    self.found.extend(keys.into_iter().map(|key| (frame.clone(), read.node, key)));
                }
            }
            Kind::Output(_) | Kind::Complete(_) => drop(self.follow_outputs(eval, frame, read, owner)),
            _ => {}
        }
    }

    fn follow_outputs(
        &mut self,
        eval: &Evaluator,
        frame: &Frame,
        read: &Read,
        owner: Option<Owner>,
    ) -> Option<()> {
        let outline = eval.outline();
        let module = outline[read.node].callee().map_or(outline[read.node].module, |callee| callee.module);
        let call = outline.call_of(module)?;
        let name = read.traversal.as_ref()?.steps.get(1 + usize::from(outline[call].is_keyed()));
        let named = name.and_then(|step| outline.output(module, step.name()?));
        let key = picked(eval, frame, call, read, owner).filter(|key| frame.child(call, key).is_some());
        if !self.seen.insert((frame.id, named.unwrap_or(call), key.clone())) {
            return None;
        }
        let children =
            key.map_or_else(|| frame.children(call), |key| Vec::from_iter(frame.child(call, &key)));
        let outputs = outline.nodes_of(module).filter(|&id| matches!(outline[id].kind, Kind::Output(_)));
        for output in outputs.filter(|&id| named.is_none_or(|named| named == id)) {
            children.iter().for_each(|&child| self.visit(eval.frame(child), output));
        }
        Some(())
    }

    fn visit(&mut self, frame: Rc<Frame>, node: NodeId) {
        if self.seen.insert((frame.id, node, None)) {
            self.named.push((frame, node));
        }
    }
}

/// The one instance of a block or a call that a reference names, if it does. A key that a `for` binds has no value here.
fn picked(
    eval: &Evaluator,
    frame: &Frame,
    node: NodeId,
    read: &Read,
    owner: Option<Owner>,
) -> Option<InstanceKey> {
    if let Key::Own = read.key {
        return Some(owner?.1.clone());
    }
    let index = read.traversal.as_ref()?.steps.get(1)?.key()?;
    let place =
        Place::new(eval, frame, owner.map_or(Each::None, |(node, key)| Each::Instance(node, key.clone())));
    place.key_for(node, &eval.quietly(|| nigari_lang::evaluate(index, &place)).ok()?)
}
