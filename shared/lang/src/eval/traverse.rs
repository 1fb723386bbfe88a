//! Looks names up, and applies the steps after them, splats included.

use nigari_value::{Marks, Refinements, Span, Type, Value};

use super::{Bindings, Evaluator, get_attribute, index};
use crate::ast::{Expr, Step, StepKind, Traversal};
use crate::scope::{Error, Keys, Resolved, Scope};

pub(super) struct Surroundings<'a> {
    pub scope: &'a dyn Scope,
    pub bindings: Bindings<'a>,
    pub veil: Marks,
}

impl Keys for Surroundings<'_> {
    fn evaluate(&self, key: &Expr) -> Result<Value, Error> {
        Evaluator::run(Some(self.scope), |evaluator| {
            evaluator.veil = self.veil;
            evaluator.eval(key, self.bindings)
        })
    }

    fn binds(&self, name: &str) -> bool {
        self.bindings.get(name).is_some()
    }
}

impl Evaluator<'_> {
    pub(super) fn variable(&mut self, traversal: &Traversal, bindings: Bindings<'_>) -> Value {
        if let Some(value) = bindings.get(&traversal.root) {
            return self.steps(value.clone(), &traversal.steps, bindings);
        }
        let Some(scope) = self.scope else {
            let detail =
                format!("Only a constant belongs here. If {traversal} is meant as text, put it in quotes.");
            return self.fail(&traversal.span, "Variables not allowed", detail);
        };
        match scope.resolve(traversal, &Surroundings { scope, bindings, veil: self.veil }) {
            Ok(Resolved { value, consumed }) => {
                self.steps(value, traversal.steps.get(consumed..).unwrap_or_default(), bindings)
            }
            Err(error) => self.raise(error),
        }
    }

    pub(super) fn traverse(&mut self, source: &Expr, steps: &[Step], bindings: Bindings<'_>) -> Value {
        let source = self.eval(source, bindings);
        self.steps(source, steps, bindings)
    }

    fn steps(&mut self, mut value: Value, steps: &[Step], bindings: Bindings<'_>) -> Value {
        for step in steps {
            let next = match &step.kind {
                StepKind::Attribute(name) => get_attribute(&value, name),
                StepKind::Index(key) => {
                    let key = self.eval(key, bindings);
                    index(&value, &key).map_err(|error| match self.veil.is_secret() {
                        true => index(&value, &key.with_marks(self.veil)).err().unwrap_or(error),
                        false => error,
                    })
                }
                StepKind::Splat(each) => {
                    Ok(self.splat(&value, each, &step.span, bindings).with_marks(value.marks()))
                }
            };
            value = next.unwrap_or_else(|error| self.raise(error.at(&step.span)));
        }
        value
    }

    fn splat(&mut self, source: &Value, each: &[Step], span: &Span, bindings: Bindings<'_>) -> Value {
        match source.ty() {
            ty if source.is_null() && ty.is_sequence() => {
                self.fail(span, "Splat of a null value", format!("This {} is null.", ty.friendly_name()))
            }
            _ if source.is_null() => Value::tuple([]),
            Type::Dynamic => Value::DYNAMIC,
            Type::List(element) | Type::Set(element) => {
                self.splat_collection(source, element, each, span, bindings)
            }
            Type::Tuple(elements) if source.is_unknown() => {
                let types: Vec<_> = elements.iter().map(|ty| self.type_after(ty, each, bindings)).collect();
                Value::unknown(Type::tuple(types)).refine_not_null()
            }
            Type::Tuple(_) => {
                Value::tuple(source.values().map(|item| self.steps(item.clone(), each, bindings)))
            }
            _ => {
                let only = self.steps(source.clone().unmark().0, each, bindings);
                if source.is_never_null() { Value::tuple([only]) } else { Value::DYNAMIC }
            }
        }
    }

    fn splat_collection(
        &mut self,
        source: &Value,
        element: &Type,
        each: &[Step],
        span: &Span,
        bindings: Bindings<'_>,
    ) -> Value {
        if source.is_unknown() {
            let (min_length, max_length) = source.length_bounds();
            let refinements = Refinements { not_null: true, min_length, max_length, ..Refinements::NONE };
            return Value::refined(Type::list(self.type_after(element, each, bindings)), refinements);
        }
        if source.is_empty() {
            return Value::list(self.type_after(element, each, bindings), []);
        }
        let earlier = self.errors.len();
        let items: Vec<_> = source.values().map(|item| self.steps(item.clone(), each, bindings)).collect();
        if self.failed_since(earlier) {
            return Value::unknown(Type::list(self.type_after(element, each, bindings)));
        }
        let mut types = items.iter().map(Value::ty).filter(|ty| !ty.is_dynamic());
        let first = types.next();
        if types.any(|ty| Some(ty) != first) {
            let detail = "The elements give results of different types, which one list cannot hold. Use a for expression.";
            return self.fail(span, "Inconsistent splat results", detail);
        }
        Value::list(Type::Dynamic, items)
    }

    /// The type that the steps give for any value of type `ty`.
    fn type_after(&mut self, ty: &Type, steps: &[Step], bindings: Bindings<'_>) -> Type {
        self.steps(Value::unknown(ty.clone()), steps, bindings).ty().clone()
    }
}
