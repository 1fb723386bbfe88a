//! Carries out the scheduler's commands.

use std::sync::Arc;
use std::time::Instant;

use actix::{ActorFutureExt, AsyncContext, Context};
use nigari_graph::{Attempt, Response, RunId, Task, WorkerId};
use nigari_proto::cluster::FileChange;
use nigari_scheduler::{Cause, Command, Entry, Event as Input, Mark, Record, doubt_of};
use nigari_store::Urgency;

use super::{Aftermath, Dispatcher, Inbound, Written};
use crate::Event;

/// The result that the scheduler has just been told of.
pub(super) struct InHand {
    /// The worker that has the files in its copy of the bundle.
    pub holder: Option<WorkerId>,
    pub attempt: Attempt,
    pub response: Arc<Response>,
    pub files: Vec<FileChange>,
}

impl Dispatcher {
    pub(super) fn feed_with(&mut self, input: Input, mut in_hand: Option<InHand>, ctx: &mut Context<Self>) {
        let mut commands = std::mem::take(&mut self.commands);
        self.scheduler.handle(input, self.epoch.elapsed(), &mut commands);
        for command in commands.drain(..) {
            self.carry_out(command, in_hand.as_mut(), ctx);
        }
        self.commands = commands;
    }

    /// Returns `None` where the command is about a run or a worker that has gone.
    fn carry_out(
        &mut self,
        command: Command,
        in_hand: Option<&mut InHand>,
        ctx: &mut Context<Self>,
    ) -> Option<()> {
        match command {
            Command::Evaluate { run, operation } => {
                self.runs.get_mut(&run)?.pass(Inbound::Evaluate(operation))
            }
            Command::Journal { attempt, entry, mark } => self.journal(attempt, entry, mark, in_hand)?,
            Command::Dispatch { worker, attempt } => {
                let (run, peer) = (self.runs.get_mut(&attempt.run)?, self.peers.get_mut(&worker)?);
                let request = &run.tasks.get(&attempt.task)?.work.request;
                peer.dispatch(attempt, request, run.context.as_ref()?, &run.files);
                run.began(attempt, &peer.name);
            }
            Command::Open { run, worker, provider } => self.open_process(run, worker, &provider)?,
            Command::Deliver { attempt } => {
                let response = match self.runs.get_mut(&attempt.run)?.results.remove(&attempt) {
                    Some(journaled) => journaled,
                    None => self.accept(in_hand?)?,
                };
                let run = self.runs.get_mut(&attempt.run)?;
                run.ended(attempt.task, Some(&response));
                run.pass(Inbound::Response(attempt.task, response));
            }
            Command::Abandon { run, task, cause } => self.abandon(run, task, cause, in_hand)?,
            Command::Snapshot { run } => self.snapshot(run, ctx),
            Command::Release { worker, attempts } => self.release(worker, attempts),
            Command::Late { worker, attempt } => {
                let response = match in_hand {
                    Some(in_hand) => in_hand.response.clone(),
                    None => self.runs.get_mut(&attempt.run)?.results.remove(&attempt)?,
                };
                let late = Aftermath::Late { worker, attempt, response: Some(response) };
                self.aftermath.as_ref()?.send(late).ok();
            }
            Command::Forget { worker } => drop(self.names.remove(&worker)),
            Command::Executed { run, summary } => self.runs.get_mut(&run)?.pass(Inbound::Executed(summary)),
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
            run.files.push(written.clone());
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
                let request = &self.runs.get(&attempt.run)?.tasks.get(&attempt.task)?.work.request;
                let doubt = doubt_of(request, attempt, &self.name_of(worker), jiff::Timestamp::now());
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
        let run = self.runs.get_mut(&attempt.run)?;
        let book = run.book.as_ref()?;
        run.marks.push_back((book.append(record, urgency), mark, Instant::now()));
        // The run is still open, but its last snapshot has been taken without this.
        let &(_, worker) = book.owed()?.iter().find(|(owed, _)| *owed == attempt)?;
        self.aftermath.as_ref()?.send(Aftermath::Late { worker, attempt, response: settlement? }).ok()
    }

    fn abandon(&mut self, run: RunId, task: Task, cause: Cause, in_hand: Option<&mut InHand>) -> Option<()> {
        let worker = match cause {
            Cause::WorkerLost(worker) | Cause::Interrupted(worker) => Some(self.name_of(worker)),
            Cause::Cancelled => None,
        };
        let last_words = in_hand.filter(|hand| hand.attempt.task == task).map(|hand| hand.response.clone());
        let run = self.runs.get_mut(&run)?;
        run.ended(task, None);
        run.pass(Inbound::Abandoned { task, cause, worker, last_words });
        Some(())
    }

    fn snapshot(&mut self, id: RunId, ctx: &mut Context<Self>) {
        let snapshots = self.runs.get(&id).and_then(|run| run.snapshots.clone());
        let writing = tokio::task::spawn_blocking(move || snapshots.map(|snapshots| snapshots.save()));
        ctx.spawn(actix::fut::wrap_future(writing).map(move |outcome, this: &mut Self, ctx| {
            let saved = matches!(outcome, Ok(Some(Ok(()))));
            if let (Ok(Some(Err(error))), Some(run)) = (outcome, this.runs.get_mut(&id))
                && !std::mem::replace(&mut run.said_unsaved, true)
            {
                let notice =
                    format!("A snapshot of the state was not saved, and will be tried again: {error}");
                run.announce(Event::Notice(notice));
            }
            this.feed(if saved { Input::Saved { run: id } } else { Input::SaveFailed { run: id } }, ctx);
            this.flush(ctx);
        }));
    }
}
