//! Adopts one existing object into a state, with no plan.

use nigari_graph::{PlanMode, PlanOptions};
use nigari_state::State;
use nigari_value::addr::{InstanceAddr, Mode, Target};
use nigari_value::{Diagnostic, Diagnostics};

use crate::errors::{distinct, unexpected_answer};
use crate::eval::{Evaluator, Phase, Settings};
use crate::moved::Moves;
use crate::program::Program;
use crate::targeting::Selection;
use crate::walk::{Brief, walk};
use crate::{Host, Inputs};

/// `state` with the object that its provider knows as `id` at `addr`, and nothing else changed.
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

    // What the provider's configuration and the instance's key read is evaluated as in a plan that changes nothing.
    let options = PlanOptions {
        mode: PlanMode::RefreshOnly,
        skip_refresh: true,
        targets: vec![Target::Instance(addr.clone())],
        ..PlanOptions::default()
    };
    let deposed = state.take_instance(addr).map(|instance| instance.deposed).unwrap_or_default();
    let selection = Selection::new(&program.outline, &options, &state);
    let eval = Evaluator::new(program.clone(), Settings::new(Phase::Plan, inputs.variables.clone()));
    let brief = Brief {
        options: &options,
        selection: &selection,
        stored: &state,
        moves: &Moves::default(),
        import: Some((addr, id)),
    };
    let imported = walk(&eval, brief).prior.take_instance(addr);
    found.extend(eval.take_diagnostics());
    if found.has_errors() {
        return None;
    }
    state.put_instance(
        addr,
        nigari_state::Instance { deposed, ..found.take(imported.ok_or_else(unexpected_answer))? },
    );
    Some(state)
}
