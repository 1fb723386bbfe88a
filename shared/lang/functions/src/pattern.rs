//! Regular expressions in RE2's syntax, rewritten for the `regex` crate. The two differ in which escapes and flags
//! exist, in what is special inside a class, and in whether `\d`, `\w`, `\s` and `\b` know only ASCII.

use std::cell::RefCell;
use std::rc::Rc;

use regex::{Regex, RegexBuilder};

use crate::scan::take_while;

const MAX_REPEAT: u32 = 1000;
const MAX_COMPILED_BYTES: usize = 64 << 20;
const MAX_CACHED: usize = 256;

pub struct Pattern {
    pub regex: Regex,
    /// The name of each group after the whole match. RE2 lets names repeat and start with a digit.
    pub names: Vec<Option<String>>,
}

thread_local! {
    /// A block's instances all use the same few patterns, and compiling costs far more than matching.
    static CACHE: RefCell<foldhash::HashMap<String, Rc<Pattern>>> = RefCell::default();
}

/// Errors never quote the pattern.
type Translated<T> = Result<T, &'static str>;

pub fn compile(source: &str) -> Translated<Rc<Pattern>> {
    CACHE.with_borrow_mut(|cache| {
        if let Some(pattern) = cache.get(source) {
            return Ok(pattern.clone());
        }
        let mut translator = Translator { rest: source, names: Vec::new() };
        let regex = RegexBuilder::new(&translator.pattern()?)
            .size_limit(MAX_COMPILED_BYTES)
            .build()
            .map_err(|error| match error {
                regex::Error::CompiledTooBig(_) => "it is too large",
                _ => {
                    "a parenthesis is unmatched, a repetition has no operand, or a range or class is invalid"
                }
            })?;
        if cache.len() == MAX_CACHED {
            cache.clear();
        }
        let pattern = Rc::new(Pattern { regex, names: translator.names });
        cache.insert(source.into(), pattern.clone());
        Ok(pattern)
    })
}

fn literal(c: char) -> String {
    if c.is_alphanumeric() { c.into() } else { format!("\\x{{{:x}}}", u32::from(c)) }
}

struct Translator<'a> {
    rest: &'a str,
    names: Vec<Option<String>>,
}

impl<'a> Translator<'a> {
    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, end: &str) -> Option<&'a str> {
        let inside;
        (inside, self.rest) = self.rest.split_once(end)?;
        Some(inside)
    }

    fn pattern(&mut self) -> Translated<String> {
        let (mut out, mut repeated) = (String::new(), false);
        while let Some(c) = self.next() {
            let repetition = match c {
                '*' | '+' | '?' => Some(c.to_string()),
                '{' => self.counted_repetition()?,
                _ => None,
            };
            if std::mem::replace(&mut repeated, repetition.is_some()) && repeated {
                return Err("a repetition cannot be repeated directly");
            }
            out += &match (repetition, c) {
                (Some(repetition), _) => repetition + if self.eat("?") { "?" } else { "" },
                (_, '(') => self.group()?,
                (_, '[') => self.class()?,
                (_, '\\') => self.escape()?,
                (_, ')' | '|' | '.' | '^' | '$') => c.into(),
                _ => literal(c),
            };
        }
        Ok(out)
    }

    /// After `{`. Anything but a well-formed count leaves the brace a literal.
    fn counted_repetition(&mut self) -> Translated<Option<String>> {
        let mut ahead = self.rest;
        let counts = take_while(&mut ahead, |c| c.is_ascii_digit() || c == ',');
        let (least, most) = counts.split_once(',').unwrap_or((counts, ""));
        let plain = |count: &str| !count.contains(',') && (count == "0" || !count.starts_with('0'));
        let Some(rest) = ahead.strip_prefix('}').filter(|_| !least.is_empty() && plain(least) && plain(most))
        else {
            return Ok(None);
        };
        self.rest = rest;
        let allowed =
            |count: &str| count.is_empty() || count.parse().is_ok_and(|count: u32| count <= MAX_REPEAT);
        if allowed(least) && allowed(most) {
            Ok(Some(format!("{{{counts}}}")))
        } else {
            Err("a count is above 1000")
        }
    }

    /// After `(`.
    fn group(&mut self) -> Translated<String> {
        let name = if self.eat("?P<") || self.eat("?<") {
            let name = self.until(">").filter(|name| !name.is_empty() && name.chars().all(is_word));
            Some(name.ok_or("a group's name is invalid (look-behind is not supported)")?.into())
        } else if self.eat("?") {
            let flags = take_while(&mut self.rest, |c| "imsU-".contains(c));
            return match self.next() {
                Some(end @ (':' | ')')) => Ok(format!("(?{flags}{end}")),
                _ => Err("the only flags are i, m, s and U, and look-ahead is not supported"),
            };
        } else {
            None
        };
        self.names.push(name);
        Ok("(".into())
    }

    /// After a backslash outside a class.
    fn escape(&mut self) -> Translated<String> {
        for (escape, anchor) in [("A", r"\A"), ("z", r"\z"), ("b", r"(?-u:\b)"), ("B", r"(?-u:\B)")] {
            if self.eat(escape) {
                return Ok(anchor.into());
            }
        }
        if self.eat("Q") {
            let text = self.until(r"\E").unwrap_or_else(|| std::mem::take(&mut self.rest));
            return Ok(text.chars().map(literal).collect());
        }
        self.class_escape().map_or_else(|| self.character_escape().map(literal), Ok)
    }

    /// After a backslash, if a class of characters follows.
    fn class_escape(&mut self) -> Option<String> {
        let letter = self.rest.chars().next().filter(|letter| "dDsSwWpP".contains(*letter))?;
        self.next();
        let members = match letter.to_ascii_lowercase() {
            'd' => "0-9".into(),
            's' => r"\t\n\f\r ".into(),
            'w' => "0-9A-Za-z_".into(),
            _ => {
                let name = if self.eat("{") {
                    self.until("}").map(String::from)
                } else {
                    self.next().map(String::from)
                };
                let name = name.unwrap_or_default();
                name.strip_prefix('^')
                    .map_or_else(|| format!(r"\p{{{name}}}"), |name| format!(r"\P{{{name}}}"))
            }
        };
        Some(format!("[{}{members}]", if letter.is_ascii_uppercase() { "^" } else { "" }))
    }

    /// After a backslash that stands for one character.
    fn character_escape(&mut self) -> Translated<char> {
        let code = |digits: &str, radix| {
            u32::from_str_radix(digits, radix)
                .ok()
                .filter(|_| !digits.starts_with('+'))
                .and_then(char::from_u32)
        };
        let octal = self.rest.chars().take(3).take_while(|c| c.is_digit(8)).count();
        let character = if octal > 1 || self.rest.starts_with('0') {
            let digits;
            (digits, self.rest) = self.rest.split_at(octal);
            code(digits, 8)
        } else if self.eat("x{") {
            self.until("}").and_then(|digits| code(digits, 16))
        } else {
            self.next().and_then(|c| match c {
                'x' => code(&String::from_iter([self.next()?, self.next()?]), 16),
                'a' => Some('\x07'),
                'f' => Some('\x0c'),
                'n' => Some('\n'),
                'r' => Some('\r'),
                't' => Some('\t'),
                'v' => Some('\x0b'),
                _ => (c.is_ascii() && !c.is_ascii_alphanumeric()).then_some(c),
            })
        };
        character.ok_or("an escape is invalid (back-references are not supported)")
    }

    /// After `[`.
    fn class(&mut self) -> Translated<String> {
        let mut out = String::from(if self.eat("^") { "[^" } else { "[" });
        loop {
            out += &self.class_member()?;
            if self.eat("]") {
                return Ok(out + "]");
            }
        }
    }

    fn class_member(&mut self) -> Translated<String> {
        const POSIX: &str =
            "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";
        let start = self.rest;
        if self.eat("[:")
            && let Some(name) = self.until(":]")
        {
            let known = POSIX.split(' ').any(|known| known == name.strip_prefix('^').unwrap_or(name));
            return known.then(|| format!("[:{name}:]")).ok_or("a named class does not exist");
        }
        self.rest = start;
        if self.eat("\\")
            && let Some(class) = self.class_escape()
        {
            return Ok(class);
        }
        self.rest = start;
        let first = self.class_character()?;
        Ok(if !self.rest.starts_with("-]") && self.eat("-") {
            format!("{first}-{}", self.class_character()?)
        } else {
            first
        })
    }

    fn class_character(&mut self) -> Translated<String> {
        match self.next().ok_or("a class is not closed")? {
            '\\' => self.character_escape().map(literal),
            c => Ok(literal(c)),
        }
    }
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
