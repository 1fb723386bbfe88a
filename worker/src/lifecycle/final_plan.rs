//! Plans a change again when all its inputs are known, and holds it to the plan that was reviewed.

use nigari_graph::{Action, FinalPlanCall, Proposal};

use super::blame::{INCONSISTENT_PLAN, blame, blame_each};
use super::plan::{plan_create, plan_update};
use crate::change;
use crate::provider::{Halt, Provider, Remote, Subject};

pub async fn final_plan(
    provider: &impl Provider,
    subject: &mut Subject<'_>,
    call: &FinalPlanCall,
) -> Result<Proposal, Halt> {
    let FinalPlanCall { reviewed, desired, .. } = call;
    if !(reviewed.settled && provider.traits().no_remote_objects) {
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
