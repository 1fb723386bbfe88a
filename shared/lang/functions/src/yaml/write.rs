//! Writing YAML in OpenTofu's exact layout, since the text is often stored.

use nigari_value::{Kind, Value};

/// A quoted string is folded at the first space past this column.
const WIDTH: usize = 80;
/// A longer key needs the explicit `? key` form.
const MAX_SIMPLE_KEY: usize = 128;

pub fn document(value: &Value) -> String {
    let mut writer = Writer::default();
    match value.kind() {
        Kind::Null(_) | Kind::Bool(_) | Kind::Number(_) => return format!("{value}\n...\n"),
        Kind::String(text) => writer.string(text, 2),
        _ => writer.node(value, 0),
    }
    writer.start_line(0);
    writer.out
}

#[derive(Default)]
struct Writer {
    out: String,
    column: usize,
    /// Whether the line has more than indentation and the marks `-`, `?` and `:` of nested entries.
    has_content: bool,
}

fn is_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

fn is_printable(c: char) -> bool {
    matches!(c, '\n' | ' '..='~' | '\u{a0}'..='\u{fffd}') && c != '\u{feff}'
}

/// OpenTofu escapes `everything` in a string that starts with a byte order mark.
fn escape(c: char, everything: bool) -> Option<String> {
    let letter = match c {
        '"' | '\\' => c,
        '\0' => '0',
        '\x07'..='\r' => char::from(b"abtnvfr"[c as usize - 7]),
        '\x1b' => 'e',
        '\u{85}' => 'N',
        '\u{2028}' => 'L',
        '\u{2029}' => 'P',
        _ if is_printable(c) && !everything => return None,
        '\u{a0}' => '_',
        ..='\u{ff}' => return Some(format!("\\x{:02X}", u32::from(c))),
        ..='\u{ffff}' => return Some(format!("\\u{:04X}", u32::from(c))),
        _ => return Some(format!("\\U{:08X}", u32::from(c))),
    };
    Some(format!("\\{letter}"))
}

impl Writer {
    fn push(&mut self, c: char) {
        self.out.push(c);
        (self.column, self.has_content) = if is_break(c) { (0, false) } else { (self.column + 1, true) };
    }

    /// Writes text after a space, unless it starts the line.
    fn word(&mut self, text: &str) {
        if self.column > 0 && !self.out.ends_with(' ') {
            self.push(' ');
        }
        text.chars().for_each(|c| self.push(c));
    }

    /// Moves to the column, on a new line unless this one has no content yet.
    fn start_line(&mut self, indent: usize) {
        if self.has_content {
            self.push('\n');
        }
        (self.column..indent).for_each(|_| self.push(' '));
        self.has_content = false;
    }

    fn entry_mark(&mut self, mark: char, indent: usize) {
        self.start_line(indent);
        self.push(mark);
        self.has_content = false;
    }

    /// `indent` is the column of the value's own lines.
    fn node(&mut self, value: &Value, indent: usize) {
        match value.kind() {
            Kind::String(text) => self.string(text, indent),
            Kind::List(items) | Kind::Set(items) | Kind::Tuple(items) if !items.is_empty() => {
                // A sequence right after a key is not indented.
                let indent = if self.has_content { indent - 2 } else { indent };
                for item in items.iter() {
                    self.entry_mark('-', indent);
                    self.node(item, indent + 2);
                }
            }
            Kind::Map(entries) | Kind::Object(entries) if !entries.is_empty() => {
                for (key, item) in entries.iter() {
                    self.key(key, indent);
                    self.node(item, indent + 2);
                }
            }
            _ => self.word(&value.to_string()),
        }
    }

    fn key(&mut self, key: &str, indent: usize) {
        if key.len() <= MAX_SIMPLE_KEY && !key.contains(is_break) {
            self.start_line(indent);
            self.quoted(key, None);
            self.push(':');
        } else {
            self.entry_mark('?', indent);
            self.string(key, indent + 2);
            self.entry_mark(':', indent);
        }
    }

    fn string(&mut self, text: &str, indent: usize) {
        let ends_a_line_with_space = text.split(is_break).any(|line| line.ends_with(' '));
        if text.contains('\n') && text.chars().all(is_printable) && !ends_a_line_with_space {
            self.literal(text, indent);
        } else {
            self.quoted(text, Some(indent));
        }
    }

    fn literal(&mut self, text: &str, indent: usize) {
        let indentation = if text.starts_with(|c| c == ' ' || is_break(c)) { "2" } else { "" };
        let chomping = match text.strip_suffix(is_break) {
            None => "-",
            Some(rest) if rest.is_empty() || rest.ends_with(is_break) => "+",
            Some(_) => "",
        };
        self.word(&format!("|{indentation}{chomping}\n"));
        for c in text.chars() {
            if self.column == 0 && !is_break(c) {
                self.start_line(indent);
            }
            self.push(c);
        }
    }

    /// Folds long lines to the column `fold`, if there is one.
    fn quoted(&mut self, text: &str, fold: Option<usize>) {
        self.word("\"");
        for (at, c) in text.char_indices() {
            let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
            let foldable = c == ' ' && !before.is_empty() && !before.ends_with(' ') && !after.is_empty();
            match (fold.filter(|_| foldable && self.column > WIDTH), escape(c, text.starts_with('\u{feff}')))
            {
                (Some(indent), _) => {
                    self.start_line(indent);
                    if after.starts_with(' ') {
                        self.push('\\');
                    }
                }
                (None, Some(escaped)) => escaped.chars().for_each(|c| self.push(c)),
                (None, None) => self.push(c),
            }
        }
        self.push('"');
    }
}
