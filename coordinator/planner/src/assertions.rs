//! Evaluates a test's assertions against a plan, or against the state that applying it left.

use std::collections::BTreeMap;

use nigari_config::{Condition, ModuleId};
use nigari_graph::{Action, Plan};
use nigari_lang::{CallError, Error, Expr, Keys, Resolved, Scope, Traversal};
use nigari_state::State;
use nigari_value::{ArcStr, Diagnostic, Diagnostics, Marks, Span, Type, Value, convert, did_you_mean};

use crate::errors::distinct;
use crate::eval::{Each, Evaluator, Instance, Phase, Place, Settings};
use crate::outline::Reader;
use crate::program::Program;
use crate::{Host, Inputs};

/// What a run came to, as its assertions see it.
pub struct Tested<'a> {
    pub plan: &'a Plan,
    /// `None` if the run only planned.
    pub applied: Option<&'a State>,
    /// What `var` means: the test's own values, which the module need not declare.
    pub variables: &'a BTreeMap<ArcStr, Value>,
}

#[derive(Default)]
pub struct Judgement {
    /// An error for each assertion that is false.
    pub failures: Diagnostics,
    /// Why others could not be evaluated, and warnings.
    pub diagnostics: Diagnostics,
}

/// `inputs` are those of the plan.
pub fn judge(inputs: &Inputs, tested: &Tested<'_>, asserts: &[Condition], host: &Host) -> Judgement {
    let inputs = inputs.with_config(inputs.config.unguarded());
    let mut judgement = Judgement::default();
    let Some(program) = judgement.diagnostics.take(Program::of_plan(tested.plan, &inputs, host)) else {
        return judgement;
    };
    let phase = if tested.applied.is_some() { Phase::Apply } else { Phase::Plan };
    let timestamp = Some(tested.plan.timestamp.clone());
    let eval =
        Evaluator::new(program, Settings { timestamp, ..Settings::new(phase, inputs.variables.clone()) });
    populate(&eval, tested);
    let root = eval.root();
    let scope = TestScope { module: Place::new(&eval, &root, Each::None), tested };
    for rule in asserts {
        judgement.failures.extend(judgement.diagnostics.take(scope.failure(rule)).flatten());
    }
    // The run has given the module's own warnings already.
    judgement.diagnostics.extend(eval.take_diagnostics().errors().cloned());
    Judgement { diagnostics: distinct(judgement.diagnostics), ..judgement }
}

/// Gives the evaluator the run's module instances and objects.
fn populate(eval: &Evaluator<'_>, Tested { plan, applied, .. }: &Tested<'_>) {
    for addr in &plan.modules {
        if let Some((parent, step)) = addr.parent().and_then(|parent| eval.frame_at(&parent)).zip(addr.last())
            && let Some(call) = eval.outline().call(parent.module, &step.name)
        {
            eval.add_child(&parent, call, step.key.clone());
        }
    }
    for (addr, instance) in applied.unwrap_or(&plan.prior_state).instances() {
        if let Some(((frame, node), object)) = eval.site(&addr).zip(instance.current.clone()) {
            frame.set(node, addr.key, Instance::Stored(object));
        }
    }
    for change in plan.changes.iter().filter(|change| applied.is_none() && change.deposed.is_none()) {
        let Some((frame, node)) = eval.site(&change.addr) else { continue };
        match (change.action, eval.outline()[node].block()) {
            (Action::Delete | Action::Forget, _) | (_, None) => {
                frame.slot(node).members.borrow_mut().instances.remove(&change.addr.key);
            }
            (_, Some(block)) => {
                frame.set(
                    node,
                    change.addr.key.clone(),
                    Instance::Value(block.as_read(change.after.clone())),
                );
            }
        }
    }
}

/// The root module's scope, with the test's `var` and with `output`.
struct TestScope<'e, 'a> {
    module: Place<'e, 'a>,
    tested: &'e Tested<'e>,
}

impl TestScope<'_, '_> {
    fn failure(&self, rule: &Condition) -> Result<Option<Diagnostic>, Diagnostics> {
        let holds = self.typed(&rule.condition, Type::Bool, "Invalid condition")?;
        let message = self.typed(&rule.error_message, Type::String, "Invalid error message")?;
        let error = |summary, detail: &str| {
            let values = self.module.eval.quietly(|| nigari_lang::mentions(&rule.condition, self));
            Diagnostic::error(summary, detail).at(&rule.condition.span).with_values(values)
        };
        match holds.as_bool() {
            Some(true) => Ok(None),
            Some(false) => {
                let withheld = "Its error message is made from a value that is sensitive or not known yet.";
                let shown = message.as_str().filter(|_| message.marks().is_empty());
                Ok(Some(error("Test assertion failed", shown.map_or(withheld, str::trim))))
            }
            None => {
                let detail = "It depends on a value that only an apply gives. Use command = apply, or override \
                              the object that has the value.";
                Err(error("Unknown condition", detail).into())
            }
        }
    }

    fn typed(&self, expr: &Expr, ty: Type, summary: &str) -> Result<Value, Diagnostics> {
        self.check_references(expr)?;
        let detail = match convert(&nigari_lang::evaluate(expr, self)?, &ty) {
            Ok(value) if !value.is_null() => return Ok(value),
            Ok(_) => format!("It must be a {ty}, and not null."),
            Err(error) => format!("It must be a {ty}: {error}."),
        };
        Err(Diagnostic::error(summary, detail).at(&expr.span).into())
    }

    /// A misspelt name is an error even inside `try`.
    fn check_references(&self, expr: &Expr) -> Result<(), Diagnostics> {
        let eval = self.module.eval;
        let mut reader = Reader::new(eval.outline(), &eval.program.config[ModuleId::ROOT], None);
        let mut references = nigari_lang::references(expr);
        references.retain(|found| self.own(&found.traversal).map(|own| reader.found.take(own)).is_none());
        reader.references(references);
        if reader.found.has_errors() { Err(reader.found) } else { Ok(()) }
    }

    /// `None` for what the module resolves.
    fn own(&self, traversal: &Traversal) -> Option<Result<Value, Diagnostic>> {
        let name = traversal.steps.first()?.name()?;
        match traversal.root.as_str() {
            "var" => self.tested.variables.get(name).cloned().map(Ok),
            "output" => Some(self.output(name).map_err(|error| error.at(&traversal.span))),
            _ => None,
        }
    }

    fn output(&self, name: &str) -> Result<Value, Diagnostic> {
        let declared = &self.module.eval.program.config.root().outputs;
        let Some(output) = declared.get(name) else {
            let detail =
                format!("The module declares no output {name:?}.{}", did_you_mean(name, declared.keys()));
            return Err(Diagnostic::error("Reference to undeclared output", detail));
        };
        let Tested { plan, applied, .. } = self.tested;
        let planned = plan.outputs.iter().find(|change| applied.is_none() && change.name == name);
        let stored = || applied.unwrap_or(&plan.prior_state).outputs.get(name).map(|stored| &stored.value);
        let value = planned.map(|change| &change.after).or_else(stored).cloned().unwrap_or(Value::NULL);
        Ok(value.with_marks(if output.sensitive { Marks::SENSITIVE } else { Marks::NONE }))
    }
}

impl Scope for TestScope<'_, '_> {
    fn resolve(&self, traversal: &Traversal, keys: &dyn Keys) -> Result<Resolved, Error> {
        match self.own(traversal) {
            Some(value) => Ok(Resolved { value: value.map_err(Error::fatal)?, consumed: 1 }),
            None => self.module.resolve(traversal, keys),
        }
    }

    fn call(&self, name: &str, arguments: &[Value], span: &Span) -> Result<Value, CallError> {
        self.module.call(name, arguments, span)
    }
}
