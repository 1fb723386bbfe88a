//! Finds the place in a body that a provider's diagnostic is about.

use nigari_value::{Diagnostics, Path, PathStep, Span};

use super::Body;
use crate::ast::{Expr, ExprKind, ObjectItem};

impl Body {
    /// The source of the value at `path`, or of the nearest value around it that is written here.
    pub fn span_of(&self, path: &Path) -> Option<Span> {
        self.locate(&path.0)
    }

    fn locate(&self, path: &[PathStep]) -> Option<Span> {
        let (first, rest) = path.split_first()?;
        let name = first.name()?;
        let content = self.read(&|_| None, &mut Diagnostics::new());
        if let Some(expr) = content.expr(name) {
            return Some(part_of(expr, rest).span.clone());
        }
        let blocks: Vec<_> = content.blocks.iter().filter(|block| block.generated_kind() == name).collect();
        let first = blocks.first()?;
        if blocks.iter().any(|block| block.kind != *name) {
            // Which block a dynamic one generated is not known here.
            return Some(first.span.clone());
        }
        let (block, rest) = match rest {
            [PathStep::Index(position), rest @ ..] => (blocks.get(*position), rest),
            [PathStep::Key(key), rest @ ..] => {
                (blocks.iter().find(|block| block.labels.iter().any(|label| label.text == *key)), rest)
            }
            [PathStep::Attr(_), ..] | [] => (Some(first), rest),
            [_, rest @ ..] => (Some(first).filter(|_| blocks.len() == 1), rest),
        };
        Some(
            block
                .and_then(|block| block.body.locate(rest))
                .unwrap_or_else(|| block.unwrap_or(first).span.clone()),
        )
    }
}

fn part_of<'a>(mut expr: &'a Expr, path: &[PathStep]) -> &'a Expr {
    for step in path {
        let part = match (expr.kind(), step) {
            (ExprKind::Tuple(elements), PathStep::Index(position)) => elements.get(*position),
            // One JSON object stands for a list of one block.
            (ExprKind::JsonObject(_), PathStep::Index(0)) => Some(expr),
            (ExprKind::Object(items) | ExprKind::JsonObject(items), _) => {
                items.iter().rfind(|item| has_key(item, step)).map(|item| &item.value)
            }
            _ => None,
        };
        match part {
            Some(part) => expr = part,
            None => break,
        }
    }
    expr
}

fn has_key(item: &ObjectItem, step: &PathStep) -> bool {
    step.name().is_some_and(|name| item.key.as_literal().and_then(|key| key.as_arcstr()) == Some(name))
}
