//! Functions on strings. Positions count graphemes.

use std::sync::LazyLock;

use nigari_value::{Type, Value, graphemes};
use regex::Regex;

use crate::budget::{ELEMENT, afford};
use crate::call::{Call, Outcome, check_text_length};
use crate::function::{Function, NUMBER, Parameter, STRING};

pub fn functions() -> Vec<Function> {
    let unary = |name, run: fn(&str) -> String| {
        Function::new(name, [STRING], Type::String, move |call| Ok(run(call.text(0)?).into()))
    };
    let trimming = |name, run: for<'a> fn(&'a str, &str) -> &'a str| {
        Function::new(name, [STRING, STRING], Type::String, move |call| {
            Ok(run(call.text(0)?, call.text(1)?).into())
        })
    };
    let test = |name, run: fn(&str, &str) -> bool| {
        Function::new(name, [STRING, STRING], Type::Bool, move |call| {
            Ok(run(call.text(0)?, call.text(1)?).into())
        })
    };
    let strings = || Parameter::list_of(Type::String);
    vec![
        unary("chomp", |text| text.trim_end_matches(['\r', '\n']).into()),
        unary("lower", |text| text.chars().map(lower).collect()),
        unary("upper", |text| text.chars().map(upper).collect()),
        unary("title", title),
        unary("strrev", |text| graphemes(text).collect::<Vec<_>>().into_iter().rev().collect()),
        unary("trimspace", |text| text.trim().into()),
        trimming("trim", |text, unwanted| text.trim_matches(|c| unwanted.contains(c))),
        trimming("trimprefix", |text, prefix| text.strip_prefix(prefix).unwrap_or(text)),
        trimming("trimsuffix", |text, suffix| text.strip_suffix(suffix).unwrap_or(text)),
        test("endswith", |text, suffix| text.ends_with(suffix)),
        test("strcontains", |text, part| text.contains(part)).nullable(),
        Function::new("startswith", [STRING.unknown(), STRING], Type::Bool, startswith),
        Function::new("indent", [NUMBER, STRING], Type::String, indent),
        Function::new("join", [STRING, strings()], Type::String, join).variadic(strings()),
        Function::new("split", [STRING, STRING], Type::list(Type::String), split),
        Function::new("substr", [STRING, NUMBER, NUMBER], Type::String, substr),
    ]
}

/// The first character of `mapped`, unless it or `c` is newer than OpenTofu's version of Unicode.
fn known_case(c: char, mut mapped: impl Iterator<Item = char>) -> char {
    static KNOWN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^\p{Age=15.0}+$").expect("the pattern is a constant"));
    mapped
        .next()
        .filter(|mapped| c.is_ascii() || KNOWN.is_match(&String::from_iter([c, *mapped])))
        .unwrap_or(c)
}

/// Case changes map one character to one, whatever its neighbours.
fn lower(c: char) -> char {
    known_case(c, c.to_lowercase())
}

fn upper(c: char) -> char {
    let shifted = |by| char::from_u32(u32::from(c) + by).unwrap_or(c);
    match c {
        // Greek letters with a subscript iota have a capital of one character, besides their usual one of two.
        '\u{1f80}'..='\u{1f87}' | '\u{1f90}'..='\u{1f97}' | '\u{1fa0}'..='\u{1fa7}' => shifted(8),
        '\u{1fb3}' | '\u{1fc3}' | '\u{1ff3}' => shifted(9),
        _ if c.to_uppercase().len() > 1 => c,
        _ => known_case(c, c.to_uppercase()),
    }
}

fn title(text: &str) -> String {
    let capital = |c| match c {
        'Ǆ'..='ǆ' => 'ǅ',
        'Ǉ'..='ǉ' => 'ǈ',
        'Ǌ'..='ǌ' => 'ǋ',
        'Ǳ'..='ǳ' => 'ǲ',
        // Georgian has capitals only for text that is all in them.
        '\u{10d0}'..='\u{10ff}' => c,
        _ => upper(c),
    };
    let separates =
        |c: char| if c.is_ascii() { !c.is_ascii_alphanumeric() && c != '_' } else { c.is_whitespace() };
    let previous = std::iter::once(' ').chain(text.chars());
    text.chars().zip(previous).map(|(c, previous)| if separates(previous) { capital(c) } else { c }).collect()
}

fn startswith(call: &Call) -> Outcome {
    let prefix = call.text(1)?;
    Ok(match call.args[0].refinements() {
        None => call.text(0)?.starts_with(prefix).into(),
        Some(known) if known.prefix.len() >= prefix.len() => known.prefix.starts_with(prefix).into(),
        Some(_) => Value::unknown(Type::Bool),
    })
}

fn indent(call: &Call) -> Outcome {
    let (width, text) = (call.count(0)?, call.text(1)?);
    check_text_length(width.saturating_mul(text.matches('\n').count().max(1)))?;
    Ok(text.replace('\n', &["\n", &" ".repeat(width)].concat()).into())
}

fn join(call: &Call) -> Outcome {
    if !call.is_wholly_known() {
        return Ok(Value::unknown(Type::String));
    }
    let separator = call.text(0)?;
    let parts = (1..call.args.len()).map(|index| call.texts(index)).collect::<Outcome<Vec<_>>>()?.concat();
    check_text_length(parts.iter().map(|part| part.len() + separator.len()).sum())?;
    Ok(parts.join(separator).into())
}

fn split(call: &Call) -> Outcome {
    let (separator, text) = (call.text(0)?, call.text(1)?);
    let parts = text.split(separator).filter(|part| !separator.is_empty() || !part.is_empty());
    afford(|| parts.clone().map(|part| ELEMENT + part.len()).sum())?;
    Ok(Value::list(Type::String, parts.map(Value::from)))
}

fn substr(call: &Call) -> Outcome {
    let (text, offset, length) = (call.text(0)?, call.integer(1)?, call.integer(2)?);
    let start = if offset < 0 { offset + graphemes(text).count() as i64 } else { offset };
    // In OpenTofu a length of zero means "the rest" after a negative offset.
    let length =
        usize::try_from(length).ok().filter(|length| *length > 0 || offset >= 0).unwrap_or(usize::MAX);
    Ok(graphemes(text).skip(start.max(0) as usize).take(length).collect::<String>().into())
}
