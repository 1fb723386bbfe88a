//! Evaluates the arguments of `import` blocks, for validation and for the plan.

use nigari_config::{Import, ImportBy};
use nigari_value::{Diagnostic, Type, Value};

use crate::errors::Attempt;
use crate::eval::{Each, Evaluator, Place, entries_of};

/// Reports what is wrong with the ids, as far as they are known.
pub(crate) fn validate(eval: &Evaluator) {
    let root = eval.root();
    let imports = eval.program.config.root().imports.iter();
    for import in imports.filter(|import| eval.outline().import_target(import).is_ok()) {
        let all = repetitions(&Place::new(eval, &root, Each::None), import).ok().flatten();
        // A failure is reported already.
        all.into_iter().flatten().for_each(|each| drop(id(&Place::new(eval, &root, each), import)));
    }
}

/// `None` if they are not known yet.
pub(crate) fn repetitions(place: &Place, import: &Import) -> Attempt<Option<Vec<Each>>> {
    let Some(expr) = &import.for_each else { return Ok(Some(vec![Each::None])) };
    let entries = entries_of(&place.evaluate(expr)?, true)
        .map_err(|detail| place.refuse(expr, Diagnostic::error("Invalid for_each", detail)))?;
    Ok(entries.map(|entries| entries.into_iter().map(|(key, value)| Each::Entry(key, value)).collect()))
}

/// An unmarked string, or an object for an identity. It may be unknown.
pub(crate) fn id(place: &Place, import: &Import) -> Attempt<Value> {
    let (eval, summary) = (place.eval, invalid_id(import));
    let id = match import.by {
        ImportBy::Id => eval.typed(place, &import.id, Type::String, summary)?,
        ImportBy::Identity => {
            let ty = identity_type(eval, import).ok_or_else(|| {
                let detail =
                    format!("The provider gives {} no identity. Import it by id.", import.to.resource.kind);
                eval.fail(Diagnostic::error(summary, detail).at(&import.id.span))
            })?;
            eval.typed(place, &import.id, ty, summary)?
        }
    };
    if id.deep_marks().is_empty() {
        return Ok(id);
    }
    let detail = "It is shown and stored, so it can be neither sensitive nor ephemeral.";
    Err(place.refuse(&import.id, Diagnostic::error(summary, detail)))
}

pub(crate) fn invalid_id(import: &Import) -> &'static str {
    match import.by {
        ImportBy::Id => "Invalid import id",
        ImportBy::Identity => "Invalid import identity",
    }
}

/// With the attributes that an import may leave out as optional ones.
fn identity_type(eval: &Evaluator, import: &Import) -> Option<Type> {
    let block = eval.outline()[eval.outline().import_target(import).ok()?].block()?;
    let attributes = &block.schema.identity.as_ref()?.block.attributes;
    let optional =
        attributes.iter().filter(|(_, attribute)| !attribute.required).map(|(name, _)| name.clone());
    Some(Type::object_with_optional(
        attributes.iter().map(|(name, attribute)| (name, attribute.ty.clone())),
        optional,
    ))
}
