//! Writing values and types as JSON.

use std::fmt::Write;

use crate::codec::{child_types, conforming};
use crate::{Kind, PathError, Type, Value};

/// Ignores marks. Fails for an unknown or an infinity.
pub fn encode(value: &Value, ty: &Type) -> Result<String, PathError> {
    let mut out = String::with_capacity(256);
    write_value(&mut out, &*conforming(value, ty)?, ty)?;
    Ok(out)
}

/// Without type wrappers, so lists, sets and tuples look alike, as do maps and objects.
pub fn encode_plain(value: &Value) -> Result<String, PathError> {
    encode(value, value.ty())
}

/// As `["list","string"]`.
pub fn encode_type(ty: &Type) -> String {
    let mut out = String::new();
    write_type(&mut out, ty);
    out
}

/// Appends a quoted string. As in Go, the characters that matter to HTML and JavaScript are escaped too.
pub fn write_string(out: &mut String, text: &str) {
    out.push('"');
    let plain = text
        .bytes()
        .take_while(|byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\' | b'<' | b'>' | b'&'))
        .count();
    let (plain, rest) = text.split_at(plain);
    out.push_str(plain);
    for c in rest.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            '\x08' => out.push_str("\\b"),
            '\x0c' => out.push_str("\\f"),
            ..' ' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => _ = write!(out, "\\u{:04x}", u32::from(c)),
            _ => out.push(c),
        }
    }
    out.push('"');
}

fn write_value(out: &mut String, value: &Value, ty: &Type) -> Result<(), PathError> {
    match value.kind() {
        Kind::Unknown(_) => return Err(PathError::new("JSON cannot hold a value that is not known yet")),
        _ if ty.is_dynamic() && !value.ty().is_dynamic() => {
            out.push_str("{\"value\":");
            write_value(out, value, value.ty())?;
            out.push_str(",\"type\":");
            write_type(out, value.ty());
            out.push('}');
        }
        Kind::Null(_) => out.push_str("null"),
        Kind::Bool(value) => _ = write!(out, "{value}"),
        Kind::Number(number) if !number.is_finite() => {
            return Err(PathError::new("JSON cannot hold an infinity"));
        }
        Kind::Number(number) => _ = write!(out, "{number}"),
        Kind::String(text) => write_string(out, text),
        Kind::List(_) | Kind::Set(_) | Kind::Tuple(_) => write_children(out, value, ty, ['[', ']'])?,
        Kind::Map(_) | Kind::Object(_) => write_children(out, value, ty, ['{', '}'])?,
    }
    Ok(())
}

fn write_children(
    out: &mut String,
    value: &Value,
    ty: &Type,
    [open, close]: [char; 2],
) -> Result<(), PathError> {
    out.push(open);
    for (position, ((step, child), ty)) in value.children().zip(child_types(ty)).enumerate() {
        if position > 0 {
            out.push(',');
        }
        if let Some(name) = step.name() {
            write_string(out, name);
            out.push(':');
        }
        write_value(out, child, ty).map_err(|error| error.inside(step))?;
    }
    out.push(close);
    Ok(())
}

fn write_each<T>(out: &mut String, items: impl IntoIterator<Item = T>, write: impl Fn(&mut String, T)) {
    for (position, item) in items.into_iter().enumerate() {
        if position > 0 {
            out.push(',');
        }
        write(out, item);
    }
}

fn write_type(out: &mut String, ty: &Type) {
    let (open, close) = match ty {
        Type::Dynamic => (r#""dynamic""#, ""),
        Type::Bool => (r#""bool""#, ""),
        Type::Number => (r#""number""#, ""),
        Type::String => (r#""string""#, ""),
        Type::List(_) => (r#"["list","#, "]"),
        Type::Set(_) => (r#"["set","#, "]"),
        Type::Map(_) => (r#"["map","#, "]"),
        Type::Tuple(_) => (r#"["tuple",["#, "]]"),
        Type::Object(object) if object.optional().is_empty() => (r#"["object",{"#, "}]"),
        Type::Object(_) => (r#"["object",{"#, "]]"),
    };
    out.push_str(open);
    if let Type::Object(object) = ty {
        write_each(out, object.iter(), |out, (name, ty)| {
            write_string(out, name);
            out.push(':');
            write_type(out, ty);
        });
        if !object.optional().is_empty() {
            out.push_str("},[");
            write_each(out, object.optional(), |out, name| write_string(out, name));
        }
    } else {
        write_each(out, ty.children(), write_type);
    }
    out.push_str(close);
}
