//! The parser's place in the text: lookahead, nesting, source ranges and the wording of syntax errors.

use arcstr::ArcStr;
use nigari_value::{Diagnostic, Span};

use super::lexer::{Kind, Newlines, Token, next_token};
use super::{MAX_NESTING, Parsed};

/// How offsets in the text being parsed relate to offsets in the file.
#[derive(Clone, Copy)]
pub(super) enum Offsets {
    Offset(u32),
    /// The text was unescaped, so its offsets mean nothing; everything gets this range.
    Range(u32, u32),
}

impl Offsets {
    /// For the decoded text of the quoted string at `span`.
    pub fn of_string(text: &str, span: &Span) -> Self {
        if (span.end - span.start) as usize == text.len() + 2 {
            Self::Offset(span.start + 1)
        } else {
            Self::Range(span.start, span.end)
        }
    }
}

pub(super) struct Parser<'a> {
    pub file: &'a ArcStr,
    pub text: &'a str,
    /// The end of what has been consumed.
    pub position: usize,
    pub depth: usize,
    origin: Offsets,
    newlines: Newlines,
    /// The last token found, with the position and the mode that it was found in.
    lookahead: Option<(usize, Newlines, Token)>,
}

impl<'a> Parser<'a> {
    pub fn new(file: &'a ArcStr, text: &'a str, origin: Offsets) -> Self {
        Self { file, text, position: 0, depth: 0, origin, newlines: Newlines::Significant, lookahead: None }
    }

    pub fn rest(&self) -> &'a str {
        self.text.get(self.position..).unwrap_or_default()
    }

    pub fn text_of(&self, token: Token) -> &'a str {
        self.text.get(token.start..token.end).unwrap_or_default()
    }

    pub fn peek(&mut self) -> Token {
        match self.lookahead {
            Some((position, newlines, token)) if position == self.position && newlines == self.newlines => {
                token
            }
            _ => {
                let token = next_token(self.text, self.position, self.newlines);
                self.lookahead = Some((self.position, self.newlines, token));
                token
            }
        }
    }

    pub fn advance(&mut self) -> Token {
        let token = self.peek();
        self.position = token.end;
        token
    }

    pub fn eat(&mut self, kind: Kind) -> bool {
        let found = self.peek().kind == kind;
        if found {
            self.advance();
        }
        found
    }

    pub fn eat_keyword(&mut self, keyword: &str) -> bool {
        let token = self.peek();
        self.text_of(token) == keyword && self.eat(Kind::Name)
    }

    /// Consumes exactly this text, with no space or comment before it.
    pub fn eat_text(&mut self, text: &str) -> bool {
        let found = self.rest().starts_with(text);
        if found {
            self.position += text.len();
        }
        found
    }

    pub fn expect(&mut self, kind: Kind, wanted: &str) -> Parsed<Token> {
        if self.peek().kind == kind { Ok(self.advance()) } else { Err(self.unexpected(wanted)) }
    }

    pub fn name(&mut self, wanted: &str) -> Parsed<ArcStr> {
        self.expect(Kind::Name, wanted).map(|token| self.text_of(token).into())
    }

    /// Consumes the bracket that closes `open`. If the text ends first, the error points at `open`.
    pub fn close(&mut self, open: Token, kind: Kind, wanted: &str) -> Parsed<Token> {
        if self.peek().kind == Kind::End {
            let detail = format!("The text ends before this {} is closed.", self.text_of(open));
            return Err(self.error(open.start, open.end, "Unclosed bracket", detail));
        }
        self.expect(kind, wanted)
    }

    /// Parses one level deeper.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth >= MAX_NESTING {
            return Err(self.too_deep());
        }
        self.depth += 1;
        let result = parse(self);
        self.depth -= 1;
        result
    }

    pub fn with_newlines<T>(&mut self, newlines: Newlines, parse: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.newlines, newlines);
        let result = parse(self);
        self.newlines = outer;
        result
    }

    pub fn span(&self, start: usize, end: usize) -> Span {
        let (start, end) = match self.origin {
            Offsets::Offset(offset) => (offset + start as u32, offset + end as u32),
            Offsets::Range(start, end) => (start, end),
        };
        Span { file: self.file.clone(), start, end }
    }

    /// From `start` to the end of what has been consumed.
    pub fn span_from(&self, start: usize) -> Span {
        self.span(start, self.position)
    }

    pub fn error(
        &self,
        start: usize,
        end: usize,
        summary: &str,
        detail: impl Into<String>,
    ) -> Box<Diagnostic> {
        Box::new(Diagnostic::error(summary, detail.into()).at(&self.span(start, end)))
    }

    /// The error for a next token that is not the `wanted` one.
    pub fn unexpected(&mut self, wanted: &str) -> Box<Diagnostic> {
        let token = self.peek();
        let found = match token.kind {
            Kind::Invalid(advice) => return self.error(token.start, token.end, "Invalid character", advice),
            Kind::End => "the end of the text".to_owned(),
            Kind::Newline => "the end of the line".to_owned(),
            Kind::Quote => "a quotation mark".to_owned(),
            Kind::Heredoc => "a heredoc".to_owned(),
            _ => format!("\"{:.40}\"", self.text_of(token)),
        };
        self.error(token.start, token.end, "Syntax error", format!("Expected {wanted}, but found {found}."))
    }

    fn too_deep(&self) -> Box<Diagnostic> {
        let detail = format!(
            "Blocks, brackets, operators and templates may nest {MAX_NESTING} levels deep. \
             Move a part of this into a local value."
        );
        self.error(self.position, self.position, "Nesting is too deep", detail)
    }
}
