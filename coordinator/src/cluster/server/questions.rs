//! Answers a client's one question.

use std::sync::Arc;

use nigari_proto::cluster::{Closed, Link};
use nigari_store::StoreError;
use tonic::Status;

use super::aftermath;
use super::record::Entry;
use super::term::Term;
use crate::cluster::wire::{Answer, Question};
use crate::dispatcher::{Order, TakeCensus};

pub(super) async fn serve(term: Arc<Term>, mut link: Link<Answer, Question>, may_submit: Result<(), Status>) {
    for question in link.receiver.recv().await.unwrap_or_default() {
        let for_viewers = matches!(question, Question::Census | Question::Runs | Question::Timeline(_));
        let answer = match &may_submit {
            Err(status) if !for_viewers => Err(status.message().to_owned()),
            _ => answer(&term, question).await,
        };
        match answer {
            Ok(answer) => link.sender.send(vec![answer]),
            Err(why) if term.is_valid() => link.sender.close(Closed::Refused(why)),
            Err(_) => return,
        }
    }
}

async fn answer(term: &Term, question: Question) -> Result<Answer, String> {
    let entry = |run| term.entry(run).ok_or_else(|| format!("there is no run {run}"));
    let failed = |cause: StoreError| cause.to_string();
    Ok(match question {
        Question::Census => {
            Answer::Census(term.dispatcher.send(TakeCensus).await.map_err(|cause| cause.to_string())?)
        }
        Question::Runs => Answer::Runs(term.entries().iter().map(|entry| entry.summary()).collect()),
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
            interrupt(term, &entry, interrupts).await.map_err(failed)?;
            Answer::Done
        }
        Question::Inspect { state_key } => {
            Answer::Inspection(aftermath::inspect(term, &state_key, None).await.map_err(failed)?)
        }
        Question::Strays(run) => Answer::Strays(term.strays.of(run)),
        Question::Discard(receipt) => {
            aftermath::discard(term, receipt).await.map_err(failed)?;
            Answer::Done
        }
    })
}

/// Brings the number of a run's interrupts up to `count`, in a way that outlasts a takeover.
pub(super) async fn interrupt(term: &Term, entry: &Entry, count: u32) -> Result<(), StoreError> {
    const MOST: u32 = 3;
    term.update(entry, |record| {
        while record.interrupts < count.min(MOST) {
            record.interrupts += 1;
            term.order(entry.id, Order::Interrupt);
        }
    })
    .await
}
