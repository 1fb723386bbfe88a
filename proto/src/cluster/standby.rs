//! What a coordinator that does not lead answers to every call.

use tonic::Status;
use tonic::metadata::MetadataValue;

/// Tells the answer from a proxy's or a broken connection's, which have the same code.
const HEADER: &str = "nigari-standby";

pub fn answer() -> Status {
    because("it is a standby")
}

pub fn answer_without_redis() -> Status {
    because("it waits for Redis")
}

fn because(why: &str) -> Status {
    let mut status = Status::unavailable(why);
    status.metadata_mut().insert(HEADER, MetadataValue::from_static("true"));
    status
}

pub(super) fn is_answer(status: &Status) -> bool {
    status.metadata().contains_key(HEADER)
}
