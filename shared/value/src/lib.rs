//! The vocabulary of every other crate: addresses, types, values, provider schemas, their codecs, and
//! diagnostics.

pub mod addr;
mod codec;
mod convert;
mod diagnostic;
pub mod json;
mod marks;
pub mod mock;
pub mod msgpack;
mod number;
mod path;
mod refinements;
pub mod schema;
mod source;
mod text;
mod types;
mod unify;
mod value;
pub mod watchdog;

#[cfg(test)]
mod tests;

pub use arcstr::ArcStr;
pub use convert::{can_convert, convert};
pub use diagnostic::{Checkable, Diagnostic, Diagnostics, Mention, Severity, did_you_mean, nearest_name};
pub use marks::Marks;
pub use number::{Notation, Number, NumberError};
pub use path::{Path, PathError, PathStep};
pub use refinements::{Bound, Refinements};
pub use source::{Position, Sources, Span};
pub use text::{graphemes, is_identifier, is_printable, normalize, quote};
pub use types::{ObjectType, TupleType, Type};
pub use unify::unify;
pub use value::{Derivation, Entries, Items, Kind, Unknown, Value};

/// How deeply a value or a type may nest. The decoders refuse more, and so must whatever builds values from a
/// user's input (see [`Value::depth`]), because everything here recurses.
pub const MAX_DEPTH: usize = 128;
