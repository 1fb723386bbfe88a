//! Parses templates: quoted strings, heredocs and template files.
//!
//! A template is first read as a flat list of pieces, because strip markers and a heredoc's indentation
//! act across directives. The pieces are then nested into an expression.

use std::iter::Peekable;

use nigari_value::{Diagnostic, Value};
use unicode_segmentation::UnicodeSegmentation;

use super::Parsed;
use super::collection::LoopHead;
use super::cursor::Parser;
use super::lexer::{Kind, Newlines, Token};
use super::text::Quoting;
use crate::ast::{Expr, ExprKind, ForResult};

struct Piece {
    kind: PieceKind,
    start: usize,
    end: usize,
}

enum PieceKind {
    /// At most one line in a heredoc or a file, so a strip marker reaches no further than that.
    Text(String),
    Interpolation(Expr),
    If(Expr),
    For(LoopHead),
    Closer(Closer),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Closer {
    Else,
    EndIf,
    EndFor,
}

impl Closer {
    fn keyword(self) -> &'static str {
        match self {
            Self::Else => "else",
            Self::EndIf => "endif",
            Self::EndFor => "endfor",
        }
    }
}

#[derive(Default)]
struct Pieces {
    list: Vec<Piece>,
    /// The last sequence ended in `~}`.
    strip_next: bool,
}

type Remaining = Peekable<std::vec::IntoIter<Piece>>;

impl Parser<'_> {
    pub(super) fn quoted_template(&mut self) -> Parsed<Expr> {
        let start = self.advance().start;
        let mut pieces = Pieces::default();
        while !matches!(self.rest().as_bytes(), [] | [b'"' | b'\n' | b'\r', ..]) {
            self.piece(Quoting::Quoted, &mut pieces)?;
        }
        self.closing_quote(start)?;
        self.assemble(start, pieces.list)
    }

    pub(super) fn bare_template(&mut self) -> Parsed<Expr> {
        let start = self.position;
        let mut pieces = Pieces::default();
        while !self.rest().is_empty() {
            self.piece(Quoting::Raw, &mut pieces)?;
        }
        self.assemble(start, pieces.list)
    }

    pub(super) fn heredoc(&mut self) -> Parsed<Expr> {
        let open = self.advance();
        let opener = self.text_of(open).trim_end();
        let marker = opener.trim_start_matches(['<', '-']);
        let mut pieces = Pieces::default();
        while !self.eat_closing_marker(marker) {
            if self.rest().is_empty() {
                let detail = format!("No later line consists of {marker} alone, with a line break after it.");
                return Err(self.error(open.start, open.start + opener.len(), "Unclosed heredoc", detail));
            }
            self.piece(Quoting::Raw, &mut pieces)?;
        }
        if opener.starts_with("<<-") {
            remove_indentation(&mut pieces.list);
        }
        self.assemble(open.start, pieces.list)
    }

    /// Leaves the line break, which also ends the argument.
    fn eat_closing_marker(&mut self, marker: &str) -> bool {
        let blank = |c: char| c != '\n' && c.is_whitespace();
        let at_line_start = self.text.get(..self.position).is_some_and(|before| before.ends_with('\n'));
        let after = self.rest().trim_start_matches(blank).strip_prefix(marker);
        match after.map(|after| after.trim_start_matches(blank)) {
            Some(after) if at_line_start && after.starts_with('\n') => {
                self.position = self.text.len() - after.len();
                true
            }
            _ => false,
        }
    }

    fn piece(&mut self, quoting: Quoting, pieces: &mut Pieces) -> Parsed<()> {
        let start = self.position;
        let kind = if self.eat_text("${") {
            self.sequence(pieces, |parser| parser.expression().map(PieceKind::Interpolation))?
        } else if self.eat_text("%{") {
            self.sequence(pieces, Self::directive)?
        } else {
            let text = self.literal_text(quoting)?;
            PieceKind::Text(if std::mem::take(&mut pieces.strip_next) {
                text.trim_start().to_owned()
            } else {
                text
            })
        };
        pieces.list.push(Piece { kind, start, end: self.position });
        Ok(())
    }

    /// What follows `${` or `%{`, up to and including the closing brace.
    fn sequence(
        &mut self,
        pieces: &mut Pieces,
        inside: fn(&mut Self) -> Parsed<PieceKind>,
    ) -> Parsed<PieceKind> {
        let open = Token { kind: Kind::OpenBrace, start: self.position - 2, end: self.position };
        if self.eat_text("~")
            && let Some(Piece { kind: PieceKind::Text(text), .. }) = pieces.list.last_mut()
        {
            text.truncate(text.trim_end().len());
        }
        self.with_newlines(Newlines::Ignored, |parser| {
            let kind = parser.nested(inside)?;
            pieces.strip_next = parser.eat(Kind::StripBrace);
            if !pieces.strip_next {
                let wanted = "a closing brace (for a literal ${ or %{, write $${ or %%{)";
                parser.close(open, Kind::CloseBrace, wanted)?;
            }
            Ok(kind)
        })
    }

    fn directive(&mut self) -> Parsed<PieceKind> {
        if self.eat_keyword("if") {
            return self.expression().map(PieceKind::If);
        }
        if self.eat_keyword("for") {
            return self.loop_head().map(PieceKind::For);
        }
        [Closer::Else, Closer::EndIf, Closer::EndFor]
            .into_iter()
            .find(|closer| self.eat_keyword(closer.keyword()))
            .map(PieceKind::Closer)
            .ok_or_else(|| self.unexpected("if, else, endif, for or endfor (for a literal %{, write %%{)"))
    }

    fn assemble(&mut self, start: usize, pieces: Vec<Piece>) -> Parsed<Expr> {
        if let [Piece { kind: PieceKind::Interpolation(inner), .. }] = pieces.as_slice() {
            return Ok(self.node(start, ExprKind::Interpolation(inner.clone())));
        }
        let mut pieces = pieces.into_iter().peekable();
        let mut template = self.parts(start, &mut pieces)?;
        if let Some(Piece { kind: PieceKind::Closer(closer), start, end }) = pieces.next() {
            let detail = format!("This {} belongs to no open directive.", closer.keyword());
            return Err(self.error(start, end, "Unbalanced template directive", detail));
        }
        template.span = self.span_from(start);
        Ok(template)
    }

    /// Joins the pieces up to the next `else`, `endif` or `endfor` at this level.
    fn parts(&mut self, from: usize, pieces: &mut Remaining) -> Parsed<Expr> {
        let (mut parts, mut to, mut only_text) = (Vec::new(), from, true);
        while let Some(Piece { kind, start, end }) =
            pieces.next_if(|p| !matches!(p.kind, PieceKind::Closer(_)))
        {
            to = end;
            only_text &= matches!(kind, PieceKind::Text(_));
            parts.push(match kind {
                PieceKind::Text(mut text) => {
                    while let Some(Piece { kind: PieceKind::Text(more), end, .. }) =
                        pieces.next_if(|next| matches!(next.kind, PieceKind::Text(_)))
                    {
                        text.push_str(&more);
                        to = end;
                    }
                    Expr::literal(Value::from(text), self.span(start, to))
                }
                PieceKind::Interpolation(expr) => expr,
                PieceKind::If(condition) => {
                    self.nested(|p| p.if_directive(condition, (start, end), pieces))?
                }
                PieceKind::For(head) => self.nested(|p| p.for_directive(head, (start, end), pieces))?,
                PieceKind::Closer(_) => break,
            });
        }
        let span = self.span(from, to);
        if only_text {
            return Ok(parts.pop().unwrap_or_else(|| Expr::literal(Value::from(""), span)));
        }
        Ok(Expr::new(ExprKind::Template(parts), span))
    }

    fn if_directive(
        &mut self,
        condition: Expr,
        open: (usize, usize),
        pieces: &mut Remaining,
    ) -> Parsed<Expr> {
        let if_true = self.parts(open.1, pieces)?;
        let if_false = match take_closer(pieces, Closer::Else) {
            Some(end) => self.parts(end, pieces)?,
            None => Expr::literal(Value::from(""), self.span(open.0, open.1)),
        };
        let end = take_closer(pieces, Closer::EndIf).ok_or_else(|| self.unbalanced(open, Closer::EndIf))?;
        Ok(Expr::new(ExprKind::Conditional { condition, if_true, if_false }, self.span(open.0, end)))
    }

    fn for_directive(
        &mut self,
        head: LoopHead,
        open: (usize, usize),
        pieces: &mut Remaining,
    ) -> Parsed<Expr> {
        let value = self.parts(open.1, pieces)?;
        let end = take_closer(pieces, Closer::EndFor).ok_or_else(|| self.unbalanced(open, Closer::EndFor))?;
        let span = self.span(open.0, end);
        let each = Expr::new(head.finish(ForResult::Tuple, value, None), span.clone());
        Ok(Expr::new(ExprKind::Repetition(each), span))
    }

    fn unbalanced(&self, open: (usize, usize), wanted: Closer) -> Box<Diagnostic> {
        let detail = format!("This directive has no matching %{{ {} }}.", wanted.keyword());
        self.error(open.0, open.1, "Unbalanced template directive", detail)
    }
}

/// Consumes the next piece if it is this closer, and gives its end.
fn take_closer(pieces: &mut Remaining, wanted: Closer) -> Option<usize> {
    pieces
        .next_if(|piece| matches!(piece.kind, PieceKind::Closer(found) if found == wanted))
        .map(|piece| piece.end)
}

/// Removes the indentation that all lines share. Blank lines neither count nor change.
fn remove_indentation(pieces: &mut [Piece]) {
    let (mut shared, mut starts_line, mut indented) = (usize::MAX, true, Vec::new());
    for piece in pieces {
        let PieceKind::Text(text) = &mut piece.kind else {
            if std::mem::take(&mut starts_line) {
                return;
            }
            continue;
        };
        let ends_line = text.ends_with('\n');
        let indent = &text[..text.len() - text.trim_start().len()];
        if starts_line && !(ends_line && indent.len() == text.len()) {
            shared = shared.min(indent.graphemes(true).count());
            indented.push(text);
        }
        starts_line = ends_line;
    }
    for text in indented {
        let length: usize = text.graphemes(true).take(shared).map(str::len).sum();
        text.drain(..length);
    }
}
