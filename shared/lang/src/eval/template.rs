//! Joins the parts of templates.

use arcstr::ArcStr;
use nigari_value::{Diagnostics, Marks, Refinements, Type, Value};

use super::{Bindings, Evaluator};
use crate::ast::Expr;

/// How many bytes of its known start an unknown string remembers.
const MAX_PREFIX: usize = 128;

impl Evaluator<'_> {
    pub(super) fn template(&mut self, parts: &[Expr], bindings: Bindings<'_>) -> Value {
        let (mut text, mut marks, mut known) = (String::new(), Marks::NONE, true);
        for part in parts {
            let value = self.eval(part, bindings);
            marks |= if value.is_null() { Marks::NONE } else { value.marks() };
            known &= value.is_known();
            if value.is_known()
                && let Some(string) = self.require(&value, &Type::String, "template value", &part.span)
                && known
            {
                let string = string.as_str().unwrap_or_default();
                // The text doubles as it grows, and is copied into the value.
                if !self.affords(&part.span, || 3 * (text.len() + string.len())) {
                    return Value::DYNAMIC;
                }
                text.push_str(string);
            }
        }
        if known {
            return Value::string(text).with_marks(marks);
        }
        let prefix = Refinements::safe_prefix(&text[..text.floor_char_boundary(MAX_PREFIX)]);
        Value::refined(Type::String, Refinements { not_null: true, prefix, ..Refinements::NONE })
            .with_marks(marks)
    }

    pub(super) fn repetition(&mut self, each: &Expr, bindings: Bindings<'_>) -> Value {
        let strings = self.eval(each, bindings);
        if strings.is_unknown() {
            return Value::unknown(Type::String);
        }
        if !self.affords(&each.span, || strings.weight().saturating_mul(3)) {
            return Value::DYNAMIC;
        }
        match strings.values().map(Value::as_str).collect::<Option<String>>() {
            Some(text) => Value::string(text).with_marks(strings.deep_marks()),
            None => Value::unknown(Type::String).with_marks(strings.marks()),
        }
    }

    pub(super) fn json_string(
        &mut self,
        text: &ArcStr,
        template: &Result<Expr, Diagnostics>,
        bindings: Bindings<'_>,
    ) -> Value {
        match template {
            _ if self.scope.is_none() => Value::string(text),
            Ok(template) => self.eval(template, bindings),
            Err(errors) => self.raise(errors.clone()),
        }
    }
}
