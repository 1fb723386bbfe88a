//! The steps by which an apply changes a state. They need neither configuration nor schema, so a journal of
//! them can be replayed anywhere.

use std::sync::Arc;

use nigari_value::addr::{DeposedKey, InstanceAddr, ProviderInstanceAddr};
use serde::{Deserialize, Serialize};

use crate::{Doubt, Instance, Object, State, Status};

/// One change to a state. Applying it twice in a row is the same as applying it once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Edit {
    /// Stores an object as the current one, or under the key `deposed`.
    Put {
        addr: InstanceAddr,
        deposed: Option<DeposedKey>,
        provider: ProviderInstanceAddr,
        object: Arc<Object>,
        /// First moves the current object to this key: how `create_before_destroy` creates.
        depose: Option<DeposedKey>,
    },
    /// Drops the current object, or the one under the key `deposed`.
    Remove {
        addr: InstanceAddr,
        deposed: Option<DeposedKey>,
    },
    /// Drops an instance with all its objects.
    Forget {
        addr: InstanceAddr,
    },
    /// Moves the current object to `key`, unless that is taken.
    Depose {
        addr: InstanceAddr,
        key: DeposedKey,
    },
    /// Gives an instance another address, unless that is taken.
    Move {
        from: InstanceAddr,
        to: InstanceAddr,
    },
    /// Taints or untaints the current object.
    SetStatus {
        addr: InstanceAddr,
        status: Status,
    },
    AddDoubt(Box<Doubt>),
    RemoveDoubt {
        addr: InstanceAddr,
    },
}

impl State {
    pub fn apply(&mut self, edit: &Edit) {
        match edit {
            Edit::Put { addr, deposed, provider, object, depose } => {
                self.upsert_instance(addr, provider, |instance| {
                    // On a repeat the current object is the new one, which must not be deposed in its turn.
                    if let Some(key) = depose
                        && instance.current.as_ref() != Some(object)
                    {
                        depose_current(instance, key);
                    }
                    match deposed {
                        Some(key) => instance.deposed.insert(*key, object.clone()),
                        None => instance.current.replace(object.clone()),
                    };
                });
            }
            Edit::Remove { addr, deposed } => {
                self.update_instance(addr, |instance| match deposed {
                    Some(key) => instance.deposed.remove(key),
                    None => instance.current.take(),
                });
            }
            Edit::Forget { addr } => {
                self.take_instance(addr);
            }
            Edit::Depose { addr, key } => {
                self.update_instance(addr, |instance| depose_current(instance, key));
            }
            Edit::Move { from, to } => {
                if self.instance(to).is_none()
                    && let Some(instance) = self.take_instance(from)
                {
                    self.put_instance(to, instance);
                }
            }
            Edit::SetStatus { addr, status } => {
                self.update_instance(addr, |instance| {
                    if let Some(object) = &mut instance.current {
                        Arc::make_mut(object).status = *status;
                    }
                });
            }
            Edit::AddDoubt(doubt) => {
                self.notes.doubts.insert(doubt.addr.clone(), Doubt::clone(doubt));
            }
            Edit::RemoveDoubt { addr } => {
                self.notes.doubts.remove(addr);
            }
        }
    }
}

fn depose_current(instance: &mut Instance, key: &DeposedKey) {
    if !instance.deposed.contains_key(key)
        && let Some(object) = instance.current.take()
    {
        instance.deposed.insert(*key, object);
    }
}
