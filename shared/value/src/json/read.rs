//! Reading values from JSON.

use arcstr::ArcStr;
use serde_json::value::RawValue;

use super::decode_type;
use super::level::{Level, parse, split};
use crate::codec::{Mapping, descend, read_sequence, unexpected};
use crate::{Number, PathError, Type, Value, convert};

/// Missing attributes are null, and primitives are converted where they can be.
pub fn decode(text: &str, ty: &Type) -> Result<Value, PathError> {
    read_value(parse(text)?, ty, 0)
}

/// Reads plain JSON: an array is a tuple, and an object is an object.
pub fn decode_implied(text: &str) -> Result<Value, PathError> {
    read_implied(parse(text)?, 0)
}

fn read_number(text: &str) -> Result<Value, PathError> {
    text.parse::<Number>().map(Value::number).map_err(|error| PathError::new(error.to_string()))
}

fn read_implied(raw: &RawValue, depth: usize) -> Result<Value, PathError> {
    Ok(match split(raw)? {
        Level::Null => Value::NULL,
        Level::Bool(value) => Value::bool(value),
        Level::Number(text) => read_number(text)?,
        Level::String(text) => Value::string(&*text),
        Level::Array(items) => {
            let depth = descend(depth)?;
            Value::tuple(
                items.into_iter().map(|item| read_implied(item, depth)).collect::<Result<Vec<_>, _>>()?,
            )
        }
        Level::Object(entries) => {
            let depth = descend(depth)?;
            let entries =
                entries.into_iter().map(|(key, item)| Ok((ArcStr::from(&*key), read_implied(item, depth)?)));
            let entries = entries.collect::<Result<Vec<_>, PathError>>()?;
            let object = Value::object(entries.clone());
            let overridden = |(key, item): &(ArcStr, Value)| {
                object.get_attr(key).is_some_and(|last| last.ty() != item.ty())
            };
            if object.len() < entries.len() && entries.iter().any(overridden) {
                return Err(PathError::new("an object repeats a key with a value of another type"));
            }
            object
        }
    })
}

fn read_value(raw: &RawValue, ty: &Type, depth: usize) -> Result<Value, PathError> {
    match (split(raw)?, ty) {
        (Level::Null, _) => Ok(Value::null(ty.clone())),
        (level, Type::Dynamic) => read_wrapped(level, depth),
        (Level::Number(text), Type::Number) => read_number(text),
        (Level::Number(text), Type::String) => Ok(Value::string(text)),
        (Level::Bool(value), _) => convert(&Value::bool(value), ty),
        (Level::String(text), Type::String) => Ok(Value::string(&*text)),
        (Level::String(text), _) => convert(&Value::string(&*text), ty),
        (Level::Number(_), _) => Err(unexpected(ty)),
        (Level::Array(items), _) => {
            let depth = descend(depth)?;
            read_sequence(ty, items.len(), |at, ty| read_value(items[at], ty, depth))
        }
        (Level::Object(entries), _) => {
            let (depth, mut mapping) = (descend(depth)?, Mapping::new(ty)?);
            entries
                .into_iter()
                .try_for_each(|(key, item)| mapping.read(&key, |ty| read_value(item, ty, depth)))?;
            mapping.finish()
        }
    }
}

fn read_wrapped(level: Level<'_>, depth: usize) -> Result<Value, PathError> {
    let members = if let Level::Object(members) = level { members } else { Vec::new() };
    let member = |name: &str| members.iter().find(|(key, _)| key == name).map(|(_, member)| *member);
    if let (Some(value), Some(ty), 2) = (member("value"), member("type"), members.len()) {
        let ty = decode_type(ty.get())?;
        // A wrapper that says `dynamic` again has to count, or wrappers could nest without end.
        return read_value(value, &ty, if ty.is_dynamic() { descend(depth)? } else { depth });
    }
    Err(PathError::new("expected an object with just the keys \"value\" and \"type\""))
}
