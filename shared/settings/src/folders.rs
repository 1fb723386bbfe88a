//! A path or a glob that names folders.

use std::fmt;
use std::path::{Component, Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use nigari_value::Diagnostic;

/// In a glob, `*` stays within a folder's name and `**` does not.
pub struct Folders {
    text: String,
    /// The file and line that it stands in.
    place: String,
    base: PathBuf,
    glob: Option<GlobMatcher>,
}

impl Folders {
    pub(crate) fn new(base: &Path, text: &str, place: String) -> Result<Self, Diagnostic> {
        let mut folders = Self { text: text.to_owned(), place, base: base.to_owned(), glob: None };
        if text.is_empty() {
            return Err(folders.error("names no folder; the file's own is \".\""));
        }
        if text.contains(['*', '?', '[', '{']) {
            let whole = normalize(&Path::new(&globset::escape(&base.to_string_lossy())).join(text));
            let glob = GlobBuilder::new(&whole.to_string_lossy()).literal_separator(true).build();
            let glob = glob.map_err(|cause| folders.error(format_args!("is no glob: {}", cause.kind())))?;
            folders.glob = Some(glob.compile_matcher());
        }
        Ok(folders)
    }

    /// The one folder that it names, unless it is a glob.
    pub fn path(&self) -> Option<PathBuf> {
        self.glob.is_none().then(|| normalize(&self.base.join(&self.text)))
    }

    /// `dir` is absolute.
    pub fn matches(&self, dir: &Path) -> bool {
        self.glob.as_ref().map_or_else(|| self.path().as_deref() == Some(dir), |glob| glob.is_match(dir))
    }

    /// Whether all that it can name is `dir` or lies below it.
    pub fn is_below(&self, dir: &Path) -> bool {
        normalize(&self.base.join(&self.text)).starts_with(dir)
    }

    /// An error at its line. `predicate` completes a sentence about it.
    pub fn error(&self, predicate: impl fmt::Display) -> Diagnostic {
        crate::invalid(&self.place, format_args!("{:?} {predicate}", self.text))
    }
}

/// Resolves `.` and `..` in an absolute path by its text alone.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(normal.pop()),
            other => normal.push(other),
        }
    }
    normal
}
