//! Starts a run's thread: for a run that a client submits, or one that an earlier leader left.

use std::sync::{Arc, Mutex, OnceLock};

use bytes::Bytes;
use nigari_backend::StateLocation;
use nigari_graph::RunId;
use nigari_scheduler::History;
use nigari_store::{Records, StoreError};
use nigari_value::Diagnostic;

use super::custody::{ClusterCustody, store_failure};
use super::drive::drive;
use super::record::{Entry, Kept, RunRecord};
use super::term::{Part, Term, decode};
use crate::book::{Book, lock};
use crate::cluster::wire::{NewRun, Spec};
use crate::cluster::{Phase, Secrets};
use crate::dispatcher::{Audience, Inherited, Order, Written};
use crate::driver::{self, Resumption, Session};
use crate::job::policy;
use crate::{Event, Goal, Report, Verdict};

/// Each has a thread, and holds its plan in memory.
const MAX_LIVE_RUNS: usize = 256;

/// Stores a new run, and starts it.
pub(super) async fn submit(
    term: &Arc<Term>,
    run: RunId,
    new: NewRun,
    secrets: Secrets,
    submitter: &str,
) -> Result<Arc<Entry>, Diagnostic> {
    let NewRun { spec, state_key, lock: info, state, source } = new;
    policy(spec.rules.clone())?;
    if spec.backend.as_ref().is_some_and(StateLocation::is_local) {
        return Err(Diagnostic::error(
            "The backend is refused",
            "A coordinator keeps no state on its own disk.",
        ));
    }
    if lock(&term.runs).values().filter(|entry| entry.live().is_some()).count() >= MAX_LIVE_RUNS {
        let detail = format!(
            "It has {MAX_LIVE_RUNS} unfinished runs, which is the limit. `nigari runs list` shows them."
        );
        return Err(Diagnostic::error("The cluster is full", detail));
    }
    let bundle = term.blobs.read(spec.bundle.digest).await;
    let bundle =
        bundle.map_err(|cause| Diagnostic::error("The bundle has not been sent", cause.to_string()))?;
    let record = RunRecord {
        state: state_key,
        pool: spec.rules.pool.clone(),
        applies: !matches!(spec.goal, Goal::Plan(_)),
        submitted: jiff::Timestamp::now(),
        lock: info,
        holds_lock: false,
        base: state.as_ref().map(|state| (state.lineage.clone(), state.serial)),
        secrets: secrets.names(),
        bundled: spec.places.bundled.clone(),
        phase: Phase::WaitingForLock,
        interrupts: 0,
        takeovers: 0,
        files: 0,
        kept: Kept::Nothing,
        owed: Vec::new(),
        late: Vec::new(),
        facts: spec.goal.facts(submitter, source, jiff::Timestamp::now()),
        group: spec.rules.group.clone(),
    };
    let entry = Entry::new(run, record);
    if let Some(live) = entry.live() {
        *lock(&live.secrets) = Some(secrets);
    }
    // A client that lost its connection may submit again while the first try is still being stored.
    let first = lock(&term.runs).entry(run).or_insert_with(|| entry.clone()).clone();
    if !Arc::ptr_eq(&first, &entry) {
        return Ok(first);
    }
    let stored = async {
        term.put(run, Part::Spec, &spec).await?;
        term.put(run, Part::Bundle, &bundle).await?;
        if let Some(state) = &state {
            term.put(run, Part::State, state).await?;
        }
        term.update(&entry, |_| ()).await
    };
    let started = stored
        .await
        .map_err(store_failure)
        .and_then(|()| start(term, &entry, spec, Inherited::default(), None));
    if let Err(error) = started {
        term.insist(|| term.lease.remove_run(run)).await.ok();
        lock(&term.runs).remove(&run);
        return Err(error);
    }
    tracing::info!(%run, submitter, "a run was submitted");
    Ok(entry)
}

/// Reads every run from Redis, and opens the unfinished ones. No worker may join before this returns.
pub(super) async fn take_over(term: &Arc<Term>) -> Result<(), StoreError> {
    let Records { intact, mut damaged } = term.insist(|| term.lease.sort_runs()).await?;
    for (run, bytes) in intact {
        match decode(&bytes) {
            Ok(record) => drop(lock(&term.runs).insert(run, Entry::new(run, record))),
            Err(error) if error.is_damage() => damaged.push(run.to_string()),
            Err(error) => return Err(error),
        }
    }
    for run in damaged {
        tracing::error!(run, "a run's record in Redis is damaged, so the run is left out");
    }
    for entry in term.entries().iter().filter(|entry| entry.live().is_some()) {
        tracing::info!(run = %entry.id, "taking over a run");
        if let Err(error) = resume(term, entry).await {
            // One damaged run must not keep the cluster from the others.
            give_up(term, entry, error).await?;
        }
    }
    Ok(())
}

/// Ends a run that cannot be driven. Its journal and its backend's lock stay, for the next command's recovery.
async fn give_up(term: &Term, entry: &Entry, error: Diagnostic) -> Result<(), StoreError> {
    let report = Box::new(Report { verdict: Verdict::Failed, applied: None });
    let last_words = vec![Event::Diagnostics(error.clone().into()), Event::Finished(report.clone())];
    term.put(entry.id, Part::Transcript, &last_words).await?;
    term.update(entry, |record| {
        if !record.has_ended() {
            (record.phase, record.kept) =
                (Phase::Ended { at: jiff::Timestamp::now(), report }, Kept::Journal);
        }
    })
    .await?;
    tracing::error!(run = %entry.id, %error, "a run is given up");
    if let Some(live) = entry.live() {
        entry.retire();
        live.feed.publish(last_words);
    }
    Ok(())
}

async fn resume(term: &Arc<Term>, entry: &Arc<Entry>) -> Result<(), Diagnostic> {
    let run = entry.id;
    let read = async {
        let spec: Spec = term.require(run, Part::Spec).await?;
        let bundle: Bytes = term.require(run, Part::Bundle).await?;
        let checkpoint = term.get(run, Part::Checkpoint).await?;
        term.update(entry, |record| {
            record.takeovers += 1;
            // The last leader may have gone between storing a checkpoint and noting it.
            checkpoint.iter().for_each(|checkpoint| record.reach(checkpoint));
        })
        .await?;
        let journal = term.insist(|| term.lease.journal(run)).await?;
        Ok((spec, bundle, checkpoint, journal, changed_files(term, entry).await?))
    };
    let (spec, bundle, checkpoint, (records, journal), files) = read.await.map_err(store_failure)?;
    term.blobs
        .write(bundle)
        .await
        .map_err(|cause| Diagnostic::error("The bundle cannot be kept", cause.to_string()))?;
    let book = (!records.is_empty()).then(|| Book::resume(journal, records.clone()));
    let inherited = Inherited { book: book.clone(), history: History::of(&records), files };
    let resumption =
        checkpoint.map(|checkpoint| Resumption { checkpoint, journal: book.map(|book| (book, records)) });
    start(term, entry, spec, inherited, resumption)?;
    let interrupts = entry.record().interrupts;
    (0..interrupts).for_each(|_| term.order(run, Order::Interrupt));
    Ok(())
}

/// The files that a run has changed and that no client has collected, in order.
pub(super) async fn changed_files(term: &Term, entry: &Entry) -> Result<Vec<Written>, StoreError> {
    let (count, mut files) = (entry.record().files, Vec::new());
    for index in 0..count {
        files.push(term.require(entry.id, Part::Files(index)).await?);
    }
    Ok(files)
}

fn start(
    term: &Arc<Term>,
    entry: &Arc<Entry>,
    spec: Spec,
    inherited: Inherited,
    resumption: Option<Resumption>,
) -> Result<(), Diagnostic> {
    let Some(live) = entry.live() else { return Ok(()) };
    let custody = Arc::new(ClusterCustody {
        term: term.clone(),
        entry: entry.clone(),
        live: live.clone(),
        backend: spec.backend.clone(),
        locking: spec.locking,
        files: OnceLock::new(),
        store: Mutex::default(),
    });
    // What goes wrong once the term is over is no news for the user: the next leader goes on.
    let speaker = term.clone();
    let audience: Audience = Arc::new(move |events| {
        if speaker.is_valid() {
            live.feed.publish(events);
        }
    });
    let earlier = inherited.files.clone();
    let mut session =
        Session::open(entry.id, term.dispatcher.clone(), policy(spec.rules.clone())?, audience, inherited);
    session.pass_files_to(custody.clone());
    let thread = driver::spawn(move || {
        let _pinned = custody.term.blobs.pin(&spec);
        match driver::guarded(|| drive(&session, &custody, &spec, &earlier, resumption)) {
            Ok(None) => {}
            Ok(Some(report)) => {
                tracing::info!(run = %session.run, verdict = ?report.verdict, "a run ended");
                custody.entry.retire();
                session.announce(Event::Finished(Box::new(report)));
            }
            Err(error) => {
                let term = &custody.term;
                session.close(false);
                term.runtime.block_on(give_up(term, &custody.entry, error)).unwrap_or_else(|_| term.end());
            }
        }
    });
    thread.map(drop).map_err(|cause| Diagnostic::error("The run cannot start", cause.to_string()))
}
