//! Writes the `resource` block that an imported object would have, for `plan -generate-config-out`.

use std::fmt::Write;

use nigari_config::LocalProvider;
use nigari_value::addr::Resource;
use nigari_value::schema::{Attribute, Block, Nesting};
use nigari_value::{ArcStr, Diagnostics, Kind, Value, is_identifier, json, quote};

/// A block in the canonical style, without a line break at its end. Without an object it has no arguments.
pub fn resource(
    addr: &Resource,
    provider: Option<&LocalProvider>,
    object: Option<(&Block, &Value)>,
) -> Result<String, Diagnostics> {
    let mut text = format!("resource {} {} {{\n", quote(&addr.kind), quote(&addr.name));
    if let Some(provider) =
        provider.filter(|local| local.alias.is_some() || local.name != addr.implied_provider())
    {
        let _ = writeln!(text, "provider = {provider}");
    }
    object.into_iter().for_each(|(schema, object)| body(&mut text, schema, object));
    text.push('}');
    let formatted = nigari_format::format(&ArcStr::from(addr.to_string()), text.as_bytes())?;
    Ok(String::from_utf8_lossy(&formatted).into_owned())
}

/// A file of blocks, each with the id that its object was imported by.
pub fn file<'a>(blocks: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let mut text =
        "# __generated__ by nigari\n# Review these blocks, and move them to where they belong.\n".to_owned();
    for (id, block) in blocks {
        let _ = writeln!(text, "\n# __generated__ by nigari from {}\n{block}", quote(id));
    }
    text
}

fn body(text: &mut String, schema: &Block, object: &Value) {
    let part = |name: &str| object.get_attr(name).cloned().unwrap_or(Value::NULL);
    for (name, attribute) in &schema.attributes {
        // The legacy SDK adds such an `id` to every type, and then refuses a configuration that sets it.
        let is_sdk_id = name == "id" && attribute.optional && attribute.computed;
        if (attribute.required || attribute.optional) && !attribute.deprecated && !is_sdk_id {
            text.extend([name.as_str(), " = "]);
            argument(text, attribute, &part(name));
        }
    }
    for (name, nested) in schema.blocks.iter().filter(|(_, nested)| !nested.block.deprecated) {
        let blocks = part(name);
        let labelled: Vec<_> = match blocks.as_entries() {
            Some(_) if nested.nesting.is_single() => vec![(String::new(), &blocks)],
            Some(entries) => entries.iter().map(|(label, block)| (quote(label), block)).collect(),
            None => blocks.values().map(|block| (String::new(), block)).collect(),
        };
        for (label, block) in labelled {
            enclosed(text, &format!("{name} {label}"), &nested.block, block, "");
        }
    }
}

fn enclosed(text: &mut String, before: &str, schema: &Block, object: &Value, after: &str) {
    text.extend([before, "{\n"]);
    body(text, schema, object);
    text.extend(["}", after, "\n"]);
}

/// What follows the equals sign, with its line break.
fn argument(text: &mut String, attribute: &Attribute, value: &Value) {
    let nested = attribute.nested.as_ref();
    match nested.filter(|_| !value.is_null()) {
        _ if attribute.sensitive => {
            let blank = nested.map_or("null", |nested| match nested.nesting {
                Nesting::List | Nesting::Set => "[]",
                Nesting::Single | Nesting::Group | Nesting::Map => "{}",
            });
            text.extend([blank, " # sensitive", if attribute.write_only { " write-only\n" } else { "\n" }]);
        }
        Some(nested) if nested.nesting.is_single() => enclosed(text, "", &nested.block, value, ""),
        Some(nested) if nested.nesting == Nesting::Map => {
            text.push_str("{\n");
            for (name, object) in value.as_entries().unwrap_or_default() {
                enclosed(text, &format!("{} = ", key(name)), &nested.block, object, "");
            }
            text.push_str("}\n");
        }
        Some(nested) => {
            text.push_str("[\n");
            value.values().for_each(|object| enclosed(text, "", &nested.block, object, ","));
            text.push_str("]\n");
        }
        None => {
            let document = value.as_str().filter(|text| text.trim_start().starts_with(['{', '[']));
            match document.and_then(|text| json::decode_implied(text).ok()) {
                Some(decoded) => text.extend(["jsonencode(", &literal(&decoded), ")"]),
                None => text.push_str(&literal(value)),
            }
            text.push_str(if attribute.write_only { " # write-only\n" } else { "\n" });
        }
    }
}

fn literal(value: &Value) -> String {
    match value.kind() {
        Kind::Null(_) | Kind::Unknown(_) => "null".to_owned(),
        Kind::Bool(value) => value.to_string(),
        Kind::Number(number) => number.to_string(),
        Kind::String(text) => quote(text),
        Kind::List(_) | Kind::Set(_) | Kind::Tuple(_) => {
            format!("[{}]", value.values().map(literal).collect::<Vec<_>>().join(", "))
        }
        Kind::Map(_) | Kind::Object(_) if value.is_empty() => "{}".to_owned(),
        Kind::Map(_) | Kind::Object(_) => {
            let entries = value.as_entries().unwrap_or_default();
            let lines = entries.iter().map(|(name, value)| format!("{} = {}\n", key(name), literal(value)));
            format!("{{\n{}}}", lines.collect::<String>())
        }
    }
}

/// A bare `for` would begin a `for` expression.
fn key(name: &str) -> String {
    if is_identifier(name) && name != "for" { name.to_owned() } else { quote(name) }
}

#[cfg(test)]
mod tests {
    use nigari_value::Type;
    use nigari_value::addr::Mode;
    use nigari_value::schema::NestedBlock;

    use super::*;

    #[test]
    fn only_what_can_be_configured_is_written_and_no_secret() {
        let block = |attributes: Vec<(&str, Attribute)>| Block::new(attributes, []);
        let port = || {
            block(vec![
                ("port", Attribute::required(Type::Number)),
                ("arn", Attribute::computed(Type::String)),
            ])
        };
        let schema = Block::new(
            [
                ("id", Attribute { computed: true, ..Attribute::optional(Type::String) }),
                ("old", Attribute { deprecated: true, ..Attribute::optional(Type::String) }),
                ("password", Attribute { sensitive: true, ..Attribute::optional(Type::String) }),
                ("policy", Attribute::optional(Type::String)),
                ("routes", Attribute { optional: true, ..Attribute::nested(Nesting::List, port()) }),
            ],
            [("rule", NestedBlock::new(Nesting::List, port()))],
        );
        let object = r#"{"id": "i", "old": "o", "password": "hunter2", "policy": "{\"a b\": [\"${x}\"], \"for\": {}}",
            "routes": [{"port": -1, "arn": "a"}], "rule": [{"port": 1.5, "arn": "a"}]}"#;
        let object = json::decode(object, schema.implied_type()).unwrap();
        let provider = LocalProvider { name: "lab".into(), alias: Some("west".into()) };
        let text = resource(
            &Resource::new(Mode::Managed, "lab_thing", "a"),
            Some(&provider),
            Some((&schema, &object)),
        );
        let expected = r#"resource "lab_thing" "a" {
  provider = lab.west
  password = null # sensitive
  policy = jsonencode({
    "a b" = ["$${x}"]
    "for" = {}
  })
  routes = [
    {
      port = -1
    },
  ]
  rule {
    port = 1.5
  }
}"#;
        assert_eq!(text.unwrap(), expected);
    }
}
