//! One instance of a module, with what is known so far about each of its nodes.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use nigari_config::ModuleId;
use nigari_state::Object;
use nigari_value::Value;
use nigari_value::addr::{InstanceKey, ModuleInstance};

use crate::errors::Attempt;
use crate::outline::NodeId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FrameId(pub(super) u32);

pub(crate) struct Frame {
    pub id: FrameId,
    pub parent: Option<FrameId>,
    pub module: ModuleId,
    pub addr: ModuleInstance,
    first_node: usize,
    slots: Box<[Slot]>,
}

#[derive(Default)]
pub(crate) struct Slot {
    /// A named value, all the instances of a resource, or all those of a completed module call.
    pub(super) value: OnceCell<Attempt<Value>>,
    /// What `for_each` evaluates to.
    pub(super) collection: OnceCell<Attempt<Value>>,
    pub members: RefCell<Members>,
}

/// The instances of a resource, or those of a module call.
#[derive(Default)]
pub(crate) struct Members {
    pub instances: BTreeMap<InstanceKey, Instance>,
    /// Those of the instances that come from the state, whatever the configuration declares.
    from_state: BTreeSet<InstanceKey>,
    pub children: BTreeMap<InstanceKey, FrameId>,
    /// Not even their keys are known.
    pub unknown: bool,
}

/// A resource instance as expressions see it.
#[derive(Clone)]
pub(crate) enum Instance {
    Value(Value),
    /// Decoded only if something reads it.
    Stored(Arc<Object>),
    /// Its change has not been made.
    Pending,
}

impl Frame {
    pub(super) fn new(
        id: FrameId,
        parent: Option<FrameId>,
        module: ModuleId,
        addr: ModuleInstance,
        nodes: Range<usize>,
    ) -> Self {
        Self {
            id,
            parent,
            module,
            addr,
            first_node: nodes.start,
            slots: nodes.map(|_| Slot::default()).collect(),
        }
    }

    /// `node` must be written in this frame's module.
    pub fn slot(&self, node: NodeId) -> &Slot {
        &self.slots[node.index() - self.first_node]
    }

    pub fn key(&self) -> &InstanceKey {
        self.addr.last().map_or(&InstanceKey::None, |step| &step.key)
    }

    pub fn set(&self, node: NodeId, key: InstanceKey, instance: Instance) {
        self.slot(node).members.borrow_mut().instances.insert(key, instance);
    }

    /// Lets expressions read an object without saying that the configuration declares it.
    pub fn set_from_state(&self, node: NodeId, key: InstanceKey, instance: Instance) {
        self.slot(node).members.borrow_mut().from_state.insert(key.clone());
        self.set(node, key, instance);
    }

    pub fn declares(&self, node: NodeId, key: &InstanceKey) -> bool {
        self.has(node, key) && !self.slot(node).members.borrow().from_state.contains(key)
    }

    /// A named value, if it has been evaluated.
    pub fn value(&self, node: NodeId) -> Option<&Value> {
        self.slot(node).value.get()?.as_ref().ok()
    }

    /// Gives a named value its result, so that it is never evaluated.
    pub fn fix(&self, node: NodeId, value: Value) {
        self.slot(node).value.get_or_init(|| Ok(value));
    }

    /// Makes a resource unknown as a whole if it has no instances.
    pub fn hide_if_empty(&self, node: NodeId) {
        let mut members = self.slot(node).members.borrow_mut();
        members.unknown |= members.instances.is_empty();
    }

    pub fn keys(&self, node: NodeId) -> Vec<InstanceKey> {
        self.slot(node).members.borrow().instances.keys().cloned().collect()
    }

    pub fn has(&self, node: NodeId, key: &InstanceKey) -> bool {
        self.slot(node).members.borrow().instances.contains_key(key)
    }

    pub fn child(&self, call: NodeId, key: &InstanceKey) -> Option<FrameId> {
        self.slot(call).members.borrow().children.get(key).copied()
    }

    pub fn children(&self, call: NodeId) -> Vec<FrameId> {
        self.slot(call).members.borrow().children.values().copied().collect()
    }

    /// `name` as an address inside this module instance.
    pub fn qualify(&self, name: impl std::fmt::Display) -> String {
        if self.addr.is_root() { name.to_string() } else { format!("{}.{name}", self.addr) }
    }
}

pub(super) fn remember(
    cell: &OnceCell<Attempt<Value>>,
    work: impl FnOnce() -> Attempt<Value>,
) -> Attempt<Value> {
    if let Some(known) = cell.get() {
        return known.clone();
    }
    let result = super::deeper(work);
    cell.get_or_init(|| result).clone()
}
