//! The planning of one object, from its place in the queue to its answer.

use std::rc::Rc;

use nigari_cache::Digest;
use nigari_graph::{Action, Change, Found, ProviderId, Reason};
use nigari_value::Value;
use nigari_value::addr::{DeposedKey, InstanceAddr};

use crate::eval::Frame;
use crate::outline::NodeId;

pub(super) struct Task {
    pub node: NodeId,
    pub addr: InstanceAddr,
    pub role: Role,
}

pub(super) enum Role {
    /// An instance that the configuration declares.
    Declared {
        frame: Rc<Frame>,
        /// An id, or an object that is an identity.
        import: Option<Value>,
        /// A data source or an ephemeral resource that has to wait for changes to what it depends on.
        waits: bool,
    },
    /// An object that only the state has.
    Surplus { deposed: Option<DeposedKey>, reason: Option<Reason> },
}

/// A task, and what its answer will be judged with.
pub(super) struct Sent {
    pub task: Task,
    pub provider: ProviderId,
    pub config: Value,
    pub forced: Option<Reason>,
    pub pass: Pass,
}

/// What a call is for.
pub(super) enum Pass {
    /// It reads no stored object.
    Plain,
    /// It reads a stored object, and then plans.
    Read,
    /// It plans a stored object as it is, or validates and reads a data source. The digest is that of its question.
    Unread(Option<Digest>),
    /// It reads an object that was planned unread, because a change reads it.
    Input,
    /// It plans an object that `drift` has found to differ: as it is stored, and as it was found.
    Drifted(Box<[Found; 2]>),
}

impl Task {
    pub fn deposed(&self) -> Option<DeposedKey> {
        match self.role {
            Role::Surplus { deposed, .. } => deposed,
            Role::Declared { .. } => None,
        }
    }
}

impl Sent {
    /// A change to this object with nothing optional set.
    pub fn change(&self, action: Action, before: Value, after: Value) -> Change {
        Change {
            addr: self.task.addr.clone(),
            previous_addr: None,
            deposed: self.task.deposed(),
            provider: self.provider,
            action,
            reason: None,
            before,
            after,
            replace_paths: Vec::new(),
            private: Vec::new(),
            settled: false,
            importing: None,
            depose_as: None,
            import_identity: None,
        }
    }
}
