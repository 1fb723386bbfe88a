//! Which files of a folder make up its module, and their text.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use arcstr::ArcStr;
use nigari_lang::{MAX_SOURCE_BYTES, parse_native};
use nigari_value::Diagnostic;
use serde::{Deserialize, Serialize};

use crate::clean_path;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SourceFile {
    /// The path from the root module's folder.
    pub name: ArcStr,
    pub text: ArcStr,
}

impl SourceFile {
    pub fn is_override(&self) -> bool {
        let name = self.name.rsplit('/').next().unwrap_or_default();
        stem(name).is_some_and(|stem| stem == "override" || stem.ends_with("_override"))
    }
}

/// The name without its extension, if it is that of a configuration file.
fn stem(name: &str) -> Option<&str> {
    let name = name.strip_suffix(".json").unwrap_or(name);
    name.strip_suffix(".tf").or_else(|| name.strip_suffix(".tofu")).filter(|_| !name.starts_with('.'))
}

/// The `.tofu` file that would hide this `.tf` file.
fn tofu_twin(name: &str) -> Option<String> {
    let twin = |old: &str, new: &str| name.strip_suffix(old).map(|stem| format!("{stem}{new}"));
    twin(".tf", ".tofu").or_else(|| twin(".tf.json", ".tofu.json"))
}

fn names(dir: &Path) -> io::Result<Vec<String>> {
    let mut names = BTreeSet::new();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if stem(&name).is_some() && !entry.file_type()?.is_dir() {
            names.insert(name);
        }
    }
    let visible = |name: &&String| tofu_twin(name).is_none_or(|twin| !names.contains(&twin));
    Ok(names.iter().filter(visible).cloned().collect())
}

/// Whether a folder holds any configuration file.
pub fn has_configuration(dir: &Path) -> bool {
    names(dir).is_ok_and(|names| !names.is_empty())
}

/// The files of the module in `dir`, which is relative to `root`, in order of name.
pub(crate) fn read_module(root: &Path, dir: &str) -> Result<Vec<SourceFile>, Diagnostic> {
    let names = names(&root.join(dir))
        .map_err(|error| Diagnostic::error("Cannot read a module's folder", format!("{dir}: {error}.")))?;
    let read = |name| {
        let name = clean_path(&format!("{dir}/{name}"));
        Ok(SourceFile { text: read_source(&root.join(&name), &name)?, name: name.into() })
    };
    names.into_iter().map(read).collect()
}

/// Reads a file that is to be parsed. Errors call it `name`.
pub fn read_text(path: &Path, name: &str) -> Result<ArcStr, Diagnostic> {
    let bytes = read_bytes(path, name)?;
    str::from_utf8(&bytes)
        .map(ArcStr::from)
        .map_err(|error| not_utf8(name, line_at(&bytes, error.valid_up_to())))
}

/// As [`read_text`], but a comment of native syntax may hold any bytes, as it may for OpenTofu.
pub(crate) fn read_source(path: &Path, name: &str) -> Result<ArcStr, Diagnostic> {
    let bytes = read_bytes(path, name)?;
    let first = match str::from_utf8(&bytes) {
        Ok(text) => return Ok(text.into()),
        Err(error) => line_at(&bytes, error.valid_up_to()),
    };
    // This stands in for each stray byte. It is a syntax error anywhere but in a comment.
    const PROBE: &str = " ${) ";
    let probed: String = bytes
        .utf8_chunks()
        .flat_map(|chunk| [chunk.valid(), if chunk.invalid().is_empty() { "" } else { PROBE }])
        .collect();
    let (file, text) = (ArcStr::from(name), String::from_utf8_lossy(&bytes));
    let Err(errors) = parse_native(&file, &probed) else { return Ok(text.as_ref().into()) };
    let lines: Vec<_> = bytes.split(|byte| *byte == b'\n').collect();
    let mut faulty = errors
        .iter()
        .filter_map(|error| Some(line_at(probed.as_bytes(), error.span.as_ref()?.range().start)));
    match faulty.find(|line| lines.get(line - 1).is_some_and(|line| str::from_utf8(line).is_err())) {
        Some(line) => Err(not_utf8(name, line)),
        // Parsing is going to report what else is wrong.
        None if !text.trim_start().starts_with(['{', '['])
            && parse_native(&file, &text).is_err()
            && !name.ends_with(".json") =>
        {
            Ok(text.as_ref().into())
        }
        None => Err(not_utf8(name, first)),
    }
}

fn read_bytes(path: &Path, name: &str) -> Result<Vec<u8>, Diagnostic> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_SOURCE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| unreadable(name, format!("{error}.")))?;
    if bytes.len() > MAX_SOURCE_BYTES {
        return Err(unreadable(
            name,
            format!("It is larger than the limit of {} MiB.", MAX_SOURCE_BYTES >> 20),
        ));
    }
    Ok(bytes)
}

fn line_at(bytes: &[u8], offset: usize) -> usize {
    1 + bytes.iter().take(offset).filter(|byte| **byte == b'\n').count()
}

fn not_utf8(name: &str, line: usize) -> Diagnostic {
    unreadable(name, format!("Line {line} is not valid UTF-8. Save the file in the UTF-8 encoding."))
}

fn unreadable(name: &str, cause: String) -> Diagnostic {
    Diagnostic::error(format!("Cannot read {name}"), cause)
}
