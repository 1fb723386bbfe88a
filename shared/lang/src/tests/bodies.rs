//! Reading, merging and searching bodies, and the static forms of expressions.

use nigari_value::{Diagnostics, Path, PathStep};

use super::{body, expr, summaries, value};
use crate::{Body, BodySchema, evaluate_constant};

const SCHEMA: BodySchema<'_> =
    BodySchema { required: &["size"], optional: &["name"], blocks: &[("disk", &["name"])] };

/// The names and labels of what a body holds, and the errors.
fn outline(body: &Body) -> (String, Diagnostics) {
    let mut errors = Diagnostics::new();
    let content = body.content(&SCHEMA, &mut errors);
    let attributes =
        content.attributes.iter().map(|a| format!("{}={}", a.name, evaluate_constant(&a.expr).unwrap()));
    let blocks = content.blocks.iter().map(|block| format!("{}:{}", block.kind, block.labels[0].text));
    (attributes.chain(blocks).collect::<Vec<_>>().join(" "), errors)
}

#[test]
fn both_syntaxes_give_the_same_content() {
    for source in [
        "size = 1\ndisk \"a\" {}\ndisk b {}\ndisk b {}",
        r#"{"size": 1, "disk": {"a": {}, "b": [{}, {}]}}"#,
        r#"{"disk": [{"a": {}}, {"b": {}}], "size": 1, "disk": {"b": {}, "c": null}}"#,
    ] {
        assert_eq!(outline(&body(source)), ("size=1 disk:a disk:b disk:b".into(), Diagnostics::new()));
    }
}

#[test]
fn what_the_schema_lacks_is_named_with_advice() {
    let (_, errors) = outline(&body("sise = 1\ndisk = 2\nname {}\ndisk {}\ndisk a b {}"));
    assert_eq!(
        summaries(&errors),
        [
            "Missing block label",
            "Too many block labels",
            "Missing required argument",
            "Unsupported argument",
            "Unsupported argument",
            "Unsupported block type"
        ]
    );
    for advice in ["Did you mean \"size\"?", "It is a block", "It is an argument"] {
        assert!(errors.to_string().contains(advice), "{errors}");
    }
    assert_eq!(
        summaries(&outline(&body(r#"{"size": 1, "size": 2, "disk": 3}"#)).1),
        ["Duplicate argument", "Wrong kind of JSON value"]
    );
}

#[test]
fn partial_content_leaves_the_rest() {
    for source in ["size = 1\nother = 2\ndisk a {}", r#"{"size": 1, "other": 2, "disk": {"a": {}}}"#] {
        let mut errors = Diagnostics::new();
        let rest = body(source).partial_content(&SCHEMA, &mut errors).1.attributes(&mut errors);
        assert_eq!((rest.len(), evaluate_constant(&rest[0].expr).unwrap(), errors.len()), (1, value("2"), 0));
    }
}

#[test]
fn an_override_replaces_and_a_join_adds() {
    let base = body("size = 1\nname = 1\ndisk a {}\ndynamic disk {}");
    let other = body(r#"{"name": 2, "disk": {"b": {}}}"#);
    assert_eq!(outline(&base.overridden_by(&other)).0, "size=1 name=2 disk:b");
    let (joined, errors) = outline(&body("size = 1\nname = 1\ndisk a {}").joined_with(&other));
    assert_eq!(
        (joined.as_str(), summaries(&errors)),
        ("size=1 name=1 disk:a disk:b", vec!["Duplicate argument"])
    );
}

#[test]
fn a_path_leads_to_the_nearest_source() {
    let path = |rest: &str| {
        Path(vec![
            PathStep::Attr("disk".into()),
            PathStep::Index(1),
            PathStep::Attr(rest.into()),
            PathStep::Key("k".into()),
        ])
    };
    let native = "disk {}\ndisk {\n  tags = { k = 42 }\n}";
    for source in [native, r#"{"disk": [{}, {"tags": {"k": 42}}]}"#] {
        assert_eq!(&source[body(source).span_of(&path("tags")).unwrap().range()], "42");
        assert_eq!(body(source).span_of(&Path::attr("absent")), None);
    }
    assert_eq!(body(native).span_of(&path("absent")).unwrap().range(), 8..12);
}

#[test]
fn static_forms() {
    assert_eq!(expr("null.west").as_traversal().unwrap().to_string(), "null.west");
    assert_eq!(expr("a.b[\"c\"].0").as_traversal().unwrap().to_path().0.len(), 4);
    assert_eq!(expr("\"a.b\"").unquoted().unwrap().as_traversal().unwrap().to_string(), "a.b");
    assert!(expr("a[b]").as_traversal().is_err() && expr("a[b]").as_keyed_traversal().is_ok());
    assert!(expr("a[*]").as_keyed_traversal().is_err() && expr("\"all\"").as_keyword().is_none());
    let json = body(r#"{"a": ["all", "b[c.d]"]}"#).attributes(&mut Diagnostics::new());
    let [keyword, keyed] = json[0].expr.as_list().unwrap() else { panic!("not two elements") };
    assert_eq!(keyword.as_keyword().unwrap(), "all");
    assert_eq!(keyed.as_keyed_traversal().unwrap().to_string(), "b[c.d]");
}
