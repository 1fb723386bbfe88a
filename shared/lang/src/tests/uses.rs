//! Which references and functions are found.

use nigari_value::schema::{Block, NestedBlock, Nesting};

use super::{body, expr};
use crate::{Reference, body_functions, body_references, references};

fn listed(references: &[Reference]) -> Vec<String> {
    references.iter().map(|reference| format!("{} {:?}", reference.traversal, reference.bound_keys)).collect()
}

#[test]
fn bound_names_are_not_references_but_mark_the_keys_that_use_them() {
    let found = references(&expr(
        "[for k, v in v : { k = a.b[k].c[each.key], (d) = v.e, f = g[[for k in h : k][0]] }]",
    ));
    assert_eq!(
        listed(&found),
        ["v []", "a.b[k].c[each.key] [1]", "each.key []", "d []", "g[...] []", "h []"]
    );
}

#[test]
fn a_dynamic_block_binds_its_iterator_in_its_content_only() {
    let nested = |name, inner| Block::new([], [(name, NestedBlock::new(Nesting::List, inner))]);
    let schema = nested("outer", nested("rule", Block::default()));
    for source in [
        "outer {\n dynamic rule {\n for_each = f(rule.a)\n content { x = b[rule.key] }\n }\n}",
        r#"{"outer": {"dynamic": {"rule": {"for_each": "${f(rule.a)}", "content": {"x": "${b[rule.key]}"}}}}}"#,
    ] {
        assert_eq!(listed(&body_references(&body(source), &schema)), ["rule.a []", "b[rule.key] [0]"]);
        assert_eq!(
            body_functions(&body(source)).iter().map(|used| used.name.as_str()).collect::<Vec<_>>(),
            ["f"]
        );
    }
}
