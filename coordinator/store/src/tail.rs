//! Appends to a journal in a store that may lose its last writes in a failover, and writes those again.

use std::collections::VecDeque;

use nigari_scheduler::Record;

use crate::{Sink, StoreError, format};

/// How much of a journal's end its writer keeps.
const TAIL_BYTES: usize = 32 << 20;

/// The latest entries, one for each commit.
#[derive(Default)]
pub(crate) struct Tail {
    entries: VecDeque<Vec<u8>>,
    bytes: usize,
    /// The number of the last; the journal's first has 1.
    last: u64,
}

impl Tail {
    pub fn push(&mut self, entry: Vec<u8>) {
        while self.bytes > TAIL_BYTES
            && let Some(oldest) = self.entries.pop_front()
        {
            self.bytes -= oldest.len();
        }
        self.bytes += entry.len();
        self.last += 1;
        self.entries.push_back(entry);
    }

    fn get(&self, number: u64) -> Option<&[u8]> {
        let from_end = usize::try_from(self.last.checked_sub(number)?).ok()?;
        self.entries.iter().nth_back(from_end).map(Vec::as_slice)
    }

    /// `append` adds a numbered entry only if it is the next, and answers with the journal's length.
    pub fn into_sink(
        self,
        append: impl Fn(u64, &[u8]) -> Result<u64, StoreError> + Send + 'static,
    ) -> Box<dyn Sink> {
        Box::new(TailSink { tail: self, append })
    }
}

struct TailSink<F> {
    tail: Tail,
    append: F,
}

impl<F: Fn(u64, &[u8]) -> Result<u64, StoreError> + Send> Sink for TailSink<F> {
    fn commit(&mut self, records: &[Record]) -> Result<(), StoreError> {
        if !records.is_empty() {
            self.tail.push(format::encode(records)?);
        }
        let mut next = self.tail.last;
        while (1..=self.tail.last).contains(&next) {
            let entry =
                self.tail.get(next).ok_or(StoreError::Lost("more of a journal than can be written again"))?;
            match (self.append)(next, entry)? {
                // Somebody else has appended.
                length if length > self.tail.last => return Err(StoreError::Fenced),
                length => next = length + 1,
            }
        }
        Ok(())
    }
}
