//! Arithmetic, comparison and logic, on known and unknown operands.

use nigari_value::{Bound, Kind, Number, NumberError, Span, Type, Value, convert};

use super::{Attempt, Bindings, Evaluator};
use crate::ast::{BinaryOperator, Expr, UnaryOperator};

type Arithmetic = fn(&Number, &Number) -> Result<Number, NumberError>;

/// The operands of one application, with the source of the left one's last part and of the right one.
struct Operands<'a> {
    left: Attempt,
    right: Attempt,
    spans: [&'a Span; 2],
}

impl Evaluator<'_> {
    pub(super) fn unary(&mut self, operator: UnaryOperator, operand: &Expr, bindings: Bindings<'_>) -> Value {
        let ty = match operator {
            UnaryOperator::Negate => Type::Number,
            UnaryOperator::Not => Type::Bool,
        };
        let value = self.eval_cleanly(operand, bindings);
        let Some(value) = value.and_then(|value| self.require(&value, &ty, "operand", &operand.span)) else {
            return Value::unknown(ty);
        };
        let result = match value.kind() {
            Kind::Number(number) => Value::number(number.neg()),
            Kind::Bool(truth) => Value::bool(!truth),
            _ => Value::unknown(ty).refine_not_null(),
        };
        // OpenTofu loses the marks of an unknown operand here; keeping them would change plans.
        if value.is_known() { result.with_marks(value.marks()) } else { result }
    }

    pub(super) fn binary(
        &mut self,
        first: &Expr,
        rest: &[(BinaryOperator, Expr)],
        bindings: Bindings<'_>,
    ) -> Value {
        let mut left = self.attempt(first, bindings);
        let mut left_span = &first.span;
        for (operator, operand) in rest {
            let right = self.attempt(operand, bindings);
            let earlier = self.errors.len();
            let (value, mut errors) =
                self.apply(*operator, Operands { left, right, spans: [left_span, &operand.span] });
            errors.extend(self.errors.drain(earlier..));
            (left, left_span) = (Attempt { value, errors }, &operand.span);
        }
        self.errors.extend(left.errors);
        left.value
    }

    /// Gives the result, and those errors of the operands that still count.
    fn apply(&mut self, operator: BinaryOperator, operands: Operands<'_>) -> (Value, Vec<crate::Error>) {
        use BinaryOperator::*;
        let Operands { mut left, mut right, spans } = operands;
        let (operand_type, result_type) = match operator {
            Or | And => (Type::Bool, Type::Bool),
            Equal | NotEqual => (Type::Dynamic, Type::Bool),
            Less | LessOrEqual | Greater | GreaterOrEqual => (Type::Number, Type::Bool),
            Add | Subtract | Multiply | Divide | Remainder => (Type::Number, Type::Number),
        };
        let tests_null =
            matches!(operator, Equal | NotEqual) && (left.value.is_null() || right.value.is_null());
        let marks_of = if self.open_nulls && tests_null { Value::marks } else { Value::deep_marks };
        let marks = marks_of(&left.value) | marks_of(&right.value);
        if let Or | And = operator
            && let Some((value, side)) = short_circuit(operator == Or, &left, &right.value)
        {
            return (value.with_marks(marks), if side == Side::Left { left.errors } else { right.errors });
        }
        left.errors.append(&mut right.errors);
        let result = match operator {
            _ if !left.errors.is_empty() => None,
            Equal => Some(left.value.equals(&right.value).unmark().0),
            NotEqual => Some(negation(&left.value.equals(&right.value))),
            _ => {
                let a = self.require(&left.value, &operand_type, "operand", spans[0]);
                let b = self.require(&right.value, &operand_type, "operand", spans[1]);
                a.zip(b).and_then(|(a, b)| self.calculate(operator, &a, &b, spans))
            }
        };
        (result.map_or(Value::unknown(result_type), Value::refine_not_null).with_marks(marks), left.errors)
    }

    fn calculate(
        &mut self,
        operator: BinaryOperator,
        a: &Value,
        b: &Value,
        spans: [&Span; 2],
    ) -> Option<Value> {
        use BinaryOperator::*;
        let arithmetic: Arithmetic = match operator {
            // The operands are known and neither decides alone, or `short_circuit` would have answered.
            Or | And | Equal | NotEqual => return Some(a.clone()),
            Less => return Some(less(a, b)),
            Greater => return Some(less(b, a)),
            LessOrEqual => return Some(less_or_equal(a, b)),
            GreaterOrEqual => return Some(less_or_equal(b, a)),
            Add => Number::add,
            Subtract => Number::sub,
            Multiply => Number::mul,
            Divide => Number::div,
            Remainder => Number::rem,
        };
        let (Some(a), Some(b)) = (a.as_number(), b.as_number()) else {
            return Some(Value::unknown(Type::Number));
        };
        let failure = |error| format!("The operator {operator} has no result for these operands: {error}.");
        arithmetic(a, b)
            .map_err(|error| self.fail(&spans[0].to(spans[1]), "Operation failed", failure(error)))
            .ok()
            .map(Value::number)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Left,
    Right,
}

/// The result of `||` (for which `decisive` is true) or `&&` where one side settles it, and the side whose
/// errors count. Here, and only here, a null passes for false.
fn short_circuit(decisive: bool, left: &Attempt, right: &Value) -> Option<(Value, Side)> {
    let truth =
        |value| convert(value, &Type::Bool).ok().map(|v| v.is_known().then(|| v.as_bool() == Some(true)));
    let unknown = || Value::unknown(Type::Bool).refine_not_null();
    match (truth(&left.value)?, truth(right)?) {
        (Some(left), _) if left == decisive => Some((Value::bool(decisive), Side::Left)),
        (_, Some(right)) if right == decisive => Some((Value::bool(decisive), Side::Right)),
        (None, None) if !left.errors.is_empty() => None,
        (None, _) => Some((unknown(), Side::Left)),
        (_, None) => Some((unknown(), Side::Right)),
        (Some(_), Some(_)) => None,
    }
}

fn negation(truth: &Value) -> Value {
    truth.as_bool().map_or(Value::unknown(Type::Bool), |truth| Value::bool(!truth))
}

/// The least and the greatest that a number may turn out to be, where that is known.
pub(super) fn number_range(value: &Value) -> (Option<Bound>, Option<Bound>) {
    match value.refinements() {
        Some(refinements) => (refinements.lower.clone(), refinements.upper.clone()),
        None => {
            let exact = value.as_number().cloned().map(Bound::inclusive);
            (exact.clone(), exact)
        }
    }
}

fn less(a: &Value, b: &Value) -> Value {
    if let (Some(a), Some(b)) = (a.as_number(), b.as_number()) {
        return Value::bool(a.compare(b).is_lt());
    }
    let below =
        |upper: Option<Bound>, lower: Option<Bound>| upper.zip(lower).is_some_and(|(u, l)| u.value < l.value);
    let ((a_lower, a_upper), (b_lower, b_upper)) = (number_range(a), number_range(b));
    if below(a_upper, b_lower) {
        Value::bool(true)
    } else if below(b_upper, a_lower) {
        Value::bool(false)
    } else {
        Value::unknown(Type::Bool)
    }
}

fn less_or_equal(a: &Value, b: &Value) -> Value {
    match (less(a, b).as_bool(), a.equals(b).as_bool()) {
        (Some(true), _) | (_, Some(true)) => Value::bool(true),
        (Some(false), Some(false)) => Value::bool(false),
        _ => Value::unknown(Type::Bool),
    }
}
