//! Evaluates expressions.
//!
//! A part that fails records its error and yields an unknown value, and evaluation goes on. That is
//! observable: a conditional drops the errors of the branch that it does not take, but still uses its type.

mod access;
mod call;
mod collection;
mod conditional;
mod mention;
mod operator;
mod template;
mod traverse;

use nigari_value::{Diagnostic, Diagnostics, MAX_DEPTH, Marks, Span, Type, Value, convert, watchdog};

pub use self::access::{get_attribute, index};
pub(crate) use self::collection::is_iterable;
pub use self::mention::mentions;
use crate::ast::{Expr, ExprKind};
use crate::scope::{Error, ErrorKind, Scope};

pub fn evaluate(expr: &Expr, scope: &dyn Scope) -> Result<Value, Error> {
    Evaluator::run(Some(scope), |evaluator| evaluator.eval(expr, Bindings::NONE))
}

/// As [`evaluate`], and each error tells the values that its expression refers to.
pub fn evaluate_explained(expr: &Expr, scope: &dyn Scope) -> Result<Value, Error> {
    Evaluator::run_explained(scope, |evaluator| evaluator.eval(expr, Bindings::NONE))
}

/// The value with an unknown for each part that failed, and whether any did.
pub fn evaluate_partly(expr: &Expr, scope: &dyn Scope) -> (Value, Option<Error>) {
    let mut evaluator = Evaluator::new(Some(scope));
    let value = evaluator.eval(expr, Bindings::NONE);
    (value, evaluator.error())
}

/// Evaluates as OpenTofu 1.12 does, where whether a value is null is no secret unless the whole value is one.
pub fn evaluate_with_open_nulls(expr: &Expr, scope: &dyn Scope) -> Result<Value, Error> {
    let mut evaluator = Evaluator { open_nulls: true, ..Evaluator::new(Some(scope)) };
    let value = evaluator.eval(expr, Bindings::NONE);
    evaluator.error().map_or(Ok(value), Err)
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
    /// Whether errors get the values that they are about.
    explains: bool,
    /// See [`evaluate_with_open_nulls`].
    open_nulls: bool,
    /// The marks of the collections being iterated. Their elements are bound without them.
    pub veil: Marks,
}

/// A value with the errors that arose on the way to it, held back until it is known whether they count.
struct Attempt {
    value: Value,
    errors: Vec<Error>,
}

impl<'a> Evaluator<'a> {
    fn new(scope: Option<&'a dyn Scope>) -> Self {
        Self { scope, errors: Vec::new(), fatal: None, explains: false, open_nulls: false, veil: Marks::NONE }
    }

    pub fn run(
        scope: Option<&'a dyn Scope>,
        evaluate: impl FnOnce(&mut Self) -> Value,
    ) -> Result<Value, Error> {
        let mut evaluator = Self::new(scope);
        let value = evaluate(&mut evaluator);
        evaluator.error().map_or(Ok(value), Err)
    }

    /// `try` and untaken branches drop most errors, so only an evaluation that has failed is done again to explain.
    pub fn run_explained(
        scope: &'a dyn Scope,
        evaluate: impl Fn(&mut Self) -> Value,
    ) -> Result<Value, Error> {
        Self::run(Some(scope), &evaluate).map_err(|error| {
            if error.kind == ErrorKind::Fatal {
                return error;
            }
            let mut evaluator = Self { explains: true, ..Self::new(Some(scope)) };
            evaluate(&mut evaluator);
            evaluator.error().unwrap_or(error)
        })
    }

    fn error(self) -> Option<Error> {
        if self.fatal.is_some() {
            return self.fatal;
        }
        let kind = self.errors.iter().map(|error| error.kind).max()?;
        // A loop can raise one error once for each element.
        let mut seen = foldhash::HashSet::default();
        let all = self.errors.into_iter().flat_map(|error| error.diagnostics);
        let distinct = all.filter(|each| seen.insert(each.clone().with_values(Vec::new())));
        Some(Error { kind, diagnostics: distinct.collect() })
    }

    pub fn error_count(&self) -> usize {
        self.errors.len()
    }

    pub fn eval(&mut self, expr: &Expr, bindings: Bindings<'_>) -> Value {
        if self.fatal.is_some() {
            return Value::DYNAMIC;
        }
        let earlier = self.errors.len();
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
        if let Some(error) = watchdog::objection_to(&value) {
            return self.raise(Error::fatal(error.at(&expr.span)));
        }
        self.explain(earlier, expr, bindings);
        if value.depth() > MAX_DEPTH { self.too_deep(&expr.span) } else { value }
    }

    /// Whether the budget, if there is one, has room for `bytes` more. If not, the evaluation has failed.
    pub fn affords(&mut self, span: &Span, bytes: impl FnOnce() -> usize) -> bool {
        watchdog::afford(bytes).map_err(|error| self.raise(Error::fatal(error.at(span)))).is_ok()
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
