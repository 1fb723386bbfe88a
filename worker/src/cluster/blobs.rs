//! Fetches by checksum: provider binaries into a cache of bounded size, and bundles for their runs alone.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::fs::{DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant, SystemTime};

use foldhash::HashMap;
use nigari_graph::RunId;
use nigari_proto::cluster::{Coordinators, DialError, Digest};
use tokio::sync::OnceCell;

use crate::eviction;

const ROOM: u64 = 4 << 30;
/// Long enough for another coordinator to take over.
const FETCH_PATIENCE: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
pub(crate) enum FetchError {
    #[error("{0}")]
    Dial(#[from] DialError),
    #[error("the data directory cannot be written: {0}")]
    Io(#[from] io::Error),
}

impl FetchError {
    /// Whether another worker may well succeed.
    pub fn is_of_this_disk(&self) -> bool {
        matches!(self, Self::Io(_) | Self::Dial(DialError::Disk(_)))
    }
}

pub(crate) struct Blobs {
    coordinators: Coordinators,
    /// A folder for each blob, so that a provider runs under its own name.
    cache: PathBuf,
    unpacked: PathBuf,
    in_use: RefCell<HashMap<PathBuf, Weak<Blob>>>,
    /// The files whose checksums this process has seen, with their sizes and times then.
    checked: RefCell<HashMap<PathBuf, (u64, SystemTime)>>,
}

/// A file in the cache, which stays there while this is held.
pub(crate) struct Blob {
    pub digest: Digest,
    pub path: PathBuf,
    fetched: OnceCell<()>,
}

impl Blobs {
    /// Clears away the bundles that an earlier process unpacked.
    pub fn open(coordinators: Coordinators, data_dir: &Path) -> io::Result<Rc<Self>> {
        let (cache, unpacked) = (data_dir.join("fetched"), data_dir.join("unpacked"));
        if unpacked.exists() {
            std::fs::remove_dir_all(&unpacked)?;
        }
        [&cache, &unpacked]
            .iter()
            .try_for_each(|folder| DirBuilder::new().recursive(true).mode(0o700).create(folder))?;
        // Earlier releases kept bundles here too.
        let kept = std::fs::read_dir(&cache)?.flatten().map(|entry| entry.path());
        kept.filter(|folder| folder.join("bundle").exists()).try_for_each(std::fs::remove_dir_all)?;
        Ok(Rc::new(Self {
            coordinators,
            cache,
            unpacked,
            in_use: RefCell::default(),
            checked: RefCell::default(),
        }))
    }

    /// Where to unpack a run's bundle. A run that is opened again does not meet the removal of its earlier copy.
    pub fn fresh_folder(&self, run: RunId) -> PathBuf {
        self.unpacked.join(format!("{run}-{:04x}", rand::random::<u16>()))
    }

    /// Many callers share one download.
    pub async fn fetch(&self, digest: Digest, name: &OsStr) -> Result<Rc<Blob>, FetchError> {
        let folder = self.cache.join(digest.to_string());
        let held = self.in_use.borrow().get(&folder).and_then(Weak::upgrade);
        let blob = held.unwrap_or_else(|| {
            let blob = Rc::new(Blob { digest, path: folder.join(name), fetched: OnceCell::new() });
            let mut in_use = self.in_use.borrow_mut();
            in_use.retain(|_, blob| blob.strong_count() > 0);
            in_use.insert(folder.clone(), Rc::downgrade(&blob));
            blob
        });
        blob.fetched.get_or_try_init(|| self.ensure(&blob, &folder)).await?;
        Ok(blob)
    }

    /// Puts a blob at `path`, and not in the cache.
    pub async fn download(&self, digest: Digest, path: &Path) -> Result<(), FetchError> {
        std::fs::create_dir_all(path.parent().unwrap_or(path))?;
        let mut failing_since = None;
        loop {
            match self.coordinators.fetch(digest, path).await {
                Err(error)
                    if error.is_transient()
                        && failing_since.get_or_insert_with(Instant::now).elapsed() < FETCH_PATIENCE => {}
                outcome => return Ok(outcome?),
            }
            tokio::time::sleep(super::REDIAL_PAUSE).await;
        }
    }

    /// Sends a blob back to a leader that lacks it, if it is here.
    pub async fn give(self: Rc<Self>, digest: Digest) {
        let mut files =
            std::fs::read_dir(self.cache.join(digest.to_string())).into_iter().flatten().flatten();
        // A download in progress has a name that starts with a dot.
        if let Some(file) = files.find(|file| !file.file_name().as_encoded_bytes().starts_with(b"."))
            && let Ok(file) = File::open(file.path())
            && let Err(error) = self.coordinators.store(digest, &file).await
        {
            tracing::warn!(%digest, %error, "cannot give the leader a provider that it lacks");
        }
    }

    async fn is_intact(&self, blob: &Blob) -> bool {
        let Ok(stamp) = stamp(&blob.path) else { return false };
        if self.checked.borrow().get(&blob.path) == Some(&stamp) {
            return true;
        }
        let path = blob.path.clone();
        let found = tokio::task::spawn_blocking(move || Digest::of_file(&path)).await;
        matches!(found, Ok(Ok(digest)) if digest == blob.digest)
    }

    async fn ensure(&self, blob: &Blob, folder: &Path) -> Result<(), FetchError> {
        if !self.is_intact(blob).await {
            eviction::make_room(&self.cache, ROOM, |entry| self.in_use.borrow().contains_key(entry))?;
            self.download(blob.digest, &blob.path).await?;
        }
        self.checked.borrow_mut().insert(blob.path.clone(), stamp(&blob.path)?);
        std::fs::set_permissions(&blob.path, Permissions::from_mode(0o700))?;
        Ok(File::open(folder)?.set_modified(SystemTime::now())?)
    }
}

fn stamp(path: &Path) -> io::Result<(u64, SystemTime)> {
    let metadata = path.metadata()?;
    Ok((metadata.len(), metadata.modified()?))
}
