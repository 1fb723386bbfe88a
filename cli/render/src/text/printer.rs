//! Prints a difference in the layout that readers of OpenTofu's plans know.

use std::borrow::Cow;
use std::fmt::Write;

use nigari_value::ArcStr;

use super::difference::{Delta, Keys, Nested, Node, Order, Secrecy, Shape};
use super::value::{harmless, quoted, scalar};
use crate::Palette;

/// Shown even when unchanged, because people know an object by them.
const IDENTIFYING: [&str; 3] = ["id", "name", "tags"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unchanged {
    Counted,
    Shown,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Gutter {
    /// Each line has room for a `+`, `-` or `~`.
    Symbols,
    None,
}

/// Where a node is printed.
#[derive(Clone, Copy)]
pub(super) struct Position {
    depth: usize,
    unchanged: Unchanged,
    /// Whether a removed value is followed by `-> null`.
    says_null: bool,
}

impl Position {
    pub fn top(unchanged: Unchanged) -> Self {
        Self { depth: 0, unchanged, says_null: true }
    }

    fn inside(self, says_null: bool) -> Self {
        Self { depth: self.depth + 1, says_null, ..self }
    }

    fn in_full(self) -> Self {
        Self { unchanged: Unchanged::Shown, ..self }
    }

    fn shows(self, node: &Node) -> bool {
        node.delta != Delta::Same || node.forces_replacement || self.unchanged == Unchanged::Shown
    }
}

pub(super) struct Printer<'a> {
    pub text: &'a mut String,
    pub palette: Palette,
    pub gutter: Gutter,
}

impl Printer<'_> {
    /// Prints from the middle of a line to the middle of a line.
    pub fn node(&mut self, node: &Node, place: Position) {
        let Palette { yellow, reset, .. } = self.palette;
        match &node.shape {
            Shape::Scalar(value) => scalar(self.text, value),
            Shape::Unknown => self.push("(known after apply)"),
            Shape::WriteOnly => self.push("(write-only attribute)"),
            Shape::Hidden(_) => self.push("(sensitive value)"),
            Shape::Swap(halves) => {
                let place = Position { says_null: false, ..place };
                self.node(&halves[0], place);
                self.text.extend([" ", yellow, "->", reset, " "]);
                self.node(&halves[1], place);
            }
            Shape::Items(_, items) if items.is_empty() => self.push("[]"),
            Shape::Entries(_, entries) if entries.is_empty() => self.push("{}"),
            Shape::Block { attributes, blocks } if attributes.is_empty() && blocks.is_empty() => {
                self.push("{}");
                return self.replacement(node);
            }
            Shape::Json(inner) if is_empty(inner) => {
                self.push("jsonencode(");
                self.node(inner, place.inside(false));
                self.push(")");
            }
            Shape::Json(inner) => return self.json(node, inner, place),
            Shape::Lines(lines) => {
                return self.bracket(node, place, ("<<-EOT", "EOT"), |this| this.lines(lines, place));
            }
            Shape::Items(order, items) => {
                return self.bracket(node, place, ("[", "]"), |this| this.items(*order, items, place));
            }
            Shape::Entries(keys, entries) => {
                let says_null =
                    *keys == Keys::Attributes || (*keys == Keys::Map && node.delta != Delta::Removed);
                return self.bracket(node, place, ("{", "}"), |this| {
                    this.entries(*keys, entries, place.inside(says_null))
                });
            }
            Shape::Block { attributes, blocks } => {
                return self.bracket(node, Position { says_null: false, ..place }, ("{", "}"), |this| {
                    this.entries(Keys::Attributes, attributes, place.inside(true));
                    this.blocks(blocks, !attributes.is_empty(), place.inside(false));
                });
            }
        }
        self.null(node, place);
        self.replacement(node);
    }

    /// Starts a line.
    pub fn begin(&mut self, depth: usize, delta: Delta) {
        self.text.extend(std::iter::repeat_n("    ", depth));
        let Palette { green, red, yellow, reset, .. } = self.palette;
        match (self.gutter, delta) {
            (Gutter::None, _) => {}
            (_, Delta::Same) => self.push("    "),
            (_, Delta::Added) => self.text.extend(["  ", green, "+", reset, " "]),
            (_, Delta::Removed) => self.text.extend(["  ", red, "-", reset, " "]),
            (_, Delta::Changed) => self.text.extend(["  ", yellow, "~", reset, " "]),
        }
    }

    fn push(&mut self, text: &str) {
        self.text.push_str(text);
    }

    fn null(&mut self, node: &Node, place: Position) {
        if place.says_null && node.delta == Delta::Removed {
            self.text.extend([" ", self.palette.dim, "-> null", self.palette.reset]);
        }
    }

    fn replacement(&mut self, node: &Node) {
        if node.forces_replacement {
            self.text.extend([" ", self.palette.red, "# forces replacement", self.palette.reset]);
        }
    }

    fn bracket(
        &mut self,
        node: &Node,
        place: Position,
        (open, close): (&str, &str),
        inside: impl FnOnce(&mut Self),
    ) {
        self.push(open);
        self.replacement(node);
        self.push("\n");
        inside(self);
        self.begin(place.depth, Delta::Same);
        self.push(close);
        self.null(node, place);
    }

    fn hidden_count(&mut self, depth: usize, count: usize, noun: &str) {
        if count > 0 {
            self.begin(depth, Delta::Same);
            let Palette { dim, reset, .. } = self.palette;
            let plural = if count == 1 { "" } else { "s" };
            let _ = writeln!(self.text, "{dim}# ({count} unchanged {noun}{plural} hidden){reset}");
        }
    }

    fn lines(&mut self, lines: &[(Delta, String)], place: Position) {
        for (delta, line) in lines {
            self.begin(place.depth + 1, *delta);
            self.text.extend([&*harmless(line), "\n"]);
        }
    }

    fn json(&mut self, node: &Node, inner: &Node, place: Position) {
        let reformatted = node.delta == Delta::Changed && inner.delta == Delta::Same;
        let open = if reformatted { "jsonencode( # whitespace changes" } else { "jsonencode(" };
        let inside = if reformatted { place.inside(false).in_full() } else { place.inside(false) };
        self.bracket(node, place, (open, ")"), |this| {
            this.begin(
                inside.depth,
                if inner.delta == Delta::Changed { Delta::Changed } else { Delta::Same },
            );
            this.node(inner, inside);
            this.push("\n");
        });
    }

    fn items(&mut self, order: Order, items: &[Node], place: Position) {
        let place = place.inside(false);
        let changes = |index: Option<usize>| {
            index.and_then(|index| items.get(index)).is_some_and(|item| item.delta != Delta::Same)
        };
        let mut hidden = 0;
        for (index, item) in items.iter().enumerate() {
            let is_neighbour =
                order == Order::Matters && (changes(index.checked_sub(1)) || changes(Some(index + 1)));
            if !place.shows(item) && !is_neighbour {
                hidden += 1;
                continue;
            }
            if order == Order::Matters {
                self.hidden_count(place.depth, std::mem::take(&mut hidden), "element");
            }
            self.secrecy(item, place);
            self.begin(place.depth, item.delta);
            self.node(item, if item.delta == Delta::Same { place.in_full() } else { place });
            self.push(",\n");
        }
        self.hidden_count(place.depth, hidden, "element");
    }

    fn entries(&mut self, keys: Keys, entries: &[(ArcStr, Node)], place: Position) {
        let width =
            entries.iter().map(|(key, _)| written(keys, key).chars().count()).max().unwrap_or_default();
        let mut hidden = 0;
        for (key, node) in entries {
            let place = if keys != Keys::Map && IDENTIFYING.contains(&key.as_str()) {
                place.in_full()
            } else {
                place
            };
            if !place.shows(node) {
                hidden += 1;
                continue;
            }
            self.secrecy(node, place);
            self.begin(place.depth, node.delta);
            let key = written(keys, key);
            self.push(&key);
            self.text.extend(std::iter::repeat_n(' ', width - key.chars().count()));
            self.push(" = ");
            self.node(node, place);
            let is_object = matches!(node.shape, Shape::Entries(Keys::Object | Keys::Attributes, _));
            self.push(if keys == Keys::Map && is_object { ",\n" } else { "\n" });
        }
        self.hidden_count(place.depth, hidden, if keys == Keys::Map { "element" } else { "attribute" });
    }

    fn blocks(&mut self, blocks: &[Nested], follow_attributes: bool, place: Position) {
        let mut previous = None;
        for Nested { name, label, node } in blocks.iter().filter(|nested| place.shows(&nested.node)) {
            if previous.replace(name) != Some(name) && follow_attributes {
                self.push("\n");
            }
            self.begin(place.depth, node.delta);
            self.text.extend([name.as_str(), " "]);
            if let Some(label) = label {
                self.text.extend([quoted(label).as_str(), " "]);
            }
            if let Shape::Hidden(_) = node.shape {
                self.bracket(node, place, ("{", "}"), |this| {
                    this.begin(place.depth + 1, Delta::Same);
                    this.push("# (hidden, because it holds a sensitive value)\n");
                });
            } else {
                self.node(node, place);
            }
            self.push("\n");
        }
        let hidden = blocks.iter().filter(|nested| !place.shows(&nested.node)).count();
        if hidden > 0 {
            self.push("\n");
        }
        self.hidden_count(place.depth, hidden, "block");
    }

    /// Explains a line whose value may differ in nothing but its sensitivity.
    fn secrecy(&mut self, node: &Node, place: Position) {
        let change = match node.shape {
            Shape::Hidden(Secrecy::Begins) => "becomes sensitive",
            Shape::Hidden(Secrecy::Ends) => "stops being sensitive",
            _ => return,
        };
        self.begin(place.depth, Delta::Same);
        let Palette { yellow, reset, .. } = self.palette;
        let _ = writeln!(self.text, "{yellow}# (the next value {change}){reset}");
    }
}

fn is_empty(node: &Node) -> bool {
    match &node.shape {
        Shape::Items(_, items) => items.is_empty(),
        Shape::Entries(_, entries) => entries.is_empty(),
        _ => false,
    }
}

fn written(keys: Keys, key: &str) -> Cow<'_, str> {
    if keys != Keys::Map && nigari_value::is_identifier(key) { key.into() } else { quoted(key).into() }
}
