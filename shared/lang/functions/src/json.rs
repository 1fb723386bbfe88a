//! `jsonencode` and `jsondecode`.

use nigari_value::{Refinements, Type, Value, json};

use crate::call::{Call, Outcome, bad_argument};
use crate::function::{ANY, Function, STRING};

pub fn functions() -> Vec<Function> {
    vec![
        Function::new("jsonencode", [ANY.null().unknown().untyped()], Type::String, jsonencode),
        Function::generic("jsondecode", [STRING], decoded_type, |call| {
            json::decode_implied(call.text(0)?).map_err(|error| bad_argument(0, error))
        })
        .nullable(),
    ]
}

fn jsonencode(call: &Call) -> Outcome {
    let value = &call.args[0];
    if value.is_wholly_known() {
        return json::encode_plain(value)
            .map(Value::from)
            .map_err(|error| call.invalid(0, "it has no JSON form", error));
    }
    let prefix = match value.ty() {
        _ if !value.is_never_null() => "",
        Type::String => "\"",
        Type::Map(_) | Type::Object(_) => "{",
        Type::List(_) | Type::Set(_) | Type::Tuple(_) => "[",
        Type::Dynamic | Type::Bool | Type::Number => "",
    };
    Ok(Value::refined(Type::String, Refinements { prefix: prefix.into(), ..Refinements::NONE }))
}

/// The first character of an unknown text can tell the type.
fn decoded_type(call: &Call) -> Outcome<Type> {
    match call.args[0].refinements().and_then(|known| known.prefix.trim_start().chars().next()) {
        None | Some('{' | '[' | 'n') => Ok(Type::Dynamic),
        Some('"') => Ok(Type::String),
        Some('t' | 'f') => Ok(Type::Bool),
        Some('-' | '.' | '0'..='9') => Ok(Type::Number),
        Some(_) => Err(bad_argument(0, "no JSON value starts as this text does")),
    }
}
