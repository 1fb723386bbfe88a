//! Adopts one existing object into a state, with no plan.

use std::sync::Arc;

use nigari_graph::{PlanMode, PlanOptions};
use nigari_state::State;
use nigari_value::addr::{InstanceAddr, Mode};
use nigari_value::{Diagnostic, Diagnostics, Path, Severity};

use crate::errors::{distinct, unexpected_answer};
use crate::eval::{Each, Evaluator, Phase, Place, Settings};
use crate::moved::Moves;
use crate::program::Program;
use crate::targeting::Selection;
use crate::walk::{Brief, Purpose, walk};
use crate::{Host, Inputs, outputs};

/// `state` with the object that its provider knows as `id` at `addr`, and with the data sources and outputs that
/// follow from it.
pub fn import(
    inputs: &Inputs,
    state: State,
    addr: &InstanceAddr,
    id: &str,
    host: &Host,
) -> (Option<State>, Diagnostics) {
    let mut found = Diagnostics::new();
    let state = adopt(inputs, state, (addr, id), host, &mut found);
    (state, distinct(found))
}

fn adopt(
    inputs: &Inputs,
    mut state: State,
    (addr, id): (&InstanceAddr, &str),
    host: &Host,
    found: &mut Diagnostics,
) -> Option<State> {
    crate::providers::adopt(&inputs.config, &mut state);
    let program = Program::load(inputs, &state, host, found)?;
    let refusal = if addr.resource.mode != Mode::Managed {
        Some(format!("Only a managed resource can be imported, and {addr} is not one."))
    } else if program.outline.block_of(&addr.config()).is_none() {
        Some(format!("To import into {addr}, write a resource block for it first."))
    } else {
        state.object(addr, None).map(|_| {
            format!(
                "The state has an object at {addr} already. To import another, `nigari state rm` it first."
            )
        })
    };
    found.take(refusal.map_or(Ok(()), |detail| Err(Diagnostic::error("Cannot import", detail))))?;

    // The configuration is evaluated as in a plan that changes nothing and refreshes nothing.
    let options = PlanOptions { mode: PlanMode::RefreshOnly, skip_refresh: true, ..PlanOptions::default() };
    let deposed = state.take_instance(addr).map(|instance| instance.deposed).unwrap_or_default();
    let selection = Selection::new(&program.outline, &options, &state);
    let settings =
        Settings { conditions: Severity::Warning, ..Settings::new(Phase::Plan, inputs.variables.clone()) };
    let eval = Evaluator::new(program.clone(), settings);
    let (moves, purpose) = (&Moves::default(), Purpose::Import { addr, id });
    let (memory, due) = &Default::default();
    let brief =
        Brief { options: &options, selection: &selection, stored: &state, moves, purpose, memory, due };
    let mut state = walk(&eval, brief).prior;
    found.extend(eval.take_diagnostics());
    if found.has_errors() {
        return None;
    }
    let mut imported = found.take(state.take_instance(addr).ok_or_else(unexpected_answer))?;
    if let Some(object) = imported.current.as_mut().map(Arc::make_mut) {
        let mut configured = sensitive_arguments(&eval, addr).unwrap_or_default();
        configured.retain(|path| !object.sensitive_paths.contains(path));
        object.sensitive_paths.extend(configured);
    }
    state.put_instance(addr, nigari_state::Instance { deposed, ..imported });
    state.outputs.retain(|name, _| inputs.config.root().outputs.contains_key(name.as_str()));
    for (node, output) in outputs::declared(eval.outline()) {
        outputs::store(&mut state, output, &eval.named(&eval.root(), node).ok()?);
    }
    Some(state)
}

/// `None` if the instance's arguments cannot be evaluated, which does not stop its import.
fn sensitive_arguments(eval: &Evaluator, addr: &InstanceAddr) -> Option<Vec<Path>> {
    let (frame, node) = eval.site(addr)?;
    let (place, block) =
        (Place::new(eval, &frame, Each::Instance(node, addr.key.clone())), eval.outline()[node].block()?);
    Some(eval.quietly(|| eval.arguments(&place, block)).ok()?.sensitive_paths())
}
