//! Functions on numbers.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};

use dashu_int::IBig;
use nigari_value::{Number, Type, Value};

use crate::call::{Call, Outcome, bad_argument, failed};
use crate::function::{ANY, Function, NUMBER};

/// More digits than any number within range has.
const MAX_DIGITS: usize = 40_000;

pub fn functions() -> Vec<Function> {
    let unary = |name, parameter, run: fn(&Number) -> Number| {
        Function::new(name, [parameter], Type::Number, move |call| {
            Ok(Value::from(run(call.number(0)?)).with_marks(call.marks()))
        })
    };
    let extreme = |name, pick: fn(Number, Number) -> Number| {
        let run = move |call: &Call| {
            let numbers = call.args.iter().filter_map(|value| value.as_number().cloned());
            numbers.reduce(pick).map(Into::into).ok_or_else(|| failed("it needs at least one number"))
        };
        Function::new(name, [], Type::Number, run).variadic(NUMBER)
    };
    let on_doubles = |name, run: fn(f64, f64) -> f64| {
        Function::new(name, [NUMBER, NUMBER], Type::Number, move |call| {
            Number::from_f64(run(double(call, 0)?, double(call, 1)?))
                .map(Into::into)
                .map_err(|_| failed("the result is not a real number"))
        })
    };
    vec![
        unary("abs", NUMBER.marked(), Number::abs),
        unary("ceil", NUMBER, Number::ceil),
        unary("floor", NUMBER, Number::floor),
        extreme("min", Ord::min),
        extreme("max", |best, other| if other > best { other } else { best }),
        on_doubles("log", |number, base| ln(number) / ln(base)),
        on_doubles("pow", pow),
        Function::new("signum", [NUMBER], Type::Number, |call| Ok(call.integer(0)?.signum().into())),
        Function::generic("parseint", [ANY, NUMBER], parseint_type, parseint),
    ]
}

fn double(call: &Call, index: usize) -> Outcome<f64> {
    let number = call.number(index)?;
    let double = Some(number.to_f64()).filter(|double| double.is_finite() == number.is_finite());
    double.ok_or_else(|| bad_argument(index, "it is too large for a 64-bit float"))
}

fn parseint_type(call: &Call) -> Outcome<Type> {
    if *call.ty(0) == Type::String { Ok(Type::Number) } else { Err(call.expected(0, "a string")) }
}

/// Up to base 36 case does not matter; above it, capitals follow the small letters.
fn parseint(call: &Call) -> Outcome {
    let text = call.text(0)?;
    let base = u32::try_from(call.integer(1)?).ok().filter(|base| (2..=62).contains(base));
    let base = base.ok_or_else(|| bad_argument(1, "the base must be between 2 and 62"))?;
    let digit = |c: char| {
        let offset = if base > 36 && c.is_ascii_uppercase() { 26 } else { 0 };
        Some(c.to_digit(36)? + offset).filter(|digit| *digit < base)
    };
    let digits = Some(text.strip_prefix(['+', '-']).unwrap_or(text))
        .filter(|digits| (1..MAX_DIGITS).contains(&digits.len()));
    let magnitude =
        digits.and_then(|digits| digits.chars().try_fold(IBig::ZERO, |sum, c| Some(sum * base + digit(c)?)));
    let magnitude = magnitude
        .ok_or_else(|| bad_argument(0, format!("{} is not an integer in that base", call.shown(0))))?;
    Number::from_integer(if text.starts_with('-') { -magnitude } else { magnitude })
        .map(Into::into)
        .map_err(failed)
}

// The platform's maths library rounds differently from OpenTofu's in the last place, and that digit would be
// stored. So the three functions below do the same arithmetic in the same order.

/// The classic fdlibm series.
fn ln(x: f64) -> f64 {
    const LN2: [f64; 2] = [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10];
    const ODD: [f64; 4] =
        [0.147_981_986_051_165_86, 0.181_835_721_616_180_5, 0.285_714_287_436_623_9, 0.666_666_666_666_673_5];
    const EVEN: [f64; 3] = [0.153_138_376_992_093_73, 0.222_221_984_321_497_84, 0.399_999_999_994_094_2];
    if !x.is_normal() || x < 0.0 {
        return x.ln();
    }
    let mantissa = f64::from_bits(x.to_bits() & ((1 << 52) - 1) | 0.5f64.to_bits());
    let exponent = (x.to_bits() >> 52) as f64 - 1022.0;
    let (f, k) = if mantissa < FRAC_1_SQRT_2 {
        (mantissa * 2.0 - 1.0, exponent - 1.0)
    } else {
        (mantissa - 1.0, exponent)
    };
    let s = f / (2.0 + f);
    let (s2, half_square) = (s * s, 0.5 * f * f);
    let series = |terms: &[f64]| terms.iter().fold(0.0, |sum, term| sum * (s2 * s2) + term);
    let tail = s2 * series(&ODD) + s2 * s2 * series(&EVEN);
    k * LN2[0] - ((half_square - (s * (half_square + tail) + k * LN2[1])) - f)
}

/// Taylor's series on a sixteenth of the reduced argument, squared four times.
fn exp(x: f64) -> f64 {
    const LN2: [f64; 2] = [0.693_147_180_559_663, 2.823_529_056_303_157_7e-13];
    const FACTORIALS: [f64; 8] = [40320.0, 5040.0, 720.0, 120.0, 24.0, 6.0, 2.0, 1.0];
    let k = (x * LOG2_E).round_ties_even();
    let r = (-k).mul_add(LN2[1], (-k).mul_add(LN2[0], x)) / 16.0;
    let less_one = r * FACTORIALS.iter().fold(0.0, |sum: f64, factorial| sum.mul_add(r, 1.0 / factorial));
    let less_one = (0..3).fold(less_one, |y, _| y * (y + 2.0));
    less_one.mul_add(less_one + 2.0, 1.0) * 2f64.powi(k as i32)
}

/// Repeated squaring for the exponent's nearest integer, times an exponential for the rest.
fn pow(base: f64, exponent: f64) -> f64 {
    let (whole, fraction) = (exponent.abs().trunc(), exponent.abs().fract());
    let (whole, fraction) = if fraction > 0.5 { (whole + 1.0, fraction - 1.0) } else { (whole, fraction) };
    let plain = base.powf(exponent);
    if !plain.is_normal() || !base.is_normal() || whole >= u64::MAX as f64 {
        return plain;
    }
    let mut power = match (whole, fraction) {
        (0.0, 0.5) => base.sqrt(),
        (_, 0.0) => 1.0,
        _ => exp(fraction * ln(base)),
    };
    let (mut square, mut bits) = (base, whole as u64);
    while bits > 0 {
        if bits & 1 == 1 {
            power *= square;
        }
        (square, bits) = (square * square, bits >> 1);
    }
    if exponent < 0.0 { 1.0 / power } else { power }
}
