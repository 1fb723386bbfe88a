//! Conversion, unification, the order of sets, and equality with unknowns.

use super::{ty, value};
use crate::{Marks, Type, Value, convert, json, unify};

fn converted(from: &str, to: &str) -> Result<String, String> {
    let result = convert(&value(from), &ty(to)).map_err(|error| error.to_string())?;
    Ok(format!("{} {}", json::encode_plain(&result).unwrap(), result.ty()))
}

#[test]
fn any_takes_the_elements_common_type() {
    assert_eq!(
        converted(r#"[1,"a",null]"#, r#"["list","dynamic"]"#).unwrap(),
        r#"["1","a",null] list(string)"#
    );
    assert_eq!(converted("[[1],[]]", r#"["list","dynamic"]"#).unwrap(), "[[1],[]] list(list(number))");
    assert!(converted("[1,true]", r#"["list","dynamic"]"#).is_err());
}

#[test]
fn optional_attributes_become_null_and_extra_ones_go() {
    let constraint = r#"["object",{"a":"number","b":"bool"},["b"]]"#;
    assert_eq!(
        converted(r#"{"a":"1","c":2}"#, constraint).unwrap(),
        r#"{"a":1,"b":null} object({a = number, b = bool})"#
    );
    assert_eq!(converted("{}", constraint).unwrap_err(), r#"the attribute "a" is missing"#);
}

#[test]
fn errors_do_not_name_the_keys_of_a_sensitive_value() {
    for text in [r#"{"hunter2":"x"}"#, r#"{"hunter2":[]}"#] {
        let error = convert(&value(text).with_marks(Marks::SENSITIVE), &Type::map(Type::Number)).unwrap_err();
        assert!(error.path.is_empty());
    }
}

#[test]
fn sets_sort_primitives_by_value_and_the_rest_by_text() {
    assert_eq!(converted("[10,null,9,10]", r#"["set","number"]"#).unwrap(), "[9,10,null] set(number)");
    assert_eq!(
        converted("[[9],[10]]", r#"["set",["list","number"]]"#).unwrap(),
        "[[10],[9]] set(list(number))"
    );
    let unknowns = Value::set(Type::String, [Value::unknown(Type::String), Value::unknown(Type::String)]);
    assert_eq!(unknowns.length_bounds(), (1, Some(2)));
}

#[test]
fn unification_prefers_the_general_type() {
    let common = |a: &str, b: &str| unify([&ty(a), &ty(b)]).map(|ty| ty.to_string());
    assert_eq!(common(r#"["set","number"]"#, r#"["list","string"]"#).unwrap(), "list(string)");
    assert_eq!(common(r#"["object",{"a":"bool"}]"#, r#"["object",{"b":"string"}]"#).unwrap(), "map(string)");
    assert_eq!(common(r#"["tuple",[]]"#, r#"["object",{}]"#), None);
}

#[test]
fn refinements_can_decide_equality() {
    let id = Value::unknown(Type::String).refine(|known| known.prefix = "i-".into());
    assert_eq!(id.known_equal(&"vpc-1".into()), Some(false));
    assert_eq!(id.known_equal(&"i-1".into()), None);
    assert_eq!(id.known_equal(&Value::NULL), None);
    assert_eq!(id.refine_not_null().known_equal(&Value::NULL), Some(false));
}

#[test]
fn a_value_without_contents_is_as_large_as_its_type() {
    let doubled = |ty: Type, _| Type::object([("a", ty.clone()), ("b", Type::tuple([ty]))]);
    let huge = Type::list((0..40).fold(Type::String, doubled));
    let empty = Value::list(huge.element().unwrap().clone(), []);
    for hollow in [Value::null(huge.clone()), Value::unknown(huge), empty] {
        let outer = Value::tuple([hollow]);
        assert!(outer.weight() > 1 << 40);
        assert_eq!(outer.depth(), 82);
    }
}
