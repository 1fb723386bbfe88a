//! Files that are named by their checksum and streamed: bundles and provider binaries.

use std::io::{self, Read};
use std::path::Path;
use std::{fmt, fs};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use tempfile::NamedTempFile;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_stream::{Stream, StreamExt};
use tonic::Status;

use super::frame::{BACKLOG, PIECE};
use super::rpc::Frame;

/// The largest bundle or provider binary.
pub const MAX_BLOB: u64 = 2 << 30;

/// The SHA-256 of a blob.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(#[serde(with = "serde_bytes")] pub [u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// Blocks.
    pub fn of_file(path: &Path) -> io::Result<Self> {
        let (mut file, mut hasher, mut piece) = (fs::File::open(path)?, Sha256::new(), vec![0; 1 << 16]);
        loop {
            match file.read(&mut piece)? {
                0 => return Ok(Self(hasher.finalize().into())),
                length => hasher.update(&piece[..length]),
            }
        }
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Streams a file as frames, reading no faster than they are taken.
pub fn send(path: &Path) -> io::Result<ReceiverStream<Result<Frame, Status>>> {
    let mut file = fs::File::open(path)?;
    let mut remaining = file.metadata()?.len();
    let (frames, stream) = mpsc::channel(BACKLOG);
    tokio::task::spawn_blocking(move || {
        loop {
            let mut piece = vec![0; remaining.min(PIECE as u64) as usize];
            remaining -= piece.len() as u64;
            let read = file.read_exact(&mut piece).map_err(|error| Status::internal(error.to_string()));
            let last = remaining == 0 || read.is_err();
            let frame = read.map(|()| Frame { piece: Bytes::from(piece), remaining });
            if frames.blocking_send(frame).is_err() || last {
                return;
            }
        }
    });
    Ok(ReceiverStream::new(stream))
}

/// Writes a stream of frames to a temporary file in `folder`, and checksums it on the way.
pub async fn receive(
    mut frames: impl Stream<Item = Result<Frame, Status>> + Unpin,
    folder: &Path,
) -> Result<(Digest, NamedTempFile), Status> {
    let cannot_write =
        |error: io::Error| Status::internal(format!("cannot write in {}: {error}", folder.display()));
    let temporary = NamedTempFile::new_in(folder).map_err(cannot_write)?;
    let mut file = tokio::fs::File::from_std(temporary.reopen().map_err(cannot_write)?);
    let (mut hash, mut received) = (Sha256::new(), 0u64);
    while let Some(frame) = frames.next().await {
        let frame = frame?;
        received += frame.piece.len() as u64;
        if received.saturating_add(frame.remaining) > MAX_BLOB {
            return Err(Status::invalid_argument(format!("a file is over the limit of {MAX_BLOB} bytes")));
        }
        hash.update(&frame.piece);
        file.write_all(&frame.piece).await.map_err(cannot_write)?;
        if frame.remaining == 0 {
            file.flush().await.map_err(cannot_write)?;
            return Ok((Digest(hash.finalize().into()), temporary));
        }
    }
    Err(Status::unavailable("the transfer was cut short"))
}
