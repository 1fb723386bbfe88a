//! A whole plan: drift, changes, deferrals, the summary and the outputs.
//!
//! Pull-request bots and test libraries find their way in a plan by its headings, so those are OpenTofu's.

use std::fmt::Write;

use nigari_graph::{Action, Change, OutputChange, Plan, PlanMode};
use nigari_value::addr::{Mode, Resource};
use nigari_value::{Marks, Value};

use super::Style;
use super::compare::{Comparer, Pair, Paths};
use super::coverage;
use super::difference::{Delta, Node};
use super::drift::{self, Drift};
use super::heading::{Tense, deferral, heading, symbol};
use super::printer::{Gutter, Position, Printer, Unchanged};
use crate::json::{is_listed, is_sensitive};
use crate::objects::type_of;
use crate::{Error, Palette, Tally};

const LEGEND: [(Action, &str); 8] = [
    (Action::Create, "create"),
    (Action::Update, "update in-place"),
    (Action::Delete, "destroy"),
    (Action::DeleteThenCreate, "destroy, then create the replacement"),
    (Action::CreateThenDelete, "create the replacement, then destroy"),
    (Action::Read, "read a data source"),
    (Action::Forget, "forget"),
    (Action::ForgetThenCreate, "forget, then create the replacement"),
];

pub fn plan(plan: &Plan, style: Style) -> Result<String, Error> {
    beginning_of_plan(plan, style, usize::MAX)
}

/// What happens to which object, without any value. It stops once it has more than `most` bytes.
pub fn headings(plan: &Plan, most: usize) -> String {
    let mut text = String::new();
    for change in plan.changes.iter().map(AsRef::as_ref).filter(acts) {
        if text.len() > most {
            break;
        }
        heading(&mut text, change, Tense::Planned, Palette::PLAIN);
    }
    text
}

fn acts(change: &&Change) -> bool {
    is_listed(change)
        && (change.action != Action::NoOp || change.previous_addr.is_some() || change.importing.is_some())
}

/// Only its first `most` bytes are sure to be those of the whole plan: changes past them are left out.
pub fn beginning_of_plan(plan: &Plan, style: Style, most: usize) -> Result<String, Error> {
    let mut page = Page { text: String::new(), plan, style, most };
    let changes: Vec<&Change> = plan.changes.iter().map(AsRef::as_ref).filter(acts).collect();
    let outputs: Vec<&OutputChange> =
        plan.outputs.iter().filter(|output| output.action != Action::NoOp).collect();
    let drifted = page.drift()?;
    let is_empty = changes.is_empty() && plan.deferred.is_empty() && outputs.is_empty();
    if drifted && !is_empty {
        page.text += &rule(style.palette);
    }
    page.changes(&changes)?;
    page.deferred()?;
    if !changes.is_empty() || !plan.deferred.is_empty() {
        page.summary();
    }
    page.outputs(&outputs);
    if !outputs.is_empty()
        && plan.deferred.is_empty()
        && changes.iter().all(|change| change.action == Action::NoOp)
    {
        page.text +=
            "\nYou can apply this plan to store these outputs, without changing any real infrastructure.\n";
    }
    if is_empty && (plan.errored || !drifted) {
        page.nothing();
    }
    page.text.extend(coverage::unread(plan).map(|sentence| format!("\n{sentence}\n")));
    Ok(page.text)
}

/// What the `drift` command has found.
pub fn drift_report(plan: &Plan, style: Style) -> Result<String, Error> {
    let (mut page, Palette { bold, reset, .. }) =
        (Page { text: String::new(), plan, style, most: usize::MAX }, style.palette);
    page.drifted_objects(&drift::relevant(plan, style.secrets)?);
    let (found, read) = (plan.drift.len(), coverage::objects(plan.coverage.read));
    let _ = match found {
        0 => writeln!(page.text, "\n{bold}No drift{reset} in {read}."),
        _ => writeln!(page.text, "\n{bold}Drift:{reset} {found} of {read} changed outside."),
    };
    if plan.coverage.incidental > 0 {
        let _ = writeln!(
            page.text,
            "Left out: {} whose differences the configuration neither sets nor reads. `plan -refresh-only` shows them.",
            coverage::objects(plan.coverage.incidental)
        );
    }
    Ok(page.text)
}

/// The line between the parts of a plan, at which bots cut it.
pub fn rule(Palette { dim, reset, .. }: Palette) -> String {
    format!("\n{dim}{}{reset}\n", "─".repeat(77))
}

/// `resource "type" "name" `, up to the brace.
pub(super) fn declaration(text: &mut String, resource: &Resource) {
    let keyword = if resource.mode == Mode::Managed { "resource" } else { resource.mode.as_str() };
    text.extend([keyword, " \"", &resource.kind, "\" \"", &resource.name, "\" "]);
}

struct Page<'a> {
    text: String,
    plan: &'a Plan,
    style: Style,
    most: usize,
}

impl Page<'_> {
    fn printer(&mut self) -> Printer<'_> {
        Printer { text: &mut self.text, palette: self.style.palette, gutter: Gutter::Symbols }
    }

    fn title(&mut self, title: &str) {
        self.text.extend(["\n", self.style.palette.bold, title, self.style.palette.reset, "\n"]);
    }

    /// Returns whether there was any to show.
    fn drift(&mut self) -> Result<bool, Error> {
        let drift = drift::relevant(self.plan, self.style.secrets)?;
        if drift.is_empty() {
            return Ok(false);
        }
        self.title("Note: Objects have changed outside of OpenTofu");
        self.drifted_objects(&drift);
        self.text.push_str(match self.plan.options.mode {
            PlanMode::RefreshOnly => {
                "\nThis is a refresh-only plan: applying it records that in the state, and changes no object.\n"
            }
            PlanMode::Normal | PlanMode::Destroy => {
                "\nUnless you have made equivalent changes to your configuration, the plan below\n\
                 may undo that, or follow from it.\n"
            }
        });
        Ok(true)
    }

    fn drifted_objects(&mut self, drift: &[Drift]) {
        for Drift { change, difference } in drift {
            self.text.push('\n');
            heading(&mut self.text, change, Tense::Found, self.style.palette);
            self.block(change, difference);
        }
    }

    fn changes(&mut self, changes: &[&Change]) -> Result<(), Error> {
        if changes.is_empty() {
            return Ok(());
        }
        let used: Vec<_> = LEGEND
            .iter()
            .filter(|(action, _)| changes.iter().any(|change| change.action == *action))
            .collect();
        if !used.is_empty() {
            self.text.push_str("\nThe symbols in this plan mean:\n");
        }
        for (action, meaning) in used {
            self.text.extend(symbol(*action, self.style.palette).into_iter().chain([" ", meaning, "\n"]));
        }
        self.title(if self.plan.errored {
            "OpenTofu planned the following actions, but then encountered a problem:"
        } else {
            "OpenTofu will perform the following actions:"
        });
        for change in changes {
            if self.text.len() > self.most {
                break;
            }
            self.text.push('\n');
            heading(&mut self.text, change, Tense::Planned, self.style.palette);
            self.text.extend(
                self.plan.config.generated_block(&change.addr).map(|_| "  # (config will be generated)\n"),
            );
            self.values(change)?;
        }
        Ok(())
    }

    fn values(&mut self, change: &Change) -> Result<(), Error> {
        let (_, schema) = type_of(self.plan, change)?;
        let after = if change.action == Action::Forget { &change.before } else { &change.after };
        let forcing = Paths(change.replace_paths.iter().map(|path| &path[..]).collect());
        let node =
            Comparer::new(self.style.secrets).block(Pair::of(&change.before, after), &schema.block, &forcing);
        self.block(change, &node);
        Ok(())
    }

    fn block(&mut self, change: &Change, difference: &Node) {
        self.text.extend(symbol(change.action, self.style.palette).into_iter().chain([" "]));
        declaration(&mut self.text, &change.addr.resource);
        let unchanged = if change.importing.is_some() || change.action == Action::Forget {
            Unchanged::Shown
        } else {
            Unchanged::Counted
        };
        self.printer().node(difference, Position::top(unchanged));
        self.text.push('\n');
    }

    fn deferred(&mut self) -> Result<(), Error> {
        if self.plan.deferred.is_empty() {
            return Ok(());
        }
        self.title("These are deferred: this plan leaves them alone, and a later one takes them up.");
        let Palette { bold, reset, .. } = self.style.palette;
        for deferred in &self.plan.deferred {
            let _ = writeln!(
                self.text,
                "\n  {bold}# {}{reset} is deferred: {}",
                deferred.address,
                deferral(deferred.reason)
            );
            if let Some(change) = deferred.change.as_ref().filter(|change| change.action != Action::NoOp) {
                self.values(change)?;
            }
        }
        Ok(())
    }

    fn summary(&mut self) {
        let Palette { bold, reset, .. } = self.style.palette;
        let _ = write!(self.text, "\n{bold}Plan:{reset} {}", Tally::of(self.plan).planned());
        if !self.plan.deferred.is_empty() {
            let _ = write!(self.text, " {} deferred.", self.plan.deferred.len());
        }
        self.text.push('\n');
    }

    fn outputs(&mut self, outputs: &[&OutputChange]) {
        let Some(width) = outputs.iter().map(|output| output.name.chars().count()).max() else { return };
        self.text.push_str("\nChanges to Outputs:\n");
        for output in outputs {
            let marks = if is_sensitive(output) { Marks::SENSITIVE } else { Marks::NONE };
            let [before, after] =
                [&output.before, &output.after].map(|value| Value::clone(value).with_marks(marks));
            let node = Comparer::new(self.style.secrets).value(Pair::of(&before, &after));
            let mut printer = self.printer();
            printer.begin(0, if node.delta == Delta::Same { Delta::Changed } else { node.delta });
            let _ = write!(printer.text, "{:width$} = ", output.name);
            printer.node(&node, Position::top(Unchanged::Counted));
            self.text.push('\n');
        }
    }

    fn nothing(&mut self) {
        let Palette { bold, green, red, reset, .. } = self.style.palette;
        let (colour, verdict, why) = match self.plan.options.mode {
            _ if self.plan.errored => (red, "Planning failed.", "The errors say why."),
            PlanMode::Normal => (green, "No changes.", "Your infrastructure matches the configuration."),
            PlanMode::Destroy => (green, "No changes.", "No objects need to be destroyed."),
            PlanMode::RefreshOnly => {
                (green, "No changes.", "Your infrastructure still matches the configuration.")
            }
        };
        let _ = writeln!(self.text, "\n{bold}{colour}{verdict}{reset} {why}");
    }
}
