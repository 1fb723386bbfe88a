//! Finite binary floats of a chosen precision, rounded once to the nearest, ties to even.

use std::cmp::Ordering;

use dashu_base::{BitTest, DivRem, Sign, UnsignedAbs};
use dashu_int::{IBig, UBig};
use serde::{Deserialize, Serialize};

use super::{DOUBLE_PRECISION, MAX_BINARY_EXPONENT, NumberError};

/// `mantissa` × 2^`exponent`, where the mantissa is odd or zero and has at most `precision` bits.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "Stored", try_from = "Stored")]
pub(super) struct Float {
    mantissa: IBig,
    exponent: isize,
    precision: u16,
}

impl Float {
    /// Rounds `mantissa` × 2^`exponent`.
    pub fn new(mantissa: IBig, mut exponent: isize, precision: u16) -> Self {
        let (sign, mut bits) = mantissa.into_parts();
        let excess = bits.bit_len().saturating_sub(precision.into());
        if excess > 0 {
            let tie = bits.trailing_zeros() == Some(excess - 1);
            let up = bits.bit(excess - 1) && (!tie || bits.bit(excess));
            bits = (bits >> excess) + UBig::from(up);
            exponent += excess as isize;
        }
        match bits.trailing_zeros() {
            None => Self { mantissa: IBig::ZERO, exponent: 0, precision },
            Some(zeros) => Self {
                mantissa: IBig::from_parts(sign, bits >> zeros),
                exponent: exponent + zeros as isize,
                precision,
            },
        }
    }

    /// With as much precision as the mantissa needs, and at least `least`.
    pub fn exact(mantissa: IBig, exponent: isize, least: u16) -> Self {
        let needed = u16::try_from((&mantissa).unsigned_abs().bit_len()).unwrap_or(u16::MAX);
        Self::new(mantissa, exponent, needed.max(least))
    }

    /// Rounds `numerator` / `denominator` × 2^`exponent`; the denominator is not zero.
    pub fn ratio(numerator: &IBig, denominator: &IBig, exponent: isize, precision: u16) -> Self {
        let (top, bottom) = (numerator.unsigned_abs(), denominator.unsigned_abs());
        let shift = (usize::from(precision) + 2 + bottom.bit_len()).saturating_sub(top.bit_len());
        let (quotient, remainder) = (top << shift).div_rem(bottom);
        // A last bit for the remainder keeps an inexact quotient from looking like a tie.
        let bits = (quotient << 1) + UBig::from(!remainder.is_zero());
        let mantissa = IBig::from_parts(numerator.sign() * denominator.sign(), bits);
        Self::new(mantissa, exponent - shift as isize - 1, precision)
    }

    pub fn from_f64(value: f64) -> Self {
        let (biased, fraction) = ((value.to_bits() >> 52) & 0x7ff, value.to_bits() & ((1 << 52) - 1));
        let bits = IBig::from(if biased == 0 { fraction } else { fraction | 1 << 52 });
        Self::new(if value < 0.0 { -bits } else { bits }, biased.max(1) as isize - 1075, DOUBLE_PRECISION)
    }

    pub fn to_f64(&self) -> f64 {
        let rounded = Self::new(self.mantissa.clone(), self.exponent, DOUBLE_PRECISION);
        // In two steps, since a single power of two could overflow where the result does not.
        let exponent = rounded.exponent.clamp(-2000, 2000) as i32;
        rounded.mantissa.to_f64().value() * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2)
    }

    pub fn to_i64(&self) -> Option<i64> {
        (self.is_integer() && self.magnitude() <= 64).then(|| self.truncate().try_into().ok())?
    }

    /// The mantissa's magnitude, and the exponent.
    pub fn parts(&self) -> (UBig, isize) {
        ((&self.mantissa).unsigned_abs(), self.exponent)
    }

    pub fn precision(&self) -> u16 {
        self.precision
    }

    /// The number of bits before the point.
    pub fn magnitude(&self) -> isize {
        self.parts().0.bit_len() as isize + self.exponent
    }

    pub fn is_integer(&self) -> bool {
        self.exponent >= 0
    }

    pub fn is_negative(&self) -> bool {
        self.mantissa.sign() == Sign::Negative
    }

    pub fn with_least_precision(self, least: u16) -> Self {
        Self::exact(self.mantissa, self.exponent, least)
    }

    pub fn negate(self) -> Self {
        Self { mantissa: -self.mantissa, ..self }
    }

    /// The integer part.
    pub fn truncate(&self) -> IBig {
        let (bits, shift) = (self.parts().0, self.exponent.unsigned_abs());
        IBig::from_parts(self.mantissa.sign(), if self.is_integer() { bits << shift } else { bits >> shift })
    }

    pub fn floor(&self) -> Self {
        Self::new(self.truncate() - IBig::from(self.is_negative() && !self.is_integer()), 0, self.precision)
    }

    /// Both mantissas at their common exponent.
    fn align(&self, other: &Self) -> (IBig, IBig, isize) {
        let exponent = self.exponent.min(other.exponent);
        let scale = |float: &Self| &float.mantissa << float.exponent.abs_diff(exponent);
        (scale(self), scale(other), exponent)
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        let (a, b, _) = self.align(other);
        a.cmp(&b)
    }

    pub fn add(&self, other: &Self, precision: u16) -> Self {
        let (a, b, exponent) = self.align(other);
        Self::new(a + b, exponent, precision)
    }

    pub fn multiply(&self, other: &Self, precision: u16) -> Self {
        Self::new(&self.mantissa * &other.mantissa, self.exponent + other.exponent, precision)
    }

    pub fn divide(&self, other: &Self, precision: u16) -> Self {
        Self::ratio(&self.mantissa, &other.mantissa, self.exponent - other.exponent, precision)
    }
}

/// A hexadecimal mantissa, the exponent and the precision.
#[derive(Serialize, Deserialize)]
struct Stored(String, i32, u16);

impl From<Float> for Stored {
    fn from(float: Float) -> Self {
        Self(format!("{:x}", float.mantissa), float.exponent as i32, float.precision)
    }
}

impl TryFrom<Stored> for Float {
    type Error = NumberError;

    fn try_from(Stored(mantissa, exponent, precision): Stored) -> Result<Self, NumberError> {
        let mantissa = IBig::from_str_radix(&mantissa, 16).map_err(|_| NumberError::Syntax)?;
        let float = Self::new(mantissa, exponent as isize, precision);
        let valid = !float.mantissa.is_zero() && float.magnitude().abs() <= MAX_BINARY_EXPONENT;
        valid.then_some(float).ok_or(NumberError::OutOfRange)
    }
}
