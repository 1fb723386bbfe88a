//! The text, arithmetic and precision of numbers.

use proptest::prelude::*;

use super::arbitrary::{number, seeded};
use crate::{Notation, Number, NumberError};

fn literal(text: &str) -> Number {
    text.parse().unwrap()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn text_round_trips(number in number()) {
        prop_assert_eq!(literal(&number.to_string()), number);
    }

    #[test]
    fn doubles_compute_and_print_as_the_hardware_does(a in -1e12..1e12f64, b in 1e-6..1e6f64) {
        let (x, y) = (Number::from_f64(a)?, Number::from_f64(b)?);
        prop_assert_eq!(x.add(&y)?.to_f64(), a + b);
        prop_assert_eq!(x.sub(&y)?.to_f64(), a - b);
        prop_assert_eq!(x.div(&y)?.to_f64(), a / b);
        prop_assert_eq!(x.floor().to_f64(), a.floor());
        prop_assert_eq!(y.format(Notation::Plain, Some(3)), format!("{b:.3}"));
    }

    #[test]
    fn integers_stay_exact_past_64_bits(a: i64, b: i64) {
        let (x, y) = (literal(&a.to_string()), literal(&b.to_string()));
        prop_assert_eq!(x.mul(&y)?.to_string(), (i128::from(a) * i128::from(b)).to_string());
        prop_assert_eq!(x.sub(&y)?.to_string(), (i128::from(a) - i128::from(b)).to_string());
        prop_assert_eq!(x.cmp(&y), a.cmp(&b));
    }
}

#[test]
fn precision_follows_the_operands() {
    assert_eq!(Number::from(1).div(&Number::from(3)).unwrap().to_string(), "0.33333333333333333334");
    assert_eq!(literal("1").div(&literal("3")).unwrap().to_string().len(), 157);
    assert_eq!(Number::from_f64(0.1).unwrap(), literal("0.1"));
}

#[test]
fn undefined_and_huge_results_are_errors() {
    assert_eq!(literal("1").div(&literal("0")), Ok(Number::INFINITY));
    assert_eq!(literal("0").div(&literal("0")), Err(NumberError::Undefined));
    assert_eq!(Number::INFINITY.sub(&Number::INFINITY), Err(NumberError::Undefined));
    assert_eq!("1e999999999".parse::<Number>(), Err(NumberError::OutOfRange));
    assert_eq!(literal("1e9000").mul(&literal("1e9000")), Err(NumberError::OutOfRange));
    for text in ["", ".", "1e", "--1", "0x10", "1_0", " 1", "NaN"] {
        assert_eq!(text.parse::<Number>(), Err(NumberError::Syntax), "{text}");
    }
}
