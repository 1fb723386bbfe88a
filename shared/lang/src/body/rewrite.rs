//! Makes a body that differs from another in its expressions.

use super::{Body, Source};
use crate::ast::{Expr, ExprKind, ObjectItem};

impl Body {
    /// Replaces the value of each argument, in nested blocks too. JSON does not say which of its objects are
    /// blocks, so there it replaces each string.
    pub fn map_expressions(&self, change: &mut dyn FnMut(&Expr) -> Expr) -> Self {
        self.with_source(match &*self.source {
            Source::Native(content) => {
                let mut content = content.clone();
                content.attributes.iter_mut().for_each(|attribute| attribute.expr = change(&attribute.expr));
                content.blocks.iter_mut().for_each(|block| block.body = block.body.map_expressions(change));
                Source::Native(content)
            }
            Source::Json(properties) => {
                let mut properties = properties.clone();
                properties.iter_mut().for_each(|property| property.value = strings(&property.value, change));
                Source::Json(properties)
            }
            Source::Layers(merge, layers) => {
                Source::Layers(*merge, layers.iter().map(|layer| layer.map_expressions(change)).collect())
            }
        })
    }
}

fn strings(json: &Expr, change: &mut dyn FnMut(&Expr) -> Expr) -> Expr {
    let kind = match json.kind() {
        ExprKind::JsonObject(items) => {
            let item =
                |item: &ObjectItem| ObjectItem { key: item.key.clone(), value: strings(&item.value, change) };
            ExprKind::JsonObject(items.iter().map(item).collect())
        }
        ExprKind::Tuple(items) => ExprKind::Tuple(items.iter().map(|item| strings(item, change)).collect()),
        _ => return change(json),
    };
    Expr::new(kind, json.span.clone())
}
