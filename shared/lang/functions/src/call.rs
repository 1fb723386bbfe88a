//! One call in progress: typed access to its arguments, and its errors.

use std::fmt::Display;

use nigari_lang::CallError;
use nigari_value::{Marks, Number, Span, Type, Value, convert};

use crate::Context;
use crate::budget::afford;

pub type Outcome<T = Value> = Result<T, CallError>;

/// The longest string that a function builds by repeating or expanding its input.
pub const MAX_TEXT_BYTES: usize = 256 << 20;

pub fn failed(message: impl Display) -> CallError {
    CallError::Failed(message.to_string())
}

pub fn bad_argument(index: usize, message: impl Display) -> CallError {
    CallError::Argument { index, message: message.to_string() }
}

pub fn check_text_length(bytes: usize) -> Outcome<()> {
    if bytes > MAX_TEXT_BYTES {
        return Err(failed(format!("the result would be longer than {} MiB", MAX_TEXT_BYTES >> 20)));
    }
    // The text is copied into the value.
    afford(|| 2 * bytes)
}

pub struct Call<'a> {
    /// Counted and converted as the function's parameters say.
    pub args: &'a [Value],
    /// As the caller gave them, with all their marks.
    pub given: &'a [Value],
    pub span: &'a Span,
    pub context: &'a Context<'a>,
}

impl<'a> Call<'a> {
    pub fn expected(&self, index: usize, what: &str) -> CallError {
        let value = &self.args[index];
        let found = if value.is_null() { "null".into() } else { value.ty().friendly_name() };
        bad_argument(index, format!("expected {what}, found {found}"))
    }

    pub fn text(&self, index: usize) -> Outcome<&'a str> {
        self.args[index].as_str().ok_or_else(|| self.expected(index, "a string"))
    }

    pub fn number(&self, index: usize) -> Outcome<&'a Number> {
        self.args[index].as_number().ok_or_else(|| self.expected(index, "a number"))
    }

    pub fn integer(&self, index: usize) -> Outcome<i64> {
        self.number(index)?
            .to_i64()
            .ok_or_else(|| bad_argument(index, "it must be a whole number that fits 64 bits"))
    }

    pub fn count(&self, index: usize) -> Outcome<usize> {
        self.integer(index)?.try_into().map_err(|_| bad_argument(index, "it cannot be negative"))
    }

    /// The elements of a list, set or tuple.
    pub fn items(&self, index: usize) -> Outcome<&'a [Value]> {
        self.args[index].as_items().ok_or_else(|| self.expected(index, "a list, set or tuple"))
    }

    /// The elements of a known list of strings.
    pub fn texts(&self, index: usize) -> Outcome<Vec<&'a str>> {
        let text = |(at, item): (usize, &'a Value)| {
            item.as_str().ok_or_else(|| bad_argument(index, format!("element {at} is null")))
        };
        self.items(index)?.iter().enumerate().map(text).collect()
    }

    pub fn ty(&self, index: usize) -> &'a Type {
        self.args[index].ty()
    }

    /// The element type of a collection.
    pub fn element(&self, index: usize) -> Type {
        self.ty(index).element().cloned().unwrap_or(Type::Dynamic)
    }

    pub fn converted(&self, index: usize, ty: &Type) -> Outcome {
        convert(&self.args[index], ty).map_err(|error| bad_argument(index, error))
    }

    /// The marks on the arguments themselves, of those parameters that keep them.
    pub fn marks(&self) -> Marks {
        self.args.iter().map(Value::marks).collect()
    }

    pub fn is_wholly_known(&self) -> bool {
        self.args.iter().all(Value::is_wholly_known)
    }

    /// The argument for a message: hidden if it is marked.
    pub fn shown(&self, index: usize) -> &'a impl Display {
        &self.given[index]
    }

    /// An error whose `detail` may quote the argument, and is therefore left out if that is marked.
    pub fn invalid(&self, index: usize, problem: &str, detail: impl Display) -> CallError {
        if !self.given[index].deep_marks().is_secret() {
            bad_argument(index, format!("{problem}: {detail}"))
        } else {
            bad_argument(index, problem)
        }
    }
}
