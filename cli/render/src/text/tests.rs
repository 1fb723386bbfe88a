//! Differences of shapes that the built-in provider lacks: blocks, sets, and attributes that a schema hides.

use nigari_value::schema::{Attribute, Block, NestedBlock, Nesting};
use nigari_value::{Path, Type, Value};

use super::Secrets;
use super::compare::{Comparer, Pair, Paths};
use super::printer::{Gutter, Position, Printer, Unchanged};
use crate::Palette;

fn schema() -> Block {
    let text = || Attribute::optional(Type::String);
    let rule = || Block::new([("port", Attribute::optional(Type::Number)), ("note", text())], []);
    let attributes = [
        ("id", text()),
        ("policy", text()),
        ("password", Attribute { sensitive: true, ..text() }),
        ("token", Attribute { write_only: true, ..text() }),
        ("zones", Attribute::optional(Type::set(Type::String))),
        ("labels", Attribute::optional(Type::map(Type::String))),
        ("owner", Attribute { optional: true, ..Attribute::nested(Nesting::Single, rule()) }),
    ];
    Block::new(
        attributes,
        [("rule", NestedBlock::new(Nesting::Set, rule())), ("disk", NestedBlock::new(Nesting::List, rule()))],
    )
}

fn object(json: &str) -> Value {
    schema().coerce(&nigari_value::json::decode_implied(json).unwrap()).unwrap()
}

fn printed(before: &Value, after: &Value, forcing: &[Path], secrets: Secrets) -> String {
    let forcing = Paths(forcing.iter().map(|path| &path[..]).collect());
    let node = Comparer::new(secrets).block(Pair::of(before, after), &schema(), &forcing);
    let mut text = String::new();
    Printer { text: &mut text, palette: Palette::PLAIN, gutter: Gutter::Symbols }
        .node(&node, Position::top(Unchanged::Counted));
    text
}

#[test]
fn sets_match_by_content_and_lists_of_blocks_by_position() {
    let before = object(
        r#"{"id":"i-1","zones":["a","b"],"labels":{"keep":"1","old":"2"},"owner":{"port":1,"note":"x"},
            "rule":[{"port":22},{"port":80}],"disk":[{"port":1,"note":"boot"}]}"#,
    );
    let after = object(
        r#"{"id":"i-1","zones":["b","c"],"labels":{"keep":"1"},"owner":{"port":1},
            "rule":[{"port":80},{"port":443}],"disk":[{"port":2,"note":"boot"}]}"#,
    );
    let expected = r#"{
        id     = "i-1"
      ~ labels = {
          - "old"  = "2" -> null
            # (1 unchanged element hidden)
        }
      ~ owner  = {
          - note = "x" -> null
            # (1 unchanged attribute hidden)
        }
      ~ zones  = [ # forces replacement
          - "a",
          + "c",
            # (1 unchanged element hidden)
        ]
        # (1 unchanged attribute hidden)

      ~ disk {
          ~ port = 1 -> 2
            # (1 unchanged attribute hidden)
        }

      - rule {
          - port = 22 -> null
        }
      + rule {
          + port = 443
        }

        # (1 unchanged block hidden)
    }"#;
    assert_eq!(printed(&before, &after, &[Path::attr("zones")], Secrets::Hidden), expected);
}

#[test]
fn the_schema_hides_values_that_carry_no_mark() {
    let created = object(r#"{"password":"marmalade"}"#);
    let expected =
        "{\n      + password = (sensitive value)\n      + token    = (write-only attribute)\n    }";
    assert_eq!(printed(&Value::NULL, &created, &[], Secrets::Hidden), expected);
    assert!(printed(&Value::NULL, &created, &[], Secrets::Shown).contains("\"marmalade\""));
}

#[test]
fn no_mark_on_either_side_lets_its_value_through() {
    let json = r#"{"policy":"{\"k\":\"S\"}","zones":["S"],"labels":{"k":"S"},"owner":{"note":"S"},
                   "rule":[{"note":"S"}],"disk":[{"note":"S"}]}"#;
    let [old, new] = ["marmalade", "marzipan"].map(|secret| object(&json.replace('S', secret)));
    let marked = |value: &Value| {
        let mut secret = Vec::new();
        value.walk(|path, part| {
            secret.extend(part.as_str().map(|_| path.clone()));
            true
        });
        value.mark_sensitive(&secret)
    };
    let pairs = [
        (marked(&old), marked(&new)),
        (old.clone(), marked(&old)),
        (marked(&old), Value::NULL),
        (Value::NULL, marked(&new)),
    ];
    for (before, after) in pairs {
        let text = printed(&before, &after, &[], Secrets::Hidden);
        assert!(!text.contains("marm") && !text.contains("marz"), "{text}");
    }
}

#[test]
fn a_remote_value_cannot_steer_the_terminal() {
    let text = printed(
        &Value::NULL,
        &object(r#"{"id":"\u001b[2J","policy":"one\n\u001b[2Jtwo\r\n"}"#),
        &[],
        Secrets::Hidden,
    );
    assert!(!text.contains(['\u{1b}', '\r']), "{text:?}");
}

#[test]
fn json_inside_json_is_unfolded_only_so_far() {
    let wrap = |text: String, _| serde_json::json!([text]).to_string();
    let policy = (0..5).fold("core".to_owned(), wrap);
    let created = object(&serde_json::json!({ "policy": policy }).to_string());
    assert_eq!(printed(&Value::NULL, &created, &[], Secrets::Hidden).matches("jsonencode(").count(), 2);
}
