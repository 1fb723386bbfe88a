//! Arguments that must be written as constants.

use arcstr::ArcStr;
use nigari_lang::{Content, Expr, evaluate_constant};
use nigari_value::{Span, Type, Value, convert};

use crate::report::Report;
use crate::{Constrained, Constraints};

pub(crate) fn string(content: &Content, name: &str, report: &mut Report) -> Option<ArcStr> {
    string_of(content.expr(name)?, name, report)
}

pub(crate) fn string_of(expr: &Expr, name: &str, report: &mut Report) -> Option<ArcStr> {
    typed(expr, name, &Type::String, report)?.as_str().map(ArcStr::from)
}

pub(crate) fn bool(content: &Content, name: &str, report: &mut Report) -> Option<bool> {
    typed(content.expr(name)?, name, &Type::Bool, report)?.as_bool()
}

fn typed(expr: &Expr, name: &str, ty: &Type, report: &mut Report) -> Option<Value> {
    let cause = match evaluate_constant(expr).map(|value| convert(&value, ty)) {
        Ok(Ok(value)) if !value.is_null() => return Some(value),
        Ok(Ok(_)) => format!("{name} must not be null."),
        Ok(Err(error)) => format!("Unsuitable value for {name}: {error}."),
        Err(_) => format!("{name} must be a constant: it cannot refer to anything or call a function."),
    };
    report.error(&expr.span, format!("Invalid {name} argument"), cause);
    None
}

pub(crate) fn constraints(
    text: &str,
    of: Constrained,
    span: &Span,
    report: &mut Report,
) -> Option<Constraints> {
    let parsed = Constraints::parse(text, of);
    parsed.map_err(|error| report.error(span, "Invalid version constraint", format!("{error}."))).ok()
}
