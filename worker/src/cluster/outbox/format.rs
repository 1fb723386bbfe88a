//! The stored form of an outbox: a header, and one entry in each frame of a log.

use std::path::PathBuf;

use nigari_graph::stored::{self, Bytes};
use nigari_graph::{Attempt, Fence, WorkerId};
use nigari_proto::cluster::{self, Completion};

use super::{OutboxError, storage};

pub const HEADER: &[u8] = b"nigari outbox\n";
/// Begins each frame, where the checksum keeps damage from passing for another version. Version 1 was a database.
pub const VERSION: u8 = 2;

pub enum Entry {
    /// The latest processes that had this outbox, the last first.
    Processes(Vec<WorkerId>),
    Fence(Fence),
    Accepted(Attempt),
    /// With its [completion](encode_completion), which may be encrypted.
    Finished(Attempt, Vec<u8>),
    Released(Vec<Attempt>),
}

nigari_graph::stored! {
    enum StoredEntry for Entry {
        Processes(workers: Vec<stored::WorkerId>),
        Fence(fence: stored::Fence),
        Accepted(attempt: stored::Attempt),
        Finished(attempt: stored::Attempt, completion: Bytes),
        Released(attempts: Vec<stored::Attempt>),
    }
    struct StoredCompletion for Completion {
        attempt: stored::Attempt,
        response: stored::Response,
        files: Vec<FileChange>,
    }
    struct FileChange for cluster::FileChange { path: PathBuf, content: FileContent }
    enum FileContent for cluster::FileContent {
        File { bytes: Bytes<bytes::Bytes>, mode: u32 },
        Folder { mode: u32 },
        Link(target: PathBuf),
        Removed,
        Outside,
    }
}

impl Entry {
    pub fn encode(&self) -> Result<Vec<u8>, OutboxError> {
        let mut frame = vec![VERSION];
        stored::write::<StoredEntry>(self, &mut frame).map(|()| frame).map_err(storage)
    }

    pub fn decode(frame: &[u8]) -> Result<Self, OutboxError> {
        match frame {
            [VERSION, entry @ ..] => {
                stored::read::<StoredEntry>(entry).map_err(|cause| OutboxError::Damaged(cause.to_string()))
            }
            [newer, ..] if *newer > VERSION => Err(OutboxError::Format((*newer).into())),
            _ => Err(OutboxError::Damaged("a frame holds no entry".into())),
        }
    }
}

pub fn encode_completion(completion: &Completion) -> Result<Vec<u8>, OutboxError> {
    let mut bytes = Vec::new();
    stored::write::<StoredCompletion>(completion, &mut bytes).map(|()| bytes).map_err(storage)
}

pub fn decode_completion(bytes: &[u8]) -> Option<Completion> {
    stored::read::<StoredCompletion>(bytes).ok()
}
