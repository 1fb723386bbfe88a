//! Reading types from their JSON notation.

use std::cell::RefCell;
use std::collections::BTreeMap;

use arcstr::ArcStr;
use foldhash::HashMap;
use serde_json::value::RawValue;

use super::level::{Level, parse, split};
use crate::codec::descend;
use crate::{PathError, Type};

/// How many types a thread remembers, and the longest notation among them.
const ROOM: usize = 64;
const LONGEST: usize = 4096;

thread_local! {
    /// A dynamic value is written with its type, which the instances of a block have in common.
    static RECENT: RefCell<HashMap<Box<str>, Type>> = RefCell::default();
}

pub fn decode_type(text: &str) -> Result<Type, PathError> {
    if let Some(ty) = RECENT.with_borrow(|recent| recent.get(text).cloned()) {
        return Ok(ty);
    }
    let ty = read_type(parse(text)?, 0)?;
    if text.len() <= LONGEST {
        RECENT.with_borrow_mut(|recent| {
            if recent.len() == ROOM {
                recent.clear();
            }
            recent.insert(text.into(), ty.clone());
        });
    }
    Ok(ty)
}

fn read_type(raw: &RawValue, depth: usize) -> Result<Type, PathError> {
    let invalid = || PathError::new("this is not the JSON notation of a type");
    let parts = match split(raw)? {
        Level::String(name) => {
            return match &*name {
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
