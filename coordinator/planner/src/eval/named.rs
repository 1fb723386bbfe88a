//! The values of variables, locals and outputs.

use nigari_config::{Output, Variable};
use nigari_value::{Diagnostic, Marks, Value};

use super::frame::remember;
use super::{Each, Evaluator, Frame, Phase, Place};
use crate::errors::{Attempt, Failed};
use crate::outline::{Kind, NodeId};

impl Evaluator<'_> {
    pub fn named(&self, frame: &Frame, node: NodeId) -> Attempt<Value> {
        let slot = frame.slot(node);
        let Kind::Variable(variable) = self.outline()[node].kind else {
            return remember(&slot.value, || match self.outline()[node].kind {
                Kind::Local(local) => Place::new(self, frame, Each::None).evaluate(&local.expr),
                Kind::Output(output) => self.output(frame, node, output),
                _ => Err(Failed),
            });
        };
        // A variable's validations read the variable, so they get it before it is declared valid.
        if slot.value.get().is_none()
            && let Some(unchecked) = slot.collection.get()
        {
            return unchecked.clone();
        }
        remember(&slot.value, || {
            let value = remember(&slot.collection, || self.variable(frame, variable))?;
            self.validate_variable(frame, node, variable).map(|()| value)
        })
    }

    fn variable(&self, frame: &Frame, variable: &Variable) -> Attempt<Value> {
        let argument =
            self.program.config.call_of(frame.module).and_then(|call| call.arguments.get(&variable.name));
        let given = match (argument, frame.parent) {
            (Some(argument), Some(parent)) => {
                Some(Place::new(self, &self.frame(parent), self.each_of(frame)).evaluate(&argument.expr)?)
            }
            (_, Some(_)) => None,
            (_, None) if self.settings.phase == Phase::Validate => Some(Value::DYNAMIC),
            (_, None) => self.settings.variables.get(variable.name.as_str()).cloned(),
        };
        let span = argument.map_or(&variable.span, |argument| &argument.expr.span);
        let is_set =
            given.as_ref().is_some_and(|value| !value.is_null() && Some(value) != variable.default.as_ref());
        if let Some(advice) =
            variable.deprecated.as_ref().filter(|_| is_set && self.settings.phase == Phase::Plan)
        {
            let detail = format!("The variable \"{}\" is deprecated: {advice}", variable.name);
            self.report(Diagnostic::warning("Deprecated variable", detail).at(span));
        }
        let value = self.accept(variable.finalize(given, argument.map(|argument| &argument.expr.span)))?;
        Ok(match self.settings.phase {
            Phase::Validate => Value::unknown(variable.ty().without_optional()).with_marks(variable.marks()),
            _ => value,
        })
    }

    /// What `each` and `count` mean in the call that made this module instance.
    pub fn each_of(&self, frame: &Frame) -> Each {
        match self.outline().call_of(frame.module) {
            Some(call) if self.settings.phase == Phase::Validate => Each::Unknown(call),
            Some(call) => Each::Instance(call, frame.key().clone()),
            None => Each::None,
        }
    }

    fn output(&self, frame: &Frame, node: NodeId, output: &Output) -> Attempt<Value> {
        let place = Place::new(self, frame, Each::None);
        self.check_output(&place, node, output)?;
        let value = place.evaluate(&output.expr)?;
        let (marks, is_root) = (value.deep_marks(), frame.parent.is_none());
        let refusal = if is_root && (output.ephemeral || marks.is_ephemeral()) {
            (
                "Ephemeral root output",
                "An output of the root module is stored in the state, so it cannot be ephemeral.",
            )
        } else if marks.is_ephemeral() && !output.ephemeral {
            (
                "Ephemeral value in an ordinary output",
                "An output takes an ephemeral value only with `ephemeral = true`.",
            )
        } else if is_root && marks.is_sensitive() && !output.sensitive {
            (
                "Sensitive value in an ordinary output",
                "An output of the root module takes a sensitive value only with `sensitive = true`.",
            )
        } else {
            return Ok(
                nigari_value::msgpack::with_encoded_precision(&value).with_marks(declared_marks(output))
            );
        };
        Err(self.fail(Diagnostic::error(refusal.0, refusal.1).at(&output.span)))
    }
}

fn declared_marks(output: &Output) -> Marks {
    [(output.sensitive, Marks::SENSITIVE), (output.ephemeral, Marks::EPHEMERAL)]
        .into_iter()
        .filter(|(set, _)| *set)
        .map(|(_, mark)| mark)
        .collect()
}
