//! The evaluator's contract with its scope, and type constraints.

use nigari_value::{Marks, Value, convert};

use super::{evaluated, expr, summaries, value};
use crate::{ErrorKind, evaluate_constant, type_constraint};

#[test]
fn a_scope_evaluates_a_key_with_the_names_bound_there_and_the_evaluator_takes_the_other_steps() {
    assert_eq!(value("[for v in [1, 2] : echo[v * 10].key]"), value("[10, 20]"));
    assert_eq!(value("[for echo in [[7]] : echo[0]]"), value("[7]"));
}

#[test]
fn each_kind_of_error_is_dropped_only_where_it_may_be() {
    let kind = |source| evaluated(source).err().map(|error| error.kind);
    assert_eq!(kind("try(nope(), 1)"), None);
    assert_eq!(kind("try(uncatchable(), 1)"), Some(ErrorKind::Uncatchable));
    assert_eq!(kind("can([nope(), uncatchable()])"), Some(ErrorKind::Uncatchable));
    assert_eq!(kind("true ? 1 : uncatchable()"), None);
    assert_eq!(kind("true ? 1 : fatal()"), Some(ErrorKind::Fatal));
    assert_eq!(kind("true || can(echo[fatal()])"), Some(ErrorKind::Fatal));
    assert_eq!(kind("try(1, fatal())"), None);
}

#[test]
fn a_branch_that_fails_still_decides_the_type() {
    assert_eq!(value("true ? 1 : \"a${nope()}\""), "1".into());
}

#[test]
fn expansion_marks_each_argument() {
    assert_eq!(value("all(0, secrets...)[0]").marks(), Marks::NONE);
    assert_eq!(value("all(0, secrets...)[2]"), Value::from(2).with_marks(Marks::SENSITIVE));
    assert_eq!(value("all(unknown...)"), Value::DYNAMIC);
}

#[test]
fn an_error_in_a_loop_is_reported_once() {
    assert_eq!(
        summaries(&evaluated("[for v in [1, 2, 3] : v.a]").unwrap_err().diagnostics),
        ["Unsupported attribute"]
    );
}

#[test]
fn an_error_shows_no_sensitive_key() {
    for source in [
        "{ a = 1 }[\"x${secrets[0] + 41}\"]",
        "{ for v in secrets : v * 0 + 42 => v }",
        "[1][secrets[0] + 41]",
    ] {
        assert!(!evaluated(source).unwrap_err().diagnostics.to_string().contains("42"), "{source}");
    }
}

#[test]
fn a_constant_has_no_variables_or_calls() {
    assert_eq!(evaluate_constant(&expr("[for v in [1] : v + 1]")).unwrap(), value("[2]"));
    assert_eq!(
        summaries(&evaluate_constant(&expr("[a, try(1)]")).unwrap_err()),
        ["Variables not allowed", "Function calls not allowed"]
    );
}

#[test]
fn defaults_fill_absent_and_null_attributes_at_any_depth() {
    let source = "map(object({ a = optional(number, \"1\"), b = optional(object({ c = optional(bool, true) }), {}), d = optional(string) }))";
    let constraint = type_constraint(&expr(source)).unwrap();
    let converted = |source| constraint.conform(&value(source), Marks::NONE).unwrap();
    let spelled_out = value("{ x = { a = 1, b = { c = true } }, y = { a = 1, b = { c = false } } }");
    assert_eq!(
        converted("{ x = {}, y = { a = null, b = { c = false } } }"),
        convert(&spelled_out, &constraint.ty).unwrap()
    );
    assert!(converted("{ x = { a = text } }").get_attr("x").unwrap().get_attr("a").unwrap().is_never_null());
}

#[test]
fn malformed_types_are_refused() {
    for source in [
        "strin",
        "\"string\"",
        "list",
        "string()",
        "list(string, 1)",
        "optional(string)",
        "tuple(string)",
        "object({ \"a\" = bool })",
        "object({ a = bool, a = bool })",
        "object({ a = optional(bool, 2) })",
        "object({ a = optional(bool, b) })",
    ] {
        assert!(type_constraint(&expr(source)).is_err(), "{source}");
    }
}

#[test]
fn a_large_value_is_converted_once_and_keeps_the_marks_that_it_has_each_time() {
    let large = Value::object((0..100).map(|key: i32| (key.to_string(), Value::object([("a", key.into())]))));
    let source = "object({ all = map(object({ a = string, b = optional(bool, true) })), own = number })";
    let constraint = type_constraint(&expr(source)).unwrap();
    let converted = |own: i32, marks| {
        let given = Value::object([("all", large.clone().with_marks(marks)), ("own", own.into())]);
        constraint.conform(&given, Marks::NONE).unwrap().get_attr("all").unwrap().clone()
    };
    let (first, second) = (converted(1, Marks::NONE), converted(2, Marks::NONE));
    assert_eq!(first.get_attr("7"), Some(&value(r#"{ a = "7", b = true }"#)));
    assert!(std::ptr::eq(first.as_entries().unwrap(), second.as_entries().unwrap()));
    assert!(converted(3, Marks::SENSITIVE).is_sensitive());
    assert!(!converted(4, Marks::NONE).is_sensitive());
}
