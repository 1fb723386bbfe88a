//! A plan as the previous release shows and saves it.

use std::sync::Arc;

use nigari_graph::{Action, Dependencies, Graph, GraphBuilder, Operation, Plan, Reason};

/// Its values have no operations, so an apply evaluates them when they are read, as for any saved plan of format
/// version 1. The error names a change that cannot be shown as it is.
pub(super) fn of_version_1(plan: &Plan) -> Result<Plan, String> {
    let mut plan = plan.clone();
    for change in &mut plan.changes {
        if change.action == Action::ForgetThenCreate {
            return Err(format!("The plan replaces {} under `destroy = false`", change.addr));
        } else if change.import_identity.is_some() {
            return Err(format!("The plan imports {} by its identity", change.addr));
        } else if matches!(change.reason, Some(Reason::ForgetBecauseOfConfig | Reason::ForgetBecauseOfState))
        {
            Arc::make_mut(change).reason = None;
        }
    }
    if plan.options.dependencies == Dependencies::Auto {
        plan.options.dependencies = Dependencies::Instance;
    }
    plan.graph = without_values(&plan.graph).ok_or("The plan's graph has a cycle")?;
    plan.values.clear();
    Ok(plan)
}

/// A join takes the place of each, so that every order stays.
fn without_values(graph: &Graph) -> Option<Graph> {
    let mut builder = GraphBuilder::default();
    for (id, &operation) in graph.ids().zip(graph.operations()) {
        builder.add(if matches!(operation, Operation::Evaluate(_)) { Operation::Join } else { operation });
        graph.successors(id).iter().for_each(|&then| builder.order(id, then));
    }
    builder.finish().ok()
}
