//! What a child process prints: split into lines, with the end kept for error messages.

use std::collections::VecDeque;

/// A longer line is cut, so that output with no newline cannot grow without bound.
const LONGEST_LINE: usize = 64 * 1024;

/// Turns chunks of bytes into lines.
#[derive(Default)]
pub(crate) struct Lines {
    partial: Vec<u8>,
}

impl Lines {
    pub fn push(&mut self, chunk: &[u8], mut each: impl FnMut(&str)) {
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            self.partial.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.partial.len() >= LONGEST_LINE {
                self.flush(&mut each);
            }
        }
    }

    /// Hands over a last line that had no newline.
    pub fn flush(&mut self, mut each: impl FnMut(&str)) {
        if !self.partial.is_empty() {
            each(String::from_utf8_lossy(&self.partial).trim_end_matches(['\r', '\n']));
            self.partial.clear();
        }
    }
}

/// The last lines of some output.
#[derive(Default)]
pub(crate) struct Tail {
    lines: VecDeque<String>,
    bytes: usize,
}

impl Tail {
    const BYTES: usize = 16 * 1024;

    pub fn push(&mut self, line: &str) {
        self.bytes += line.len() + 1;
        self.lines.push_back(line.to_owned());
        while self.bytes > Self::BYTES && self.lines.len() > 1 {
            self.bytes -= self.lines.pop_front().map_or(0, |dropped| dropped.len() + 1);
        }
    }

    pub fn text(&self) -> String {
        self.lines.iter().map(String::as_str).collect::<Vec<_>>().join("\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_span_chunks_and_lose_their_endings() {
        let (mut lines, mut seen) = (Lines::default(), Vec::new());
        for chunk in [&b"one\r\ntw"[..], b"o\n\n\xc3", b"\xa9"] {
            lines.push(chunk, |line| seen.push(line.to_owned()));
        }
        lines.flush(|line| seen.push(line.to_owned()));
        assert_eq!(seen, ["one", "two", "", "é"]);
    }

    #[test]
    fn the_tail_keeps_only_the_end() {
        let mut tail = Tail::default();
        (0..10_000).for_each(|n| tail.push(&n.to_string()));
        assert!(tail.text().len() <= Tail::BYTES && tail.text().ends_with("9998\n9999"));
    }
}
