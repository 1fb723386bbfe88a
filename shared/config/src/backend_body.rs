//! Reads the body of a `backend` or `cloud` block, or of a `-backend-config` file, with the blocks inside it.

use std::collections::BTreeMap;

use arcstr::ArcStr;
use nigari_lang::{Attribute, Body, BodySchema};
use nigari_value::{Diagnostic, Diagnostics, Value};

/// A `workspaces` block becomes an object, and `exec` blocks a tuple of objects.
pub(crate) fn read_backend_body(
    kind: &str,
    body: &Body,
    evaluate: &dyn Fn(&Attribute, &mut Diagnostics) -> Option<Value>,
    diagnostics: &mut Diagnostics,
) -> BTreeMap<ArcStr, Value> {
    let values = |body: &Body, diagnostics: &mut Diagnostics| -> BTreeMap<_, _> {
        let attributes = body.attributes(diagnostics).into_iter();
        attributes.filter_map(|given| Some((given.name.clone(), evaluate(&given, diagnostics)?))).collect()
    };
    let (name, repeats) = match kind {
        "cloud" | "remote" => ("workspaces", false),
        "kubernetes" => ("exec", true),
        _ => return values(body, diagnostics),
    };
    let (nested, rest) =
        body.partial_content(&BodySchema { blocks: &[(name, &[])], ..BodySchema::EMPTY }, diagnostics);
    if let Some(second) = nested.blocks.get(1).filter(|_| !repeats) {
        diagnostics.push(
            Diagnostic::error(format!("Duplicate {name} block"), "There may be only one.").at(&second.span),
        );
    }
    let mut arguments = values(&rest, diagnostics);
    let objects: Vec<_> =
        nested.blocks.iter().map(|block| Value::object(values(&block.body, diagnostics))).collect();
    if let Some(first) = objects.first().cloned() {
        arguments.insert(name.into(), if repeats { Value::tuple(objects) } else { first });
    }
    arguments
}
