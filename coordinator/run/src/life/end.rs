//! The end of a run: its last snapshot, its doubts, and its lock.

use nigari_scheduler::Record;
use nigari_value::{Diagnostic, Diagnostics};

use super::{Ending, Life, Persistence, Storage};
use crate::journal::Urgency;
use crate::live::Driven;
use crate::{Command, Goal, Report, Verdict, doubt};

impl<P: Persistence> Life<'_, P> {
    pub(super) async fn end(&mut self, verdict: Verdict) -> Report {
        let (run, mut problems) = (self.run, Diagnostics::new());
        let storage = self.store_last(&mut problems).await;
        problems.extend(self.doubts(verdict));
        let verdict = if problems.has_errors() { Verdict::Failed } else { verdict };
        let report = Report { verdict, applied: self.applied.take() };
        run.report(problems);
        let owed = run.live.journal.borrow().owed.clone().unwrap_or_default();
        let saved = matches!(storage, Storage::Saved);
        run.report(self.persistence.release(Ending { report: report.clone(), storage, owed }).await);
        run.cx.dispatcher().close(run.live.id, saved);
        run.close_journal().await;
        run.report(self.persistence.tidy(saved).await);
        run.cx.command(Command::Close(run.live.id));
        report
    }

    async fn store_last(&mut self, problems: &mut Diagnostics) -> Storage {
        // Workers may have brought results for a journal that the store has lost.
        if self.inherited || !self.run.live.journal.borrow().unjournaled().is_empty() {
            let Driven { cx, live } = self.run;
            if live.journal.borrow().is_open() && cx.dispatcher().doubts_journal(live.id) {
                live.journal.borrow_mut().append(Record::GAP, Urgency::Now);
                self.run.flush_journal().await.ok();
            }
            return Storage::Untouched;
        }
        if let Some(state) = self.unsaved.take() {
            return Storage::Refused(state.into());
        }
        let Err(unsaved) = self.snapshots.save_last().await else { return Storage::Saved };
        let detail = format!(
            "{}\n\nThe journal stays in {}, and the next command on this state will try again.",
            unsaved.cause,
            self.persistence.journal_place()
        );
        problems.push(Diagnostic::error("The state cannot be saved", detail));
        Storage::Refused(unsaved.state.into())
    }

    /// The errors for this run's doubts, and for any others if nothing else keeps an apply from succeeding.
    fn doubts(&self, verdict: Verdict) -> Vec<Diagnostic> {
        let doubts = self.with_ledger(|ledger| ledger.state().notes.doubts.clone());
        let doubts = doubts.as_ref().unwrap_or(&self.stored.notes.doubts);
        let run = self.run.live.id.to_string();
        if let Some(observer) = &self.run.live.feed.borrow().observer {
            observer.observe_doubts(doubts.values().filter(|doubt| doubt.run == run).count() as u64);
        }
        let all_count = verdict == Verdict::Succeeded && !matches!(self.goal, Goal::Plan(_));
        doubts.values().filter(|doubt| all_count || doubt.run == run).map(doubt::error).collect()
    }
}
