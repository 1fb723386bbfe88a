//! Expressions and bodies of a configuration: their constant values and what they refer to.

use std::collections::BTreeMap;

use nigari_config::{Reference, Subject};
use nigari_lang::{Body, BodySchema, Expr, Traversal};
use nigari_value::schema::{Block, Nesting};
use nigari_value::{ArcStr, Diagnostics, Path, PathStep, Type, Value};
use serde::Serialize;

use super::value::Known;

#[derive(Serialize)]
pub(super) struct ExpressionJson {
    #[serde(skip_serializing_if = "Option::is_none")]
    constant_value: Option<Known>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    references: Vec<String>,
}

impl ExpressionJson {
    pub fn new(expr: &Expr) -> Self {
        let references = nigari_lang::references(expr);
        let references = references.iter().flat_map(|reference| prefixes(&reference.traversal));
        let functions = nigari_lang::functions(expr).into_iter().map(|function| function.name.to_string());
        Self {
            constant_value: nigari_lang::evaluate_constant(expr).ok().map(Known),
            references: references.chain(functions.filter(|name| name.starts_with("provider::"))).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.constant_value.is_none() && self.references.is_empty()
    }
}

/// The literal part of a reference, then each shorter form of it down to the thing that it names.
fn prefixes(traversal: &Traversal) -> Vec<String> {
    let Ok(reference) = Reference::parse(traversal) else { return Vec::new() };
    let path = traversal.to_path();
    let is_output_of_instance = matches!(reference.subject, Subject::Call(_))
        && path.len() > 3
        && !matches!(path.get(2), Some(PathStep::Attr(_)));
    let shortest = 1 + reference.steps + usize::from(is_output_of_instance);
    (shortest..=path.len()).rev().map(|length| written(&path, length)).collect()
}

/// The first steps of a path that begins with a root name.
pub(super) fn written(path: &Path, length: usize) -> String {
    path.iter().take(length).cloned().collect::<Path>().to_string().trim_start_matches('.').to_owned()
}

pub(super) type BodyJson = BTreeMap<ArcStr, Member>;

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Member {
    Attribute(ExpressionJson),
    Block(BodyJson),
    Blocks(Vec<BodyJson>),
    Labelled(BTreeMap<ArcStr, BodyJson>),
}

/// A body's arguments and blocks. The format has no place for dynamic blocks.
pub(super) fn body(written: &Body, schema: &Block) -> BodyJson {
    let optional: Vec<&str> = schema.attributes.keys().map(ArcStr::as_str).collect();
    let labels = |nesting| if nesting == Nesting::Map { &["key"][..] } else { &[] };
    let blocks: Vec<_> =
        schema.blocks.iter().map(|(name, nested)| (name.as_str(), labels(nested.nesting))).collect();
    // The plan was made from this body, so its faults have been reported.
    let wanted = BodySchema { required: &[], optional: &optional, blocks: &blocks };
    let (content, rest) = written.partial_content(&wanted, &mut Diagnostics::new());
    let mut members =
        arguments(content.attributes.iter().map(|attribute| (&attribute.name, &attribute.expr)));
    for (name, nested) in &schema.blocks {
        let mut found =
            content.blocks_of(name).map(|block| (block, body(&block.body, &nested.block))).peekable();
        let member = match nested.nesting {
            _ if found.peek().is_none() => None,
            Nesting::Single | Nesting::Group => found.next().map(|(_, body)| Member::Block(body)),
            Nesting::List | Nesting::Set => Some(Member::Blocks(found.map(|(_, body)| body).collect())),
            Nesting::Map => {
                let labelled =
                    found.filter_map(|(block, body)| Some((block.labels.first()?.text.clone(), body)));
                Some(Member::Labelled(labelled.collect()))
            }
        };
        members.extend(member.map(|member| (name.clone(), member)));
    }
    members.extend(schema.attributes.iter().filter_map(|(name, attribute)| {
        Some((name.clone(), Member::Attribute(written_as_blocks(&rest, name, &attribute.ty)?)))
    }));
    members
}

/// An attribute that holds objects may be written as blocks, which then count as one expression.
fn written_as_blocks(body: &Body, name: &str, ty: &Type) -> Option<ExpressionJson> {
    let object = ty.element()?.as_object()?;
    let wanted = BodySchema { blocks: &[(name, &[])], ..BodySchema::EMPTY };
    let blocks = Some(body.partial_content(&wanted, &mut Diagnostics::new()).0.blocks)
        .filter(|blocks| !blocks.is_empty())?;
    let constant = |block: &nigari_lang::Block| {
        let mut faults = Diagnostics::new();
        let given = block.body.attributes(&mut faults);
        let values = object.iter().map(|(name, _)| {
            let found = given.iter().find(|attribute| attribute.name == *name);
            Some((
                name.clone(),
                found.map_or(Ok(Value::NULL), |found| nigari_lang::evaluate_constant(&found.expr)).ok()?,
            ))
        });
        values.collect::<Option<Vec<_>>>().filter(|_| faults.is_empty()).map(Value::object)
    };
    let objects = blocks.iter().map(constant).collect::<Option<Vec<_>>>();
    let references = blocks.iter().flat_map(|block| nigari_lang::body_references_without_schema(&block.body));
    Some(ExpressionJson {
        constant_value: objects
            .and_then(|objects| nigari_value::convert(&Value::tuple(objects), ty).ok())
            .map(Known),
        references: references.flat_map(|reference| prefixes(&reference.traversal)).collect(),
    })
}

pub(super) fn arguments<'a>(arguments: impl Iterator<Item = (&'a ArcStr, &'a Expr)>) -> BodyJson {
    arguments.map(|(name, expr)| (name.clone(), Member::Attribute(ExpressionJson::new(expr)))).collect()
}

#[cfg(test)]
mod tests {
    use nigari_value::schema::Attribute;
    use serde_json::json;

    use super::*;

    #[test]
    fn an_attribute_written_as_blocks_is_one_expression() {
        let rules =
            Attribute::optional(Type::list(Type::object([("port", Type::Number), ("note", Type::String)])));
        let schema = Block::new([("egress", rules.clone()), ("ingress", rules)], []);
        let text = "egress { port = 1 }\ningress { port = 2 }\ningress { port = module.m[0].port }\n";
        let written = nigari_lang::parse_file(&"main.tf".into(), text).unwrap();
        let expected = json!({
            "egress": { "constant_value": [{ "note": null, "port": 1 }] },
            "ingress": { "references": ["module.m[0].port", "module.m[0]"] },
        });
        assert_eq!(serde_json::to_value(body(&written, &schema)).unwrap(), expected);
    }
}
