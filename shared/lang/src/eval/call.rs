//! Function calls. `try`, `can` and `convert` live here, because they need their arguments unevaluated.

use std::borrow::Cow;
use std::fmt::Write;

use nigari_value::{Span, Type, Value};

use super::{Attempt, Bindings, Evaluator, describe};
use crate::ast::{Call, Expr, ExprKind};
use crate::scope::{CallError, Error, ErrorKind};
use crate::type_constraint::type_constraint;

impl Evaluator<'_> {
    pub(super) fn call(&mut self, call: &Call, span: &Span, bindings: Bindings<'_>) -> Value {
        let Some(scope) = self.scope else {
            return self.fail(span, "Function calls not allowed", "Only a constant belongs here.");
        };
        let Some(arguments) = self.expand(call, bindings) else { return Value::DYNAMIC };
        match call.name.strip_prefix("core::").unwrap_or(&call.name) {
            "try" => return self.first_success(&arguments, span, bindings),
            "can" => return self.succeeds(&arguments, span, bindings),
            "convert" => return self.converted(&arguments, span, bindings),
            _ => {}
        }
        let earlier = self.errors.len();
        let mut values = Vec::with_capacity(arguments.len());
        for argument in arguments.iter() {
            values.push(self.eval(argument, bindings));
        }
        if self.failed_since(earlier) {
            return Value::DYNAMIC;
        }
        scope.call(&call.name, &values, span).unwrap_or_else(|mut error| {
            // A function quotes its arguments in an error unless they are marked.
            if self.veil.is_secret() && matches!(error, CallError::Argument { .. } | CallError::Failed(_)) {
                let veiled: Vec<_> = values.iter().map(|value| value.clone().with_marks(self.veil)).collect();
                error = scope.call(&call.name, &veiled, span).err().unwrap_or(error);
            }
            self.call_failed(call, &arguments, span, error)
        })
    }

    /// Terraform's `convert`, whose second argument is a type.
    fn converted(&mut self, arguments: &[Expr], span: &Span, bindings: Bindings<'_>) -> Value {
        let [source, ty] = arguments else {
            return self.fail(span, "Error in function call", "convert takes a value and a type.");
        };
        let constraint = match type_constraint(ty) {
            Ok(constraint) => constraint,
            Err(errors) => return self.raise(errors),
        };
        let Some(value) = self.eval_cleanly(source, bindings) else { return Value::DYNAMIC };
        constraint.conform(&value, self.veil).unwrap_or_else(|cause| {
            let detail = format!("Argument 1 of convert is unsuitable: {cause}.");
            self.fail(&source.span, "Invalid function argument", detail)
        })
    }

    /// The arguments with a final `...` spelled out. `None` if that fails, or their number is not known.
    fn expand<'c>(&mut self, call: &'c Call, bindings: Bindings<'_>) -> Option<Cow<'c, [Expr]>> {
        let (true, Some((last, fixed))) = (call.expands_last, call.arguments.split_last()) else {
            return Some(Cow::Borrowed(&call.arguments));
        };
        let value = self.eval_cleanly(last, bindings)?;
        if value.is_null() || !(value.ty().is_sequence() || value.ty().is_dynamic()) {
            let detail =
                format!("Only a list, set or tuple can stand before ..., and this is {}.", describe(&value));
            self.fail(&last.span, "Invalid expanding argument", detail);
            return None;
        }
        // Each element becomes an expression, an argument, and that argument converted.
        let each = size_of::<Expr>() + size_of::<ExprKind>() + 2 * size_of::<Value>();
        self.affords(&last.span, || value.len() * each).then_some(())?;
        let literal = |item: &Value| Expr::literal(item.clone().with_marks(value.marks()), last.span.clone());
        Some(fixed.iter().cloned().chain(value.as_items()?.iter().map(literal)).collect())
    }

    fn call_failed(&mut self, call: &Call, arguments: &[Expr], span: &Span, error: CallError) -> Value {
        let name = &call.name;
        match error {
            CallError::NoSuchFunction { suggestion } => {
                let advice = suggestion.map(|other| format!(" Did you mean {other:?}?")).unwrap_or_default();
                self.fail(
                    &call.name_span,
                    "Call to unknown function",
                    format!("There is no function {name:?}.{advice}"),
                )
            }
            CallError::Argument { index, message } => {
                let detail = format!(
                    "Argument {} of {name} is unsuitable: {}.",
                    index + 1,
                    message.trim_end_matches('.')
                );
                self.fail(
                    arguments.get(index).map_or(span, |argument| &argument.span),
                    "Invalid function argument",
                    detail,
                )
            }
            CallError::Failed(message) => self.fail(
                span,
                "Error in function call",
                format!("{name} failed: {}.", message.trim_end_matches('.')),
            ),
            CallError::Other(Error { kind, diagnostics }) => {
                let diagnostics = diagnostics.into_iter().map(|diagnostic| diagnostic.or_at(span)).collect();
                self.raise(Error { kind, diagnostics })
            }
        }
    }

    /// The value, or the errors that were caught. An error that cannot be caught is raised, and gives an unknown.
    fn catch(&mut self, expr: &Expr, bindings: Bindings<'_>) -> Result<Value, Vec<Error>> {
        let Attempt { value, mut errors } = self.attempt(expr, bindings);
        if errors.iter().any(|error| error.kind != ErrorKind::Ordinary) {
            errors.retain(|error| error.kind != ErrorKind::Ordinary);
            self.errors.extend(errors);
            return Ok(Value::DYNAMIC);
        }
        if errors.is_empty() { Ok(value) } else { Err(errors) }
    }

    /// `try`. A value with an unknown in it may yet fail, so nothing is known of the result.
    fn first_success(&mut self, arguments: &[Expr], span: &Span, bindings: Bindings<'_>) -> Value {
        let mut caught = Vec::new();
        for argument in arguments {
            match self.catch(argument, bindings) {
                Ok(value) => return if value.is_wholly_known() { value } else { Value::DYNAMIC },
                Err(errors) => caught.extend(errors),
            }
        }
        let mut detail = "try needs at least one argument that succeeds.".to_owned();
        for diagnostic in caught.iter().flat_map(|error| &error.diagnostics) {
            _ = write!(detail, "\n- {diagnostic}");
        }
        self.fail(span, "Error in function call", detail)
    }

    /// `can`.
    fn succeeds(&mut self, arguments: &[Expr], span: &Span, bindings: Bindings<'_>) -> Value {
        let [argument] = arguments else {
            return self.fail(span, "Error in function call", "can takes exactly one argument.");
        };
        match self.catch(argument, bindings) {
            Ok(value) if !value.is_wholly_known() => Value::unknown(Type::Bool),
            outcome => Value::bool(outcome.is_ok()),
        }
    }
}
