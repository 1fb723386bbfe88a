//! Checksums of files and of provider packages, remembered for as long as a file stays the same.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nigari_cache::{Cache, Entry};
use serde::Serialize;
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use crate::error::{AtPath, Result};

/// A smaller file is hashed in less time than an entry takes to write.
const WORTH_KEEPING: u64 = 1 << 20;

/// In lower-case hex.
pub(crate) fn digest<D: Digest>(path: &Path) -> Result<String> {
    File::open(path).and_then(digest_of::<D>).at(path)
}

pub(crate) fn sha256(path: &Path) -> Result<String> {
    digest::<Sha256>(path)
}

fn digest_of<D: Digest>(mut content: impl Read) -> io::Result<String> {
    let (mut hasher, mut buffer) = (D::new(), vec![0; 1 << 18]);
    loop {
        match content.read(&mut buffer)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            length => hasher.update(&buffer[..length]),
        }
    }
}

/// The `h1:` checksum of a packed package. Unlike that of an unpacked one, it counts the entries of folders.
pub(crate) fn zip(path: &Path) -> Result<String> {
    let list = || -> io::Result<_> {
        let mut archive = zip::ZipArchive::new(BufReader::new(File::open(path)?))?;
        let mut files = BTreeMap::new();
        for position in 0..archive.len() {
            let entry = archive.by_index(position)?;
            files.insert(entry.name_raw().to_vec(), digest_of::<Sha256>(entry)?);
        }
        Ok(files)
    };
    list().map(h1).at(path)
}

/// That of a sorted listing of files' checksums.
fn h1(files: BTreeMap<Vec<u8>, String>) -> String {
    let mut listing = Sha256::new();
    for (name, sum) in files {
        listing.update([sum.as_bytes(), b"  ", &name, b"\n"].concat());
    }
    format!("h1:{}", STANDARD.encode(listing.finalize()))
}

/// Hashes no file that this command, or an earlier one on this machine, has hashed.
pub(crate) struct Checksums {
    cache: Option<Cache>,
    known: Mutex<BTreeMap<Identity, String>>,
}

/// Differs once a file may have other content. Unlike the time of modification, that of change cannot be set back.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Identity {
    device: u64,
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

impl Identity {
    fn of(path: &Path) -> Result<Self> {
        let found = fs::metadata(path).at(path)?;
        let changed = (found.ctime(), found.ctime_nsec());
        Ok(Self { device: found.dev(), inode: found.ino(), size: found.len(), changed })
    }
}

impl Checksums {
    pub fn new(cache: Option<Cache>) -> Self {
        Self { cache, known: Mutex::default() }
    }

    pub fn file(&self, path: &Path) -> Result<String> {
        let identity = Identity::of(path)?;
        let known = self.known().get(&identity).cloned();
        if let Some(sum) = known.or_else(|| self.entry(identity)?.read()) {
            return Ok(sum);
        }
        let sum = sha256(path)?;
        if Identity::of(path)? == identity {
            self.keep(identity, &sum);
        }
        Ok(sum)
    }

    /// The `h1:` checksum of an unpacked package.
    pub fn package(&self, folder: &Path) -> Result<String> {
        self.files_in(folder, |_, path| self.file(path)).map(h1)
    }

    /// Takes note of a folder that has just been unpacked. An archive that was unpacked before gives the same files.
    pub fn unpacked(&self, folder: &Path, archive_sum: &str) -> Result<()> {
        let Some(entry) = self.cache.as_ref().and_then(|cache| cache.entry(&("unpacked", archive_sum)))
        else {
            return Ok(());
        };
        let earlier: BTreeMap<Vec<u8>, String> = entry.read().unwrap_or_default();
        let sums = self.files_in(folder, |name, path| match earlier.get(name) {
            Some(sum) if !path.is_symlink() => {
                self.keep(Identity::of(path)?, sum);
                Ok(sum.clone())
            }
            _ => self.file(path),
        })?;
        if sums != earlier {
            entry.write(&sums);
        }
        Ok(())
    }

    fn files_in(
        &self,
        folder: &Path,
        sum: impl Fn(&[u8], &Path) -> Result<String>,
    ) -> Result<BTreeMap<Vec<u8>, String>> {
        let mut files = BTreeMap::new();
        for entry in WalkDir::new(folder).min_depth(1) {
            let entry = entry.at(folder)?;
            if !entry.file_type().is_dir() {
                let name = entry.path().strip_prefix(folder).unwrap_or(entry.path()).as_os_str().as_bytes();
                files.insert(name.to_vec(), sum(name, entry.path())?);
            }
        }
        Ok(files)
    }

    fn keep(&self, identity: Identity, sum: &str) {
        self.known().insert(identity, sum.to_owned());
        self.entry(identity).inspect(|entry| entry.write(&sum));
    }

    fn entry(&self, identity: Identity) -> Option<Entry> {
        self.cache.as_ref().filter(|_| identity.size >= WORTH_KEEPING)?.entry(&("checksum", identity))
    }

    fn known(&self) -> MutexGuard<'_, BTreeMap<Identity, String>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn binary(folder: &Path, size: u64) -> std::path::PathBuf {
        fs::create_dir_all(folder).unwrap();
        File::create(folder.join("binary")).unwrap().set_len(size).unwrap();
        folder.join("binary")
    }

    #[test]
    fn a_checksum_is_reused_until_the_file_changes() {
        let dir = tempfile::tempdir().unwrap();
        let command = || Checksums::new(Some(Cache::new(dir.path().into(), None)));
        let file = binary(dir.path(), WORTH_KEEPING);
        let sum = command().file(&file).unwrap();
        let entry = command().entry(Identity::of(&file).unwrap()).unwrap();
        assert_eq!(entry.read(), Some(sum));
        entry.write(&"remembered");
        assert_eq!(command().file(&file).unwrap(), "remembered");
        binary(dir.path(), WORTH_KEEPING + 1);
        assert_eq!(command().file(&file).unwrap(), sha256(&file).unwrap());
    }

    #[test]
    fn the_files_of_an_archive_are_hashed_once() {
        let dir = tempfile::tempdir().unwrap();
        let command = || Checksums::new(Some(Cache::new(dir.path().into(), None)));
        // The sizes differ only to show which file was hashed.
        let sums = [("first", "a", 0), ("second", "a", 1), ("third", "b", 1)].map(|(name, archive, more)| {
            let file = binary(&dir.path().join(name), WORTH_KEEPING + more);
            command().unpacked(&dir.path().join(name), archive).unwrap();
            command().file(&file).unwrap()
        });
        assert!(sums[0] == sums[1] && sums[1] != sums[2]);
    }
}
