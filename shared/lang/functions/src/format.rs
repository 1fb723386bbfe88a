//! `format` and `formatlist`.

use dashu_base::{Sign, UnsignedAbs};
use nigari_value::{Kind, Notation, Number, Refinements, Type, Value, convert, graphemes, json};

use crate::budget::{self, afford};
use crate::call::{Call, Outcome, bad_argument, check_text_length, failed};
use crate::function::{ANY, Function, STRING};
use crate::scan::take_while;

/// The largest width, precision or argument number.
const MAX_FIELD: usize = 1_000_000;

pub fn functions() -> Vec<Function> {
    let anything = || ANY.null().unknown().untyped();
    vec![
        Function::new("format", [STRING], Type::String, format).variadic(anything()),
        Function::new("formatlist", [STRING], Type::list(Type::String), formatlist).variadic(anything()),
    ]
}

fn format(call: &Call) -> Outcome {
    let template = call.text(0)?;
    if call.is_wholly_known() {
        return render(template, &call.args[1..]);
    }
    let prefix = Refinements::safe_prefix(template.split_once('%').map_or("", |(prefix, _)| prefix));
    Ok(Value::refined(Type::String, Refinements { prefix, ..Refinements::NONE }))
}

fn formatlist(call: &Call) -> Outcome {
    let (template, values) = (call.text(0)?, &call.args[1..]);
    let (mut rows, mut known) = (None, true);
    for (index, value) in (1..).zip(values) {
        known &= *value != Value::DYNAMIC;
        if value.ty().is_sequence() && !value.is_null() {
            let (length, most) = value.length_bounds();
            known &= value.is_known() && most == Some(length);
            if most == Some(length) && *rows.get_or_insert(length) != length {
                return Err(bad_argument(index, "its length differs from that of an earlier list"));
            }
        }
    }
    if !known {
        return Ok(Value::unknown(Type::list(Type::String)));
    }
    let lines = (0..rows.unwrap_or(1)).map(|row| {
        let row: Vec<_> =
            values.iter().map(|value| value.as_items().map_or(value, |items| &items[row]).clone()).collect();
        if row.iter().all(Value::is_wholly_known) {
            render(template, &row)
        } else {
            Ok(Value::unknown(Type::String).refine_not_null())
        }
    });
    Ok(Value::list(Type::String, lines.collect::<Outcome<Vec<_>>>()?))
}

fn render(template: &str, values: &[Value]) -> Outcome {
    let (mut out, mut rest) = (String::new(), template);
    let (mut position, mut highest) = (0, 0);
    while let Some((literal, after)) = rest.split_once('%') {
        out.push_str(literal);
        rest = after;
        if let Some(after) = rest.strip_prefix('%') {
            out.push('%');
            rest = after;
            continue;
        }
        let offset = template.len() - rest.len() - 1;
        let verb = Verb::parse(&mut rest).ok_or_else(|| {
            bad_argument(
                0,
                format!("the verb at byte {offset} is malformed, or has a number above {MAX_FIELD}"),
            )
        })?;
        position = verb.position.unwrap_or(position + 1);
        highest = highest.max(position);
        let value = values
            .get(position - 1)
            .ok_or_else(|| failed(format!("the verb at byte {offset} has no argument")))?;
        afford(|| budget::to_encode(value).saturating_add(2 * out.len()))?;
        out.push_str(
            &verb
                .apply(value)
                .map_err(|problem| bad_argument(position, format!("for %{}, {problem}", verb.letter)))?,
        );
        check_text_length(out.len())?;
    }
    if highest < values.len() {
        return Err(bad_argument(highest + 1, "no verb of the format uses it"));
    }
    afford(|| 2 * (out.len() + rest.len()))?;
    Ok((out + rest).into())
}

/// `%[flags][width][.precision][[position]]letter`
struct Verb<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    position: Option<usize>,
    letter: char,
}

fn take_number(text: &mut &str) -> Option<usize> {
    match take_while(text, |c| c.is_ascii_digit()) {
        "" => Some(0),
        digits => digits.parse().ok().filter(|number| *number <= MAX_FIELD),
    }
}

impl<'a> Verb<'a> {
    fn parse(text: &mut &'a str) -> Option<Self> {
        let flags = take_while(text, |c| "0#-+ ".contains(c));
        let width = take_number(text)?;
        let (mut precision, mut position) = (None, None);
        if let Some(rest) = text.strip_prefix('.') {
            *text = rest;
            precision = Some(take_number(text)?);
        }
        if let Some(rest) = text.strip_prefix('[') {
            *text = Some(rest).filter(|rest| !rest.starts_with('0'))?;
            position = Some(take_number(text).filter(|position| *position > 0)?);
            *text = text.strip_prefix(']')?;
        }
        let letter = text.chars().next().filter(char::is_ascii_alphabetic)?;
        *text = &text[1..];
        Some(Self { flags, width, precision, position, letter })
    }

    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    fn apply(&self, value: &Value) -> Result<String, String> {
        let ty = match self.letter {
            'v' => Type::Dynamic,
            't' => Type::Bool,
            's' | 'q' => Type::String,
            'b' | 'd' | 'o' | 'x' | 'X' | 'e' | 'E' | 'f' | 'g' | 'G' => Type::Number,
            _ => return Err("there is no such verb".into()),
        };
        let value = convert(value, &ty).map_err(|error| error.to_string())?;
        let as_json = |value: &Value| json::encode_plain(value).map_err(|error| error.to_string());
        Ok(match (self.letter, value.kind()) {
            ('v', Kind::String(text)) if !self.has('#') => self.pad(text),
            ('v', Kind::Number(number)) if !self.has('#') => {
                self.pad(&number.format(Notation::Compact, None))
            }
            ('v', _) => self.pad(&as_json(&value)?),
            (_, Kind::Bool(value)) => value.to_string(),
            ('s', Kind::String(text)) => self.pad(&self.shorten(text)),
            (_, Kind::String(text)) => self.pad(&as_json(&self.shorten(text).into())?),
            ('e' | 'E' | 'f' | 'g' | 'G', Kind::Number(number)) => self.float(number),
            (_, Kind::Number(number)) => self.integer(number).ok_or("it must be a whole number")?,
            _ => return Err("it cannot be null".into()),
        })
    }

    fn shorten(&self, text: &str) -> String {
        graphemes(text).take(self.precision.filter(|most| *most > 0).unwrap_or(usize::MAX)).collect()
    }

    fn pad(&self, text: &str) -> String {
        let missing = self.width.saturating_sub(graphemes(text).take(self.width).count());
        let padding = if self.has('0') { "0" } else { " " }.repeat(missing);
        if self.has('-') { [text, &padding].concat() } else { [&padding, text].concat() }
    }

    fn sign(&self, negative: bool) -> &'static str {
        match () {
            () if negative => "-",
            () if self.has('+') => "+",
            () if self.has(' ') => " ",
            () => "",
        }
    }

    /// Pads with spaces, or with `zeros` after the prefix.
    fn pad_number(&self, prefix: &str, digits: &str, zeros: bool) -> String {
        let missing = self.width.saturating_sub(prefix.len() + digits.len());
        match (zeros, self.has('-')) {
            (true, _) => [prefix, &"0".repeat(missing), digits].concat(),
            (false, true) => [prefix, digits, &" ".repeat(missing)].concat(),
            (false, false) => [&" ".repeat(missing), prefix, digits].concat(),
        }
    }

    fn integer(&self, number: &Number) -> Option<String> {
        let integer = number.to_integer()?;
        let magnitude = (&integer).unsigned_abs();
        let (base, digits) = match self.letter {
            'b' => ("0b", format!("{magnitude:b}")),
            'o' => ("0", format!("{magnitude:o}")),
            'x' => ("0x", format!("{magnitude:x}")),
            'X' => ("0X", format!("{magnitude:X}")),
            _ => ("", magnitude.to_string()),
        };
        if self.precision == Some(0) && number.is_zero() {
            return Some(String::new());
        }
        let digits = "0".repeat(self.precision.unwrap_or(0).saturating_sub(digits.len())) + &digits;
        let prefix =
            [self.sign(integer.sign() == Sign::Negative), if self.has('#') { base } else { "" }].concat();
        Some(self.pad_number(&prefix, &digits, self.has('0') && !self.has('-') && self.precision.is_none()))
    }

    fn float(&self, number: &Number) -> String {
        let text = match self.letter {
            'f' => number.format(Notation::Plain, self.precision.or(Some(6))),
            'e' | 'E' => number.format(Notation::Scientific, self.precision.or(Some(6))),
            _ => number.format(Notation::Compact, self.precision),
        };
        let text = if self.letter.is_ascii_uppercase() { text.replace('e', "E") } else { text };
        let sign =
            if text.starts_with('+') && !self.has(' ') { "+" } else { self.sign(text.starts_with('-')) };
        self.pad_number(sign, text.trim_start_matches(['+', '-']), self.has('0') && number.is_finite())
    }
}
