//! Finds the resource attributes that a plan's changes are made from. Drift in any other is not worth showing.
//!
//! Only the flow of values counts: not `depends_on`, conditions or provisioners.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use nigari_config::ModuleId;
use nigari_graph::{Action, Change, OutputChange};
use nigari_lang::{BodySchema, Reference, Step, StepKind, Traversal};
use nigari_value::addr::{InstanceAddr, InstanceKey, Mode};
use nigari_value::{ArcStr, Diagnostics, Path, PathStep};

use crate::eval::{Evaluator, Frame, FrameId};
use crate::outline::{Block, Kind, NodeId, Read};

pub(crate) fn attributes(
    eval: &Evaluator,
    changes: &[Arc<Change>],
    outputs: &[OutputChange],
) -> Vec<(InstanceAddr, Path)> {
    let outline = eval.outline();
    let mut changed: Vec<_> =
        changes.iter().filter(|change| change.action != Action::NoOp).map(|change| &change.addr).collect();
    changed.dedup_by(|one, other| one.resource == other.resource && one.module == other.module);
    let blocks = changed.into_iter().filter_map(|addr| eval.site(addr)).map(|(frame, node)| (frame.id, node));
    let outputs = outputs.iter().filter(|output| output.action != Action::NoOp);
    let outputs =
        outputs.filter_map(|output| Some((eval.root().id, outline.output(ModuleId::ROOT, &output.name)?)));

    let queue = blocks.chain(outputs).map(|(frame, node)| (frame, Source { node, argument: None })).collect();
    let mut search = Search { eval, queue, found: Vec::new() };
    let (mut seen, mut known) = (HashSet::default(), HashMap::<Source, Rc<[Read]>>::default());
    while let Some((frame, source)) = search.queue.pop() {
        if seen.insert((frame, source.clone())) {
            let frame = eval.frame(frame);
            if let Some(parent) = frame.parent.map(|parent| eval.frame(parent)) {
                outline[source.node].argument_reads.iter().for_each(|read| search.follow(&parent, read));
            }
            let reads = known.entry(source).or_insert_with_key(|source| source.reads(eval).into());
            reads.iter().for_each(|read| search.follow(&frame, read));
        }
    }
    let mut distinct = HashSet::default();
    search.found.retain(|attribute| distinct.insert(attribute.clone()));
    search.found.sort_by(|one, other| one.0.cmp(&other.0));
    search.found
}

/// A named value, a resource block, or one argument or type of nested block in it.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Source {
    node: NodeId,
    argument: Option<ArcStr>,
}

impl Source {
    /// Those of the node's reads that its value is made from.
    fn reads(&self, eval: &Evaluator) -> Vec<Read> {
        let node = &eval.outline()[self.node];
        let references = match &node.kind {
            Kind::Local(_) => return node.reads.clone(),
            Kind::Output(output) => nigari_lang::references(&output.expr),
            Kind::Resource(block) => self.references_in(block),
            _ => Vec::new(),
        };
        let spans: HashSet<_> = references.iter().map(|reference| &reference.traversal.span).collect();
        let is_among = |traversal: &Traversal| spans.contains(&traversal.span);
        node.reads.iter().filter(|read| read.traversal.as_ref().is_some_and(is_among)).cloned().collect()
    }

    fn references_in(&self, block: &Block) -> Vec<Reference> {
        let body = &block.config.body;
        let mut references = nigari_lang::body_references(body, &block.schema.block);
        if let Some(name) = &self.argument {
            let blocks = [(name.as_str(), &[][..]), ("dynamic", &["type"])];
            let blocks =
                if block.schema.block.blocks.contains_key(name) { &blocks[..] } else { &blocks[..1] };
            let wanted = BodySchema { required: &[], optional: &[name.as_str()], blocks };
            let rest = body.partial_content(&wanted, &mut Diagnostics::new()).1;
            let elsewhere = nigari_lang::body_references(&rest, &block.schema.block);
            let elsewhere: HashSet<_> = elsewhere.into_iter().map(|other| other.traversal.span).collect();
            references.retain(|reference| !elsewhere.contains(&reference.traversal.span));
        }
        if references.iter().any(|reference| matches!(&*reference.traversal.root, "each" | "count")) {
            references.extend(block.config.repetition.expr().into_iter().flat_map(nigari_lang::references));
        }
        references
    }
}

struct Search<'e, 'a> {
    eval: &'e Evaluator<'a>,
    queue: Vec<(FrameId, Source)>,
    found: Vec<(InstanceAddr, Path)>,
}

impl Search<'_, '_> {
    fn follow(&mut self, frame: &Frame, read: &Read) {
        let outline = self.eval.outline();
        let Some(traversal) = &read.traversal else { return };
        let names = outline[read.node]
            .resource()
            .map_or(1, |addr| if addr.resource.mode == Mode::Managed { 1 } else { 2 });
        let mut steps = traversal.steps.iter().skip(names).peekable();
        let key = steps.next_if(|step| step.literal_key().is_some());
        let key =
            key.and_then(|step| InstanceKey::from_value(step.literal_key()?)).unwrap_or(InstanceKey::None);
        let child = |module| frame.child(outline.call_of(module)?, &key);
        let whole = |node| Source { node, argument: None };
        match &outline[read.node].kind {
            Kind::Variable(_) | Kind::Local(_) => self.queue.push((frame.id, whole(read.node))),
            Kind::Output(_) => {
                self.queue.extend(child(outline[read.node].module).map(|child| (child, whole(read.node))));
            }
            Kind::Complete(callee) => {
                let Some(child) = child(callee.module) else { return };
                let outputs =
                    outline.nodes_of(callee.module).filter(|&id| matches!(outline[id].kind, Kind::Output(_)));
                self.queue.extend(outputs.map(|id| (child, whole(id))));
            }
            Kind::Resource(block) => {
                let path: Path = steps.map_while(literal_step).collect();
                let argument = path.first().and_then(PathStep::name).cloned();
                self.queue.push((frame.id, Source { node: read.node, argument }));
                let resource = block.addr.resource.clone();
                self.found.push((InstanceAddr { module: frame.addr.clone(), resource, key }, path));
            }
            _ => {}
        }
    }
}

fn literal_step(step: &Step) -> Option<PathStep> {
    if let StepKind::Attribute(name) = &step.kind {
        return Some(PathStep::Attr(name.clone()));
    }
    match InstanceKey::from_value(step.literal_key()?)? {
        InstanceKey::Int(index) => index.try_into().ok().map(PathStep::Index),
        InstanceKey::Str(key) => Some(PathStep::Key(key)),
        InstanceKey::None => None,
    }
}
