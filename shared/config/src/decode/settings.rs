//! The parts of the `terraform` block that decide whether, and against which state, a module can run.

use super::language;
use crate::Backend;
use crate::declarations::{Declarations, label};
use crate::report::Report;

/// Whether the module can run with this language. A `required_version` in a `.tf` file is meant for Terraform.
pub(crate) fn check_version(declared: &Declarations, report: &mut Report) -> bool {
    let is_for_opentofu = |file: &str| file.strip_suffix(".json").unwrap_or(file).ends_with(".tofu");
    let required = declared.required_versions.iter().filter(|expr| is_for_opentofu(&expr.span.file));
    language::check_versions(required.chain(&declared.compatible_with), report)
}

/// The root module's backend. A `cloud` block counts as one of that kind.
pub(crate) fn backend(declared: &Declarations, report: &mut Report) -> Option<Backend> {
    let block = declared.storage.as_ref()?;
    let kind = if block.kind == "cloud" { block.kind.clone() } else { label(block, 0) };
    if kind == "cloud" && block.kind != "cloud" {
        report.error(
            &block.span,
            "Unsupported backend type",
            "Write a cloud block in place of this backend block.",
        );
    }
    Some(Backend { kind, body: block.body.clone(), span: block.span.clone() })
}

pub(crate) fn warn_of_root_settings(declared: &Declarations, report: &mut Report) {
    for block in declared.storage.iter().chain(&declared.encryption) {
        let summary = format!("The {} block of a called module has no effect", block.kind);
        report.warning(&block.span, summary, "Only the root module decides how the state is kept.");
    }
}
