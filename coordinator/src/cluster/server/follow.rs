//! The coordinator's side of a client that follows a run.

use std::collections::VecDeque;
use std::sync::Arc;

use nigari_proto::cluster::{Closed, Link};
use nigari_service::Caller;
use nigari_store::StoreError;

use super::record::{Entry, Kept, Live};
use super::relay::Keeper;
use super::term::{Part, Term};
use super::{aftermath, launch, questions};
use crate::Event;
use crate::book::lock;
use crate::cluster::wire::{FromClient, Role, ToClient};
use crate::recovery::Receipt;

pub(super) async fn serve(term: Arc<Term>, link: Link<ToClient, FromClient>, caller: Caller) {
    let mut client = Conversation { term: &term, link, caller, heard: VecDeque::new() };
    if let Err(refusal @ Closed::Refused(_)) = client.run().await
        && term.is_valid()
    {
        client.link.sender.close(refusal);
    }
}

struct Conversation<'a> {
    term: &'a Arc<Term>,
    link: Link<ToClient, FromClient>,
    caller: Caller,
    heard: VecDeque<FromClient>,
}

fn refused(cause: StoreError) -> Closed {
    Closed::Refused(cause.to_string())
}

impl Conversation<'_> {
    async fn run(&mut self) -> Result<(), Closed> {
        let FromClient::Join { run, new, secrets, role } = self.next().await? else {
            return Err(Closed::Refused("a client must begin by naming a run".into()));
        };
        let unknown = || Closed::Refused(format!("there is no run {run}"));
        let entry = match (self.term.entry(run), new.and_then(Arc::into_inner)) {
            (Some(entry), _) => entry,
            (None, Some(new)) => {
                let allowed = self.caller.require_pool(&new.spec.rules.pool);
                allowed.map_err(|denied| Closed::Refused(denied.to_string()))?;
                let submitted =
                    launch::submit(self.term, run, new, secrets.clone(), self.caller.name()).await;
                submitted.map_err(|error| Closed::Refused(error.to_string()))?
            }
            (None, None) => return Err(unknown()),
        };
        if !self.caller.sees(&entry.record().pool) {
            return Err(unknown());
        }
        self.link.sender.send(vec![ToClient::Joined]);
        let last_words = match entry.live() {
            Some(live) => {
                let given = secrets.names();
                if entry.record().secrets.iter().all(|name| given.contains(name)) {
                    lock(&live.secrets).get_or_insert(secrets);
                }
                self.follow(&entry, &live, role).await?
            }
            None => self.term.require(run, Part::Transcript).await.map_err(refused)?,
        };
        if role == Role::Keeper {
            self.hand_over_state(&entry).await?;
            self.hand_over_files(&entry).await?;
        }
        self.tell(last_words);
        Ok(())
    }

    /// Cancelling the wait loses nothing.
    async fn next(&mut self) -> Result<FromClient, Closed> {
        loop {
            match self.heard.pop_front() {
                Some(message) => return Ok(message),
                None => self.heard.extend(self.link.receiver.recv().await?),
            }
        }
    }

    fn tell(&self, events: Vec<Event>) {
        self.link.sender.send(events.into_iter().map(ToClient::Event).collect());
    }

    /// Returns the batch that ends the run, unsent.
    async fn follow(&mut self, entry: &Entry, live: &Arc<Live>, role: Role) -> Result<Vec<Event>, Closed> {
        let base = entry.record().base.clone().filter(|_| role == Role::Keeper);
        let _keeper = base.is_some().then(|| Keeper::new(live.clone()));
        let (mut events, mut offered) = (live.feed.follow(), live.relay.offered.subscribe());
        offered.mark_changed();
        loop {
            tokio::select! {
                batch = events.recv() => match batch.ok_or(Closed::Lost)? {
                    batch if batch.iter().any(|event| matches!(event, Event::Finished(_))) => return Ok(batch),
                    batch => self.tell(batch),
                },
                Ok(()) = offered.changed() => {
                    let latest = offered.borrow_and_update().clone();
                    if let (Some((version, state)), Some(base)) = (latest, base.clone()) {
                        self.link.sender.send(vec![ToClient::Snapshot { version, base, state }]);
                    }
                }
                message = self.next() => match message? {
                    FromClient::Interrupts(count) => {
                        questions::interrupt(self.term, entry, count, self.caller.name()).await.map_err(refused)?;
                    }
                    FromClient::Answer { round, approved } => {
                        let by = self.caller.name();
                        questions::answer_plan(self.term, entry, round, approved, by).await.map_err(refused)?;
                    }
                    FromClient::Saved { version, refusal } => live.relay.answered(version, refusal),
                    FromClient::Join { .. } | FromClient::Collected => {}
                },
            }
        }
    }

    async fn hand_over_state(&mut self, entry: &Entry) -> Result<(), Closed> {
        const LAST: u64 = u64::MAX;
        let (kept, base) = {
            let record = entry.record();
            (record.kept, record.base.clone())
        };
        let (Kept::Result, Some(base)) = (kept, base) else { return Ok(()) };
        let state = self.term.require(entry.id, Part::State).await.map_err(refused)?;
        self.link.sender.send(vec![ToClient::Snapshot { version: LAST, base, state }]);
        loop {
            match self.next().await? {
                FromClient::Saved { version: LAST, refusal: Some(_) } => return Ok(()),
                FromClient::Saved { version: LAST, refusal: None } => {
                    let receipt = Receipt { run: entry.id, late: Vec::new() };
                    return aftermath::discard(self.term, receipt).await.map_err(refused);
                }
                _ => {}
            }
        }
    }

    /// Only once, since old files must not overwrite what the user has done since.
    async fn hand_over_files(&mut self, entry: &Entry) -> Result<(), Closed> {
        let files = launch::changed_files(self.term, entry).await.map_err(refused)?;
        let rescue = self.term.get(entry.id, Part::Rescue).await.map_err(refused)?;
        if files.is_empty() && rescue.is_none() {
            return Ok(());
        }
        let parts: Vec<_> = (0..files.len()).map(Part::Files).chain([Part::Rescue]).collect();
        let bundled = entry.record().bundled.clone();
        self.link.sender.send(vec![ToClient::Parting { files, bundled, rescue }]);
        while !matches!(self.next().await?, FromClient::Collected) {}
        self.term.update(entry, |record| record.files = 0).await.map_err(refused)?;
        self.term.remove(entry.id, parts).await.map_err(refused)
    }
}
