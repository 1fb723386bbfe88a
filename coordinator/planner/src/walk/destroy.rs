//! The walk of a destroy. It deletes what the state has, and evaluates only what the providers need for that,
//! from the objects as they are.

use nigari_state::State;
use nigari_value::addr::{ConfigResource, Mode};

use super::{Role, Task, Walk};
use crate::errors::Attempt;
use crate::eval::Instance;
use crate::outline::{Kind, NodeId, Outline};
use crate::targeting::Selection;

/// The resources whose values come from the state.
fn stored<'o>(outline: &'o Outline, node: NodeId) -> Option<&'o ConfigResource> {
    outline[node].resource().filter(|addr| addr.resource.mode != Mode::Ephemeral)
}

/// By node: whether the configuration of a provider with something to delete reads it.
pub(super) fn needed(outline: &Outline, selection: &Selection, state: &State) -> Vec<bool> {
    let mut needed = vec![false; outline.len()];
    for &id in outline.order.iter().rev() {
        let waits = outline[id].waits.iter();
        match stored(outline, id) {
            Some(addr) if selection.has_node(id) && addr.resource.mode == Mode::Managed => {
                let has_objects = state.resources_of(addr).next().is_some();
                let providers = waits.filter(|&&first| matches!(outline[first].kind, Kind::Provider(..)));
                providers.for_each(|provider| needed[provider.index()] |= has_objects);
            }
            None if needed[id.index()] => {
                let is_complete = matches!(outline[id].kind, Kind::Complete(_));
                let is_read = |first: &&NodeId| {
                    !is_complete
                        || **first == id.expansion()
                        || matches!(outline[**first].kind, Kind::Output(_))
                };
                waits.filter(is_read).for_each(|first| needed[first.index()] = true);
            }
            _ => {}
        }
    }
    needed
}

impl Walk<'_, '_> {
    pub(super) fn visit_to_destroy(&mut self, node: NodeId) -> Attempt<()> {
        let outline = self.eval.outline();
        match stored(outline, node) {
            Some(addr) => {
                if self.needed[node.index()] {
                    self.show_stored(node, addr);
                }
                if addr.resource.mode == Mode::Managed {
                    self.doom(node, addr);
                }
            }
            None if self.needed[node.index()] => return self.visit(node),
            None if outline[node].is_root_output() => self.expect_rules(node),
            None => {}
        }
        Ok(())
    }

    /// Lets expressions read a block's objects. One without any is unknown.
    fn show_stored(&self, node: NodeId, block: &ConfigResource) {
        for (addr, instance) in
            self.brief.stored.resources_of(block).flat_map(|(addr, _)| self.brief.stored.instances_of(addr))
        {
            if let Some((frame, object)) = self.eval.frame_at(&addr.module).zip(instance.current.clone()) {
                frame.set_from_state(node, addr.key, Instance::Stored(object));
            }
        }
        self.eval
            .frames_of(self.eval.outline()[node].module)
            .iter()
            .for_each(|frame| frame.hide_if_empty(node));
    }

    fn doom(&mut self, node: NodeId, block: &ConfigResource) {
        let (stored, selection) = (self.brief.stored, self.brief.selection);
        let instances = stored.resources_of(block).flat_map(|(addr, _)| stored.instances_of(addr));
        for (addr, instance) in instances.filter(|(addr, _)| selection.has_instance(addr)) {
            for (deposed, _) in instance.objects() {
                let role = Role::Surplus { deposed: deposed.copied(), reason: None };
                self.enqueue(Task { node, addr: addr.clone(), role });
            }
        }
    }
}
