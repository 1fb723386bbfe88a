//! References in Graphviz's language, with the node names that programs which read OpenTofu's graphs know.

use nigari_planner::{References, Referent, Wait};
use nigari_render::text::dot_string;

pub fn dot(references: &References) -> String {
    let name = |position: usize| {
        let (referent, address) = &references.nodes[position];
        let suffix = match referent {
            Referent::Provider | Referent::RootVariable => "",
            Referent::Delete => " (destroy)",
            Referent::Module => " (close)",
            Referent::Resource | Referent::Call | Referent::Value => " (expand)",
        };
        dot_string(&format!("[root] {address}{suffix}"))
    };
    let nodes = references.nodes.iter().enumerate().filter_map(|(position, (referent, address))| {
        let shape = match referent {
            Referent::Resource | Referent::Delete => "box",
            Referent::Provider => "diamond",
            Referent::RootVariable => "note",
            Referent::Call | Referent::Module | Referent::Value => return None,
        };
        Some(format!("\t\t{} [label = {}, shape = \"{shape}\"]\n", name(position), dot_string(address)))
    });
    let arrows = references.waits.iter().map(|&Wait { later, earlier, in_cycle }| {
        let look = if in_cycle { " [color = \"red\", penwidth = \"2.0\"]" } else { "" };
        format!("\t\t{} -> {}{look}\n", name(later), name(earlier))
    });
    let [nodes, arrows] = [Vec::from_iter(nodes), Vec::from_iter(arrows)].map(|mut lines| {
        lines.sort();
        lines.concat()
    });
    format!(
        "digraph {{\n\tcompound = \"true\"\n\tnewrank = \"true\"\n\tsubgraph \"root\" {{\n{nodes}{arrows}\t}}\n}}\n"
    )
}
