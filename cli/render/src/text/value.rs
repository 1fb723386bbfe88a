//! One value in the language's own notation, as `output` and `console` print it.

use std::borrow::Cow;
use std::fmt::Write;

use nigari_value::{Kind, Type, Value};

/// The text with control characters escaped, so that a remote value cannot steer the terminal.
pub fn harmless(text: &str) -> Cow<'_, str> {
    let steers = |c: char| c.is_control() && c != '\t';
    if !text.contains(steers) {
        return text.into();
    }
    text.chars().map(|c| if steers(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// In quotes, with template sequences left as they are: this is a value, not source text.
pub(super) fn quoted(text: &str) -> String {
    let quoted = nigari_value::quote(text);
    if text.contains('{') { quoted.replace("$${", "${").replace("%%{", "%{") } else { quoted }
}

/// Writes a null, boolean, number or string on one line, whatever its marks.
pub(super) fn scalar(text: &mut String, value: &Value) {
    match value.kind() {
        Kind::Bool(flag) => _ = write!(text, "{flag}"),
        Kind::Number(number) => _ = write!(text, "{number}"),
        Kind::String(string) => text.push_str(&quoted(string)),
        _ => text.push_str("null"),
    }
}

/// Marked parts stay hidden.
pub fn value(value: &Value) -> String {
    let mut text = String::new();
    write_value(&mut text, value, 0);
    text
}

fn write_value(text: &mut String, value: &Value, depth: usize) {
    match value.kind() {
        Kind::Unknown(_) => text.push_str("(known after apply)"),
        _ if value.is_sensitive() => text.push_str("(sensitive value)"),
        _ if value.marks().is_ephemeral() => text.push_str("(ephemeral value)"),
        Kind::Null(ty) => text.push_str(&null(ty)),
        Kind::String(string) if string.contains('\n') => heredoc(text, string, depth),
        Kind::Bool(_) | Kind::Number(_) | Kind::String(_) => scalar(text, value),
        Kind::List(_) => container(text, value, ("tolist([", "])"), depth),
        Kind::Set(_) => container(text, value, ("toset([", "])"), depth),
        Kind::Tuple(_) => container(text, value, ("[", "]"), depth),
        Kind::Map(_) => container(text, value, ("tomap({", "})"), depth),
        Kind::Object(_) => container(text, value, ("{", "}"), depth),
    }
}

fn new_line(text: &mut String, depth: usize) {
    text.push('\n');
    text.extend(std::iter::repeat_n("  ", depth));
}

fn container(text: &mut String, value: &Value, (open, close): (&str, &str), depth: usize) {
    text.push_str(open);
    for item in value.as_items().unwrap_or_default() {
        new_line(text, depth + 1);
        write_value(text, item, depth + 1);
        text.push(',');
    }
    for (key, entry) in value.as_entries().unwrap_or_default() {
        new_line(text, depth + 1);
        text.extend([quoted(key).as_str(), " = "]);
        write_value(text, entry, depth + 1);
    }
    if !value.is_empty() {
        new_line(text, depth);
    }
    text.push_str(close);
}

fn heredoc(text: &mut String, string: &str, depth: usize) {
    let taken: std::collections::HashSet<&str> = string.lines().map(str::trim).collect();
    let mut marker = "EOT".to_owned();
    while taken.contains(marker.as_str()) {
        marker.push('_');
    }
    text.extend([if depth == 0 { "<<" } else { "<<-" }, &marker]);
    for line in string.split('\n').chain([marker.as_str()]) {
        new_line(text, depth);
        text.push_str(&harmless(line));
    }
}

fn null(ty: &Type) -> String {
    match ty {
        Type::Dynamic => "null".to_owned(),
        Type::Bool | Type::Number | Type::String => format!("to{ty}(null)"),
        Type::List(element) => format!("tolist(null) /* of {} */", element.friendly_name()),
        Type::Set(element) => format!("toset(null) /* of {} */", element.friendly_name()),
        Type::Map(element) => format!("tomap(null) /* of {} */", element.friendly_name()),
        Type::Tuple(_) | Type::Object(_) => format!("null /* {} */", ty.friendly_name()),
    }
}
