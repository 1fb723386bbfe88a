//! Which attributes of a block any expression can see, and in which two forms of an object differ.

use foldhash::{HashMap, HashSet};
use nigari_lang::{Step, StepKind};
use nigari_value::{ArcStr, Kind as ValueKind, Value};

use super::value_reads;
use crate::outline::{NodeId, Outline, Read};

pub(crate) struct ReadAttributes {
    named: HashMap<NodeId, HashSet<ArcStr>>,
    /// The blocks of which something takes a whole object.
    whole: HashSet<NodeId>,
}

impl ReadAttributes {
    pub fn of(outline: &Outline) -> Self {
        let mut all = Self { named: HashMap::default(), whole: HashSet::default() };
        for id in outline.ids() {
            let node = &outline[id];
            for read in value_reads(node).chain(&node.argument_reads).chain(&node.sibling_reads) {
                match attribute(read).filter(|_| outline[read.node].block().is_some()) {
                    Some(name) => all.named.entry(read.node).or_default().insert(name.clone()),
                    None => all.whole.insert(read.node),
                };
            }
            if let Some(block) = node.block() {
                // Neither `self` nor what an `import` block refers to is among the reads.
                all.whole.extend((!block.config.postconditions.is_empty()).then_some(id));
                all.whole.extend(
                    node.waits.iter().filter(|&&first| node.reads.iter().all(|read| read.node != first)),
                );
            }
        }
        all
    }

    pub fn has(&self, node: NodeId, name: &str) -> bool {
        self.whole.contains(&node) || self.named.get(&node).is_some_and(|names| names.contains(name))
    }
}

/// The `x` of `a.b.x`, `a.b[key].x` and `a.b[*].x`.
fn attribute(read: &Read) -> Option<&ArcStr> {
    match read.traversal.as_ref()?.steps.get(1..)? {
        [Step { kind: StepKind::Splat(each), .. }, ..] => each.first()?.name(),
        [Step { kind: StepKind::Index(_), .. }, next, ..] | [next, ..] => next.name(),
        [] => None,
    }
}

/// The attributes that differ in more than a null for something empty, each with its place in the schema.
pub(crate) fn differing(before: &Value, after: &Value) -> Vec<(usize, ArcStr)> {
    let attributes = before.as_entries().unwrap_or_default().iter().enumerate();
    attributes
        .filter(|(_, (name, was))| !after.get_attr(name).is_some_and(|now| is_alike(was, now)))
        .map(|(place, (name, _))| (place, name.clone()))
        .collect()
}

/// Null, or a text or a collection with nothing in it. Providers fill in the one for the other at their first read.
pub(crate) fn is_blank(value: &Value) -> bool {
    match value.kind() {
        ValueKind::Null(_) => true,
        ValueKind::String(text) => text.is_empty(),
        ValueKind::List(items) | ValueKind::Set(items) => items.is_empty(),
        ValueKind::Map(entries) => entries.is_empty(),
        _ => false,
    }
}

fn is_alike(one: &Value, other: &Value) -> bool {
    let covers = |some: &[Value], others: &[Value]| {
        some.iter().all(|item| others.iter().any(|other| is_alike(item, other)))
    };
    match (one.kind(), other.kind()) {
        (one, other) if one == other => true,
        (ValueKind::Set(a), ValueKind::Set(b)) => a.len() == b.len() && covers(a, b) && covers(b, a),
        (ValueKind::List(a), ValueKind::List(b)) | (ValueKind::Tuple(a), ValueKind::Tuple(b)) => {
            a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| is_alike(a, b))
        }
        (ValueKind::Map(a), ValueKind::Map(b)) | (ValueKind::Object(a), ValueKind::Object(b)) => {
            a.keys().eq(b.keys()) && a.iter().zip(b.iter()).all(|((_, a), (_, b))| is_alike(a, b))
        }
        _ => is_blank(one) && is_blank(other),
    }
}

#[cfg(test)]
mod tests {
    use nigari_value::{Type, json};

    use super::*;

    #[test]
    fn only_a_null_for_something_empty_is_no_difference() {
        let rule = Type::object([("note", Type::String), ("port", Type::Number)]);
        let ty = Type::object([
            ("name", Type::String),
            ("rules", Type::set(rule)),
            ("tags", Type::map(Type::String)),
        ]);
        let names = |after: &str| {
            let before = json::decode(r#"{"name": "a", "rules": [{"port": 1}]}"#, &ty).unwrap();
            Vec::from_iter(
                differing(&before, &json::decode(after, &ty).unwrap()).into_iter().map(|(_, name)| name),
            )
        };
        assert!(names(r#"{"name": "a", "rules": [{"port": 1, "note": ""}], "tags": {}}"#).is_empty());
        assert_eq!(
            names(r#"{"name": "", "rules": [{"port": 0}], "tags": {"a": ""}}"#),
            ["name", "rules", "tags"]
        );
    }
}
