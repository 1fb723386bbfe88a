//! Checks the rules for proposals, plans and results against one schema with nested attributes and blocks.

use std::sync::Arc;

use nigari_graph::IgnoreChanges;
use nigari_value::schema::{Attribute, Block, NestedBlock, Nesting};
use nigari_value::{Marks, Path, PathError, PathStep, Type, Value, json};
use proptest::prelude::*;

use super::*;

fn either(attribute: Attribute) -> Attribute {
    Attribute { optional: true, computed: true, ..attribute }
}

fn schema() -> Block {
    let rule = || {
        Block::new(
            [("port", Attribute::optional(Type::Number)), ("id", Attribute::computed(Type::String))],
            [],
        )
    };
    let attributes = [
        ("id", Attribute::computed(Type::String)),
        ("name", Attribute::optional(Type::String)),
        ("zone", either(Attribute::new(Type::String))),
        ("tags", Attribute::optional(Type::map(Type::String))),
        ("secret", Attribute { write_only: true, ..Attribute::optional(Type::String) }),
        ("health", either(Attribute::nested(Nesting::Single, rule()))),
    ];
    Block::new(
        attributes,
        [
            ("ordered", NestedBlock::new(Nesting::List, rule())),
            ("rules", NestedBlock::new(Nesting::Set, rule())),
        ],
    )
}

/// An object from JSON, in which `"?"` is an unknown string and blocks that are left out are empty.
fn object(text: &str) -> Value {
    let value = normalize(&schema(), &json::decode(text, schema().implied_type()).unwrap());
    value.transform(|_, part| if part.as_str() == Some("?") { Value::unknown(Type::String) } else { part })
}

fn places(faults: Vec<PathError>) -> String {
    faults.iter().map(|fault| fault.path.to_string()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_proposal_keeps_what_the_provider_computed() {
    for (prior, config, proposed) in [
        (r#"{"id":"1","name":"a","zone":"z"}"#, "{}", r#"{"id":"1","zone":"z"}"#),
        (r#"{"zone":"z"}"#, r#"{"zone":"?"}"#, r#"{"zone":"?"}"#),
        (r#"{"health":{"id":"h"}}"#, "{}", r#"{"health":{"id":"h"}}"#),
        (r#"{"health":{"id":"h","port":1}}"#, "{}", "{}"),
        (
            r#"{"ordered":[{"id":"a","port":1}]}"#,
            r#"{"ordered":[{"port":2},{"port":1}]}"#,
            r#"{"ordered":[{"id":"a","port":2},{"port":1}]}"#,
        ),
        (
            r#"{"rules":[{"id":"a","port":1},{"id":"b","port":3}]}"#,
            r#"{"rules":[{"port":2},{"port":1}]}"#,
            r#"{"rules":[{"id":"a","port":1},{"port":2}]}"#,
        ),
    ] {
        assert_eq!(propose(&schema(), &object(prior), &object(config)), object(proposed), "{prior} {config}");
    }
}

#[test]
fn a_plan_may_depart_from_the_configuration_only_where_allowed() {
    for (prior, config, planned, faults) in [
        ("{}", r#"{"name":"a"}"#, r#"{"name":"a","id":"?","zone":"z"}"#, ""),
        (r#"{"name":"A"}"#, r#"{"name":"a"}"#, r#"{"name":"A"}"#, ""),
        ("{}", r#"{"secret":"s"}"#, "{}", ""),
        ("{}", r#"{"name":"a","zone":"y"}"#, r#"{"name":"b","zone":"z"}"#, ".name .zone"),
        (r#"{"name":"a"}"#, "{}", r#"{"name":"a"}"#, ".name"),
        ("{}", r#"{"name":"?"}"#, r#"{"name":"a"}"#, ".name"),
        ("{}", r#"{"health":{"port":1}}"#, r#"{"health":{"port":2,"id":"?"}}"#, ".health.port"),
        ("{}", r#"{"ordered":[{"port":1}]}"#, r#"{"ordered":[{"port":2}]}"#, ".ordered[0].port"),
        ("{}", r#"{"ordered":[{"port":1}]}"#, "{}", ".ordered"),
    ] {
        assert_eq!(
            places(invalidities(&schema(), &object(prior), &object(config), &object(planned))),
            faults,
            "{config} {planned}"
        );
    }
}

#[test]
fn a_result_may_only_fill_in_what_was_unknown() {
    for (planned, actual, faults) in [
        (r#"{"id":"?","name":"a"}"#, r#"{"id":"1","name":"a"}"#, ""),
        (r#"{"name":"a"}"#, r#"{"name":"b","zone":"z"}"#, ".name .zone"),
        (r#"{"name":"a"}"#, r#"{"name":"?"}"#, ".name"),
        (r#"{"tags":{"a":"1"}}"#, r#"{"tags":{"b":"1"}}"#, r#".tags["a"]"#),
        (r#"{"rules":[{"id":"?","port":1},{"id":"a","port":1}]}"#, r#"{"rules":[{"id":"a","port":1}]}"#, ""),
        (r#"{"rules":[{"id":"?","port":1}]}"#, r#"{"rules":[{"id":"a","port":2}]}"#, ".rules"),
        (r#"{"rules":[{"id":"?"}]}"#, r#"{"rules":[{"id":"a"},{"id":"b"}]}"#, ".rules"),
    ] {
        assert_eq!(
            places(incompatibilities(&schema(), &object(planned), &object(actual))),
            faults,
            "{planned} {actual}"
        );
    }
    let promised = object("{}").with_attr("id", Value::unknown(Type::String).refine_not_null());
    assert_eq!(places(incompatibilities(&schema(), &promised, &object("{}"))), ".id");
}

#[test]
fn ignored_parts_come_from_the_prior_object() {
    let tag = |key: &str| Path::attr("tags").child(PathStep::Key(key.into()));
    let port = Path::attr("ordered").child(PathStep::Index(0)).child(PathStep::Attr("port".into()));
    let ignored = IgnoreChanges::Paths(Arc::from([Path::attr("name"), tag("added"), tag("gone"), port]));
    let prior = object(r#"{"id":"1","name":"a","tags":{"added":"x","other":"1"},"ordered":[{"port":1}]}"#);
    let prior = prior.mark_paths(&[(Path::attr("name"), Marks::SENSITIVE)]);
    let config = object(r#"{"name":"b","tags":{"gone":"y","other":"2"},"ordered":[{"port":2},{"port":3}]}"#);
    let expected =
        object(r#"{"name":"a","tags":{"added":"x","other":"2"},"ordered":[{"port":1},{"port":3}]}"#);
    assert_eq!(
        keep_ignored(&schema(), &ignored, &prior, &config),
        expected.mark_sensitive(&[Path::attr("name")])
    );
    assert_eq!(
        keep_ignored(&schema(), &IgnoreChanges::All, &prior, &config),
        prior.with_attr("id", Value::null(Type::String))
    );
    assert_eq!(keep_ignored(&schema(), &IgnoreChanges::All, &Value::NULL, &config), config);
}

#[test]
fn an_unknown_list_of_blocks_becomes_one_block_of_unknowns() {
    let blocks = Value::unknown(schema().blocks["ordered"].implied_type());
    let normal = normalize(&schema(), &object("{}").with_attr("ordered", blocks));
    let ordered = normal.get_attr("ordered").unwrap().as_items().unwrap();
    assert!(matches!(ordered, [block] if block.len() == 2 && block.values().all(Value::is_unknown)));
}

#[test]
fn removed_attributes_go_and_numbers_keep_their_digits() {
    let prune = |text| {
        without_removed_attributes(text, schema().implied_type()).map(|pruned| pruned.get().to_owned())
    };
    assert_eq!(prune(r#"{"name":"a","tags":{"any":"1"},"rules":[{"port":1}]}"#), None);
    let stored = r#"{"old":1,"rules":[{"port":123456789012345678901234567890,"old":2}]}"#;
    assert_eq!(prune(stored).unwrap(), r#"{"rules":[{"port":123456789012345678901234567890}]}"#);
}

fn configurations() -> impl Strategy<Value = Value> {
    let rules = || prop::collection::vec((0..4).prop_map(|port| serde_json::json!({ "port": port })), 0..4);
    let word = || prop::option::of(prop::sample::select(vec!["a", "b"]));
    (word(), word(), rules(), rules()).prop_map(|(name, zone, ordered, rules)| {
        object(
            &serde_json::json!({ "name": name, "zone": zone, "ordered": ordered, "rules": rules })
                .to_string(),
        )
    })
}

/// What a well-behaved provider makes of an object: every `id` that is not set gets `id`.
fn with_ids(value: &Value, id: &Value) -> Value {
    let open = |path: &Path, part: &Value| {
        path.last() == Some(&PathStep::Attr("id".into())) && part.as_str().is_none()
    };
    value.transform(|path, part| if open(path, &part) { id.clone() } else { part })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_well_behaved_provider_passes_every_check_and_converges(first in configurations(), second in configurations()) {
        let (schema, prior) = (schema(), with_ids(&first, &"old".into()));
        let planned = with_ids(&propose(&schema, &prior, &second), &Value::unknown(Type::String));
        prop_assert_eq!(invalidities(&schema, &prior, &second, &planned), []);
        let applied = with_ids(&planned, &"new".into());
        prop_assert_eq!(incompatibilities(&schema, &planned, &applied), []);
        prop_assert_eq!(propose(&schema, &applied, &second), applied);
    }
}
