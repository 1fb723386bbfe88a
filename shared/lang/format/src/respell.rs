//! Replaces the spellings of old releases: labels without quotes, quoted types, and `"${x}"` for `x`.

use std::borrow::Cow;

use nigari_lang::ExprKind;
use nigari_value::{ArcStr, quote};

use crate::scan::{self, Bracket, Kind, Token};

/// Whether an argument's `"${x}"` becomes `x`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unwrap {
    Yes,
    No,
}

/// The types of variables that have a newer spelling.
const TYPES: &[(&str, &str)] = &[
    ("list", "list(any)"),
    ("map", "map(any)"),
    ("set", "set(any)"),
    ("\"string\"", "string"),
    ("\"list\"", "list(string)"),
    ("\"map\"", "map(string)"),
];

pub(crate) fn file<'a>(tokens: &[Token<'a>], unwrap: Unwrap) -> Vec<Token<'a>> {
    let mut result = Vec::with_capacity(tokens.len());
    let mut blocks: Vec<&[u8]> = Vec::new();
    let mut rest = tokens;
    while let Some((first, after)) = rest.split_first() {
        result.push(first.clone());
        rest = after;
        match first.kind {
            Kind::Close(_) => _ = blocks.pop(),
            Kind::Name => {
                let ends_head = |token: &Token<'_>| matches!(token.kind, Kind::Assign | Kind::Open(_));
                let head = take(&mut rest, after.iter().position(ends_head).map_or(0, |index| index + 1));
                if head.last().is_some_and(|token| token.kind != Kind::Assign) {
                    blocks.push(&first.text);
                    header(head, &mut result);
                    continue;
                }
                result.extend_from_slice(head);
                let comments = rest.iter().take_while(|token| token.kind == Kind::Comment).count();
                result.extend_from_slice(take(&mut rest, comments));
                let length = value_length(rest);
                let value = take(&mut rest, length);
                if blocks == [b"variable"] && *first.text == *b"type" {
                    variable_type(value, &mut result);
                } else if let Some(inner) = interpolated(value).filter(|_| unwrap == Unwrap::Yes) {
                    unwrapped(inner, &mut result);
                } else {
                    result.extend_from_slice(value);
                }
            }
            _ => {}
        }
    }
    result
}

fn take<'t, 'a>(rest: &mut &'t [Token<'a>], count: usize) -> &'t [Token<'a>] {
    rest.split_off(..count).unwrap_or_default()
}

/// An argument's value ends with its line or its block, less the comments there.
fn value_length(tokens: &[Token<'_>]) -> usize {
    let (mut depth, mut length) = (0, 0);
    for (index, token) in tokens.iter().enumerate() {
        depth += token.kind.nesting();
        if depth < 0 || (depth == 0 && token.kind.ends_line()) {
            break;
        }
        if token.kind != Kind::Comment {
            length = index + 1;
        }
    }
    length
}

/// Writes the labels and the brace after a block's type. Only comments after the last label are kept.
fn header<'a>(head: &[Token<'a>], result: &mut Vec<Token<'a>>) {
    let last = head.iter().rposition(|token| matches!(token.kind, Kind::Name | Kind::CloseQuote));
    let (labels, tail) = head.split_at(last.map_or(0, |index| index + 1));
    for token in labels {
        match token.kind {
            Kind::Name => {
                result.extend([made(Kind::OpenQuote, b"\""), label(token), made(Kind::CloseQuote, b"\"")]);
            }
            Kind::Text => result.push(label(token)),
            Kind::Comment => {}
            _ => result.push(token.clone()),
        }
    }
    result.extend_from_slice(tail);
}

/// A label's text with only the escapes that it needs.
fn label<'a>(token: &Token<'a>) -> Token<'a> {
    let written = format!("\"{}\"", String::from_utf8_lossy(&token.text));
    let parsed = nigari_lang::parse_expression(&ArcStr::new(), &written).ok();
    let text = parsed.as_ref().and_then(|expr| match expr.kind() {
        ExprKind::Literal(value) => value.as_str().map(quote),
        _ => None,
    });
    let text = text.unwrap_or(written);
    Token { kind: Kind::Text, text: Cow::Owned(text.as_bytes()[1..text.len() - 1].to_vec()), ..*token }
}

fn variable_type<'a>(value: &[Token<'a>], result: &mut Vec<Token<'a>>) {
    let is_spelt = |old: &str| value.iter().flat_map(|token| token.text.iter()).eq(old.as_bytes());
    match TYPES.iter().find(|(old, _)| is_spelt(old)) {
        Some((_, new)) => result.extend(scan::tokens(new, new.as_bytes()).0),
        None => result.extend_from_slice(value),
    }
}

/// The `x` of `"${x}"`.
fn interpolated<'t, 'a>(value: &'t [Token<'a>]) -> Option<&'t [Token<'a>]> {
    let [quote, open, inner @ .., close, end] = value else { return None };
    let shape =
        [Kind::OpenQuote, Kind::Open(Bracket::Sequence), Kind::Close(Bracket::Sequence), Kind::CloseQuote];
    if [quote, open, close, end].map(|token| token.kind) != shape || !open.text.starts_with(b"$") {
        return None;
    }
    let mut quotes = 0;
    for token in inner {
        match token.kind {
            Kind::OpenQuote => quotes += 1,
            Kind::CloseQuote => quotes -= 1,
            Kind::Close(Bracket::Sequence) if quotes == 0 => return None,
            _ => {}
        }
    }
    Some(inner)
}

/// Writes an expression that has lost its `"${ }"`, in parentheses if it has several lines.
fn unwrapped<'a>(inner: &[Token<'a>], result: &mut Vec<Token<'a>>) {
    let is_break = |token: &&Token<'_>| token.kind == Kind::Newline;
    let inner = &inner[inner.iter().take_while(is_break).count()..];
    let inner = &inner[..inner.len() - inner.iter().rev().take_while(is_break).count()];
    let (open, close) = (Kind::Open(Bracket::Round), Kind::Close(Bracket::Round));
    let enclosed = matches!(inner, [first, .., last] if first.kind == open && last.kind == close);
    let wrap = !enclosed && inner.iter().any(|token| is_break(&token));
    result.extend(wrap.then(|| made(open, b"(")));
    result.extend_from_slice(inner);
    result.extend(wrap.then(|| made(close, b")")));
}

fn made(kind: Kind, text: &'static [u8]) -> Token<'static> {
    Token { kind, text: Cow::Borrowed(text), start: 0 }
}
