//! The result of a create that was given up: the state may have moved on without it.

use std::sync::Arc;

use nigari_graph::Attempt;
use nigari_state::{Attributes, Doubt, Edit, Object, State};
use nigari_value::addr::{DeposedKey, InstanceAddr};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LateResult {
    pub attempt: Attempt,
    pub edits: Vec<Edit>,
}

impl LateResult {
    /// Ends the attempt's doubt and records its object, never in place of another: if the instance was
    /// created again meanwhile, the object is deposed, for the next apply to delete. Doing so twice is harmless.
    pub fn settle(&self, state: &mut State) {
        settle(self.attempt, &self.edits, state);
    }

    /// Whether the state still waits for it. With no record of its run, nothing else shows that it is not an old
    /// result from a restored disk, whose object is long gone.
    pub fn is_awaited_by(&self, state: &State) -> bool {
        let is_unfinished = state.notes.is_of_unfinished(self.attempt.run);
        let is_missed = |addr: &InstanceAddr| match state.notes.doubts.get(addr) {
            Some(doubt) => is_presumed_of(doubt, self.attempt),
            None => is_unfinished && state.instance(addr).is_none(),
        };
        let name = self.attempt.to_string();
        is_detached(self.attempt, state)
            || written(&self.edits).any(is_missed)
            || state.notes.doubts.values().any(|doubt| doubt.attempt == name)
    }
}

/// The instances to which the edits give a current object.
pub(super) fn written(edits: &[Edit]) -> impl Iterator<Item = &InstanceAddr> {
    edits.iter().filter_map(|edit| match edit {
        Edit::Put { addr, deposed: None, .. } => Some(addr),
        _ => None,
    })
}

/// Nothing writes a state file that waits for a detached run, so it is older than each of that run's results.
fn is_detached(attempt: Attempt, state: &State) -> bool {
    state.notes.detached_run() == Some(&attempt.run.to_string())
}

fn is_presumed_of(doubt: &Doubt, attempt: Attempt) -> bool {
    doubt.is_presumed() && doubt.run == attempt.run.to_string()
}

pub(super) fn settle(attempt: Attempt, edits: &[Edit], state: &mut State) {
    let name = attempt.to_string();
    let doubts = state.notes.doubts.len();
    state.notes.doubts.retain(|_, doubt| doubt.attempt != name);
    let mut replaces = false;
    for addr in written(edits) {
        if let Some(doubt) = state.notes.doubts.get(addr).filter(|doubt| is_presumed_of(doubt, attempt)) {
            // The state may be from before the delete that went ahead of this create.
            replaces = doubt.depose.is_none();
            state.notes.doubts.remove(addr);
        }
    }
    let (was_in_doubt, is_newer) = (state.notes.doubts.len() < doubts, is_detached(attempt, state));
    for edit in edits {
        let Edit::Put { addr, deposed: None, provider, object, depose } = edit else { continue };
        let instance = state.instance(addr);
        if instance.is_some_and(|instance| instance.objects().any(|(_, known)| is_same_remote(known, object)))
        {
            continue;
        }
        let is_taken = |key: DeposedKey| state.object(addr, Some(&key)).is_some();
        let has_room = match state.object(addr, None) {
            Some(_) => replaces || is_newer || (was_in_doubt && depose.is_some_and(|key| !is_taken(key))),
            None => !state.notes.doubts.contains_key(addr),
        };
        if has_room {
            state.apply(edit);
        } else {
            let deposed = (1..).map(DeposedKey).find(|&key| !is_taken(key));
            let (provider, object) = (provider.clone(), Arc::clone(object));
            state.apply(&Edit::Put { addr: addr.clone(), deposed, provider, object, depose: None });
        }
    }
}

/// Deposing a second record of one remote object would have the next apply delete what is still in use.
pub(super) fn is_same_remote(a: &Object, b: &Object) -> bool {
    a.attributes == b.attributes
        || (a.identity.is_some() && a.identity == b.identity)
        || id(a).is_some_and(|known| id(b) == Some(known))
}

fn id(object: &Object) -> Option<String> {
    #[derive(Deserialize)]
    struct WithId {
        id: String,
    }
    match &object.attributes {
        Attributes::Json(json) => serde_json::from_str::<WithId>(json).ok().map(|object| object.id),
        Attributes::Flat(attributes) => attributes.get("id").cloned(),
    }
}
