//! The values of variables, locals and outputs.

use nigari_config::{Output, Variable};
use nigari_value::addr::InstanceKey;
use nigari_value::{Diagnostic, Marks, Value};

use super::frame::remember;
use super::{Each, Evaluator, Frame, Phase, Place};
use crate::errors::{Attempt, Failed};
use crate::outline::{Kind, NodeId};

impl Evaluator<'_> {
    pub fn named(&self, frame: &Frame, node: NodeId) -> Attempt<Value> {
        self.about_node(frame, node, || self.remembered(frame, node))
    }

    fn remembered(&self, frame: &Frame, node: NodeId) -> Attempt<Value> {
        let slot = frame.slot(node);
        if slot.value.get().is_none() && slot.collection.get().is_none() && self.calls_providers(node) {
            self.prefetch(
                self.frame_at(&frame.addr).map(|frame| (frame, node, InstanceKey::None)).into_iter(),
            );
        }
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
            self.validate_variable(frame, node, variable)?;
            // While validating, only a variable's own rules see a constant argument.
            Ok(match self.settings.phase {
                Phase::Validate => Value::unknown(variable.ty()).with_marks(variable.marks()),
                _ => value,
            })
        })
    }

    fn variable(&self, frame: &Frame, variable: &Variable) -> Attempt<Value> {
        let argument =
            self.program.config.call_of(frame.module).and_then(|call| call.arguments.get(&variable.name));
        let parent = frame.parent.map(|parent| self.frame(parent));
        let caller = parent.as_ref().map(|parent| Place::new(self, parent, self.each_of(frame)));
        let given = match (argument, &caller) {
            (Some(argument), Some(caller)) => Some(caller.evaluate(&argument.expr)?),
            (_, Some(_)) => None,
            (_, None) if self.settings.phase == Phase::Validate => Some(Value::DYNAMIC),
            (_, None) => self.settings.variables.get(variable.name.as_str()).cloned(),
        };
        let span = argument.map_or(&variable.span, |argument| &argument.expr.span);
        if let Some(advice) =
            variable.deprecated.as_ref().filter(|_| given.is_some() && self.settings.phase == Phase::Plan)
        {
            let detail = format!("The variable \"{}\" is deprecated: {advice}", variable.name);
            let path = &self.program.config[frame.module].path;
            let address = (!path.is_root()).then(|| format!("{path}.var.{}", variable.name));
            self.report(Diagnostic {
                address,
                ..Diagnostic::warning(super::deprecation::VARIABLE, detail).at(span)
            });
        }
        variable.finalize(given, argument.map(|argument| &argument.expr.span)).map_err(|error| {
            match caller.zip(argument).filter(|_| variable.marks().is_empty()) {
                Some((caller, argument)) => caller.refuse(&argument.expr, error),
                None => self.fail(error),
            }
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
        let is_root = frame.parent.is_none();
        let is_refused = |value: &Value| is_root && !output.sensitive && value.deep_marks().is_sensitive();
        let mut value = place.evaluate_openly(&output.expr, is_refused)?;
        if let Some(constraint) = &output.constraint {
            value = constraint.conform(&value, declared_marks(output)).map_err(|cause| {
                let detail = format!("It does not suit the type of the output {:?}: {cause}.", output.name);
                self.fail(Diagnostic::error("Invalid output value", detail).at(&output.expr.span))
            })?;
        }
        if is_root {
            self.afford_copies(&value)?;
        }
        let marks = value.deep_marks();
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
