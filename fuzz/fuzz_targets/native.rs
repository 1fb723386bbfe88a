//! Files and expressions in native syntax.
#![no_main]

use nigari_fuzz::syntax::{check_body, check_expression};

libfuzzer_sys::fuzz_target!(|source: &str| {
    let file = "fuzz.tf".into();
    check_body(source, nigari_lang::parse_native(&file, source));
    check_expression(source, nigari_lang::parse_expression(&file, source));
});
