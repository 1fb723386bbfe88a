//! Tests of the crate as its users see it.

mod addresses;
mod arbitrary;
mod codecs;
mod conversion;
mod numbers;
mod schemas;

use crate::{Type, Value, json};

fn value(text: &str) -> Value {
    json::decode_implied(text).unwrap()
}

fn ty(text: &str) -> Type {
    json::decode_type(text).unwrap()
}
