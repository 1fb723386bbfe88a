//! What the scheduler decides when nothing fails. Faults are the business of `tests/simulation`.

mod bench;
mod decisions;
pub mod samples;
