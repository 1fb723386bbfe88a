//! Folding a dead run's journal into a state, and settling a result that comes late.

use std::sync::Arc;

use nigari_graph::{Attempt, Fence, OpId, Outcome, Response, RunId, Task, WorkerId};
use nigari_state::{Edit, State, UnfinishedRun};
use nigari_value::addr::{DeposedKey, InstanceAddr};

use super::*;
use crate::simulation::case::{doubt, object, provider};

const RUN: RunId = RunId(1);

fn addr(index: u32) -> InstanceAddr {
    format!("aws_vpc.it[{index}]").parse().unwrap()
}

fn attempt(index: u32) -> Attempt {
    Attempt {
        run: RUN,
        fence: Fence(1),
        serial: index.into(),
        task: Task::Change { round: 0, operation: OpId(index) },
    }
}

fn put(index: u32, id: &str) -> Edit {
    Edit::Put {
        addr: addr(index),
        deposed: None,
        provider: provider("aws"),
        object: Arc::new(object(id)),
        depose: None,
    }
}

fn started(index: u32) -> Record {
    Record::Started {
        attempt: attempt(index),
        worker: WorkerId(1),
        doubt: Some(doubt(&addr(index), "aws", attempt(index))),
    }
}

fn completed(index: u32) -> Record {
    let response = Response { edits: vec![put(index, "first")], ..Response::new(Outcome::Done) };
    Record::Completed { attempt: attempt(index), response: Arc::new(response) }
}

/// The stored state, a snapshot with instance 0, and a journal in which 1 is created later and 2 is unanswered.
fn dead_run() -> (State, State, Vec<Record>) {
    let stored = State::with_new_lineage();
    let note = UnfinishedRun { run: RUN.to_string(), journal: "here".into(), started: Default::default() };
    let (mut ledger, begun) = Ledger::begin(&stored, 0, stored.clone(), RUN, note);
    let mut records = vec![begun, started(0), started(1), completed(0)];
    records.iter().for_each(|record| ledger.apply(record));
    let (snapshot, saving) = ledger.snapshot(false);
    records.extend([saving, completed(1), started(2)]);
    (stored, snapshot, records)
}

#[test]
fn a_fold_gives_the_same_from_any_snapshot_and_may_be_repeated() {
    let (stored, snapshot, records) = dead_run();
    let (early, late) = (fold(stored, &records).unwrap(), fold(snapshot, &records).unwrap());
    assert_eq!((early.results, late.results, late.doubts), (2, 1, 1));
    assert!(early.state.same_content(&late.state) && late.changed);
    assert_eq!(late.state.instances().map(|(addr, _)| addr).collect::<Vec<_>>(), [addr(0), addr(1)]);
    assert_eq!(late.state.notes.doubts.keys().collect::<Vec<_>>(), [&addr(2)]);
    assert_eq!((&late.state.notes.unfinished, late.state.serial), (&None, 2));
    assert!(!fold(late.state, &records).unwrap().changed);
}

#[test]
fn a_state_that_has_moved_on_is_refused() {
    let (mut by_another, mut snapshot, records) = dead_run();
    // Another tool wrote the very serial that the run had meant to.
    by_another.serial = snapshot.serial;
    assert!(matches!(fold(by_another, &records), Err(RecoveryError::MovedOn { found: 1, .. })));
    (snapshot.notes.unfinished, snapshot.serial) = (None, 2);
    assert!(matches!(fold(snapshot, &records), Err(RecoveryError::MovedOn { expected: 1, found: 2, .. })));
    assert!(matches!(fold(State::with_new_lineage(), &records), Err(RecoveryError::OtherLineage { .. })));
    assert!(matches!(fold(State::default(), &records[1..]), Err(RecoveryError::NoBeginning)));
}

#[test]
fn a_late_result_settles_its_doubt_and_never_replaces_an_object() {
    let (stored, _, records) = dead_run();
    let in_doubt = fold(stored, &records).unwrap().state;
    let late = LateResult { attempt: attempt(2), edits: vec![put(2, "late")] };
    let resolved_as = |id| {
        let mut state = in_doubt.clone();
        state.apply(&Edit::RemoveDoubt { addr: addr(2) });
        state.apply(&put(2, id));
        state
    };
    let settled = |mut state: State| {
        late.settle(&mut state);
        let once = state.clone();
        late.settle(&mut state);
        assert!(state.same_content(&once), "a repeat changed the state");
        state
    };

    assert!(settled(in_doubt.clone()).same_content(&resolved_as("late")));

    let state = settled(resolved_as("again"));
    assert_eq!(**state.object(&addr(2), None).unwrap(), object("again"));
    assert_eq!(**state.object(&addr(2), Some(&DeposedKey(1))).unwrap(), object("late"));

    // An import records other attributes, but the same id.
    let imported = resolved_as(r#"late","imported":"yes"#);
    assert!(settled(imported.clone()).same_content(&imported));
}
