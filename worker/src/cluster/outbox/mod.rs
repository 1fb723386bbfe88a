//! What a worker must not forget: its earlier processes, the highest fence, the changes that it accepted, and their results.

mod contents;
mod database;
mod format;
mod recovery;
#[cfg(test)]
mod tests;
mod writer;

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::sync::{Arc, mpsc};

use nigari_encryption::{Cipher, Label};
use nigari_graph::{Attempt, Fence, WorkerId};
use nigari_proto::cluster::Completion;
use tokio::sync::oneshot;

use self::format::{Entry, VERSION, encode_completion};
use self::writer::{Write, Writer};
use crate::machine::Inheritance;

#[derive(Clone, Debug, thiserror::Error)]
pub enum OutboxError {
    #[error("another worker is using it; give each worker its own -data-dir")]
    InUse,
    #[error(
        "it has format {0}, and this nigari reads up to {VERSION}; drain it with the version that wrote it"
    )]
    Format(u64),
    #[error(
        "it has results that were encrypted with another secret; put the earlier one in NIGARI_OUTBOX_KEY"
    )]
    Secret,
    #[error("it is damaged: {0}")]
    Damaged(String),
    #[error("{0}")]
    Storage(Arc<dyn std::error::Error + Send + Sync>),
}

fn storage(error: impl std::error::Error + Send + Sync + 'static) -> OutboxError {
    OutboxError::Storage(Arc::new(error))
}

/// What an earlier process on the same data directory left.
pub(crate) struct Kept {
    /// New for each process.
    pub worker: WorkerId,
    pub inheritance: Inheritance,
}

type Written = Result<(), OutboxError>;

/// Writes are made in order by one thread, which commits all that are waiting with one sync.
#[derive(Clone)]
pub(crate) struct Outbox {
    writes: mpsc::Sender<Write>,
    cipher: Cipher,
}

impl Outbox {
    pub fn open(path: &Path, secret: &str) -> Result<(Self, Kept), OutboxError> {
        let (lock, cipher) = (lock(path)?, Cipher::of_secret(secret));
        nigari_atomic::remove_abandoned(path).map_err(storage)?;
        let (mut contents, database) = (recovery::read_log(path)?, path.with_extension("redb"));
        let has_database = recovery::add_database(&database, &mut contents)?;
        let inheritance = Inheritance {
            predecessors: contents.processes.clone(),
            fence: contents.fence,
            unreleased: recovery::completions(&contents, &cipher)?,
        };
        let kept = Kept { worker: WorkerId::random(), inheritance };
        contents.add(Entry::Processes(vec![kept.worker]));
        let mut writer = Writer::new(path.to_owned(), contents);
        if has_database {
            writer.compact()?;
            fs::remove_file(&database).and_then(|()| nigari_atomic::sync_parent(path)).map_err(storage)?;
        } else if let Err(error) = writer.compact() {
            // On a full disk it can still deliver its results.
            tracing::error!(%error, "cannot write the outbox, and accepts no change until it can");
        }
        let (sender, writes) = mpsc::channel();
        let serve = move || {
            writer.serve(&writes);
            drop(lock);
        };
        std::thread::Builder::new().name("outbox".into()).spawn(serve).map_err(storage)?;
        Ok((Self { writes: sender, cipher }, kept))
    }

    /// Queues the write at once; the future only waits for it to be durable.
    fn write(&self, entry: Option<Entry>) -> impl Future<Output = Written> + use<> {
        let (reply, written) = oneshot::channel();
        self.writes.send((entry, reply)).ok();
        async { written.await.map_err(storage)? }
    }

    pub fn raise_fence(&self, fence: Fence) -> impl Future<Output = Written> + use<> {
        self.write(Some(Entry::Fence(fence)))
    }

    pub async fn accept(&self, attempt: Attempt) -> Written {
        self.write(Some(Entry::Accepted(attempt))).await
    }

    pub fn finish(&self, completion: &Completion, encrypt: bool) -> impl Future<Output = Written> + use<> {
        let seal = |bytes| {
            if encrypt { self.cipher.encrypt(bytes, Label::default()).map_err(storage) } else { Ok(bytes) }
        };
        let bytes = encode_completion(completion).and_then(seal);
        let written = bytes.map(|bytes| self.write(Some(Entry::Finished(completion.attempt, bytes))));
        async { written?.await }
    }

    /// If this is lost, the results are only delivered and released once more.
    pub fn release(&self, attempts: Vec<Attempt>) {
        drop(self.write(Some(Entry::Released(attempts))));
    }

    /// Waits for every earlier write, and for the released results to leave the disk.
    pub async fn flush(&self) -> Written {
        self.write(None).await
    }
}

/// Of a file beside the log, since compaction replaces that.
fn lock(path: &Path) -> Result<File, OutboxError> {
    let file =
        File::options().create(true).append(true).open(path.with_extension("lock")).map_err(storage)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(OutboxError::InUse),
        Err(TryLockError::Error(cause)) => Err(storage(cause)),
    }
}
