//! Parses tuples, objects and `for` expressions.

use arcstr::ArcStr;
use nigari_value::Value;

use super::Parsed;
use super::cursor::Parser;
use super::lexer::{Kind, Newlines, Token};
use crate::ast::{Expr, ExprKind, For, ForResult, ObjectItem};

/// `key, value in collection`, which `for` expressions and `for` directives share.
pub(super) struct LoopHead {
    key_name: Option<ArcStr>,
    value_name: ArcStr,
    collection: Expr,
}

impl LoopHead {
    pub fn finish(self, result: ForResult, value: Expr, condition: Option<Expr>) -> ExprKind {
        let Self { key_name, value_name, collection } = self;
        ExprKind::For(Box::new(For { key_name, value_name, collection, condition, value, result }))
    }
}

impl Parser<'_> {
    pub(super) fn tuple(&mut self) -> Parsed<Expr> {
        let open = self.advance();
        self.with_newlines(Newlines::Ignored, |parser| {
            if parser.eat_keyword("for") { parser.tuple_loop(open) } else { parser.elements(open) }
        })
    }

    pub(super) fn object(&mut self) -> Parsed<Expr> {
        let open = self.advance();
        if self.with_newlines(Newlines::Ignored, |parser| parser.eat_keyword("for")) {
            self.with_newlines(Newlines::Ignored, |parser| parser.object_loop(open))
        } else {
            self.with_newlines(Newlines::Significant, |parser| parser.items(open))
        }
    }

    fn elements(&mut self, open: Token) -> Parsed<Expr> {
        let mut elements = Vec::new();
        while !matches!(self.peek().kind, Kind::CloseBracket | Kind::End) {
            elements.push(self.expression()?);
            if !self.eat(Kind::Comma) {
                break;
            }
        }
        self.close(open, Kind::CloseBracket, "a comma or a closing bracket")?;
        Ok(self.node(open.start, ExprKind::Tuple(elements)))
    }

    fn items(&mut self, open: Token) -> Parsed<Expr> {
        let mut items = Vec::new();
        loop {
            while self.eat(Kind::Newline) {}
            if matches!(self.peek().kind, Kind::CloseBrace | Kind::End) {
                break;
            }
            let key = self.key()?;
            if !self.eat(Kind::Colon) {
                self.expect(Kind::Assign, "an equals sign after the key")?;
            }
            items.push(ObjectItem { key, value: self.expression()? });
            if !self.eat(Kind::Comma) && !self.eat(Kind::Newline) {
                break;
            }
        }
        self.close(open, Kind::CloseBrace, "a comma, a line break or a closing brace")?;
        Ok(self.node(open.start, ExprKind::Object(items)))
    }

    fn key(&mut self) -> Parsed<Expr> {
        let first = self.peek();
        let key = self.expression()?;
        if first.kind == Kind::Name && self.position == first.end {
            return Ok(self.node(first.start, ExprKind::BareKey(Value::from(self.text_of(first)))));
        }
        Ok(key)
    }

    pub(super) fn loop_head(&mut self) -> Parsed<LoopHead> {
        let mut value_name = self.name("a variable's name after \"for\"")?;
        let mut key_name = None;
        if self.eat(Kind::Comma) {
            key_name = Some(std::mem::replace(&mut value_name, self.name("a second variable's name")?));
        }
        if !self.eat_keyword("in") {
            return Err(self.unexpected("\"in\" and a collection"));
        }
        Ok(LoopHead { key_name, value_name, collection: self.expression()? })
    }

    fn tuple_loop(&mut self, open: Token) -> Parsed<Expr> {
        let head = self.loop_head()?;
        self.expect(Kind::Colon, "a colon after the collection")?;
        let value = self.expression()?;
        if matches!(self.peek().kind, Kind::Arrow | Kind::Ellipsis) {
            return Err(self.unexpected("a closing bracket (only a \"for\" in braces has keys)"));
        }
        let condition = self.filter()?;
        self.close(open, Kind::CloseBracket, "\"if\" or a closing bracket")?;
        Ok(self.node(open.start, head.finish(ForResult::Tuple, value, condition)))
    }

    fn object_loop(&mut self, open: Token) -> Parsed<Expr> {
        let head = self.loop_head()?;
        self.expect(Kind::Colon, "a colon after the collection")?;
        let key = self.expression()?;
        self.expect(Kind::Arrow, "=> and a value (a \"for\" in braces builds an object)")?;
        let value = self.expression()?;
        let result =
            if self.eat(Kind::Ellipsis) { ForResult::Groups { key } } else { ForResult::Object { key } };
        let condition = self.filter()?;
        self.close(open, Kind::CloseBrace, "\"if\" or a closing brace")?;
        Ok(self.node(open.start, head.finish(result, value, condition)))
    }

    fn filter(&mut self) -> Parsed<Option<Expr>> {
        self.eat_keyword("if").then(|| self.expression()).transpose()
    }
}
