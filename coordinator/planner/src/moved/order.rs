//! The order in which moves are made, so that chains and moves within moved modules work out.

use nigari_value::{Diagnostic, Diagnostics};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use super::pattern::{Pattern, PatternTree};
use super::statement::Statement;

#[derive(Clone, Copy, PartialEq)]
enum End {
    From,
    To,
}

fn ends(statement: &Statement) -> [(End, &Pattern); 2] {
    [(End::From, &statement.from), (End::To, &statement.to)]
}

/// The statements with each after those that it builds on, or an error for each cycle.
pub(super) fn sort(statements: &[Statement]) -> Result<Vec<&Statement>, Diagnostics> {
    let graph = dependencies(statements);
    let components = kosaraju_scc(&graph);
    let cycles: Diagnostics = (components.iter().filter(|component| component.len() > 1))
        .filter_map(|component| cycle(component.iter().map(|node| graph[*node]).collect()))
        .collect();
    if cycles.is_empty() {
        Ok(components.concat().into_iter().map(|node| graph[node]).collect())
    } else {
        Err(cycles)
    }
}

/// An edge leads from a statement to one that must come before it.
fn dependencies(statements: &[Statement]) -> DiGraph<&Statement, ()> {
    let mut graph = DiGraph::new();
    let mut tree: PatternTree<(NodeIndex, End, &Pattern)> = PatternTree::default();
    for statement in statements {
        let node = graph.add_node(statement);
        for (end, pattern) in ends(statement) {
            tree.insert(pattern, (node, end, pattern));
        }
    }
    for node in graph.node_indices() {
        for (end, pattern) in ends(graph[node]) {
            let around = tree.along(pattern).into_iter().flatten().flat_map(|found| &found.values);
            for &(other, other_end, outer) in around.filter(|(other, ..)| *other != node) {
                let same_depth = pattern.len() == outer.len();
                let same_kind = pattern.resource().is_none() || pattern.is_whole() == outer.is_whole();
                if same_depth && same_kind && end == End::From && other_end == End::To {
                    graph.add_edge(node, other, ());
                } else if !same_depth || (outer.is_whole() && !pattern.is_whole()) {
                    // What is inside a block moves before the block leaves, and after it has arrived.
                    let (later, earlier) = if other_end == End::To { (node, other) } else { (other, node) };
                    // A move inside a module fits both ends of that module's change of key: it comes second.
                    let is_outer = graph[later].module.steps().len() < graph[earlier].module.steps().len();
                    if !(is_outer && graph[later].is_module_reindex()) {
                        graph.add_edge(later, earlier, ());
                    }
                }
            }
        }
    }
    graph
}

fn cycle(mut statements: Vec<&Statement>) -> Option<Diagnostic> {
    statements.sort_by_key(|statement| (&statement.span.file, statement.span.start));
    let lines: Vec<_> =
        statements.iter().map(|statement| format!("  - {} to {}", statement.from, statement.to)).collect();
    let detail = format!(
        "These moves lead back to where they start, so their objects have no final address:\n{}",
        lines.join("\n")
    );
    Some(Diagnostic::error("The moved blocks form a cycle", detail).at(&statements.first()?.span))
}
