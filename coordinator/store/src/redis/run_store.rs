//! A lease as a [`RunStore`].

use nigari_graph::{Fence, RunId};
use nigari_scheduler::Record;

use super::{Lease, Records};
use crate::{Limit, RunStore, Sink, StoreError, StoredRun};

impl Lease {
    fn describe(&self, Records { intact, damaged }: Records) -> Vec<StoredRun> {
        let damaged = damaged.into_iter().filter_map(|name| Some((name.parse().ok()?, None)));
        let runs = intact.into_iter().map(|(run, record)| (run, Some(record))).chain(damaged);
        runs.map(|(run, record)| self.own.describe(run, record)).collect()
    }
}

impl RunStore for Lease {
    fn place(&self) -> String {
        self.store.place().to_owned()
    }

    fn fence(&self) -> Fence {
        self.fence()
    }

    fn renew(&self) -> Result<(), StoreError> {
        self.renew()
    }

    fn release(&self) -> Result<(), StoreError> {
        self.release()
    }

    fn runs(&self) -> Result<Vec<StoredRun>, StoreError> {
        self.store.open_runs(self.store.sealed_runs()?).map(|records| self.describe(records))
    }

    fn take_over(&self) -> Result<Vec<StoredRun>, StoreError> {
        self.sort_runs().map(|records| self.describe(records))
    }

    fn put_run(&self, run: RunId, record: &[u8]) -> Result<(), StoreError> {
        self.own.ids().insert(run);
        self.put_run(run, record)
    }

    fn remove_run(&self, run: RunId) -> Result<(), StoreError> {
        self.own.ids().remove(&run);
        self.remove_run(run)
    }

    fn records(&self, run: RunId) -> Result<Vec<Record>, StoreError> {
        self.store.records(run)
    }

    fn open_journal(&self, run: RunId) -> Result<(Vec<Record>, Box<dyn Sink>), StoreError> {
        self.journal(run)
    }

    fn remove_journal(&self, run: RunId) -> Result<(), StoreError> {
        self.remove_journal(run)
    }

    fn put_blob(&self, run: RunId, name: &str, bytes: &[u8], limit: Limit) -> Result<(), StoreError> {
        self.put_blob(run, name, bytes, limit)
    }

    fn get_blob(&self, run: RunId, name: &str) -> Result<Option<Vec<u8>>, StoreError> {
        self.store.get_blob(run, name)
    }

    fn remove_blob(&self, run: RunId, name: &str) -> Result<(), StoreError> {
        self.remove_blob(run, name)
    }
}
