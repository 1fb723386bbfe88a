//! Whatever decodes has the type that was asked for, and survives being encoded and decoded again.

use std::fmt::Debug;

use nigari_value::{PathError, Type, Value};

/// A type for each kind of value, chosen by an input's first byte.
pub fn type_for(selector: u8) -> Type {
    let object = || Type::object([("a", Type::String), ("b", Type::list(Type::Number))]);
    match selector % 10 {
        0 => Type::Bool,
        1 => Type::Number,
        2 => Type::String,
        3 => Type::list(Type::Dynamic),
        4 => Type::set(Type::Number),
        5 => Type::set(object()),
        6 => Type::map(Type::Dynamic),
        7 => Type::tuple([Type::Bool, Type::Dynamic]),
        8 => object(),
        _ => Type::Dynamic,
    }
}

/// The first encoding may round a number, so it is the second that must agree with it.
pub fn check_round_trip<E: PartialEq + Debug>(
    value: &Value,
    ty: &Type,
    encode: impl Fn(&Value, &Type) -> Result<E, PathError>,
    decode: impl Fn(&E, &Type) -> Result<Value, PathError>,
) {
    assert!(value.ty().conforms_to(ty), "{value:?} is no {ty}");
    let first = encode(value, ty).expect("a decoded value encodes");
    let again = decode(&first, ty).expect("an encoded value decodes");
    assert_eq!(encode(&again, ty), Ok(first));
}
