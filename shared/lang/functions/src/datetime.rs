//! Timestamps in RFC 3339, and durations.

use std::fmt;
use std::sync::LazyLock;

use jiff::SignedDuration;
use jiff::civil::DateTime;
use nigari_value::{Type, Value};
use regex::{Captures, Regex};

use crate::call::{Call, Outcome, bad_argument, failed};
use crate::function::{Function, STRING};
use crate::scan::take_while;

pub fn functions() -> Vec<Function> {
    let now = |_: &Call| Ok(jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string().into());
    let planned =
        |call: &Call| Ok(call.context.plan_timestamp.map_or(Value::unknown(Type::String), Value::from));
    vec![
        Function::new("formatdate", [STRING, STRING], Type::String, formatdate),
        Function::new("plantimestamp", [], Type::String, planned).nullable(),
        Function::new("timeadd", [STRING, STRING], Type::String, timeadd).nullable(),
        Function::new("timecmp", [STRING, STRING], Type::Number, timecmp),
        Function::new("timestamp", [], Type::String, now).impure(),
    ]
}

/// A wall-clock time and its offset from UTC. Displays in RFC 3339, in whole seconds.
pub struct Timestamp {
    local: DateTime,
    offset_minutes: i32,
}

/// A way to write timestamps: a pattern whose groups are the year, month, day, hour, minute, second, fraction,
/// and the offset's sign, hours and minutes.
pub struct Syntax(Regex);

impl Syntax {
    pub fn new(pattern: &str) -> Self {
        Self(Regex::new(&format!("(?-u)^{pattern}$")).expect("the patterns are constants"))
    }

    pub fn parse(&self, text: &str) -> Option<Timestamp> {
        let groups: Captures = self.0.captures(text)?;
        let group = |at| groups.get(at).map_or("0", |group| group.as_str());
        let field = |at| group(at).parse::<i8>().ok();
        let nanoseconds = format!("{:0<9.9}", group(7)).parse().ok()?;
        let local = DateTime::new(
            group(1).parse().ok()?,
            field(2)?,
            field(3)?,
            field(4)?,
            field(5)?,
            field(6)?,
            nanoseconds,
        );
        let offset = i32::from(field(9).filter(|hours| *hours <= 24)?) * 60
            + i32::from(field(10).filter(|minutes| *minutes <= 60)?);
        Some(Timestamp { local: local.ok()?, offset_minutes: if group(8) == "-" { -offset } else { offset } })
    }
}

static STRICT: LazyLock<Syntax> = LazyLock::new(|| {
    Syntax::new(
        r"(\d{4})-(\d\d)-(\d\d)T(\d\d):(\d\d):(\d\d)(?:\.(\d+))?(?:Z|([+-])([01]\d|2[0-3]):([0-5]\d))",
    )
});

/// OpenTofu's `timecmp` also takes an hour of one digit and a decimal comma.
static LENIENT: LazyLock<Syntax> = LazyLock::new(|| {
    Syntax::new(r"(\d{4})-(\d\d)-(\d\d)T(\d\d?):(\d\d):(\d\d)(?:[.,](\d+))?(?:Z|([+-])(\d\d):(\d\d))")
});

impl Timestamp {
    fn argument(call: &Call, index: usize, syntax: &Syntax) -> Outcome<Self> {
        syntax.parse(call.text(index)?).ok_or_else(|| {
            bad_argument(
                index,
                format!("{} is not an RFC 3339 timestamp, such as 2006-01-02T15:04:05Z", call.shown(index)),
            )
        })
    }

    fn since_epoch(&self) -> SignedDuration {
        self.local.duration_since(DateTime::ZERO) - SignedDuration::from_mins(self.offset_minutes.into())
    }

    fn offset(&self, separator: &str) -> String {
        let (sign, minutes) = (if self.offset_minutes < 0 { '-' } else { '+' }, self.offset_minutes.abs());
        format!("{sign}{:02}{separator}{:02}", minutes / 60, minutes % 60)
    }

    fn in_year(&self, year: i16) -> String {
        let (sign, offset) = (if year < 0 { "-" } else { "" }, self.field('Z', 1).unwrap_or_default());
        format!("{sign}{:04}{}{offset}", year.abs(), self.local.strftime("-%m-%dT%H:%M:%S"))
    }

    /// The text for a run of one letter in `formatdate`.
    fn field(&self, letter: char, count: usize) -> Option<String> {
        let directive = match (letter, count) {
            ('Z', 1) if self.offset_minutes == 0 => return Some("Z".into()),
            ('Z', 3) if self.offset_minutes == 0 => return Some("UTC".into()),
            ('Z', 1 | 5) => return Some(self.offset(":")),
            ('Z', 3 | 4) => return Some(self.offset("")),
            ('Y', 2) => return Some(format!("{:02}", self.local.year() % 100)),
            ('Y', 4) => "%Y",
            ('M', 1) => "%-m",
            ('M', 2) => "%m",
            ('M', 3) => "%b",
            ('M', 4) => "%B",
            ('D', 1) => "%-d",
            ('D', 2) => "%d",
            ('E', 3) => "%a",
            ('E', 4) => "%A",
            ('h', 1) => "%-H",
            ('h', 2) => "%H",
            ('H', 1) => "%-I",
            ('H', 2) => "%I",
            ('A', 2) => "%p",
            ('a', 2) => "%P",
            ('m', 1) => "%-M",
            ('m', 2) => "%M",
            ('s', 1) => "%-S",
            ('s', 2) => "%S",
            _ => return None,
        };
        Some(self.local.strftime(directive).to_string())
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.in_year(self.local.year()))
    }
}

fn formatdate(call: &Call) -> Outcome {
    let (mut rest, time, mut out) = (call.text(0)?, Timestamp::argument(call, 1, &STRICT)?, String::new());
    while let Some(first) = rest.chars().next() {
        if let Some(after) = rest.strip_prefix("''") {
            out.push('\'');
            rest = after;
        } else if first == '\'' {
            let mut pieces = Vec::new();
            while let Some(quoted) = rest.strip_prefix('\'') {
                let piece;
                (piece, rest) =
                    quoted.split_once('\'').ok_or_else(|| bad_argument(0, "a quoted part is not closed"))?;
                pieces.push(piece);
            }
            out += &pieces.join("'");
        } else if first.is_ascii_alphabetic() {
            let run = take_while(&mut rest, |c| c == first);
            let problem = "it has letters that are no date field and are not in single quotes";
            out += &time.field(first, run.len()).ok_or_else(|| call.invalid(0, problem, run))?;
        } else {
            out += take_while(&mut rest, |c| c != '\'' && !c.is_ascii_alphabetic());
        }
    }
    Ok(out.into())
}

/// Reads a duration such as `-1h30.5m`, of at most 292 years, as nanoseconds.
fn duration(text: &str) -> Option<i64> {
    let mut rest = Some(text.strip_prefix(['+', '-']).unwrap_or(text)).filter(|rest| !rest.is_empty())?;
    if rest == "0" {
        return Some(0);
    }
    let mut total = 0i128;
    while !rest.is_empty() {
        let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
        let number = take_while(&mut rest, is_numeric);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let unit: i64 = match take_while(&mut rest, |c| !is_numeric(c)) {
            _ if whole.is_empty() && fraction.is_empty() || fraction.contains('.') => return None,
            "ns" => 1,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
            "ms" => 1_000_000,
            "s" => 1_000_000_000,
            "m" => 60_000_000_000,
            "h" => 3_600_000_000_000,
            _ => return None,
        };
        let (whole, fraction): (i64, i128) =
            (format!("0{whole}").parse().ok()?, format!("{fraction:0<18.18}").parse().ok()?);
        total = total.checked_add(
            i128::from(whole) * i128::from(unit) + fraction * i128::from(unit) / 10i128.pow(18),
        )?;
    }
    (if text.starts_with('-') { -total } else { total }).try_into().ok()
}

fn timeadd(call: &Call) -> Outcome {
    let time = Timestamp::argument(call, 0, &STRICT)?;
    let nanoseconds = duration(call.text(1)?).ok_or_else(|| {
        bad_argument(
            1,
            format!(
                "{} is not a duration such as 1h30m; the units are ns, us, ms, s, m and h",
                call.shown(1)
            ),
        )
    })?;
    // The calendar repeats every 400 years, which lets the sum pass the year 9999.
    let shift = time.local.year() / 400 * 400;
    let shifted = time.local.with().year(time.local.year() - shift).build().map_err(failed)?;
    let local = shifted.checked_add(SignedDuration::from_nanos(nanoseconds)).map_err(failed)?;
    Ok(Timestamp { local, ..time }.in_year(local.year() + shift).into())
}

fn timecmp(call: &Call) -> Outcome {
    let instant = |index| Timestamp::argument(call, index, &LENIENT).map(|time| time.since_epoch());
    Ok((instant(0)?.cmp(&instant(1)?) as i64).into())
}
