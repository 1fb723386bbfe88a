//! Tests of the language through its public functions. The end-to-end conformance suite has the bulk of
//! the expression cases; these cover what it cannot reach.

mod bodies;
mod decoding;
mod evaluation;
mod limits;
mod syntax;
mod uses;

use nigari_value::{Diagnostic, Diagnostics, Marks, Span, Type, Value};

use crate::{Body, CallError, Error, ErrorKind, Expr, Keys, Resolved, Scope, Traversal};

/// A few fixed names, and functions that fail in each way.
struct Fixture;

impl Scope for Fixture {
    fn resolve(&self, traversal: &Traversal, keys: &dyn Keys) -> Result<Resolved, Error> {
        let value = match (traversal.root.as_str(), traversal.steps.first().and_then(|step| step.key())) {
            ("echo", Some(key)) => {
                return Ok(Resolved { value: Value::object([("key", keys.evaluate(key)?)]), consumed: 1 });
            }
            ("unknown", _) => Value::DYNAMIC,
            ("secrets", _) => value("[1, 2]").with_marks(Marks::SENSITIVE),
            ("text", _) => Value::unknown(Type::String),
            _ => return Err(Diagnostic::error("Undeclared", "").into()),
        };
        Ok(Resolved { value, consumed: 0 })
    }

    fn call(&self, name: &str, arguments: &[Value], _: &Span) -> Result<Value, CallError> {
        match name {
            "all" => Ok(Value::tuple(arguments.iter().cloned())),
            "fatal" => Err(Error::fatal(Diagnostic::error("Fatal", "")).into()),
            "uncatchable" => {
                Err(Error::new(ErrorKind::Uncatchable, Diagnostic::error("Uncatchable", "")).into())
            }
            _ => Err(CallError::NoSuchFunction { suggestion: None }),
        }
    }
}

fn expr(source: &str) -> Expr {
    crate::parse_expression(&"test.tf".into(), source).unwrap()
}

fn evaluated(source: &str) -> Result<Value, Error> {
    crate::evaluate(&expr(source), &Fixture)
}

fn value(source: &str) -> Value {
    evaluated(source).unwrap()
}

/// In JSON syntax if it starts with a brace.
fn parsed(source: &str) -> Result<Body, Diagnostics> {
    crate::parse_file(&if source.starts_with('{') { "test.tf.json" } else { "test.tf" }.into(), source)
}

fn body(source: &str) -> Body {
    parsed(source).unwrap()
}

fn summaries(diagnostics: &Diagnostics) -> Vec<&str> {
    diagnostics.iter().map(|diagnostic| diagnostic.summary.as_str()).collect()
}
