//! The result of a create that was given up: the state may have moved on without it.

use std::sync::Arc;

use nigari_graph::Attempt;
use nigari_state::{Attributes, Edit, Object, State};
use nigari_value::addr::DeposedKey;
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
}

pub(super) fn settle(attempt: Attempt, edits: &[Edit], state: &mut State) {
    let name = attempt.to_string();
    let doubts = state.notes.doubts.len();
    state.notes.doubts.retain(|_, doubt| doubt.attempt != name);
    let was_in_doubt = state.notes.doubts.len() < doubts;
    for edit in edits {
        let Edit::Put { addr, deposed: None, provider, object, depose } = edit else { continue };
        let instance = state.instance(addr);
        if instance.is_some_and(|instance| instance.objects().any(|(_, known)| is_same_remote(known, object)))
        {
            continue;
        }
        let is_taken = |key: DeposedKey| state.object(addr, Some(&key)).is_some();
        let has_room = match state.object(addr, None) {
            Some(_) => was_in_doubt && depose.is_some_and(|key| !is_taken(key)),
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
