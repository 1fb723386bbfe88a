//! Indents each line, and aligns the equals signs and the comments of neighbouring lines.

use nigari_value::graphemes;

use crate::scan::{Kind, Token};
use crate::spacing::spaced;

/// A line as it is written out. A heredoc or a `/* */` comment counts as part of the line that opens it.
struct Row<'a> {
    text: Vec<u8>,
    width: usize,
    /// From the equals sign on, if the whole value is on this line.
    value: &'a [Token<'a>],
    /// The comment at the end, if anything comes before it.
    remark: &'a [Token<'a>],
}

pub(crate) fn lines(tokens: &[Token<'_>]) -> Vec<u8> {
    let mut margin = Margin::default();
    let lines = tokens.split_inclusive(|token| token.kind.ends_line());
    let mut rows: Vec<Row<'_>> = lines.map(|line| Row::begin(line, &mut margin)).collect();
    append_column(&mut rows, |row| row.value);
    append_column(&mut rows, |row| row.remark);
    rows.into_iter().flat_map(|row| row.text).collect()
}

/// Each stretch of rows that have the column gets it one space after the widest of them.
fn append_column<'a>(rows: &mut [Row<'a>], column: impl Fn(&Row<'a>) -> &'a [Token<'a>]) {
    for stretch in rows.chunk_by_mut(|above, below| column(above).is_empty() == column(below).is_empty()) {
        let widest = stretch.iter().map(|row| row.width).max().unwrap_or_default();
        for row in stretch.iter_mut().filter(|row| !column(row).is_empty()) {
            row.pad(widest + 1 - row.width);
            row.append(column(row));
        }
    }
}

impl<'a> Row<'a> {
    /// Writes what comes before the columns.
    fn begin(line: &'a [Token<'a>], margin: &mut Margin) -> Self {
        let (code, remark) = match line {
            [_, .., last] if matches!(last.kind, Kind::LineComment | Kind::Comment) => {
                line.split_at(line.len() - 1)
            }
            _ => (line, &[][..]),
        };
        let equals = (1..code.len()).find(|index| code[*index].kind == Kind::Assign);
        let (head, value) =
            code.split_at(equals.filter(|index| nesting(&code[*index..]) == 0).unwrap_or(code.len()));
        // Brackets in a heredoc's sequences do not indent what follows.
        let counted = head.split(|token| token.kind == Kind::OpenHeredoc).next().unwrap_or(head);
        let level = margin.level_of_line(nesting(counted));
        let mut row = Self { text: Vec::new(), width: 0, value, remark };
        if head.first().is_some_and(|token| token.kind != Kind::Newline) {
            row.pad(2 * level);
        }
        row.append(head);
        row
    }

    fn pad(&mut self, spaces: usize) {
        self.text.resize(self.text.len() + spaces, b' ');
        self.width += spaces;
    }

    fn append(&mut self, tokens: &[Token<'_>]) {
        for (index, token) in tokens.iter().enumerate() {
            self.pad(usize::from(spaced(&tokens[..index], token.kind)));
            self.text.extend_from_slice(&token.text);
            self.width += width(&token.text);
        }
    }
}

fn width(text: &[u8]) -> usize {
    if text.is_ascii() && !text.contains(&b'\r') {
        return text.len();
    }
    text.utf8_chunks().map(|chunk| graphemes(chunk.valid()).count() + chunk.invalid().len()).sum()
}

fn nesting(tokens: &[Token<'_>]) -> isize {
    tokens.iter().map(|token| token.kind.nesting()).sum()
}

/// A line that leaves brackets open indents by one level, however many they are, until all are closed.
#[derive(Default)]
struct Margin {
    depth: isize,
    /// For each level, the depth before the line that began it.
    floors: Vec<isize>,
}

impl Margin {
    fn level_of_line(&mut self, nesting: isize) -> usize {
        let before = self.depth;
        self.depth = (before + nesting).max(0);
        self.floors.truncate(self.floors.partition_point(|floor| *floor < self.depth));
        let level = self.floors.len();
        if nesting > 0 {
            self.floors.push(before);
        }
        level
    }
}
