//! A run's marker file, which it keeps locked while it lives. The lock does not go with a copy, so the file also
//! says where the original is.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use nigari_atomic::Staged;
use serde::{Deserialize, Serialize};

use crate::Life;

pub(super) struct Marker {
    /// The id of the backend's lock.
    pub lock: String,
    pub life: Life,
    pub is_copy: bool,
}

/// The second line.
#[derive(Serialize, Deserialize)]
struct Original {
    path: PathBuf,
    host: String,
    /// Containers that share a volume differ in their names, and not in this.
    boot: Option<String>,
    inode: u64,
    born: Option<SystemTime>,
}

impl Original {
    fn of(file: &File, path: &Path) -> io::Result<Self> {
        let metadata = file.metadata()?;
        Ok(Self {
            path: std::path::absolute(path)?.to_string_lossy().into_owned().into(),
            host: super::host_name(),
            boot: fs::read_to_string("/proc/sys/kernel/random/boot_id").ok(),
            inode: metadata.ino(),
            born: metadata.created().ok(),
        })
    }

    /// What the file at `path` shows of the run, if it is the original.
    fn life_at(&self, path: &Path) -> Option<Life> {
        let file = File::open(path).ok()?;
        let found = Self::of(&file, path).ok()?;
        let is_same_machine = found.host == self.host || (found.boot.is_some() && found.boot == self.boot);
        (is_same_machine && (found.inode, found.born) == (self.inode, self.born)).then(|| life_of(&file))
    }
}

fn life_of(file: &File) -> Life {
    if file.try_lock_shared().is_ok() { Life::Over } else { Life::Running }
}

/// The run counts as alive until the file is dropped.
pub(super) fn create(folder: &Path, path: &Path, lock: &str) -> io::Result<File> {
    fs::create_dir_all(folder)?;
    // Locked before it has its name, so that it is never taken for a dead run's.
    let marker = Staged::beside(path)?;
    marker.file().lock()?;
    let original = serde_json::to_string(&Original::of(marker.file(), path)?)?;
    Ok(marker.holding(format!("{lock}\n{original}").as_bytes())?.rename()?)
}

/// `None` if it has gone, or if its run holds this very file.
pub(super) fn read(path: &Path) -> Option<Marker> {
    File::open(path).ok().filter(|file| life_of(file) == Life::Over)?;
    let text = String::from_utf8_lossy(&fs::read(path).ok()?).into_owned();
    // Earlier releases wrote only the lock.
    let Some((lock, original)) = text.split_once('\n') else {
        return Some(Marker { lock: text, life: Life::Over, is_copy: false });
    };
    let original = serde_json::from_str::<Original>(original).ok();
    let here = original.as_ref().and_then(|original| original.life_at(path));
    let life = here.or_else(|| original.and_then(|original| original.life_at(&original.path)));
    Some(Marker { lock: lock.to_owned(), life: life.unwrap_or(Life::Unknown), is_copy: here.is_none() })
}
