//! Errors and warnings as text, each with its file, line and a snippet of source.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt::Write;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use nigari_value::{Diagnostic, Diagnostics, Severity, Sources, Span};

use crate::Palette;
use crate::text::harmless;

#[derive(Clone, Copy)]
pub struct DiagnosticOptions {
    pub palette: Palette,
    /// Show warnings by their summaries alone, unless there is an error.
    pub compact_warnings: bool,
    pub fold_warnings: bool,
    pub fold_errors: bool,
}

/// A diagnostic, and how many later ones with its summary it stands for.
struct Folded<'a> {
    first: &'a Diagnostic,
    more: usize,
}

/// Renders warnings first, so that the errors are what stays on the screen.
pub fn diagnostics(diagnostics: &Diagnostics, sources: &Sources, options: DiagnosticOptions) -> String {
    let of = |severity| diagnostics.iter().filter(move |diagnostic| diagnostic.severity == severity);
    let warnings = fold(of(Severity::Warning), options.fold_warnings);
    let errors = fold(of(Severity::Error), options.fold_errors);
    if options.compact_warnings && errors.is_empty() {
        return compact(&warnings, sources, options.palette);
    }
    let renderer = if options.palette == Palette::PLAIN { Renderer::plain() } else { Renderer::styled() };
    warnings.iter().chain(&errors).map(|folded| full(folded, sources, &renderer)).collect()
}

fn fold<'a>(diagnostics: impl Iterator<Item = &'a Diagnostic>, enabled: bool) -> Vec<Folded<'a>> {
    let mut folded: Vec<Folded> = Vec::new();
    let mut positions: HashMap<&str, usize> = HashMap::new();
    for diagnostic in diagnostics {
        // One without a place is about the run as a whole, and its detail is all that tells it apart.
        if enabled && (diagnostic.span.is_some() || diagnostic.address.is_some()) {
            match positions.entry(&diagnostic.summary) {
                Entry::Occupied(position) => {
                    folded[*position.get()].more += 1;
                    continue;
                }
                Entry::Vacant(position) => position.insert(folded.len()),
            };
        }
        folded.push(Folded { first: diagnostic, more: 0 });
    }
    folded
}

fn compact(warnings: &[Folded], sources: &Sources, palette: Palette) -> String {
    let Palette { bold, yellow, reset, .. } = palette;
    let mut text = format!("\n{bold}{yellow}Warnings:{reset}\n");
    for Folded { first, more } in warnings {
        let _ = write!(text, "- {}", first.summary);
        if let Some(excerpt) = first.span.as_ref().and_then(|span| Excerpt::of(span, sources)) {
            let _ = write!(text, " ({}:{})", excerpt.file, excerpt.line);
        }
        if *more > 0 {
            let _ = write!(text, " and {more} more");
        }
        text.push('\n');
    }
    text
}

fn full(Folded { first, more }: &Folded, sources: &Sources, renderer: &Renderer) -> String {
    let level = match first.severity {
        Severity::Error => Level::ERROR.with_name("Error"),
        Severity::Warning => Level::WARNING.with_name("Warning"),
    };
    let mut group = Group::with_title(level.primary_title(first.summary.as_str()));
    let about = first.address.as_ref().map(|address| format!("with {address}"));
    match first.span.as_ref().map(|span| (span, Excerpt::of(span, sources))) {
        Some((_, Some(excerpt))) => {
            let mark = AnnotationKind::Primary.span(excerpt.marked).label(about);
            let snippet = Snippet::source(excerpt.code).path(excerpt.file).line_start(excerpt.line);
            group = group.element(snippet.annotation(mark));
        }
        unquoted => {
            group = group.elements(unquoted.map(|(span, _)| Origin::path(span.file.as_str())));
            group = group.elements(about.map(|about| Level::NOTE.no_name().message(about)));
        }
    }
    let values = first.values.iter().map(|each| format!("{} {}", each.traversal, each.statement));
    group = group.elements(values.map(|sentence| Level::NOTE.no_name().message(sentence)));
    let mut text = format!("\n{}\n", renderer.render(&[group]));
    if !first.detail.is_empty() {
        text.push('\n');
        first.detail.trim_end().lines().for_each(|line| text.extend([&*harmless(line), "\n"]));
    }
    if *more > 0 {
        let _ = writeln!(text, "\n(and {more} more like it)");
    }
    text
}

/// The whole lines that a span touches.
pub(crate) struct Excerpt<'a> {
    pub file: &'a str,
    /// The number of the first line.
    pub line: usize,
    pub code: &'a str,
    /// The span, as offsets into `code`.
    pub marked: std::ops::Range<usize>,
}

impl<'a> Excerpt<'a> {
    pub fn of(span: &'a Span, sources: &'a Sources) -> Option<Self> {
        let text: &str = sources.get(&span.file)?;
        let start = text.floor_char_boundary(span.start as usize);
        let end = text.ceil_char_boundary(span.end as usize).max(start);
        let after_bom = text.len() - text.trim_start_matches('\u{feff}').len();
        let from = text[..start].rfind('\n').map_or(after_bom.min(start), |newline| newline + 1);
        let last = if text[start..end].ends_with('\n') { end - 1 } else { end };
        let to = text[last..].find('\n').map_or(text.len(), |newline| last + newline);
        let code = text[from..to].trim_end_matches('\r');
        let marked = (start - from).min(code.len())..(end - from).min(code.len());
        let line = text[..from].bytes().filter(|byte| *byte == b'\n').count() + 1;
        Some(Self { file: &span.file, line, code, marked })
    }
}
