//! The leader's side of a client that follows a run.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use nigari_graph::RunId;
use nigari_proto::cluster::Closed;
use nigari_store::StoreError;

use super::record::{Entry, Kept};
use super::{Caller, Leader, parts};
use crate::feed::ends_run;
use crate::live::Live;
use crate::recovery::Receipt;
use crate::relay;
use crate::wire::{FromClient, NewRun, Role, RunFiles, Secrets, ToClient};
use crate::{Command, Event, LinkId};

/// The version of the snapshot that an ended run hands over.
const LAST: u64 = u64::MAX;

#[derive(Default)]
pub(super) struct Inbox {
    heard: RefCell<VecDeque<FromClient>>,
    is_closed: Cell<bool>,
}

impl Inbox {
    fn next(&self) -> Option<Result<FromClient, Closed>> {
        self.heard
            .borrow_mut()
            .pop_front()
            .map(Ok)
            .or_else(|| self.is_closed.get().then_some(Err(Closed::Lost)))
    }
}

struct Conversation<'a> {
    leader: &'a Rc<Leader>,
    link: LinkId,
    inbox: &'a Inbox,
    caller: &'a dyn Caller,
}

impl Leader {
    pub fn welcome(self: &Rc<Self>, link: LinkId, caller: Arc<dyn Caller>) {
        let inbox = self.clients.borrow_mut().entry(link).or_default().clone();
        self.spawn(async move |leader| {
            let outcome = Conversation { leader, link, inbox: &inbox, caller: &*caller }.run().await;
            leader.clients.borrow_mut().remove(&link);
            leader.cx.command(Command::Disconnect(
                link,
                outcome.err().filter(|why| matches!(why, Closed::Refused(_))),
            ));
        });
    }

    pub fn hear_client(&self, link: LinkId, batch: Vec<FromClient>) {
        if let Some(inbox) = self.clients.borrow().get(&link) {
            inbox.heard.borrow_mut().extend(batch);
        }
    }

    pub fn lose_client(&self, link: LinkId) {
        self.clients.borrow().get(&link).into_iter().for_each(|inbox| inbox.is_closed.set(true));
    }

    pub(super) async fn files_for_client(&self, entry: &Entry) -> Result<RunFiles, StoreError> {
        let written = match self.changed_files(entry).await {
            // Another client has just fetched them.
            Err(_) if entry.record().files == 0 => Vec::new(),
            read => read?,
        };
        let record = entry.record();
        let ephemeral = record.secrets.iter().filter_map(|name| name.strip_prefix("var.")).map(str::to_owned);
        Ok(RunFiles {
            written,
            bundled: record.bundled.clone(),
            packed: record.lock.created,
            ephemeral: ephemeral.collect(),
        })
    }

    /// Drops an ended run's changed files, and with them the part that `also` names.
    pub(super) async fn drop_files(&self, entry: &Entry, also: Option<String>) -> Result<(), StoreError> {
        let count = self.update(entry, |record| std::mem::take(&mut record.files)).await?;
        self.remove(entry.id, (0..count).map(|index| parts::files(index).name).chain(also).collect()).await
    }
}

fn refused(cause: StoreError) -> Closed {
    Closed::Refused(cause.to_string())
}

/// What a follower has to deal with next.
enum Next {
    Tell(Vec<ToClient>),
    Heard(Result<FromClient, Closed>),
    End(Vec<Event>),
}

impl Conversation<'_> {
    async fn run(&self) -> Result<(), Closed> {
        let FromClient::Join { run, new, secrets, role } = self.next().await? else {
            return Err(Closed::Refused("a client must begin by naming a run".into()));
        };
        let entry = self.find(run, new, &secrets, role).await?;
        self.tell(vec![ToClient::Joined]);
        let last_words = match entry.live() {
            Some(live) => {
                let given = secrets.names();
                if entry.record().secrets.iter().all(|name| given.contains(name)) {
                    live.secrets.borrow_mut().get_or_insert(secrets);
                }
                let keepers = usize::from(role == Role::Keeper);
                live.feed.borrow_mut().follow(self.link);
                live.relay.borrow_mut().keepers += keepers;
                live.relay.borrow_mut().has_trusting_keeper |= keepers > 0 && !self.caller.checks_snapshots();
                let followed = self.follow(&entry, &live, role).await;
                live.relay.borrow_mut().keepers -= keepers;
                live.feed.borrow_mut().leave(self.link);
                followed?
            }
            None => self.leader.transcript(run).await.map_err(refused)?,
        };
        if role == Role::Keeper {
            self.hand_over_state(&entry).await?;
            self.hand_over_files(&entry).await?;
        }
        self.tell(last_words.into_iter().map(ToClient::Event).collect());
        Ok(())
    }

    async fn find(
        &self,
        run: RunId,
        new: Option<Arc<NewRun>>,
        secrets: &Secrets,
        role: Role,
    ) -> Result<Rc<Entry>, Closed> {
        let leader = self.leader;
        // A client that lost its connection may submit again while the first try is still being stored.
        leader.cx.when(|| leader.entry(run).is_none_or(|entry| !entry.is_arriving.get())).await;
        match (leader.entry(run), new.and_then(Arc::into_inner)) {
            (Some(entry), _) if self.caller.admit(&entry.record().pool).is_ok() => Ok(entry),
            (None, Some(new)) => {
                self.caller.admit(&new.spec.rules.pool).map_err(Closed::Refused)?;
                let submitted = leader.submit(run, new, secrets.clone(), self.caller.name(), role).await;
                submitted.map_err(|error| Closed::Refused(error.to_string()))
            }
            _ => Err(Closed::Refused(format!("there is no run {run}"))),
        }
    }

    async fn next(&self) -> Result<FromClient, Closed> {
        self.leader.cx.until(|| self.inbox.next()).await
    }

    fn tell(&self, messages: Vec<ToClient>) {
        self.leader.cx.command(Command::Client(self.link, messages));
    }

    /// Returns the batch that ends the run, unsent.
    async fn follow(&self, entry: &Entry, live: &Live, role: Role) -> Result<Vec<Event>, Closed> {
        let (leader, by) = (self.leader, self.caller.name());
        let base = entry.record().base.clone().filter(|_| role == Role::Keeper);
        let (mut sent, mut owes_receipt) = (0, false);
        loop {
            let look = || {
                let relay = live.relay.borrow();
                if let Some(events) = live.feed.borrow_mut().take_news(self.link) {
                    Some(match ends_run(&events) {
                        true => Next::End(events),
                        false => Next::Tell(events.into_iter().map(ToClient::Event).collect()),
                    })
                } else if let (Some((version, state)), Some(base)) = (&relay.offered, &base)
                    && std::mem::replace(&mut sent, *version) < *version
                {
                    Some(Next::Tell(vec![ToClient::Snapshot {
                        version: sent,
                        base: base.clone(),
                        state: state.clone(),
                    }]))
                } else if role == Role::Keeper
                    && relay.receipt == relay::Receipt::Wanted
                    && !std::mem::replace(&mut owes_receipt, true)
                {
                    Some(Next::Tell(vec![ToClient::Parting { files: RunFiles::default(), rescue: None }]))
                } else {
                    self.inbox.next().map(Next::Heard)
                }
            };
            match leader.cx.until(look).await {
                Next::Tell(messages) => self.tell(messages),
                Next::End(events) => {
                    // It must not be taken for the receipt of the run's files.
                    while owes_receipt && !matches!(self.next().await?, FromClient::Collected) {}
                    return Ok(events);
                }
                Next::Heard(message) => match message? {
                    FromClient::Interrupts(count) => {
                        leader.interrupt(entry, count, by).await.map_err(refused)?
                    }
                    FromClient::Answer { round, approved } => {
                        leader.answer_plan(entry, round, approved, by).await.map_err(refused)?;
                    }
                    FromClient::Saved { version, refusal } => {
                        live.relay.borrow_mut().answered = (version, refusal)
                    }
                    FromClient::Collected => {
                        (live.relay.borrow_mut().receipt, owes_receipt) = (relay::Receipt::Given, false);
                    }
                    FromClient::Join { .. } => {}
                },
            }
        }
    }

    async fn hand_over_state(&self, entry: &Entry) -> Result<(), Closed> {
        let base = entry.record().base.clone().filter(|_| entry.record().kept == Kept::Result);
        let Some(base) = base else { return Ok(()) };
        let state = self.leader.last_snapshot(entry).await.map_err(refused)?;
        self.tell(vec![ToClient::Snapshot { version: LAST, base, state }]);
        loop {
            match self.next().await? {
                FromClient::Saved { version: LAST, refusal: Some(_) } => return Ok(()),
                FromClient::Saved { version: LAST, refusal: None } => {
                    return self
                        .leader
                        .discard(Receipt { run: entry.id, late: Vec::new() })
                        .await
                        .map_err(refused);
                }
                _ => {}
            }
        }
    }

    /// Only once, since old files must not overwrite what the user has done since.
    async fn hand_over_files(&self, entry: &Entry) -> Result<(), Closed> {
        let files = self.leader.files_for_client(entry).await.map_err(refused)?;
        let rescue = self.leader.get(entry.id, parts::rescue()).await.map_err(refused)?;
        if files.written.is_empty() && rescue.is_none() {
            return Ok(());
        }
        self.tell(vec![ToClient::Parting { files, rescue }]);
        while !matches!(self.next().await?, FromClient::Collected) {}
        self.leader.drop_files(entry, Some(parts::rescue().name)).await.map_err(refused)
    }
}
