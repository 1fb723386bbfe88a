//! Cuts a file that is known to parse into tokens. Unlike the parser, it keeps comments and each spelling.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bracket {
    Round,
    Square,
    Curly,
    /// `${` or `%{` and its `}`, with any strip marker.
    Sequence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Name,
    Number,
    Open(Bracket),
    Close(Bracket),
    OpenQuote,
    CloseQuote,
    /// `<<NAME` with its line break.
    OpenHeredoc,
    /// A template's own text. A heredoc's last one includes the closing name.
    Text,
    Assign,
    Comma,
    Dot,
    Ellipsis,
    DoubleColon,
    Arrow,
    Bang,
    Minus,
    /// Any other operator, `?` or `:`.
    Operator,
    Newline,
    /// `#` or `//`, with its line break.
    LineComment,
    /// `/* */`
    Comment,
}

impl Kind {
    /// How it changes the number of open brackets.
    pub fn nesting(self) -> isize {
        match self {
            Self::Open(_) => 1,
            Self::Close(_) => -1,
            _ => 0,
        }
    }

    pub fn ends_line(self) -> bool {
        matches!(self, Self::Newline | Self::LineComment)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Token<'a> {
    pub kind: Kind,
    pub text: Cow<'a, [u8]>,
    pub start: usize,
}

/// What the next token is inside of.
#[derive(Clone, Copy)]
enum Within<'a> {
    Brackets(Bracket),
    Quotes,
    Heredoc { name: &'a str },
}

/// The tokens of `text`, spelt as in `source`, and the number of blanks after the last.
pub(crate) fn tokens<'a>(text: &str, source: &'a [u8]) -> (Vec<Token<'a>>, usize) {
    let (mut tokens, mut open) = (Vec::new(), Vec::new());
    let mut start = text.len() - text.strip_prefix('\u{feff}').unwrap_or(text).len();
    let mut end = 0;
    loop {
        let within = open.last().copied();
        if !matches!(within, Some(Within::Quotes | Within::Heredoc { .. })) {
            start = text.len() - text[start..].trim_start_matches([' ', '\t']).len();
        }
        let rest = &text[start..];
        if rest.is_empty() {
            return (tokens, start - end);
        }
        let (kind, length) = match (within, sequence_opener(rest)) {
            (Some(Within::Quotes | Within::Heredoc { .. }), Some(length)) => {
                (Kind::Open(Bracket::Sequence), length)
            }
            (Some(Within::Quotes), None) if rest.starts_with('"') => (Kind::CloseQuote, 1),
            (Some(Within::Quotes), None) => (Kind::Text, quoted_length(rest.as_bytes())),
            (Some(Within::Heredoc { name }), None) => {
                let line = rest.split('\n').next().unwrap_or(rest);
                if text[..start].ends_with('\n') && line.trim() == name {
                    open.pop();
                    (Kind::Text, line.strip_suffix('\r').unwrap_or(line).len())
                } else {
                    (Kind::Text, raw_length(rest.as_bytes()))
                }
            }
            (Some(Within::Brackets(bracket)), _) => code(rest, bracket),
            (None, _) => code(rest, Bracket::Curly),
        };
        match kind {
            Kind::Open(bracket) => open.push(Within::Brackets(bracket)),
            Kind::OpenQuote => open.push(Within::Quotes),
            Kind::OpenHeredoc => {
                open.push(Within::Heredoc { name: rest[..length].trim_start_matches(['<', '-']).trim_end() });
            }
            Kind::Close(_) | Kind::CloseQuote => _ = open.pop(),
            _ => {}
        }
        end = start + length;
        tokens.push(Token { kind, text: Cow::Borrowed(&source[start..end]), start });
        start = end;
    }
}

fn sequence_opener(rest: &str) -> Option<usize> {
    match rest.as_bytes() {
        [b'$' | b'%', b'{', b'~', ..] => Some(3),
        [b'$' | b'%', b'{', ..] => Some(2),
        _ => None,
    }
}

fn quoted_length(text: &[u8]) -> usize {
    let mut rest = text;
    loop {
        rest = match rest {
            [] | [b'"', ..] | [b'$' | b'%', b'{', ..] => return text.len() - rest.len(),
            [b'$', b'$', b'{', more @ ..] | [b'%', b'%', b'{', more @ ..] | [b'\\', _, more @ ..] => more,
            [_, more @ ..] => more,
        };
    }
}

/// Up to a sequence, or through the end of the line.
fn raw_length(text: &[u8]) -> usize {
    let mut rest = text;
    loop {
        rest = match rest {
            [] | [b'$' | b'%', b'{', ..] => return text.len() - rest.len(),
            [b'\n', more @ ..] => return text.len() - more.len(),
            [b'$', b'$', b'{', more @ ..] | [b'%', b'%', b'{', more @ ..] | [_, more @ ..] => more,
        };
    }
}

/// A token outside a template's text, where `innermost` is the bracket that would be closed next.
fn code(rest: &str, innermost: Bracket) -> (Kind, usize) {
    let line = || rest.find('\n').map_or(rest.len(), |newline| newline + 1);
    match rest.as_bytes() {
        [b'\n', ..] | [b'\r', b'\n', ..] => (Kind::Newline, line()),
        [b'#', ..] | [b'/', b'/', ..] => (Kind::LineComment, line()),
        [b'/', b'*', ..] => (Kind::Comment, rest[2..].find("*/").map_or(rest.len(), |inside| inside + 4)),
        [b'<', b'<', ..] => (Kind::OpenHeredoc, line()),
        [b'"', ..] => (Kind::OpenQuote, 1),
        [b'(', ..] => (Kind::Open(Bracket::Round), 1),
        [b'[', ..] => (Kind::Open(Bracket::Square), 1),
        [b'{', ..] => (Kind::Open(Bracket::Curly), 1),
        [b')' | b']' | b'}', ..] => (Kind::Close(innermost), 1),
        [b'~', b'}', ..] => (Kind::Close(innermost), 2),
        [b'.', b'.', b'.', ..] => (Kind::Ellipsis, 3),
        [b':', b':', ..] => (Kind::DoubleColon, 2),
        [b'=', b'>', ..] => (Kind::Arrow, 2),
        [b'=' | b'!' | b'<' | b'>', b'=', ..] | [b'&', b'&', ..] | [b'|', b'|', ..] => (Kind::Operator, 2),
        [b'<' | b'>' | b'+' | b'*' | b'/' | b'%' | b'?' | b':', ..] => (Kind::Operator, 1),
        [b'=', ..] => (Kind::Assign, 1),
        [b',', ..] => (Kind::Comma, 1),
        [b'.', ..] => (Kind::Dot, 1),
        [b'!', ..] => (Kind::Bang, 1),
        [b'-', ..] => (Kind::Minus, 1),
        [b'0'..=b'9', ..] => (Kind::Number, nigari_lang::number_length(rest.as_bytes())),
        // The parser has accepted the file, so whatever is not ASCII is part of a name.
        bytes => {
            let in_name =
                |byte: &&u8| !byte.is_ascii() || byte.is_ascii_alphanumeric() || b"_-".contains(byte);
            (Kind::Name, 1 + bytes.iter().skip(1).take_while(in_name).count())
        }
    }
}
