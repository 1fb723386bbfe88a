//! Template files.
#![no_main]

libfuzzer_sys::fuzz_target!(|source: &str| {
    nigari_fuzz::syntax::check_expression(source, nigari_lang::parse_template(&"fuzz.tftpl".into(), source));
});
