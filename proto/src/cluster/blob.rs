//! Files that are named by their checksum and streamed: bundles and provider binaries.

use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fmt, fs};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use tempfile::NamedTempFile;
use tokio::io::{AsyncWriteExt, BufWriter};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_stream::{Stream, StreamExt};
use tonic::Status;

use super::Version;
use super::frame::BACKLOG;
use super::piece::PIECE;
use super::rpc::Frame;

/// The largest bundle or provider binary.
pub const MAX_BLOB: u64 = 2 << 30;
/// A frame that waits for so long shows a slow link.
const SLOW: Duration = Duration::from_millis(200);
/// A transfer that brings nothing for so long is given up.
const STALL: Duration = Duration::from_secs(15);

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

impl std::str::FromStr for Digest {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self)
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
///
/// Compressing takes longer than a fast link does, so it begins only once a frame has had to wait.
pub fn send(file: fs::File, version: Version) -> io::Result<ReceiverStream<Result<Frame, Status>>> {
    let (length, mut sent, mut is_slow) = (file.metadata()?.len(), 0, false);
    let (frames, stream) = mpsc::channel(BACKLOG);
    tokio::task::spawn_blocking(move || {
        loop {
            let mut piece = vec![0; (length - sent).min(PIECE as u64) as usize];
            let read =
                file.read_exact_at(&mut piece, sent).map_err(|error| Status::internal(error.to_string()));
            sent += piece.len() as u64;
            let last = sent == length || read.is_err();
            let frame = if is_slow { Frame::compressed } else { Frame::plain };
            let frame = read.map(|()| frame(Bytes::from(piece), length - sent));
            let offered = Instant::now();
            if frames.blocking_send(frame).is_err() || last {
                return;
            }
            is_slow |= version == Version::Current && offered.elapsed() > SLOW;
        }
    });
    Ok(ReceiverStream::new(stream))
}

/// Writes a stream of frames to a temporary file in `folder`, and checksums it on the way. If the disk does not take
/// it, the code is `ResourceExhausted`.
pub async fn receive(
    mut frames: impl Stream<Item = Result<Frame, Status>> + Unpin,
    folder: &Path,
) -> Result<(Digest, NamedTempFile), Status> {
    let cannot_write = |error: io::Error| {
        Status::resource_exhausted(format!("cannot write in {}: {error}", folder.display()))
    };
    let temporary = NamedTempFile::new_in(folder).map_err(cannot_write)?;
    let file = tokio::fs::File::from_std(temporary.reopen().map_err(cannot_write)?);
    let (mut file, mut hash, mut received) = (BufWriter::with_capacity(1 << 20, file), Sha256::new(), 0u64);
    while let Ok(Some(frame)) = tokio::time::timeout(STALL, frames.next()).await {
        let frame = frame?;
        let piece = frame.content()?;
        received += piece.len() as u64;
        if received.saturating_add(frame.remaining) > MAX_BLOB {
            return Err(Status::invalid_argument(format!("a file is over the limit of {MAX_BLOB} bytes")));
        }
        hash.update(&piece);
        file.write_all(&piece).await.map_err(cannot_write)?;
        if frame.remaining == 0 {
            file.flush().await.map_err(cannot_write)?;
            return Ok((Digest(hash.finalize().into()), temporary));
        }
    }
    Err(Status::unavailable("the transfer was cut short"))
}
