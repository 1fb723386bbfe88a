//! Diagnostics, as `validate -json` and event streams carry them.

use nigari_value::{Diagnostic, Diagnostics, Mention, Severity, Sources, Span};
use serde::Serialize;
use serde_json::json;

use crate::diagnostics::Excerpt;

#[derive(Serialize)]
pub(super) struct DiagnosticJson<'a> {
    severity: &'static str,
    summary: &'a str,
    detail: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    range: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    snippet: Option<serde_json::Value>,
}

impl<'a> DiagnosticJson<'a> {
    pub fn new(diagnostic: &'a Diagnostic, sources: &Sources) -> Self {
        let span = diagnostic.span.as_ref();
        Self {
            severity: match diagnostic.severity {
                Severity::Error => "error",
                Severity::Warning => "warning",
            },
            summary: &diagnostic.summary,
            detail: &diagnostic.detail,
            address: diagnostic.address.as_deref(),
            range: span.and_then(|span| range(span, sources)),
            snippet: span
                .and_then(|span| Excerpt::of(span, sources))
                .map(|excerpt| snippet(excerpt, &diagnostic.values)),
        }
    }
}

fn range(span: &Span, sources: &Sources) -> Option<serde_json::Value> {
    let position = |byte| {
        let position = sources.position(&span.file, byte)?;
        Some(json!({ "line": position.line, "column": position.column, "byte": byte }))
    };
    Some(json!({ "filename": span.file, "start": position(span.start)?, "end": position(span.end)? }))
}

fn snippet(excerpt: Excerpt, values: &[Mention]) -> serde_json::Value {
    json!({
        "context": null,
        "code": excerpt.code,
        "start_line": excerpt.line,
        "highlight_start_offset": excerpt.marked.start,
        "highlight_end_offset": excerpt.marked.end,
        "values": values,
    })
}

#[derive(Serialize)]
struct Validation<'a> {
    format_version: &'static str,
    valid: bool,
    error_count: usize,
    warning_count: usize,
    diagnostics: Vec<DiagnosticJson<'a>>,
}

/// What `validate -json` prints.
pub fn validation<'a>(diagnostics: &'a Diagnostics, sources: &Sources) -> impl Serialize + use<'a> {
    let error_count = diagnostics.errors().count();
    Validation {
        format_version: "1.0",
        valid: error_count == 0,
        error_count,
        warning_count: diagnostics.len() - error_count,
        diagnostics: diagnostics.iter().map(|diagnostic| DiagnosticJson::new(diagnostic, sources)).collect(),
    }
}
