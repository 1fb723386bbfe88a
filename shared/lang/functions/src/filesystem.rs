//! Functions on paths, and those that read files.

use std::path::Path;

use base64::Engine;
use globset::GlobBuilder;
use nigari_lang::{CallError, Error, ErrorKind};
use nigari_value::{Diagnostic, Type, Value};

use crate::budget::afford;
use crate::call::{Call, Outcome, bad_argument};
use crate::encoding::BASE64;
use crate::function::{Function, STRING};
use crate::{FileError, FileKind};

pub fn functions() -> Vec<Function> {
    let on_path = |name, run: fn(&Call, &str) -> Outcome<String>| {
        Function::new(name, [STRING], Type::String, move |call| run(call, call.text(0)?).map(Value::from))
    };
    let on_file = |name, ty, run: fn(&Call) -> Outcome| {
        Function::new(name, [STRING.marked()], ty, move |call| Ok(run(call)?.with_marks(call.marks())))
    };
    vec![
        on_path("abspath", |call, path| Ok(absolute(call, path))),
        on_path("basename", |_, path| Ok(basename(path).into())),
        on_path("dirname", |_, path| Ok(clean(&path[..path.rfind('/').map_or(0, |slash| slash + 1)]))),
        on_path("pathexpand", expand_home),
        on_file("file", Type::String, |call| read_text(call).map(Value::from)),
        on_file("filebase64", Type::String, |call| Ok(BASE64.encode(read_to_copy(call, 3)?).into())),
        on_file("fileexists", Type::Bool, fileexists),
        Function::new("fileset", [STRING.marked(), STRING.marked()], Type::set(Type::String), fileset),
    ]
}

/// The shortest equivalent path, found without looking at any file.
fn clean(path: &str) -> String {
    let rooted = path.starts_with('/');
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            ".." if parts.last().is_some_and(|last| *last != "..") => _ = parts.pop(),
            ".." if rooted => {}
            "" | "." => {}
            _ => parts.push(part),
        }
    }
    match (rooted, parts.join("/")) {
        (true, path) => format!("/{path}"),
        (false, path) if path.is_empty() => ".".into(),
        (false, path) => path,
    }
}

fn absolute(call: &Call, path: &str) -> String {
    clean(&call.context.files.cwd().join(path).to_string_lossy())
}

fn basename(path: &str) -> &str {
    match path.rsplit('/').find(|part| !part.is_empty()) {
        Some(name) => name,
        None if path.is_empty() => ".",
        None => "/",
    }
}

fn expand_home(call: &Call, path: &str) -> Outcome<String> {
    let Some(rest) = path.strip_prefix('~') else { return Ok(path.into()) };
    if !rest.is_empty() && !rest.starts_with(['/', '\\']) {
        return Err(bad_argument(0, "~ cannot name another user's home folder"));
    }
    let home =
        call.context.files.home().ok_or_else(|| bad_argument(0, "the home folder is not known; set HOME"))?;
    Ok(clean(&format!("{}/{rest}", home.display())))
}

fn path_argument(call: &Call) -> Outcome<String> {
    Ok(clean(&expand_home(call, call.text(0)?)?))
}

fn unreadable(call: &Call, error: FileError) -> CallError {
    let message = format!("cannot read {}: {error}", call.shown(0));
    match error {
        FileError::OutsideBundle => {
            let diagnostic = Diagnostic::error("File outside the bundle", format!("The run {message}."));
            Error::new(ErrorKind::Uncatchable, diagnostic).into()
        }
        FileError::OverBudget(diagnostic) => Error::fatal(*diagnostic).into(),
        FileError::NotFound | FileError::Io(_) => bad_argument(0, message),
    }
}

/// The contents of the file that the first argument names.
pub fn read(call: &Call) -> Outcome<Vec<u8>> {
    call.context.files.read(Path::new(&path_argument(call)?)).map_err(|error| unreadable(call, error))
}

/// As [`read`], for a result that takes the file's size so many `times` more.
fn read_to_copy(call: &Call, times: usize) -> Outcome<Vec<u8>> {
    let contents = read(call)?;
    afford(|| times * contents.len())?;
    Ok(contents)
}

pub fn read_text(call: &Call) -> Outcome<String> {
    String::from_utf8(read_to_copy(call, 1)?).map_err(|_| {
        bad_argument(0, format!("{} is not UTF-8 text; filebase64 reads any file", call.shown(0)))
    })
}

fn fileexists(call: &Call) -> Outcome {
    match call.context.files.kind(Path::new(&path_argument(call)?)) {
        Ok(FileKind::Regular) => Ok(true.into()),
        Ok(FileKind::Folder) => Err(bad_argument(0, format!("{} is a folder, not a file", call.shown(0)))),
        Ok(FileKind::Special) => {
            Err(bad_argument(0, format!("{} is a device, pipe or socket", call.shown(0))))
        }
        Err(FileError::NotFound) => Ok(false.into()),
        Err(error) => Err(unreadable(call, error)),
    }
}

/// `path` as seen from `base`; both are absolute and clean.
fn relative(base: &str, path: &str) -> String {
    let [base, path] =
        [base, path].map(|path| path.split('/').filter(|part| !part.is_empty()).collect::<Vec<_>>());
    let shared = base.iter().zip(&path).take_while(|(a, b)| a == b).count();
    [&vec![".."; base.len() - shared], &path[shared..]].concat().join("/")
}

fn fileset(call: &Call) -> Outcome {
    let base = clean(call.text(0)?);
    let whole = clean(&format!("{base}/{}", call.text(1)?));
    // Only the folder before the first wildcard is listed, and no deeper than the pattern reaches.
    let literal = &whole[..whole.find(['*', '?', '[', '{', '\\']).unwrap_or(whole.len())];
    let (folder, pattern) = whole.split_at(literal.rfind('/').map_or(0, |slash| slash + 1));
    let depth = if pattern.contains("**") { usize::MAX } else { pattern.split('/').count() };
    // In OpenTofu a backslash escapes only in a pattern that has special characters.
    let escapes = pattern.contains(['*', '?', '[', ']', '{', '}']);
    let glob = GlobBuilder::new(pattern)
        .literal_separator(true)
        .backslash_escape(escapes)
        .empty_alternates(true)
        .build();
    let glob =
        glob.map_err(|error| call.invalid(1, "it is not a valid pattern", error.kind()))?.compile_matcher();
    let files = match call.context.files.list(Path::new(&clean(folder)), depth) {
        Err(FileError::NotFound) => Vec::new(),
        listed => listed.map_err(|error| unreadable(call, error))?,
    };
    let (base, folder) = (absolute(call, &base), absolute(call, folder));
    let matching = files.iter().filter(|file| glob.is_match(file));
    let names = matching.map(|file| relative(&base, &format!("{folder}/{}", file.display())).into());
    Ok(Value::set(Type::String, names).with_marks(call.marks()))
}
