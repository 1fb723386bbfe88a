//! No input overflows the stack. The tests run on a thread of 2 MiB, the smallest that the program uses.

use nigari_value::schema;

use super::{Fixture, evaluated, parsed, summaries, value};
use crate::{ErrorKind, MAX_NESTING, MAX_SOURCE_BYTES, body_references_without_schema, decode};

const WRAPPERS: [(&str, &str); 14] = [
    ("(", ")"),
    ("[", "]"),
    ("[", "][0] + 1 == 1 ? 1 : 2"),
    ("{ a = ", " }.a"),
    ("-", ""),
    ("true ? 1 : ", ""),
    ("try(", ")[*][0] * 1 > 0 ? 1 : 2"),
    ("all(", ")[0]"),
    ("echo[", "].key * 1 > 0 ? 1 : 2"),
    ("\"a${", "}\""),
    ("[for v in [1] : ", "][0] * 1 > 0 ? 1 : 2"),
    ("{ for v in [1] : v => ", " }[1]"),
    ("<<E\n${", "}\nE\n"),
    ("", "[*]"),
];

fn sources(depth: usize) -> impl Iterator<Item = String> {
    let nest = move |open: &str, inner: &str, close: &str| {
        format!("{}{inner}{}", open.repeat(depth), close.repeat(depth))
    };
    WRAPPERS.into_iter().map(move |(open, close)| format!("a = {}\n", nest(open, "1", close))).chain([
        nest("b {\n", "", "}\n"),
        format!("a = \"{}\"", nest("%{ for v in [1] }", "x", "%{ endfor }")),
        format!("a = \"{}\"", nest("%{ if true }", "x", "%{ endif }")),
        format!("{{\"a\": {}}}", nest("{\"a\":", "1", "}")),
    ])
}

#[test]
fn nesting_up_to_the_limit_is_evaluated() {
    let schema = schema::Block::new([("a", schema::Attribute::optional(nigari_value::Type::Dynamic))], []);
    for depth in [MAX_NESTING / 2 - 3, MAX_NESTING - 3] {
        for source in sources(depth) {
            match parsed(&source) {
                Ok(body) => drop((body_references_without_schema(&body), decode(&body, &schema, &Fixture))),
                // An interpolation counts as two levels.
                Err(errors) => assert!(depth > MAX_NESTING / 2 && source.contains("${"), "{errors}"),
            }
        }
    }
}

#[test]
fn deeper_nesting_is_refused() {
    for source in sources(20_000) {
        assert_eq!(summaries(&parsed(&source).unwrap_err()), ["Nesting is too deep"], "{source:.40}");
    }
}

#[test]
fn chains_may_have_any_length() {
    assert_eq!(value(&format!("0{}", " + 2 * 1 - 1".repeat(20_000))), 20_000.into());
    assert!(value(&format!("unknown{}", ".a[0]".repeat(20_000))).is_unknown());
}

#[test]
fn a_value_that_nests_too_deeply_cannot_be_caught() {
    let error = evaluated(&format!("try({}1{}, 2)", "[".repeat(150), "]".repeat(150))).unwrap_err();
    assert_eq!(
        (error.kind, summaries(&error.diagnostics)),
        (ErrorKind::Fatal, vec!["Value is nested too deeply"])
    );
}

#[test]
fn an_oversized_file_is_refused() {
    assert_eq!(
        summaries(&parsed(&" ".repeat(MAX_SOURCE_BYTES + 1)).unwrap_err()),
        ["Source text is too large"]
    );
}
