//! Evaluates the named values and repetitions that are steps of the graph.

use std::rc::Rc;

use foldhash::HashMap;
use nigari_graph::{Plan, ValueId};
use nigari_value::Value;

use super::Applier;
use crate::errors::Attempt;
use crate::eval::{Each, Evaluator, Frame, Place};
use crate::outline::{Kind, NodeId};

/// Finds where each of a plan's value instances is declared, and fixes those that the plan knew. `None` if one is
/// not declared.
pub(super) fn locate(eval: &Evaluator, plan: &Plan) -> Option<Vec<(Rc<Frame>, NodeId)>> {
    let outline = eval.outline();
    let mut modules: HashMap<_, HashMap<_, _>> = HashMap::default();
    let sites = plan.values.iter().map(|value| {
        let frame = eval.frame_at(&value.module)?;
        let names = modules.entry(frame.module).or_insert_with(|| {
            outline.nodes_of(frame.module).map(|id| (outline[id].kind.name(), id)).collect()
        });
        let node = *names.get(&*value.name)?;
        value.planned.iter().for_each(|planned| frame.fix(node, planned.clone()));
        Some((frame, node))
    });
    sites.collect()
}

impl Applier<'_> {
    pub(super) fn evaluate_step(&self, id: ValueId) -> Attempt<()> {
        let (frame, node) = self.expect(self.values.get(id.index()))?;
        self.eval.watching(|| self.evaluate(frame, *node)).0
    }

    pub(super) fn evaluate(&self, frame: &Frame, node: NodeId) -> Attempt<()> {
        let eval = &self.eval;
        match eval.outline()[node].kind {
            Kind::Output(output) if self.shown_output(node).or(frame.value(node)).is_some() => {
                eval.check_output(&Place::new(eval, frame, Each::None), node, output)
            }
            Kind::Variable(_) | Kind::Local(_) | Kind::Output(_) => eval.named(frame, node).map(drop),
            Kind::Check(check) => eval.assert(frame, node, check),
            _ => eval.expand(frame, node).map(drop),
        }
    }

    /// What the plan has for a root output.
    pub(super) fn planned_output(&self, node: NodeId) -> Option<&Value> {
        let node = &self.eval.outline()[node];
        let (Kind::Output(output), true) = (&node.kind, node.is_root_output()) else { return None };
        let index =
            self.plan.outputs.binary_search_by(|planned| planned.name.as_str().cmp(&output.name)).ok()?;
        self.plan.outputs.get(index).map(|planned| &planned.after)
    }

    /// A root output that the plan showed in full stays as it was shown.
    pub(super) fn shown_output(&self, node: NodeId) -> Option<&Value> {
        self.planned_output(node).filter(|value| value.is_wholly_known())
    }
}
