//! What a test prints: lines for people, or OpenTofu's JSON messages.

use std::collections::BTreeMap;

use nigari_config::Config;
use nigari_config::testing::{Run, TestFile};
use nigari_graph::Plan;
use nigari_render::{Palette, json, text};
use nigari_state::State;
use nigari_value::Diagnostics;
use nigari_value::addr::{InstanceAddr, Mode};
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::Status;
use crate::error::{OrFail, Result};
use crate::flags::SecretArgs;
use crate::ui::Ui;

#[derive(Clone)]
pub(super) struct View {
    ui: Ui,
    verbose: bool,
}

/// A run's plan or state, for `-verbose`.
#[derive(Default)]
pub(super) struct Evidence {
    text: String,
    /// `plan` or `state`, and its JSON.
    document: Option<(&'static str, Box<RawValue>)>,
}

/// What a run's state has that may exist in the world.
pub(super) struct Undestroyed<'a> {
    run: &'a Run,
    pub objects: Vec<Object>,
}

#[derive(Serialize)]
pub(super) struct Object {
    instance: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    deposed_key: Option<String>,
}

impl<'a> Undestroyed<'a> {
    pub fn of(run: &'a Run, state: &State) -> Self {
        let mut objects = Vec::new();
        for (addr, instance) in state.instances().filter(|(addr, _)| addr.resource.mode == Mode::Managed) {
            let keys = instance.objects().map(|(key, _)| key.map(ToString::to_string));
            objects.extend(keys.map(|deposed_key| Object { instance: addr.to_string(), deposed_key }));
        }
        objects.extend(
            state.notes.doubts.keys().map(|addr| Object { instance: addr.to_string(), deposed_key: None }),
        );
        Self { run, objects }
    }
}

impl View {
    pub fn new(ui: Ui, verbose: bool) -> Self {
        Self { ui, verbose }
    }

    pub fn suite(&self, files: &[&TestFile]) {
        let names =
            |file: &&TestFile| (file.name.clone(), file.runs.iter().map(|run| run.name.clone()).collect());
        let table: BTreeMap<_, Vec<_>> = files.iter().map(names).collect();
        let counted =
            |count: usize, what: &str| format!("{count} {what}{}", if count == 1 { "" } else { "s" });
        let runs = counted(table.values().map(Vec::len).sum(), "run block");
        let message = format!("Found {} and {runs}", counted(table.len(), "file"));
        self.message("info", "test_abstract", &message, &[], table);
    }

    pub fn file(&self, file: &TestFile, status: Status) {
        let (name, body) = (&file.name, json!({ "path": file.name, "status": status }));
        let message = format!("{name}... {}", word(status, Palette::PLAIN));
        self.message("info", "test_file", &message, &[("@testfile", name.as_str())], body);
        self.ui.text(format!("{name}... {}\n", word(status, self.ui.palette())));
    }

    pub fn run(&self, file: &TestFile, run: &Run, status: Status, evidence: &Evidence) {
        let (name, labels) = (&run.name, labels(file, run));
        let body = json!({ "path": file.name, "run": name, "status": status });
        self.message(
            "info",
            "test_run",
            &format!("  {name:?}... {}", word(status, Palette::PLAIN)),
            &labels,
            body,
        );
        self.ui.text(format!("  run {name:?}... {}\n{}", word(status, self.ui.palette()), evidence.text));
        if let Some((what, document)) = &evidence.document {
            let message = format!("-verbose flag enabled, printing {what}");
            self.message("info", &format!("test_{what}"), &message, &labels, document);
        }
    }

    pub fn evidence(&self, plan: &Plan, config: &Config, applied: Option<&State>) -> Result<Evidence> {
        const SUMMARY: &str = "Cannot show the run's result";
        let mut evidence = Evidence::default();
        if self.verbose && self.ui.shows_text() {
            let style = self.ui.style(SecretArgs::default());
            let text = applied
                .map_or_else(|| text::plan(plan, style), |state| text::state(state, &plan.schemas, style));
            evidence.text = text.or_fail(SUMMARY)?;
        }
        if self.verbose && self.ui.has_stream() {
            let (what, bytes) = match applied {
                Some(state) => ("state", json::state(state, &plan.schemas)),
                None => ("plan", json::plan(plan, config)),
            };
            evidence.document =
                Some((what, serde_json::from_slice(&bytes.or_fail(SUMMARY)?).or_fail(SUMMARY)?));
        }
        Ok(evidence)
    }

    pub fn diagnostics(&self, file: &TestFile, run: &Run, diagnostics: &Diagnostics) {
        self.ui.labelled(&labels(file, run), || self.ui.diagnostics(diagnostics));
    }

    pub fn destroyed(&self, file: &TestFile, run: &Run, diagnostics: &Diagnostics) {
        if diagnostics.has_errors() && self.ui.shows_text() {
            self.ui.note(format_args!("What {}/{} made could not all be destroyed.", file.name, run.name));
        }
        self.diagnostics(file, run, diagnostics);
    }

    pub fn left_behind(
        &self,
        file: &TestFile,
        Undestroyed { run, objects }: &Undestroyed<'_>,
        saved_as: &str,
        cancelled: bool,
    ) {
        let message = format!(
            "{}/{} left these objects, to be removed by hand or from {saved_as}:",
            file.name, run.name
        );
        // After a second interrupt, programs get them in `test_interrupt` instead.
        if !cancelled {
            self.message(
                "error",
                "test_cleanup",
                &message,
                &labels(file, run),
                json!({ "failed_resources": objects }),
            );
        }
        self.list(
            &message,
            objects.iter().map(|Object { instance, deposed_key }| match deposed_key {
                Some(key) => format!("{instance} ({key})"),
                None => instance.clone(),
            }),
        );
        self.notice(&format!("Writing state to file: {saved_as}"));
    }

    pub fn cancelled(&self, file: &TestFile, states: &[Undestroyed<'_>], planned: &[InstanceAddr]) {
        let mut body = serde_json::Map::new();
        let (helpers, main): (Vec<_>, Vec<_>) = states.iter().partition(|state| state.run.helper.is_some());
        body.extend(main.first().map(|state| ("state".to_owned(), json!(state.objects))));
        if !helpers.is_empty() {
            let by_run: BTreeMap<_, _> =
                helpers.iter().map(|state| (&state.run.name, &state.objects)).collect();
            body.insert("states".to_owned(), json!(by_run));
        }
        if !planned.is_empty() {
            let planned: Vec<_> = planned.iter().map(ToString::to_string).collect();
            body.insert("planned".to_owned(), json!(planned));
            self.list(
                "These objects were to be created when the test was interrupted, and may exist:",
                planned.into_iter(),
            );
        }
        if !body.is_empty() {
            let message = "The test was interrupted, and has not cleaned up.";
            self.message("error", "test_interrupt", message, &[("@testfile", file.name.as_str())], body);
        }
    }

    pub fn summary(&self, statuses: &[Status]) {
        let count = |status| statuses.iter().filter(|each| **each == status).count();
        let [passed, failed, errored, skipped] =
            [Status::Pass, Status::Fail, Status::Error, Status::Skip].map(count);
        let (status, Palette { green, red, reset, .. }) = (super::overall(statuses), self.ui.palette());
        let (colour, word) = if status == Status::Pass { (green, "Success!") } else { (red, "Failure!") };
        let rest = if skipped > 0 { format!(", {skipped} skipped") } else { String::new() };
        let counts = format!("{passed} passed, {} failed{rest}.", failed + errored);
        let body = json!({ "status": status, "passed": passed, "failed": failed, "errored": errored, "skipped": skipped });
        self.message("info", "test_summary", &format!("{word} {counts}"), &[], body);
        self.ui.text(format!("\n{colour}{word}{reset} {counts}\n"));
    }

    pub fn notice(&self, message: &str) {
        self.ui.messages(|stream| stream.log(message));
        self.list(message, std::iter::empty());
    }

    /// Only for people.
    fn list(&self, heading: &str, items: impl Iterator<Item = String>) {
        if self.ui.shows_text() {
            self.ui.note(items.fold(format!("\n{heading}"), |text, item| text + "\n  - " + &item));
        }
    }

    /// Only for programs. `body` goes under the name of the message's type.
    fn message(
        &self,
        level: &str,
        kind: &str,
        message: &str,
        labels: &[(&'static str, &str)],
        body: impl Serialize,
    ) {
        let body = BTreeMap::from([(kind, body)]);
        self.ui.labelled(labels, || self.ui.messages(|stream| stream.write(level, kind, message, body)));
    }
}

fn word(status: Status, Palette { green, red, dim, reset, .. }: Palette) -> String {
    match status {
        Status::Skip => format!("{dim}skip{reset}"),
        Status::Pass => format!("{green}pass{reset}"),
        Status::Fail | Status::Error => format!("{red}fail{reset}"),
    }
}

fn labels<'a>(file: &'a TestFile, run: &'a Run) -> [(&'static str, &'a str); 2] {
    [("@testfile", file.name.as_str()), ("@testrun", run.name.as_str())]
}
