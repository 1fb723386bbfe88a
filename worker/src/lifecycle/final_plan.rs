//! Plans a change again when all its inputs are known, and holds it to the plan that was reviewed.

use nigari_graph::{Action, FinalPlanCall, Proposal, ProviderSetup};

use super::blame::{INCONSISTENT_PLAN, blame, blame_each};
use super::plan::{creation, plan_create, plan_update};
use crate::change;
use crate::provider::{Halt, Provider, Remote, Subject};

pub async fn final_plan(
    provider: &impl Provider,
    subject: &mut Subject<'_>,
    call: &FinalPlanCall,
) -> Result<Proposal, Halt> {
    let FinalPlanCall { reviewed, desired, .. } = call;
    if let Some(proposal) = still_final(provider, subject, call) {
        return Ok(proposal);
    }
    if !reviewed.settled {
        provider.validate(subject, &desired.config.unmarked_deep()).await?;
    }
    let planned = match &call.prior {
        Some(stored) if !reviewed.action.creates() => {
            let identity = provider.identity(subject, stored).await?;
            let prior =
                Remote { value: reviewed.before.unmarked_deep(), private: stored.private.clone(), identity };
            plan_update(provider, subject, reviewed.before.clone(), &prior, desired).await
        }
        _ => plan_create(provider, subject, desired).await,
    };
    let inconsistent = |what| Halt::Failed(blame(provider, INCONSISTENT_PLAN, what).into());
    let proposal = match planned {
        Err(Halt::Deferred(_)) => return Err(inconsistent("It defers a change that it had planned.")),
        Ok(Proposal { action: Action::DeleteThenCreate, .. }) => {
            return Err(inconsistent("An update has become a replacement."));
        }
        other => other?,
    };
    let faults = change::incompatibilities(
        &subject.schema.block,
        &reviewed.after.unmarked_deep(),
        &proposal.after.unmarked_deep(),
    );
    match faults.is_empty() {
        true => Ok(proposal),
        false => Err(Halt::Failed(blame_each(
            provider,
            INCONSISTENT_PLAN,
            faults,
            &reviewed.after,
            &proposal.after,
        ))),
    }
}

/// A provider with no remote objects plans a create from the configuration alone. While that is as it was,
/// asking again would only bring the same answer.
fn still_final(provider: &impl Provider, subject: &Subject<'_>, call: &FinalPlanCall) -> Option<Proposal> {
    let FinalPlanCall { reviewed, desired, .. } = call;
    if !reviewed.settled
        || reviewed.action != Action::Create
        || ProviderSetup::has_remote_objects(provider.source())
    {
        return None;
    }
    let (config, value) = (desired.config.unmarked_deep(), reviewed.after.unmarked_deep());
    let unchanged = change::invalidities(&subject.schema.block, &subject.null(), &config, &value).is_empty();
    unchanged.then(|| {
        creation(subject, desired, Remote { value, private: reviewed.private.clone(), identity: None })
    })
}
