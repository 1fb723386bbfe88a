//! Plans one managed object's change, and decides which action it amounts to.

use nigari_graph::{Action, Desired, Goal, PlanCall, Planned, Prior, Proposal, Refreshed};
use nigari_state::Status;
use nigari_value::{Path, Value};

use super::blame::{INVALID_PLAN, blame, blame_each};
use super::prior::{self, Known, marked};
use crate::change;
use crate::provider::{Halt, PlanAnswer, Precision, Provider, Remote, Subject};

pub async fn plan(
    provider: &impl Provider,
    subject: &mut Subject<'_>,
    call: &PlanCall,
) -> Result<Planned, Halt> {
    let mut current = prior::load(provider, subject, call).await?;
    let prior = current.as_ref().map(|known| known.found.clone());
    let companions = current.as_ref().map(|known| known.companions.clone()).unwrap_or_default();
    let refreshed = match call.prior {
        Prior::Stored(_) | Prior::Moved { .. } if call.refresh => {
            prior::refresh(provider, subject, &mut current).await?
        }
        _ => Refreshed::Same,
    };
    let proposal = match (&call.goal, current) {
        (Goal::Keep, _) | (Goal::Delete, None) => None,
        (Goal::Delete, Some(current)) => Some(plan_delete(provider, subject, current).await?),
        (Goal::Configure { desired, force_replace }, current) => {
            provider.validate(subject, &desired.config.unmarked_deep()).await?;
            Some(match current {
                None => plan_create(provider, subject, desired).await?,
                Some(Known { found, .. }) if found.object.status == Status::Tainted => {
                    let create = plan_create(provider, subject, desired).await?;
                    Proposal { action: Action::DeleteThenCreate, before: found.value, ..create }
                }
                Some(Known { found, remote, .. }) => {
                    let mut proposal = plan_update(provider, subject, found.value, &remote, desired).await?;
                    if *force_replace || proposal.action.is_replace() {
                        replan_as_new(provider, subject, desired, &mut proposal).await?;
                    }
                    proposal
                }
            })
        }
    };
    Ok(Planned { prior, refreshed, proposal, companions })
}

async fn plan_delete(
    provider: &impl Provider,
    subject: &mut Subject<'_>,
    current: Known,
) -> Result<Proposal, Halt> {
    let null = subject.null();
    let Remote { value, private, .. } = provider.plan(subject, &current.remote, &null, &null).await?.planned;
    if !value.is_null() {
        return Err(Halt::Failed(
            blame(provider, INVALID_PLAN, "The plan for a delete leaves an object.").into(),
        ));
    }
    let (action, before) = (Action::Delete, current.found.value);
    Ok(Proposal {
        action,
        before,
        after: null,
        replace_paths: Vec::new(),
        private,
        identity: None,
        settled: true,
    })
}

pub async fn plan_create(
    provider: &impl Provider,
    subject: &mut Subject<'_>,
    desired: &Desired,
) -> Result<Proposal, Halt> {
    let planned = ask(provider, subject, &Remote::plain(subject.null()), &desired.config).await?.planned;
    Ok(creation(subject, desired, planned))
}

fn creation(subject: &Subject<'_>, desired: &Desired, planned: Remote) -> Proposal {
    Proposal {
        action: Action::Create,
        before: subject.null(),
        after: marked(subject, &planned.value, &desired.config.sensitive_paths()),
        replace_paths: Vec::new(),
        private: planned.private,
        identity: planned.identity,
        settled: is_settled(desired),
    }
}

/// Plans from an existing object, whose marked value is `before`. For a replacement, `after` is not final.
pub async fn plan_update(
    provider: &impl Provider,
    subject: &mut Subject<'_>,
    before: Value,
    prior: &Remote,
    desired: &Desired,
) -> Result<Proposal, Halt> {
    let config =
        change::keep_ignored(&subject.schema.block, &desired.ignore_changes, &before, &desired.config);
    let PlanAnswer { mut planned, requires_replace, precision } =
        ask(provider, subject, prior, &config).await?;
    if precision == Precision::Legacy {
        // It may have put a default where the ignored value was.
        planned.value = change::restore_ignored(&desired.ignore_changes, &prior.value, &planned.value);
    }
    let replace_paths = changed_paths(provider, subject, requires_replace, &prior.value, &planned.value)?;
    let after = marked(subject, &planned.value, &config.sensitive_paths());
    let action = if !replace_paths.is_empty() {
        Action::DeleteThenCreate
    } else if change::equal(&planned.value, &prior.value)
        && after.sensitive_paths() == before.sensitive_paths()
    {
        Action::NoOp
    } else {
        Action::Update
    };
    let identity = planned.identity.or_else(|| prior.identity.clone());
    Ok(Proposal {
        action,
        before,
        after,
        replace_paths,
        private: planned.private,
        identity,
        settled: is_settled(desired),
    })
}

/// A replacement's new object owes nothing to the old one, ignored changes included.
async fn replan_as_new(
    provider: &impl Provider,
    subject: &mut Subject<'_>,
    desired: &Desired,
    proposal: &mut Proposal,
) -> Result<(), Halt> {
    let nothing = Remote { private: std::mem::take(&mut proposal.private), ..Remote::plain(subject.null()) };
    let (config, warned) = (desired.config.unmarked_deep(), subject.diagnostics.len());
    let planned = provider.plan(subject, &nothing, &config, &config).await?.planned;
    // Its warnings repeat those of the first plan.
    subject.diagnostics.truncate(warned);
    let Proposal { after, private, identity, .. } = creation(subject, desired, planned);
    (proposal.action, proposal.after, proposal.private, proposal.identity) =
        (Action::DeleteThenCreate, after, private, identity);
    Ok(())
}

/// Has the provider plan towards the marked `config`, and holds it to the rules.
async fn ask(
    provider: &impl Provider,
    subject: &mut Subject<'_>,
    prior: &Remote,
    config: &Value,
) -> Result<PlanAnswer, Halt> {
    let plain = config.unmarked_deep();
    let proposed = change::propose(&subject.schema.block, &prior.value, &plain);
    let answer = provider.plan(subject, prior, &proposed, &plain).await?;
    let planned = &answer.planned.value;
    if answer.precision == Precision::Exact || planned.is_null() {
        let faults = change::invalidities(&subject.schema.block, &prior.value, &plain, planned);
        if !faults.is_empty() {
            return Err(Halt::Failed(blame_each(
                provider,
                INVALID_PLAN,
                faults,
                config,
                &marked(subject, planned, &[]),
            )));
        }
    }
    Ok(answer)
}

/// Providers name every path that would force a replacement; only those that change do.
fn changed_paths(
    provider: &impl Provider,
    subject: &Subject<'_>,
    named: Vec<Path>,
    prior: &Value,
    planned: &Value,
) -> Result<Vec<Path>, Halt> {
    let mut changed = Vec::new();
    for path in named {
        // A write-only attribute is null on both sides, so the provider's word is all there is.
        let write_only =
            || subject.schema.block.attribute_at(&path).is_some_and(|attribute| attribute.write_only);
        let differs = match (reach(prior, &path), reach(planned, &path)) {
            (Some(was), Some(now)) => !change::equal(was, now),
            (Some(only), None) | (None, Some(only)) => !only.is_null(),
            (None, None) => {
                let what = format!("It requires a replacement for {path}, which the object does not have.");
                return Err(Halt::Failed(blame(provider, INVALID_PLAN, &what).into()));
            }
        };
        if (differs || write_only()) && !changed.contains(&path) {
            changed.push(path);
        }
    }
    Ok(changed)
}

/// The part at `path`, or the unknown value that hides it.
fn reach<'a>(value: &'a Value, path: &Path) -> Option<&'a Value> {
    path.iter().try_fold(value, |part, step| if part.is_unknown() { Some(part) } else { part.step(step) })
}

fn is_settled(desired: &Desired) -> bool {
    desired.config.is_wholly_known() && !desired.config.deep_marks().is_ephemeral()
}
