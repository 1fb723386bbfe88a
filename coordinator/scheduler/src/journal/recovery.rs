//! Puts a journal and a stored state together again, unless the state has moved on.

use nigari_graph::{Attempt, RunId, WorkerId};
use nigari_state::{Edit, State, UnfinishedRun};

use super::late::is_same_remote;
use super::ledger::Age;
use super::{Ledger, Record};
use crate::Map;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecoveryError {
    #[error("the journal does not begin with the state that it builds on")]
    NoBeginning,
    #[error(
        "the journal of run {run} builds on a state with lineage {expected}, but the stored state has lineage {found:?}"
    )]
    OtherLineage { run: RunId, expected: String, found: String },
    #[error(
        "the journal of run {run} builds on serial {expected} of the state, but something else has since written \
         serial {found}"
    )]
    MovedOn { run: RunId, expected: u64, found: u64 },
}

/// A state with all that a dead run's journal knew.
#[derive(Debug)]
pub struct Folded {
    /// With its next serial if it has `changed`.
    pub state: State,
    /// How many results the stored state lacked.
    pub results: usize,
    /// How many creates were left unanswered.
    pub doubts: usize,
    /// Those of them whose workers may still deliver a result.
    pub owed: Vec<(Attempt, WorkerId)>,
    pub changed: bool,
}

/// Where a stored state stands in a journal.
#[derive(Clone, Copy)]
enum Base {
    /// It holds this many of the records.
    Holds(usize),
    /// It was written after records that the journal has lost. It holds at least this many.
    Ahead(usize),
}

impl Ledger {
    /// The ledger as it was when the last record was appended.
    pub fn recover(stored: State, note: UnfinishedRun, records: &[Record]) -> Result<Self, RecoveryError> {
        let base = locate(&stored, records)?;
        Ok(Self::replay(stored, note, records, base))
    }

    fn replay(stored: State, note: UnfinishedRun, records: &[Record], base: Base) -> Self {
        let (held, age) = match base {
            Base::Holds(held) => (held, Age::New),
            Base::Ahead(held) => (held, Age::Unknown),
        };
        let mut ledger = Self::on(stored.clone(), stored, note, age == Age::Unknown);
        for (index, record) in records.iter().enumerate() {
            ledger.take_in(record, if index < held { Age::Held } else { age });
        }
        ledger
    }
}

/// Ends a run that nobody will continue: its results enter the state, and its unanswered creates are in doubt.
pub fn fold(stored: State, records: &[Record]) -> Result<Folded, RecoveryError> {
    if records.is_empty() {
        return Ok(Folded { state: stored, results: 0, doubts: 0, owed: Vec::new(), changed: false });
    }
    let base = locate(&stored, records)?;
    let Some(Record::Begun { run, .. }) = records.first() else { return Err(RecoveryError::NoBeginning) };
    let run = run.to_string();
    let note = UnfinishedRun { run: run.clone(), ..UnfinishedRun::default() };
    let mut ledger = Ledger::replay(stored.clone(), note, records, base);
    ledger.lose_all();
    let (Base::Holds(held) | Base::Ahead(held)) = base;
    let (state, _) = ledger.snapshot(true);
    Ok(Folded {
        results: records[held..].iter().filter(|record| matches!(record, Record::Completed { .. })).count(),
        doubts: state.notes.doubts.values().filter(|doubt| doubt.run == run).count(),
        owed: ledger.owed(),
        changed: state.serial != stored.serial,
        state,
    })
}

fn locate(stored: &State, records: &[Record]) -> Result<Base, RecoveryError> {
    let Some(Record::Begun { run, lineage, serial }) = records.first() else {
        return Err(RecoveryError::NoBeginning);
    };
    let saved_as = |record: &Record| match record {
        Record::Saving { serial, .. } => Some(*serial),
        _ => None,
    };
    // Other tools drop the note, so a serial alone does not show that the run wrote a snapshot.
    let position = records.iter().rposition(|record| saved_as(record) == Some(stored.serial));
    if stored.notes.is_of_unfinished(run) {
        let earlier =
            || records.iter().rposition(|record| saved_as(record).is_some_and(|it| it < stored.serial));
        return Ok(position.map_or_else(|| Base::Ahead(earlier().unwrap_or(0)), Base::Holds));
    }
    if stored.lineage == *lineage && stored.serial == *serial {
        return Ok(Base::Holds(0));
    }
    if let Some(held) = position.filter(|&held| lacks_nothing(stored, &records[..held])) {
        return Ok(Base::Holds(held));
    }
    if lacks_nothing(stored, records) {
        return Ok(Base::Ahead(records.len()));
    }
    if !lineage.is_empty() && stored.lineage != *lineage {
        let (expected, found) = (lineage.clone(), stored.lineage.clone());
        return Err(RecoveryError::OtherLineage { run: *run, expected, found });
    }
    let expected = records.iter().filter_map(saved_as).next_back().unwrap_or(*serial);
    Err(RecoveryError::MovedOn { run: *run, expected, found: stored.serial })
}

/// Whether the state has every object and doubt of the journal, as after a crash between the last snapshot
/// and the journal's removal.
fn lacks_nothing(stored: &State, records: &[Record]) -> bool {
    let (mut objects, mut doubts) = (Map::default(), Map::default());
    for record in records {
        match record {
            Record::Started { attempt, doubt: Some(doubt), .. } => {
                doubts.insert(attempt, doubt);
            }
            Record::Withdrawn { attempt } => {
                doubts.remove(attempt);
            }
            Record::Completed { attempt, response } => {
                doubts.remove(attempt);
                objects.extend(response.edits.iter().filter_map(|edit| match edit {
                    Edit::Put { addr, deposed: None, object, .. } => Some((addr, Some(object))),
                    Edit::Remove { addr, deposed: None } => Some((addr, None)),
                    _ => None,
                }));
            }
            _ => {}
        }
    }
    let has_object = objects.into_iter().all(|(addr, object)| match object {
        Some(object) => stored
            .instance(addr)
            .is_some_and(|it| it.objects().any(|(_, known)| is_same_remote(known, object))),
        None => stored.object(addr, None).is_none(),
    });
    has_object && doubts.values().all(|doubt| stored.notes.doubts.contains_key(&doubt.addr))
}
