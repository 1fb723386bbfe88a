//! Reads JSON objects as bodies. A block's type and labels are nested property names, and an array
//! repeats whatever stands in its place.

use std::sync::Arc;

use arcstr::ArcStr;
use foldhash::HashSet;
use nigari_value::{Diagnostic, Diagnostics, Span};

use super::{Attribute, Block, BlockTypes, Body, Content, Label, Source, repeated_argument};
use crate::ast::{Expr, ExprKind};

/// The name of a property that a body ignores.
const COMMENT: &str = "//";

#[derive(Clone, Debug)]
pub(super) struct Property {
    pub name: ArcStr,
    name_span: Span,
    pub value: Expr,
}

impl Body {
    pub(crate) fn from_json(value: &Expr) -> Result<Self, Diagnostic> {
        let mut properties = properties(value, "arguments and blocks")?;
        properties.retain(|property| property.name != COMMENT);
        let span = Span { end: value.span.start + 1, ..value.span.clone() };
        Ok(Self { source: Arc::new(Source::Json(properties)), span })
    }
}

pub(super) fn read(
    properties: &[Property],
    block_types: BlockTypes<'_>,
    diagnostics: &mut Diagnostics,
) -> Content {
    let (mut content, mut names) = (Content::default(), HashSet::default());
    for property in properties {
        if let Some(labels) = block_types(&property.name) {
            if let Err(error) = blocks(property, &property.value, labels, &[], &mut content.blocks) {
                diagnostics.push(error);
            }
            continue;
        }
        let attribute = Attribute {
            name: property.name.clone(),
            expr: property.value.clone(),
            name_span: property.name_span.clone(),
            span: Span { end: property.value.span.end, ..property.name_span.clone() },
        };
        if !names.insert(&property.name) {
            diagnostics.push(repeated_argument(&attribute));
        }
        content.attributes.push(attribute);
    }
    content
}

fn blocks(
    kind: &Property,
    value: &Expr,
    wanted: usize,
    labels: &[Label],
    out: &mut Vec<Block>,
) -> Result<(), Diagnostic> {
    if labels.len() < wanted {
        let properties = properties(value, &format!("the labels of {} blocks", kind.name))?;
        if properties.is_empty() {
            let detail =
                format!("This needs at least one property, whose name labels the {} block.", kind.name);
            return Err(Diagnostic::error("Missing block label", detail).at(&value.span));
        }
        return properties.into_iter().try_for_each(|Property { name, name_span, value }| {
            blocks(kind, &value, wanted, &[labels, &[Label { text: name, span: name_span }]].concat(), out)
        });
    }
    for body in repetitions(value) {
        out.push(Block {
            kind: kind.name.clone(),
            labels: labels.to_vec(),
            body: Body::from_json(body)?,
            kind_span: kind.name_span.clone(),
            span: labels.last().map_or(&kind.name_span, |label| &label.span).clone(),
        });
    }
    Ok(())
}

/// The elements of an array, nothing for `null`, and otherwise the value itself.
fn repetitions(value: &Expr) -> &[Expr] {
    match value.kind() {
        ExprKind::Tuple(elements) => elements,
        ExprKind::Literal(literal) if literal.is_null() => &[],
        _ => std::slice::from_ref(value),
    }
}

fn properties(value: &Expr, purpose: &str) -> Result<Vec<Property>, Diagnostic> {
    let mut properties = Vec::new();
    for object in repetitions(value) {
        let ExprKind::JsonObject(items) = object.kind() else {
            let detail = format!("This must be an object, or an array of objects, to hold {purpose}.");
            return Err(Diagnostic::error("Wrong kind of JSON value", detail).at(&object.span));
        };
        for item in items {
            if let ExprKind::JsonString { text, .. } = item.key.kind() {
                properties.push(Property {
                    name: text.clone(),
                    name_span: item.key.span.clone(),
                    value: item.value.clone(),
                });
            }
        }
    }
    Ok(properties)
}
