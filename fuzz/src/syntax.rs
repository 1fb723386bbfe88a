//! Whatever parses can be analysed and evaluated without a panic, and every error points into the source.

use std::sync::LazyLock;

use nigari_lang::{Body, CallError, Error, Expr, Keys, Resolved, Scope, Traversal};
use nigari_value::schema::{Attribute, Block, NestedBlock, Nesting};
use nigari_value::{Diagnostics, Marks, Span, Type, Value, convert};

/// Names of one letter, which a fuzzer finds quickly, for values that the syntax cannot write.
struct Letters;

impl Scope for Letters {
    fn resolve(&self, traversal: &Traversal, _: &dyn Keys) -> Result<Resolved, Error> {
        let pair = || [Value::from("a"), Value::from("b")];
        let value = match traversal.root.as_str() {
            "l" => Value::list(Type::String, pair()),
            "s" => Value::set(Type::String, pair()),
            "m" => Value::map(Type::Number, [("a", Value::from(1))]),
            "x" => Value::tuple(pair()).with_marks(Marks::SENSITIVE),
            "n" => Value::unknown(Type::Number),
            "t" => Value::unknown(Type::String),
            "u" => Value::unknown(Type::list(Type::object([("a", Type::Bool)]))),
            _ => Value::DYNAMIC,
        };
        Ok(Resolved { value, consumed: 0 })
    }

    fn call(&self, name: &str, arguments: &[Value], _: &Span) -> Result<Value, CallError> {
        let collection = match name {
            "l" => Type::list,
            "s" => Type::set,
            "m" => Type::map,
            _ => return Err(CallError::NoSuchFunction { suggestion: None }),
        };
        convert(arguments.first().unwrap_or(&Value::NULL), &collection(Type::Dynamic))
            .map_err(|error| CallError::Argument { index: 0, message: error.to_string() })
    }
}

static SCHEMA: LazyLock<Block> = LazyLock::new(|| {
    let leaf = || Block::new([("a", Attribute::optional(Type::String))], []);
    let arguments = [
        ("a", Attribute::optional(Type::Dynamic)),
        ("e", Attribute::optional(Type::set(leaf().implied_type().clone()))),
    ];
    let nestings = [("b", Nesting::List), ("c", Nesting::Set), ("d", Nesting::Map), ("f", Nesting::Single)];
    Block::new(arguments, nestings.map(|(name, nesting)| (name, NestedBlock::new(nesting, leaf()))))
});

fn points_into<T>(source: &str, result: Result<T, impl Into<Diagnostics>>) -> Option<T> {
    let mut errors = Diagnostics::new();
    let value = errors.take(result);
    assert!(value.is_some() || errors.has_errors());
    for error in errors {
        assert!(error.span.as_ref().is_some_and(|span| source.get(span.range()).is_some()), "{error:?}");
    }
    value
}

pub fn check_expression(source: &str, parsed: Result<Expr, Diagnostics>) {
    let Some(expr) = points_into(source, parsed) else { return };
    drop((nigari_lang::references(&expr), expr.unquoted()));
    points_into(source, expr.as_traversal());
    points_into(source, nigari_lang::evaluate_constant(&expr));
    points_into(source, nigari_lang::evaluate(&expr, &Letters));
    points_into(source, nigari_lang::type_constraint(&expr));
}

pub fn check_body(source: &str, parsed: Result<Body, Diagnostics>) {
    let Some(body) = points_into(source, parsed) else { return };
    drop(nigari_lang::body_references(&body, &SCHEMA));
    points_into(source, nigari_lang::decode(&body, &SCHEMA, &Letters));
    for attribute in body.attributes(&mut Diagnostics::new()) {
        check_expression(source, Ok(attribute.expr));
    }
}
