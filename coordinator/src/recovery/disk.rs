//! Journals in the working directory. Each run has a marker beside its journal.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use nigari_backend::StateLocation;
use nigari_encryption::{Cipher, Label};
use nigari_graph::RunId;
use nigari_proto::cluster::Digest;
use nigari_scheduler::Record;
use nigari_store::{Journal, disk};
use nigari_value::Diagnostic;

use super::marker::{self, Life, Marker};
use super::{Archive, Claim, Inspection, Leftover, Receipt, Remains, Shelf};
use crate::book::lock;
use crate::job::unusable;

const MARKER: &str = "run";
const JOURNAL: &str = "journal";

/// The journals of one state.
pub struct DiskShelf {
    folder: PathBuf,
    /// The state's, since a journal holds what the state will.
    cipher: Cipher,
    /// Whether a copy of the working directory has a state of its own.
    has_state: bool,
    /// Of this process's run.
    marker: Mutex<Option<File>>,
}

impl DiskShelf {
    /// `folder` is nigari's own in the data directory.
    pub fn new(folder: &Path, state: &StateLocation) -> Result<Self, Diagnostic> {
        // By its relative path, a state file's journals are still found when its folder has moved.
        let name = match state.file() {
            Some(file) => file.strip_prefix(&state.backend.dir).unwrap_or(&file).display().to_string(),
            None => state.key().map_err(unusable)?,
        };
        let folder = folder.join("journals").join(format!("{:.16}", Digest::of(name.as_bytes()).to_string()));
        let has_state = state.file().is_some_and(|file| file.starts_with(&state.backend.dir));
        Ok(Self {
            folder,
            has_state,
            cipher: state.backend.encryption.state.clone(),
            marker: Mutex::default(),
        })
    }

    fn path(&self, run: RunId, extension: &str) -> PathBuf {
        self.folder.join(format!("{run}.{extension}"))
    }

    fn failure(&self, cause: impl std::fmt::Display) -> Diagnostic {
        Diagnostic::error("The journal cannot be used", format!("In {}: {cause}", self.folder.display()))
    }

    fn runs(&self) -> io::Result<Vec<RunId>> {
        let entries = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut runs = Vec::new();
        for entry in entries.flatten() {
            let path = entry.path();
            let run = path.file_stem().and_then(|stem| stem.to_str()?.parse::<RunId>().ok());
            if let (Some(run), Ok(written)) = (run, entry.metadata().and_then(|metadata| metadata.modified()))
                && path.extension().is_some_and(|extension| extension == MARKER)
            {
                runs.push((written, run));
            }
        }
        runs.sort();
        Ok(runs.into_iter().map(|(_, run)| run).collect())
    }
}

impl Archive for DiskShelf {
    fn inspect(&self) -> Result<Inspection, Diagnostic> {
        let decrypt = |key: &[u8]| match self.cipher.decrypt(key) {
            Ok(decrypted) => Ok(decrypted.plain.into_owned()),
            Err(cause) => {
                Err(format!("{cause}\n\nIt takes the key that its run had, which may be a fallback."))
            }
        };
        let mut leftovers = Vec::new();
        for run in self.runs().map_err(|cause| self.failure(cause))? {
            let Some(Marker { lock, life, is_copy }) = marker::read(&self.path(run, MARKER)) else {
                continue;
            };
            let lock = match life {
                _ if self.has_state => Some(lock),
                Life::Dead => Some(lock),
                Life::Unknown => None,
                Life::Alive => continue,
            };
            let remains = |records: Option<Vec<Record>>| match records {
                Some(mut records) if is_copy && !records.is_empty() => {
                    // The run may have gone on after the copy was made, and even have finished.
                    records.insert(1, Record::Saving { serial: 0, has_gap: true });
                    if self.has_state { Remains::Journal(records) } else { Remains::Precaution(records) }
                }
                records => records.map_or(Remains::Nothing, Remains::Journal),
            };
            let records = disk::read(&self.path(run, JOURNAL), &decrypt);
            let remains = Remains::unless_damaged(records.map(remains));
            leftovers.push(Leftover {
                run,
                lock,
                remains: remains.map_err(|cause| self.failure(cause))?,
                late: Vec::new(),
            });
        }
        Ok(Inspection::Free(leftovers))
    }

    fn discard(&self, receipt: Receipt) -> Result<(), Diagnostic> {
        disk::remove(&self.path(receipt.run, JOURNAL)).map_err(|cause| self.failure(cause))?;
        match fs::remove_file(self.path(receipt.run, MARKER)) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(self.failure(cause)),
            _ => Ok(()),
        }
    }

    fn is_running(&self, run: RunId) -> bool {
        let path = self.path(run, MARKER);
        marker::read(&path).map_or_else(|| path.exists(), |marker| marker.life == Life::Alive)
    }

    fn place(&self) -> String {
        format!("{} on {}", self.folder.display(), crate::host_name())
    }
}

impl Shelf for DiskShelf {
    fn enrol(&self, run: RunId, claim: &Claim) -> Result<(), Diagnostic> {
        *lock(&self.marker) = match marker::create(&self.folder, &self.path(run, MARKER), &claim.info.id) {
            // A plan can do without. An apply stops before any change, since its journal goes into the same folder.
            Err(cause)
                if matches!(
                    cause.kind(),
                    io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem
                ) =>
            {
                None
            }
            created => Some(created.map_err(|cause| self.failure(cause))?),
        };
        Ok(())
    }

    fn open_journal(&self, run: RunId) -> Result<Journal, Diagnostic> {
        let encrypt = |key: &[u8]| {
            self.cipher.encrypt(key.to_vec(), Label::default()).map_err(|cause| cause.to_string())
        };
        let encrypt = self.cipher.encrypts().then_some(&encrypt as disk::KeyCipher);
        disk::create(&self.path(run, JOURNAL), encrypt).map_err(|cause| self.failure(cause))
    }

    fn is_on_this_machine(&self) -> bool {
        true
    }
}
