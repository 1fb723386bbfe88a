//! Evaluates expressions.
//!
//! A part that fails records its error and yields an unknown value, and evaluation goes on. That is
//! observable: a conditional drops the errors of the branch that it does not take, but still uses its type.

mod access;
mod call;
mod collection;
mod conditional;
mod operator;
mod template;
mod traverse;

use nigari_value::{Diagnostic, Diagnostics, MAX_DEPTH, Span, Type, Value, convert};

pub use self::access::{get_attribute, index};
pub(crate) use self::collection::is_iterable;
use crate::ast::{Expr, ExprKind};
use crate::scope::{Error, ErrorKind, Scope};

pub fn evaluate(expr: &Expr, scope: &dyn Scope) -> Result<Value, Error> {
    Evaluator::run(Some(scope), |evaluator| evaluator.eval(expr, Bindings::NONE))
}

/// Evaluates without variables or functions. A JSON string is plain text here, not a template.
pub fn evaluate_constant(expr: &Expr) -> Result<Value, Diagnostics> {
    Ok(Evaluator::run(None, |evaluator| evaluator.eval(expr, Bindings::NONE))?)
}

/// The names that the `for` expressions and dynamic blocks around a place bind, innermost first.
#[derive(Clone, Copy)]
pub(crate) struct Bindings<'a>(Option<&'a Binding<'a>>);

pub(crate) struct Binding<'a> {
    name: Option<&'a str>,
    value: &'a Value,
    outer: Bindings<'a>,
}

impl<'a> Bindings<'a> {
    pub const NONE: Self = Self(None);

    /// Runs `inside` with one more name bound, if there is a name.
    pub fn with<T>(self, name: Option<&str>, value: &Value, inside: impl FnOnce(Bindings<'_>) -> T) -> T {
        inside(Bindings(Some(&Binding { name, value, outer: self })))
    }

    fn get(self, name: &str) -> Option<&'a Value> {
        std::iter::successors(self.0, |binding| binding.outer.0)
            .find(|binding| binding.name == Some(name))
            .map(|binding| binding.value)
    }
}

pub(crate) struct Evaluator<'a> {
    scope: Option<&'a dyn Scope>,
    errors: Vec<Error>,
    /// Kept apart from `errors`, so that nothing can drop it.
    fatal: Option<Error>,
}

/// A value with the errors that arose on the way to it, held back until it is known whether they count.
struct Attempt {
    value: Value,
    errors: Vec<Error>,
}

impl<'a> Evaluator<'a> {
    pub fn run(
        scope: Option<&'a dyn Scope>,
        evaluate: impl FnOnce(&mut Self) -> Value,
    ) -> Result<Value, Error> {
        let mut evaluator = Self { scope, errors: Vec::new(), fatal: None };
        let value = evaluate(&mut evaluator);
        if let Some(fatal) = evaluator.fatal {
            return Err(fatal);
        }
        let Some(kind) = evaluator.errors.iter().map(|error| error.kind).max() else { return Ok(value) };
        // A loop can raise one error once for each element.
        let mut seen = foldhash::HashSet::default();
        let all = evaluator.errors.into_iter().flat_map(|error| error.diagnostics);
        Err(Error { kind, diagnostics: all.filter(|diagnostic| seen.insert(diagnostic.clone())).collect() })
    }

    pub fn eval(&mut self, expr: &Expr, bindings: Bindings<'_>) -> Value {
        if self.fatal.is_some() {
            return Value::DYNAMIC;
        }
        let value = match expr.kind() {
            ExprKind::Literal(value) | ExprKind::BareKey(value) => return value.clone(),
            ExprKind::Interpolation(inner) | ExprKind::Parentheses(inner) => {
                return self.eval(inner, bindings);
            }
            ExprKind::Template(parts) => self.template(parts, bindings),
            ExprKind::Repetition(each) => self.repetition(each, bindings),
            ExprKind::Tuple(elements) => self.tuple(elements, bindings),
            ExprKind::Object(items) => self.object(items, bindings),
            ExprKind::JsonObject(items) => self.json_object(items, bindings),
            ExprKind::JsonString { text, template } => self.json_string(text, template, bindings),
            ExprKind::Variable(traversal) => self.variable(traversal, bindings),
            ExprKind::Traverse { source, steps } => self.traverse(source, steps, bindings),
            ExprKind::Call(call) => self.call(call, &expr.span, bindings),
            ExprKind::Unary { operator, operand } => self.unary(*operator, operand, bindings),
            ExprKind::Binary { first, rest } => self.binary(first, rest, bindings),
            ExprKind::For(each) => self.for_expr(each, bindings),
            ExprKind::Conditional { condition, if_true, if_false } => {
                self.conditional(condition, if_true, if_false, bindings)
            }
        };
        if value.depth() > MAX_DEPTH { self.too_deep(&expr.span) } else { value }
    }

    fn too_deep(&mut self, span: &Span) -> Value {
        let detail = format!("Collections and objects may nest {MAX_DEPTH} levels deep.");
        self.raise(Error::fatal(Diagnostic::error("Value is nested too deeply", detail).at(span)))
    }

    fn attempt(&mut self, expr: &Expr, bindings: Bindings<'_>) -> Attempt {
        let earlier = self.errors.len();
        let value = self.eval(expr, bindings);
        Attempt { value, errors: self.errors.split_off(earlier) }
    }

    /// The value, or `None` if evaluating it raised an error.
    pub fn eval_cleanly(&mut self, expr: &Expr, bindings: Bindings<'_>) -> Option<Value> {
        let earlier = self.errors.len();
        let value = self.eval(expr, bindings);
        (!self.failed_since(earlier)).then_some(value)
    }

    fn failed_since(&self, earlier: usize) -> bool {
        self.errors.len() > earlier || self.fatal.is_some()
    }

    /// Records an error, and gives the value that stands in for the part that failed.
    pub fn raise(&mut self, error: impl Into<Error>) -> Value {
        let error = error.into();
        match error.kind {
            ErrorKind::Fatal => drop(self.fatal.get_or_insert(error)),
            ErrorKind::Ordinary | ErrorKind::Uncatchable => self.errors.push(error),
        }
        Value::DYNAMIC
    }

    pub fn fail(&mut self, span: &Span, summary: &str, detail: impl Into<String>) -> Value {
        self.raise(Diagnostic::error(summary, detail).at(span))
    }

    /// Converts a value that must not be null. `role` says what it is for, such as "condition".
    pub fn require(&mut self, value: &Value, ty: &Type, role: &str, span: &Span) -> Option<Value> {
        let detail = match convert(value, ty) {
            Ok(converted) if !value.is_null() => return Some(converted),
            Err(error) if !value.is_null() => format!("This value is not a usable {role}: {error}."),
            _ => format!("This {role} is null, but it must be a {ty}."),
        };
        self.fail(span, &format!("Invalid {role}"), detail);
        None
    }
}

/// "a string", "an object": for messages.
pub(crate) fn describe(value: &Value) -> String {
    match value.ty() {
        _ if value.is_null() => "null".to_owned(),
        Type::Object(_) => "an object".to_owned(),
        ty => format!("a {}", ty.friendly_name()),
    }
}
