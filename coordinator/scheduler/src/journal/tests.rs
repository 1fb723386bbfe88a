//! Folding a dead run's journal into a state, and settling a result that comes late.

use std::sync::Arc;

use nigari_graph::{
    Attempt, ChangeId, EphemeralId, Fence, GraphBuilder, Half, OpId, Operation, Outcome, Response, RunId,
    Task, WorkerId,
};
use nigari_state::{Doubt, Edit, State, UnfinishedRun};
use nigari_value::addr::{DeposedKey, InstanceAddr};

use super::*;
use crate::tests::samples::{doubt, object, provider};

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
    let note = UnfinishedRun { run: RUN.to_string(), journal: "here".into(), ..Default::default() };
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

/// A snapshot that holds instance 0 and names 1 to 3, and a journal in which 1 is created later and 2 is unanswered.
fn run_with_a_note() -> (State, Vec<Record>) {
    let stored = State::with_new_lineage();
    let note = UnfinishedRun { run: RUN.to_string(), ..Default::default() };
    let (mut ledger, begun) = Ledger::begin(&stored, 0, stored.clone(), RUN, note);
    ledger.name(
        (0..4).map(|index| Doubt { attempt: String::new(), ..*doubt(&addr(index), "aws", attempt(0)) }),
    );
    let mut records = vec![begun, started(0), completed(0)];
    records.iter().for_each(|record| ledger.apply(record));
    let (snapshot, saving) = ledger.snapshot(false);
    records.extend([saving, started(1), completed(1), started(2)]);
    (snapshot, records)
}

fn in_doubt(state: &State) -> Vec<InstanceAddr> {
    state.notes.doubts.keys().cloned().collect()
}

#[test]
fn what_a_note_names_is_in_doubt_unless_a_whole_journal_knows_better() {
    let (mut snapshot, records) = run_with_a_note();
    assert_eq!(in_doubt(&fold(snapshot.clone(), &records).unwrap().state), [addr(2)]);
    assert_eq!(in_doubt(&fold(snapshot.clone(), &records[..2]).unwrap().state), [1, 2, 3].map(addr));
    assert_eq!(in_doubt(&fold(snapshot.clone(), &records[..3]).unwrap().state), [1, 2, 3].map(addr));
    snapshot.notes.presume_begun();
    assert_eq!(in_doubt(&snapshot), [1, 2, 3].map(addr));

    // The journal turns up after the doubts were stored.
    snapshot.serial += 1;
    let state = fold(snapshot, &records).unwrap().state;
    assert_eq!(in_doubt(&state), [2, 3].map(addr));
    assert_eq!(**state.object(&addr(1), None).unwrap(), object("first"));
}

#[test]
fn a_later_run_keeps_the_doubts_of_a_note_that_it_replaces() {
    let (snapshot, _) = run_with_a_note();
    let begun = Record::Begun { run: RunId(2), lineage: snapshot.lineage.clone(), serial: snapshot.serial };
    assert_eq!(in_doubt(&fold(snapshot, &[begun]).unwrap().state), [1, 2, 3].map(addr));
}

#[test]
fn a_result_of_an_unknown_run_counts_only_where_the_state_awaits_it() {
    let (mut state, _) = run_with_a_note();
    state.notes.presume_begun();
    let result = |run, index| LateResult {
        attempt: Attempt { run, ..attempt(index) },
        edits: vec![put(index, "kept")],
    };
    assert!(result(RUN, 1).is_awaited_by(&state));
    assert!(!result(RUN, 0).is_awaited_by(&state) && !result(RunId(2), 1).is_awaited_by(&state));
    result(RUN, 1).settle(&mut state);
    assert_eq!(in_doubt(&state), [2, 3].map(addr));
    assert_eq!(**state.object(&addr(1), None).unwrap(), object("kept"));
}

#[test]
fn every_create_is_named_before_it_is_sent_and_few_wait_for_that() {
    let mut graph = GraphBuilder::default();
    for index in 0..4000 {
        graph.add(Operation::Apply(ChangeId(index), Half::Put));
    }
    let graph = graph.finish().unwrap();
    let mut forecast = Forecast::new(&graph, |_| true);
    let (mut named, mut waits) = (std::collections::BTreeSet::from_iter(forecast.extend()), 0);
    assert_eq!(named.len(), 256);
    for id in graph.ids().rev() {
        let more = forecast.before(id);
        waits += u32::from(!more.is_empty());
        named.extend(more);
        assert!(named.contains(&id));
    }
    assert_eq!(waits, 4);
}

#[test]
fn an_ephemeral_value_is_needed_between_its_first_user_and_its_last() {
    let mut graph = GraphBuilder::default();
    let (ephemeral, apply) = (EphemeralId(0), |index| Operation::Apply(ChangeId(index), Half::Put));
    let chain = [
        Operation::OpenEphemeral(ephemeral),
        apply(0),
        apply(1),
        Operation::CloseEphemeral(ephemeral),
        apply(2),
    ];
    let ids = chain.map(|operation| graph.add(operation));
    ids.windows(2).for_each(|pair| graph.order(pair[0], pair[1]));
    let graph = graph.finish().unwrap();
    let is_needed = |records: &[Record]| half_used_ephemerals(&graph, records, 0).contains(&OpId(0));
    assert!(!is_needed(&[]));
    assert!(is_needed(&[started(1), completed(1)]));
    assert!(is_needed(&[started(1), completed(1), started(2)]));
    assert!(!is_needed(&[started(1), completed(1), started(2), completed(2)]));
    assert!(is_needed(&[started(1), completed(1), started(2), Record::Withdrawn { attempt: attempt(2) }]));
}
