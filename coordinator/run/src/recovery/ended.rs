//! What a run that is over may have left, and how that goes into a state.

use std::collections::BTreeMap;

use nigari_graph::RunId;
use nigari_scheduler::{LateResult, Record, RecoveryError, fold};
use nigari_state::{Edit, Object, State};
use nigari_store::StoreError;
use nigari_value::addr::InstanceAddr;
use serde::{Deserialize, Serialize};

use super::count;
use crate::step::id_of;

/// A run that is over, with what no state may hold yet.
#[derive(Clone, Serialize, Deserialize)]
pub struct EndedRun {
    pub run: RunId,
    /// The id of the backend's lock, which the run may never have released. `None` if nothing proves that the run
    /// is over, so that only a free lock can.
    pub lock: Option<String>,
    pub results: Results,
    pub late: Vec<LateResult>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Results {
    Nothing,
    /// The run died, or its backend refused its last snapshot.
    Journal(Vec<Record>),
    /// A journal that counts only while the state says that its run is unfinished: a copy, or that of a run which
    /// was taken over and finished, but whose first leader could still have written an old snapshot.
    Precaution(Vec<Record>),
    /// The run's result for a local state file, which it built on the state with this lineage and serial.
    Uncollected {
        lineage: String,
        serial: u64,
        state: Box<State>,
    },
    /// It left something that cannot be read, for this reason.
    Damaged(String),
}

impl EndedRun {
    /// What it knows of each object, in words.
    pub fn objects(&self) -> BTreeMap<InstanceAddr, String> {
        let exists = |object: &Object| {
            id_of(object).map_or_else(|| "exists".to_owned(), |id| format!("exists, with id {id}"))
        };
        let outcome = |edit: &Edit| match edit {
            Edit::Put { addr, object, deposed: None, .. } => Some((addr.clone(), exists(object))),
            Edit::Remove { addr, deposed: None } => Some((addr.clone(), "was deleted".to_owned())),
            _ => None,
        };
        let mut objects = BTreeMap::new();
        match &self.results {
            Results::Nothing | Results::Damaged(_) => {}
            Results::Journal(records) | Results::Precaution(records) => {
                for record in records {
                    match record {
                        Record::Started { doubt: Some(doubt), .. } => {
                            objects.extend([(doubt.addr.clone(), "may exist".to_owned())])
                        }
                        Record::Completed { response, .. } => {
                            objects.extend(response.edits.iter().filter_map(outcome))
                        }
                        _ => {}
                    }
                }
            }
            Results::Uncollected { state, .. } => {
                objects.extend(
                    state
                        .instances()
                        .filter_map(|(addr, instance)| Some((addr, exists(instance.current.as_ref()?)))),
                );
            }
        }
        objects.extend(self.late.iter().flat_map(|late| &late.edits).filter_map(outcome));
        objects
    }
}

impl Results {
    pub(crate) fn unless_damaged(read: Result<Self, StoreError>) -> Result<Self, StoreError> {
        read.or_else(
            |error| if error.is_damage() { Ok(Self::Damaged(error.to_string())) } else { Err(error) },
        )
    }

    /// The state with these results in it and what to say of that, or `None` if they add nothing.
    pub fn onto(self, stored: &State, run: RunId) -> Result<Option<(State, String)>, String> {
        let mut stored = stored.clone();
        // Such a note marks the state that the run builds on, and no snapshot of its own.
        let detached = stored.notes.unfinished.take_if(|note| note.detached && note.run == run.to_string());
        let stored = &stored;
        let from_journal = |records: &[Record]| -> Result<_, RecoveryError> {
            let mut folded = fold(stored.clone(), records)?;
            // It names no creates, so nothing else would show that some may be missing.
            if records.iter().any(|record| matches!(record, Record::Saving { has_gap: true, .. }))
                && detached.is_some()
            {
                folded.state.notes.unfinished.clone_from(&detached);
            }
            let mut notice =
                format!("Recovered run {run} from its journal, with {}.", count(folded.results, "result"));
            if folded.doubts > 0 {
                notice +=
                    &format!(" It left {} in doubt: see `nigari doubts`.", count(folded.doubts, "create"));
            }
            Ok(folded.changed.then_some((folded.state, notice)))
        };
        let is_runs = stored.notes.is_of_unfinished(run);
        match self {
            Self::Nothing => Ok(None),
            Self::Damaged(cause) => Err(cause),
            Self::Precaution(_) if !is_runs => Ok(None),
            Self::Journal(records) | Self::Precaution(records) => {
                from_journal(&records).map_err(|cause| cause.to_string())
            }
            Self::Uncollected { state, .. }
                if state.lineage == stored.lineage && state.same_content(stored) =>
            {
                Ok(None)
            }
            Self::Uncollected { lineage, serial, mut state }
                if is_runs || (lineage == stored.lineage && serial == stored.serial) =>
            {
                // A run whose first snapshot Redis has lost makes up a second lineage.
                if is_runs {
                    state.lineage.clone_from(&stored.lineage);
                }
                Ok(Some((*state, format!("Collected the result of run {run}."))))
            }
            Self::Uncollected { serial, .. } => Err(format!(
                "the run built on serial {serial}, and something else has written serial {} since",
                stored.serial
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use nigari_state::{Output, UnfinishedRun};
    use nigari_value::Value;

    use super::*;

    const RUN: RunId = RunId(7);

    fn snapshot(serial: u64, unfinished: Option<RunId>) -> State {
        let mut state = State::default();
        (state.lineage, state.serial) = ("lineage".into(), serial);
        let output = Output { value: Value::number(serial), sensitive: false, deprecated: None };
        state.outputs.insert("serial".into(), output);
        let note = |run: RunId| UnfinishedRun { run: run.to_string(), ..Default::default() };
        state.notes.unfinished = unfinished.map(note);
        state
    }

    /// The serial that a result, which began at 1 and ended at 4, writes over `stored`.
    fn collect_onto(stored: &State) -> Result<Option<u64>, String> {
        let result =
            Results::Uncollected { lineage: "lineage".into(), serial: 1, state: snapshot(4, None).into() };
        Ok(result.onto(stored, RUN)?.map(|(state, _)| state.serial))
    }

    #[test]
    fn a_result_replaces_only_the_state_that_it_built_on_or_its_own_snapshot() {
        assert_eq!(collect_onto(&snapshot(1, None)), Ok(Some(4)));
        assert_eq!(collect_onto(&snapshot(3, Some(RUN))), Ok(Some(4)));
        assert_eq!(collect_onto(&snapshot(4, None)), Ok(None));
        assert!(collect_onto(&snapshot(2, None)).is_err());
        assert!(collect_onto(&snapshot(3, Some(RunId(8)))).is_err());
    }

    #[test]
    fn a_journal_kept_as_a_precaution_leaves_a_later_state_alone() {
        let begun = Record::Begun { run: RUN, lineage: "lineage".into(), serial: 1 };
        assert!(Results::Precaution(vec![begun]).onto(&snapshot(9, None), RUN).unwrap().is_none());
    }
}
