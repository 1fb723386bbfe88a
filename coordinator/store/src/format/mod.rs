//! The stored form of a journal's records, wherever the journal is kept.
//!
//! Each record tells by itself whether its fields are named or, as the first release wrote them, by position. So a
//! journal may be begun in one way and continued in the other.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use nigari_graph::stored::{self, Attempt, Bytes, Doubt, Edit, OpId, Reading, Response, RunId, WorkerId};
use nigari_scheduler::Record;

use crate::StoreError;

/// Stands in a file's header, and in each entry in Redis. A journal in any other is refused.
pub const VERSION: u32 = 1;

nigari_graph::stored! {
    enum StoredRecord for Record {
        Begun { run: RunId, lineage: String, serial: u64 },
        Started { attempt: Attempt, worker: WorkerId, doubt: Option<Box<Doubt>> },
        Completed { attempt: Attempt, response: Arc<Response> },
        Lost { attempt: Attempt },
        Withdrawn { attempt: Attempt },
        Interrupted { attempt: Attempt },
        Edited { by: Option<(u16, OpId)>, edits: Vec<Edit> },
        Impure(results: Bytes),
        Saving { serial: u64, has_gap: bool },
    }
}

/// One batch.
pub fn encode(records: &[Record]) -> Result<Vec<u8>, StoreError> {
    let mut batch = Vec::new();
    let written = records.iter().try_for_each(|record| stored::write::<StoredRecord>(record, &mut batch));
    written.map(|()| batch).map_err(StoreError::encoding)
}

/// Appends all the records of a batch.
pub fn decode(mut batch: &[u8], records: &mut Vec<Record>) -> Result<(), StoreError> {
    while !batch.is_empty() {
        let Reading::<StoredRecord>(record) =
            rmp_serde::from_read(&mut batch).map_err(StoreError::encoding)?;
        records.push(record);
    }
    Ok(())
}
