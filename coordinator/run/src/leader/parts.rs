//! What the store keeps of a run beside its record and its journal.

use std::marker::PhantomData;
use std::sync::Arc;

use nigari_graph::RunId;
use nigari_graph::stored::{Bytes, Form};
use nigari_state::State;
use nigari_store::{Limit, StoreError};

use super::Leader;
use crate::stored;
use crate::stored::parts::{Checkpoint, Event, Spec, Written};

/// A blob in the form `F`.
pub(super) struct Part<F> {
    pub name: String,
    limit: Limit,
    form: PhantomData<F>,
}

/// A full store lets no run or round begin.
fn beginning<F>(name: &str) -> Part<F> {
    Part { name: name.to_owned(), limit: Limit::Holds, form: PhantomData }
}

/// It still takes what one that has begun brings about.
fn result<F>(name: impl Into<String>) -> Part<F> {
    Part { name: name.into(), limit: Limit::Yields, form: PhantomData }
}

pub(super) fn spec() -> Part<Arc<Spec>> {
    beginning("spec")
}

pub(super) fn bundle() -> Part<Bytes<bytes::Bytes>> {
    beginning("bundle")
}

pub(super) fn checkpoint() -> Part<Checkpoint> {
    beginning("checkpoint")
}

/// The latest snapshot of a state file.
pub(super) fn state() -> Part<State> {
    result("state")
}

pub(super) fn files(index: usize) -> Part<Written> {
    result(format!("files-{index}"))
}

/// A state that its backend refused.
pub(super) fn rescue() -> Part<State> {
    result("rescue")
}

pub(super) fn transcript() -> Part<Vec<Event>> {
    result("transcript")
}

pub(super) fn timeline() -> Part<stored::Timeline> {
    result("timeline")
}

/// The steps of a live run that have ended since the part before, for whoever takes it over.
pub(super) fn steps(index: usize) -> Part<stored::Timeline> {
    result(format!("steps-{index}"))
}

/// See [`Environment::describe`](super::Environment::describe).
pub(super) fn plan() -> Part<Bytes<bytes::Bytes>> {
    result("plan")
}

impl Leader {
    pub(super) async fn put<F: Form<Of: Send + 'static> + 'static>(
        &self,
        run: RunId,
        Part { name, limit, .. }: Part<F>,
        value: F::Of,
    ) -> Result<(), StoreError> {
        let encode = move || stored::encode::<F>(&value).map_err(StoreError::Encoding);
        self.insist(move |store| store.put_blob(run, &name, &encode()?, limit)).await
    }

    pub(super) async fn get<F: Form<Of: Send + 'static> + 'static>(
        &self,
        run: RunId,
        Part { name, .. }: Part<F>,
    ) -> Result<Option<F::Of>, StoreError> {
        self.insist(move |store| store.get_blob(run, &name)?.map(|bytes| decode::<F>(&bytes)).transpose())
            .await
    }

    /// A part that every run in its phase has.
    pub(super) async fn require<F: Form<Of: Send + 'static> + 'static>(
        &self,
        run: RunId,
        part: Part<F>,
    ) -> Result<F::Of, StoreError> {
        let missing = StoreError::Encoding(format!("Redis has lost the {} of run {run}", part.name));
        self.get(run, part).await?.ok_or(missing)
    }

    pub(super) async fn remove(&self, run: RunId, names: Vec<String>) -> Result<(), StoreError> {
        self.insist(move |store| names.iter().try_for_each(|name| store.remove_blob(run, name))).await
    }
}

/// Tells a later release's data, which must not be dropped, from damage.
pub(super) fn decode<F: Form>(bytes: &[u8]) -> Result<F::Of, StoreError> {
    match bytes.first() {
        Some(&stored::VERSION) => stored::decode::<F>(bytes).map_err(StoreError::Encoding),
        other => Err(StoreError::Version { found: other.copied().unwrap_or_default().into() }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The samples' file is named for the part, so that its name is held too.
    fn check<F: Form>(part: Part<F>) {
        nigari_golden::check(&format!("run_{}", part.name), |body| {
            let read = decode::<F>(&[&[stored::VERSION], body].concat()).unwrap();
            stored::encode::<F>(&read).unwrap().split_off(1)
        });
    }

    #[test]
    fn a_runs_parts_keep_their_forms() {
        check(spec());
        check(bundle());
        check(checkpoint());
        check(state());
        check(files(0));
        check(rescue());
        check(transcript());
    }
}
