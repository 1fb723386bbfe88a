//! The built-in functions of the language, and those of the built-in provider. `try` and `can` belong to the
//! evaluator, since they need their arguments unevaluated.

mod budget;
mod call;
mod charset;
mod collection;
mod conversion;
mod crypto;
mod csv;
mod datetime;
mod encoding;
mod files;
mod filesystem;
mod format;
mod function;
mod gzip;
mod json;
mod list;
mod map;
mod network;
mod numeric;
mod pattern;
mod provider;
mod regex;
mod scan;
mod set;
mod signatures;
mod string;
mod template;
mod yaml;

#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use nigari_lang::{CallError, Scope};
use nigari_value::{Span, Value};

pub use crate::files::{Disk, FileError, FileKind, Files};
use crate::function::Function;
pub use crate::function::call_with_signature;
pub use crate::provider::call_builtin_provider;
pub use crate::signatures::signatures;
pub use crate::yaml::read::document as read_yaml;

/// What functions may know besides their arguments.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub files: &'a dyn Files,
    pub impure: Impure,
    /// In RFC 3339. Without it, `plantimestamp()` is unknown.
    pub plan_timestamp: Option<&'a str>,
    /// The caller, to which a template's function calls go.
    pub scope: &'a dyn Scope,
}

/// What to do with a function whose result differs from call to call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Impure {
    /// Give an unknown result, as a plan must.
    Unknown,
    Evaluate,
}

const EVALUATOR_FUNCTIONS: [&str; 2] = ["try", "can"];

static FUNCTIONS: LazyLock<foldhash::HashMap<&'static str, Function>> = LazyLock::new(|| {
    let families = [
        collection::functions,
        conversion::functions,
        crypto::functions,
        csv::functions,
        datetime::functions,
        encoding::functions,
        filesystem::functions,
        format::functions,
        json::functions,
        list::functions,
        map::functions,
        network::functions,
        numeric::functions,
        regex::functions,
        set::functions,
        string::functions,
        template::functions,
        yaml::functions,
    ];
    families.iter().flat_map(|family| family()).map(|function| (function.name, function)).collect()
});

fn bare(name: &str) -> &str {
    name.strip_prefix("core::").unwrap_or(name)
}

/// Calls the function of that name, which may start with `core::`.
pub fn call(name: &str, arguments: &[Value], span: &Span, context: &Context) -> Result<Value, CallError> {
    let Some(function) = FUNCTIONS.get(bare(name)) else {
        let names = FUNCTIONS.keys().copied().chain(EVALUATOR_FUNCTIONS);
        return Err(CallError::NoSuchFunction { suggestion: nigari_value::nearest_name(bare(name), names) });
    };
    function.call(arguments, span, context)
}

pub fn exists(name: &str) -> bool {
    FUNCTIONS.contains_key(bare(name)) || EVALUATOR_FUNCTIONS.contains(&bare(name))
}

/// Whether the function's result differs from call to call.
pub fn is_impure(name: &str) -> bool {
    FUNCTIONS.get(bare(name)).is_some_and(|function| function.impure)
}

/// Whether the function's result comes from the disk.
pub fn reads_files(name: &str) -> bool {
    let name = bare(name);
    name.starts_with("file") || name == "templatefile"
}
