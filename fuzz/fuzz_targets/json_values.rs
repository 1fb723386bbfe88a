//! Values and types as state files hold them.
#![no_main]

use nigari_fuzz::codec::{check_round_trip, type_for};
use nigari_value::{Type, Value, json};

fn check(value: &Value, ty: &Type) {
    check_round_trip(value, ty, json::encode, |text, ty| json::decode(text, ty));
}

libfuzzer_sys::fuzz_target!(|input: &str| {
    let Some((selector, text)) = input.bytes().next().zip(input.get(1..)) else { return };
    let ty = type_for(selector);
    if let Ok(value) = json::decode(text, &ty) {
        check(&value, &ty);
    }
    if let Ok(value) = json::decode_implied(text) {
        check(&value, &Type::Dynamic);
    }
    if let Ok(ty) = json::decode_type(text) {
        assert_eq!(json::decode_type(&json::encode_type(&ty)), Ok(ty));
    }
});
