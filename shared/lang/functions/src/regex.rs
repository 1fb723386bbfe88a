//! Searching and replacing.

use std::rc::Rc;

use nigari_value::{Type, Value};
use regex::Captures;

use crate::budget::{ELEMENT, afford};
use crate::call::{Call, Outcome, bad_argument, check_text_length, failed};
use crate::function::{Function, STRING};
use crate::pattern::{self, Pattern};
use crate::scan::take_while;

pub fn functions() -> Vec<Function> {
    vec![
        Function::generic("regex", [STRING, STRING], match_type, regex),
        Function::generic("regexall", [STRING, STRING], |call| match_type(call).map(Type::list), regexall),
        Function::new("replace", [STRING, STRING, STRING], Type::String, replace),
    ]
}

fn compile(index: usize, source: &str) -> Outcome<Rc<Pattern>> {
    // A pattern's syntax tree has a node for each character.
    afford(|| 256 * source.len())?;
    pattern::compile(source)
        .map_err(|problem| bad_argument(index, format!("it is not a valid regular expression: {problem}")))
}

fn search_pattern(call: &Call) -> Outcome<Rc<Pattern>> {
    let pattern = compile(0, call.text(0)?)?;
    if pattern.names.iter().any(Option::is_some) && pattern.names.iter().any(Option::is_none) {
        return Err(bad_argument(0, "either all of its groups have names or none has"));
    }
    Ok(pattern)
}

/// The whole match if there are no groups, and otherwise a tuple or an object of them. A group that took no part
/// is null.
fn match_value(pattern: &Pattern, found: Option<&Captures>) -> Value {
    let group = |at| {
        found.and_then(|found| found.get(at)).map_or(Value::null(Type::String), |group| group.as_str().into())
    };
    let groups = (1..=pattern.names.len()).map(group);
    match pattern.names.first() {
        None => group(0),
        Some(None) => Value::tuple(groups),
        Some(Some(_)) => Value::object(pattern.names.iter().flatten().zip(groups)),
    }
}

/// Each group is copied, though groups may overlap.
fn group_bytes(found: &Captures) -> usize {
    found.iter().flatten().map(|group| group.len()).sum()
}

fn match_type(call: &Call) -> Outcome<Type> {
    if call.args[0].is_unknown() {
        Ok(Type::Dynamic)
    } else {
        Ok(match_value(&*search_pattern(call)?, None).ty().clone())
    }
}

fn regex(call: &Call) -> Outcome {
    let pattern = search_pattern(call)?;
    let found = pattern
        .regex
        .captures(call.text(1)?)
        .ok_or_else(|| failed("the pattern matches no part of the string"))?;
    afford(|| group_bytes(&found))?;
    Ok(match_value(&pattern, Some(&found)))
}

fn regexall(call: &Call) -> Outcome {
    let pattern = search_pattern(call)?;
    let mut matches = Vec::new();
    for found in pattern.regex.captures_iter(call.text(1)?) {
        afford(|| group_bytes(&found) + ELEMENT * matches.len())?;
        matches.push(match_value(&pattern, Some(&found)));
    }
    Ok(Value::list(match_type(call)?, matches))
}

/// What is searched for is a pattern if it stands between slashes.
fn replace(call: &Call) -> Outcome {
    let (text, search, replacement) = (call.text(0)?, call.text(1)?, call.text(2)?);
    let Some(source) = search.strip_prefix('/').and_then(|rest| rest.strip_suffix('/')) else {
        check_text_length(text.matches(search).count().saturating_mul(replacement.len()))?;
        return Ok(text.replace(search, replacement).into());
    };
    let pattern = compile(1, source)?;
    let (mut out, mut copied) = (String::new(), 0);
    for found in pattern.regex.captures_iter(text) {
        let whole = found.get_match();
        out += &text[copied..whole.start()];
        expand(&mut out, replacement, &pattern, &found)?;
        copied = whole.end();
    }
    Ok((out + &text[copied..]).into())
}

/// Appends the replacement, in which `$1`, `$name` and `${name}` are groups and `$$` is a dollar.
fn expand(out: &mut String, mut rest: &str, pattern: &Pattern, found: &Captures) -> Outcome<()> {
    while let Some((literal, after)) = rest.split_once('$') {
        *out += literal;
        let braced = after.strip_prefix('{');
        let mut ahead = braced.unwrap_or(after);
        let name = take_while(&mut ahead, |c| c.is_alphanumeric() || c == '_');
        let ahead = if braced.is_some() { ahead.strip_prefix('}') } else { Some(ahead) };
        let Some(ahead) = ahead.filter(|_| !name.is_empty()) else {
            out.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
            continue;
        };
        let group = match name.parse().ok().filter(|number: &usize| number.to_string() == name) {
            Some(number) => found.get(number),
            None => (1..)
                .zip(&pattern.names)
                .filter(|(_, own)| own.as_deref() == Some(name))
                .find_map(|(at, _)| found.get(at)),
        };
        *out += group.map_or("", |group| group.as_str());
        check_text_length(out.len())?;
        rest = ahead;
    }
    *out += rest;
    check_text_length(out.len())
}
