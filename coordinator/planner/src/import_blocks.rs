//! Evaluates the arguments of `import` blocks, for validation and for the plan.

use nigari_config::Import;
use nigari_value::{Diagnostic, Type, Value};

use crate::errors::Attempt;
use crate::eval::{Each, Evaluator, Place, entries_of};

/// Reports what is wrong with the ids, as far as they are known.
pub(crate) fn validate(eval: &Evaluator) {
    let root = eval.root();
    for import in &eval.program.config.root().imports {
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

/// An unmarked string, which may be unknown.
pub(crate) fn id(place: &Place, import: &Import) -> Attempt<Value> {
    let id = place.eval.typed(place, &import.id, Type::String, "Invalid import id")?;
    if id.marks().is_empty() {
        return Ok(id);
    }
    let detail = "It is shown and stored, so it can be neither sensitive nor ephemeral.";
    Err(place.refuse(&import.id, Diagnostic::error("Invalid import id", detail)))
}
