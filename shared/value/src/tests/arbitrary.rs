//! Seeded generators of types, and of values that have them.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::{Bound, Marks, Number, Refinements, Type, Value};

pub fn seeded() -> Config {
    Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn number() -> impl Strategy<Value = Number> {
    prop_oneof![
        any::<i64>().prop_map(Number::from),
        any::<u64>().prop_map(Number::from),
        (-1e9..1e9).prop_map(|double| Number::from_f64(double).unwrap()),
        "-?[0-9]{1,30}\\.[0-9]{1,30}(e-?[0-9])?".prop_map(|text| text.parse().unwrap()),
    ]
}

fn concrete_type() -> impl Strategy<Value = Type> {
    prop_oneof![Just(Type::Bool), Just(Type::Number), Just(Type::String)].prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            inner.clone().prop_map(Type::list),
            inner.clone().prop_map(Type::set),
            inner.clone().prop_map(Type::map),
            vec(inner.clone(), 0..3).prop_map(Type::tuple),
            btree_map("[a-c<é]{0,2}", inner, 0..3).prop_map(Type::object),
        ]
    })
}

fn unknown(ty: Type) -> impl Strategy<Value = Value> {
    (any::<bool>(), "[a-z]{0,3}", proptest::option::of(-9..9i64), 0..3usize).prop_map(
        move |(not_null, prefix, lower, min_length)| {
            let (prefix, lower) = (prefix.into(), lower.map(Bound::inclusive));
            Value::refined(
                ty.clone(),
                Refinements { not_null, prefix, lower, min_length, ..Refinements::NONE },
            )
        },
    )
}

fn value_of(ty: &Type) -> BoxedStrategy<Value> {
    let element = ty.element().cloned().unwrap_or(Type::Dynamic);
    let parts = || ty.children().map(value_of).collect::<Vec<_>>();
    let known = match ty.clone() {
        Type::Dynamic | Type::Bool => any::<bool>().prop_map(Value::from).boxed(),
        Type::Number => number().prop_map(Value::from).boxed(),
        Type::String => vec(any::<char>(), 0..6).prop_map(|chars| String::from_iter(chars).into()).boxed(),
        Type::List(_) => {
            vec(value_of(&element), 0..3).prop_map(move |items| Value::list(element.clone(), items)).boxed()
        }
        Type::Set(_) => {
            vec(value_of(&element), 0..3).prop_map(move |items| Value::set(element.clone(), items)).boxed()
        }
        Type::Map(_) => btree_map(".{0,2}", value_of(&element), 0..3)
            .prop_map(move |items| Value::map(element.clone(), items))
            .boxed(),
        Type::Tuple(_) => parts().prop_map(Value::tuple).boxed(),
        Type::Object(object) => parts()
            .prop_map(move |values| Value::object(object.iter().map(|(name, _)| name).zip(values)))
            .boxed(),
    };
    let marks = prop_oneof![8 => Just(Marks::NONE), 1 => Just(Marks::SENSITIVE), 1 => Just(Marks::EPHEMERAL)];
    let unmarked = prop_oneof![8 => known, 1 => Just(Value::null(ty.clone())), 1 => unknown(ty.clone())];
    (unmarked, marks).prop_map(|(value, marks)| value.with_marks(marks)).boxed()
}

/// With nulls, refined unknowns and marks at any depth.
pub fn any_value() -> impl Strategy<Value = Value> {
    concrete_type().prop_flat_map(|ty| value_of(&ty))
}
