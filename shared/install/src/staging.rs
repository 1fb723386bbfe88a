//! Puts files and folders in place whole, so that an interrupted `init` leaves nothing half made.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use walkdir::WalkDir;

use crate::error::{AtPath, Result};

/// A scratch folder beside its target, which is removed on drop.
pub(crate) struct Staging {
    scratch: TempDir,
    target: PathBuf,
}

impl Staging {
    pub fn beside(target: &Path) -> Result<Self> {
        let parent = create_parent(target)?;
        let scratch = tempfile::Builder::new().prefix(".staging").tempdir_in(parent).at(parent)?;
        Ok(Self { scratch, target: target.to_owned() })
    }

    /// Where to build what [`Self::commit`] moves to the target. It does not exist yet.
    pub fn content(&self) -> PathBuf {
        self.scratch("content")
    }

    pub fn scratch(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// What was at the target goes away with the scratch folder. A link is replaced, never followed.
    pub fn commit(self) -> Result<()> {
        match fs::rename(&self.target, self.scratch("replaced")) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => fs::rename(self.content(), &self.target),
        }
        .at(&self.target)
    }
}

pub(crate) fn create_parent(path: &Path) -> Result<&Path> {
    let parent = path.parent().unwrap_or(path);
    fs::create_dir_all(parent).at(parent)?;
    Ok(parent)
}

/// Makes `target` a link to the folder `source`.
pub(crate) fn link(source: &Path, target: &Path) -> Result<()> {
    let source = std::path::absolute(source).at(source)?;
    // The mirror may be the very folder that is being filled.
    if source.canonicalize().at(&source)? == target.canonicalize().unwrap_or_default() {
        return Ok(());
    }
    let staging = Staging::beside(target)?;
    symlink(source, staging.content()).at(target)?;
    staging.commit()
}

/// Copies a package, with its links as links and without git's own data.
pub(crate) fn copy_folder(source: &Path, target: &Path) -> Result<()> {
    let staging = Staging::beside(target)?;
    copy_entries(source, &staging.content(), |path| !path.ends_with(".git"))?;
    staging.commit()
}

/// Like a copy, but its files take no further room where the filesystem allows.
pub(crate) fn hard_link_folder(source: &Path, target: &Path) -> Result<()> {
    let staging = Staging::beside(target)?;
    let link = |from: &Path, to: &Path| fs::hard_link(from, to).or_else(|_| fs::copy(from, to).map(drop));
    reproduce(source, &staging.content(), |_| true, link)?;
    staging.commit()
}

/// Copies what `is_wanted` of a folder's content into another.
pub(crate) fn copy_entries(source: &Path, target: &Path, is_wanted: impl Fn(&Path) -> bool) -> Result<()> {
    reproduce(source, target, is_wanted, |from, to| fs::copy(from, to).map(drop))
}

fn reproduce(
    source: &Path,
    target: &Path,
    is_wanted: impl Fn(&Path) -> bool,
    put_file: impl Fn(&Path, &Path) -> std::io::Result<()>,
) -> Result<()> {
    for entry in
        WalkDir::new(source).into_iter().filter_entry(|entry| entry.depth() == 0 || is_wanted(entry.path()))
    {
        let entry = entry.at(source)?;
        let copy = target.join(entry.path().strip_prefix(source).unwrap_or(entry.path()));
        if entry.depth() == 0 || entry.file_type().is_dir() {
            fs::create_dir_all(&copy)
        } else if entry.file_type().is_symlink() {
            fs::read_link(entry.path()).and_then(|to| symlink(to, &copy))
        } else {
            put_file(entry.path(), &copy)
        }
        .at(&copy)?;
    }
    Ok(())
}

pub(crate) fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    nigari_atomic::write_plain(path, bytes).at(path)
}
