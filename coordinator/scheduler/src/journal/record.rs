//! The records of a journal.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use nigari_graph::{
    Attempt, Call, Change, Half, OpId, Operation, Plan, Plugin, Request, Response, RunId, Task, WorkerId,
    Write,
};
use nigari_state::{Doubt, Edit};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Record {
    /// The first: names the stored state that the run builds on.
    Begun {
        run: RunId,
        lineage: String,
        serial: u64,
    },
    /// `doubt` goes into the state if the attempt is lost.
    Started {
        attempt: Attempt,
        worker: WorkerId,
        doubt: Option<Box<Doubt>>,
    },
    Completed {
        attempt: Attempt,
        response: Arc<Response>,
    },
    Lost {
        attempt: Attempt,
    },
    Withdrawn {
        attempt: Attempt,
    },
    Interrupted {
        attempt: Attempt,
    },
    /// Edits that come from no change. `by` is the round and operation that succeeded with them, if one did.
    Edited {
        by: Option<(u16, OpId)>,
        edits: Vec<Edit>,
    },
    /// Results of `uuid()` and its like, as the planner encodes them, for a new leader to use again.
    Impure(#[serde(with = "serde_bytes")] Vec<u8>),
    /// A snapshot with this serial, holding all records before this one, is about to be written.
    Saving {
        serial: u64,
        /// Whether the store has lost records that the snapshot holds.
        has_gap: bool,
    },
}

/// What the state is to say if this request is never answered. Only a create of a remote object leaves a doubt.
pub fn doubt_of(request: &Request, attempt: Attempt, worker: &str, time: Timestamp) -> Option<Box<Doubt>> {
    let (Call::Apply(call), Some(provider)) = (&request.call, &request.provider) else { return None };
    let Write::Create { planned, record, depose, .. } = &call.write else { return None };
    (!provider.traits().no_remote_objects).then(|| {
        Box::new(Doubt {
            addr: call.addr.clone(),
            provider: provider.addr.clone(),
            attempt: attempt.to_string(),
            run: attempt.run.to_string(),
            worker: worker.to_owned(),
            time,
            planned: Doubt::identifying_values(&planned.after),
            depose: *depose,
            dependencies: record.dependencies.clone(),
            create_before_destroy: record.create_before_destroy,
        })
    })
}

/// The change, if the operation creates a remote object. `plugins` are the run's own.
pub fn remote_create<'a>(plan: &'a Plan, plugins: &[Arc<Plugin>], operation: OpId) -> Option<&'a Change> {
    let Operation::Apply(id, Half::Put) = plan.graph.get(operation)? else { return None };
    let change = plan.change(id).filter(|change| change.action.creates())?;
    let provider = plan.provider(change.provider)?;
    (!Plugin::traits_among(plugins, &provider.config.source).no_remote_objects).then_some(change)
}

/// What the state is to say of a create that no journal can account for. It lacks the object's dependencies.
pub fn presumed_doubt(plan: &Plan, change: &Change, run: RunId, time: Timestamp) -> Option<Doubt> {
    Some(Doubt {
        addr: change.addr.clone(),
        provider: plan.provider(change.provider)?.clone(),
        attempt: String::new(),
        run: run.to_string(),
        worker: String::new(),
        time,
        planned: Doubt::identifying_values(&change.after),
        depose: change.depose_as,
        dependencies: Arc::default(),
        create_before_destroy: change.depose_as.is_some(),
    })
}

/// A doubt for an attempt whose request is no longer at hand.
pub fn doubt_from_plan(
    plan: &Plan,
    attempt: Attempt,
    worker: WorkerId,
    time: Timestamp,
) -> Option<Box<Doubt>> {
    let change = remote_create(plan, &plan.plugins, attempt.task.operation()?)?;
    let doubt = presumed_doubt(plan, change, attempt.run, time)?;
    Some(Box::new(Doubt { attempt: attempt.to_string(), worker: worker.to_string(), ..doubt }))
}

/// How an operation ended under an earlier leader.
#[derive(Clone, Copy, Debug)]
pub struct OperationResult<'a> {
    pub succeeded: bool,
    pub edits: &'a [Edit],
}

/// The operations of a round that must not run again, in the graph's order. A lost one counts as failed.
pub fn results(records: &[Record], round: u16) -> Vec<(OpId, OperationResult<'_>)> {
    let in_round = |attempt: &Attempt| match attempt.task {
        Task::Change { round: its_round, operation } if its_round == round => Some(operation),
        _ => None,
    };
    // Each with the attempt that was lost, if that is how it ended.
    let mut ended: BTreeMap<OpId, (OperationResult, Option<Attempt>)> = BTreeMap::new();
    for record in records {
        match record {
            Record::Completed { attempt, response } => {
                let result = OperationResult { succeeded: response.succeeded(), edits: &response.edits };
                if let Some(id) = in_round(attempt)
                    && ended.get(&id).is_none_or(|(_, lost)| lost.is_some())
                {
                    ended.insert(id, (result, None));
                }
            }
            Record::Lost { attempt } | Record::Interrupted { attempt } => {
                if let Some(id) = in_round(attempt) {
                    ended
                        .entry(id)
                        .or_insert((OperationResult { succeeded: false, edits: &[] }, Some(*attempt)));
                }
            }
            Record::Withdrawn { attempt } => {
                if let Some(id) = in_round(attempt)
                    && ended.get(&id).is_some_and(|(_, lost)| *lost == Some(*attempt))
                {
                    ended.remove(&id);
                }
            }
            Record::Edited { by: Some((its_round, id)), edits } if *its_round == round => {
                ended.insert(*id, (OperationResult { succeeded: true, edits }, None));
            }
            _ => {}
        }
    }
    ended.into_iter().map(|(id, (result, _))| (id, result)).collect()
}

impl Record {
    /// Says that the journal may lack records, so that each create which the state's note names may have begun.
    pub const GAP: Self = Self::Saving { serial: 0, has_gap: true };
}
