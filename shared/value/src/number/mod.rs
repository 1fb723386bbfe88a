//! Exact numbers: binary floats whose precision follows their operands, with a fast path for small integers.

mod decimal;
mod float;

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;
use std::sync::Arc;

use dashu_int::IBig;
use serde::{Deserialize, Serialize};

pub use self::decimal::Notation;
use self::float::Float;

/// The bits of a number that was read from text.
const LITERAL_PRECISION: u16 = 512;
/// The bits of a number that was counted.
const INTEGER_PRECISION: u16 = 64;
const DOUBLE_PRECISION: u16 = 53;
/// The largest power of ten, up or down. Printing a number spells out every digit.
const MAX_DECIMAL_EXPONENT: isize = 10_000;
const MAX_BINARY_EXPONENT: isize = MAX_DECIMAL_EXPONENT * 10 / 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NumberError {
    #[error("a decimal number is required")]
    Syntax,
    #[error("the result is undefined, as 0/0 and infinity minus infinity are")]
    Undefined,
    #[error("a number's magnitude must lie between 1e-{MAX_DECIMAL_EXPONENT} and 1e{MAX_DECIMAL_EXPONENT}")]
    OutOfRange,
}

/// Two numbers are equal if they are the same integer, or print as the same fraction: 0.1 equals 0.1 at any
/// precision.
#[derive(Clone, Serialize, Deserialize)]
pub struct Number(Repr);

#[derive(Clone, Serialize, Deserialize)]
enum Repr {
    Small {
        value: i64,
        precision: u16,
    },
    /// Anything finite that is not `Small` or zero.
    Big(Arc<Float>),
    NegativeZero {
        precision: u16,
    },
    Infinite {
        negative: bool,
        precision: u16,
    },
}

type Outcome = Result<Number, NumberError>;

impl Number {
    pub const ZERO: Self = Self(Repr::Small { value: 0, precision: DOUBLE_PRECISION });
    pub const INFINITY: Self = Self::infinite(false, DOUBLE_PRECISION);
    pub const NEG_INFINITY: Self = Self::infinite(true, DOUBLE_PRECISION);

    fn zero(negative: bool, precision: u16) -> Self {
        Self(if negative { Repr::NegativeZero { precision } } else { Repr::Small { value: 0, precision } })
    }

    const fn infinite(negative: bool, precision: u16) -> Self {
        Self(Repr::Infinite { negative, precision })
    }

    /// A fast result, if no rounding is due.
    fn small(value: Option<i64>, precision: u16) -> Option<Self> {
        let fits = |value: &i64| value.unsigned_abs().checked_shr(precision.into()).unwrap_or(0) == 0;
        value.filter(fits).map(|value| Self(Repr::Small { value, precision }))
    }

    fn of(float: Float) -> Self {
        Self(float.to_i64().map_or_else(
            || Repr::Big(Arc::new(float.clone())),
            |value| Repr::Small { value, precision: float.precision() },
        ))
    }

    fn checked(float: Float) -> Outcome {
        if float.magnitude().abs() > MAX_BINARY_EXPONENT {
            Err(NumberError::OutOfRange)
        } else {
            Ok(Self::of(float))
        }
    }

    fn float(&self) -> Option<Float> {
        match &self.0 {
            Repr::Small { value, precision } => Some(Float::new((*value).into(), 0, *precision)),
            Repr::Big(float) => Some(Float::clone(float)),
            Repr::NegativeZero { precision } => Some(Float::new(IBig::ZERO, 0, *precision)),
            Repr::Infinite { .. } => None,
        }
    }

    fn precision(&self) -> u16 {
        match &self.0 {
            Repr::Small { precision, .. } | Repr::NegativeZero { precision } => *precision,
            Repr::Big(float) => float.precision(),
            Repr::Infinite { precision, .. } => *precision,
        }
    }

    /// Keeps a double's precision. Fails for NaN.
    pub fn from_f64(value: f64) -> Outcome {
        match value {
            _ if value.is_nan() => Err(NumberError::Undefined),
            _ if value.is_infinite() => Ok(Self::infinite(value < 0.0, DOUBLE_PRECISION)),
            0.0 => Ok(Self::zero(value.is_sign_negative(), DOUBLE_PRECISION)),
            _ => Ok(Self::of(Float::from_f64(value))),
        }
    }

    /// An integer of any size within range, with as many bits as it needs.
    pub fn from_integer(value: IBig) -> Outcome {
        Self::checked(Float::exact(value, 0, INTEGER_PRECISION))
    }

    /// A whole number that fits.
    pub fn to_i64(&self) -> Option<i64> {
        match self.0 {
            Repr::Small { value, .. } => Some(value),
            Repr::NegativeZero { .. } => Some(0),
            Repr::Big(_) | Repr::Infinite { .. } => None,
        }
    }

    pub fn to_usize(&self) -> Option<usize> {
        self.to_i64()?.try_into().ok()
    }

    /// A whole number of any size.
    pub fn to_integer(&self) -> Option<IBig> {
        self.float().filter(Float::is_integer).map(|float| float.truncate())
    }

    /// The nearest double.
    pub fn to_f64(&self) -> f64 {
        match &self.0 {
            Repr::Small { value, .. } => *value as f64,
            Repr::Big(float) => float.to_f64(),
            Repr::NegativeZero { .. } => -0.0,
            Repr::Infinite { negative: true, .. } => f64::NEG_INFINITY,
            Repr::Infinite { negative: false, .. } => f64::INFINITY,
        }
    }

    /// The double that is exactly this number.
    pub(crate) fn to_exact_f64(&self) -> Option<f64> {
        let double = self.to_f64();
        Self::from_f64(double).is_ok_and(|back| back.compare(self).is_eq()).then_some(double)
    }

    pub fn is_finite(&self) -> bool {
        !matches!(self.0, Repr::Infinite { .. })
    }

    pub fn is_integer(&self) -> bool {
        if let Repr::Big(float) = &self.0 { float.is_integer() } else { self.is_finite() }
    }

    pub fn is_zero(&self) -> bool {
        self.to_i64() == Some(0)
    }

    /// Whether it is below zero.
    pub fn is_negative(&self) -> bool {
        self.has_minus() && !self.is_zero()
    }

    fn has_minus(&self) -> bool {
        match &self.0 {
            Repr::Small { value, .. } => *value < 0,
            Repr::Big(float) => float.is_negative(),
            Repr::NegativeZero { .. } => true,
            Repr::Infinite { negative, .. } => *negative,
        }
    }

    #[must_use]
    pub fn neg(&self) -> Self {
        match (self.to_i64(), self.float()) {
            (Some(0), _) => Self::zero(!self.has_minus(), self.precision()),
            (_, Some(float)) => Self::of(float.negate()),
            (_, None) => Self::infinite(!self.has_minus(), self.precision()),
        }
    }

    #[must_use]
    pub fn abs(&self) -> Self {
        if self.has_minus() { self.neg() } else { self.clone() }
    }

    /// The nearest integer that is not greater.
    #[must_use]
    pub fn floor(&self) -> Self {
        self.float().map_or_else(|| self.clone(), |float| Self::of(float.floor()))
    }

    /// The nearest integer that is not less.
    #[must_use]
    pub fn ceil(&self) -> Self {
        self.float().map_or_else(|| self.clone(), |float| Self::of(float.negate().floor().negate()))
    }

    fn both_small(&self, other: &Self) -> Option<(i64, i64)> {
        self.to_i64().zip(other.to_i64())
    }

    pub fn add(&self, other: &Self) -> Outcome {
        let precision = self.precision().max(other.precision());
        if self.is_zero() && other.is_zero() {
            return Ok(Self::zero(self.has_minus() && other.has_minus(), precision));
        }
        if let Some(sum) = Self::small(self.both_small(other).and_then(|(a, b)| a.checked_add(b)), precision)
        {
            return Ok(sum);
        }
        match (self.float(), other.float()) {
            (Some(a), Some(b)) => Self::checked(a.add(&b, precision)),
            (None, None) if self.has_minus() != other.has_minus() => Err(NumberError::Undefined),
            (None, _) => Ok(Self::infinite(self.has_minus(), precision)),
            (_, None) => Ok(Self::infinite(other.has_minus(), precision)),
        }
    }

    pub fn sub(&self, other: &Self) -> Outcome {
        self.add(&other.neg())
    }

    /// Unlike the other operations, gains precision where the product needs it.
    pub fn mul(&self, other: &Self) -> Outcome {
        let precision = self.precision().max(other.precision());
        let negative = self.has_minus() != other.has_minus();
        match (self.is_zero() || other.is_zero(), self.is_finite() && other.is_finite()) {
            (true, true) => return Ok(Self::zero(negative, precision)),
            (true, false) => return Err(NumberError::Undefined),
            (false, _) => {}
        }
        if let Some(product) =
            Self::small(self.both_small(other).and_then(|(a, b)| a.checked_mul(b)), precision)
        {
            return Ok(product);
        }
        match self.float().zip(other.float()) {
            Some((a, b)) => Self::checked(a.multiply(&b, LITERAL_PRECISION).with_least_precision(precision)),
            None => Ok(Self::infinite(negative, precision)),
        }
    }

    /// Dividing by zero gives an infinity.
    pub fn div(&self, other: &Self) -> Outcome {
        let precision = self.precision().max(other.precision());
        let negative = self.has_minus() != other.has_minus();
        match (self.float(), other.float()) {
            (None, None) => Err(NumberError::Undefined),
            _ if self.is_zero() && other.is_zero() => Err(NumberError::Undefined),
            (Some(a), Some(b)) if !self.is_zero() && !other.is_zero() => {
                Self::checked(a.divide(&b, precision))
            }
            _ if self.is_zero() || !other.is_finite() => Ok(Self::zero(negative, precision)),
            _ => Ok(Self::infinite(negative, precision)),
        }
    }

    /// The remainder has this number's sign; that of dividing by zero is this number.
    pub fn rem(&self, other: &Self) -> Outcome {
        let precision = self.precision();
        if other.is_zero() || self.is_zero() && other.is_finite() && !other.is_negative() {
            return Ok(self.clone());
        }
        let quick = self.both_small(other).filter(|_| precision >= INTEGER_PRECISION);
        if let Some(remainder) = Self::small(quick.and_then(|(a, b)| a.checked_rem(b)), precision) {
            return Ok(remainder);
        }
        let (a, b) = self.float().zip(other.float()).ok_or(NumberError::Undefined)?;
        let times = Float::new(a.divide(&b, precision.max(other.precision())).truncate(), 0, precision);
        Self::checked(a.add(&b.multiply(&times, precision).negate(), precision))
    }

    /// Text with `digits` after the point (for [`Notation::Compact`], in all), or with the fewest that tell it
    /// from its neighbours.
    pub fn format(&self, notation: Notation, digits: Option<usize>) -> String {
        let sign = if self.has_minus() { "-" } else { "" };
        match self.float() {
            Some(float) => format!("{sign}{}", decimal::format(&float, notation, digits)),
            None => if self.has_minus() { "-Inf" } else { "+Inf" }.into(),
        }
    }

    /// The exact order, which `<` and `>` follow. It can tell apart fractions that count as equal.
    pub fn compare(&self, other: &Self) -> Ordering {
        if let Some((a, b)) = self.both_small(other) {
            return a.cmp(&b);
        }
        let rank = |number: &Self| i8::from(!number.is_finite()) * if number.has_minus() { -1 } else { 1 };
        self.float().zip(other.float()).map_or_else(|| rank(self).cmp(&rank(other)), |(a, b)| a.compare(&b))
    }

    fn is_fraction(&self) -> bool {
        self.is_finite() && !self.is_integer()
    }
}

impl Ord for Number {
    fn cmp(&self, other: &Self) -> Ordering {
        if self == other { Ordering::Equal } else { self.compare(other) }
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        // A double that went through a state file comes back as the literal that it printed as.
        self.compare(other).is_eq()
            || self.precision() != other.precision()
                && self.is_fraction()
                && other.is_fraction()
                && self.to_string() == other.to_string()
    }
}

impl Eq for Number {}

impl Hash for Number {
    /// Coarse, so that fractions which are equal at different precisions agree.
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.to_i64().unwrap_or_else(|| self.to_f64().to_bits() as i64).hash(state);
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Repr::Small { value, precision } if Self::small(Some(value), precision).is_some() => {
                write!(f, "{value}")
            }
            _ => f.write_str(&self.format(Notation::Plain, None)),
        }
    }
}

impl fmt::Debug for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Number {
    type Err = NumberError;

    fn from_str(text: &str) -> Outcome {
        let negative = text.starts_with('-');
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let magnitude = match unsigned.parse::<i64>() {
            Ok(value) if !unsigned.starts_with(['+', '-']) => {
                Self(Repr::Small { value, precision: LITERAL_PRECISION })
            }
            _ if matches!(unsigned, "Inf" | "inf") => Self::INFINITY,
            _ => Self::checked(decimal::parse(unsigned)?)?,
        };
        Ok(if negative { magnitude.neg() } else { magnitude })
    }
}

impl From<i64> for Number {
    fn from(value: i64) -> Self {
        Self(Repr::Small { value, precision: INTEGER_PRECISION })
    }
}

impl From<i32> for Number {
    fn from(value: i32) -> Self {
        i64::from(value).into()
    }
}

impl From<u64> for Number {
    fn from(value: u64) -> Self {
        i64::try_from(value)
            .map_or_else(|_| Self::of(Float::new(value.into(), 0, INTEGER_PRECISION)), Self::from)
    }
}

impl From<usize> for Number {
    fn from(value: usize) -> Self {
        (value as u64).into()
    }
}
