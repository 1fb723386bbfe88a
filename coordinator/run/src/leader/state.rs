//! A run's state as a leader reaches it: behind the cluster's own lock, which also holds where the backend has none.
//!
//! A state file only a client can write. Each snapshot of one goes to the store, and on to the client that holds the
//! file's lock, if one is there.

use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, select};
use nigari_backend::Error;
use nigari_state::State;
use nigari_value::Diagnostic;

use super::parts;
use super::persistence::{Cluster, RECONNECTION};
use crate::life::Persistence;
use crate::live::Driven;
use crate::recovery::{Request, StateAccess, Waiting};

/// How long a backend has to answer a run that has given up on its workers.
const BACKEND_TAKES: Duration = Duration::from_secs(5);

impl Cluster<'_> {
    pub async fn open_state(&self) -> Result<(), Diagnostic> {
        let Some(mut location) = self.spec.backend.clone() else { return Ok(()) };
        let secrets = self.run.live.secrets.borrow().clone().unwrap_or_default();
        let (environment, name) = (self.leader.term.environment.clone(), self.entry.record().state.clone());
        let open = move |backend: &mut crate::Backend| {
            (location.backend.encryption, location.backend.env) =
                (secrets.confined_encryption(), secrets.env);
            environment.open_state(location, &name).map(|store| *backend = Some(store))
        };
        self.run.cx.call_backend(self.entry.id, open).await
    }

    async fn pass_on(&self, request: Request) -> Result<Option<State>, Error> {
        match request {
            _ if self.spec.backend.is_some() => self.call_backend(request).await,
            Request::Read => self.read_file().await.map(Some),
            Request::Write(state) => self.write_file(state).await.map(|()| None),
            // The client holds the file's own lock.
            Request::Lock(_) | Request::Unlock | Request::ForceUnlock(_) => Ok(None),
        }
    }

    /// After a last interrupt, a backend that does not answer is left with the lock, and the journal stays.
    async fn call_backend(&self, request: Request) -> Result<Option<State>, Error> {
        let Driven { cx, live } = self.run;
        let given_up = || Error::Rejected {
            action: "use the backend".into(),
            cause: "it did not answer, and the run was cancelled".into(),
        };
        if self.has_left_backend.get() {
            return Err(given_up());
        }
        // A write or an unlock that arrived late could undo the next run's, and not every backend would refuse it.
        let is_harmless = matches!(request, Request::Read | Request::Lock(_));
        let call = pin!(self.run.request(request, self.leader.term.is_leading.clone()));
        let overdue = pin!(async {
            cx.when(|| live.has_given_up.get()).await;
            cx.sleep(BACKEND_TAKES).await;
        });
        let outcome = match select(call, overdue).await {
            Either::Left((outcome, _)) => return outcome,
            Either::Right(_) if is_harmless => Err(given_up()),
            Either::Right(((), call)) => {
                self.run.notice(
                    "Waiting for the backend to answer or time out, since a change is on its way to it."
                        .into(),
                );
                call.await
            }
        };
        self.has_left_backend.set(outcome.is_err());
        outcome
    }

    async fn read_file(&self) -> Result<State, Error> {
        let read = self.leader.require(self.entry.id, parts::state()).await;
        let state = read.map_err(|cause| failed("read the state from Redis", cause))?;
        if self.may_have_applied() {
            self.check_against_file(&state).await?;
        }
        Ok(state)
    }

    /// The file may be ahead of a store that has lost its last writes. Its client can tell, or else the workers.
    async fn check_against_file(&self, state: &State) -> Result<(), Error> {
        let (Driven { cx, live }, began) = (self.run, self.run.now());
        let (relay, roll_call) = (&live.relay, self.leader.term.settings.timing.roll_call);
        cx.within(roll_call, || relay.borrow().keepers > 0).await;
        let ask_workers = async || {
            cx.when(|| cx.has_passed(roll_call, began)).await;
            match relay.borrow().witnessed > state.serial {
                true => Err(failed("go on with the run", "Redis has lost its latest snapshots")),
                false => Ok(()),
            }
        };
        if relay.borrow().has_trusting_keeper {
            ask_workers().await?;
        }
        let mut outcome = self.offer(state.clone()).await;
        if outcome.is_ok() && relay.borrow().is_behind() {
            outcome = ask_workers().await;
        }
        if outcome.is_err() || self.entry.record().base == Some((state.lineage.clone(), state.serial)) {
            relay.borrow_mut().withdraw();
        }
        outcome
    }

    async fn write_file(&self, state: State) -> Result<(), Error> {
        let kept = self.leader.put(self.entry.id, parts::state(), state.clone()).await;
        kept.map_err(|cause| failed("keep the state in Redis", cause))?;
        let (Driven { cx, live }, serial) = (self.run, state.serial);
        let names_creates = state.notes.unfinished.as_ref().is_some_and(|note| !note.next.is_empty());
        let needs_client = names_creates && self.entry.record().awaits_client;
        cx.within(RECONNECTION, || !needs_client || live.relay.borrow().keepers > 0 || live.is_interrupted())
            .await;
        let outcome = self.offer(state).await;
        cx.dispatcher().call_to_witness(live.id, serial);
        outcome?;
        match live.relay.borrow().is_behind() {
            _ if !needs_client => return Ok(()),
            true => {
                return Err(failed("write the state file", "its client has gone before the first create"));
            }
            false => {}
        }
        let noted = self.leader.update(self.entry, |record| record.awaits_client = false).await;
        noted.map_err(|cause| failed("keep the run in Redis", cause))
    }

    /// Waits for a client's answer, while one is there.
    async fn offer(&self, state: State) -> Result<(), Error> {
        let (live, relay) = (&self.run.live, &self.run.live.relay);
        let version = relay.borrow_mut().offer(state);
        let is_over = || relay.borrow().keepers == 0 || relay.borrow().answered.0 >= version;
        self.run.cx.when(|| is_over() || live.has_given_up.get()).await;
        match &relay.borrow().answered {
            (answered, Some(why)) if *answered == version => Err(failed("write the state file", why)),
            _ => Ok(()),
        }
    }

    async fn lock(&self, request: Request) -> Result<Option<State>, Error> {
        let state = self.entry.record().state.clone();
        let holders = self.leader.entries(|other| {
            other.id != self.entry.id
                && other.is_live()
                && other.record().holds_lock
                && other.record().is_on(&state)
        });
        if let Some(holder) = holders.first() {
            return Err(Error::Locked(Some(Box::new(holder.record().lock.clone()))));
        }
        // On record first, since only that shows whose the backend's lock is if this leader dies with it.
        self.record_lock(true).await?;
        let locked = self.pass_on(request).await;
        if matches!(locked, Err(Error::Locked(_))) && !self.adopted {
            self.record_lock(false).await?;
        }
        self.has_locked.set(locked.is_ok());
        locked
    }

    async fn record_lock(&self, holds_lock: bool) -> Result<(), Error> {
        self.entry.record.borrow_mut().holds_lock = holds_lock;
        self.leader
            .update(self.entry, |_| ())
            .await
            .map_err(|cause| failed("record the lock in Redis", cause))
    }
}

impl StateAccess for Cluster<'_> {
    async fn request(&self, request: Request) -> Result<Option<State>, Error> {
        match request {
            Request::Lock(_) => self.lock(request).await,
            // An earlier leader's lock, which this one has not adopted, is for the next command to take over.
            Request::Unlock if self.spec.backend.is_some() && !self.has_locked.get() => Ok(None),
            Request::Unlock => {
                self.pass_on(request).await?;
                self.record_lock(false).await.map(|()| None)
            }
            _ => self.pass_on(request).await,
        }
    }
}

fn failed(action: &str, cause: impl std::fmt::Display) -> Error {
    Error::Failed { action: action.into(), cause: cause.to_string() }
}
