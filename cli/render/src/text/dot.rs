//! A plan's execution graph in Graphviz's language.

use std::fmt::Write;

use nigari_graph::Plan;

/// Arrows point from an operation to those that wait for it.
pub fn dot(plan: &Plan) -> String {
    let mut text = "digraph {\n  rankdir = LR\n  node [shape = box]\n".to_owned();
    for (id, operation) in plan.graph.ids().zip(plan.graph.operations()) {
        let label = dot_string(&plan.describe(*operation));
        let look = match operation {
            _ if operation.only_orders() => ", shape = point",
            _ if operation.changes_the_world() => ", style = bold",
            _ => "",
        };
        let _ = writeln!(text, "  {} [label = {label}{look}]", id.0);
    }
    for id in plan.graph.ids() {
        for next in plan.graph.successors(id) {
            let _ = writeln!(text, "  {} -> {}", id.0, next.0);
        }
    }
    text + "}\n"
}

/// Text in quotes.
pub fn dot_string(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}
