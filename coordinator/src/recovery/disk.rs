//! Journals in the working directory.

use std::path::Path;
use std::sync::Arc;

use nigari_backend::{LockInfo, StateLocation};
use nigari_graph::RunId;
use nigari_run::unusable;
use nigari_store::{DiskStore, RunStore, StoreError};
use nigari_value::Diagnostic;

use super::{Archive, Inspection, JournalStore, Receipt, Standing};

/// The journals of one state.
pub struct DiskJournals {
    store: Arc<DiskStore>,
    /// Whether a copy of the working directory has a state of its own.
    has_state: bool,
}

impl DiskJournals {
    /// `folder` is nigari's own in the data directory.
    pub fn new(folder: &Path, state: &StateLocation) -> Result<Self, Diagnostic> {
        // By its relative path, a state file's journals are still found when its folder has moved.
        let name = match state.file() {
            Some(file) => file.strip_prefix(&state.backend.dir).unwrap_or(&file).display().to_string(),
            None => state.key().map_err(unusable)?,
        };
        let folder = folder.join("journals").join(super::digest(&name));
        let has_state = state.file().is_some_and(|file| file.starts_with(&state.backend.dir));
        Ok(Self { store: DiskStore::new(folder, state.backend.encryption.state.clone()).into(), has_state })
    }
}

impl Archive for DiskJournals {
    fn inspect(&self) -> Result<Inspection, Diagnostic> {
        self.inspect_store(self.has_state)
    }

    fn discard(&self, receipt: Receipt) -> Result<(), Diagnostic> {
        self.remove_from_store(receipt.run)
    }

    fn standing(&self, run: RunId) -> Standing {
        if self.store.is_running(run) { Standing::Running } else { Standing::Unknown }
    }

    fn place(&self) -> String {
        self.store.place()
    }
}

impl JournalStore for DiskJournals {
    fn hold(&self) -> Result<Result<Arc<dyn RunStore>, Box<LockInfo>>, StoreError> {
        Ok(Ok(self.store.clone()))
    }

    fn is_on_this_machine(&self) -> bool {
        true
    }
}
