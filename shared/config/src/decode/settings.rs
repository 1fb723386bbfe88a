//! The parts of the `terraform` block that decide whether, and against which state, a module can run.

use nigari_lang::Expr;
use nigari_value::Value;

use super::constant;
use crate::declarations::{Declarations, label};
use crate::report::Report;
use crate::{Backend, Constrained, LANGUAGE_VERSION};

/// Whether the module's `required_version` is met.
pub(crate) fn check_version(declared: &Declarations, report: &mut Report) -> bool {
    let mut met = true;
    let is_null = |expr: &&Expr| expr.as_literal().is_some_and(Value::is_null);
    for expr in declared.required_versions.iter().filter(|expr| !is_null(expr)) {
        let Some(text) = constant::string_of(expr, "required_version", report) else { continue };
        let Some(allowed) = constant::constraints(&text, Constrained::Module, &expr.span, report) else {
            continue;
        };
        if allowed.names_prerelease() {
            report.error(&expr.span, "Invalid required_version argument", "It cannot name a pre-release.");
        } else if !allowed.allows(&LANGUAGE_VERSION) {
            let detail = format!(
                "This module's required_version is {text:?}, and nigari implements the language of OpenTofu \
                 {LANGUAGE_VERSION}."
            );
            report.error(&expr.span, "Unsupported language version", detail);
            met = false;
        }
    }
    met
}

/// The root module's backend. A `cloud` block and state encryption are refused.
pub(crate) fn backend(declared: &Declarations, report: &mut Report) -> Option<Backend> {
    if let Some(block) = &declared.encryption {
        let detail =
            "nigari cannot read or write an encrypted state or plan, so it refuses the encryption block.";
        report.error(&block.span, "State encryption is not supported", detail);
    }
    let block = declared.storage.as_ref()?;
    if block.kind == "cloud" {
        let detail = "nigari keeps a state in the local, s3, pg or http backend.";
        report.error(&block.span, "The cloud block is not supported", detail);
        return None;
    }
    Some(Backend { kind: label(block, 0), body: block.body.clone(), span: block.span.clone() })
}

pub(crate) fn warn_of_root_settings(declared: &Declarations, report: &mut Report) {
    for block in declared.storage.iter().chain(&declared.encryption) {
        let summary = format!("The {} block of a called module has no effect", block.kind);
        report.warning(&block.span, summary, "Only the root module decides how the state is kept.");
    }
}
