//! Describes a call to a worker in the terms that a user follows.

use std::fmt;
use std::sync::Arc;

use nigari_graph::{Call, Outcome, Prior, Refreshed, Response, Write};
use nigari_state::{Attributes, Edit, Object};
use nigari_value::Path;
use nigari_value::addr::{DeposedKey, InstanceAddr};
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::{Activity, IdKey, Step};

type Label = (IdKey, Option<String>);

const NO_ID: Label = (IdKey::Id, None);

impl Step {
    /// `None` for a call that is not worth a line, such as a validation.
    pub(crate) fn of(call: &Call) -> Option<Arc<Self>> {
        let step = |addr: &InstanceAddr, activity, deposed: Option<&DeposedKey>, (id_key, id)| {
            Some(Arc::new(Self { addr: addr.clone(), deposed: deposed.cloned(), activity, id, id_key }))
        };
        match call {
            Call::Plan(call) => match &call.prior {
                Prior::ImportByIdentity(_) => step(&call.addr, Activity::Import, None, NO_ID),
                Prior::Import { id } => {
                    step(&call.addr, Activity::Import, None, (IdKey::Id, Some(id.clone())))
                }
                Prior::Stored(object) | Prior::Moved { object, .. } if call.refresh => {
                    step(&call.addr, Activity::Refresh, None, label(object))
                }
                _ => None,
            },
            Call::Apply(call) => match &call.write {
                Write::Create { .. } => step(&call.addr, Activity::Create, None, NO_ID),
                Write::Update { prior, .. } => step(&call.addr, Activity::Update, None, label(prior)),
                Write::Delete { prior, deposed, .. } => {
                    step(&call.addr, Activity::Delete, deposed.as_ref(), label(prior))
                }
            },
            Call::Provision(call) => {
                step(&call.addr, Activity::Provision(call.provisioner.clone()), None, NO_ID)
            }
            Call::ReadData(call) => step(&call.addr, Activity::Read, None, NO_ID),
            Call::OpenEphemeral { addr, .. } => step(addr, Activity::Open, None, NO_ID),
            Call::CloseEphemeral { addr } => step(addr, Activity::Close, None, NO_ID),
            _ => None,
        }
    }
}

/// The id of the object that a call made or read.
pub(crate) fn resulting_id(response: Option<&Response>) -> Label {
    response.and_then(resulting_object).map_or(NO_ID, label)
}

fn resulting_object(response: &Response) -> Option<&Object> {
    match &response.outcome {
        Outcome::Read(found) => Some(&found.object),
        Outcome::Planned(planned) => match &planned.refreshed {
            Refreshed::Same => Some(&planned.prior.as_ref()?.object),
            Refreshed::Changed(found) => Some(&found.object),
            Refreshed::Gone => None,
        },
        _ => response.edits.iter().find_map(|edit| match edit {
            Edit::Put { object, .. } => Some(&**object),
            _ => None,
        }),
    }
}

pub(crate) fn id_of(object: &Object) -> Option<String> {
    let (IdKey::Id, id) = label(object) else { return None };
    id
}

/// Finds the `id` and the `name` in stored attributes. It stops at an id, which spares it most of the text.
#[derive(Default)]
struct Search([Option<String>; 2]);

impl<'de> Visitor<'de> for &mut Search {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        #[derive(Deserialize)]
        #[serde(field_identifier, rename_all = "lowercase")]
        enum Key {
            Id,
            Name,
            #[serde(other)]
            Other,
        }

        while self.0[0].is_none()
            && let Some(key) = map.next_key()?
        {
            match key {
                Key::Other => _ = map.next_value::<IgnoredAny>()?,
                key => {
                    self.0[key as usize] = map.next_value::<serde_json::Value>()?.as_str().map(str::to_owned)
                }
            }
        }
        Ok(())
    }
}

fn label(object: &Object) -> Label {
    let [id, name] = match &object.attributes {
        Attributes::Json(text) => {
            let mut search = Search::default();
            // Stopping before the end counts as an error.
            serde_json::Deserializer::from_str(text).deserialize_map(&mut search).ok();
            search.0
        }
        Attributes::Flat(attributes) => ["id", "name"].map(|key| attributes.get(key).cloned()),
    };
    let (key, value) = if id.is_some() { (IdKey::Id, id) } else { (IdKey::Name, name) };
    let hides =
        |path: &Path| path.first().is_none_or(|step| step.name().is_some_and(|name| name == key.as_str()));
    (key, value.filter(|_| !object.sensitive_paths.iter().any(hides)))
}
