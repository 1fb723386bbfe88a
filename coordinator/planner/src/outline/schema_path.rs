//! Follows the constant steps of a reference, or of an entry of `ignore_changes`, through a resource's schema.

use nigari_value::schema::{Block, Nesting};
use nigari_value::{Diagnostic, PathStep, Value, did_you_mean};

/// A warning if the path leads to or into a deprecated attribute. Neither it nor an error has a source range.
pub(crate) fn check_path(schema: &Block, path: &[PathStep]) -> Result<Option<Diagnostic>, Diagnostic> {
    let Some((first, rest)) = path.split_first() else { return Ok(None) };
    let invalid = |detail: String| Diagnostic::error("Invalid index", detail);
    let PathStep::Attr(name) = first else {
        let example = first.name().map_or("NAME", |name| name);
        return Err(invalid(format!(
            "A block's arguments are named after a dot, as in .{example}, and not in brackets."
        )));
    };
    if let Some(attribute) = schema.attributes.get(name) {
        rest.iter().try_fold(Value::unknown(attribute.ty.clone()), |value, step| match step {
            PathStep::Attr(name) => nigari_lang::get_attribute(&value, name),
            PathStep::Key(key) => nigari_lang::index(&value, &key.into()),
            PathStep::Index(index) => nigari_lang::index(&value, &(*index).into()),
            PathStep::Element(element) => nigari_lang::index(&value, element),
        })?;
        let detail =
            || format!("The provider has deprecated {name:?}. Its documentation says what to use instead.");
        return Ok(attribute.deprecated.then(|| Diagnostic::warning("Deprecated attribute", detail())));
    }
    let Some(nested) = schema.blocks.get(name) else {
        let advice = did_you_mean(name, schema.attributes.keys().chain(schema.blocks.keys()));
        return Err(Diagnostic::error(
            "Unsupported attribute",
            format!("This object has no attribute {name:?}.{advice}"),
        ));
    };
    match (nested.nesting, rest) {
        (Nesting::Single | Nesting::Group, _) | (_, []) => check_path(&nested.block, rest),
        (Nesting::Set, _) => {
            Err(invalid(format!("The {name} blocks are a set, whose elements have no keys or positions.")))
        }
        (Nesting::List, [PathStep::Attr(next), ..]) => {
            Err(invalid(format!("The {name} blocks are a list, so pick one first, as in {name}[0].{next}.")))
        }
        (Nesting::List | Nesting::Map, [_, inside @ ..]) => check_path(&nested.block, inside),
    }
}
