//! Reading values and types from JSON. Each level is split into raw texts, which keeps numbers exact.

use std::collections::BTreeMap;

use arcstr::ArcStr;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_bytes::ByteBuf;
use serde_json::value::RawValue;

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

pub fn decode_type(text: &str) -> Result<Type, PathError> {
    read_type(parse(text)?, 0)
}

fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, PathError> {
    serde_json::from_str(text).map_err(invalid_json)
}

fn invalid_json(error: serde_json::Error) -> PathError {
    PathError::new(format!("invalid JSON: {error}"))
}

/// One level of a JSON document.
enum Level<'a> {
    Null,
    Bool(bool),
    Number(&'a str),
    String(ArcStr),
    Array(Vec<&'a RawValue>),
    Object(Vec<(ArcStr, &'a RawValue)>),
}

/// Reads an object's members in order, repeated keys included.
struct Members;

impl<'a> Visitor<'a> for Members {
    type Value = Vec<(ArcStr, &'a RawValue)>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| object.next_entry().transpose())
            .map(|entry| entry.map(|(key, member)| (repair(&key), member)))
            .collect()
    }
}

/// JSON can escape half of a surrogate pair, which is no character. Read as bytes, it is three invalid ones.
fn repair(string: &ByteBuf) -> ArcStr {
    let pieces = string
        .utf8_chunks()
        .flat_map(|chunk| [chunk.valid(), if chunk.invalid() == [0xed] { "\u{fffd}" } else { "" }]);
    str::from_utf8(string).map_or_else(|_| pieces.collect::<String>().into(), ArcStr::from)
}

fn split(raw: &RawValue) -> Result<Level<'_>, PathError> {
    let text = raw.get();
    Ok(match text.bytes().next() {
        Some(b'n') => Level::Null,
        Some(first @ (b't' | b'f')) => Level::Bool(first == b't'),
        Some(b'"') => Level::String(repair(&parse(text)?)),
        Some(b'[') => Level::Array(parse(text)?),
        Some(b'{') => Level::Object(
            serde_json::Deserializer::from_str(text).deserialize_map(Members).map_err(invalid_json)?,
        ),
        _ => Level::Number(text),
    })
}

fn read_number(text: &str) -> Result<Value, PathError> {
    text.parse::<Number>().map(Value::number).map_err(|error| PathError::new(error.to_string()))
}

fn read_implied(raw: &RawValue, depth: usize) -> Result<Value, PathError> {
    Ok(match split(raw)? {
        Level::Null => Value::NULL,
        Level::Bool(value) => Value::bool(value),
        Level::Number(text) => read_number(text)?,
        Level::String(text) => Value::string(text),
        Level::Array(items) => {
            let depth = descend(depth)?;
            Value::tuple(
                items.into_iter().map(|item| read_implied(item, depth)).collect::<Result<Vec<_>, _>>()?,
            )
        }
        Level::Object(entries) => {
            let depth = descend(depth)?;
            let entries = entries.into_iter().map(|(key, item)| Ok((key, read_implied(item, depth)?)));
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
        (Level::String(text), _) => convert(&Value::string(text), ty),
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
        let ty = read_type(ty, depth)?;
        // A wrapper that says `dynamic` again has to count, or wrappers could nest without end.
        return read_value(value, &ty, if ty.is_dynamic() { descend(depth)? } else { depth });
    }
    Err(PathError::new("expected an object with just the keys \"value\" and \"type\""))
}

fn read_type(raw: &RawValue, depth: usize) -> Result<Type, PathError> {
    let invalid = || PathError::new("this is not the JSON notation of a type");
    let parts = match split(raw)? {
        Level::String(name) => {
            return match name.as_str() {
                "dynamic" => Ok(Type::Dynamic),
                "bool" => Ok(Type::Bool),
                "number" => Ok(Type::Number),
                "string" => Ok(Type::String),
                _ => Err(invalid()),
            };
        }
        Level::Array(parts) => parts,
        _ => return Err(invalid()),
    };
    let [kind, argument, rest @ ..] = &parts[..] else { return Err(invalid()) };
    let depth = descend(depth)?;
    match (kind.get(), rest) {
        (r#""list""#, []) => read_type(argument, depth).map(Type::list),
        (r#""set""#, []) => read_type(argument, depth).map(Type::set),
        (r#""map""#, []) => read_type(argument, depth).map(Type::map),
        (r#""tuple""#, []) => {
            let elements = parse::<Option<Vec<&RawValue>>>(argument.get())?.into_iter().flatten();
            Ok(Type::tuple(elements.map(|element| read_type(element, depth)).collect::<Result<Vec<_>, _>>()?))
        }
        (r#""object""#, [] | [_]) => {
            let attributes =
                parse::<Option<BTreeMap<ArcStr, &RawValue>>>(argument.get())?.into_iter().flatten();
            let attributes = attributes.map(|(name, ty)| Ok((name, read_type(ty, depth)?)));
            let optional: Vec<ArcStr> = rest.first().map_or(Ok(Vec::new()), |names| parse(names.get()))?;
            Ok(Type::object_with_optional(attributes.collect::<Result<Vec<_>, PathError>>()?, optional))
        }
        _ => Err(invalid()),
    }
}
