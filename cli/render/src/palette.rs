//! The colours of text for people.

/// Escape sequences to put into text; all are empty where there is no colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Palette {
    pub bold: &'static str,
    pub dim: &'static str,
    pub red: &'static str,
    pub green: &'static str,
    pub yellow: &'static str,
    pub cyan: &'static str,
    pub reset: &'static str,
}

impl Palette {
    pub const PLAIN: Self = Self { bold: "", dim: "", red: "", green: "", yellow: "", cyan: "", reset: "" };
    pub const COLOURED: Self = Self {
        bold: "\x1b[1m",
        dim: "\x1b[90m",
        red: "\x1b[31m",
        green: "\x1b[32m",
        yellow: "\x1b[33m",
        cyan: "\x1b[36m",
        reset: "\x1b[0m",
    };
}
