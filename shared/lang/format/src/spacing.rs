//! Decides whether a space separates two tokens of a line.

use crate::scan::Bracket::{Curly, Round, Sequence, Square};
use crate::scan::Kind::{
    Assign, Bang, Close, CloseQuote, Comma, Dot, DoubleColon, Ellipsis, Minus, Name, Newline, Number, Open,
    OpenHeredoc, OpenQuote, Operator, Text,
};
use crate::scan::{Kind, Token};

/// Whether a space goes between the last of `before` and a token of the kind `next`.
pub(crate) fn spaced(before: &[Token<'_>], next: Kind) -> bool {
    let Some((last, earlier)) = before.split_last() else { return false };
    let earlier = earlier.last().map(|token| token.kind);
    if is_glued(last.kind, next) {
        return false;
    }
    match (last.kind, next) {
        (Minus, _) => !begins_operand(earlier),
        // In `for x in [1]`, the bracket is no index.
        (Name, _) if *last.text == *b"in" && earlier == Some(Name) => true,
        (Name | Number | Close(_), Open(Square)) | (Open(Curly), Close(Curly)) => false,
        (Comma | Open(Curly), _) | (_, Close(Curly)) => true,
        (Open(Sequence), Open(Curly)) | (Close(Curly), Close(Sequence)) => true,
        (Open(_), _) | (_, Close(_)) => false,
        _ => true,
    }
}

/// The pairs that never have a space, whatever is around them.
fn is_glued(left: Kind, right: Kind) -> bool {
    matches!(left, OpenQuote | OpenHeredoc | Text | Dot | Bang)
        || matches!(right, CloseQuote | Text | Open(Sequence) | Dot | Comma | Ellipsis | Newline)
        || matches!((left, right), (Name, Open(Round) | DoubleColon) | (DoubleColon, Name))
}

/// Whether a minus after this is a sign. OpenTofu takes one after `${` or `=>` for a subtraction.
fn begins_operand(before: Option<Kind>) -> bool {
    matches!(before, None | Some(Open(Round | Square | Curly) | Assign | Comma | Operator | Minus | Bang))
}
