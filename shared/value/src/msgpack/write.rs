//! Writing values as MessagePack.

use ::rmp::encode::{self as rmp, ValueWriteError};

use super::{
    IS_NULL, LOWER_BOUND, MAX_LENGTH, MIN_LENGTH, PLAIN_UNKNOWN, PREFIX, REFINED_UNKNOWN, UPPER_BOUND,
};
use crate::codec::{child_types, conforming};
use crate::{Kind, Number, PathError, Refinements, Type, Value, json};

/// Providers refuse refinements of more than a kilobyte.
const MAX_PREFIX_BYTES: usize = 255;

type Written = std::io::Result<()>;

/// Ignores marks.
pub fn encode(value: &Value, ty: &Type) -> Result<Vec<u8>, PathError> {
    let mut out = Vec::with_capacity(128);
    write_value(&mut out, &*conforming(value, ty)?, ty).map_err(|error| PathError::new(error.to_string()))?;
    Ok(out)
}

fn written<T>(result: Result<T, ValueWriteError>) -> Written {
    result.map(drop).map_err(Into::into)
}

fn write_value(out: &mut Vec<u8>, value: &Value, ty: &Type) -> Written {
    match value.kind() {
        _ if ty.is_dynamic() && !value.ty().is_dynamic() => {
            rmp::write_array_len(out, 2)?;
            rmp::write_bin(out, json::encode_type(value.ty()).as_bytes())?;
            write_value(out, value, value.ty())
        }
        Kind::Null(_) => rmp::write_nil(out),
        Kind::Unknown(unknown) => write_unknown(out, unknown.refinements()),
        Kind::Bool(value) => rmp::write_bool(out, *value),
        Kind::Number(number) => write_number(out, number),
        Kind::String(text) => written(rmp::write_str(out, text)),
        Kind::List(items) | Kind::Set(items) | Kind::Tuple(items) => {
            rmp::write_array_len(out, items.len() as u32)?;
            items.iter().zip(child_types(ty)).try_for_each(|(item, ty)| write_value(out, item, ty))
        }
        Kind::Map(entries) | Kind::Object(entries) => {
            rmp::write_map_len(out, entries.len() as u32)?;
            entries.iter().zip(child_types(ty)).try_for_each(|((key, item), ty)| {
                rmp::write_str(out, key)?;
                write_value(out, item, ty)
            })
        }
    }
}

/// A number that is neither a machine integer nor exactly a double travels as text.
fn write_number(out: &mut Vec<u8>, number: &Number) -> Written {
    if let Some(integer) = number.to_i64() {
        return written(rmp::write_sint(out, integer));
    }
    written(match number.to_exact_f64().filter(|_| !number.is_integer()) {
        Some(double) => rmp::write_f64(out, double),
        None => rmp::write_str(out, &number.to_string()),
    })
}

fn write_unknown(out: &mut Vec<u8>, refinements: &Refinements) -> Written {
    let Refinements { not_null, prefix, lower, upper, min_length, max_length } = refinements;
    let prefix = match prefix.len() {
        0 => None,
        1..=MAX_PREFIX_BYTES => Some(prefix.clone()),
        _ => Some(Refinements::safe_prefix(&prefix[..prefix.floor_char_boundary(MAX_PREFIX_BYTES)])),
    };
    let bound = |bound: &crate::Bound| Value::tuple([bound.value.clone().into(), bound.inclusive.into()]);
    let entries = [
        (IS_NULL, not_null.then(|| false.into())),
        (PREFIX, prefix.map(Value::from)),
        (LOWER_BOUND, lower.as_ref().map(bound)),
        (UPPER_BOUND, upper.as_ref().map(bound)),
        (MIN_LENGTH, (*min_length > 0).then(|| (*min_length).into())),
        (MAX_LENGTH, max_length.map(Value::from)),
    ];
    let entries: Vec<(u8, Value)> =
        entries.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
    let mut payload = Vec::new();
    if entries.is_empty() {
        payload.push(0);
    } else {
        rmp::write_map_len(&mut payload, entries.len() as u32)?;
    }
    for (key, value) in &entries {
        rmp::write_pfix(&mut payload, *key)?;
        write_value(&mut payload, value, value.ty())?;
    }
    rmp::write_ext_meta(
        out,
        payload.len() as u32,
        if entries.is_empty() { PLAIN_UNKNOWN } else { REFINED_UNKNOWN },
    )?;
    out.extend(payload);
    Ok(())
}
