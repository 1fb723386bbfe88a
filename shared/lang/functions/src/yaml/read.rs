//! Reading one YAML document, with OpenTofu's mixture of YAML 1.1 and 1.2 for what a plain scalar means.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use libyaml_safer::{EventData as Event, Mark, Parser, ScalarStyle};
use nigari_value::{ArcStr, MAX_DEPTH, Number, Type, Value, convert, watchdog};

use crate::budget::ELEMENT;
use crate::datetime::Syntax;
use crate::encoding::decode_base64;

/// The most values that a document may stand for once its aliases are spelled out.
const MAX_VALUES: usize = 10_000_000;

type Read<T> = Result<T, String>;

pub fn document(text: &str) -> Read<Value> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    // The parser needs its last line ended; `Reader::scalar_text` takes the added break out again.
    let open_line = text.rsplit(['\n', '\r']).next().unwrap_or_default();
    let ended = [text, if open_line.is_empty() { "" } else { "\n" }].concat();
    let mut parser = Parser::new();
    parser.set_input(ended.as_bytes());
    let anchors = foldhash::HashMap::default();
    let mut reader =
        Reader { parser, end: Mark::default(), length: ended.len(), open_line, anchors, values: 0 };
    reader.document().map_err(|problem| format!("line {}: {problem}", reader.end.line + 1))
}

struct Reader<'a> {
    parser: Parser<&'a [u8]>,
    /// Where the last event ended.
    end: Mark,
    length: usize,
    /// The last line, if the text does not end it.
    open_line: &'a str,
    /// Each finished anchor's value, and how many values that holds.
    anchors: foldhash::HashMap<String, (Value, usize)>,
    values: usize,
}

/// The name of one of YAML's own tags, such as `str`; empty for no tag.
fn tag_name(tag: Option<&str>) -> Read<&str> {
    let Some(tag) = tag else { return Ok("") };
    tag.strip_prefix("tag:yaml.org,2002:").ok_or_else(|| format!("the tag {tag} is not supported"))
}

impl Reader<'_> {
    fn next(&mut self) -> Read<Event> {
        // The parser panics on a tag that is directly followed by a comma.
        let event =
            catch_unwind(AssertUnwindSafe(|| self.parser.parse())).map_err(|_| "a tag has no value")?;
        self.end = event
            .as_ref()
            .map_or_else(|error| error.problem_mark().unwrap_or(self.end), |event| event.end_mark);
        event.map(|event| event.data).map_err(|error| error.problem().into())
    }

    fn document(&mut self) -> Read<Value> {
        let (Event::StreamStart { .. }, Event::DocumentStart { .. }) = (self.next()?, self.next()?) else {
            return Err("there is no document".into());
        };
        let first = self.next()?;
        let value = self.node(first, 0)?;
        match (self.next()?, self.next()?) {
            (Event::DocumentEnd { .. }, Event::StreamEnd) => Ok(value),
            _ => Err("there is more than one document".into()),
        }
    }

    /// The text of the scalar that was just read, without a line break that the document did not have.
    fn scalar_text<'t>(&self, text: &'t str) -> &'t str {
        let at_open_end = !self.open_line.is_empty() && self.end.index == self.length as u64;
        let took_the_break = !self.open_line.trim_start_matches(' ').is_empty() || text.ends_with("\n\n");
        text.strip_suffix('\n').filter(|_| at_open_end && took_the_break).unwrap_or(text)
    }

    fn node(&mut self, event: Event, depth: usize) -> Read<Value> {
        let before = self.values;
        let is =
            |tag: &Option<String>, name| tag_name(tag.as_deref()).map(|tag| tag.is_empty() || tag == name);
        if let Event::SequenceStart { anchor: Some(name), .. }
        | Event::MappingStart { anchor: Some(name), .. } = &event
        {
            self.anchors.remove(name);
        }
        let (anchor, value) = match event {
            _ if depth > MAX_DEPTH => return Err(format!("it is nested more than {MAX_DEPTH} levels deep")),
            Event::Alias { anchor } => {
                let (value, size) = self.anchors.get(&anchor).ok_or("an alias names no finished value")?;
                self.values += size;
                (None, value.clone())
            }
            Event::Scalar { value, style, anchor, tag, .. } => {
                let value = scalar(self.scalar_text(&value), style, tag_name(tag.as_deref())?)?;
                // A block scalar is read as a plain one, and then made a string: `yes` becomes "true".
                let ty =
                    if tag.is_none() && style != ScalarStyle::Plain { Type::String } else { Type::Dynamic };
                (anchor, convert(&value, &ty).map_err(|error| error.message)?)
            }
            Event::SequenceStart { anchor, tag, .. } if is(&tag, "seq")? => {
                (anchor, self.sequence(depth + 1)?)
            }
            Event::MappingStart { anchor, tag, .. } if is(&tag, "map")? => (anchor, self.mapping(depth + 1)?),
            _ => return Err("a value does not suit its tag".into()),
        };
        self.values += 1;
        if self.values > MAX_VALUES || value.depth() > MAX_DEPTH {
            return Err(format!("it stands for more than {MAX_VALUES} values or {MAX_DEPTH} levels"));
        }
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, (value.clone(), self.values - before));
        }
        Ok(value)
    }

    fn sequence(&mut self, depth: usize) -> Read<Value> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(Value::tuple(items)),
                event => items.push(self.node(event, depth)?),
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Read<Value> {
        let mut entries = Vec::<(ArcStr, Value)>::new();
        loop {
            let key = match self.next()? {
                Event::MappingEnd => return Ok(Value::object(entries)),
                Event::Scalar { value, tag: None, .. } if value == "<<" => None,
                Event::Scalar { value: text, style, tag, .. } => {
                    let key = convert(&scalar(&text, style, tag_name(tag.as_deref())?)?, &Type::String).ok();
                    Some(key.and_then(|key| key.as_arcstr().cloned()).ok_or("a key cannot be null")?)
                }
                _ => return Err("a key must be a string".into()),
            };
            let event = self.next()?;
            let value = self.node(event, depth)?;
            match key {
                Some(key) => entries.push((key, value)),
                None => {
                    watchdog::afford(|| ELEMENT * (entries.len() + value.len()))
                        .map_err(|error| error.summary.to_lowercase())?;
                    entries.extend_from_slice(value.as_entries().ok_or("<< can merge only a single mapping")?)
                }
            }
        }
    }
}

fn keyword(text: &str) -> Option<Value> {
    Some(match text {
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => false.into(),
        "" | "~" | "null" | "Null" | "NULL" => Value::NULL,
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Number::INFINITY.into(),
        "-.inf" | "-.Inf" | "-.INF" => Number::NEG_INFINITY.into(),
        _ => return None,
    })
}

fn number(text: &str) -> Option<Value> {
    let in_radix = |prefix, radix| {
        let digits = text.strip_prefix(prefix).filter(|digits| !digits.starts_with('+'))?;
        u64::from_str_radix(digits, radix).ok().map(Value::from)
    };
    let is_decimal = text.starts_with('.') || text.chars().all(|c| c.is_ascii_digit() || "+-.eE".contains(c));
    let decimal = || text.parse::<Number>().ok().filter(|_| is_decimal).map(Value::from);
    in_radix("0x", 16).or_else(|| in_radix("0o", 8)).or_else(decimal)
}

/// A tag also allows binary, and a sign before any base.
fn tagged_number(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text).to_ascii_lowercase();
    let binary = || u64::from_str_radix(unsigned.strip_prefix("0b")?, 2).ok().map(Value::from);
    let magnitude = number(&unsigned).or_else(binary)?;
    Some(if text.starts_with('-') { magnitude.as_number()?.neg().into() } else { magnitude })
}

fn timestamp(text: &str) -> Option<Value> {
    static SYNTAXES: LazyLock<[Syntax; 2]> = LazyLock::new(|| {
        let (date, time) = (r"(\d{4})-(\d\d?)-(\d\d?)", r"(\d\d?):(\d\d?):(\d\d?)(?:[.,](\d+))?");
        [format!(r"{date}[Tt]{time}(?:Z|([+-])(\d\d):(\d\d))"), format!("{date}(?: +{time})?")]
            .map(|pattern| Syntax::new(&pattern))
    });
    let text = Some(text).filter(|text| text.get(4..5) == Some("-"))?;
    SYNTAXES.iter().find_map(|syntax| syntax.parse(text)).map(|time| time.to_string().into())
}

fn scalar(text: &str, style: ScalarStyle, tag: &str) -> Read<Value> {
    let quoted = matches!(style, ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted);
    // Quotes protect only what could be taken for a keyword, a number or a date.
    let protected =
        quoted && text.chars().next().is_none_or(|c| c.is_ascii_digit() || "+-.~yYnNtTfFoO".contains(c));
    let value = match tag {
        "str" => Some(text.into()),
        "binary" => decode_base64(text).map(|_| text.into()),
        "" | "bool" | "int" | "float" | "null" | "timestamp" if protected => Some(text.into()),
        "" if matches!(text, ".nan" | ".NaN" | ".NAN") => {
            return Err("NaN is not a number that can be held".into());
        }
        "" => Some(
            keyword(text).or_else(|| timestamp(text)).or_else(|| number(text)).unwrap_or_else(|| text.into()),
        ),
        "bool" => keyword(text).or_else(|| number(text)),
        "int" | "float" => keyword(text).or_else(|| tagged_number(&text.replace('_', ""))),
        "null" => keyword(text).or_else(|| number(text)).or(Some(Value::NULL)),
        "timestamp" => keyword(text).or_else(|| timestamp(text)).or_else(|| number(text)),
        _ => return Err(format!("the tag !!{tag} is not supported")),
    };
    value.ok_or_else(|| format!("a value does not suit its tag !!{tag}"))
}
