//! The language's rules for text: normal form, identifiers and quoting.

use std::fmt::Write;

use arcstr::ArcStr;
use unicode_normalization::{UnicodeNormalization, is_nfc};
use unicode_segmentation::UnicodeSegmentation;

/// The text in Unicode's composed normal form, in which all strings and keys are kept.
pub fn normalize(text: ArcStr) -> ArcStr {
    if text.is_ascii() || is_nfc(&text) { text } else { text.nfc().collect::<String>().into() }
}

/// The characters as a reader counts them, by the rules of Unicode 15.0 that OpenTofu follows. Later versions
/// also join Indic consonants across a virama.
pub fn graphemes(text: &str) -> impl Iterator<Item = &str> {
    text.graphemes(true).flat_map(|mut cluster| {
        std::iter::from_fn(move || {
            let mut pairs = cluster.chars().zip(cluster.char_indices().skip(1));
            let extends = |c: char| String::from_iter(['a', c]).graphemes(true).count() == 1;
            let conjunct =
                pairs.find(|(before, (_, c))| c.is_alphabetic() && extends(*before) && !extends(*c));
            let first;
            (first, cluster) = cluster.split_at(conjunct.map_or(cluster.len(), |(_, (at, _))| at));
            Some(first).filter(|first| !first.is_empty())
        })
    })
}

/// Whether the text can be written as a bare name.
pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphabetic() || c == '_') && text.chars().all(continues_identifier)
}

pub(crate) fn continues_identifier(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '-' || unicode_normalization::char::is_combining_mark(c)
}

/// The text as a string literal of the language.
pub fn quote(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    quoted.push('"');
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\n' => quoted.push_str("\\n"),
            '\r' => quoted.push_str("\\r"),
            '\t' => quoted.push_str("\\t"),
            '"' | '\\' => quoted.extend(['\\', c]),
            '$' | '%' if chars.peek() == Some(&'{') => quoted.extend([c, c]),
            c if is_printable(c) => quoted.push(c),
            c if u32::from(c) > 0xffff => _ = write!(quoted, "\\U{:08x}", u32::from(c)),
            c => _ = write!(quoted, "\\u{:04x}", u32::from(c)),
        }
    }
    quoted.push('"');
    quoted
}

/// The text as Go quotes it, which decides the order of sets.
pub(crate) fn go_quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match (c, u32::from(c)) {
            ('"' | '\\', _) => quoted.extend(['\\', c]),
            _ if is_printable(c) => quoted.push(c),
            (_, code @ 7..=13) => quoted.extend(['\\', char::from(b"abtnvfr"[code as usize - 7])]),
            (_, code @ ..0x80) => _ = write!(quoted, "\\x{code:02x}"),
            (_, code @ ..0x10000) => _ = write!(quoted, "\\u{code:04x}"),
            (_, code) => _ = write!(quoted, "\\U{code:08x}"),
        }
    }
    quoted + "\""
}

/// Whether the character is the ASCII space or leaves ink.
pub fn is_printable(c: char) -> bool {
    if c.is_ascii() {
        return !c.is_ascii_control();
    }
    // The standard library exposes its table only through escaping, which spares a combining mark unless it
    // comes first.
    String::from_iter(['a', c]).escape_debug().nth(1) == Some(c)
}
