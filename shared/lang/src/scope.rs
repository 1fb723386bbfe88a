//! What evaluation asks of its surroundings: the values of free names, and functions.

use nigari_value::{Diagnostic, Diagnostics, Span, Value};

use crate::ast::{Expr, Traversal};

pub trait Scope {
    /// Gives the value of a free name. The scope may consume any number of the steps after it, so that
    /// `a.b[k].id` need not build all of `a.b`; the evaluator applies the rest.
    fn resolve(&self, traversal: &Traversal, keys: &dyn Keys) -> Result<Resolved, Error>;

    /// Calls a function, named as it is written. The arguments are expanded, but not yet counted or
    /// converted, and keep their marks. `try` and `can` never arrive here.
    fn call(&self, name: &str, arguments: &[Value], span: &Span) -> Result<Value, CallError>;
}

/// The place where a traversal stands, for a scope that wants to look at its index keys.
pub trait Keys {
    /// Evaluates the key of an index step, with the names that are bound there.
    fn evaluate(&self, key: &Expr) -> Result<Value, Error>;

    /// Whether a `for` or a dynamic block binds this name there.
    fn binds(&self, name: &str) -> bool;
}

#[derive(Clone, Debug)]
pub struct Resolved {
    pub value: Value,
    /// How many of the traversal's steps `value` already accounts for.
    pub consumed: usize,
}

/// A failed evaluation. The diagnostics may be empty, when a scope has reported the cause elsewhere.
#[derive(Clone, Debug)]
pub struct Error {
    pub kind: ErrorKind,
    pub diagnostics: Diagnostics,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ErrorKind {
    /// `try` and `can` catch it, and a branch that is not taken drops it.
    Ordinary,
    /// It passes through `try` and `can`, but a branch that is not taken drops it.
    Uncatchable,
    /// It ends the evaluation wherever it arises.
    Fatal,
}

impl Error {
    pub fn new(kind: ErrorKind, diagnostics: impl Into<Diagnostics>) -> Self {
        Self { kind, diagnostics: diagnostics.into() }
    }

    pub fn fatal(diagnostics: impl Into<Diagnostics>) -> Self {
        Self::new(ErrorKind::Fatal, diagnostics)
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::new(ErrorKind::Ordinary, diagnostic)
    }
}

impl From<Diagnostics> for Error {
    fn from(diagnostics: Diagnostics) -> Self {
        Self::new(ErrorKind::Ordinary, diagnostics)
    }
}

impl From<Error> for Diagnostics {
    fn from(error: Error) -> Self {
        error.diagnostics
    }
}

/// Why a function call failed. The evaluator adds the function's name and the source range.
#[derive(Clone, Debug)]
pub enum CallError {
    NoSuchFunction {
        suggestion: Option<String>,
    },
    /// The argument at `index`, counted from 0 after expansion, is unsuitable.
    Argument {
        index: usize,
        message: String,
    },
    Failed(String),
    /// Passed on with its kind. A diagnostic without a source range gets the call's.
    Other(Error),
}

impl From<Error> for CallError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}
