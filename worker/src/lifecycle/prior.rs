//! Brings an object up to date before it is planned: upgrade, conversion, import and refresh.

use std::sync::Arc;

use nigari_graph::{Companion, Found, Goal, PlanCall, Prior, Refreshed};
use nigari_state::{Attributes, Identity, Object};
use nigari_value::{Marks, Path, Value, json};

use super::blame::{INVALID_OBJECT, blame};
use crate::change;
use crate::provider::{Halt, Imported, Provider, Remote, Subject};

/// An existing object, as the planner sees it and as its provider does.
pub struct Known {
    pub found: Found,
    pub remote: Remote,
    pub companions: Vec<Companion>,
}

/// The prior object in the provider's current schema.
pub async fn load(
    provider: &impl Provider,
    subject: &mut Subject<'_>,
    call: &PlanCall,
) -> Result<Option<Known>, Halt> {
    let (stored, remote) = match &call.prior {
        Prior::Absent => return Ok(None),
        Prior::Stored(stored) => (stored, upgrade(provider, subject, stored).await?),
        Prior::Moved { object, provider: source, kind } => {
            (object, provider.convert(subject, object, source, kind).await?)
        }
        Prior::Import { id } => {
            let found = provider.import(subject, id).await?;
            return import(provider, subject, found, &format!("id {id:?}"), &call.goal).await.map(Some);
        }
        Prior::ImportByIdentity(identity) => {
            let found = provider.import_by_identity(subject, identity).await?;
            return import(provider, subject, found, &format!("identity {identity}"), &call.goal)
                .await
                .map(Some);
        }
    };
    if remote.value.is_null() {
        return Ok(None);
    }
    let value = stored.mark(remote.value.clone());
    known(subject, Some(stored), value, remote).map(Some)
}

async fn upgrade(
    provider: &impl Provider,
    subject: &mut Subject<'_>,
    stored: &Object,
) -> Result<Remote, Halt> {
    let (version, current) = (stored.schema_version, subject.schema.version);
    if version > current {
        let source = provider.source();
        return Err(Halt::error(
            "The state is from a newer provider",
            format!(
                "This object follows version {version} of the schema of {}, and the installed provider knows only \
                 version {current}. Upgrade provider {source}.",
                subject.kind
            ),
        ));
    }
    let ty = subject.schema.block.implied_type();
    let text = match &stored.attributes {
        Attributes::Json(text) if version == current => Some(text),
        _ => None,
    };
    // Other providers may tidy even a current object; these few are known to hand it back as it is.
    let as_it_is = text.filter(|_| provider.traits().no_remote_objects);
    let value = match as_it_is.and_then(|text| json::decode(text, ty).ok()) {
        Some(value) => value,
        None => {
            let pruned = text.and_then(|text| change::without_removed_attributes(text, ty));
            let pruned = pruned.map(|text| Object::from_json(text.get().into(), version));
            provider.upgrade(subject, pruned.as_ref().unwrap_or(stored)).await?
        }
    };
    Ok(Remote { value, private: stored.private.clone(), identity: provider.identity(subject, stored).await? })
}

async fn import(
    provider: &impl Provider,
    subject: &mut Subject<'_>,
    found: Vec<Imported>,
    named: &str,
    goal: &Goal,
) -> Result<Known, Halt> {
    let refused =
        |why: &str| Halt::error("Cannot import the object", format!("For the {named}, the provider {why}."));
    let marks = match goal {
        Goal::Configure { .. } if found.len() > 1 => {
            return Err(refused("found several objects, which only the `import` command can take"));
        }
        Goal::Configure { desired, .. } => desired.config.sensitive_paths(),
        Goal::Keep | Goal::Delete => Vec::new(),
    };
    let (mut asked_for, mut companions) = (None, Vec::new());
    for Imported { kind, remote } in found.into_iter().filter(|found| !found.remote.value.is_null()) {
        let is_asked_for = asked_for.is_none() && kind == subject.kind;
        let mut subject = subject.of_kind(provider, &kind)?;
        let remote = read(provider, &mut subject, &remote).await?;
        if remote.value.is_null() {
            return Err(refused("found no object. Check the id, and the provider's account and region"));
        }
        let known = known(&subject, None, marked(&subject, &remote.value, &marks), remote)?;
        if is_asked_for {
            asked_for = Some(known);
        } else {
            companions.push(Companion { kind, object: known.found.object });
        }
    }
    Ok(Known { companions, ..asked_for.ok_or_else(|| refused("returned nothing"))? })
}

/// Reads the object again, and updates `current` to what was found.
pub async fn refresh(
    provider: &impl Provider,
    subject: &mut Subject<'_>,
    current: &mut Option<Known>,
) -> Result<Refreshed, Halt> {
    let Some(before) = current else { return Ok(Refreshed::Same) };
    let remote = read(provider, subject, &before.remote).await?;
    if remote.value.is_null() {
        *current = None;
        return Ok(Refreshed::Gone);
    }
    let value = marked(subject, &remote.value, &before.found.object.sensitive_paths);
    if value == before.found.value
        && remote.private == before.remote.private
        && remote.identity == before.remote.identity
    {
        return Ok(Refreshed::Same);
    }
    *before = known(subject, Some(&before.found.object), value, remote)?;
    Ok(Refreshed::Changed(before.found.clone()))
}

async fn read(provider: &impl Provider, subject: &mut Subject<'_>, prior: &Remote) -> Result<Remote, Halt> {
    let Remote { value, private, identity } = provider.read(subject, prior).await?;
    if value.is_unknown() {
        return Err(Halt::Failed(
            blame(provider, INVALID_OBJECT, "A refresh returned an unknown object.").into(),
        ));
    }
    let value = change::normalize(&subject.schema.block, &value).unknown_as_null();
    Ok(Remote { value, private, identity: identity.or_else(|| prior.identity.clone()) })
}

fn known(
    subject: &Subject<'_>,
    stored: Option<&Arc<Object>>,
    value: Value,
    remote: Remote,
) -> Result<Known, Halt> {
    let object = encode(subject, stored.map(Arc::as_ref), &value, &remote)?;
    let object = stored.filter(|stored| ***stored == object).cloned().unwrap_or_else(|| Arc::new(object));
    Ok(Known { found: Found { object, value }, remote, companions: Vec::new() })
}

/// The object to store for the marked `value`, with all else as `stored` has it.
pub fn encode(
    subject: &Subject<'_>,
    stored: Option<&Object>,
    value: &Value,
    remote: &Remote,
) -> Result<Object, Halt> {
    let schema = &subject.schema;
    let unstorable =
        |error: &dyn std::fmt::Display| Halt::error("Cannot store the object", format!("{error}."));
    let mut object = match stored {
        Some(stored) => stored.with_value(value, schema),
        None => Object::encode(value, schema),
    }
    .map_err(|error| unstorable(&error))?;
    object.private.clone_from(&remote.private);
    object.identity = match (&remote.identity, &schema.identity) {
        (Some(identity), Some(schema)) => {
            let text = json::encode(&identity.unknown_as_null(), schema.block.implied_type())
                .map_err(|error| unstorable(&error))?;
            Some(Identity { schema_version: schema.version, json: text.into() })
        }
        _ => None,
    };
    Ok(object)
}

/// A provider's value with the sensitive marks of its schema, and those at `paths`.
pub fn marked(subject: &Subject<'_>, value: &Value, paths: &[Path]) -> Value {
    let by_schema = subject.schema.block.sensitive_paths(value);
    let marks: Vec<_> =
        by_schema.into_iter().chain(paths.iter().cloned()).map(|path| (path, Marks::SENSITIVE)).collect();
    value.mark_paths(&marks)
}
