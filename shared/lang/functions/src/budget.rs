//! How much memory a call may take, so that a run with a budget is refused before it has taken it.

use nigari_lang::Error;
use nigari_value::{Kind, Value, watchdog};

use crate::call::Outcome;

/// One element of a collection that is being built, with the room that growing takes.
pub const ELEMENT: usize = 3 * size_of::<Value>();
/// An element that is a small container or string of its own.
pub const PART: usize = ELEMENT + 96;

/// Its error is fatal, so no `try` catches it. Without a budget, `bytes` is not worked out.
pub fn afford(bytes: impl FnOnce() -> usize) -> Outcome<()> {
    watchdog::afford(bytes).map_err(|error| Error::fatal(error).into())
}

/// What the arguments alone tell. A function whose result can outgrow this asks for more as it runs.
pub fn estimate(name: &str, arguments: &[Value]) -> usize {
    let of = |argument: &Value| {
        let (text, elements) = (argument.as_str().unwrap_or_default(), argument.len());
        match name {
            "length" | "lookup" | "element" | "contains" | "index" | "one" | "coalescelist" | "sensitive"
            | "nonsensitive" | "issensitive" | "startswith" | "endswith" | "strcontains" | "md5" | "sha1"
            | "sha256" | "sha512" | "base64sha256" | "base64sha512" | "slice" | "templatefile" => 0,
            "jsonencode" | "yamlencode" => to_encode(argument),
            "jsondecode" | "yamldecode" | "csvdecode" => to_parse(text),
            "urlencode" | "textencodebase64" | "textdecodebase64" | "base64gzip" | "formatdate" => {
                12 * text.len()
            }
            "strrev" | "abspath" | "dirname" | "pathexpand" => 48 * text.len(),
            "fileset" => 256 * text.len(),
            "chunklist" => PART * elements,
            "flatten" => leaves(argument).saturating_mul(ELEMENT),
            "toset" | "setunion" | "setintersection" | "setsubtract" | "transpose" | "ephemeralasnull" => {
                argument.weight().saturating_mul(3)
            }
            _ => 3 * text.len() + ELEMENT * elements,
        }
    };
    arguments.iter().map(of).fold(0, usize::saturating_add)
}

fn leaves(value: &Value) -> usize {
    value.as_items().map_or(1, |items| items.iter().map(leaves).sum())
}

/// To write the value as text, which doubles as it grows and is then copied.
pub fn to_encode(value: &Value) -> usize {
    encoded(value, 0).saturating_mul(3)
}

fn encoded(value: &Value, indent: usize) -> usize {
    // Indented further than a line is long, YAML breaks the line at each space.
    let expands = |byte: &u8| *byte < b' ' || b"\"\\<>&\x7f".contains(byte) || (*byte == b' ' && indent > 64);
    let quoted = |text: &str| text.len() + text.bytes().filter(expands).count() * (5 + indent);
    let own = match value.kind() {
        Kind::String(text) => quoted(text),
        Kind::Number(number) if number.to_i64().is_none() => number.to_string().len(),
        Kind::Map(entries) | Kind::Object(entries) => entries.keys().map(|key| quoted(key)).sum(),
        _ => 0,
    };
    value.values().map(|part| encoded(part, indent + 2)).fold(own + indent + 8, usize::saturating_add)
}

/// To read a document or a template, each of whose separators may begin a new part.
pub fn to_parse(text: &str) -> usize {
    let parts = text.bytes().filter(|byte| b",[{(\n+*?".contains(byte)).count();
    4 * text.len() + PART * parts
}
