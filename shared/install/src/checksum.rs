//! Checksums of files and of provider packages, remembered for as long as a file stays the same.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use crate::error::{AtPath, Result};
use crate::staging;

const FORMAT_VERSION: u32 = 1;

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

pub(crate) struct Checksums {
    path: PathBuf,
    stored: Known,
    /// What this command has asked for, which is all that is worth keeping.
    used: Mutex<Known>,
}

/// Checksums by file identity.
type Known = BTreeMap<String, String>;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    files: Known,
}

impl Checksums {
    /// A file that is missing, damaged or of another version counts as empty.
    pub fn open(data_dir: &Path) -> Self {
        let path = data_dir.join("nigari").join("checksums.json");
        let stored = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice::<Stored>(&bytes).ok());
        let stored = stored.filter(|stored| stored.version == FORMAT_VERSION).map(|stored| stored.files);
        Self { path, stored: stored.unwrap_or_default(), used: Mutex::default() }
    }

    pub fn file(&self, path: &Path) -> Result<String> {
        let found = fs::metadata(path).at(path)?;
        // Unlike the time of modification, the time of change cannot be set back.
        let identity = format!(
            "{}:{}:{}:{}.{}",
            found.dev(),
            found.ino(),
            found.len(),
            found.ctime(),
            found.ctime_nsec()
        );
        let known = self.stored.get(&identity).cloned().or_else(|| self.used().get(&identity).cloned());
        let sum = known.map_or_else(|| sha256(path), Ok)?;
        self.used().insert(identity, sum.clone());
        Ok(sum)
    }

    /// The `h1:` checksum of an unpacked package.
    pub fn package(&self, folder: &Path) -> Result<String> {
        let mut files = BTreeMap::new();
        for entry in WalkDir::new(folder).min_depth(1) {
            let entry = entry.at(folder)?;
            if !entry.file_type().is_dir() {
                let name = entry.path().strip_prefix(folder).unwrap_or(entry.path());
                files.insert(name.as_os_str().as_bytes().to_vec(), self.file(entry.path())?);
            }
        }
        Ok(h1(files))
    }

    /// A directory that cannot be written only costs the time to compute them again.
    pub fn save(self) {
        let files = std::mem::take(&mut *self.used());
        if !files.is_empty()
            && files != self.stored
            && let Ok(bytes) = serde_json::to_vec(&Stored { version: FORMAT_VERSION, files })
            && let Err(error) = staging::write_file(&self.path, &bytes)
        {
            tracing::debug!(%error, "provider checksums are not cached");
        }
    }

    fn used(&self) -> MutexGuard<'_, Known> {
        self.used.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checksum_is_reused_until_the_file_changes() {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("binary");
        fs::write(&file, "one").unwrap();
        let first = Checksums::open(dir.path());
        let sum = first.file(&file).unwrap();
        let cache = first.path.clone();
        first.save();
        fs::write(&cache, fs::read_to_string(&cache).unwrap().replace(&sum, "remembered")).unwrap();
        assert_eq!(Checksums::open(dir.path()).file(&file).unwrap(), "remembered");
        fs::write(&file, "other").unwrap();
        assert_eq!(Checksums::open(dir.path()).file(&file).unwrap(), sha256(&file).unwrap());
    }
}
