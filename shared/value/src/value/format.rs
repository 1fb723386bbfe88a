//! Values on one line for messages and logs, with their marked parts hidden.

use std::fmt;

use crate::text::{is_identifier, quote};
use crate::{Kind, Value};

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = |position| if position == 0 { "" } else { ", " };
        match self.kind() {
            _ if self.marks().is_sensitive() => f.write_str("(sensitive value)"),
            _ if self.marks().is_ephemeral() => f.write_str("(ephemeral value)"),
            Kind::Null(_) => f.write_str("null"),
            Kind::Unknown(_) => f.write_str("(known after apply)"),
            Kind::Bool(value) => write!(f, "{value}"),
            Kind::Number(number) => write!(f, "{number}"),
            Kind::String(text) => f.write_str(&quote(text)),
            Kind::List(items) | Kind::Set(items) | Kind::Tuple(items) => {
                f.write_str("[")?;
                items
                    .iter()
                    .enumerate()
                    .try_for_each(|(position, item)| write!(f, "{}{item}", separator(position)))?;
                f.write_str("]")
            }
            Kind::Map(entries) | Kind::Object(entries) => {
                f.write_str("{")?;
                for (position, (key, value)) in entries.iter().enumerate() {
                    let key = if is_identifier(key) { key.to_string() } else { quote(key) };
                    write!(f, "{}{key} = {value}", separator(position))?;
                }
                f.write_str("}")
            }
        }
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.marks().is_empty() { write!(f, "{self} as {}", self.ty()) } else { write!(f, "{self}") }
    }
}
