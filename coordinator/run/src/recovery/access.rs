//! How a recovery reaches a state, an archive and its user: at once, or by a machine's commands.

use std::sync::Arc;
use std::time::Duration;

use nigari_backend::{Error, LockInfo, StateStore};
use nigari_graph::RunId;
use nigari_scheduler::LateResult;
use nigari_state::State;
use nigari_value::Diagnostic;

use super::{Archive, Inspection, Receipt, Standing};
use crate::live::Driven;

/// A call of a [`StateStore`].
pub(crate) enum Request {
    Read,
    Write(State),
    Lock(LockInfo),
    Unlock,
    ForceUnlock(String),
}

impl Request {
    /// Only a read gives a state. See [`StateStore::write_while`].
    pub fn make(
        self,
        store: &mut dyn StateStore,
        may_write: &dyn Fn() -> bool,
    ) -> Result<Option<State>, Error> {
        let done = match self {
            Self::Read => return store.read(),
            _ if !may_write() => Err(Error::Conflict("the cluster's leader".into())),
            Self::Write(state) => store.write_while(&state, may_write),
            Self::Lock(info) => store.try_lock(&info),
            Self::Unlock => store.unlock(),
            Self::ForceUnlock(id) => store.force_unlock(&id),
        };
        done.map(|()| None)
    }
}

pub(crate) trait StateAccess {
    async fn request(&self, request: Request) -> Result<Option<State>, Error>;
}

/// See [`Archive`].
pub(crate) trait ArchiveAccess {
    async fn inspect(&self) -> Result<Inspection, Diagnostic>;
    async fn discard(&self, receipt: Receipt) -> Result<(), Diagnostic>;
    async fn strays(&self, run: RunId) -> Result<Vec<LateResult>, Diagnostic>;
    async fn standing(&self, run: RunId) -> Standing;
    fn place(&self) -> String;
}

/// Whoever waits for the state.
pub(crate) trait Waiting {
    fn notice(&self, text: String);
    fn warn(&self, warning: Diagnostic);
    /// From any fixed instant.
    fn now(&self) -> Duration;
    /// Waits for up to `length`, and returns whether to keep trying.
    async fn pause(&self, length: Duration) -> bool;
}

/// An archive whose calls block.
pub(crate) enum Blocking<'a> {
    /// They are made on this thread.
    Here(&'a dyn Archive),
    /// They take their turn with those on a run's backend.
    Beside(&'a Driven, Arc<dyn Archive>),
}

impl Blocking<'_> {
    async fn call<T: Send + 'static>(&self, work: impl FnOnce(&dyn Archive) -> T + Send + 'static) -> T {
        match self {
            Self::Here(archive) => work(*archive),
            Self::Beside(run, archive) => {
                let archive = archive.clone();
                run.cx.call_backend(run.live.id, move |_| work(&*archive)).await
            }
        }
    }
}

impl ArchiveAccess for Blocking<'_> {
    async fn inspect(&self) -> Result<Inspection, Diagnostic> {
        let mut inspection = self.call(|archive| archive.inspect()).await?;
        if let (Self::Beside(own, _), Inspection::Free(found)) = (self, &mut inspection) {
            found.retain(|left| left.run != own.live.id);
        }
        Ok(inspection)
    }

    async fn discard(&self, receipt: Receipt) -> Result<(), Diagnostic> {
        self.call(|archive| archive.discard(receipt)).await
    }

    async fn strays(&self, run: RunId) -> Result<Vec<LateResult>, Diagnostic> {
        self.call(move |archive| archive.strays(run)).await
    }

    async fn standing(&self, run: RunId) -> Standing {
        self.call(move |archive| archive.standing(run)).await
    }

    fn place(&self) -> String {
        match self {
            Self::Here(archive) => archive.place(),
            Self::Beside(_, archive) => archive.place(),
        }
    }
}
