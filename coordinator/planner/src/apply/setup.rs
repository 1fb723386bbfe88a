//! Prepares an apply: checks that the plan can be applied here, and gives every instance the value that it has
//! before any change.

use std::collections::BTreeMap;

use nigari_graph::{Action, Plan, PlanMode};
use nigari_value::addr::InstanceKey;
use nigari_value::{Diagnostic, Diagnostics, Value};

use super::{Applier, out_of_turn, records, values};
use crate::checks::Checks;
use crate::eval::{Evaluator, Instance, Phase, Settings};
use crate::program::Program;
use crate::usage::Usage;
use crate::{Host, Inputs};

impl<'a> Applier<'a> {
    /// The inputs' variables supply the ephemeral ones again. Any other that they set must be as planned.
    pub fn new(plan: &'a Plan, inputs: &'a Inputs, host: &'a Host<'a>) -> Result<Self, Diagnostics> {
        check_fit(plan, inputs)?;
        let settings = Settings {
            timestamp: Some(plan.timestamp.clone()),
            ..Settings::new(Phase::Apply, variables(plan, inputs)?)
        };
        let eval = Evaluator::new(Program::of_plan(plan, inputs, host)?, settings);
        eval.checks.replace(Checks::expecting(eval.outline(), &plan.checks));
        for addr in &plan.modules {
            let parent = addr.parent().and_then(|parent| eval.frame_at(&parent));
            if let Some((parent, step)) = parent.zip(addr.last())
                && let Some(call) = eval.outline().call(parent.module, &step.name)
            {
                eval.add_child(&parent, call, step.key.clone());
            }
        }
        let (work, restored, written, unplanned) = Default::default();
        let (usage, values) = (Usage::of(&eval, plan), values::locate(&eval, plan).ok_or_else(out_of_turn)?);
        let creates_first = records::creating_first(&eval, plan, &usage);
        let succeeded = vec![false; plan.graph.len()];
        let applier =
            Self { plan, eval, work, succeeded, restored, written, usage, values, creates_first, unplanned };
        applier.load_instances();

        Ok(applier)
    }

    fn load_instances(&self) {
        for (resource, stored) in self.plan.prior_state.resources() {
            let Some((frame, node)) = self.eval.site(&resource.instance(InstanceKey::None)) else { continue };
            for (key, object) in
                stored.instances.iter().filter_map(|(key, instance)| Some((key, instance.current.clone()?)))
            {
                frame.set(node, key.clone(), Instance::Stored(object));
            }
        }
        // A destroy configures its providers from what is being destroyed.
        for change in self
            .plan
            .changes
            .iter()
            .filter(|change| change.deposed.is_none() && self.plan.options.mode == PlanMode::Normal)
        {
            let Some((frame, node)) = self.eval.site(&change.addr) else { continue };
            let Some(block) = self.eval.outline()[node].block() else { continue };
            let key = change.addr.key.clone();
            match change.action {
                Action::Delete | Action::Forget => {
                    drop(frame.slot(node).members.borrow_mut().instances.remove(&key))
                }
                Action::NoOp => frame.set(node, key, Instance::Value(block.as_read(change.after.clone()))),
                _ => frame.set(node, key, Instance::Pending),
            }
        }
        for ephemeral in &self.plan.ephemerals {
            if let Some((frame, node)) = self.eval.site(&ephemeral.addr) {
                frame.set(node, ephemeral.addr.key.clone(), Instance::Pending);
            }
        }
        if self.plan.options.mode == PlanMode::Destroy {
            let outline = self.eval.outline();
            for node in outline.ids().filter(|&id| self.usage.has(id) && outline[id].block().is_some()) {
                self.eval.frames_of(outline[node].module).iter().for_each(|frame| frame.hide_if_empty(node));
            }
        }
    }
}

/// Fails as an apply of this plan would before its first change.
pub fn check_applicable(plan: &Plan, inputs: &Inputs) -> Result<(), Diagnostic> {
    check_fit(plan, inputs).and_then(|()| variables(plan, inputs).map(drop))
}

fn check_fit(plan: &Plan, inputs: &Inputs) -> Result<(), Diagnostic> {
    if plan.errored {
        return Err(Diagnostic::error(
            "The plan is incomplete",
            "Planning failed, so it cannot be applied. Mend the errors and plan again.",
        ));
    }
    let is_installed = |planned: &&std::sync::Arc<nigari_graph::Plugin>| {
        inputs.plugins.iter().any(|plugin| plugin.source == planned.source && plugin.sha256 == planned.sha256)
    };
    match plan.plugins.iter().find(|planned| !is_installed(planned)) {
        None => Ok(()),
        Some(planned) => {
            let detail = format!(
                "The plan was made with {} {}, and that binary is not the one installed here. Make a new plan.",
                planned.source, planned.version
            );
            Err(Diagnostic::error("A provider has changed", detail))
        }
    }
}

fn variables(plan: &Plan, inputs: &Inputs) -> Result<BTreeMap<String, Value>, Diagnostic> {
    let mut variables = plan.variables.clone();
    for (name, variable) in &inputs.config.root().variables {
        let (given, planned) = (inputs.variables.get(name.as_str()), plan.variables.get(name.as_str()));
        let converted = |value: &Value| variable.finalize(Some(value.clone()), None).ok();
        match (given, planned) {
            (Some(given), _) if variable.ephemeral => drop(variables.insert(name.to_string(), given.clone())),
            (None, _) if variable.ephemeral && variable.default.is_none() => {
                let detail = format!(
                    "A plan does not store the ephemeral variable \"{name}\". Set it again to apply."
                );
                return Err(Diagnostic::error("No value for required variable", detail).at(&variable.span));
            }
            (Some(given), Some(planned)) if converted(given) != converted(planned) => {
                let detail =
                    format!("The plan fixes the value of \"{name}\". To use another, make a new plan.");
                return Err(Diagnostic::error("Variable differs from the plan's", detail));
            }
            _ => {}
        }
    }
    Ok(variables)
}
