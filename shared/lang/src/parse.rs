//! Turns source text into bodies and expressions.

mod collection;
mod cursor;
mod expression;
mod json;
mod lexer;
mod structure;
mod template;
mod text;

use arcstr::ArcStr;
use nigari_value::{Diagnostic, Diagnostics, Span};

use self::cursor::{Offsets, Parser};
pub use self::lexer::number_length;
use crate::ast::Expr;
use crate::body::Body;

/// The largest file, template or expression that is parsed.
pub const MAX_SOURCE_BYTES: usize = 64 << 20;

/// How deeply blocks, brackets, operators and templates may nest. It bounds the stack that parsing,
/// evaluating and dropping a tree need.
pub const MAX_NESTING: usize = 200;

/// Boxed, to keep the frames of the recursive descent small.
type Parsed<T> = Result<T, Box<Diagnostic>>;

/// Parses a file in JSON syntax if its name ends in `.json`, and otherwise in native syntax.
pub fn parse_file(file: &ArcStr, text: &str) -> Result<Body, Diagnostics> {
    if file.ends_with(".json") { parse_json(file, text) } else { parse_native(file, text) }
}

pub fn parse_native(file: &ArcStr, text: &str) -> Result<Body, Diagnostics> {
    open(file, text)?.file()
}

pub fn parse_json(file: &ArcStr, text: &str) -> Result<Body, Diagnostics> {
    let root = open(file, text)?.json_document().map_err(|error| *error)?;
    if root.as_literal().is_some_and(nigari_value::Value::is_null) {
        let detail = "This file holds only null. It must be an object, or an array of objects.";
        return Err(Diagnostic::error("Wrong kind of JSON value", detail).at(&root.span).into());
    }
    Ok(Body::from_json(&root)?)
}

pub fn parse_expression(file: &ArcStr, text: &str) -> Result<Expr, Diagnostics> {
    Ok(open(file, text)?.whole_expression().map_err(|error| *error)?)
}

/// Parses a template that has no quotes around it, such as a template file.
pub fn parse_template(file: &ArcStr, text: &str) -> Result<Expr, Diagnostics> {
    Ok(open(file, text)?.bare_template().map_err(|error| *error)?)
}

/// Parses the text of the quoted string at `span` as an expression.
pub(crate) fn parse_quoted_expression(text: &str, span: &Span) -> Result<Expr, Diagnostic> {
    Parser::new(&span.file, text, Offsets::of_string(text, span)).whole_expression().map_err(|error| *error)
}

fn open<'a>(file: &'a ArcStr, text: &'a str) -> Result<Parser<'a>, Diagnostic> {
    let mut parser = Parser::new(file, text, Offsets::Offset(0));
    if text.len() > MAX_SOURCE_BYTES {
        let detail =
            format!("{file} has {} bytes, and the limit is {} MiB.", text.len(), MAX_SOURCE_BYTES >> 20);
        return Err(Diagnostic::error("Source text is too large", detail));
    }
    parser.eat_text("\u{feff}");
    Ok(parser)
}
