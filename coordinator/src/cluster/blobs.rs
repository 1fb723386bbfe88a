//! The coordinator's data directory: a bounded cache of provider binaries and bundles, by checksum.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use bytes::Bytes;
use foldhash::HashMap;
use nigari_atomic::Staged;
use nigari_bundle::is_bundle;
use nigari_proto::cluster::Digest;
use tempfile::{NamedTempFile, TempDir};

use crate::cluster::wire::Spec;
use crate::lock;

/// Above this many bytes, the blobs that have gone unused for longest are removed.
const CAPACITY: u64 = 8 << 30;
/// A blob this young may belong to a run that is about to be submitted. An older bundle without a run is removed.
const YOUNG: Duration = Duration::from_secs(600);
/// A provider that has gone unused for so long is removed however much room there is.
const OLD: Duration = Duration::from_secs(7 * 24 * 3600);

pub(crate) struct Blobs {
    folder: PathBuf,
    scratch: PathBuf,
    /// The names of the blobs that each live run needs.
    pins: Mutex<Vec<Weak<[String]>>>,
    /// The blobs whose checksums this process has seen, with their sizes and times since.
    checked: Mutex<HashMap<Digest, (u64, SystemTime)>>,
    _lock: fs::File,
}

pub(crate) struct Pin {
    _names: Arc<[String]>,
    /// Open, so that it can be told from the file that a later term has put in its place.
    bundle: Option<fs::File>,
    path: PathBuf,
}

impl Drop for Pin {
    fn drop(&mut self) {
        let has_name = |file: &fs::File| file.metadata().is_ok_and(|found| found.nlink() > 0);
        if self.bundle.as_ref().is_some_and(has_name) && is_bundle(&self.path) {
            fs::remove_file(&self.path).ok();
        }
    }
}

fn private(path: &Path) -> io::Result<()> {
    use std::os::unix::fs::DirBuilderExt;

    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

impl Blobs {
    pub fn open(data_dir: &Path) -> io::Result<Self> {
        let (folder, scratch) = (data_dir.join("blobs"), data_dir.join("scratch"));
        private(&folder)?;
        let lock = fs::File::create(data_dir.join("coordinator.lock"))?;
        lock.try_lock()
            .map_err(|_| io::Error::other(format!("another coordinator uses {}", data_dir.display())))?;
        if scratch.exists() {
            fs::remove_dir_all(&scratch)?;
        }
        private(&scratch)?;
        // An earlier process was killed before its runs had ended. Redis has the bundles of those that go on.
        let kept = fs::read_dir(&folder)?.flatten().map(|entry| entry.path());
        kept.filter(|path| is_bundle(path)).try_for_each(fs::remove_file)?;
        Ok(Self { folder, scratch, pins: Mutex::default(), checked: Mutex::default(), _lock: lock })
    }

    pub fn path(&self, digest: Digest) -> PathBuf {
        self.folder.join(digest.to_string())
    }

    /// Where files are received, and bundles unpacked. It is emptied at each start.
    pub fn scratch_folder(&self) -> &Path {
        // Somebody may have emptied the data directory. If it cannot be made, its next use says why.
        private(&self.folder).and(private(&self.scratch)).ok();
        &self.scratch
    }

    pub fn scratch(&self) -> io::Result<TempDir> {
        TempDir::new_in(self.scratch_folder())
    }

    /// Whether the blob is here. Asking counts as using it, and removes one that is damaged. It may block.
    pub fn has(&self, digest: Digest) -> bool {
        let path = self.path(digest);
        let Ok(found) = stamp(&path) else { return false };
        let is_checked = lock(&self.checked).get(&digest) == Some(&found);
        if !is_checked && Digest::of_file(&path).ok() != Some(digest) {
            tracing::warn!(%digest, "a file in the cache is damaged, and will be fetched again");
            fs::remove_file(&path).ok();
            return false;
        }
        self.touch(digest).is_ok()
    }

    /// For a blob that is known to be intact.
    fn touch(&self, digest: Digest) -> io::Result<()> {
        let mut checked = lock(&self.checked);
        fs::File::open(self.path(digest))?.set_modified(SystemTime::now())?;
        checked.insert(digest, stamp(&self.path(digest))?);
        Ok(())
    }

    pub fn read(&self, digest: Digest) -> io::Result<Bytes> {
        if self.path(digest).metadata()?.len() > 2 * nigari_bundle::MAX_BUNDLE {
            return Err(io::Error::other(nigari_bundle::BundleError::TooLarge));
        }
        Ok(fs::read(self.path(digest))?.into())
    }

    pub fn write(&self, bytes: &[u8]) -> io::Result<()> {
        let file = NamedTempFile::new_in(self.scratch_folder())?;
        fs::write(file.path(), bytes)?;
        self.keep(Digest::of(bytes), file)
    }

    pub fn keep(&self, digest: Digest, file: NamedTempFile) -> io::Result<()> {
        Staged::adopt(file, &self.path(digest)).commit()?;
        self.touch(digest)?;
        self.evict()
    }

    /// Keeps a run's blobs for as long as the result lives. Its bundle then goes.
    pub fn pin(&self, spec: &Spec) -> Pin {
        let plugins = spec.plugins.iter().map(|plugin| plugin.sha256.clone());
        let names: Arc<[String]> = plugins.chain([spec.bundle.digest.to_string()]).collect();
        let mut pins = lock(&self.pins);
        pins.retain(|pin| pin.strong_count() > 0);
        pins.push(Arc::downgrade(&names));
        let path = self.path(spec.bundle.digest);
        Pin { _names: names, bundle: fs::File::open(&path).ok(), path }
    }

    fn evict(&self) -> io::Result<()> {
        let pinned: Vec<_> = lock(&self.pins).iter().filter_map(Weak::upgrade).collect();
        let mut blobs = Vec::new();
        for entry in fs::read_dir(&self.folder)?.flatten() {
            if let Ok(metadata) = entry.metadata() {
                blobs.push((metadata.modified()?.elapsed().unwrap_or_default(), metadata.len(), entry));
            }
        }
        blobs.sort_by_key(|(age, ..)| *age);
        let mut total = 0;
        for (age, size, entry) in blobs {
            total += size;
            let is_pinned =
                pinned.iter().flat_map(|names| names.iter()).any(|name| entry.file_name() == **name);
            if !is_pinned && age > YOUNG && (age > OLD || total > CAPACITY || is_bundle(&entry.path())) {
                // Another upload's eviction may have been quicker.
                fs::remove_file(entry.path()).ok();
            }
        }
        lock(&self.checked).retain(|&digest, _| self.path(digest).exists());
        Ok(())
    }
}

fn stamp(path: &Path) -> io::Result<(u64, SystemTime)> {
    path.metadata().and_then(|metadata| Ok((metadata.len(), metadata.modified()?)))
}
