//! Reads version 1 of the outbox, which was a redb database.

use std::io::ErrorKind;
use std::path::Path;

use nigari_graph::{Fence, WorkerId, stored};
use redb::{Database, ReadableTable, TableDefinition};

use super::format::Entry;
use super::{OutboxError, storage};

const FACTS: TableDefinition<&str, u64> = TableDefinition::new("facts");
/// The facts that hold the ids of the latest processes, the last first.
const PROCESSES: [&str; 4] = ["worker", "worker-1", "worker-2", "worker-3"];
/// From an attempt to its completion, which is empty while the attempt runs.
const ATTEMPTS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("attempts");

pub fn entries(path: &Path) -> Result<Vec<Entry>, OutboxError> {
    // The database asserts some of what it reads.
    let read = std::panic::catch_unwind(|| read(path).map_err(explain));
    read.unwrap_or_else(|_| Err(OutboxError::Damaged("its pages do not fit together".into())))
}

fn read(path: &Path) -> Result<Vec<Entry>, redb::Error> {
    // A crash may have left it without its tables, which only a write transaction makes. It is never committed.
    let database = Database::create(path)?;
    let transaction = database.begin_write()?;
    let facts = transaction.open_table(FACTS)?;
    let fact = |name| facts.get(name).map(|found| found.map(|found| found.value()));
    let mut processes = Vec::new();
    for name in PROCESSES {
        processes.extend(fact(name)?.map(WorkerId));
    }
    let mut entries = vec![Entry::Processes(processes), Entry::Fence(Fence(fact("fence")?.unwrap_or(0)))];
    let attempts = transaction.open_table(ATTEMPTS)?;
    for row in attempts.iter()? {
        let (attempt, completion) = row?;
        let Ok(attempt) = stored::read::<stored::Attempt>(attempt.value()) else { continue };
        entries.push(match completion.value() {
            [] => Entry::Accepted(attempt),
            completion => Entry::Finished(attempt, completion.to_vec()),
        });
    }
    Ok(entries)
}

fn explain(error: redb::Error) -> OutboxError {
    match error {
        redb::Error::DatabaseAlreadyOpen => OutboxError::InUse,
        redb::Error::Corrupted(why) => OutboxError::Damaged(why),
        redb::Error::Io(cause)
            if matches!(cause.kind(), ErrorKind::InvalidData | ErrorKind::UnexpectedEof) =>
        {
            OutboxError::Damaged(cause.to_string())
        }
        other => storage(other),
    }
}
