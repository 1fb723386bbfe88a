//! What the parsers accept, and where they point when they do not.

use nigari_value::{Diagnostics, Value, quote};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Fixture, body, parsed, summaries, value};
use crate::{evaluate, evaluate_constant, parse_template};

#[test]
fn an_error_names_its_cause_and_points_at_it() {
    for (source, cause, place) in [
        ("a = 1, b = 2", "line break", ","),
        ("a = 'x'", "double quotes", "'"),
        ("a = \"x\nb = 1", "closing quotation mark", "\"x"),
        ("a = \"\\d\"", "escapes are", "\\d"),
        ("a = ${b}", "inside a quoted string", "$"),
        ("a = <<END\ntext\n", "END alone", "<<END"),
        ("a = \"%{ if b }c\"", "endif", "%{ if b }"),
        ("a = 1\na = 2", "only once", "a"),
        ("a = 1\rb = 2", "carriage return", "\r"),
        ("b {\n  a = [1,\n", "before this [", "["),
        ("b \"${x}\" {}", "fixed text", "${"),
        ("b\n{\n}", "block in braces", "\n"),
        ("b { c {} }", "no blocks", "{"),
        ("/* open", "no closing", "/*"),
        ("{\"a\": 1,}", "property's name", "}"),
        ("{\"a\": 01}", "a JSON value", "0"),
        ("{ // why\n}", "a comment", "/"),
    ] {
        let errors = parsed(source).unwrap_err();
        assert!(errors[0].detail.contains(cause), "{source:?}: {errors}");
        assert_eq!(&source[errors[0].span.as_ref().unwrap().range()], place, "{source:?}");
    }
}

#[test]
fn each_broken_block_gets_one_error() {
    let errors = parsed("a {\n  x = \n  y = ,\n}\n\nb {\n}\nc \"d\" {\n  z = 'e'\n}\n").unwrap_err();
    assert_eq!(summaries(&errors), ["Syntax error", "Invalid character"]);
}

fn constants(source: &str) -> Vec<Value> {
    let attributes = body(source).attributes(&mut Diagnostics::new());
    attributes.iter().map(|attribute| evaluate_constant(&attribute.expr).unwrap()).collect()
}

#[test]
fn line_ends_and_a_byte_order_mark_change_nothing() {
    let clean = "# note\na = {\n  b = 1 // note\n}\nc = [\n  2,\n]\n";
    assert_eq!(constants(clean), [value("{ b = 1 }"), value("[2]")]);
    assert_eq!(constants(&format!("\u{feff}{}", clean.replace('\n', "\r\n"))), constants(clean));
    assert!(crate::parse_json(&"a.json".into(), "\u{feff}{\r\n}").unwrap().is_empty());
}

#[test]
fn a_json_string_is_a_template_only_where_there_is_a_scope() {
    let source = r#"{"a": "${1 + 1}", "//": "a comment", "b": 123456789012345678901234567890, "c": "${"}"#;
    assert_eq!(
        constants(source),
        [value("\"$${1 + 1}\""), value("123456789012345678901234567890"), "${".into()]
    );
    let attributes = body(source).attributes(&mut Diagnostics::new());
    assert_eq!(evaluate(&attributes[0].expr, &Fixture).unwrap(), value("2"));
    assert!(evaluate(&attributes[2].expr, &Fixture).is_err());
}

#[test]
fn a_strip_marker_in_a_file_reaches_to_the_end_of_one_line() {
    let template = parse_template(&"t".into(), "a\n\n%{ for v in [1, 2] ~}\n\n${v}\\n\"%{ endfor }").unwrap();
    assert_eq!(evaluate(&template, &Fixture).unwrap(), "a\n\n\n1\\n\"\n2\\n\"".into());
}

const FRAGMENTS: [&str; 40] = [
    "a", "=", " ", "\n", "\r\n", "{", "}", "[", "]", "(", ")", "\"", "${", "%{", "~}", "<<E\n", "<<-E\n",
    "E\n", "for", "in", "if", "endif", ":", "?", ",", ".", "*", "...", "=>", "1", "-", "&&", "\\", "\\u",
    "é", "#", "/*", "null", "unknown", "$",
];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn quoted_text_reads_back(text in any::<String>()) {
        prop_assert_eq!(value(&quote(&text)), Value::from(text));
    }

    #[test]
    fn errors_point_inside_the_source(parts in prop::collection::vec(prop::sample::select(&FRAGMENTS[..]), 0..12)) {
        for source in [format!("a = {}", parts.concat()), format!("{{\"a\": {}", parts.concat())] {
            for error in parsed(&source).err().into_iter().flatten() {
                prop_assert!(source.get(error.span.unwrap().range()).is_some());
            }
        }
    }
}
