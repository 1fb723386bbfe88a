//! Files in JSON syntax.
#![no_main]

libfuzzer_sys::fuzz_target!(|source: &str| {
    nigari_fuzz::syntax::check_body(source, nigari_lang::parse_json(&"fuzz.tf.json".into(), source));
});
