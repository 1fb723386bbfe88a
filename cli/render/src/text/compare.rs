//! Works out the difference between two values, guided by their schema.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use nigari_value::schema::{Block, NestedBlock};
use nigari_value::{ArcStr, Kind, Marks, PathStep, Value};
use similar::{Algorithm, DiffTag};

use super::Secrets;
use super::difference::{Delta, Keys, Nested, Node, Order, Secrecy, Shape};
use crate::guide::{Guide, is_secret};

/// A value before and after. `None` is a side on which it does not exist.
#[derive(Clone, Copy)]
pub(super) struct Pair<'a>(pub Option<&'a Value>, pub Option<&'a Value>);

impl<'a> Pair<'a> {
    /// Where a null stands for nothing.
    pub fn of(before: &'a Value, after: &'a Value) -> Self {
        Self(Some(before), Some(after)).without(Value::is_null)
    }

    fn without(self, absent: impl Fn(&Value) -> bool) -> Self {
        Self(self.0.filter(|value| !absent(value)), self.1.filter(|value| !absent(value)))
    }

    fn entry(self, name: &str) -> Self {
        Self(self.0.and_then(|value| value.get_attr(name)), self.1.and_then(|value| value.get_attr(name)))
    }

    fn sides(self) -> impl Iterator<Item = &'a Value> {
        self.0.into_iter().chain(self.1)
    }

    fn is_absent(self) -> bool {
        self.0.is_none() && self.1.is_none()
    }

    fn items(self) -> (&'a [Value], &'a [Value]) {
        (
            self.0.and_then(Value::as_items).unwrap_or_default(),
            self.1.and_then(Value::as_items).unwrap_or_default(),
        )
    }

    fn keys(self) -> BTreeSet<&'a ArcStr> {
        self.sides().flat_map(|value| value.as_entries().unwrap_or_default()).map(|(key, _)| key).collect()
    }

    fn delta(self, parts: impl Iterator<Item = Delta>) -> Delta {
        Delta::of_container(self.0.is_some(), self.1.is_some(), parts)
    }
}

/// What is left, at some place in a value, of paths into it.
#[derive(Clone, Default)]
pub(super) struct Paths<'a>(pub Vec<&'a [PathStep]>);

impl Paths<'_> {
    pub fn end_here(&self) -> bool {
        self.0.iter().any(|path| path.is_empty())
    }

    pub fn under(&self, step: &PathStep) -> Self {
        let same =
            |first: &PathStep| first == step || first.name().is_some_and(|name| Some(name) == step.name());
        Self(
            self.0
                .iter()
                .filter_map(|path| path.split_first())
                .filter(|(first, _)| same(first))
                .map(|(_, rest)| rest)
                .collect(),
        )
    }

    fn under_name(&self, name: &ArcStr) -> Self {
        self.under(&PathStep::Attr(name.clone()))
    }
}

/// How the objects that a schema describes are written.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Syntax {
    Block,
    Attribute,
}

/// How deep JSON in a string in JSON is unfolded. Each level may nest as deeply as a value.
const DOCUMENT_LEVELS: u8 = 2;

#[derive(Clone, Copy)]
pub(super) struct Comparer {
    secrets: Secrets,
    documents_left: u8,
}

impl Comparer {
    pub fn new(secrets: Secrets) -> Self {
        Self { secrets, documents_left: DOCUMENT_LEVELS }
    }

    /// `forcing` are the paths whose change forces a replacement.
    pub fn block(self, pair: Pair, schema: &Block, forcing: &Paths) -> Node {
        self.node(pair, Guide::Object(schema), Syntax::Block, forcing)
    }

    pub fn value(self, pair: Pair) -> Node {
        self.node(pair, Guide::Untyped, Syntax::Attribute, &Paths::default())
    }

    fn node(self, pair: Pair, guide: Guide, syntax: Syntax, forcing: &Paths) -> Node {
        let mut node = self.visible(pair, guide, syntax, forcing);
        if self.secrets == Secrets::Hidden && pair.sides().any(is_secret) {
            let secrecy = match (pair.0.map(is_secret), pair.1.map(is_secret)) {
                (Some(false), Some(true)) => Secrecy::Begins,
                (Some(true), Some(false)) => Secrecy::Ends,
                _ => Secrecy::Throughout,
            };
            node.shape = Shape::Hidden(secrecy);
            if secrecy != Secrecy::Throughout {
                node.delta = Delta::Changed;
            }
        }
        // A path that leads into something shown whole is marked on the whole.
        let has_parts =
            matches!(node.shape, Shape::Block { .. } | Shape::Entries(..) | Shape::Items(Order::Matters, _));
        node.forces_replacement = if has_parts { forcing.end_here() } else { !forcing.0.is_empty() };
        node
    }

    /// Compares the values whatever their own marks.
    fn visible(self, pair: Pair, guide: Guide, syntax: Syntax, forcing: &Paths) -> Node {
        if let Pair(Some(before), Some(after)) = pair
            && !self.comparable(before, after)
        {
            let half = |pair| self.visible(pair, guide, syntax, &Paths::default());
            let halves = [half(Pair(Some(before), None)), half(Pair(None, Some(after)))];
            return Node::new(Delta::Changed, Shape::Swap(Box::new(halves)));
        }
        let Some(value) = pair.1.or(pair.0) else {
            return Node::new(Delta::Same, Shape::Scalar(Value::NULL));
        };
        let whole = pair.delta(std::iter::empty());
        match (value.kind(), guide) {
            (Kind::Unknown(_), _) => Node::new(whole, Shape::Unknown),
            (Kind::Null(_) | Kind::Bool(_) | Kind::Number(_), _) => {
                Node::new(whole, Shape::Scalar(value.clone()))
            }
            (Kind::String(text), _) => self.string(pair, value, text),
            (Kind::List(_) | Kind::Set(_) | Kind::Tuple(_), _) => self.items(pair, value, guide, forcing),
            (Kind::Map(_) | Kind::Object(_), Guide::Object(schema)) => {
                self.object(pair, schema, syntax, forcing)
            }
            (Kind::Map(_), Guide::Typed) | (_, Guide::Objects(_)) => {
                self.entries(pair, Keys::Map, guide, forcing)
            }
            (Kind::Map(_) | Kind::Object(_), _) => self.entries(pair, Keys::Object, guide, forcing),
        }
    }

    fn string(self, pair: Pair, value: &Value, text: &str) -> Node {
        let texts = (pair.0.and_then(Value::as_str), pair.1.and_then(Value::as_str));
        let delta = pair.delta((texts.0 != texts.1).then_some(Delta::Changed).into_iter());
        let documents =
            (texts.0.and_then(|text| self.document(text)), texts.1.and_then(|text| self.document(text)));
        if documents.0.is_some() || documents.1.is_some() {
            let inner = Self { documents_left: self.documents_left - 1, ..self }
                .value(Pair(documents.0.as_ref(), documents.1.as_ref()));
            return Node::new(delta, Shape::Json(Box::new(inner)));
        }
        if delta != Delta::Changed {
            let unmarked = || lines(text).into_iter().map(|line| (Delta::Same, line.to_owned())).collect();
            return Node::new(
                delta,
                if text.contains('\n') { Shape::Lines(unmarked()) } else { Shape::Scalar(value.clone()) },
            );
        }
        let (before, after) = (texts.0.map(lines).unwrap_or_default(), lines(text));
        if before == after {
            // Only the last line end differs, which quotes show and lines do not.
            let quoted =
                |delta, side: Option<&Value>| Node::new(delta, Shape::Scalar(side.unwrap_or(value).clone()));
            return Node::new(
                delta,
                Shape::Swap(Box::new([quoted(Delta::Removed, pair.0), quoted(Delta::Added, pair.1)])),
            );
        }
        let lines = align(&before, &after, |_, _| false).into_iter().filter_map(|(old, new)| {
            let delta = Delta::of_container(old.is_some(), new.is_some(), std::iter::empty());
            Some((delta, (*at(&after, new).or(at(&before, old))?).to_owned()))
        });
        Node::new(delta, Shape::Lines(lines.collect()))
    }

    fn items(self, pair: Pair, value: &Value, guide: Guide, forcing: &Paths) -> Node {
        let is_set = matches!(value.kind(), Kind::Set(_));
        let order =
            if is_set && !matches!(guide, Guide::Untyped) { Order::Irrelevant } else { Order::Matters };
        let items = self.item_nodes(pair, order, guide, Syntax::Attribute, forcing);
        Node::new(pair.delta(items.iter().map(|item| item.delta)), Shape::Items(order, items))
    }

    fn item_nodes(
        self,
        pair: Pair,
        order: Order,
        guide: Guide,
        syntax: Syntax,
        forcing: &Paths,
    ) -> Vec<Node> {
        let (before, after) = pair.items();
        let matches = match (order, guide) {
            (Order::Irrelevant, _) => by_content(before, after),
            (Order::Matters, Guide::Objects(_)) => by_position(before, after),
            (Order::Matters, _) => {
                // An element that merely becomes sensitive must meet its old self, so that both are hidden.
                let [old, new] =
                    [before, after].map(|items| items.iter().map(Value::unmarked_deep).collect::<Vec<_>>());
                align(&old, &new, |old, new| has_entries_or_lines(old) && has_entries_or_lines(new))
            }
        };
        let node = |(old, new): Match| {
            let index = new.or(old).filter(|_| order == Order::Matters);
            let forcing = index.map(|index| forcing.under(&PathStep::Index(index))).unwrap_or_default();
            self.node(Pair(at(before, old), at(after, new)), guide.item(), syntax, &forcing)
        };
        matches.into_iter().map(node).collect()
    }

    fn entries(self, pair: Pair, keys: Keys, guide: Guide, forcing: &Paths) -> Node {
        let entry = |key: &ArcStr| {
            let is_attribute = keys == Keys::Object && matches!(guide, Guide::Typed);
            let entry = pair.entry(key).without(|value| is_attribute && value.is_null());
            let node = || self.node(entry, guide.item(), Syntax::Attribute, &forcing.under_name(key));
            (!entry.is_absent()).then(|| (key.clone(), node()))
        };
        let entries: Vec<_> = pair.keys().into_iter().filter_map(entry).collect();
        Node::new(pair.delta(entries.iter().map(|(_, node)| node.delta)), Shape::Entries(keys, entries))
    }

    fn object(self, pair: Pair, schema: &Block, syntax: Syntax, forcing: &Paths) -> Node {
        let guide = Guide::Object(schema);
        let mut attributes = Vec::with_capacity(schema.attributes.len());
        for (name, attribute) in &schema.attributes {
            // Providers on the legacy SDK store "" for an argument that is not set.
            let is_unset =
                |value: &Value| value.is_null() || (syntax == Syntax::Block && value.as_str() == Some(""));
            let (entry, forcing) = (pair.entry(name).without(is_unset), forcing.under_name(name));
            if attribute.write_only {
                let node = Node::new(pair.delta(forcing.0.iter().map(|_| Delta::Changed)), Shape::WriteOnly);
                attributes.push((name.clone(), Node { forces_replacement: forcing.end_here(), ..node }));
            } else if !entry.is_absent() {
                let marks = if attribute.sensitive { Marks::SENSITIVE } else { Marks::NONE };
                let [before, after] =
                    [entry.0, entry.1].map(|side| side.map(|value| value.clone().with_marks(marks)));
                let node = self.node(
                    Pair(before.as_ref(), after.as_ref()),
                    guide.entry(name),
                    Syntax::Attribute,
                    &forcing,
                );
                attributes.push((name.clone(), node));
            }
        }
        let mut blocks = Vec::new();
        for (name, nested) in &schema.blocks {
            let found =
                self.nested(pair.entry(name).without(Value::is_null), nested, &forcing.under_name(name));
            blocks.extend(found.into_iter().map(|(label, node)| Nested { name: name.clone(), label, node }));
        }
        let parts = attributes.iter().map(|(_, node)| node).chain(blocks.iter().map(|nested| &nested.node));
        let delta = pair.delta(parts.map(|node| node.delta));
        match syntax {
            Syntax::Block => Node::new(delta, Shape::Block { attributes, blocks }),
            Syntax::Attribute => Node::new(delta, Shape::Entries(Keys::Attributes, attributes)),
        }
    }

    /// The blocks of one type, each with its label.
    fn nested(self, pair: Pair, nested: &NestedBlock, forcing: &Paths) -> Vec<(Option<ArcStr>, Node)> {
        let guide = Guide::nested(nested.nesting, &nested.block);
        let mut found: Vec<_> = if pair.1.is_some_and(Value::is_unknown) {
            let mut gone = self.nested(Pair(pair.0, None), nested, forcing);
            gone.push((None, Node::new(Delta::Added, Shape::Unknown)));
            gone
        } else if pair.is_absent() {
            Vec::new()
        } else if nested.nesting.is_single() {
            return vec![(None, self.node(pair, guide, Syntax::Block, forcing))];
        } else if pair.sides().any(|value| value.ty().is_mapping()) {
            let node = |key: &ArcStr| {
                self.node(pair.entry(key), guide.item(), Syntax::Block, &forcing.under_name(key))
            };
            pair.keys().into_iter().map(|key| (Some(key.clone()), node(key))).collect()
        } else {
            let is_set = pair.sides().any(|value| matches!(value.kind(), Kind::Set(_)));
            let order = if is_set { Order::Irrelevant } else { Order::Matters };
            let mut nodes = self.item_nodes(pair, order, guide, Syntax::Block, forcing);
            nodes.iter_mut().for_each(|node| node.forces_replacement |= is_set && !forcing.0.is_empty());
            nodes.into_iter().map(|node| (None, node)).collect()
        };
        let hidden = self.secrets == Secrets::Hidden && pair.sides().any(is_secret);
        for (label, node) in &mut found {
            node.forces_replacement =
                node.delta != Delta::Same && (node.forces_replacement || forcing.end_here());
            if hidden {
                (*label, node.shape) = (None, Shape::Hidden(Secrecy::Throughout));
            }
        }
        found
    }

    /// Whether the two can be shown as one thing that changes inside, or does not change.
    fn comparable(self, before: &Value, after: &Value) -> bool {
        match (before.kind(), after.kind()) {
            (Kind::Null(_), Kind::Null(_)) => true,
            (Kind::Bool(old), Kind::Bool(new)) => old == new,
            (Kind::Number(old), Kind::Number(new)) => old == new,
            (Kind::String(old), Kind::String(new)) => {
                old == new
                    || match (self.document(old), self.document(new)) {
                        (None, None) => old.contains('\n') || new.contains('\n'),
                        (old, new) => old.is_some() && new.is_some(),
                    }
            }
            _ => {
                (before.as_items().is_some() && after.as_items().is_some())
                    || (before.as_entries().is_some() && after.as_entries().is_some())
            }
        }
    }

    /// The object or array that a string holds as JSON.
    fn document(self, text: &str) -> Option<Value> {
        (self.documents_left > 0 && text.starts_with(['{', '[']))
            .then(|| nigari_value::json::decode_implied(text).ok())
            .flatten()
    }
}

fn lines(text: &str) -> Vec<&str> {
    text.split_terminator('\n').collect()
}

fn has_entries_or_lines(value: &Value) -> bool {
    value.as_entries().is_some() || value.as_str().is_some_and(|text| text.contains('\n'))
}

/// The positions of an old element and of the new one that it becomes. Either may be missing.
type Match = (Option<usize>, Option<usize>);

fn at<T>(items: &[T], position: Option<usize>) -> Option<&T> {
    items.get(position?)
}

/// Matches a longest common run, and between its parts the elements that are `similar`.
fn align<T: Eq + Hash>(before: &[T], after: &[T], similar: impl Fn(&T, &T) -> bool) -> Vec<Match> {
    let mut matches = Vec::with_capacity(before.len().max(after.len()));
    for operation in similar::capture_diff_slices(Algorithm::Myers, before, after) {
        let (tag, removed, added) = operation.as_tag_tuple();
        let mut added = added.peekable();
        for old in removed {
            let becomes = |new: &usize| {
                before.get(old).zip(after.get(*new)).is_some_and(|(old, new)| similar(old, new))
            };
            matches.push((Some(old), added.next_if(|new| tag == DiffTag::Equal || becomes(new))));
        }
        matches.extend(added.map(|new| (None, Some(new))));
    }
    matches
}

fn by_position(before: &[Value], after: &[Value]) -> Vec<Match> {
    let within = |items: &[Value], index| (index < items.len()).then_some(index);
    (0..before.len().max(after.len())).map(|index| (within(before, index), within(after, index))).collect()
}

fn by_content(before: &[Value], after: &[Value]) -> Vec<Match> {
    let mut unmatched: HashMap<&Value, usize> = after.iter().zip(0..).collect();
    let mut matches: Vec<Match> =
        before.iter().zip(0..).map(|(item, old)| (Some(old), unmatched.remove(item))).collect();
    let added = after.iter().zip(0..).filter(|(item, _)| unmatched.contains_key(item));
    matches.extend(added.map(|(_, new)| (None, Some(new))));
    matches
}
