//! Reads the console's entries, from a line editor with history or from a pipe.

use std::io::{self, IsTerminal};

use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};

use crate::error::{OrFail, Result};

const UNREADABLE: &str = "Cannot read the input";

pub struct Input(Option<DefaultEditor>);

impl Input {
    pub fn open() -> Result<Self> {
        let editor = || DefaultEditor::with_config(Config::builder().auto_add_history(true).build());
        Ok(Self(io::stdin().is_terminal().then(editor).transpose().or_fail(UNREADABLE)?))
    }

    pub fn is_typed(&self) -> bool {
        self.0.is_some()
    }

    /// Reads lines while a bracket is open or a line ends in a backslash. `None` is the end of the input.
    pub fn entry(&mut self) -> Result<Option<String>> {
        let (mut entry, mut open) = (String::new(), 0);
        loop {
            let line = match self.line(if entry.is_empty() { "> " } else { ". " }) {
                Err(ReadlineError::Eof) => return Ok(Some(entry).filter(|entry| !entry.is_empty())),
                // Ctrl-C drops what has been typed, or leaves if nothing has.
                Err(ReadlineError::Interrupted) => return Ok((!entry.is_empty()).then(String::new)),
                line => line.or_fail(UNREADABLE)?,
            };
            let line = line.trim_start_matches('\u{feff}').trim_end();
            let continued = line.strip_suffix('\\');
            open += opened(line);
            entry.extend([continued.unwrap_or(line), "\n"]);
            if open <= 0 && continued.is_none() {
                return Ok(Some(entry));
            }
        }
    }

    fn line(&mut self, prompt: &str) -> rustyline::Result<String> {
        match &mut self.0 {
            Some(editor) => editor.readline(prompt),
            None => Ok(io::stdin().lines().next().ok_or(ReadlineError::Eof)??),
        }
    }
}

/// How many more brackets a line opens than it closes, outside its strings and comments.
fn opened(line: &str) -> isize {
    let (mut count, mut quoted, mut rest) = (0, false, line.as_bytes());
    // The count at the start of each `${` or `%{` that is open.
    let mut sequences = Vec::new();
    loop {
        let mut length = 1;
        match (quoted, rest) {
            (_, []) | (false, [b'#', ..] | [b'/', b'/', ..]) => return count,
            (_, [b'"', ..]) => quoted = !quoted,
            (true, [b'\\', _, ..]) => length = 2,
            (true, [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..]) => length = 3,
            (true, [b'$' | b'%', b'{', ..]) => {
                sequences.push(count);
                quoted = false;
            }
            (false, [b'/', b'*', comment @ ..]) => {
                length = comment.windows(2).position(|pair| pair == b"*/").map_or(rest.len(), |end| end + 4);
            }
            (false, [b'(' | b'[' | b'{', ..]) => count += 1,
            (false, [b')' | b']' | b'}', ..]) => {
                count -= 1;
                quoted = sequences.pop_if(|start| *start == count).is_some();
            }
            _ => {}
        }
        rest = &rest[length..];
    }
}

#[cfg(test)]
mod tests {
    use super::opened;

    #[test]
    fn brackets_count_only_outside_strings_and_comments() {
        let lines = [
            ("merge({", 2),
            ("])", -2),
            (r#"["(", "\"[", "$${"#, 1),
            (r#""${lookup(m, "(")} [""#, 0),
            ("[ # )", 1),
            ("( /* ) */ [ // ]", 2),
        ];
        for (line, expected) in lines {
            assert_eq!(opened(line), expected, "{line}");
        }
    }
}
