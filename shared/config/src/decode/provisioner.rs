//! `provisioner` and `connection` blocks.

use nigari_lang::{Block, Body, BodySchema, Content, body_references_without_schema};

use super::meta;
use crate::declarations::label;
use crate::report::Report;
use crate::{Connection, OnFailure, Provisioner, ProvisionerWhen, Reference, Subject};

const PROVISIONER: BodySchema = BodySchema {
    required: &[],
    optional: &["when", "on_failure"],
    blocks: &[("connection", &[]), ("lifecycle", &[]), ("_", &[])],
};

pub(crate) fn provisioners(content: &Content, report: &mut Report) -> Vec<Provisioner> {
    content.blocks_of("provisioner").map(|block| provisioner(block, report)).collect()
}

fn provisioner(block: &Block, report: &mut Report) -> Provisioner {
    let (content, rest) = block.body.partial_content(&PROVISIONER, &mut report.diagnostics);
    meta::refuse(&content, &["lifecycle"], "provisioner blocks", report);
    let times = [("create", ProvisionerWhen::Create), ("destroy", ProvisionerWhen::Destroy)];
    let when = keyword(&content, "when", times, report);
    let reactions = [("fail", OnFailure::Fail), ("continue", OnFailure::Continue)];
    let body = meta::with_escaped(rest, &content, report);
    if when == ProvisionerWhen::Destroy {
        check_self_contained(&body, report);
    }
    Provisioner {
        kind: label(block, 0),
        when,
        on_failure: keyword(&content, "on_failure", reactions, report),
        connection: connection(&content, [when], report),
        body,
        span: block.span.clone(),
    }
}

/// The `connection` block, which serves provisioners that run at the given times.
pub(crate) fn connection(
    content: &Content,
    times: impl IntoIterator<Item = ProvisionerWhen>,
    report: &mut Report,
) -> Option<Connection> {
    let block = meta::single(content, "connection", report)?;
    if times.into_iter().any(|when| when == ProvisionerWhen::Destroy) {
        check_self_contained(&block.body, report);
    }
    Some(Connection { body: block.body.clone() })
}

/// The first choice is the default.
fn keyword<T: Copy>(content: &Content, name: &str, choices: [(&str, T); 2], report: &mut Report) -> T {
    let [(usual, default), (other, alternative)] = choices;
    let Some(expr) = content.expr(name) else { return default };
    match meta::unquoted(expr, report).as_keyword() {
        Some(word) if word == other => return alternative,
        Some(word) if word == usual => {}
        _ => {
            report.error(&expr.span, format!("Invalid {name} argument"), format!("Write {usual} or {other}."))
        }
    }
    default
}

/// When an object is destroyed, the rest of its configuration may be gone.
fn check_self_contained(body: &Body, report: &mut Report) {
    use Subject::{Call, EachValue, Local, Resource, Variable};
    for found in body_references_without_schema(body) {
        let subject = Reference::parse(&found.traversal).map(|parsed| parsed.subject);
        if let Ok(subject @ (Variable(_) | Local(_) | EachValue | Resource(_) | Call(_))) = subject {
            let detail = format!(
                "A provisioner that runs at destroy time, and its connection, cannot use {subject}. They can \
                 use self, count.index, each.key, path and terraform.workspace."
            );
            report.error(&found.traversal.span, "Invalid reference in a destroy provisioner", detail);
        }
    }
}
