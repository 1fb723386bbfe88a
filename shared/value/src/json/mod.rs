//! Values and types as the JSON of state files, plans and `jsonencode`: compact, with sorted keys, every digit of
//! a number, and Go's escapes. A value whose type is given as `any` is wrapped as `{"value":…,"type":…}`.

mod level;
mod notation;
mod read;
mod write;

pub use notation::decode_type;
pub use read::{decode, decode_implied};
pub use write::{encode, encode_plain, encode_type, write_string};
