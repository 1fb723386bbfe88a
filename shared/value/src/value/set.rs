//! The order and distinctness of a set's elements. Users see this order in `for`, `tolist` and state files.

use std::fmt::Write;

use arcstr::ArcStr;

use crate::text::go_quote;
use crate::{Kind, Notation, Number, Value};

/// Primitives sort by value and everything else by a textual form; unknowns and then nulls come last.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum SortKey {
    Bool(bool),
    Number(Number),
    Text(ArcStr),
    Unknown,
    Null,
}

impl SortKey {
    fn of(value: &Value) -> Self {
        match value.kind() {
            Kind::Null(_) => Self::Null,
            Kind::Unknown(_) => Self::Unknown,
            Kind::Bool(value) => Self::Bool(*value),
            Kind::Number(number) => Self::Number(number.clone()),
            Kind::String(text) => Self::Text(text.clone()),
            _ => {
                let mut text = String::new();
                write_key(&mut text, value);
                Self::Text(text.into())
            }
        }
    }
}

fn write_key(out: &mut String, value: &Value) {
    let (open, close) = match value.kind() {
        Kind::Null(_) => return out.push('~'),
        Kind::Unknown(_) => return out.push('?'),
        Kind::Bool(value) => return out.push(if *value { 'T' } else { 'F' }),
        Kind::Number(number) => return out.push_str(&number.format(Notation::Compact, Some(10))),
        Kind::String(text) => return out.push_str(&go_quote(text)),
        Kind::List(_) | Kind::Set(_) => ('[', ']'),
        Kind::Map(_) => ('{', '}'),
        Kind::Tuple(_) | Kind::Object(_) => ('<', '>'),
    };
    out.push(open);
    for (step, child) in value.children() {
        if let crate::PathStep::Key(key) = step {
            _ = write!(out, "{}:", go_quote(&key));
        }
        write_key(out, child);
        out.push(';');
    }
    out.push(close);
}

/// Sorts the elements and drops repeats. Two that are not wholly known may yet differ, so both stay.
pub(super) fn arrange(elements: impl Iterator<Item = Value>) -> Vec<Value> {
    let mut seen = foldhash::HashSet::default();
    let mut elements: Vec<_> =
        elements.filter(|element| !element.is_wholly_known() || seen.insert(element.clone())).collect();
    elements.sort_by_cached_key(SortKey::of);
    elements
}
