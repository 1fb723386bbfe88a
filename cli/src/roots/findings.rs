//! The diagnostics of many roots, told together and by the roots' names.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};

use nigari_config::clean_path;
use nigari_value::{Diagnostic, Diagnostics, Sources};

use super::Root;
use crate::error::{Error, Result};
use crate::ui::Ui;

const NAMES_SHOWN: usize = 5;

#[derive(Default)]
pub struct Findings(Mutex<Found>);

#[derive(Default)]
struct Found {
    by_root: BTreeMap<String, Diagnostics>,
    /// Only the files that they point into, by their paths from the working directory.
    sources: Sources,
}

impl Findings {
    /// Does some work in a root, and takes what it has to say. `None` if it failed.
    pub fn attempt<T>(&self, root: &Root, work: impl FnOnce() -> Result<T>) -> Option<T> {
        let outcome = work();
        let (mut diagnostics, sources) = root.context.ui.take_held();
        let value = outcome.map_err(|error| match error {
            Error::Diagnostics(more) => diagnostics.extend(more),
            Error::Exit(_) => {}
        });
        let mut found = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for span in diagnostics.iter_mut().filter_map(|diagnostic| diagnostic.span.as_mut()) {
            if let Some(text) = sources.get(&span.file) {
                if !span.file.starts_with('/') {
                    span.file = clean_path(&format!("{}/{}", root.path, span.file)).into();
                }
                found.sources.insert(span.file.clone(), text.clone());
            }
        }
        if !diagnostics.is_empty() {
            found.by_root.entry(root.path.clone()).or_default().extend(diagnostics);
        }
        value.ok()
    }

    /// Shows what has come since the last time. What several roots say alike is shown once.
    pub fn show(&self, ui: &Ui) {
        let Found { by_root, sources } =
            std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        ui.add_sources(&sources);
        let (mut groups, mut positions) = (Vec::<(Diagnostic, BTreeSet<&str>)>::new(), BTreeMap::new());
        for (root, diagnostic) in
            by_root.iter().flat_map(|(root, all)| all.iter().map(move |one| (root, one)))
        {
            let place = diagnostic.is_error().then_some((&diagnostic.span, &diagnostic.address));
            // A program is told of each root.
            let key = (&diagnostic.summary, &diagnostic.detail, place, ui.has_stream().then_some(root));
            let position = *positions.entry(key).or_insert(groups.len());
            groups.extend((position == groups.len()).then(|| (diagnostic.clone(), BTreeSet::new())));
            groups[position].1.insert(root);
        }
        let named = groups.into_iter().map(|(diagnostic, roots)| {
            let summary = format!("{}: {}", names(roots.iter().copied()), diagnostic.summary);
            (Diagnostic { summary, ..diagnostic }, roots)
        });
        if ui.has_stream() {
            for (diagnostic, roots) in named {
                let labels = Vec::from_iter(roots.into_iter().map(|root| ("@root", root)));
                ui.labelled(&labels, || ui.diagnostics(&diagnostic.into()));
            }
        } else {
            ui.diagnostics(&named.map(|(diagnostic, _)| diagnostic).collect());
        }
    }
}

/// Some roots, for a sentence.
pub(super) fn names<'a>(roots: impl IntoIterator<Item = &'a str>) -> String {
    let roots = Vec::from_iter(roots);
    match roots.split_at_checked(NAMES_SHOWN) {
        Some((first, rest @ [_, _, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => roots.join(", "),
    }
}
