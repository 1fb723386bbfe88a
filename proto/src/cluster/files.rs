//! How messages name a run's files, and tell of changes to them.

use std::path::PathBuf;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Digest;

/// Names a run's files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bundle {
    pub digest: Digest,
    /// The working directory, relative to the top of the bundle.
    pub root: PathBuf,
    #[serde(default)]
    pub outline: Outline,
}

/// Where a bundle's files are on the client. All paths are absolute.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outline {
    /// Each outermost file or folder that it holds, after a path by which the run may know it. The two differ where
    /// the command was started behind a link.
    pub paths: Vec<(PathBuf, PathBuf)>,
    /// Whether the run may give such a path to a provider or provisioner.
    pub is_named: bool,
}

/// What became of one path, relative to the top of the bundle.
#[derive(Clone, Serialize, Deserialize)]
pub struct FileChange {
    pub path: PathBuf,
    pub content: FileContent,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum FileContent {
    File {
        bytes: Bytes,
        mode: u32,
    },
    Folder {
        mode: u32,
    },
    Link(PathBuf),
    Removed,
    /// It was written on a worker's own disk, at the absolute path that this one would stand for.
    Outside,
}
