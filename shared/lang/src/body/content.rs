//! Takes the arguments and blocks that a schema names out of a body.

use nigari_value::{Diagnostic, Diagnostics, Span, did_you_mean};

use super::{Attribute, Block, Body};
use crate::ast::Expr;

#[derive(Clone, Copy, Debug)]
pub struct BodySchema<'a> {
    pub required: &'a [&'a str],
    pub optional: &'a [&'a str],
    /// Each type of block, with the names of its labels.
    pub blocks: &'a [(&'a str, &'a [&'a str])],
}

impl<'a> BodySchema<'a> {
    pub const EMPTY: Self = Self { required: &[], optional: &[], blocks: &[] };

    pub(super) fn has_attribute(&self, name: &str) -> bool {
        self.required.contains(&name) || self.optional.contains(&name)
    }

    pub(super) fn labels(&self, kind: &str) -> Option<&'a [&'a str]> {
        self.blocks.iter().find(|(name, _)| *name == kind).map(|(_, labels)| *labels)
    }

    fn names(&self) -> impl Iterator<Item = &'a str> {
        self.required.iter().chain(self.optional).chain(self.blocks.iter().map(|(kind, _)| kind)).copied()
    }
}

/// Arguments and blocks, each in source order.
#[derive(Clone, Debug, Default)]
pub struct Content {
    pub attributes: Vec<Attribute>,
    pub blocks: Vec<Block>,
}

impl Content {
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }

    pub fn expr(&self, name: &str) -> Option<&Expr> {
        self.attribute(name).map(|attribute| &attribute.expr)
    }

    pub fn blocks_of<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Block> {
        self.blocks.iter().filter(move |block| block.kind == kind)
    }
}

impl Body {
    /// The items that the schema names. Any other item is an error.
    pub fn content(&self, schema: &BodySchema<'_>, diagnostics: &mut Diagnostics) -> Content {
        let (content, rest) = self.partial_content(schema, diagnostics);
        let rest = rest.read(&|_| None, diagnostics);
        for attribute in &rest.attributes {
            diagnostics.push(unsupported_argument(attribute, schema.names()));
        }
        for block in &rest.blocks {
            diagnostics.push(unsupported_block(&block.kind, &block.kind_span, schema.names()));
        }
        content
    }

    /// The items that the schema names, and a body of the others. Each block has the schema's number of labels.
    pub fn partial_content(&self, schema: &BodySchema<'_>, diagnostics: &mut Diagnostics) -> (Content, Self) {
        let (named, rest) = self.partition(schema);
        let mut content = named.read(&|name| schema.labels(name).map(<[_]>::len), diagnostics).into_owned();
        content.blocks.retain(|block| {
            let labels = schema.labels(&block.kind).unwrap_or_default();
            check_labels(block, labels).map_err(|error| diagnostics.push(error)).is_ok()
        });
        let base =
            named.is_overridden().then(|| named.base().read(&|_| None, &mut Diagnostics::new()).into_owned());
        for name in
            schema.required.iter().filter(|name| base.as_ref().unwrap_or(&content).attribute(name).is_none())
        {
            diagnostics.push(missing_argument(name, &self.span));
        }
        (content, rest)
    }

    /// The arguments of a body that may have any arguments, but no blocks.
    pub fn attributes(&self, diagnostics: &mut Diagnostics) -> Vec<Attribute> {
        let content = self.read(&|_| None, diagnostics).into_owned();
        for block in &content.blocks {
            let detail = format!("Only arguments belong here. To set one, write {} = ...", block.kind);
            diagnostics.push(Diagnostic::error("Unexpected block", detail).at(&block.kind_span));
        }
        content.attributes
    }
}

pub(crate) fn check_labels(block: &Block, names: &[&str]) -> Result<(), Diagnostic> {
    if block.labels.len() == names.len() {
        return Ok(());
    }
    let detail = match names {
        [] => format!("A {} block has no labels.", block.kind),
        [name] => format!("A {} block has one label: its {name}.", block.kind),
        _ => format!("A {} block has {} labels: its {}.", block.kind, names.len(), names.join(" and ")),
    };
    Err(match block.labels.get(names.len()) {
        Some(extra) => Diagnostic::error("Too many block labels", detail).at(&extra.span),
        None => Diagnostic::error("Missing block label", detail).at(&block.span),
    })
}

pub(crate) fn missing_argument(name: &str, span: &Span) -> Diagnostic {
    Diagnostic::error("Missing required argument", format!("The argument {name:?} must be set here."))
        .at(span)
}

/// `known` names the arguments and the blocks that are allowed.
pub(crate) fn unsupported_argument<'a>(
    attribute: &Attribute,
    known: impl Iterator<Item = &'a str>,
) -> Diagnostic {
    let name = &attribute.name;
    let advice = advice(name, known, " It is a block here: leave out the equals sign.");
    let detail = format!("There is no argument {name:?} here.{advice}");
    Diagnostic::error("Unsupported argument", detail).at(&attribute.name_span)
}

pub(crate) fn unsupported_block<'a>(
    kind: &str,
    span: &Span,
    known: impl Iterator<Item = &'a str>,
) -> Diagnostic {
    let advice = advice(kind, known, " It is an argument here: give it a value with an equals sign.");
    Diagnostic::error("Unsupported block type", format!("There is no {kind:?} block here.{advice}")).at(span)
}

fn advice<'a>(name: &str, known: impl Iterator<Item = &'a str>, if_other_form: &str) -> String {
    let known: Vec<&str> = known.collect();
    if known.contains(&name) { if_other_form.to_owned() } else { did_you_mean(name, known) }
}
