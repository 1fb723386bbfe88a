//! The attribute and index operators on one value.

use nigari_value::{Diagnostic, Kind, Type, Value, convert, did_you_mean};

use super::describe;

/// `try(a.b, c)` fails often, so only an object up to this size is searched for a similar name.
const MAX_SEARCHED: usize = 100;

/// `value.name`. The error has no source range.
pub fn get_attribute(value: &Value, name: &str) -> Result<Value, Diagnostic> {
    if value.is_null() {
        let detail = format!("This value is null, so it has no attribute {name:?}.");
        return Err(Diagnostic::error("Attribute of a null value", detail));
    }
    member(value, name).map(|found| found.with_marks(value.marks())).ok_or_else(|| no_attribute(value, name))
}

/// `collection[key]`. The error has no source range.
pub fn index(collection: &Value, key: &Value) -> Result<Value, Diagnostic> {
    let invalid = |detail: String| Diagnostic::error("Invalid index", detail);
    if collection.is_null() {
        return Err(invalid("This value is null, so it has no elements.".to_owned()));
    }
    if key.is_null() {
        return Err(invalid("The key is null.".to_owned()));
    }
    let key_type = match (collection.kind(), shape(collection)) {
        (_, Some(Type::Dynamic)) => return Ok(Value::DYNAMIC.with_marks(collection.marks())),
        _ if key.ty().is_dynamic() => return Ok(Value::DYNAMIC.with_marks(collection.marks())),
        (Kind::List(_) | Kind::Tuple(_), _) | (_, Some(Type::List(_) | Type::Tuple(_))) => Type::Number,
        (Kind::Map(_) | Kind::Object(_), _) | (_, Some(Type::Map(_) | Type::Object(_))) => Type::String,
        (Kind::Set(_), _) | (_, Some(Type::Set(_))) => {
            return Err(invalid(
                "A set's elements have no keys or positions. Iterate over it, or use tolist.".into(),
            ));
        }
        _ => return Err(invalid(format!("This is {}, which has no elements.", describe(collection)))),
    };
    let key = convert(key, &key_type)
        .map_err(|error| invalid(format!("This key does not suit the collection: {error}.")))?;
    let found = match (key.kind(), shape(collection)) {
        // OpenTofu checks no key against an unknown object's type, unlike the name after a dot.
        (Kind::Unknown(_), _) | (_, Some(Type::List(_) | Type::Map(_) | Type::Object(_))) => {
            let element = collection.ty().element().cloned().unwrap_or(Type::Dynamic);
            return Ok(Value::unknown(element).with_marks(collection.marks()));
        }
        (Kind::Number(position), _) => position.to_usize().and_then(|position| element(collection, position)),
        _ => key.as_str().and_then(|name| member(collection, name)),
    };
    // As in OpenTofu, a key's marks pass to an element of a collection or a tuple, but not to an attribute.
    let is_object = matches!(collection.kind(), Kind::Object(_));
    let marks = if is_object { collection.marks() } else { collection.marks() | key.marks() };
    found.map(|found| found.with_marks(marks)).ok_or_else(|| invalid(no_element(collection, &key)))
}

/// The type of an unknown value. A known one is read directly, because building a large value's type is not free.
fn shape(value: &Value) -> Option<&Type> {
    value.is_unknown().then(|| value.ty())
}

fn member(value: &Value, name: &str) -> Option<Value> {
    match shape(value) {
        None => value.get_attr(name).cloned(),
        Some(Type::Dynamic) => Some(Value::DYNAMIC),
        Some(Type::Map(element)) => Some(Value::unknown(Type::clone(element))),
        Some(ty) => ty.attribute(name).cloned().map(Value::unknown),
    }
}

fn element(value: &Value, position: usize) -> Option<Value> {
    match shape(value) {
        None => value.as_items()?.get(position).cloned(),
        Some(ty) => ty.as_tuple()?.get(position).cloned().map(Value::unknown),
    }
}

fn no_attribute(value: &Value, name: &str) -> Diagnostic {
    let detail = match value.ty() {
        Type::Map(_) => format!("This map has no key {name:?}."),
        Type::Object(object) => {
            let searched =
                if object.len() > MAX_SEARCHED || value.marks().is_secret() { 0 } else { object.len() };
            let names = object.iter().take(searched).map(|(name, _)| name);
            format!("This object has no attribute {name:?}.{}", did_you_mean(name, names))
        }
        ty if ty.is_sequence() => format!(
            "This is {}, which has no attributes. For the {name:?} of each element, write [*].{name}.",
            describe(value)
        ),
        _ => format!("This is {}, which has no attributes.", describe(value)),
    };
    Diagnostic::error("Unsupported attribute", detail)
}

fn no_element(collection: &Value, key: &Value) -> String {
    if (collection.marks() | key.marks()).is_secret() {
        return "The collection has no element with this key.".to_owned();
    }
    match (key.kind(), collection.length_bounds().0) {
        (Kind::Number(_), 0) => format!("There is no element {key}: the collection is empty."),
        (Kind::Number(_), length) => {
            format!("There is no element {key}: the positions are 0 to {}.", length - 1)
        }
        _ => format!("The collection has no element with the key {key}."),
    }
}
