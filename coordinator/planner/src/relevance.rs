//! Finds the resource attributes that a plan's changes are made from. Drift in any other is not worth showing.

use std::sync::Arc;

use foldhash::HashSet;
use nigari_config::ModuleId;
use nigari_graph::{Action, Change, OutputChange};
use nigari_lang::{Step, StepKind};
use nigari_value::addr::{InstanceAddr, InstanceKey, Mode};
use nigari_value::{Path, PathStep};

use crate::eval::{Evaluator, Frame, FrameId};
use crate::outline::{Kind, NodeId, Read};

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

    let mut search = Search { eval, queue: blocks.chain(outputs).collect(), found: Vec::new() };
    let mut seen = HashSet::default();
    while let Some((frame, node)) = search.queue.pop() {
        if seen.insert((frame, node)) {
            let frame = eval.frame(frame);
            outline[node].reads.iter().for_each(|read| search.follow(&frame, read));
            if let Some(parent) = frame.parent.map(|parent| eval.frame(parent)) {
                outline[node].argument_reads.iter().for_each(|read| search.follow(&parent, read));
            }
        }
    }
    let mut distinct = HashSet::default();
    search.found.retain(|attribute| distinct.insert(attribute.clone()));
    search.found.sort_by(|one, other| one.0.cmp(&other.0));
    search.found
}

struct Search<'e, 'a> {
    eval: &'e Evaluator<'a>,
    queue: Vec<(FrameId, NodeId)>,
    found: Vec<(InstanceAddr, Path)>,
}

impl Search<'_, '_> {
    fn follow(&mut self, frame: &Frame, read: &Read) {
        let outline = self.eval.outline();
        let children = |module| outline.call_of(module).map(|call| frame.children(call)).unwrap_or_default();
        match (&outline[read.node].kind, &read.traversal) {
            (Kind::Variable(_) | Kind::Local(_), _) => self.queue.push((frame.id, read.node)),
            (Kind::Output(_), _) => self
                .queue
                .extend(children(outline[read.node].module).into_iter().map(|child| (child, read.node))),
            (Kind::Complete(callee), _) => {
                let outputs = || {
                    outline.nodes_of(callee.module).filter(|&id| matches!(outline[id].kind, Kind::Output(_)))
                };
                self.queue.extend(
                    children(callee.module)
                        .into_iter()
                        .flat_map(|child| outputs().map(move |id| (child, id))),
                );
            }
            (Kind::Resource(block), Some(traversal)) => {
                let resource = block.addr.resource.clone();
                let mut steps = traversal
                    .steps
                    .iter()
                    .skip(if resource.mode == Mode::Managed { 1 } else { 2 })
                    .peekable();
                let key = steps
                    .next_if(|step| step.literal_key().is_some())
                    .and_then(|step| InstanceKey::from_value(step.literal_key()?));
                let addr = InstanceAddr {
                    module: frame.addr.clone(),
                    resource,
                    key: key.unwrap_or(InstanceKey::None),
                };
                self.found.push((addr, steps.map_while(literal_step).collect()));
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
