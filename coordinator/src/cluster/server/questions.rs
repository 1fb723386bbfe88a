//! Answers a client's one question.

use std::sync::Arc;

use nigari_proto::cluster::{Closed, Link};
use nigari_service::{Caller, Role};
use nigari_store::StoreError;

use super::aftermath;
use super::record::Entry;
use super::term::Term;
use crate::cluster::wire::{Answer, Question};
use crate::dispatcher::{Order, TakeCensus};

pub(super) async fn serve(term: Arc<Term>, mut link: Link<Answer, Question>, caller: Caller) {
    for question in link.receiver.recv().await.unwrap_or_default() {
        match answer(&term, question, &caller).await {
            Ok(answer) => link.sender.send(vec![answer]),
            Err(why) if term.is_valid() => link.sender.close(Closed::Refused(why)),
            Err(_) => return,
        }
    }
}

async fn answer(term: &Term, question: Question, caller: &Caller) -> Result<Answer, String> {
    let role = match question {
        Question::Census | Question::Runs | Question::Timeline(_) => Role::Viewer,
        Question::Cancel(_) => Role::Approver,
        _ => Role::Submitter,
    };
    caller.require(role).map_err(|denied| denied.to_string())?;
    let is_seen = |entry: &Arc<Entry>| caller.sees(&entry.record().pool);
    let entry = |run| term.entry(run).filter(is_seen).ok_or_else(|| format!("there is no run {run}"));
    let failed = |cause: StoreError| cause.to_string();
    Ok(match question {
        Question::Census => {
            let mut census = term.dispatcher.send(TakeCensus).await.map_err(|cause| cause.to_string())?;
            census.workers.retain(|worker| caller.sees(&worker.pool));
            census.queue_depths.retain(|pool, _| caller.sees(pool));
            Answer::Census(census)
        }
        Question::Runs => {
            Answer::Runs(term.entries().into_iter().filter(is_seen).map(|entry| entry.summary()).collect())
        }
        Question::Timeline(run) => {
            let entry = entry(run)?;
            Answer::Timeline(Box::new(term.timeline(&entry, 0).await.map_err(failed)?))
        }
        Question::Missing(digests) => {
            let missing = || digests.into_iter().filter(|&digest| !term.blobs.has(digest)).collect();
            Answer::Missing(tokio::task::block_in_place(missing))
        }
        Question::Cancel(run) => {
            let entry = entry(run)?;
            let interrupts = entry.record().interrupts + 1;
            interrupt(term, &entry, interrupts, caller.name()).await.map_err(failed)?;
            Answer::Done
        }
        Question::Inspect { state_key } => {
            // What a run leaves has its values.
            for entry in term.entries() {
                let record = entry.record();
                if record.state == state_key && record.has_leftovers() {
                    caller.require_pool(&record.pool).map_err(|_| {
                        format!("a run of the pool {:?} has left results for this state", record.pool)
                    })?;
                }
            }
            Answer::Inspection(aftermath::inspect(term, &state_key, None).await.map_err(failed)?)
        }
        Question::Strays(run) => Answer::Strays(term.strays.of(run)),
        Question::Discard(receipt) => {
            term.entry(receipt.run).map(|known| entry(known.id)).transpose()?;
            aftermath::discard(term, receipt).await.map_err(failed)?;
            Answer::Done
        }
    })
}

/// Passes on an answer about a round's plan, once the record says who approved it.
pub(super) async fn answer_plan(
    term: &Term,
    entry: &Entry,
    round: u16,
    approved: bool,
    by: &str,
) -> Result<(), StoreError> {
    if approved && entry.record().awaits_approval_of(round) {
        term.update(entry, |record| record.facts.approved(round, by, jiff::Timestamp::now())).await?;
    }
    term.order(entry.id, Order::Answer { round, approved });
    Ok(())
}

/// Brings the number of a run's interrupts up to `count`, in a way that outlasts a takeover.
pub(super) async fn interrupt(term: &Term, entry: &Entry, count: u32, by: &str) -> Result<(), StoreError> {
    const MOST: u32 = 3;
    term.update(entry, |record| {
        while record.interrupts < count.min(MOST) {
            if !record.has_ended() {
                record.facts.cancelled(by);
            }
            record.interrupts += 1;
            term.order(entry.id, Order::Interrupt);
        }
    })
    .await
}
