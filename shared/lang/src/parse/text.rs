//! Reads the literal text between a template's sequences, and undoes its escapes.

use super::Parsed;
use super::cursor::Parser;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Quoting {
    /// Between quotation marks: backslashes escape, and the text ends at a quotation mark.
    Quoted,
    /// In a heredoc or a file: the text ends with its line at the latest.
    Raw,
}

impl Parser<'_> {
    /// Reads up to the next `${` or `%{`, or to where `quoting` ends the text.
    pub(super) fn literal_text(&mut self, quoting: Quoting) -> Parsed<String> {
        let mut text = String::new();
        loop {
            let rest = self.rest();
            let special = |byte: u8| matches!(byte, b'$' | b'%' | b'\n' | b'\r' | b'"' | b'\\');
            let (plain, rest) = rest.split_at(rest.bytes().position(special).unwrap_or(rest.len()));
            text.push_str(plain);
            self.position += plain.len();
            match (rest.as_bytes(), quoting) {
                ([] | [b'$' | b'%', b'{', ..], _) | ([b'"' | b'\n' | b'\r', ..], Quoting::Quoted) => {
                    return Ok(text);
                }
                ([b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..], _) => {
                    text.push_str(&rest[1..3]);
                    self.position += 3;
                }
                // OpenTofu ends the text here, so a strip marker on the next line spares this one blank.
                ([b'$' | b'%', blank, b'\n', ..] | [b'$' | b'%', blank, b'\r', b'\n', ..], Quoting::Raw)
                    if *blank != b'\n' && char::from(*blank).is_whitespace() =>
                {
                    text.push_str(&rest[..2]);
                    self.position += 2;
                    return Ok(text);
                }
                ([b'\\', ..], Quoting::Quoted) => text.push(self.escape()?),
                ([byte, ..], _) => {
                    text.push(char::from(*byte));
                    self.position += 1;
                    if *byte == b'\n' {
                        return Ok(text);
                    }
                }
            }
        }
    }

    /// Consumes the quotation mark that ends the string opened at `start`.
    pub(super) fn closing_quote(&mut self, start: usize) -> Parsed<()> {
        if self.eat_text("\"") {
            return Ok(());
        }
        let detail = "This string has no closing quotation mark on its line. \
                      For a line break in a string, write \\n or use a heredoc.";
        Err(self.error(start, self.position, "Unclosed string", detail))
    }

    fn escape(&mut self) -> Parsed<char> {
        let start = self.position;
        self.position += 1;
        let selector = self.rest().chars().next();
        self.position += selector.map_or(0, char::len_utf8);
        let digits = match selector {
            Some('n') => return Ok('\n'),
            Some('r') => return Ok('\r'),
            Some('t') => return Ok('\t'),
            Some(same @ ('"' | '\\')) => return Ok(same),
            Some('u') => 4,
            Some('U') => 8,
            _ => {
                let detail = "The escapes are \\n, \\r, \\t, \\\", \\\\, \\uXXXX and \\UXXXXXXXX. \
                              For a literal ${ or %{, write $${ or %%{.";
                return Err(self.error(start, self.position, "Invalid escape", detail));
            }
        };
        let hex = self.rest().get(..digits).filter(|hex| hex.bytes().all(|byte| byte.is_ascii_hexdigit()));
        let character = hex.and_then(|hex| char::from_u32(u32::from_str_radix(hex, 16).ok()?));
        self.position += hex.map_or(0, str::len);
        character.ok_or_else(|| {
            let detail =
                format!("This escape needs {digits} hexadecimal digits that name a Unicode character.");
            self.error(start, self.position, "Invalid escape", detail)
        })
    }
}
