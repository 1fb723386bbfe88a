//! One state file, replaced atomically and locked so that OpenTofu and Terraform stay out.
//!
//! They lock the state file itself. So each new file is locked before it is renamed into place. A file that a
//! rename cannot replace, or would cut off from its owner or its other names, is overwritten as they do it.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::file::{self, replace_file};
use crate::bytes::{ByteStore, Payload};
use crate::{Error, LockInfo, Result};

pub(super) struct Files {
    /// Read until the first write; differs from `target` only with `-state-out`.
    pub source: PathBuf,
    pub target: PathBuf,
    pub lock_info: PathBuf,
    pub backup: Option<PathBuf>,
    /// The folder that makes a named workspace exist.
    pub folder: Option<PathBuf>,
}

pub(super) struct FileStore {
    files: Files,
    /// What `target` was when last read or written.
    seen: Option<Version>,
    held: Option<Held>,
}

struct Held {
    id: String,
    current: File,
    /// Whether the file was made just to be locked.
    created: bool,
    /// The file that the last write displaced; see [`retire`].
    displaced: Option<File>,
}

/// Tells one content of a path from the next without reading it.
#[derive(PartialEq)]
enum Version {
    Empty,
    File { inode: u64, length: u64, modified: (i64, i64) },
}

impl Version {
    fn of(metadata: &Metadata) -> Self {
        match metadata.len() {
            0 => Self::Empty,
            length => Self::File {
                inode: metadata.ino(),
                length,
                modified: (metadata.mtime(), metadata.mtime_nsec()),
            },
        }
    }

    /// Opens the file, since on NFS only that gives fresh attributes.
    fn at(path: &Path) -> io::Result<Self> {
        open_existing(path)?.map_or(Ok(Self::Empty), |file| Ok(Self::of(&file.metadata()?)))
    }
}

fn open_existing(path: &Path) -> io::Result<Option<File>> {
    match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Unlocks a file that may no longer be the state.
///
/// OpenTofu waits for a lock on the file that it opened first. It would take this one for the state, and its
/// results would be lost with it. So a file that has no name any more is made invalid JSON first.
fn retire(file: &File) -> io::Result<()> {
    let metadata = file.metadata()?;
    if metadata.nlink() == 0 {
        file.write_all_at(b"\nnigari replaced this file: run the command again\n", metadata.len())?;
    }
    file::unlock(file)
}

fn is_read_only(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem)
}

fn is_mount_point(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::ResourceBusy | ErrorKind::CrossesDevices)
}

fn failed(action: &str, path: &Path) -> impl Fn(io::Error) -> Error + use<> {
    let action = format!("{action} {}", path.display());
    move |error| Error::io(&action, error)
}

impl FileStore {
    pub fn new(files: Files) -> Self {
        Self { files, seen: None, held: None }
    }

    fn back_up(&mut self, payload: &Payload) -> Result<()> {
        let Some(backup) = &self.files.backup else { return Ok(()) };
        let mut old = Vec::new();
        let read = open_existing(&self.files.target)
            .and_then(|file| file.map_or(Ok(0), |mut file| file.read_to_end(&mut old)));
        if read.map_err(failed("read", &self.files.target))? > 0 {
            let bytes = (payload.backup_of)(old)?;
            replace_file(backup, |out| out.write_all(&bytes)).map_err(failed("write the backup", backup))?;
        }
        self.files.backup = None;
        Ok(())
    }

    fn replace(&mut self, bytes: &[u8]) -> io::Result<()> {
        let path = &self.files.target;
        let staged = file::stage(path, |out| {
            if self.held.is_some() && !file::try_lock(out.get_ref())? {
                return Err(io::Error::other("somebody else locked the new file"));
            }
            out.write_all(bytes)
        });
        let staged = match staged {
            Err(error) if is_read_only(&error) && path.exists() => return self.overwrite(bytes),
            other => other?,
        };
        // Should the machine die in the middle of an overwrite, the staged file still has the state.
        if file::is_tied(path, staged.file())? {
            return self.overwrite(bytes);
        }
        let new = match staged.rename() {
            Err(refusal) if is_mount_point(&refusal.error) => return self.overwrite(bytes),
            other => other?,
        };
        self.note_written(&new)?;
        if let Some(held) = &mut self.held {
            // Retiring lags by one write, so that whoever is reading the displaced file can finish.
            let displaced = std::mem::replace(&mut held.current, new);
            held.displaced.replace(displaced).iter().try_for_each(retire)?;
        }
        nigari_atomic::sync_parent(&self.files.target)
    }

    fn overwrite(&mut self, bytes: &[u8]) -> io::Result<()> {
        let outcome = file::overwrite(&self.files.target, bytes).and_then(|file| self.note_written(&file));
        // What a failed write changed must not look like somebody else's work to the next.
        outcome.inspect_err(|_| self.seen = Version::at(&self.files.target).ok())
    }

    fn note_written(&mut self, file: &File) -> io::Result<()> {
        self.seen = Some(Version::of(&file.metadata()?));
        self.files.source.clone_from(&self.files.target);
        Ok(())
    }

    /// The locked state file, which is created empty if need be, or `None` if somebody else holds it.
    fn lock_target(&self) -> io::Result<Option<File>> {
        let path = &self.files.target;
        fs::create_dir_all(nigari_atomic::parent(path))?;
        loop {
            let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
            if !file::try_lock(&file)? {
                return Ok(None);
            }
            // The last holder may have replaced the file after we opened it.
            let inode = file.metadata()?.ino();
            if path.metadata().is_ok_and(|at_path| at_path.ino() == inode) {
                return Ok(Some(file));
            }
        }
    }

    fn holder(&self) -> Option<Box<LockInfo>> {
        LockInfo::from_json(&fs::read(&self.files.lock_info).ok()?)
    }

    fn release(&self, held: &Held) -> io::Result<()> {
        remove_existing(&self.files.lock_info)?;
        if held.created && Version::at(&self.files.target)? == Version::Empty {
            remove_existing(&self.files.target)?;
        }
        held.displaced.iter().chain([&held.current]).try_for_each(retire)
    }
}

fn remove_existing(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
        .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

impl ByteStore for FileStore {
    fn read(&mut self) -> Result<Option<Vec<u8>>> {
        let path = &self.files.source;
        let mut bytes = Vec::new();
        let mut load = || {
            let Some(mut file) = open_existing(path)? else { return Ok(Version::Empty) };
            let version = Version::of(&file.metadata()?);
            file.read_to_end(&mut bytes).map(|_| version)
        };
        let version = load().map_err(failed("read", path))?;
        self.seen = (*path == self.files.target).then_some(version);
        Ok(Some(bytes))
    }

    fn write(&mut self, payload: &Payload) -> Result<()> {
        let failed = failed("write", &self.files.target);
        let found = Version::at(&self.files.target).map_err(&failed)?;
        if self.seen.as_ref().is_some_and(|seen| *seen != found) {
            return Err(Error::Conflict(self.files.target.display().to_string()));
        }
        self.back_up(payload)?;
        self.replace(payload.bytes).map_err(failed)
    }

    fn delete(&mut self) -> Result<()> {
        remove_existing(&self.files.target).map_err(failed("remove", &self.files.target))?;
        match &self.files.folder {
            Some(folder) => fs::remove_dir_all(folder).map_err(failed("remove", folder)),
            None => Ok(()),
        }
    }

    fn try_lock(&mut self, info: &LockInfo) -> Result<()> {
        if self.held.as_ref().is_some_and(|held| held.id == info.id) {
            return Ok(());
        }
        let created = !self.files.target.exists();
        let Some(current) = self.lock_target().map_err(failed("lock", &self.files.target))? else {
            return Err(Error::Locked(self.holder()));
        };
        let json = info.to_json(&self.files.target.to_string_lossy())?;
        fs::write(&self.files.lock_info, json).map_err(failed("write", &self.files.lock_info))?;
        self.held = Some(Held { id: info.id.clone(), current, created, displaced: None });
        Ok(())
    }

    fn unlock(&mut self) -> Result<()> {
        let Some(held) = self.held.take() else { return Ok(()) };
        self.release(&held).map_err(failed("unlock", &self.files.target))
    }

    fn force_unlock(&mut self, _id: &str) -> Result<()> {
        Err(Error::Config(
            "the lock of a local state ends with the process that holds it, and cannot be released by another"
                .to_owned(),
        ))
    }
}

impl Drop for FileStore {
    fn drop(&mut self) {
        if let Err(error) = self.unlock() {
            tracing::warn!(%error, "the state's lock was not released cleanly");
        }
    }
}
