//! Values as the MessagePack that providers speak. Both sides know the type; a value whose type is given as `any`
//! is a pair of its type's JSON and itself, and an unknown is an extension.

mod read;
mod write;

pub use read::decode;
pub use write::encode;

const PLAIN_UNKNOWN: i8 = 0;
/// Its payload is a map from the keys below.
const REFINED_UNKNOWN: i8 = 12;

const IS_NULL: u8 = 1;
const PREFIX: u8 = 2;
const LOWER_BOUND: u8 = 3;
const UPPER_BOUND: u8 = 4;
const MIN_LENGTH: u8 = 5;
const MAX_LENGTH: u8 = 6;
