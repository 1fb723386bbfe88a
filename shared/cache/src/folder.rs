//! The cache on disk: its key, its files, and their bound.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use nigari_atomic::Staged;
use rustix::fs::Access;
use rustix::io::Errno;

use crate::key::Key;

/// All is kept in a folder of this name, so that nothing else is ever evicted. Another layout takes another name.
const LAYOUT: &str = "nigari-cache-v1";
const KEY_LENGTH: usize = 32;
/// A file counts as at least this share of the room, which bounds their number too.
const MOST_FILES: u64 = 4096;
/// A process that is frozen with the lock holds the others up for no longer.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);
/// For so long after it has looked at all files, a process counts only what it adds itself.
const SURVEY_LASTS: Duration = Duration::from_secs(10);

pub(crate) struct Folder {
    path: PathBuf,
    secret: Option<String>,
    key: OnceLock<Option<Key>>,
    room: u64,
    /// When the files were last looked at, and how much of the room is taken as far as this process knows.
    survey: Mutex<Option<(Instant, u64)>>,
}

impl Folder {
    pub fn new(parent: PathBuf, secret: Option<String>, room: u64) -> Self {
        Self { path: parent.join(LAYOUT), secret, key: OnceLock::new(), room, survey: Mutex::new(None) }
    }

    pub fn key(&self) -> Option<&Key> {
        let load = || match &self.secret {
            Some(secret) => Some(Key::new(secret.as_bytes())),
            None => {
                self.kept_key().inspect_err(|error| tracing::debug!(%error, "the cache is not used")).ok()
            }
        };
        self.key.get_or_init(load).as_ref()
    }

    fn kept_key(&self) -> io::Result<Key> {
        let path = self.path.join("key");
        read_key(&path).or_else(|_| {
            let _turn = self.lock();
            read_key(&path).or_else(|error| match error.kind() {
                ErrorKind::NotFound | ErrorKind::InvalidData => {
                    let secret: [u8; KEY_LENGTH] = rand::random();
                    replace(&path, [&secret]).map(|()| Key::new(&secret))
                }
                _ => Err(error),
            })
        })
    }

    pub fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let path = self.entries().join(name);
        if !path.metadata().is_ok_and(|found| found.is_file() && found.len() <= self.room) {
            return Err(ErrorKind::NotFound.into());
        }
        let (mut file, mut content) = (File::open(path)?, Vec::new());
        file.read_to_end(&mut content)?;
        // What was used last is evicted last. A read-only cache evicts nothing.
        file.set_modified(SystemTime::now()).ok();
        Ok(content)
    }

    pub fn write(&self, name: &str, parts: [&[u8]; 2]) -> io::Result<()> {
        let size = self.weigh(parts.iter().map(|part| part.len() as u64).sum());
        if size > self.room {
            return Err(ErrorKind::FileTooLarge.into());
        }
        replace(&self.entries().join(name), parts)?;
        let mut survey = self.survey.lock().unwrap_or_else(PoisonError::into_inner);
        match &mut *survey {
            Some((at, taken)) if at.elapsed() < SURVEY_LASTS && *taken + size <= self.room => *taken += size,
            _ => *survey = Some((Instant::now(), self.evict()?)),
        }
        Ok(())
    }

    fn weigh(&self, length: u64) -> u64 {
        length.max(self.room / MOST_FILES)
    }

    /// Held until it is dropped. Without it the worst is a lost update.
    pub fn lock(&self) -> Option<File> {
        create(&self.path).ok()?;
        let (folder, began) = (File::open(&self.path).ok()?, Instant::now());
        while matches!(folder.try_lock(), Err(TryLockError::WouldBlock)) && began.elapsed() < LOCK_PATIENCE {
            std::thread::sleep(Duration::from_millis(2));
        }
        Some(folder)
    }

    pub fn is_writable(&self) -> bool {
        matches!(rustix::fs::access(self.entries(), Access::WRITE_OK), Ok(()) | Err(Errno::NOENT))
    }

    fn entries(&self) -> PathBuf {
        self.path.join("entries")
    }

    /// Returns how much of the room stays taken. A full cache gives up a tenth, so that the next writes fit. Another
    /// process may be evicting too, so a file may be gone at any step.
    fn evict(&self) -> io::Result<u64> {
        let is_entry =
            |name: &[u8]| name.get(..64).is_some_and(|name| name.iter().all(u8::is_ascii_hexdigit));
        // A restored cache may have a link here, to a folder that is not ours.
        if !fs::symlink_metadata(self.entries())?.is_dir() {
            return Ok(0);
        }
        let files = fs::read_dir(self.entries())?
            .flatten()
            .filter(|file| is_entry(file.file_name().as_encoded_bytes()));
        let files = files.filter_map(|file| {
            let found = file.metadata().ok()?;
            Some((found.modified().ok()?, self.weigh(found.len()), file.path()))
        });
        let mut files: Vec<_> = files.collect();
        files.sort_unstable();
        let mut taken = files.iter().fold(0_u64, |sum, (_, size, _)| sum.saturating_add(*size));
        let bound = if taken > self.room { self.room - self.room / 10 } else { taken };
        let newest = files.len().saturating_sub(1);
        for (_, size, path) in &files[..newest] {
            if taken <= bound {
                break;
            }
            fs::remove_file(path).ok();
            taken = taken.saturating_sub(*size);
        }
        Ok(taken.min(self.room))
    }
}

/// Whoever else owns or can write the key could forge a provider's checksum.
fn read_key(path: &Path) -> io::Result<Key> {
    let found = path.metadata()?;
    if found.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other("its key is another user's"));
    }
    if !found.is_file() || found.len() != KEY_LENGTH as u64 || found.mode() & 0o022 != 0 {
        return Err(ErrorKind::InvalidData.into());
    }
    if found.mode() & 0o044 != 0 {
        // An archive may have lost its mode.
        fs::set_permissions(path, Permissions::from_mode(0o600)).ok();
    }
    Ok(Key::new(&fs::read(path)?))
}

fn create(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// A reader sees the old file or the new one. It is not synced: what a crash leaves of it fails its check.
fn replace<const N: usize>(path: &Path, parts: [&[u8]; N]) -> io::Result<()> {
    create(nigari_atomic::parent(path))?;
    parts.into_iter().try_fold(Staged::beside(path)?, Staged::holding)?.rename()?;
    Ok(())
}
