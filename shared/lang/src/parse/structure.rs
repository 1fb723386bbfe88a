//! Parses the arguments and blocks of native syntax.

use foldhash::HashSet;
use nigari_value::{Diagnostics, Span};

use super::Parsed;
use super::cursor::Parser;
use super::lexer::{Kind, Token};
use super::text::Quoting;
use crate::body::{Attribute, Block, Body, Content, Label, repeated_argument};

/// More syntax errors than this in one file are probably one mistake.
const MAX_ERRORS: usize = 10;

#[derive(Default)]
struct Items<'a> {
    content: Content,
    names: HashSet<&'a str>,
}

impl Items<'_> {
    fn into_body(self, span: Span) -> Body {
        Body::new(self.content.attributes, self.content.blocks, span)
    }
}

impl<'a> Parser<'a> {
    /// Reports at most one error for each top-level block.
    pub(super) fn file(&mut self) -> Result<Body, Diagnostics> {
        let (mut items, mut errors) = (Items::default(), Vec::new());
        loop {
            while self.eat(Kind::Newline) {}
            if self.peek().kind == Kind::End {
                break;
            }
            if let Err(error) = self.item(&mut items) {
                errors.push(*error);
                if errors.len() == MAX_ERRORS || !self.skip_to_next_block() {
                    break;
                }
            }
        }
        if errors.is_empty() {
            Ok(items.into_body(self.span_from(0)))
        } else {
            Err(errors.into_iter().collect())
        }
    }

    /// Looks for an unindented block header after an unindented closing brace.
    fn skip_to_next_block(&mut self) -> bool {
        while let Some(offset) = self.rest().find("\n}") {
            self.position += offset + 2;
            while self.eat(Kind::Newline) {}
            let (before, name) = (self.position, self.advance());
            let is_header =
                name.kind == Kind::Name && matches!(self.peek().kind, Kind::Quote | Kind::OpenBrace);
            if is_header && name.start == before {
                self.position = before;
                return true;
            }
            if matches!(name.kind, Kind::Invalid(_)) {
                break;
            }
        }
        false
    }

    fn item(&mut self, items: &mut Items<'a>) -> Parsed<()> {
        if self.peek().kind == Kind::Quote {
            return Err(self.unexpected("the name of an argument or a block, without quotes"));
        }
        let name = self.expect(Kind::Name, "an argument or a block")?;
        match self.peek().kind {
            Kind::Assign => self.attribute(name, items)?,
            Kind::Name | Kind::Quote | Kind::OpenBrace => items.content.blocks.push(self.block(name)?),
            _ => return Err(self.unexpected("an equals sign and a value, or a block in braces")),
        }
        if self.peek().kind != Kind::End {
            self.expect(Kind::Newline, "a line break (each argument and block has its own lines)")?;
        }
        Ok(())
    }

    fn attribute(&mut self, name: Token, items: &mut Items<'a>) -> Parsed<()> {
        self.expect(Kind::Assign, "an equals sign (a block on one line holds one argument and no blocks)")?;
        let attribute = Attribute {
            name: self.text_of(name).into(),
            expr: self.expression()?,
            name_span: self.span(name.start, name.end),
            span: self.span_from(name.start),
        };
        if !items.names.insert(self.text_of(name)) {
            return Err(Box::new(repeated_argument(&attribute)));
        }
        items.content.attributes.push(attribute);
        Ok(())
    }

    fn block(&mut self, kind: Token) -> Parsed<Block> {
        let mut labels = Vec::new();
        while matches!(self.peek().kind, Kind::Name | Kind::Quote) {
            labels.push(self.label()?);
        }
        let span = self.span_from(kind.start);
        let open = self.expect(Kind::OpenBrace, "the block's opening brace, on the line of its header")?;
        let body = self.nested(|parser| parser.block_items(open))?.into_body(span.clone());
        Ok(Block {
            kind: self.text_of(kind).into(),
            labels,
            body,
            kind_span: self.span(kind.start, kind.end),
            span,
        })
    }

    fn block_items(&mut self, open: Token) -> Parsed<Items<'a>> {
        let mut items = Items::default();
        if self.peek().kind == Kind::Name {
            let name = self.advance();
            self.attribute(name, &mut items)?;
            self.close(open, Kind::CloseBrace, "a closing brace (a block on one line holds one argument)")?;
            return Ok(items);
        }
        loop {
            while self.eat(Kind::Newline) {}
            if matches!(self.peek().kind, Kind::CloseBrace | Kind::End) {
                self.close(open, Kind::CloseBrace, "a closing brace")?;
                return Ok(items);
            }
            self.item(&mut items)?;
        }
    }

    fn label(&mut self) -> Parsed<Label> {
        let token = self.advance();
        if token.kind == Kind::Name {
            return Ok(Label { text: self.text_of(token).into(), span: self.span_from(token.start) });
        }
        let text = self.literal_text(Quoting::Quoted)?;
        if self.rest().starts_with(['$', '%']) {
            let detail = "A block's label is fixed text, so it cannot contain ${ or %{.";
            return Err(self.error(self.position, self.position + 2, "Template in a label", detail));
        }
        self.closing_quote(token.start)?;
        Ok(Label { text: text.into(), span: self.span_from(token.start) })
    }
}
