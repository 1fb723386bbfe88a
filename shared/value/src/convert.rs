//! Converting a value to a type constraint.

use crate::{Derivation, Kind, ObjectType, PathError, PathStep, Refinements, Type, Value, unify};

/// Converts the value, keeping its marks. Where the constraint says `any`, the value's own type decides; optional
/// attributes that are missing become null, and attributes that the constraint lacks are dropped.
pub fn convert(value: &Value, to: &Type) -> Result<Value, PathError> {
    if to.is_dynamic() || (!value.is_large() && value.ty() == to) {
        return Ok(value.clone());
    }
    check_value(value, to).map_err(|mut error| {
        // Keys are part of a sensitive value.
        if value.deep_marks().is_sensitive() {
            let shown =
                |length: &usize| value.lookup(&error.path[..*length]).is_none_or(|part| !part.is_sensitive());
            let length = (0..error.path.len()).take_while(shown).count();
            error.path.0.truncate(length);
        }
        error
    })?;
    cast(value, to)
}

/// Whether some values of one type convert to the other; a string is a number only if it reads as one.
pub fn can_convert(from: &Type, to: &Type) -> bool {
    check(from, to).is_ok()
}

fn mismatch(from: &Type, to: &Type) -> PathError {
    PathError::new(format!("expected {}, found {}", to.friendly_name(), from.friendly_name()))
}

fn missing(name: &str) -> PathError {
    PathError::new(format!("the attribute {name:?} is missing"))
}

fn mixed_elements() -> PathError {
    PathError::new("the elements have no type in common")
}

/// As [`check`] of the value's type, but passes over the large parts that have been converted before.
fn check_value(value: &Value, to: &Type) -> Result<(), PathError> {
    if !value.is_large() {
        return check(value.ty(), to);
    }
    if value.recall(&Derivation::Converted(to.clone())).is_some() {
        return Ok(());
    }
    match (value.kind(), to) {
        (Kind::Object(entries), Type::Object(object)) => {
            check_attributes(object, |name, to| entries.get(name).map(|part| check_value(part, to)))
        }
        (Kind::Object(entries), Type::Map(to)) if !to.is_dynamic() => {
            entries.iter().try_for_each(|(key, part)| {
                check_value(part, to).map_err(|error| error.inside(PathStep::Key(key.clone())))
            })
        }
        (Kind::Tuple(items), Type::List(to) | Type::Set(to)) if !to.is_dynamic() => {
            (0..).zip(items.iter()).try_for_each(|(index, part)| {
                check_value(part, to).map_err(|error| error.inside(PathStep::Index(index)))
            })
        }
        _ => check(value.ty(), to),
    }
}

/// `check_one` gives `None` for an attribute that is absent.
fn check_attributes(
    object: &ObjectType,
    check_one: impl Fn(&str, &Type) -> Option<Result<(), PathError>>,
) -> Result<(), PathError> {
    object.iter().try_for_each(|(name, to)| match check_one(name, to) {
        Some(result) => result.map_err(|error| error.inside(PathStep::Attr(name.clone()))),
        None if object.is_optional(name) => Ok(()),
        None => Err(missing(name)),
    })
}

/// What the types alone rule out, even for a null, an unknown or an empty collection.
fn check(from: &Type, to: &Type) -> Result<(), PathError> {
    use Type::{Bool, Dynamic, List, Map, Number, Object, Set, String, Tuple};
    let at = |step: PathStep| move |error: PathError| error.inside(step);
    match (from, to) {
        _ if from == to => Ok(()),
        (Dynamic, _) | (_, Dynamic) | (Bool | Number, String) | (String, Bool | Number) => Ok(()),
        (List(from) | Set(from), List(to) | Set(to)) | (Map(from), Map(to)) => check(from, to),
        (Tuple(elements), List(to) | Set(to)) => {
            let to = element_target(from, to)?;
            (0..)
                .zip(elements.iter())
                .try_for_each(|(index, from)| check(from, &to).map_err(at(PathStep::Index(index))))
        }
        (Object(object), Map(to)) => {
            let to = element_target(from, to)?;
            object
                .iter()
                .try_for_each(|(name, from)| check(from, &to).map_err(at(PathStep::Key(name.clone()))))
        }
        (Tuple(from), Tuple(to)) if from.len() != to.len() => {
            Err(PathError::new(format!("expected {} elements, found {}", to.len(), from.len())))
        }
        (Tuple(from), Tuple(to)) => (0..)
            .zip(from.iter().zip(to.iter()))
            .try_for_each(|(index, (from, to))| check(from, to).map_err(at(PathStep::Index(index)))),
        (Object(from), Object(object)) => {
            check_attributes(object, |name, to| from.get(name).map(|from| check(from, to)))
        }
        (Map(from), Object(object)) => object
            .iter()
            .filter(|(name, _)| !object.is_optional(name))
            .try_for_each(|(name, to)| check(from, to).map_err(at(PathStep::Attr(name.clone())))),
        _ => Err(mismatch(from, to)),
    }
}

/// What the elements of `from` are converted to. For `any`, those of a tuple or object have to agree.
fn element_target(from: &Type, wanted: &Type) -> Result<Type, PathError> {
    if !wanted.is_dynamic() || from.children().next().is_none() {
        return Ok(wanted.clone());
    }
    let undecided = |common: &Type| {
        common.is_dynamic() && matches!(from, Type::Tuple(_)) && !from.children().all(Type::is_dynamic)
    };
    unify(from.children()).filter(|common| !undecided(common)).ok_or_else(mixed_elements)
}

/// Converts a value whose type has passed [`check`].
fn cast(value: &Value, to: &Type) -> Result<Value, PathError> {
    value.derive(|| Derivation::Converted(to.clone()), || cast_anew(value, to))
}

fn cast_anew(value: &Value, to: &Type) -> Result<Value, PathError> {
    let when_empty = |wanted: &Type| match value.ty().element() {
        Some(own) if wanted.is_dynamic() => own.clone(),
        _ => wanted.without_optional(),
    };
    let converted = match (value.kind(), to) {
        _ if to.is_dynamic() || value.ty() == to => return Ok(value.clone()),
        (Kind::Null(from), _) => Value::null(resolve(from, to)),
        (Kind::Unknown(_), _) => cast_unknown(value, resolve(value.ty(), to)),
        (Kind::Bool(value), Type::String) => Value::string(value.to_string()),
        (Kind::Number(number), Type::String) => Value::string(number.to_string()),
        (Kind::String(text), Type::Number) => {
            Value::number(text.parse::<crate::Number>().map_err(|error| PathError::new(error.to_string()))?)
        }
        (Kind::String(text), Type::Bool) => match text.as_str() {
            "true" | "1" => Value::bool(true),
            "false" | "0" => Value::bool(false),
            _ => return Err(PathError::new("only \"true\" and \"false\", in lower case, convert to a bool")),
        },
        (Kind::Set(items), Type::List(_)) if items.len() > 1 && !value.is_wholly_known() => {
            Value::unknown(resolve(value.ty(), to))
        }
        (_, Type::List(element)) => Value::list(when_empty(element), cast_elements(value, to)?),
        (_, Type::Set(element)) => {
            Value::set(when_empty(element), cast_elements(value, to)?.into_iter().map(unmark_null))
        }
        (Kind::Map(entries) | Kind::Object(entries), Type::Map(element)) => {
            Value::map(when_empty(element), entries.keys().zip(cast_elements(value, to)?))
        }
        (Kind::Tuple(_), Type::Tuple(types)) => {
            let items = value
                .children()
                .zip(types.iter())
                .map(|((step, item), to)| cast_child(value, step, item, to));
            Value::tuple(items.collect::<Result<Vec<_>, _>>()?)
        }
        (Kind::Map(_) | Kind::Object(_), Type::Object(object)) => {
            Value::object_of(to, cast_attributes(value, object)?)
        }
        _ => return Err(mismatch(value.ty(), to)),
    };
    Ok(converted.with_marks(value.marks()))
}

/// As in OpenTofu, a null loses its marks on becoming an attribute or a set's element.
fn unmark_null(value: Value) -> Value {
    if value.is_null() { value.unmark().0 } else { value }
}

fn cast_child(parent: &Value, step: PathStep, child: &Value, to: &Type) -> Result<Value, PathError> {
    // Optional attributes and the digits of numbers can make each part far larger than it was.
    crate::watchdog::afford(|| 0).map_err(|error| PathError::new(error.summary.to_lowercase()))?;
    cast(child, to).map_err(|error| {
        if parent.is_sensitive() { PathError::new(error.message) } else { error.inside(step) }
    })
}

fn cast_elements(value: &Value, collection: &Type) -> Result<Vec<Value>, PathError> {
    let target = element_target(value.ty(), collection.element().unwrap_or(&Type::Dynamic))?;
    let mut elements = value
        .children()
        .map(|(step, child)| cast_child(value, step, child, &target))
        .collect::<Result<Vec<_>, _>>()?;
    // An `any` deeper in the target lets the elements come out with different types. OpenTofu does not
    // reconcile them when a tuple becomes a set; but those of unknown parts may yet turn out to agree.
    let must_agree =
        matches!((value.kind(), collection), (Kind::Tuple(_), Type::Set(_))) && value.is_wholly_known();
    if target.has_dynamic() && !target.is_dynamic() && !elements.is_empty() && !must_agree {
        let common = unify(elements.iter().map(Value::ty)).ok_or_else(mixed_elements)?;
        elements = elements.iter().map(|element| cast(element, &common)).collect::<Result<_, _>>()?;
    }
    if have_one_type(&elements) { Ok(elements) } else { Err(mixed_elements()) }
}

/// Whether the values can be one collection's elements.
pub(crate) fn have_one_type<'a>(values: impl IntoIterator<Item = &'a Value>) -> bool {
    let mut types = values.into_iter().map(Value::ty).filter(|ty| !ty.is_dynamic());
    types.next().is_none_or(|first| types.all(|ty| ty == first))
}

fn cast_attributes(value: &Value, object: &ObjectType) -> Result<Vec<Value>, PathError> {
    let attribute = |(name, to): (&arcstr::ArcStr, &Type)| match value.get_attr(name) {
        Some(given) => {
            let step = PathStep::Attr(name.clone());
            if matches!(value.kind(), Kind::Map(_)) {
                check(given.ty(), to).map_err(|error| error.inside(step.clone()))?;
            }

            cast_child(value, step, given, to).map(unmark_null)
        }
        None if object.is_optional(name) => Ok(Value::null(to.without_optional())),
        None => Err(missing(name)),
    };
    object.iter().map(attribute).collect()
}

fn cast_unknown(value: &Value, to: Type) -> Value {
    let (mut min_length, max_length) = value.length_bounds();
    if matches!(to, Type::Set(_)) {
        min_length = min_length.min(1);
    }
    Value::refined(
        to,
        Refinements { not_null: value.is_never_null(), min_length, max_length, ..Refinements::NONE },
    )
}

/// The type that converting gives, where there is no value to look at: `to`, with each `any` taken from `from`.
fn resolve(from: &Type, to: &Type) -> Type {
    match to {
        _ if from.is_dynamic() || !to.has_dynamic() => to.without_optional(),
        Type::Dynamic => from.clone(),
        Type::Object(object) => Type::object(object.iter().map(|(name, to)| {
            (name, resolve(from.attribute(name).or(from.element()).unwrap_or(&Type::Dynamic), to))
        })),
        Type::Tuple(elements) => {
            Type::tuple(from.children().zip(elements.iter()).map(|(from, to)| resolve(from, to)))
        }
        _ => to.map_element(|to| resolve(&unify(from.children()).unwrap_or(Type::Dynamic), to)),
    }
}
