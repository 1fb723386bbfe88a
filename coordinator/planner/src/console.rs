//! Evaluates expressions against a configuration and its stored state.

use nigari_config::ModuleId;
use nigari_lang::Expr;
use nigari_state::State;
use nigari_value::addr::AbsResource;
use nigari_value::{Diagnostics, Value};

use crate::eval::{Each, Evaluator, Instance, Phase, Place, Settings};
use crate::outline::{Kind, Reader};
use crate::program::Program;
use crate::{Host, Inputs};

pub struct Console<'a> {
    eval: Evaluator<'a>,
}

impl<'a> Console<'a> {
    /// An instance that the state lacks is unknown.
    pub fn new(inputs: &'a Inputs, state: State, host: &'a Host<'a>) -> Result<Self, Diagnostics> {
        let mut found = Diagnostics::new();
        let program = Program::load(inputs, &state, host, &mut found).ok_or(found)?;
        let eval = Evaluator::new(program, Settings::new(Phase::Inspect, inputs.variables.clone()));
        let outline = eval.outline();
        for &node in outline
            .order
            .iter()
            .filter(|&&node| matches!(outline[node].kind, Kind::Call(_) | Kind::Resource(_)))
        {
            for frame in eval.frames_of(outline[node].module) {
                let Some(block) = outline[node].block() else {
                    let keys = eval.expand(&frame, node).ok().flatten();
                    frame.slot(node).members.borrow_mut().unknown = keys.is_none();
                    keys.into_iter().flatten().for_each(|key| eval.add_child(&frame, node, key));
                    continue;
                };
                let resource =
                    AbsResource { module: frame.addr.clone(), resource: block.addr.resource.clone() };
                frame.slot(node).members.borrow_mut().unknown = state.resource(&resource).is_none();
                for (addr, object) in state
                    .instances_of(&resource)
                    .filter_map(|(addr, instance)| Some((addr, instance.current.clone()?)))
                {
                    frame.set(node, addr.key, Instance::Stored(object));
                }
            }
        }
        let found = eval.take_diagnostics();
        if found.has_errors() { Err(found) } else { Ok(Self { eval }) }
    }

    pub fn evaluate(&self, expr: &Expr) -> Result<Value, Diagnostics> {
        let mut reader = Reader::new(self.eval.outline(), &self.eval.program.config[ModuleId::ROOT], None);
        reader.expr(expr);
        if reader.found.has_errors() {
            return Err(reader.found);
        }
        let value = Place::new(&self.eval, &self.eval.root(), Each::None).evaluate(expr);
        let found = self.eval.take_diagnostics();
        value.map_err(|_| found)
    }
}
