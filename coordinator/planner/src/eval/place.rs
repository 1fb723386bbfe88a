//! Where an expression stands, which decides what its names mean.

use std::sync::Arc;

use nigari_config::{Reference, Repetition, Subject};
use nigari_lang::{
    Body, CallError, Error, Expr, ExprKind, Keys, Resolved, Scope, Step, StepKind, Traversal,
    body_references, references,
};
use nigari_value::addr::InstanceKey;
use nigari_value::schema::Block as Schema;
use nigari_value::{Diagnostic, Diagnostics, Marks, Span, Type, Value, convert};

use super::{Evaluator, Frame, Phase};
use crate::errors::{Attempt, Failed};
use crate::outline::NodeId;

/// What `each` and `count` mean.
#[derive(Clone)]
pub(crate) enum Each {
    None,
    /// An instance of this resource or module call. `each.value` is looked up only if it is read.
    Instance(NodeId, InstanceKey),
    /// Any instance of it.
    Unknown(NodeId),
    /// An object that is being deleted, which has a key and nothing more.
    Key(InstanceKey),
    /// An entry of the `for_each` of a provider or an import.
    Entry(Value, Value),
}

#[derive(Clone)]
pub(crate) struct Place<'e, 'a> {
    pub eval: &'e Evaluator<'a>,
    pub frame: &'e Frame,
    pub each: Each,
    /// The value of `self`.
    pub own: Option<Value>,
}

impl<'e, 'a> Place<'e, 'a> {
    pub fn new(eval: &'e Evaluator<'a>, frame: &'e Frame, each: Each) -> Self {
        Self { eval, frame, each, own: None }
    }

    pub fn with_self(self, own: Value) -> Self {
        Self { own: Some(own), ..self }
    }

    pub fn evaluate(&self, expr: &Expr) -> Attempt<Value> {
        self.check_context(|| references(expr))?;
        let value = self.eval.accept(nigari_lang::evaluate_explained(expr, self))?;
        Ok(self.untraced(value, || references(expr)))
    }

    /// Evaluates where a sensitive value is refused. As in OpenTofu 1.12, an object may be compared with null there
    /// though a part of it is sensitive.
    pub fn evaluate_openly(&self, expr: &Expr, is_refused: impl Fn(&Value) -> bool) -> Attempt<Value> {
        let value = self.evaluate(expr)?;
        let open =
            is_refused(&value).then(|| nigari_lang::evaluate_with_open_nulls(expr, self).ok()).flatten();
        Ok(open.map_or(value, |open| self.untraced(open, Vec::new)))
    }

    pub fn decode(&self, body: &Body, schema: &Schema) -> Attempt<Value> {
        let written = || body_references(body, schema);
        self.check_context(|| if body.is_overridden() { Vec::new() } else { written() })?;
        let value = self.eval.accept(nigari_lang::decode_explained(body, schema, self))?;
        self.eval.afford_copies(&value)?;
        Ok(self.untraced(value, written))
    }

    /// Reports an error about the result of `expr`, with the values that went into it.
    pub fn refuse(&self, expr: &Expr, error: Diagnostic) -> Failed {
        self.eval.fail(self.explained(expr, error))
    }

    pub fn explained(&self, expr: &Expr, diagnostic: Diagnostic) -> Diagnostic {
        diagnostic.or_at(&expr.span).with_values(self.eval.quietly(|| nigari_lang::mentions(expr, self)))
    }

    /// While validating, refuses an `each`, `count` or `self` that means nothing here, even if it is never reached.
    fn check_context(&self, written: impl FnOnce() -> Vec<nigari_lang::Reference>) -> Attempt<()> {
        if self.eval.settings.phase != Phase::Validate {
            return Ok(());
        }
        for found in written().into_iter().filter(|found| !found.generated) {
            let missing = match Reference::parse(&found.traversal).map(|parsed| parsed.subject) {
                Ok(Subject::SelfObject) => self.own_value().err(),
                Ok(subject @ (Subject::EachKey | Subject::EachValue | Subject::CountIndex)) => {
                    self.repetition_value(&subject).err()
                }
                _ => None,
            };
            if let Some(error) = missing {
                let placed = error.diagnostics.into_iter().map(|each| each.or_at(&found.traversal.span));
                return Err(self.eval.fail(placed.collect::<Diagnostics>()));
            }
        }
        Ok(())
    }

    fn own_value(&self) -> Result<Value, Error> {
        self.own.clone().ok_or_else(|| {
            let detail = "\"self\" has a value only in a provisioner, a connection or a postcondition.";
            Error::fatal(Diagnostic::error("No \"self\" here", detail))
        })
    }

    /// The instance of `node` that an index names, if it is known and of the right kind.
    pub fn key_for(&self, node: NodeId, index: &Value) -> Option<InstanceKey> {
        let ty = match self.eval.outline()[node].repetition() {
            Repetition::Count(_) => Type::Number,
            Repetition::ForEach(_) => Type::String,
            _ => return None,
        };
        InstanceKey::from_value(&convert(index, &ty).ok()?)
    }

    fn repetition_value(&self, subject: &Subject) -> Result<Value, Error> {
        let counts = matches!(subject, Subject::CountIndex);
        let value = match (&self.each, subject) {
            (
                Each::Instance(_, InstanceKey::Int(index)) | Each::Key(InstanceKey::Int(index)),
                Subject::CountIndex,
            ) => Some((*index).into()),
            (
                Each::Instance(_, InstanceKey::Str(key)) | Each::Key(InstanceKey::Str(key)),
                Subject::EachKey,
            ) => Some(key.into()),
            (Each::Instance(node, InstanceKey::Str(key)), Subject::EachValue) => {
                Some(self.eval.each_value(self.frame, *node, key)?)
            }
            // OpenTofu finds a stray one in a module's arguments only when the module has an instance.
            (Each::Unknown(node), _) if self.eval.outline()[*node].callee().is_some() => {
                Some(match subject {
                    Subject::CountIndex => Value::unknown(Type::Number),
                    Subject::EachKey => Value::unknown(Type::String),
                    _ => Value::DYNAMIC,
                })
            }
            (Each::Unknown(node), _) => match (self.eval.outline()[*node].repetition(), subject) {
                (Repetition::Count(_), Subject::CountIndex) => Some(Value::unknown(Type::Number)),
                (Repetition::ForEach(_), Subject::EachKey) => Some(Value::unknown(Type::String)),
                (Repetition::ForEach(_), Subject::EachValue) => Some(Value::DYNAMIC),
                _ => None,
            },
            (Each::Entry(key, _), Subject::EachKey) => Some(key.clone()),
            (Each::Entry(_, value), Subject::EachValue) => Some(value.clone()),
            _ => None,
        };
        let (name, argument) = if counts { ("count", "count") } else { ("each", "for_each") };
        value.ok_or_else(|| {
            let detail =
                format!("\"{name}\" has a value only in the arguments of a block that sets \"{argument}\".");
            Error::fatal(Diagnostic::error(format!("No \"{name}\" here"), detail))
        })
    }

    /// The key that an index step picks among the instances of `node`, and that key's marks.
    fn picked(
        &self,
        node: NodeId,
        step: Option<&Step>,
        keys: &dyn Keys,
    ) -> Result<Option<(InstanceKey, Marks)>, Error> {
        let Some(expr) = step.and_then(Step::key).filter(|_| self.eval.outline()[node].is_keyed()) else {
            return Ok(None);
        };
        let index = keys.evaluate(expr)?;
        // As in any index, a tuple's element takes the marks of its key and an object's attribute does not.
        let marks =
            |key: &InstanceKey| if matches!(key, InstanceKey::Int(_)) { index.marks() } else { Marks::NONE };
        Ok(self.key_for(node, &index).map(|key| (key.clone(), marks(&key))))
    }

    /// Reads one instance alone where the reference picks one.
    fn resource(
        &self,
        node: NodeId,
        traversal: &Traversal,
        consumed: usize,
        keys: &dyn Keys,
    ) -> Result<Resolved, Error> {
        if let Some((key, marks)) = self.picked(node, traversal.steps.get(consumed), keys)?
            && let Some(value) = self.eval.instance(self.frame, node, &key)?
        {
            return Ok(Resolved { value: value.with_marks(marks), consumed: consumed + 1 });
        }
        self.whole(traversal, consumed, || self.eval.block(self.frame, node))
    }

    /// Reads one output of one instance alone where the reference picks them.
    fn module(&self, call: NodeId, traversal: &Traversal, keys: &dyn Keys) -> Result<Resolved, Error> {
        let (eval, keyed) = (self.eval, self.eval.outline()[call].is_keyed());
        let consumed = if keyed { 2 } else { 1 };
        let picked = if keyed {
            self.picked(call, traversal.steps.get(1), keys)?
        } else {
            Some((InstanceKey::None, Marks::NONE))
        };
        let child = picked.filter(|_| eval.settings.phase != Phase::Validate);
        let Some((child, marks)) =
            child.and_then(|(key, marks)| Some((eval.frame(self.frame.child(call, &key)?), marks)))
        else {
            // Only a reference to the whole call has waited for the outputs. Any other cannot find its instance.
            let literal = !keyed || traversal.steps.get(1).is_some_and(|step| step.literal_key().is_some());
            if literal && traversal.steps.get(consumed).is_some_and(|step| step.name().is_some()) {
                return Ok(Resolved { value: eval.call_shape(self.frame, call), consumed: 1 });
            }
            return self.whole(traversal, 1, || eval.call(self.frame, call));
        };
        let name = traversal.steps.get(consumed).and_then(Step::name);
        Ok(match name.and_then(|name| eval.outline().output(child.module, name)) {
            Some(output) => {
                Resolved { value: eval.exported(&child, output)?.with_marks(marks), consumed: consumed + 1 }
            }
            None => Resolved { value: eval.outputs(&child)?.with_marks(marks), consumed },
        })
    }

    /// A splat that every instance of a block reads is worked out once, not once for each.
    fn whole(
        &self,
        traversal: &Traversal,
        consumed: usize,
        value: impl FnOnce() -> Attempt<Value>,
    ) -> Result<Resolved, Error> {
        let rest = traversal.steps.get(consumed..).unwrap_or_default();
        let splat = rest.iter().position(|step| matches!(step.kind, StepKind::Splat(_)));
        let shared = splat
            .map(|last| &rest[..=last])
            .filter(|steps| is_literal(steps) && !matches!(self.each, Each::None));
        let Some(steps) = shared else { return Ok(Resolved { value: value()?, consumed }) };
        let site = (self.frame.id, Arc::as_ptr(&traversal.steps).addr());
        let known = self.eval.splats.borrow().get(&site).cloned();
        let value = match known {
            Some(value) => value,
            None => {
                let source = Expr::literal(value()?, traversal.span.clone());
                let splat =
                    Expr::new(ExprKind::Traverse { source, steps: steps.to_vec() }, traversal.span.clone());
                let value = nigari_lang::evaluate(&splat, self)?;
                self.eval.splats.borrow_mut().insert(site, value.clone());
                value
            }
        };
        Ok(Resolved { value, consumed: consumed + steps.len() })
    }

    fn look_up(&self, traversal: &Traversal, keys: &dyn Keys) -> Result<Resolved, Error> {
        let (eval, frame) = (self.eval, self.frame);
        let (outline, program) = (eval.outline(), &eval.program);
        match outline.latent.at(frame.module, &traversal.span) {
            Some(error) if error.is_error() => return Err(Error::fatal(error)),
            warning => warning.into_iter().for_each(|warning| eval.report(warning)),
        }
        let Reference { subject, steps: consumed } = Reference::parse(traversal).map_err(Error::fatal)?;
        let declared = |node: Option<NodeId>| {
            node.ok_or_else(|| {
                Error::fatal(Diagnostic::error("Undeclared name", format!("There is no {traversal}.")))
            })
        };
        let named = |node| {
            let node = declared(node)?;
            self.whole(traversal, consumed, || eval.named(frame, node))
        };
        let value = match &subject {
            Subject::Variable(name) => return named(outline.variable(frame.module, name)),
            Subject::Local(name) => return named(outline.local(frame.module, name)),
            Subject::Resource(addr) => {
                return self.resource(
                    declared(outline.resource(frame.module, addr))?,
                    traversal,
                    consumed,
                    keys,
                );
            }
            Subject::Call(name) => {
                return self.module(declared(outline.call(frame.module, name))?, traversal, keys);
            }
            Subject::EachKey | Subject::EachValue | Subject::CountIndex => self.repetition_value(&subject)?,
            Subject::SelfObject => self.own_value()?,
            Subject::PathModule => (&program.config[frame.module].dir).into(),
            Subject::PathRoot => (&program.config.root().dir).into(),
            Subject::PathCwd => program.inputs.cwd.as_str().into(),
            Subject::Workspace => program.inputs.workspace.as_str().into(),
            Subject::Applying => {
                Value::bool(eval.settings.phase == Phase::Apply).with_marks(Marks::EPHEMERAL)
            }
        };
        Ok(Resolved { value, consumed })
    }
}

fn is_literal(steps: &[Step]) -> bool {
    steps.iter().all(|step| match &step.kind {
        StepKind::Attribute(_) => true,
        StepKind::Index(_) => step.literal_key().is_some(),
        StepKind::Splat(inner) => is_literal(inner),
    })
}

impl Scope for Place<'_, '_> {
    fn resolve(&self, traversal: &Traversal, keys: &dyn Keys) -> Result<Resolved, Error> {
        self.look_up(traversal, keys).inspect(|read| self.eval.watch.read(&read.value)).map_err(
            |Error { kind, diagnostics }| {
                Error::new(
                    kind,
                    diagnostics.into_iter().map(|each| each.or_at(&traversal.span)).collect::<Diagnostics>(),
                )
            },
        )
    }

    fn call(&self, name: &str, arguments: &[Value], span: &Span) -> Result<Value, CallError> {
        self.call_function(name, arguments, span)
    }
}

/// A value that failed is not `try`'s to replace: its error belongs to another block.
impl From<Failed> for Error {
    fn from(_: Failed) -> Self {
        Self::fatal(Diagnostics::new())
    }
}
