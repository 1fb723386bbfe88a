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
}

/// What became of one path, relative to the top of the bundle.
#[derive(Clone, Serialize, Deserialize)]
pub struct FileChange {
    pub path: PathBuf,
    pub content: FileContent,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum FileContent {
    File { bytes: Bytes, mode: u32 },
    Folder { mode: u32 },
    Link(PathBuf),
    Removed,
}
