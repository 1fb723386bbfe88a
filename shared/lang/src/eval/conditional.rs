//! The conditional operator. Both branches decide its type, but only the chosen one can make it fail.

use nigari_value::{Bound, Derivation, Refinements, Span, Type, Value, convert, unify};

use super::operator::number_range;
use super::{Attempt, Bindings, Evaluator};
use crate::ast::Expr;

impl Evaluator<'_> {
    pub(super) fn conditional(
        &mut self,
        condition: &Expr,
        if_true: &Expr,
        if_false: &Expr,
        bindings: Bindings<'_>,
    ) -> Value {
        let branches = [self.attempt(if_true, bindings), self.attempt(if_false, bindings)];
        let decider = self.eval(condition, bindings);
        self.choose(&decider, &condition.span, branches, [&if_true.span, &if_false.span])
    }

    fn choose(&mut self, decider: &Value, span: &Span, [yes, no]: [Attempt; 2], spans: [&Span; 2]) -> Value {
        // The names of a marked value's attributes are part of the secret.
        let is_secret = !(yes.value.deep_marks() | no.value.deep_marks()).is_empty();
        let Some(ty) = result_type(&yes.value, &no.value) else {
            let why =
                if is_secret { "they do not".to_owned() } else { mismatch(yes.value.ty(), no.value.ty()) };
            let detail = format!("The two results must have a type in common, but {why}.");
            return self.fail(&spans[0].to(spans[1]), "Inconsistent conditional result types", detail);
        };
        let marks = decider.marks() | yes.value.marks() | no.value.marks();
        if decider.is_unknown() {
            return either(&yes.value, &no.value, ty).with_marks(marks);
        }
        let (chosen, span) =
            match self.require(decider, &Type::Bool, "condition", span).and_then(|v| v.as_bool()) {
                Some(true) => (yes, spans[0]),
                Some(false) => (no, spans[1]),
                None => return Value::unknown(ty),
            };
        self.errors.extend(chosen.errors);
        let value = convert(&chosen.value, &ty).unwrap_or_else(|error| {
            let why = if is_secret { String::new() } else { format!(": {error}") };
            let detail = format!("This result cannot take the type that it shares with the other{why}.");
            self.fail(span, "Inconsistent conditional result types", detail);
            Value::unknown(ty)
        });
        value.with_marks(marks)
    }
}

fn result_type(yes: &Value, no: &Value) -> Option<Type> {
    match (yes.ty(), no.ty()) {
        (_, other) if *yes == Value::NULL => Some(other.clone()),
        (other, _) if *no == Value::NULL => Some(other.clone()),
        (Type::Dynamic, _) | (_, Type::Dynamic) => Some(Type::Dynamic),
        (a, b) => {
            // Either may be large and the same for every instance, and then remembers the type, as a null of it.
            let common = || if a == b { Some(a.clone()) } else { unify([a, b]) }.map(Value::null).ok_or(());
            let by_no = || no.derive(|| Derivation::UnifiedAfter(a.clone()), common);
            yes.derive(|| Derivation::UnifiedBefore(b.clone()), by_no).ok().map(|null| null.ty().clone())
        }
    }
}

/// What is known of a value that will be one of these two.
fn either(a: &Value, b: &Value, ty: Type) -> Value {
    if a.is_null() && b.is_null() {
        return Value::null(ty);
    }
    let mut known = Refinements { not_null: a.is_never_null() && b.is_never_null(), ..Refinements::NONE };
    if a.ty() == b.ty() && !a.is_null() && !b.is_null() {
        let ((a_lower, a_upper), (b_lower, b_upper)) = (number_range(a), number_range(b));
        known.lower = a_lower.zip(b_lower).map(|(a, b)| looser(a, b, std::cmp::Ordering::Less));
        known.upper = a_upper.zip(b_upper).map(|(a, b)| looser(a, b, std::cmp::Ordering::Greater));
        let ((a_least, a_most), (b_least, b_most)) = (a.length_bounds(), b.length_bounds());
        known.min_length = a_least.min(b_least);
        known.max_length = a_most.zip(b_most).map(|(a, b)| a.max(b));
    }
    Value::refined(ty, known)
}

/// The bound that lies further out, where `outward` is how such a bound compares with the other.
fn looser(a: Bound, b: Bound, outward: std::cmp::Ordering) -> Bound {
    if a.value.cmp(&b.value) == outward || a.value == b.value && a.inclusive { a } else { b }
}

/// Names the innermost place where two types disagree.
fn mismatch(yes: &Type, no: &Type) -> String {
    let conflict = |a: &Type, b: &Type| unify(&[a.clone(), b.clone()]).is_none();
    let inner = match (yes, no) {
        (Type::Object(a), Type::Object(b)) => {
            a.iter().chain(b.iter()).find_map(|(name, _)| match (a.get(name), b.get(name)) {
                (Some(a), Some(b)) => {
                    conflict(a, b).then(|| format!("in attribute {name:?} {}", mismatch(a, b)))
                }
                _ => Some(format!("only one has the attribute {name:?}")),
            })
        }
        (Type::Tuple(a), Type::Tuple(b)) if a.len() != b.len() => Some(format!(
            "one is a tuple of {} and the other a tuple of {} unlike elements",
            a.len(),
            b.len()
        )),
        _ if std::mem::discriminant(yes) == std::mem::discriminant(no) => {
            let mut pairs = yes.children().zip(no.children());
            pairs.find(|(a, b)| conflict(a, b)).map(|(a, b)| format!("in their elements {}", mismatch(a, b)))
        }
        _ => None,
    };
    inner.unwrap_or_else(|| format!("one is {} and the other is {}", yes.friendly_name(), no.friendly_name()))
}
