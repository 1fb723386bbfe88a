//! Which files of a folder make up its module, and their text.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use arcstr::ArcStr;
use nigari_lang::MAX_SOURCE_BYTES;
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
        Ok(SourceFile { text: read_text(&root.join(&name), &name)?, name: name.into() })
    };
    names.into_iter().map(read).collect()
}

/// Reads a file that is to be parsed. Errors call it `name`.
pub fn read_text(path: &Path, name: &str) -> Result<ArcStr, Diagnostic> {
    let failed = |cause: String| Diagnostic::error(format!("Cannot read {name}"), cause);
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_SOURCE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| failed(format!("{error}.")))?;
    if bytes.len() > MAX_SOURCE_BYTES {
        return Err(failed(format!("It is larger than the limit of {} MiB.", MAX_SOURCE_BYTES >> 20)));
    }
    str::from_utf8(&bytes).map(ArcStr::from).map_err(|error| {
        let line = 1 + bytes.iter().take(error.valid_up_to()).filter(|byte| **byte == b'\n').count();
        failed(format!("Line {line} is not valid UTF-8. Save the file in the UTF-8 encoding."))
    })
}
