//! Parses JSON syntax into expressions. Unlike a general JSON library it keeps source ranges, the order
//! of properties, repeated names and exact numbers, all of which have a meaning in a configuration.

use arcstr::ArcStr;
use nigari_value::{Diagnostic, Value};
use serde_json::value::RawValue;

use super::Parsed;
use super::cursor::{Offsets, Parser};
use super::expression::keyword_value;
use crate::ast::{Expr, ExprKind, ObjectItem};

impl Parser<'_> {
    pub(super) fn json_document(&mut self) -> Parsed<Expr> {
        let root = self.json_value()?;
        self.skip_json_space();
        if self.rest().is_empty() {
            Ok(root)
        } else {
            Err(self.unexpected_json("nothing more after the value"))
        }
    }

    fn json_value(&mut self) -> Parsed<Expr> {
        self.skip_json_space();
        let start = self.position;
        let kind = if self.eat_text("{") {
            ExprKind::JsonObject(self.nested(|parser| parser.json_list("}", Self::json_property))?)
        } else if self.eat_text("[") {
            ExprKind::Tuple(self.nested(|parser| parser.json_list("]", Self::json_value))?)
        } else if self.rest().starts_with('"') {
            return self.json_string();
        } else {
            return self.json_word();
        };
        Ok(self.node(start, kind))
    }

    fn json_list<T>(&mut self, closer: &str, item: fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat_json(closer) {
            if !items.is_empty() && !self.eat_json(",") {
                return Err(self.unexpected_json(&format!("a comma or {closer}")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn json_property(&mut self) -> Parsed<ObjectItem> {
        self.skip_json_space();
        if !self.rest().starts_with('"') {
            return Err(self.unexpected_json("a property's name in double quotes"));
        }
        let key = self.json_string()?;
        if !self.eat_json(":") {
            return Err(self.unexpected_json("a colon after the property's name"));
        }
        Ok(ObjectItem { key, value: self.json_value()? })
    }

    fn json_string(&mut self) -> Parsed<Expr> {
        let start = self.position;
        let mut strings = serde_json::Deserializer::from_str(self.rest()).into_iter::<String>();
        let Some(Ok(text)) = strings.next() else {
            let detail = "This string is not closed on its line, or has a control character or an escape \
                          that JSON does not allow.";
            return Err(self.error(start, start + 1, "Invalid JSON", detail));
        };
        self.position += strings.byte_offset();
        let span = self.span_from(start);
        let template = if text.contains("${") || text.contains("%{") {
            let mut inner = Parser::new(self.file, &text, Offsets::of_string(&text, &span));
            inner.depth = self.depth;
            inner.bare_template().map_err(|error| (*error).into())
        } else {
            Ok(Expr::literal(Value::from(text.as_str()), span.clone()))
        };
        Ok(Expr::new(ExprKind::JsonString { text: ArcStr::from(text), template }, span))
    }

    /// A number, `true`, `false` or `null`.
    fn json_word(&mut self) -> Parsed<Expr> {
        let (start, rest) = (self.position, self.rest());
        let in_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '+' | '-' | '.');
        let word = rest.split(|c| !in_word(c)).next().unwrap_or_default();
        if serde_json::from_str::<&RawValue>(word).is_err() {
            return Err(self.unexpected_json("a JSON value"));
        }
        self.position += word.len();
        match keyword_value(word) {
            Some(value) => Ok(self.node(start, ExprKind::Literal(value))),
            None => self.number_at(start, self.position),
        }
    }

    fn skip_json_space(&mut self) {
        self.position = self.text.len() - self.rest().trim_start_matches([' ', '\t', '\r', '\n']).len();
    }

    fn eat_json(&mut self, punctuation: &str) -> bool {
        self.skip_json_space();
        self.eat_text(punctuation)
    }

    fn unexpected_json(&self, wanted: &str) -> Box<Diagnostic> {
        let next = self.rest().chars().next();
        let found = match next {
            None => "the end of the file".to_owned(),
            Some('/' | '#') => "a comment, which JSON does not allow".to_owned(),
            Some(character) => format!("{character:?}"),
        };
        let end = self.position + next.map_or(0, char::len_utf8);
        self.error(self.position, end, "Invalid JSON", format!("Expected {wanted}, but found {found}."))
    }
}
