//! Decimal text to and from binary floats, digit for digit as OpenTofu reads and prints it.

use dashu_base::BitTest;
use dashu_int::{IBig, UBig};

use super::float::Float;
use super::{LITERAL_PRECISION, MAX_DECIMAL_EXPONENT, NumberError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notation {
    /// `1234.5`
    Plain,
    /// `1.2345e+03`
    Scientific,
    /// Scientific for large and small exponents, otherwise plain.
    Compact,
}

/// Reads an unsigned number. An exponent after `e` is of ten, and after `p` of two.
pub(super) fn parse(text: &str) -> Result<Float, NumberError> {
    let (digits, exponent) = text.split_once(['e', 'E', 'p', 'P']).unwrap_or((text, "0"));
    let exponent = exponent.parse::<i32>().map_err(|_| NumberError::Syntax)? as isize;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let digits = [whole, fraction].concat();
    if !digits.bytes().all(|digit| digit.is_ascii_digit()) {
        return Err(NumberError::Syntax);
    }
    let twos = exponent - fraction.len() as isize;
    let fives = if text.contains(['p', 'P']) { twos - exponent } else { twos };
    if fives.abs().max(digits.len() as isize) > 2 * MAX_DECIMAL_EXPONENT {
        return Err(NumberError::OutOfRange);
    }
    let digits: IBig = digits.parse().map_err(|_| NumberError::Syntax)?;
    let scale = IBig::from(5).pow(fives.unsigned_abs());
    Ok(if fives < 0 {
        Float::ratio(&digits, &scale, twos, LITERAL_PRECISION)
    } else {
        Float::new(digits * scale, twos, LITERAL_PRECISION)
    })
}

/// Writes the magnitude.
pub(super) fn format(float: &Float, notation: Notation, digits: Option<usize>) -> String {
    let Some(digits) = digits else {
        let decimal = Decimal::shortest(float);
        return match notation {
            Notation::Plain => decimal.plain(decimal.fraction_length()),
            Notation::Scientific => decimal.scientific(decimal.digits.len().saturating_sub(1)),
            Notation::Compact => decimal.compact(6),
        };
    };
    let (bits, exponent) = float.parts();
    let decimal = Decimal::exact(bits, exponent);
    match notation {
        Notation::Plain => decimal.round(decimal.point + digits as isize).plain(digits),
        Notation::Scientific => decimal.round(digits as isize + 1).scientific(digits),
        Notation::Compact => decimal.round(digits.max(1) as isize).compact(digits.max(1) as isize),
    }
}

/// 0.`digits` × 10^`point`, without trailing zeros. Zero has no digits.
#[derive(Clone)]
struct Decimal {
    digits: Vec<u8>,
    point: isize,
}

impl Decimal {
    fn new(mut digits: Vec<u8>, point: isize) -> Self {
        digits.truncate(digits.iter().rposition(|digit| *digit != b'0').map_or(0, |last| last + 1));
        Self { point: if digits.is_empty() { 0 } else { point }, digits }
    }

    fn exact(bits: UBig, exponent: isize) -> Self {
        let shift = exponent.unsigned_abs();
        let scaled = if exponent < 0 { bits * UBig::from(5u8).pow(shift) } else { bits << shift };
        let digits = scaled.to_string().into_bytes();
        let point = digits.len() as isize + exponent.min(0);
        Self::new(digits, point)
    }

    /// The fewest digits that lie within half a unit in the last place of the float.
    fn shortest(float: &Float) -> Self {
        let (bits, exponent) = float.parts();
        let exact = Self::exact(bits.clone(), exponent);
        if bits.is_zero() {
            return exact;
        }
        let shift = (usize::from(float.precision()) + 1).saturating_sub(bits.bit_len());
        let (halves, exponent) = (bits << shift, exponent - shift as isize);
        // The limits themselves round back to an even mantissa only.
        let limits_count = !halves.bit(1);
        let (low, high) =
            (Self::exact(&halves - UBig::ONE, exponent), Self::exact(halves + UBig::ONE, exponent));
        for (at, &digit) in exact.digits.iter().enumerate() {
            let (length, above) = (at + 1, high.digit(at as isize));
            let may_cut = low.digit(at as isize) != digit || limits_count && length == low.digits.len();
            let may_raise =
                above != digit && (limits_count || above > digit + 1 || length < high.digits.len());
            match (may_cut, may_raise) {
                (true, true) => return exact.round(length as isize),
                (true, false) => return exact.cut(length),
                (false, true) => return exact.raise(length),
                (false, false) => {}
            }
        }
        exact
    }

    fn digit(&self, at: isize) -> u8 {
        usize::try_from(at).ok().and_then(|at| self.digits.get(at)).copied().unwrap_or(b'0')
    }

    fn cut(&self, length: usize) -> Self {
        Self::new(self.digits[..length].to_vec(), self.point)
    }

    fn raise(&self, length: usize) -> Self {
        match self.digits[..length].iter().rposition(|digit| *digit != b'9') {
            Some(at) => Self::new([&self.digits[..at], &[self.digits[at] + 1]].concat(), self.point),
            None => Self::new(vec![b'1'], self.point + 1),
        }
    }

    /// To `length` digits, ties to even.
    fn round(&self, length: isize) -> Self {
        let Some(kept) = usize::try_from(length).ok().filter(|kept| *kept < self.digits.len()) else {
            return self.clone();
        };
        let up = match &self.digits[kept..] {
            b"5" => self.digit(length - 1) % 2 == 1,
            _ => self.digit(length) >= b'5',
        };
        if up { self.raise(kept) } else { self.cut(kept) }
    }

    fn fraction_length(&self) -> usize {
        (self.digits.len() as isize - self.point).max(0) as usize
    }

    /// The digits before position `point`, at least one, and `fraction` digits after it.
    fn spell(&self, point: isize, fraction: usize) -> String {
        let digits = |range: std::ops::Range<isize>| range.map(|at| char::from(self.digit(at)));
        let mut text: String = if point > 0 { digits(0..point).collect() } else { "0".into() };
        if fraction > 0 {
            text.push('.');
            text.extend(digits(point..point + fraction as isize));
        }
        text
    }

    fn plain(&self, fraction: usize) -> String {
        self.spell(self.point, fraction)
    }

    fn exponent(&self) -> isize {
        if self.digits.is_empty() { 0 } else { self.point - 1 }
    }

    fn scientific(&self, fraction: usize) -> String {
        format!("{}e{:+03}", self.spell(1, fraction), self.exponent())
    }

    fn compact(&self, exponent_limit: isize) -> String {
        if (-4..exponent_limit).contains(&self.exponent()) {
            self.plain(self.fraction_length())
        } else {
            self.scientific(self.digits.len().saturating_sub(1))
        }
    }
}
