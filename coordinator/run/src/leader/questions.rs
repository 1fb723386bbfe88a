//! Answers one question of a client or of the dashboard.

use std::rc::Rc;
use std::sync::Arc;

use nigari_graph::RunId;
use nigari_store::StoreError;

use super::record::Entry;
use super::{Caller, Leader, parts};
use crate::wire::{Answer, PlanView, Question};
use crate::{Command, Event, LinkId, Signal, Timeline};

/// The last kills the providers.
const MOST_INTERRUPTS: u32 = 3;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("This coordinator does not lead. Ask the one that does.")]
    NotLeading,
    #[error("there is no run {0}")]
    NoSuchRun(RunId),
    #[error("The run does not wait for an approval of that plan.")]
    NotAwaited,
    #[error("{0}")]
    Failed(String),
}

impl From<StoreError> for Refusal {
    fn from(cause: StoreError) -> Self {
        Self::Failed(cause.to_string())
    }
}

impl Leader {
    /// The caller's role has been checked.
    pub fn ask(self: &Rc<Self>, link: LinkId, question: Question, caller: Arc<dyn Caller>) {
        self.spawn(async move |leader| {
            let answer = leader.answer(question, &*caller).await;
            leader.cx.command(Command::Answer(link, answer));
        });
    }

    async fn answer(&self, question: Question, caller: &dyn Caller) -> Result<Answer, Refusal> {
        let is_seen = |entry: &Entry| !entry.is_arriving.get() && caller.admit(&entry.record().pool).is_ok();
        let entry = |run| self.entry(run).filter(|entry| is_seen(entry)).ok_or(Refusal::NoSuchRun(run));
        Ok(match question {
            Question::ClusterStatus => {
                let mut status = self.cx.dispatcher().status();
                status.workers.retain(|worker| caller.admit(&worker.pool).is_ok());
                Answer::ClusterStatus(status)
            }
            Question::Runs => {
                Answer::Runs(self.entries(is_seen).iter().map(|entry| entry.summary()).collect())
            }
            Question::Run(run) => Answer::Runs(vec![entry(run)?.summary()]),
            Question::Timeline(run) => Answer::Timeline(self.timeline(&*entry(run)?, 0).await?.into()),
            Question::Steps { run, seen } => {
                Answer::Timeline(self.timeline(&*entry(run)?, seen).await?.into())
            }
            Question::Plan(run) => {
                Answer::Plan(match entry(run)?.live().and_then(|it| it.feed.borrow().latest_plan()) {
                    Some((round, plan)) => Some(PlanView::Whole(round, plan)),
                    None => self.get(run, parts::plan()).await?.map(PlanView::Described),
                })
            }
            Question::Missing(_) => return Err(Refusal::Failed("only its cache can tell that".into())),
            Question::Cancel(run) => {
                let entry = entry(run)?;
                let interrupts = entry.record().interrupts + 1;
                self.interrupt(&entry, interrupts, caller.name()).await.map(|()| Answer::Done)?
            }
            Question::Approve { run, round } => {
                let (entry, by) = (entry(run)?, caller.name());
                let live = entry.live().filter(|_| entry.record().awaits_approval_of(round));
                // Its client may be at the question.
                let notice = Event::Notice(format!("\nApproved in the dashboard by {by}."));
                live.ok_or(Refusal::NotAwaited)?.feed.borrow_mut().publish(notice, self.cx.now().wall);
                self.answer_plan(&entry, round, true, by).await.map(|()| Answer::Done)?
            }
            Question::Inspect { state_key } => {
                // What a run leaves has its values.
                let is_foreign = |it: &Entry| {
                    !is_seen(it) && it.record().needs_recovery() && it.record().is_on(&state_key)
                };
                if let Some(foreign) = self.entries(is_foreign).first() {
                    let pool = &foreign.record().pool;
                    return Err(Refusal::Failed(format!(
                        "a run of the pool {pool:?} has left results for this state"
                    )));
                }
                Answer::Inspection(self.inspect(&state_key, None).await?)
            }
            Question::Files { state_key, who, dir } => {
                let has_files = |entry: &Entry| {
                    let record = entry.record();
                    record.has_ended()
                        && record.files > 0
                        && record.is_on(&state_key)
                        && record.lock.who == who
                        && record.bundled.contains(&dir)
                        && record.facts.submitter.as_deref() == Some(caller.name())
                };
                let mut waiting = Vec::new();
                for entry in self.entries(|entry| is_seen(entry) && has_files(entry)) {
                    waiting.push((entry.id, self.files_for_client(&entry).await?));
                }
                Answer::Files(waiting)
            }
            Question::Fetched(run) => {
                let entry = entry(run)?;
                let has_files = entry.record().has_ended() && entry.record().files > 0;
                if has_files {
                    self.drop_files(&entry, None).await?;
                }
                Answer::Done
            }
            Question::Holding { group, locks, is_all } => {
                self.holders.borrow_mut().hear(group, locks, is_all, self.cx.now().elapsed);
                Answer::Done
            }
            Question::Strays(run) => Answer::Strays(self.strays.borrow().of(run)),
            Question::Discard(receipt) => {
                self.entry(receipt.run).map(|known| entry(known.id)).transpose()?;
                self.discard(receipt).await.map(|()| Answer::Done)?
            }
        })
    }

    /// Without the first `seen` steps that ended.
    async fn timeline(&self, entry: &Entry, seen: usize) -> Result<Timeline, StoreError> {
        Ok(match entry.live().filter(|_| !entry.record().has_ended()) {
            Some(live) => live.feed.borrow().timeline.since(seen),
            None => self.get(entry.id, parts::timeline()).await?.unwrap_or_default().since(seen),
        })
    }

    /// Passes on an answer about a round's plan, once the record says who approved it.
    pub(super) async fn answer_plan(
        &self,
        entry: &Entry,
        round: u16,
        approved: bool,
        by: &str,
    ) -> Result<(), StoreError> {
        if approved && entry.record().awaits_approval_of(round) {
            self.update(entry, |record| record.facts.approved(round, by, self.cx.now().wall)).await?;
        }
        self.cx.dispatcher().signal(entry.id, Signal::Answer { round, approved });
        Ok(())
    }

    /// Brings the number of a run's interrupts up to `count`, in a way that outlasts a takeover.
    pub(super) async fn interrupt(&self, entry: &Entry, count: u32, by: &str) -> Result<(), StoreError> {
        while entry.record().interrupts < count.min(MOST_INTERRUPTS) && !entry.record().has_ended() {
            entry.record.borrow_mut().facts.cancelled(by);
            entry.record.borrow_mut().interrupts += 1;
            self.cx.dispatcher().signal(entry.id, Signal::Interrupt);
        }
        self.update(entry, |_| ()).await
    }
}
