//! `csvdecode`. It is as strict about quotes as RFC 4180, which CSV libraries are not.

use nigari_value::{Type, Value};

use crate::budget::{ELEMENT, afford};
use crate::call::{Call, Outcome, bad_argument};
use crate::function::{Function, STRING};
use crate::scan::take_while;

pub fn functions() -> Vec<Function> {
    vec![Function::new("csvdecode", [STRING], Type::Dynamic, csvdecode)]
}

fn csvdecode(call: &Call) -> Outcome {
    let text = call.text(0)?.replace("\r\n", "\n");
    let text = text.strip_suffix('\r').unwrap_or(&text);
    let mut rest = text;
    let invalid = |rest: &str, problem: &str| {
        let line = text[..text.len() - rest.len()].matches('\n').count() + 1;
        bad_argument(0, format!("line {line} {problem}"))
    };
    let mut records: Vec<Vec<String>> = Vec::new();
    loop {
        rest = rest.trim_start_matches('\n');
        if rest.is_empty() {
            break;
        }
        let record = record(&mut rest).ok_or_else(|| invalid(rest, "has a misplaced or unclosed quote"))?;
        if records.first().is_some_and(|header| header.len() != record.len()) {
            return Err(invalid(rest, "does not have as many fields as the header"));
        }
        records.push(record);
    }
    let (header, rows) = records.split_first().ok_or_else(|| bad_argument(0, "it has no header line"))?;
    let header: Vec<_> = header.iter().map(|name| nigari_value::normalize(name.into())).collect();
    let ty = Type::object(header.iter().map(|name| (name, Type::String)));
    if ty.children().count() != header.len() {
        return Err(bad_argument(0, "two columns have the same name"));
    }
    afford(|| rows.len() * header.len() * ELEMENT)?;
    Ok(Value::list(
        ty,
        rows.iter().map(|row| Value::object(header.iter().zip(row.iter().map(Value::string)))),
    ))
}

/// Reads up to the end of a line.
fn record(text: &mut &str) -> Option<Vec<String>> {
    let mut fields = vec![field(text)?];
    while let Some(rest) = text.strip_prefix(',') {
        *text = rest;
        fields.push(field(text)?);
    }
    (text.is_empty() || text.starts_with('\n')).then_some(fields)
}

fn field(text: &mut &str) -> Option<String> {
    if !text.starts_with('"') {
        return Some(take_while(text, |c| !matches!(c, ',' | '\n' | '"')).into());
    }
    let mut pieces = Vec::new();
    while let Some(quoted) = text.strip_prefix('"') {
        let piece;
        (piece, *text) = quoted.split_once('"')?;
        pieces.push(piece);
    }
    Some(pieces.join("\""))
}
