//! Finds the attributes that are written out in an expression, and that a type has no place for.

use nigari_value::{Diagnostic, Type, convert, did_you_mean};

use crate::ast::{Expr, ExprKind};
use crate::eval::evaluate_constant;

/// A warning for each attribute that converting to `ty` would drop. `owner` names what has the type.
pub fn dropped_attributes(expr: &Expr, ty: &Type, owner: &str) -> Vec<Diagnostic> {
    let inside = |expr, ty| dropped_attributes(expr, ty, owner);
    match (expr.kind(), ty) {
        (ExprKind::Object(items), Type::Object(object)) => {
            let named = items.iter().filter_map(|item| {
                let key = convert(&evaluate_constant(&item.key).ok()?, &Type::String).ok()?;
                Some((key.as_arcstr()?.clone(), item))
            });
            let warnings = named.flat_map(|(name, item)| match object.get(&name) {
                Some(ty) => inside(&item.value, ty),
                None => {
                    let advice = did_you_mean(&name, object.iter().map(|(name, _)| name));
                    let detail = format!(
                        "The type of {owner} has no attribute {name:?} here, so it is dropped.{advice}"
                    );
                    vec![Diagnostic::warning("Object attribute is ignored", detail).at(&item.key.span)]
                }
            });
            warnings.collect()
        }
        (ExprKind::Object(items), Type::Map(ty)) => {
            items.iter().flat_map(|item| inside(&item.value, ty)).collect()
        }
        (ExprKind::Tuple(items), Type::List(ty) | Type::Set(ty)) => {
            items.iter().flat_map(|item| inside(item, ty)).collect()
        }
        (ExprKind::Tuple(items), Type::Tuple(types)) if items.len() == types.len() => {
            items.iter().zip(types.iter()).flat_map(|(item, ty)| inside(item, ty)).collect()
        }
        (ExprKind::For(each), Type::Map(ty)) if each.key().is_some() => inside(&each.value, ty),
        (ExprKind::For(each), Type::List(ty) | Type::Set(ty)) if each.key().is_none() => {
            inside(&each.value, ty)
        }
        _ => Vec::new(),
    }
}
