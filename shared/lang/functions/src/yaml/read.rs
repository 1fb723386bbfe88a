//! Reading one YAML document, with OpenTofu's mixture of YAML 1.1 and 1.2 for what a plain scalar means.

use std::sync::LazyLock;

use nigari_value::{ArcStr, MAX_DEPTH, Number, Type, Value, convert};
use saphyr_parser::{Event, Parser, ScalarStyle, ScanError, Span, Tag};

use crate::datetime::Syntax;
use crate::encoding::decode_base64;

/// The most values that a document may stand for once its aliases are spelled out.
const MAX_VALUES: usize = 10_000_000;

type Read<T> = Result<T, String>;

pub fn document(text: &str) -> Read<Value> {
    let events = Parser::new_from_str(text.strip_prefix('\u{feff}').unwrap_or(text));
    let mut reader = Reader { events, line: 1, anchors: foldhash::HashMap::default(), values: 0 };
    reader.document().map_err(|problem| format!("line {}: {problem}", reader.line))
}

struct Reader<I> {
    events: I,
    line: usize,
    /// Each finished anchor's value, and how many values that holds.
    anchors: foldhash::HashMap<usize, (Value, usize)>,
    values: usize,
}

/// The name of one of YAML's own tags, such as `str`; empty for no tag.
fn tag_name(tag: Option<&Tag>) -> Read<&str> {
    match tag {
        None => Ok(""),
        Some(tag) if tag.is_yaml_core_schema() => Ok(&tag.suffix),
        Some(tag) => Err(format!("the tag {tag} is not supported")),
    }
}

impl<'a, I: Iterator<Item = Result<(Event<'a>, Span), ScanError>>> Reader<I> {
    fn next(&mut self) -> Read<Event<'a>> {
        let event = self.events.next().ok_or("the text ends too soon")?;
        self.line = event.as_ref().map_or_else(|error| error.marker().line(), |(_, span)| span.start.line());
        event.map(|(event, _)| event).map_err(|error| error.info().into())
    }

    fn document(&mut self) -> Read<Value> {
        let (Event::StreamStart, Event::DocumentStart(_)) = (self.next()?, self.next()?) else {
            return Err("there is no document".into());
        };
        let first = self.next()?;
        let value = self.node(first, 0)?;
        match (self.next()?, self.next()?) {
            (Event::DocumentEnd, Event::StreamEnd) => Ok(value),
            _ => Err("there is more than one document".into()),
        }
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Read<Value> {
        let before = self.values;
        let is = |tag: &Option<_>, name| tag_name(tag.as_deref()).map(|tag| tag.is_empty() || tag == name);
        let (anchor, value) = match event {
            _ if depth > MAX_DEPTH => return Err(format!("it is nested more than {MAX_DEPTH} levels deep")),
            Event::Alias(anchor) => {
                let (value, size) =
                    self.anchors.get(&anchor).ok_or("an alias is inside the value that it names")?;
                self.values += size;
                (0, value.clone())
            }
            Event::Scalar(text, style, anchor, tag) => {
                (anchor, scalar(&text, style, tag_name(tag.as_deref())?)?)
            }
            Event::SequenceStart(anchor, tag) if is(&tag, "seq")? => (anchor, self.sequence(depth + 1)?),
            Event::MappingStart(anchor, tag) if is(&tag, "map")? => (anchor, self.mapping(depth + 1)?),
            _ => return Err("a value does not suit its tag".into()),
        };
        self.values += 1;
        if self.values > MAX_VALUES || value.depth() > MAX_DEPTH {
            return Err(format!("its aliases stand for more than {MAX_VALUES} values or {MAX_DEPTH} levels"));
        }
        if anchor != 0 {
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
                Event::Scalar(text, _, _, None) if text == "<<" => None,
                Event::Scalar(text, style, _, tag) => {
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
    let value = match tag {
        "str" => Some(text.into()),
        "binary" => decode_base64(text).map(|_| text.into()),
        "" | "bool" | "int" | "float" | "null" | "timestamp" if quoted => Some(text.into()),
        "" if matches!(text, ".nan" | ".NaN" | ".NAN") => {
            return Err("NaN is not a number that can be held".into());
        }
        "" => Some(
            keyword(text).or_else(|| timestamp(text)).or_else(|| number(text)).unwrap_or_else(|| text.into()),
        ),
        "bool" => keyword(text).or_else(|| number(text)),
        "int" | "float" => keyword(text).or_else(|| number(&text.replace('_', ""))),
        "null" => keyword(text).or_else(|| number(text)).or(Some(Value::NULL)),
        "timestamp" => keyword(text).or_else(|| timestamp(text)).or_else(|| number(text)),
        _ => return Err(format!("the tag !!{tag} is not supported")),
    };
    value.ok_or_else(|| format!("a value does not suit its tag !!{tag}"))
}
