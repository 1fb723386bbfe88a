//! The samples are batches that the released build sent.

use std::sync::Arc;

use nigari_backend::LockInfo;
use nigari_graph::{Action, Operation, Plan, RunId, ValueId};
use nigari_proto::cluster::{Closed, Digest, FileChange, FileContent};
use nigari_run::evaluation::Written;
use nigari_run::recovery::{EndedRun, Inspection, Results};
use nigari_run::wire::{self, FromClient, NewRun, Phase, Role, RunFiles, RunSummary};
use nigari_run::{Event, Goal, Report, Verdict};
use nigari_scheduler::{Record, presumed_doubt};
use nigari_state::UnfinishedRun;
use serde_json::{Value, json};

use super::client::ToClient;
use super::questions::Question;
use super::{Client, Translation, answer, plan};
use crate::cluster::Blobs;

/// With a state file, and an ephemeral variable.
const APPLY: &[u8] = include_bytes!("samples/apply.msgpack");
/// With an `http` backend that has a user.
const APPLY_SAVED: &[u8] = include_bytes!("samples/apply_saved.msgpack");

pub(super) fn read<T: serde::de::DeserializeOwned>(sample: &[u8]) -> T {
    rmp_serde::from_slice::<Vec<T>>(sample).unwrap().remove(0)
}

fn with_client<T>(test: impl FnOnce(&mut Client, &Blobs) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    let blobs = Arc::new(Blobs::open(folder.path()).unwrap());
    test(&mut Client::new(blobs.clone()), &blobs)
}

/// What the leader gets of a submission that has been changed first.
fn submit(
    client: &mut Client,
    sample: &[u8],
    change: impl FnOnce(&mut NewRun, &mut Role),
) -> Result<NewRun, Closed> {
    let (mut join, mut batch) = (read(sample), Vec::new());
    let FromClient::Join { new: Some(new), role, .. } = &mut join else { panic!() };
    change(Arc::get_mut(new).unwrap(), role);
    client.hear(join, &mut batch)?;
    let Some(FromClient::Join { new: Some(new), .. }) = batch.pop() else { panic!() };
    Ok(Arc::into_inner(new).unwrap())
}

fn told(message: wire::ToClient) -> Vec<ToClient> {
    let mut batch = Vec::new();
    with_client(|client, _| client.say(message, &mut batch)).unwrap();
    batch
}

fn saved_plan() -> Plan {
    let FromClient::Join { new: Some(new), .. } = read(APPLY_SAVED) else { panic!() };
    let Goal::ApplySaved(plan) = &new.spec.goal else { panic!() };
    Plan::clone(plan)
}

#[test]
fn a_submission_gets_a_bundle_of_its_own_and_its_states_whole_name() {
    let FromClient::Join { secrets, .. } = read(APPLY) else { panic!() };
    assert!(secrets.variables.contains_key("token"));
    with_client(|client, blobs| {
        blobs.write(b"files").unwrap();
        let share = |new: &mut NewRun, _: &mut Role| new.spec.bundle.digest = Digest::of(b"files");
        let [first, second] = [APPLY, APPLY_SAVED].map(|sample| submit(client, sample, share).unwrap());
        assert_ne!(first.spec.bundle.digest, second.spec.bundle.digest);
        assert!(blobs.read(first.spec.bundle.digest).unwrap().starts_with(b"files"));
        assert!(first.state_key.ends_with("terraform.tfstate"));
        assert_eq!(second.state_key, second.spec.backend.unwrap().name_in_cluster().unwrap());
        assert!(second.state_key.contains(" (variant "));
    });
}

#[test]
fn an_apply_is_refused_if_its_state_file_cannot_tell_what_was_created() {
    with_client(|client, _| {
        let detach = |_: &mut NewRun, role: &mut Role| *role = Role::Onlooker;
        assert!(submit(client, APPLY_SAVED, detach).is_ok());
        assert!(submit(client, APPLY, detach).err().unwrap().to_string().contains("-detach"));
        let note = |new: &mut NewRun, _: &mut Role| {
            new.state.as_mut().unwrap().notes.unfinished = Some(UnfinishedRun::default());
        };
        assert!(submit(client, APPLY, note).err().unwrap().to_string().contains("upgrade it"));
    });
}

#[test]
fn a_snapshot_lists_the_creates_of_its_note_as_doubts() {
    let plan = saved_plan();
    let next = Vec::from_iter(presumed_doubt(&plan, &plan.changes[0], RunId(1), Default::default()));
    let mut state = plan.prior_state.clone();
    state.notes.unfinished = Some(UnfinishedRun { next, ..UnfinishedRun::default() });
    let batch = told(wire::ToClient::Snapshot { version: 1, base: Default::default(), state });
    let [ToClient::Snapshot { state, .. }] = &batch[..] else { panic!() };
    assert!(state.notes.doubts.contains_key(&plan.changes[0].addr) && state.notes.unfinished.is_some());
}

#[test]
fn a_plan_keeps_its_order_and_has_only_what_the_previous_release_reads() {
    let mut builder = nigari_graph::GraphBuilder::default();
    let [value, last] = [Operation::Evaluate(ValueId(0)), Operation::Barrier].map(|it| builder.add(it));
    builder.order(value, last);
    let mut plan = Plan { graph: builder.finish().unwrap(), ..saved_plan() };
    let graph = plan::of_version_1(&plan).unwrap().graph;
    assert_eq!((graph.operations(), graph.edge_count()), (&[Operation::Join, Operation::Barrier][..], 1));
    Arc::make_mut(&mut plan.changes[0]).action = Action::ForgetThenCreate;
    assert!(plan::of_version_1(&plan).is_err());
}

#[test]
fn a_plan_that_never_came_is_an_error() {
    let end = Event::Finished(Box::new(Report { verdict: Verdict::Succeeded, applied: None }));
    let batch = told(wire::ToClient::Event(end));
    let [_, ToClient::Event(Event::Finished(report))] = &batch[..] else { panic!() };
    assert_eq!(report.verdict, Verdict::Failed);
}

#[test]
fn a_file_on_a_workers_own_disk_becomes_a_warning() {
    let changes =
        [FileContent::Outside, FileContent::Removed].map(|content| FileChange { path: "a".into(), content });
    let written = vec![Written { by: "".into(), changes: changes.into() }];
    let batch =
        told(wire::ToClient::Parting { files: RunFiles { written, ..RunFiles::default() }, rescue: None });
    let [ToClient::Event(Event::Diagnostics(_)), ToClient::Parting { files, .. }] = &batch[..] else {
        panic!()
    };
    assert!(matches!(files[0].changes[..], [FileChange { content: FileContent::Removed, .. }]));
}

/// What a client hears of a cluster with one run, on a variant of its state.
fn ask(question: Question, inspect: impl Fn(&str) -> Inspection) -> Result<Value, String> {
    let run = RunSummary {
        id: RunId(1),
        state: "key (variant 0)".into(),
        pool: String::new(),
        lock: LockInfo::new("apply"),
        phase: Phase::Applying,
        progress: None,
        takeovers: 0,
        uncollected: false,
        facts: Default::default(),
        group: None,
        holds_lock: true,
        is_incomplete: false,
    };
    let leader = |question| {
        std::future::ready(Ok(match question {
            wire::Question::Inspect { state_key } => wire::Answer::Inspection(inspect(&state_key)),
            wire::Question::ClusterStatus => wire::Answer::ClusterStatus(wire::ClusterStatus {
                workers: Vec::new(),
                queue_depths: [("a".into(), 1), ("b".into(), 2)].into(),
            }),
            _ => wire::Answer::Runs(vec![run.clone()]),
        }))
    };
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(answer(question, leader)).map(|answer| json!(answer)).map_err(|why| why.to_string())
}

fn left(results: Results) -> Inspection {
    Inspection::Free(vec![EndedRun { run: RunId(1), lock: Some("lock".into()), results, late: Vec::new() }])
}

#[test]
fn answers_have_the_previous_releases_names() {
    let census = ask(read(include_bytes!("samples/census.msgpack")), |_| panic!());
    assert_eq!(census.unwrap(), json!({ "Census": { "workers": [], "queue_depth": 3 } }));
    assert_eq!(ask(Question::Runs, |_| panic!()).unwrap()["Runs"][0]["state"], "key");
    let free = ask(read(include_bytes!("samples/inspect.msgpack")), |_| left(Results::Nothing)).unwrap();
    assert_eq!(
        free["Inspection"]["Free"],
        json!([{ "run": 1, "lock": "lock", "remains": "Nothing", "late": [] }])
    );
}

#[test]
fn a_run_on_a_variant_keeps_a_client_out_and_no_doubtful_journal_is_handed_over() {
    let question = || Question::Inspect { state_key: "key".into() };
    let busy = |name: &str| match name {
        "key" => Inspection::Free(Vec::new()),
        _ => Inspection::Busy(LockInfo::new("apply").into()),
    };
    assert!(ask(question(), busy).unwrap()["Inspection"]["Busy"].is_object());
    let begun = Record::Begun { run: RunId(1), lineage: String::new(), serial: 0 };
    assert!(ask(question(), |_| left(Results::Precaution(vec![begun.clone()]))).is_ok());
    for results in
        [Results::Journal(vec![begun]), Results::Precaution(vec![Record::GAP]), Results::Damaged("".into())]
    {
        assert!(ask(question(), |_| left(results.clone())).unwrap_err().contains("upgrade it"));
    }
}
