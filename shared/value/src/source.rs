//! Source files and ranges in them.

use std::collections::BTreeMap;

use arcstr::ArcStr;
use serde::{Deserialize, Serialize};
use unicode_segmentation::UnicodeSegmentation;

/// A range of bytes in a named file.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Span {
    pub file: ArcStr,
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn new(file: impl Into<ArcStr>, start: u32, end: u32) -> Self {
        Self { file: file.into(), start, end }
    }

    /// The smallest range that covers both.
    #[must_use]
    pub fn to(&self, other: &Span) -> Span {
        Self::new(&self.file, self.start.min(other.start), self.end.max(other.end))
    }

    pub fn range(&self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// A line and a column, both counted from 1; columns count graphemes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

/// The text of each file, by the name that spans use.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sources(BTreeMap<ArcStr, ArcStr>);

impl Sources {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn insert(&mut self, file: impl Into<ArcStr>, text: impl Into<ArcStr>) {
        self.0.insert(file.into(), text.into());
    }

    pub fn extend(&mut self, other: &Sources) {
        self.0.extend(other.0.clone());
    }

    pub fn get(&self, file: &str) -> Option<&ArcStr> {
        self.0.get(file)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&ArcStr, &ArcStr)> {
        self.0.iter()
    }

    /// The text that the span covers.
    pub fn text(&self, span: &Span) -> Option<&str> {
        self.get(&span.file)?.get(span.range())
    }

    pub fn position(&self, file: &str, offset: u32) -> Option<Position> {
        let before = self.get(file)?.get(..offset as usize)?;
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        Some(Position {
            line: before.matches('\n').count() + 1,
            column: before[line_start..].graphemes(true).count() + 1,
        })
    }

    /// `main.tf:3:7`, or the file's name alone if its text is not here.
    pub fn locate(&self, span: &Span) -> String {
        match self.position(&span.file, span.start) {
            Some(Position { line, column }) => format!("{}:{line}:{column}", span.file),
            None => span.file.to_string(),
        }
    }
}

/// Names only, since variable files hold secrets.
impl std::fmt::Debug for Sources {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
