//! Makes one change, and works out what the state must remember of it, whether or not it went well.

use std::sync::Arc;

use nigari_graph::{ApplyCall, Proposal, Record, Write};
use nigari_state::{Edit, Object, Status};
use nigari_value::Value;
use nigari_value::addr::ProviderInstanceAddr;

use super::blame::{INCONSISTENT_RESULT, INVALID_OBJECT, blame, blame_each};
use super::prior::{encode, marked};
use crate::change;
use crate::provider::{ApplyAnswer, Halt, Precision, Provider, Remote, Subject};

/// The change has failed if the subject has errors afterwards; the edit holds all the same.
pub async fn apply(
    provider: &impl Provider,
    subject: &mut Subject<'_>,
    owner: &ProviderInstanceAddr,
    call: &ApplyCall,
) -> Result<Option<Edit>, Halt> {
    let addr = call.addr.clone();
    let put = |addr, object, deposed, depose| Edit::Put {
        addr,
        deposed,
        provider: owner.clone(),
        object: Arc::new(object),
        depose,
    };
    match &call.write {
        Write::Create { config, planned, record, depose, tainted } => {
            let before = subject.null();
            let Some(mut object) = write(provider, subject, None, &before, config, planned).await? else {
                return Ok(None);
            };
            if *tainted || subject.diagnostics.has_errors() {
                object.status = Status::Tainted;
            }
            Ok(Some(put(addr, recorded(object, record), None, *depose)))
        }
        Write::Update { prior, before, config, planned, record } => {
            let only_marks_differ = change::equal(&before.unmarked_deep(), &planned.after.unmarked_deep())
                && before.sensitive_paths() != planned.after.sensitive_paths();
            let object = if only_marks_differ {
                let remote = Remote { value: Value::NULL, private: prior.private.clone(), identity: None };
                Object {
                    identity: prior.identity.clone(),
                    ..encode(subject, Some(prior), &planned.after, &remote)?
                }
            } else {
                let written = write(provider, subject, Some(prior), before, config, planned).await?;
                written.unwrap_or_else(|| Object::clone(prior))
            };
            Ok(Some(put(addr, recorded(object, record), None, None)))
        }
        Write::Delete { prior, before, deposed, private } => {
            let identity = provider.identity(subject, prior).await?;
            let mut planned = Remote { value: subject.null(), private: private.clone(), identity };
            if deposed.is_some() {
                // What was planned may be the data of the object that has taken its place.
                let stored = Remote {
                    value: before.unmarked_deep(),
                    private: prior.private.clone(),
                    ..planned.clone()
                };
                planned.private =
                    provider.plan(subject, &stored, &planned.value, &planned.value).await?.planned.private;
            } else if private.is_empty() && prior.status == Status::Tainted {
                // Its replacement was planned from nothing.
                planned.private.clone_from(&prior.private);
            }
            let left =
                provider.apply(subject, &before.unmarked_deep(), &planned, &planned.value).await?.applied;
            if left.value.is_null() {
                // With an error, no object is more likely a provider's silence than a deletion.
                return Ok(subject.proceed().ok().map(|()| Edit::Remove { addr, deposed: *deposed }));
            }
            if !subject.diagnostics.has_errors() {
                subject.diagnostics.push(blame(
                    provider,
                    INVALID_OBJECT,
                    "A delete left an object, which stays in the state.",
                ));
            }
            let left = Remote { identity: left.identity.or(planned.identity), ..left };
            let value = marked(subject, &left.value, &prior.sensitive_paths);
            // OpenTofu drops the flag from an object that survives its delete.
            let object =
                Object { create_before_destroy: false, ..encode(subject, Some(prior), &value, &left)? };
            Ok(Some(put(addr, object, *deposed, None)))
        }
    }
}

/// Creates or updates, and gives the object that the provider returned, if any.
async fn write(
    provider: &impl Provider,
    subject: &mut Subject<'_>,
    prior: Option<&Object>,
    before: &Value,
    config: &Value,
    proposal: &Proposal,
) -> Result<Option<Object>, Halt> {
    if !config.is_wholly_known() {
        return Err(Halt::error(
            "Incomplete configuration",
            "Some arguments of this object are still unknown, so it cannot be applied.",
        ));
    }
    let planned = Remote {
        value: proposal.after.unmarked_deep(),
        private: proposal.private.clone(),
        identity: proposal.identity.clone(),
    };
    let ApplyAnswer { mut applied, precision } =
        provider.apply(subject, &before.unmarked_deep(), &planned, &config.unmarked_deep()).await?;
    if !applied.value.is_wholly_known() {
        let mut unknown = Vec::new();
        marked(subject, &applied.value, &proposal.after.sensitive_paths()).walk(|path, part| {
            let hidden = !part.marks().is_empty();
            if part.is_unknown() || hidden && !part.is_wholly_known() {
                unknown.push(path.to_string());
            }
            !hidden
        });
        let what = format!(
            "These are still unknown after the change, and are stored as null: {}.",
            unknown.join(", ")
        );
        subject.diagnostics.push(blame(provider, INVALID_OBJECT, &what));
        applied.value = applied.value.unknown_as_null();
    }
    let failed = subject.diagnostics.has_errors();
    if applied.value.is_null() {
        if !failed {
            subject.diagnostics.push(blame(
                provider,
                INCONSISTENT_RESULT,
                "It reported success, and returned no object.",
            ));
        }
        return Ok(None);
    }
    let value = marked(subject, &applied.value, &proposal.after.sensitive_paths());
    if !failed && precision == Precision::Exact {
        let faults = change::incompatibilities(&subject.schema.block, &planned.value, &applied.value);
        subject.diagnostics.extend(blame_each(
            provider,
            INCONSISTENT_RESULT,
            faults,
            &proposal.after,
            &value,
        ));
    }
    applied.identity = applied.identity.or(planned.identity.filter(Value::is_wholly_known));
    encode(subject, prior, &value, &applied).map(Some)
}

fn recorded(object: Object, record: &Record) -> Object {
    Object {
        dependencies: record.dependencies.clone(),
        create_before_destroy: record.create_before_destroy,
        ..object.with_skip_destroy(record.skip_destroy)
    }
}
