//! The files that functions may read: the disk, or a bundle that stands in for a client's disk.

use std::path::{Path, PathBuf};
use std::{fs, io};

use nigari_value::{Diagnostic, watchdog};
use walkdir::WalkDir;

/// Paths come without `~`, `.` or inner `..`, and are absolute or relative to [`Files::cwd`]. Links are followed.
pub trait Files: Send + Sync {
    fn read(&self, path: &Path) -> Result<Vec<u8>, FileError>;

    fn kind(&self, path: &Path) -> Result<FileKind, FileError>;

    /// The regular files at most `depth` levels below the folder, relative to it, in any order.
    fn list(&self, folder: &Path, depth: usize) -> Result<Vec<PathBuf>, FileError>;

    /// The absolute path of the root module's folder, as the user sees it.
    fn cwd(&self) -> &Path;

    fn home(&self) -> Option<&Path>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Regular,
    Folder,
    /// A device, pipe or socket.
    Special,
}

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("there is no such file")]
    NotFound,
    /// Whether the file exists cannot be told, so `try` and `can` do not catch this.
    #[error("it is not among the files that were sent to the cluster; add it with -include=PATH")]
    OutsideBundle,
    #[error("it is larger than the memory that the run has left")]
    OverBudget(Box<Diagnostic>),
    #[error(transparent)]
    Io(io::Error),
}

impl From<io::Error> for FileError {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::NotFound { Self::NotFound } else { Self::Io(error) }
    }
}

/// This machine's files.
#[derive(Clone, Debug)]
pub struct Disk {
    cwd: PathBuf,
    home: Option<PathBuf>,
}

impl Disk {
    /// `cwd` is absolute.
    pub fn new(cwd: impl Into<PathBuf>) -> Self {
        Self { cwd: cwd.into(), home: std::env::home_dir() }
    }
}

impl Files for Disk {
    fn read(&self, path: &Path) -> Result<Vec<u8>, FileError> {
        let path = self.cwd.join(path);
        let size =
            || fs::metadata(&path).map_or(0, |metadata| metadata.len().try_into().unwrap_or(usize::MAX));
        watchdog::afford(size).map_err(|error| FileError::OverBudget(error.into()))?;
        Ok(fs::read(path)?)
    }

    fn kind(&self, path: &Path) -> Result<FileKind, FileError> {
        Ok(match fs::metadata(self.cwd.join(path))? {
            metadata if metadata.is_file() => FileKind::Regular,
            metadata if metadata.is_dir() => FileKind::Folder,
            _ => FileKind::Special,
        })
    }

    fn list(&self, folder: &Path, depth: usize) -> Result<Vec<PathBuf>, FileError> {
        let folder = self.cwd.join(folder);
        // As in OpenTofu, what cannot be read matches nothing.
        let entries =
            WalkDir::new(&folder).follow_links(true).min_depth(1).max_depth(depth).into_iter().flatten();
        let files = entries.filter(|entry| entry.file_type().is_file());
        Ok(files.filter_map(|entry| Some(entry.path().strip_prefix(&folder).ok()?.to_owned())).collect())
    }

    fn cwd(&self) -> &Path {
        &self.cwd
    }

    fn home(&self) -> Option<&Path> {
        self.home.as_deref()
    }
}
