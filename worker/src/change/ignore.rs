//! `ignore_changes`: puts prior values where the configuration's are to be disregarded.

use nigari_graph::IgnoreChanges;
use nigari_value::schema::Block;
use nigari_value::{ArcStr, Kind, PathStep, Type, Value};

use super::name_of;

/// The configuration to plan with. Ignored parts bring their prior marks along.
pub fn keep_ignored(block: &Block, ignored: &IgnoreChanges, prior: &Value, config: &Value) -> Value {
    match ignored {
        IgnoreChanges::All if !prior.is_null() => configurable_part(block, prior),
        _ => restore_ignored(ignored, prior, config),
    }
}

/// `value` with its ignored parts as they are in `prior`.
pub fn restore_ignored(ignored: &IgnoreChanges, prior: &Value, value: &Value) -> Value {
    match ignored {
        _ if prior.is_null() => value.clone(),
        IgnoreChanges::All => prior.clone(),
        IgnoreChanges::Paths(paths) => {
            paths.iter().fold(value.clone(), |value, path| restore(path, prior, &value))
        }
    }
}

/// The object without the attributes that no configuration may set.
fn configurable_part(block: &Block, object: &Value) -> Value {
    object.map_children(|step, part| {
        let name = name_of(&step);
        match (block.attributes.get(name), block.nested(name)) {
            (Some(attribute), _) if attribute.computed && !attribute.optional => {
                Value::null(part.ty().clone())
            }
            (_, Some((nesting, inner))) if nesting.is_single() => configurable_part(inner, part),
            (_, Some((_, inner))) => part.map_children(|_, object| configurable_part(inner, object)),
            (_, None) => part.clone(),
        }
    })
}

fn restore(path: &[PathStep], prior: &Value, value: &Value) -> Value {
    let is_map = matches!(value.ty(), Type::Map(_));
    match path {
        // OpenTofu leaves an unknown map alone, and takes a final key on anything but a map to mean all of it.
        [] | [PathStep::Key(_)] if is_map && value.is_unknown() => value.clone(),
        [PathStep::Key(key)] if is_map => restore_key(key, prior, value),
        [] | [PathStep::Key(_)] => prior.clone(),
        [step, rest @ ..] => match (follow(prior, step), follow(value, step)) {
            (Some(had), Some(_)) => {
                let had = had.clone().with_marks(prior.marks());
                value.map_children(
                    |at, part| if at == *step { restore(rest, &had, part) } else { part.clone() },
                )
            }
            _ => value.clone(),
        },
    }
}

/// Unlike an expression, an ignored path reaches an object only by attribute and a map only by key.
fn follow<'a>(value: &'a Value, step: &PathStep) -> Option<&'a Value> {
    match (step, value.kind()) {
        (PathStep::Attr(_), Kind::Map(_)) | (PathStep::Key(_), Kind::Object(_)) => None,
        _ => value.step(step),
    }
}

/// The key may be missing on either side: then it is added or removed.
fn restore_key(key: &ArcStr, prior: &Value, map: &Value) -> Value {
    let had = prior.get_attr(key).map(|had| (key.clone(), had.clone()));
    if had.is_none() && map.get_attr(key).is_none() {
        return map.clone();
    }
    let others = map.as_entries().unwrap_or_default().iter().filter(|(other, _)| other != key).cloned();
    Value::map(map.ty().element().cloned().unwrap_or(Type::Dynamic), others.chain(had))
        .with_marks(map.marks())
}
