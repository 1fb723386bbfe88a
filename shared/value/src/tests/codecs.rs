//! Values as MessagePack, as JSON, in serde's form and as text.

use proptest::prelude::*;

use super::arbitrary::{any_value, seeded};
use super::{ty, value};
use crate::{MAX_DEPTH, Marks, Type, Value, json, msgpack};

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn msgpack_round_trips(value in any_value()) {
        for ty in [value.ty(), &Type::Dynamic] {
            prop_assert_eq!(msgpack::decode(&msgpack::encode(&value, ty)?, ty)?, value.unmarked_deep());
        }
    }

    #[test]
    fn json_round_trips(value in any_value()) {
        let value = value.unknown_as_null().unmarked_deep();
        for ty in [value.ty(), &Type::Dynamic] {
            prop_assert_eq!(&json::decode(&json::encode(&value, ty)?, ty)?, &value);
        }
    }

    #[test]
    fn serde_keeps_everything(value in any_value()) {
        prop_assert_eq!(&rmp_serde::from_slice::<Value>(&rmp_serde::to_vec(&value)?)?, &value);
        prop_assert_eq!(&serde_json::from_str::<Value>(&serde_json::to_string(&value)?)?, &value);
    }

    #[test]
    fn marks_come_off_and_go_back_on(value in any_value()) {
        let (bare, marks) = (value.unmarked_deep(), value.marked_paths());
        prop_assert_eq!(bare.deep_marks(), Marks::NONE);
        prop_assert_eq!(bare.mark_paths(&marks), value);
    }

    #[test]
    fn cut_msgpack_is_refused(value in any_value(), at in any::<prop::sample::Index>()) {
        let bytes = msgpack::encode(&value, &Type::Dynamic)?;
        prop_assert!(msgpack::decode(&bytes[..at.index(bytes.len())], &Type::Dynamic).is_err());
    }

    #[test]
    fn damaged_msgpack_never_gives_another_type(value in any_value(), at in any::<prop::sample::Index>(), byte: u8) {
        let mut bytes = msgpack::encode(&value, value.ty())?;
        *at.get_mut(&mut bytes) = byte;
        prop_assert!(msgpack::decode(&bytes, value.ty()).ok().is_none_or(|decoded| decoded.ty() == value.ty()));
    }
}

#[test]
fn msgpack_has_the_bytes_that_providers_expect() {
    let encode = |value: Value| msgpack::encode(&value, value.ty()).unwrap();
    assert_eq!(encode(Value::unknown(Type::String)), [0xd4, 0, 0]);
    assert_eq!(encode(Value::unknown(Type::String).refine_not_null()), [0xc7, 3, 12, 0x81, 1, 0xc2]);
    assert_eq!(encode(value("[1,0.5,0.1]")), b"\x93\x01\xcb\x3f\xe0\0\0\0\0\0\0\xa30.1");
    assert_eq!(msgpack::encode(&true.into(), &Type::Dynamic).unwrap(), b"\x92\xc4\x06\"bool\"\xc3");
}

#[test]
fn json_has_opentofus_text() {
    let text = json::encode(&value(r#"{"b":"<\u2028\u0001>","a":[1e2,1.50]}"#), &Type::Dynamic).unwrap();
    let expected = r#"{"value":{"a":[100,1.5],"b":"\u003c\u2028\u0001\u003e"},"type":["object",{"a":["tuple",["number","number"]],"b":"string"}]}"#;
    assert_eq!(text, expected);
    let optional = r#"["object",{"a":"bool","b":["map","dynamic"]},["b"]]"#;
    assert_eq!(json::encode_type(&ty(optional)), optional);
}

#[test]
fn errors_name_the_place() {
    let error = json::decode(r#"{"a":[1,{}]}"#, &ty(r#"["object",{"a":["list","number"]}]"#)).unwrap_err();
    assert_eq!(error.to_string(), "at .a[1]: expected number");
}

#[test]
fn deep_nesting_is_refused() {
    let arrays = |depth| "[".repeat(depth) + &"]".repeat(depth);
    let deepest = json::decode_implied(&arrays(MAX_DEPTH)).unwrap();
    assert_eq!(
        msgpack::decode(&msgpack::encode(&deepest, &Type::Dynamic).unwrap(), &Type::Dynamic).unwrap(),
        deepest
    );
    assert!(json::decode_implied(&arrays(MAX_DEPTH + 1)).is_err());
    assert!(json::decode_implied(&arrays(10_000)).is_err());
    assert!(json::decode_type(&(r#"["list","#.repeat(1000) + r#""bool""# + &"]".repeat(1000))).is_err());
    assert!(msgpack::decode(&b"\x92\xa9\"dynamic\"".repeat(10_000), &Type::Dynamic).is_err());
}

#[test]
fn marked_parts_are_never_formatted() {
    let value = Value::object([("key", Value::string("hunter2").with_marks(Marks::SENSITIVE))]);
    assert_eq!(value.to_string(), "{key = (sensitive value)}");
    assert!(!format!("{value:?}").contains("hunter2"));
    assert!(size_of::<Value>() <= 32);
}
