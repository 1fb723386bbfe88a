//! The runs on one state, in a folder of the working directory. Each has a marker beside its journal.
//!
//! No lease keeps processes apart here. Each writes only its own run's files, and its marker's lock shows that it lives.

mod journal;
mod marker;

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use nigari_encryption::{Cipher, Label};
use nigari_graph::{Fence, RunId};
use nigari_scheduler::Record;

use self::journal::error;
use crate::{Life, Limit, RunStore, Sink, StoreError, StoredRun};

const MARKER: &str = "run";
const JOURNAL: &str = "journal";

pub struct DiskStore {
    folder: PathBuf,
    /// The state's, since a journal holds what the state will.
    cipher: Cipher,
    /// Of this process's runs.
    markers: Mutex<Vec<File>>,
}

fn host_name() -> String {
    whoami::hostname().unwrap_or_default()
}

impl DiskStore {
    /// The folder is made with the first run.
    pub fn new(folder: PathBuf, cipher: Cipher) -> Self {
        Self { folder, cipher, markers: Mutex::default() }
    }

    /// Whether the run is known to be alive.
    pub fn is_running(&self, run: RunId) -> bool {
        let path = self.path(run, MARKER);
        marker::read(&path).map_or_else(|| path.exists(), |marker| marker.life == Life::Running)
    }

    fn path(&self, run: RunId, extension: &str) -> PathBuf {
        self.folder.join(format!("{run}.{extension}"))
    }

    /// Each with its run, the oldest first.
    fn files(&self) -> Result<Vec<(RunId, PathBuf)>, StoreError> {
        let entries = match fs::read_dir(&self.folder) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(|cause| error(&self.folder, cause))?,
        };
        let describe = |entry: io::Result<fs::DirEntry>| {
            let entry = entry.ok()?;
            let run: RunId = entry.file_name().to_str()?.split_once('.')?.0.parse().ok()?;
            Some((entry.metadata().ok()?.modified().ok()?, run, entry.path()))
        };
        let mut files: Vec<_> = entries.filter_map(describe).collect();
        files.sort();
        Ok(files.into_iter().map(|(_, run, path)| (run, path)).collect())
    }

    fn encrypt(&self, plain: &[u8]) -> Result<Vec<u8>, String> {
        self.cipher.encrypt(plain.to_vec(), Label::default()).map_err(|cause| cause.to_string())
    }

    fn decrypt(&self, sealed: &[u8]) -> Result<Vec<u8>, String> {
        let opened = self.cipher.decrypt(sealed).map(|decrypted| decrypted.plain.into_owned());
        opened.map_err(|cause| {
            format!("{cause}\n\nIt takes the key that its run had, which may be a fallback.")
        })
    }
}

impl RunStore for DiskStore {
    fn place(&self) -> String {
        format!("{} on {}", self.folder.display(), host_name())
    }

    fn fence(&self) -> Fence {
        Fence::default()
    }

    /// A marker's lock does not run out.
    fn renew(&self) -> Result<(), StoreError> {
        Ok(())
    }

    fn release(&self) -> Result<(), StoreError> {
        self.markers.lock().unwrap_or_else(PoisonError::into_inner).clear();
        Ok(())
    }

    fn runs(&self) -> Result<Vec<StoredRun>, StoreError> {
        let markers = self.files()?.into_iter().filter(|(id, path)| *path == self.path(*id, MARKER));
        let read = |(id, path): (RunId, PathBuf)| {
            let marker::Marker { lock, life, is_copy } = marker::read(&path)?;
            Some(StoredRun { id, record: Some(lock.into_bytes()), life, is_copy })
        };
        Ok(markers.filter_map(read).collect())
    }

    /// A record is one line of text.
    fn put_run(&self, run: RunId, record: &[u8]) -> Result<(), StoreError> {
        match marker::create(&self.folder, &self.path(run, MARKER), &String::from_utf8_lossy(record)) {
            Ok(marker) => self.markers.lock().unwrap_or_else(PoisonError::into_inner).push(marker),
            // A plan can do without. An apply stops before any change, since its journal goes into the same folder.
            Err(cause)
                if matches!(cause.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) => {}
            Err(cause) => return Err(error(&self.folder, cause)),
        }
        Ok(())
    }

    fn remove_run(&self, run: RunId) -> Result<(), StoreError> {
        let mut own: Vec<_> =
            self.files()?.into_iter().filter(|(id, _)| *id == run).map(|(_, path)| path).collect();
        own.sort_by_key(|path| *path == self.path(run, MARKER));
        own.iter().try_for_each(|path| journal::remove(path))
    }

    fn records(&self, run: RunId) -> Result<Vec<Record>, StoreError> {
        Ok(journal::read(&self.path(run, JOURNAL), &|key| self.decrypt(key))?.unwrap_or_default())
    }

    /// Nothing takes a run over from a disk, so a journal that exists is an error.
    fn open_journal(&self, run: RunId) -> Result<(Vec<Record>, Box<dyn Sink>), StoreError> {
        let encrypt = |key: &[u8]| self.encrypt(key);
        let encrypt = self.cipher.encrypts().then_some(&encrypt as journal::KeyCipher);
        Ok((Vec::new(), journal::create(&self.path(run, JOURNAL), encrypt)?))
    }

    fn remove_journal(&self, run: RunId) -> Result<(), StoreError> {
        journal::remove(&self.path(run, JOURNAL))
    }

    fn put_blob(&self, run: RunId, name: &str, bytes: &[u8], _: Limit) -> Result<(), StoreError> {
        let (path, sealed) = (self.path(run, name), self.encrypt(bytes).map_err(StoreError::Encoding)?);
        nigari_atomic::write(&path, &sealed).map_err(|cause| error(&path, cause))
    }

    fn get_blob(&self, run: RunId, name: &str) -> Result<Option<Vec<u8>>, StoreError> {
        match fs::read(self.path(run, name)) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(error(&self.path(run, name), cause)),
            Ok(sealed) => self.decrypt(&sealed).map(Some).map_err(StoreError::Encoding),
        }
    }

    fn remove_blob(&self, run: RunId, name: &str) -> Result<(), StoreError> {
        journal::remove(&self.path(run, name))
    }
}
