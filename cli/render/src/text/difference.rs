//! The difference between two values, as a tree that is ready to print.

use nigari_value::{ArcStr, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Delta {
    Same,
    Added,
    Removed,
    Changed,
}

impl Delta {
    /// The delta of a container that exists on these sides and has these parts.
    pub fn of_container(before: bool, after: bool, mut parts: impl Iterator<Item = Delta>) -> Self {
        match (before, after) {
            (false, true) => Self::Added,
            (true, false) => Self::Removed,
            _ if parts.all(|part| part == Self::Same) => Self::Same,
            _ => Self::Changed,
        }
    }
}

pub(super) struct Node {
    pub delta: Delta,
    pub forces_replacement: bool,
    pub shape: Shape,
}

impl Node {
    pub fn new(delta: Delta, shape: Shape) -> Self {
        Self { delta, forces_replacement: false, shape }
    }
}

pub(super) enum Shape {
    /// A null, a boolean, a number or a string of one line.
    Scalar(Value),
    Unknown,
    WriteOnly,
    Hidden(Secrecy),
    /// Two values that cannot be compared part by part.
    Swap(Box<[Node; 2]>),
    Lines(Vec<(Delta, String)>),
    /// What a string holds as JSON.
    Json(Box<Node>),
    Items(Order, Vec<Node>),
    Entries(Keys, Vec<(ArcStr, Node)>),
    Block {
        attributes: Vec<(ArcStr, Node)>,
        blocks: Vec<Nested>,
    },
}

/// On which sides a hidden value is sensitive.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Secrecy {
    Throughout,
    Begins,
    Ends,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    /// Unchanged neighbours are shown, to tell where a change is.
    Matters,
    Irrelevant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Keys {
    /// A map's, which are quoted.
    Map,
    Object,
    /// Those of a nested attribute, which read like a block's.
    Attributes,
}

pub(super) struct Nested {
    pub name: ArcStr,
    pub label: Option<ArcStr>,
    pub node: Node,
}
