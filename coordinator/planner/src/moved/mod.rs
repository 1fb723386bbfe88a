//! Gives objects in the state their new addresses before planning: by `moved` blocks, and where `count` was
//! added to a block or taken from it.

mod order;
mod pattern;
mod statement;
#[cfg(test)]
mod tests;
mod validate;

use std::collections::{BTreeMap, BTreeSet};

use nigari_config::Config;
use nigari_state::{Edit, State};
use nigari_value::addr::{AbsResource, InstanceAddr, ModuleInstance};
use nigari_value::{Diagnostic, Diagnostics};

use self::statement::Statement;
pub use self::validate::{Declared, validate};

/// The instances that have moved.
#[derive(Clone, Debug, Default)]
pub struct Moves {
    previous: BTreeMap<InstanceAddr, InstanceAddr>,
}

impl Moves {
    /// Where the instance that is now at `addr` is in the stored state, if it has moved.
    pub fn previous(&self, addr: &InstanceAddr) -> Option<&InstanceAddr> {
        self.previous.get(addr)
    }

    /// Each moved instance's new address and its previous one.
    pub fn iter(&self) -> impl Iterator<Item = (&InstanceAddr, &InstanceAddr)> {
        self.previous.iter()
    }

    fn record(&mut self, from: InstanceAddr, to: InstanceAddr) {
        let origin = self.previous.remove(&from).unwrap_or(from);
        if origin != to {
            self.previous.insert(to, origin);
        }
    }
}

/// Makes all moves in `state`. One whose destination is taken is left out, with a warning; a cycle is an error.
pub fn apply(config: &Config, state: &mut State) -> (Moves, Diagnostics) {
    let mut statements = statement::explicit(config);
    let implied = statement::implied(config, state, &statements);
    let contested = validate::contested(&statements, &implied);
    if contested.has_errors() {
        return (Moves::default(), contested);
    }
    statements.extend(implied);
    execute(&statements, state)
}

fn execute(statements: &[Statement], state: &mut State) -> (Moves, Diagnostics) {
    let ordered = match order::sort(statements) {
        Ok(ordered) => ordered,
        Err(cycles) => return (Moves::default(), cycles),
    };
    let mut mover = Mover { state, moves: Moves::default(), blocked: Vec::new() };
    for statement in ordered.into_iter().filter(|statement| statement.from != statement.to) {
        mover.follow(statement);
    }
    let Mover { moves, mut blocked, .. } = mover;
    blocked.sort();
    let warning = (!blocked.is_empty()).then(|| {
        let detail = format!(
            "The state already has objects at these destinations:\n{}\n\nWhat could not move stays where it is, \
             and is destroyed if nothing declares it there. To keep it, use \"nigari state mv\" or \
             \"nigari state rm\" first.",
            blocked.join("\n")
        );
        Diagnostic::warning("Some objects could not be moved", detail)
    });
    (moves, warning.into_iter().collect())
}

struct Mover<'a> {
    state: &'a mut State,
    moves: Moves,
    /// One line of the warning each.
    blocked: Vec<String>,
}

impl Mover<'_> {
    fn follow(&mut self, statement: &Statement) {
        let sources = statement.from.resources(self.state);
        if statement.from.resource().is_none() {
            self.move_modules(statement, &sources);
        } else {
            for source in &sources {
                self.move_within_resource(statement, source);
            }
        }
        self.move_doubts(statement);
    }

    fn move_modules(&mut self, statement: &Statement, sources: &[AbsResource]) {
        let modules: BTreeSet<&ModuleInstance> = sources.iter().map(|resource| &resource.module).collect();
        let mut modules = Vec::from_iter(modules);
        // A module that moves into its own descendant needs that one out of the way first.
        if statement.to.len() > statement.from.len() {
            modules.reverse();
        }
        for from in modules {
            let to = statement.module_destination(from);
            if self.state.resources_in(&to).next().is_some() {
                self.block(from, &to);
                continue;
            }
            let resources: Vec<_> = self.state.resources_in(from).map(|(addr, _)| addr.clone()).collect();
            for addr in resources {
                self.move_resource(
                    &addr,
                    AbsResource { module: to.clone(), resource: addr.resource.clone() },
                );
            }
        }
    }

    fn move_within_resource(&mut self, statement: &Statement, source: &AbsResource) {
        let from = source.instance(statement.from.key().cloned().unwrap_or_default());
        let to = statement.destination(&from);
        if statement.from.is_whole() {
            let to = to.abs_resource();
            if self.state.resource(&to).is_some() {
                self.block(source, &to)
            } else {
                self.move_resource(source, to)
            }
        } else if self.state.instance(&from).is_some() {
            if self.state.instance(&to).is_some() {
                return self.block(&from, &to);
            }
            self.state.apply(&Edit::Move { from: from.clone(), to: to.clone() });
            self.moves.record(from, to);
        }
    }

    fn move_resource(&mut self, from: &AbsResource, to: AbsResource) {
        let Some(resource) = self.state.take_resource(from) else { return };
        for key in resource.instances.keys() {
            self.moves.record(from.instance(key.clone()), to.instance(key.clone()));
        }
        self.state.put_resource(to, resource);
    }

    /// A create that is in doubt must go on holding its instance back under the new name.
    fn move_doubts(&mut self, statement: &Statement) {
        let doubts = &mut self.state.notes.doubts;
        let sources: Vec<_> = doubts.keys().filter(|addr| statement.from.contains(addr)).cloned().collect();
        for from in sources {
            let to = statement.destination(&from);
            if !doubts.contains_key(&to)
                && let Some(doubt) = doubts.remove(&from)
            {
                doubts.insert(to.clone(), nigari_state::Doubt { addr: to, ..doubt });
            }
        }
    }

    fn block(&mut self, from: &dyn std::fmt::Display, to: &dyn std::fmt::Display) {
        self.blocked.push(format!("  - {from} cannot move to {to}"));
    }
}
