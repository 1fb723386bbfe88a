//! Describes a call to a worker in the terms that a user follows.

use std::sync::Arc;

use nigari_graph::{Call, Outcome, Prior, Refreshed, Response, Write};
use nigari_state::{Attributes, Edit, Object};
use nigari_value::Path;
use nigari_value::addr::{DeposedKey, InstanceAddr};
use serde::Deserialize;

use crate::{Activity, Step};

impl Step {
    /// `None` for a call that is not worth a line, such as a validation.
    pub(crate) fn of(call: &Call) -> Option<Arc<Self>> {
        let step = |addr: &InstanceAddr, activity, deposed: Option<&DeposedKey>, id| {
            Some(Arc::new(Self { addr: addr.clone(), deposed: deposed.cloned(), activity, id }))
        };
        match call {
            Call::Plan(call) => match &call.prior {
                Prior::ImportByIdentity(_) => step(&call.addr, Activity::Import, None, None),
                Prior::Import { id } => step(&call.addr, Activity::Import, None, Some(id.clone())),
                Prior::Stored(object) | Prior::Moved { object, .. } if call.refresh => {
                    step(&call.addr, Activity::Refresh, None, id_of(object))
                }
                _ => None,
            },
            Call::Apply(call) => match &call.write {
                Write::Create { .. } => step(&call.addr, Activity::Create, None, None),
                Write::Update { prior, .. } => step(&call.addr, Activity::Update, None, id_of(prior)),
                Write::Delete { prior, deposed, .. } => {
                    step(&call.addr, Activity::Delete, deposed.as_ref(), id_of(prior))
                }
            },
            Call::Provision(call) => {
                step(&call.addr, Activity::Provision(call.provisioner.clone()), None, None)
            }
            Call::ReadData(call) => step(&call.addr, Activity::Read, None, None),
            Call::OpenEphemeral { addr, .. } => step(addr, Activity::Open, None, None),
            Call::CloseEphemeral { addr } => step(addr, Activity::Close, None, None),
            _ => None,
        }
    }
}

/// The id of the object that a call made or read.
pub(crate) fn resulting_id(response: &Response) -> Option<String> {
    match &response.outcome {
        Outcome::Read(found) => id_of(&found.object),
        Outcome::Planned(planned) => match &planned.refreshed {
            Refreshed::Same => id_of(&planned.prior.as_ref()?.object),
            Refreshed::Changed(found) => id_of(&found.object),
            Refreshed::Gone => None,
        },
        _ => response.edits.iter().find_map(|edit| match edit {
            Edit::Put { object, .. } => id_of(object),
            _ => None,
        }),
    }
}

pub(crate) fn id_of(object: &Object) -> Option<String> {
    #[derive(Deserialize)]
    struct Identified {
        id: Option<String>,
    }

    let hides_id = |path: &Path| path.first().is_none_or(|step| step.name().is_some_and(|name| name == "id"));
    match &object.attributes {
        _ if object.sensitive_paths.iter().any(hides_id) => None,
        Attributes::Json(text) => serde_json::from_str::<Identified>(text).ok()?.id,
        Attributes::Flat(attributes) => attributes.get("id").cloned(),
    }
}
