//! Values as the MessagePack that providers speak. Both sides know the type; a value whose type is given as `any`
//! is a pair of its type's JSON and itself, and an unknown is an extension.

mod read;
mod write;

pub use read::decode;
pub use write::encode;

use crate::{Kind, Type, Value};

const PLAIN_UNKNOWN: i8 = 0;
/// Its payload is a map from the keys below.
const REFINED_UNKNOWN: i8 = 12;

const IS_NULL: u8 = 1;
const PREFIX: u8 = 2;
const LOWER_BOUND: u8 = 3;
const UPPER_BOUND: u8 = 4;
const MIN_LENGTH: u8 = 5;
const MAX_LENGTH: u8 = 6;

/// The value as it would come back from being encoded, but with its marks: a number that fits a machine integer or
/// a double has only that precision afterwards. OpenTofu passes every output through this encoding.
pub fn with_encoded_precision(value: &Value) -> Value {
    fn has_number(value: &Value) -> bool {
        value.as_number().is_some() || value.values().any(has_number)
    }
    let round = || match value.kind() {
        Kind::Number(_) => encode(value, &Type::Number)
            .and_then(|bytes| decode(&bytes, &Type::Number))
            .map_or_else(|_| value.clone(), |number| number.with_marks(value.marks())),
        _ if has_number(value) => value.map_children(|_, child| with_encoded_precision(child)),
        _ => value.clone(),
    };
    let Ok(rounded) =
        value.derive(|| crate::Derivation::Rounded, || Ok::<_, std::convert::Infallible>(round()));
    rounded
}
