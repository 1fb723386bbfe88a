//! What a plan needs in order to read only some objects, and to tell which of their differences matter.

mod attributes;
mod inputs;
mod replay;

use nigari_config::DependsOn;

pub(crate) use self::attributes::{ReadAttributes, differing, is_blank};
pub(crate) use self::inputs::InputSearch;
pub(crate) use self::replay::Replay;
use crate::outline::{Kind, Node, Read};

/// A node's reads without those of `depends_on`, through which no value comes.
fn value_reads<'n>(node: &'n Node) -> impl Iterator<Item = &'n Read> {
    let entries: &[DependsOn] = match &node.kind {
        Kind::Resource(block) => &block.config.depends_on,
        Kind::Output(output) => &output.depends_on,
        Kind::Call(callee) => &callee.call.depends_on,
        _ => &[],
    };
    node.reads.iter().filter(move |read| {
        let span = read.traversal.as_ref().map(|traversal| &traversal.span);
        !entries.iter().any(|entry| Some(&entry.expr.span) == span)
    })
}
