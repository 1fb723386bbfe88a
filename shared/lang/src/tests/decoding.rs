//! Decoding against provider schemas.

use nigari_value::schema::{Attribute, Block, NestedBlock, Nesting};
use nigari_value::{Marks, Type, Value, convert};

use super::{Fixture, body, summaries, value};
use crate::decode;

fn port() -> Block {
    Block::new([("port", Attribute::required(Type::Number)), ("name", Attribute::optional(Type::String))], [])
}

fn with_rules(nesting: Nesting) -> Block {
    Block::new([], [("rule", NestedBlock::new(nesting, port()))])
}

fn rules(source: &str, schema: &Block) -> Value {
    decode(&body(source), schema, &Fixture).unwrap().get_attr("rule").unwrap().clone()
}

#[track_caller]
fn assert_rules(source: &str, schema: &Block, expected: &str) {
    let expected = convert(&value(expected), schema.implied_type().attribute("rule").unwrap()).unwrap();
    assert_eq!(rules(source, schema), expected);
}

#[track_caller]
fn assert_fails(source: &str, schema: &Block, expected: &[&str]) {
    assert_eq!(summaries(&decode(&body(source), schema, &Fixture).unwrap_err().diagnostics), expected);
}

fn dynamic(for_each: &str) -> String {
    format!("dynamic rule {{\n for_each = {for_each}\n content {{ port = rule.value }}\n}}\n")
}

#[test]
fn each_nesting_mode() {
    let one = "{ port = 1, name = null }";
    assert_rules("", &with_rules(Nesting::Single), "null");
    assert_rules("", &with_rules(Nesting::Group), "{ port = null, name = null }");
    assert_rules("", &with_rules(Nesting::List), "[]");
    assert_rules("rule { port = \"1\" }", &with_rules(Nesting::Single), one);
    assert_rules("rule { port = 1 }\nrule { port = 1 }", &with_rules(Nesting::Set), &format!("[{one}]"));
    assert_rules(r#"{"rule": {"a": {"port": 1}}}"#, &with_rules(Nesting::Map), &format!("{{ a = {one} }}"));
}

#[test]
fn blocks_with_an_argument_of_any_type_form_a_tuple() {
    let any = Block::new([("a", Attribute::optional(Type::Dynamic))], []);
    let schema = Block::new([], [("rule", NestedBlock::new(Nesting::List, any))]);
    assert_eq!(rules("rule { a = 1 }\nrule { a = [] }", &schema), value("[{ a = 1 }, { a = [] }]"));
}

#[test]
fn a_nested_attribute_may_leave_out_its_optional_parts() {
    let schema = Block::new([("rule", Attribute::nested(Nesting::List, port()))], []);
    assert_rules("rule = [{ port = 1 }]", &schema, "[{ port = 1, name = null }]");
    assert_fails("rule = [{ name = 1 }]", &schema, &["Incorrect attribute value type"]);
    assert_fails("rule { port = 1 }", &schema, &["Unsupported block type"]);
}

#[test]
fn violations_of_the_schema() {
    let limited = NestedBlock { min_items: 1, max_items: 2, ..NestedBlock::new(Nesting::List, port()) };
    let limited = Block::new([], [("rule", limited)]);
    assert_fails("", &limited, &["Too few rule blocks"]);
    assert_fails(&dynamic("[1, 2, 3]"), &limited, &["Too many rule blocks"]);
    assert_fails("rule { prot = 1 }", &limited, &["Unsupported argument", "Missing required argument"]);
    assert_fails(&dynamic("[1, 2]"), &with_rules(Nesting::Single), &["Too many rule blocks"]);
    assert_fails(
        "rule a { port = 1 }\nrule a { port = 1 }",
        &with_rules(Nesting::Map),
        &["Duplicate rule block"],
    );
    assert_fails(&dynamic("null"), &with_rules(Nesting::Set), &["Cannot iterate over this value"]);
    assert_fails(&dynamic("[1]"), &with_rules(Nesting::Map), &["Invalid dynamic block"]);
    assert_fails("dynamic {}", &with_rules(Nesting::Set), &["Missing block label"]);
    assert!(rules(&dynamic("unknown"), &limited).is_unknown());
}

#[test]
fn generated_blocks_keep_their_place_among_written_ones() {
    let source = format!("rule {{ port = 1 }}\n{}rule {{ port = 4 }}", dynamic("[2, 3]"));
    assert_rules(&source, &with_rules(Nesting::List), "[for p in [1, 2, 3, 4] : { port = p, name = null }]");
    let labelled = "dynamic rule {\n for_each = { a = 1 }\n iterator = it\n labels = [it.key]\n content { port = it.value }\n}";
    assert_rules(labelled, &with_rules(Nesting::Map), "{ a = { port = 1, name = null } }");
}

#[test]
fn an_unknown_or_marked_collection_passes_that_to_the_arguments() {
    assert_rules(&dynamic("unknown"), &with_rules(Nesting::Single), "{ port = unknown, name = null }");
    let marked = rules(&dynamic("secrets"), &with_rules(Nesting::List));
    assert_eq!(marked.as_items().unwrap()[1].get_attr("port").unwrap().marks(), Marks::SENSITIVE);
}

#[test]
fn blocks_may_stand_for_a_legacy_argument() {
    let schema = Block::new([("rule", Attribute::optional(Type::set(port().implied_type().clone())))], []);
    assert_rules(
        &format!("rule {{}}\n{}", dynamic("[2]")),
        &schema,
        "[{ port = null, name = null }, { port = 2, name = null }]",
    );
    assert_rules(&dynamic("[]"), &schema, "null");
    assert_rules("rule = []", &schema, "[]");
    assert_rules(&dynamic("unknown"), &schema, "[{ port = unknown, name = null }]");
    assert_fails("rule = []\nrule {}", &schema, &["Unsupported block type"]);
}
