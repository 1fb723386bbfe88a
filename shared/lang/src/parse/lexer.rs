//! Finds the next token of native syntax. The parser asks for one token at a time, and reads the text of
//! strings itself.

use crate::ast::BinaryOperator;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Name,
    Number,
    Quote,
    /// `<<NAME` or `<<-NAME`, with its line break.
    Heredoc,
    Operator(BinaryOperator),
    Bang,
    Question,
    Colon,
    DoubleColon,
    Assign,
    Arrow,
    Comma,
    Dot,
    Ellipsis,
    OpenParen,
    CloseParen,
    OpenBracket,
    CloseBracket,
    OpenBrace,
    CloseBrace,
    /// `~}`
    StripBrace,
    Newline,
    End,
    /// Text that no token starts with, and what to tell the user.
    Invalid(&'static str),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token {
    pub kind: Kind,
    pub start: usize,
    pub end: usize,
}

/// Whether a line break ends something, as in a body, or is only space, as between brackets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Newlines {
    Significant,
    Ignored,
}

/// The first token at or after `start`, past spaces and comments.
pub(super) fn next_token(text: &str, mut start: usize, newlines: Newlines) -> Token {
    loop {
        let rest = text.get(start..).unwrap_or_default();
        let (kind, length) = match rest.as_bytes() {
            [b' ' | b'\t', ..] => (None, 1),
            [b'#', ..] | [b'/', b'/', ..] => (None, line_comment_length(rest)),
            [b'/', b'*', ..] => match rest[2..].find("*/") {
                Some(inside) => (None, inside + 4),
                None => (Some(Kind::Invalid("This comment has no closing */.")), 2),
            },
            [b'\n', ..] => ((newlines == Newlines::Significant).then_some(Kind::Newline), 1),
            [b'\r', b'\n', ..] => ((newlines == Newlines::Significant).then_some(Kind::Newline), 2),
            _ => {
                let (kind, length) = token(rest);
                (Some(kind), length)
            }
        };
        match kind {
            Some(kind) => return Token { kind, start, end: start + length },
            None => start += length,
        }
    }
}

fn token(rest: &str) -> (Kind, usize) {
    use BinaryOperator as Op;
    match rest.as_bytes() {
        [] => (Kind::End, 0),
        [b'0'..=b'9', ..] => (Kind::Number, number_length(rest.as_bytes())),
        [b'.', b'.', b'.', ..] => (Kind::Ellipsis, 3),
        [b'<', b'<', ..] => heredoc_opener(rest),
        [b'=', b'=', ..] => (Kind::Operator(Op::Equal), 2),
        [b'!', b'=', ..] => (Kind::Operator(Op::NotEqual), 2),
        [b'<', b'=', ..] => (Kind::Operator(Op::LessOrEqual), 2),
        [b'>', b'=', ..] => (Kind::Operator(Op::GreaterOrEqual), 2),
        [b'&', b'&', ..] => (Kind::Operator(Op::And), 2),
        [b'|', b'|', ..] => (Kind::Operator(Op::Or), 2),
        [b'=', b'>', ..] => (Kind::Arrow, 2),
        [b':', b':', ..] => (Kind::DoubleColon, 2),
        [b'~', b'}', ..] => (Kind::StripBrace, 2),
        [b'<', ..] => (Kind::Operator(Op::Less), 1),
        [b'>', ..] => (Kind::Operator(Op::Greater), 1),
        [b'+', ..] => (Kind::Operator(Op::Add), 1),
        [b'-', ..] => (Kind::Operator(Op::Subtract), 1),
        [b'*', ..] => (Kind::Operator(Op::Multiply), 1),
        [b'/', ..] => (Kind::Operator(Op::Divide), 1),
        [b'%', ..] => (Kind::Operator(Op::Remainder), 1),
        [b'"', ..] => (Kind::Quote, 1),
        [b'!', ..] => (Kind::Bang, 1),
        [b'?', ..] => (Kind::Question, 1),
        [b':', ..] => (Kind::Colon, 1),
        [b'=', ..] => (Kind::Assign, 1),
        [b',', ..] => (Kind::Comma, 1),
        [b'.', ..] => (Kind::Dot, 1),
        [b'(', ..] => (Kind::OpenParen, 1),
        [b')', ..] => (Kind::CloseParen, 1),
        [b'[', ..] => (Kind::OpenBracket, 1),
        [b']', ..] => (Kind::CloseBracket, 1),
        [b'{', ..] => (Kind::OpenBrace, 1),
        [b'}', ..] => (Kind::CloseBrace, 1),
        _ => match name_length(rest) {
            0 => {
                let character = rest.chars().next().unwrap_or_default();
                (Kind::Invalid(advice_for(character)), character.len_utf8())
            }
            length => (Kind::Name, length),
        },
    }
}

fn name_length(text: &str) -> usize {
    if !text.starts_with(|c| c == '_' || unicode_ident::is_xid_start(c)) {
        return 0;
    }
    text.find(|c| c != '-' && !unicode_ident::is_xid_continue(c)).unwrap_or(text.len())
}

/// Takes any run of digits, points and exponents that does not end in a point, so that `1.2.3` is one
/// malformed number, and `1...` is a number and an ellipsis.
pub fn number_length(bytes: &[u8]) -> usize {
    let (mut rest, mut length) = (bytes, 0);
    loop {
        rest = match rest {
            [b'.', more @ ..] => {
                rest = more;
                continue;
            }
            [b'0'..=b'9', more @ ..]
            | [b'e' | b'E', b'0'..=b'9', more @ ..]
            | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', more @ ..] => more,
            _ => return length,
        };
        length = bytes.len() - rest.len();
    }
}

fn heredoc_opener(rest: &str) -> (Kind, usize) {
    let name_start = if rest.starts_with("<<-") { 3 } else { 2 };
    let name_end = name_start + name_length(&rest[name_start..]);
    match &rest.as_bytes()[name_end..] {
        [b'\n', ..] if name_end > name_start => (Kind::Heredoc, name_end + 1),
        [b'\r', b'\n', ..] if name_end > name_start => (Kind::Heredoc, name_end + 2),
        _ => (
            Kind::Invalid("A heredoc starts with <<, a name without quotes, and then a line break."),
            name_end,
        ),
    }
}

/// It stops at a lone carriage return, which is then refused. Otherwise a file with such line ends
/// would be one comment, and its plan would destroy everything.
fn line_comment_length(rest: &str) -> usize {
    let line = rest.split('\n').next().unwrap_or(rest);
    line.trim_end().find('\r').unwrap_or(line.len())
}

fn advice_for(character: char) -> &'static str {
    match character {
        '\'' | '`' => "Strings are written in double quotes.",
        '\u{2018}' | '\u{2019}' | '\u{201c}' | '\u{201d}' => {
            "This is a typographic quotation mark. Strings are written in straight double quotes."
        }
        ';' => "Arguments are separated by line breaks, and items of a collection by commas.",
        '&' | '|' | '^' | '~' => "There are no bitwise operators. The logical ones are &&, || and !.",
        '$' => "${...} belongs inside a quoted string. Outside of one, write the expression alone.",
        '\r' => "This carriage return has no line feed after it. Lines end in LF or CRLF.",
        '\u{feff}' => "A byte order mark is allowed only at the start of a file.",
        '\0' => "This is a NUL character. The file may be in UTF-16; save it as UTF-8.",
        _ if character.is_whitespace() => "This is an unusual kind of space. Use a plain space or a tab.",
        _ => "This character has no meaning outside a string or a comment.",
    }
}
