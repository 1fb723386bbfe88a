//! Which blocks and named values wait for which, as far as can be told without planning.

use foldhash::HashMap;
use nigari_graph::PlanMode;
use nigari_state::State;
use nigari_value::Diagnostics;
use nigari_value::addr::{ConfigResource, Mode};
use petgraph::algo::tarjan_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::outline::{Kind, Outline};
use crate::providers::Providers;
use crate::{Host, Inputs, SchemaScope};

#[derive(Default)]
pub struct References {
    /// Each with its address.
    pub nodes: Vec<(Referent, String)>,
    pub waits: Vec<Wait>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Referent {
    Resource,
    /// The delete of a resource instance.
    Delete,
    Provider,
    RootVariable,
    /// A module call, which all in the module waits for.
    Call,
    /// A module as a whole.
    Module,
    Value,
}

/// One node waits for another. Both are positions in [`References::nodes`].
pub struct Wait {
    pub later: usize,
    pub earlier: usize,
    pub in_cycle: bool,
}

/// A cycle is an error, and still gives the references.
pub fn references(
    inputs: &Inputs,
    state: &State,
    mode: PlanMode,
    host: &Host,
) -> (Option<References>, Diagnostics) {
    let providers = Providers::new(inputs, state.resources().map(|(_, resource)| &resource.provider));
    let (schemas, mut found) = providers.load_schemas(inputs, state, SchemaScope::InUse, host);
    if found.has_errors() {
        return (None, found);
    }
    let Some(outline) = Outline::unsorted(&inputs.config, &schemas, &providers, state, &mut found) else {
        return (None, found);
    };
    found.take(outline.sort());
    let graph = if mode == PlanMode::Destroy { of_deletes(state) } else { of_outline(&outline) };
    (Some(simplified(graph)), found)
}

type Graph = DiGraph<(Referent, String), ()>;

fn of_outline(outline: &Outline) -> Graph {
    let mut graph = Graph::new();
    for id in outline.ids() {
        let referent = match &outline[id].kind {
            Kind::Resource(_) | Kind::Orphan(_) => Referent::Resource,
            Kind::Provider(..) => Referent::Provider,
            Kind::Variable(_) if outline.call_of(outline[id].module).is_none() => Referent::RootVariable,
            Kind::Call(_) => Referent::Call,
            Kind::Complete(_) => Referent::Module,
            _ => Referent::Value,
        };
        let named = if referent == Referent::Module { id.expansion() } else { id };
        graph.add_node((referent, outline.name(named)));
    }
    for id in outline.ids() {
        for first in &outline[id].waits {
            graph.add_edge(NodeIndex::new(id.index()), NodeIndex::new(first.index()), ());
        }
    }
    graph
}

/// An object is deleted after those that depend on it.
fn of_deletes(state: &State) -> Graph {
    let mut graph = Graph::new();
    let (mut providers, mut instances) = (HashMap::default(), HashMap::<ConfigResource, Vec<_>>::default());
    let mut dependencies = Vec::new();
    for (addr, instance) in state.instances().filter(|(addr, _)| addr.resource.mode == Mode::Managed) {
        let node = graph.add_node((Referent::Delete, addr.to_string()));
        let provider = *providers
            .entry(&instance.provider.config)
            .or_insert_with_key(|config| graph.add_node((Referent::Provider, config.to_string())));
        graph.add_edge(node, provider, ());
        let stored = instance.objects().flat_map(|(_, object)| object.dependencies.iter());
        dependencies.extend(stored.map(|dependency| (dependency, node)));
        instances.entry(addr.config()).or_default().push(node);
    }
    dependencies.sort();
    dependencies.dedup();
    for (dependency, dependent) in dependencies {
        for &node in instances.get(dependency).into_iter().flatten() {
            graph.add_edge(node, dependent, ());
        }
    }
    graph
}

/// Leaves out each wait that others imply, and marks those in cycles.
fn simplified(graph: Graph) -> References {
    let components = tarjan_scc(&graph);
    // The components come sorted: what is waited for is first.
    let mut component = vec![0; graph.node_count()];
    for (position, members) in components.iter().enumerate() {
        members.iter().for_each(|member| component[member.index()] = position);
    }
    let has_cycle = components.len() < graph.node_count();
    let mut reached_from = vec![None; graph.node_count()];
    let mut waits = Vec::new();
    for later in graph.node_indices() {
        let mut direct: Vec<_> = graph.neighbors(later).collect();
        direct.sort_by_key(|node| std::cmp::Reverse(component[node.index()]));
        let earliest = direct.last().map_or(0, |node| component[node.index()]);
        for earlier in direct {
            if reached_from[earlier.index()] == Some(later) {
                continue;
            }
            let in_cycle = component[later.index()] == component[earlier.index()];
            waits.push(Wait { later: later.index(), earlier: earlier.index(), in_cycle });
            let mut stack = Vec::from_iter((!has_cycle).then_some(earlier));
            while let Some(node) = stack.pop() {
                if component[node.index()] >= earliest
                    && reached_from[node.index()].replace(later) != Some(later)
                {
                    stack.extend(graph.neighbors(node));
                }
            }
        }
    }
    References { nodes: graph.into_nodes_edges().0.into_iter().map(|node| node.weight).collect(), waits }
}
