//! Carries out the scheduler's commands.

use std::sync::Arc;

use nigari_graph::{Attempt, Response, RunId, Task, WorkerId};
use nigari_proto::cluster::FileChange;
use nigari_scheduler::{Cause, Command, Entry, Event as Input, Mark, Record, doubt_of};

use super::{Dispatcher, Late};
use crate::evaluation::{Inbound, Written};
use crate::journal::Urgency;

/// The result that the scheduler has just been told of.
pub(super) struct InHand {
    /// The worker that has the files in its copy of the bundle.
    pub holder: Option<WorkerId>,
    pub attempt: Attempt,
    pub response: Arc<Response>,
    pub files: Vec<FileChange>,
}

impl Dispatcher {
    pub(super) fn feed_with(&mut self, input: Input, mut in_hand: Option<InHand>) {
        let mut commands = std::mem::take(&mut self.scheduled);
        self.scheduler.handle(input, self.now.elapsed, &mut commands);
        for command in commands.drain(..) {
            self.carry_out(command, in_hand.as_mut());
        }
        self.scheduled = commands;
    }

    /// Returns `None` where the command is about a run or a worker that has gone.
    fn carry_out(&mut self, command: Command, in_hand: Option<&mut InHand>) -> Option<()> {
        match command {
            Command::Evaluate { run, operation } => self.pass(run, Inbound::Evaluate(operation)),
            Command::Journal { attempt, entry, mark } => self.journal(attempt, entry, mark, in_hand)?,
            Command::Dispatch { worker, attempt } => {
                let (run, peer) = (self.runs.get_mut(&attempt.run)?, self.peers.get_mut(&worker)?);
                let request = &run.tasks.get(&attempt.task)?.classified.request;
                peer.dispatch(attempt, request, run.context.as_ref()?, &run.live.files.borrow());
                run.began(attempt, &peer.name, self.now);
            }
            Command::Open { run, worker, provider } => self.open_process(run, worker, &provider)?,
            Command::Deliver { attempt } => {
                let response = match self.runs.get_mut(&attempt.run)?.results.remove(&attempt) {
                    Some(journaled) => journaled,
                    None => self.accept(in_hand?)?,
                };
                let run = self.runs.get_mut(&attempt.run)?;
                run.ended(attempt.task, Some(&response), self.now);
                run.pass(Inbound::Response(attempt.task, response));
            }
            Command::Abandon { run, task, cause } => self.abandon(run, task, cause, in_hand)?,
            Command::Snapshot { run } => self.runs.get(&run)?.live.wants_snapshot.set(true),
            Command::Release { worker, attempts } => self.release(worker, attempts),
            Command::Late { worker, attempt } => {
                let response = match in_hand {
                    Some(in_hand) => in_hand.response.clone(),
                    None => self.runs.get_mut(&attempt.run)?.results.remove(&attempt)?,
                };
                self.note_late(Late::Result { worker, attempt, response: Some(response) });
            }
            Command::Forget { worker } => drop(self.names.remove(&worker)),
            Command::Executed { run, summary } => {
                let run = self.runs.get_mut(&run)?;
                if let Some(note) = run.note.take() {
                    note.doubt_unrecorded(&summary, &run.live, self.now);
                }
                run.pass(Inbound::Executed(summary));
            }
        }
        Some(())
    }

    fn name_of(&self, worker: WorkerId) -> Arc<str> {
        self.names.get(&worker).cloned().unwrap_or_else(|| worker.to_string().into())
    }

    /// Takes a result that counts, and passes its files on ahead of it.
    fn accept(&mut self, in_hand: &mut InHand) -> Option<Arc<Response>> {
        if !in_hand.files.is_empty() {
            let by = in_hand.holder.map(|worker| worker.to_string()).unwrap_or_default().into();
            let written = Written { by, changes: std::mem::take(&mut in_hand.files).into() };
            let run = self.runs.get_mut(&in_hand.attempt.run)?;
            run.live.files.borrow_mut().push(written.clone());
            run.pass(Inbound::Files(written));
        }
        Some(in_hand.response.clone())
    }

    fn journal(
        &mut self,
        attempt: Attempt,
        entry: Entry,
        mark: Mark,
        in_hand: Option<&mut InHand>,
    ) -> Option<()> {
        let (record, urgency) = match entry {
            Entry::Started(worker) => {
                let request = &self.runs.get(&attempt.run)?.tasks.get(&attempt.task)?.classified.request;
                let doubt = doubt_of(request, attempt, &self.name_of(worker), self.now.wall);
                (Record::Started { attempt, worker, doubt }, Urgency::Now)
            }
            Entry::Completed => {
                let response = self.accept(in_hand?)?;
                self.runs.get_mut(&attempt.run)?.results.insert(attempt, response.clone());
                (Record::Completed { attempt, response }, Urgency::Soon)
            }
            Entry::Lost => (Record::Lost { attempt }, Urgency::Soon),
            Entry::Interrupted => (Record::Interrupted { attempt }, Urgency::Soon),
            Entry::Withdrawn => (Record::Withdrawn { attempt }, Urgency::Soon),
        };
        let settlement = match &record {
            Record::Completed { response, .. } => Some(Some(response.clone())),
            Record::Withdrawn { .. } => Some(None),
            _ => None,
        };
        let worker = {
            let mut journal = self.runs.get(&attempt.run)?.live.journal.borrow_mut();
            journal.append(record, urgency);
            journal.mark(mark, self.now.elapsed);
            journal.owed.as_ref()?.iter().find(|(owed, _)| *owed == attempt)?.1
        };
        // The run is still open, but its last snapshot has been taken without this.
        self.note_late(Late::Result { worker, attempt, response: settlement? });
        Some(())
    }

    fn abandon(&mut self, run: RunId, task: Task, cause: Cause, in_hand: Option<&mut InHand>) -> Option<()> {
        let worker = match cause {
            Cause::WorkerLost(worker) | Cause::Interrupted(worker) => Some(self.name_of(worker)),
            Cause::Cancelled => None,
        };
        let last_words = in_hand.filter(|hand| hand.attempt.task == task).map(|hand| hand.response.clone());
        let run = self.runs.get_mut(&run)?;
        run.ended(task, None, self.now);
        run.pass(Inbound::Abandoned { task, cause, worker, last_words });
        Some(())
    }
}
