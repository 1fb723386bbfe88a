//! What a worker must not forget: its earlier processes, the highest fence, the changes that it accepted, and their results.

use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::{Arc, mpsc};

use nigari_encryption::{Cipher, Label, is_encrypted};
use nigari_graph::{Attempt, Fence, Outcome, Response, WorkerId};
use nigari_proto::cluster::Completion;
use nigari_value::Diagnostic;
use redb::{Database, ReadableTable, TableDefinition};
use tokio::sync::oneshot;

const FORMAT: u64 = 1;
/// The facts that hold the ids of the latest processes, the last first.
const PROCESSES: [&str; 4] = ["worker", "worker-1", "worker-2", "worker-3"];
const FACTS: TableDefinition<&str, u64> = TableDefinition::new("facts");
/// From an attempt to its completion, which is empty while the attempt runs.
const ATTEMPTS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("attempts");

#[derive(Clone, Debug, thiserror::Error)]
pub enum OutboxError {
    #[error("another worker is using it; give each worker its own -data-dir")]
    InUse,
    #[error(
        "it has format {0}, and this nigari reads format {FORMAT}; drain it with the version that wrote it"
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
    pub predecessors: Vec<WorkerId>,
    pub fence: Fence,
    /// An attempt that was accepted and has no result that can be read is here as lost.
    pub unreleased: Vec<Completion>,
}

enum Write {
    Fence(Fence),
    Accept(Attempt),
    Finish(Attempt, Vec<u8>),
    Release(Vec<Attempt>),
}

type Written = Result<(), OutboxError>;

/// Writes are made in order by one thread, which commits all that are waiting with one sync.
#[derive(Clone)]
pub(crate) struct Outbox {
    writes: mpsc::Sender<(Write, oneshot::Sender<Written>)>,
    cipher: Cipher,
}

impl Outbox {
    pub fn open(path: &Path, secret: &str) -> Result<(Self, Kept), OutboxError> {
        let cipher = Cipher::of_secret(secret);
        let (database, kept) = match open_and_load(path, &cipher) {
            // Its creates end in doubt, as those of a lost disk do.
            Err(error @ OutboxError::Damaged(_)) => {
                let aside = path.with_extension("damaged");
                tracing::error!(%error, aside = %aside.display(), "starting with an empty outbox");
                std::fs::rename(path, aside).map_err(storage)?;
                open_and_load(path, &cipher)?
            }
            opened => opened?,
        };
        let mut database = Some(database);
        let (sender, writes) = mpsc::channel::<(Write, oneshot::Sender<Written>)>();
        let path = path.to_owned();
        std::thread::spawn(move || {
            while let Ok(first) = writes.recv() {
                let (batch, replies): (Vec<_>, Vec<_>) = [first].into_iter().chain(writes.try_iter()).unzip();
                // After an I/O error, such as a full disk's, the database takes no write until it is reopened.
                let opened = database.take().map_or_else(|| open_database(&path), Ok);
                let result =
                    opened.and_then(|opened| commit(&opened, batch).map(|()| database = Some(opened)));
                replies.into_iter().for_each(|reply| drop(reply.send(result.clone())));
            }
        });
        Ok((Self { writes: sender, cipher }, kept))
    }

    /// Queues the write at once; the future only waits for it to be durable.
    fn write(&self, write: Write) -> impl Future<Output = Written> + use<> {
        let (reply, written) = oneshot::channel();
        self.writes.send((write, reply)).ok();
        async { written.await.map_err(storage)? }
    }

    pub fn raise_fence(&self, fence: Fence) -> impl Future<Output = Written> + use<> {
        self.write(Write::Fence(fence))
    }

    pub async fn accept(&self, attempt: Attempt) -> Written {
        self.write(Write::Accept(attempt)).await
    }

    pub async fn finish(&self, completion: &Completion, encrypt: bool) -> Written {
        let mut bytes = rmp_serde::to_vec(completion).map_err(storage)?;
        if encrypt {
            bytes = self.cipher.encrypt(bytes, Label::default()).map_err(storage)?;
        }
        self.write(Write::Finish(completion.attempt, bytes)).await
    }

    /// If this is lost, the results are only delivered and released once more.
    pub fn release(&self, attempts: Vec<Attempt>) {
        drop(self.write(Write::Release(attempts)));
    }

    /// Waits for every earlier write.
    pub async fn flush(&self) -> Written {
        self.write(Write::Release(Vec::new())).await
    }
}

fn open_and_load(path: &Path, cipher: &Cipher) -> Result<(Database, Kept), OutboxError> {
    // The database asserts some of what it reads.
    let opened = std::panic::catch_unwind(AssertUnwindSafe(|| {
        let database = open_database(path)?;
        load(&database, cipher).map(|kept| (database, kept))
    }));
    opened.unwrap_or_else(|_| Err(OutboxError::Damaged("its pages do not fit together".into())))
}

fn open_database(path: &Path) -> Result<Database, OutboxError> {
    // Results hold sensitive values.
    std::fs::File::options().create(true).append(true).mode(0o600).open(path).map_err(storage)?;
    Database::builder().set_cache_size(8 << 20).create(path).map_err(|error| match error {
        redb::DatabaseError::DatabaseAlreadyOpen => OutboxError::InUse,
        redb::DatabaseError::Storage(redb::StorageError::Corrupted(why)) => OutboxError::Damaged(why),
        redb::DatabaseError::Storage(redb::StorageError::Io(cause))
            if matches!(cause.kind(), ErrorKind::InvalidData | ErrorKind::UnexpectedEof) =>
        {
            OutboxError::Damaged(cause.to_string())
        }
        other => storage(other),
    })
}

fn load(database: &Database, cipher: &Cipher) -> Result<Kept, OutboxError> {
    let transaction = database.begin_write().map_err(storage)?;
    let mut facts = transaction.open_table(FACTS).map_err(storage)?;
    let mut fact = |name, first: u64| {
        let value = facts.get(name).map_err(storage)?.map_or(first, |stored| stored.value());
        facts.insert(name, value).map(|_| value).map_err(storage)
    };
    let format = fact("format", FORMAT)?;
    if format != FORMAT {
        return Err(OutboxError::Format(format));
    }
    let (worker, fence) = (WorkerId::random(), Fence(fact("fence", 0)?));
    let mut predecessors = Vec::new();
    for name in PROCESSES {
        let later: WorkerId = predecessors.last().copied().unwrap_or(worker);
        let Some(earlier) = facts.insert(name, later.0).map_err(storage)? else { break };
        predecessors.push(WorkerId(earlier.value()));
    }
    drop(facts);
    let mut unreleased = Vec::new();
    for entry in transaction.open_table(ATTEMPTS).map_err(storage)?.iter().map_err(storage)? {
        let (attempt, completion) = entry.map_err(storage)?;
        let completion = match completion.value() {
            bytes if is_encrypted(bytes) => {
                rmp_serde::from_slice(&cipher.decrypt(bytes).map_err(|_| OutboxError::Secret)?.plain)
            }
            bytes => rmp_serde::from_slice(bytes),
        };
        unreleased
            .extend(completion.or_else(|_| rmp_serde::from_slice(attempt.value()).map(interrupted)).ok());
    }
    transaction.commit().map_err(storage)?;
    Ok(Kept { worker, predecessors, fence, unreleased })
}

fn interrupted(attempt: Attempt) -> Completion {
    let error = Diagnostic::error(
        "The worker was restarted",
        "Its process ended during this operation, so the outcome is unknown.",
    );
    Completion {
        attempt,
        response: Response { outcome: Outcome::Lost, ..Response::failure(error) },
        files: Vec::new(),
    }
}

fn commit(database: &Database, batch: Vec<Write>) -> Written {
    let key = |attempt: &Attempt| rmp_serde::to_vec(attempt).map_err(storage);
    let transaction = database.begin_write().map_err(storage)?;
    let mut attempts = transaction.open_table(ATTEMPTS).map_err(storage)?;
    for write in batch {
        match write {
            Write::Fence(fence) => drop(
                transaction.open_table(FACTS).map_err(storage)?.insert("fence", fence.0).map_err(storage)?,
            ),
            Write::Accept(attempt) => drop(attempts.insert(&key(&attempt)?[..], &[][..]).map_err(storage)?),
            Write::Finish(attempt, bytes) => {
                drop(attempts.insert(&key(&attempt)?[..], &bytes[..]).map_err(storage)?)
            }
            Write::Release(released) => {
                for attempt in released {
                    attempts.remove(&key(&attempt)?[..]).map_err(storage)?;
                }
            }
        }
    }
    drop(attempts);
    transaction.commit().map_err(storage)
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;
    use nigari_graph::{RunId, Task};

    use super::*;

    fn attempt(serial: u64) -> Attempt {
        Attempt { run: RunId(1), fence: Fence(7), serial, task: Task::Call(serial) }
    }

    /// The writing thread lets go of the file a moment after its last handle is dropped.
    fn reopen(path: &Path, secret: &str) -> Result<Kept, OutboxError> {
        loop {
            match Outbox::open(path, secret) {
                Err(OutboxError::InUse) => std::thread::yield_now(),
                other => return other.map(|(_, kept)| kept),
            }
        }
    }

    #[test]
    fn a_restart_is_a_new_worker_that_finds_the_fence_and_what_was_not_released() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("outbox");
        let (outbox, first) = Outbox::open(&path, "secret").unwrap();
        assert!(matches!(Outbox::open(&path, "secret"), Err(OutboxError::InUse)));
        block_on(async {
            outbox.raise_fence(Fence(7)).await.unwrap();
            for serial in 1..=3 {
                outbox.accept(attempt(serial)).await.unwrap();
            }
            for serial in 1..=2 {
                let done = Completion {
                    attempt: attempt(serial),
                    response: Response::new(Outcome::Done),
                    files: Vec::new(),
                };
                outbox.finish(&done, true).await.unwrap();
            }
            outbox.release(vec![attempt(1)]);
            outbox.flush().await.unwrap();
        });
        drop(outbox);

        assert!(matches!(reopen(&path, "another"), Err(OutboxError::Secret)));
        let kept = reopen(&path, "secret").unwrap();
        assert_ne!(kept.worker, first.worker);
        assert_eq!((&kept.predecessors[..], kept.fence), (&[first.worker][..], Fence(7)));
        let outcomes: Vec<_> =
            kept.unreleased.iter().map(|each| (each.attempt.serial, &each.response.outcome)).collect();
        assert!(matches!(outcomes[..], [(2, Outcome::Done), (3, Outcome::Lost)]));
    }
}
