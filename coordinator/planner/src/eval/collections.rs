//! The values of resources and module calls: one instance, or all of them as a tuple or an object.

use std::collections::BTreeMap;
use std::rc::Rc;

use nigari_config::Repetition;
use nigari_value::addr::{InstanceKey, Mode};
use nigari_value::{Diagnostic, Marks, Type, Value};

use super::frame::remember;
use super::{Evaluator, Frame, Instance, Phase};
use crate::errors::{Attempt, Failed};
use crate::outline::{Block, NodeId};

impl Evaluator<'_> {
    /// `None` if the block has no such instance.
    pub fn instance(&self, frame: &Frame, node: NodeId, key: &InstanceKey) -> Attempt<Option<Value>> {
        let block = self.outline()[node].block().ok_or(Failed)?;
        let mut members = frame.slot(node).members.borrow_mut();
        members.instances.get_mut(key).map(|instance| self.read(frame, block, key, instance)).transpose()
    }

    fn read(
        &self,
        frame: &Frame,
        block: &Block,
        key: &InstanceKey,
        instance: &mut Instance,
    ) -> Attempt<Value> {
        let name = || frame.qualify(format_args!("{}{key}", block.addr.resource));
        match instance {
            Instance::Value(value) => Ok(value.clone()),
            Instance::Stored(object) => {
                let value = object.decode(&block.schema).map_err(|error| {
                    let detail = format!(
                        "{} cannot be read as it is stored: {error}. Include it in a plan to upgrade it.",
                        name()
                    );
                    self.fail(Diagnostic::error("Unreadable object in the state", detail))
                })?;
                let value = block.as_read(value);
                *instance = Instance::Value(value.clone());
                Ok(value)
            }
            Instance::Pending => {
                let detail =
                    format!("{} is read before its change has been made. Plan and apply again.", name());
                Err(self.fail(Diagnostic::error("Value is not available", detail)))
            }
        }
    }

    /// All the instances of a resource.
    pub fn block(&self, frame: &Frame, node: NodeId) -> Attempt<Value> {
        let block = self.outline()[node].block().ok_or(Failed)?;
        let slot = frame.slot(node);
        remember(&slot.value, || {
            let mut members = slot.members.borrow_mut();
            if members.unknown || self.settings.phase == Phase::Validate {
                return Ok(Value::DYNAMIC.with_marks(block.marks()));
            }
            let read = |(key, instance): (&InstanceKey, &mut Instance)| {
                Ok((key.clone(), self.read(frame, block, key, instance)?))
            };
            let values = members.instances.iter_mut().map(read).collect::<Attempt<_>>()?;
            Ok(gather(&block.config.repetition, values, block.schema.block.implied_type()))
        })
    }

    /// The outputs of one module instance, as an object.
    pub fn outputs(&self, frame: &Frame) -> Attempt<Value> {
        let output = |name: &arcstr::ArcStr| {
            let node = self.outline().output(frame.module, name).ok_or(Failed)?;
            Ok((name.clone(), self.exported(frame, node)?))
        };
        self.program.config[frame.module]
            .outputs
            .keys()
            .map(output)
            .collect::<Attempt<Vec<_>>>()
            .map(Value::object)
    }

    /// All the instances of a module call.
    pub fn call(&self, frame: &Frame, call: NodeId) -> Attempt<Value> {
        remember(&frame.slot(call.completion()).value, || {
            if frame.slot(call).members.borrow().unknown || self.settings.phase == Phase::Validate {
                return Ok(self.call_shape(frame, call));
            }
            // OpenTofu knows a module's instances only by their outputs, so without any a call looks empty.
            let shows = |child: &Rc<Frame>| {
                !self.program.config[child.module].outputs.is_empty()
                    || self.outline()[call].repetition().expr().is_none()
            };
            let children = frame.children(call).into_iter().map(|child| self.frame(child)).filter(shows);
            let values = children
                .map(|child| Ok((child.key().clone(), self.outputs(&child)?)))
                .collect::<Attempt<_>>()?;
            Ok(gather(self.outline()[call].repetition(), values, &Type::Dynamic))
        })
    }

    /// The instances of a module call with every output unknown, which needs none of them evaluated.
    pub fn call_shape(&self, frame: &Frame, call: NodeId) -> Value {
        let Some(callee) = self.outline()[call].callee() else { return Value::DYNAMIC };
        let outputs =
            Type::object(self.program.config[callee.module].outputs.keys().map(|name| (name, Type::Dynamic)));
        let members = frame.slot(call).members.borrow();
        if members.unknown || self.settings.phase == Phase::Validate {
            return Value::unknown(match callee.call.repetition {
                Repetition::Count(_) => Type::list(outputs),
                Repetition::ForEach(_) => Type::map(outputs),
                _ => outputs,
            });
        }
        let values =
            members.children.keys().map(|key| (key.clone(), Value::unknown(outputs.clone()))).collect();
        gather(&callee.call.repetition, values, &Type::Dynamic)
    }
}

/// An instance that is declared and missing, as under `-target`, is unknown.
fn gather(repetition: &Repetition, mut values: BTreeMap<InstanceKey, Value>, ty: &Type) -> Value {
    match repetition {
        Repetition::Single => values.remove(&InstanceKey::None).unwrap_or(Value::DYNAMIC),
        Repetition::Enabled(_) => {
            values.remove(&InstanceKey::None).unwrap_or_else(|| Value::null(ty.clone()))
        }
        Repetition::Count(_) => {
            let mut items = Vec::with_capacity(values.len());
            for (key, value) in values {
                if let InstanceKey::Int(index @ 0..=super::repetition::MAX_INSTANCES) = key {
                    items.resize(index as usize, Value::unknown(ty.clone()));
                    items.push(value);
                }
            }
            Value::tuple(items)
        }
        Repetition::ForEach(_) => Value::object(values.into_iter().filter_map(|(key, value)| match key {
            InstanceKey::Str(name) => Some((name, value)),
            _ => None,
        })),
    }
}

impl Block<'_> {
    fn marks(&self) -> Marks {
        if self.addr.resource.mode == Mode::Ephemeral { Marks::EPHEMERAL } else { Marks::NONE }
    }

    /// One of its objects with the marks that the schema and the mode give it.
    pub fn as_read(&self, value: Value) -> Value {
        let value =
            if self.has_sensitive_attributes { self.schema.block.mark_sensitive(&value) } else { value };
        value.with_marks(self.marks())
    }

    pub fn unknown(&self) -> Value {
        Value::unknown(self.schema.block.implied_type().clone()).with_marks(self.marks())
    }
}
