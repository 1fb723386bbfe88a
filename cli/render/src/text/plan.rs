//! A whole plan: drift, changes, deferrals, the summary and the outputs.

use std::fmt::Write;

use nigari_graph::{Action, Change, OutputChange, Plan, PlanMode};
use nigari_value::addr::{Mode, Resource};
use nigari_value::{Marks, Value};

use super::compare::{Comparer, Pair, Paths};
use super::difference::Delta;
use super::heading::{Tense, deferral, heading, symbol};
use super::printer::{Gutter, Place, Printer, Unchanged};
use super::{Style, drift};
use crate::json::{is_listed, is_sensitive};
use crate::objects::type_of;
use crate::{Error, Palette, Tally};

const LEGEND: [(Action, &str); 8] = [
    (Action::Create, "create"),
    (Action::Update, "update in place"),
    (Action::Delete, "destroy"),
    (Action::DeleteThenCreate, "destroy, then create the replacement"),
    (Action::CreateThenDelete, "create the replacement, then destroy"),
    (Action::Read, "read a data source"),
    (Action::Forget, "forget"),
    (Action::ForgetThenCreate, "forget, then create the replacement"),
];

pub fn plan(plan: &Plan, style: Style) -> Result<String, Error> {
    let mut page = Page { text: String::new(), plan, style };
    let acts = |change: &&Change| {
        is_listed(change)
            && (change.action != Action::NoOp || change.previous_addr.is_some() || change.importing.is_some())
    };
    let changes: Vec<&Change> = plan.changes.iter().map(AsRef::as_ref).filter(acts).collect();
    let outputs: Vec<&OutputChange> =
        plan.outputs.iter().filter(|output| output.action != Action::NoOp).collect();
    page.drift()?;
    page.changes(&changes)?;
    page.deferred()?;
    if !changes.is_empty() || !plan.deferred.is_empty() {
        page.summary();
    }
    page.outputs(&outputs);
    if page.text.is_empty() && !plan.errored {
        page.nothing();
    }
    Ok(page.text)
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
}

impl Page<'_> {
    fn printer(&mut self) -> Printer<'_> {
        Printer { text: &mut self.text, palette: self.style.palette, gutter: Gutter::Symbols }
    }

    fn title(&mut self, title: &str) {
        self.text.extend(["\n", self.style.palette.bold, title, self.style.palette.reset, "\n"]);
    }

    fn drift(&mut self) -> Result<(), Error> {
        let drift = drift::relevant(self.plan);
        if drift.is_empty() {
            return Ok(());
        }
        self.title("These objects have changed since the last apply, outside of nigari:");
        for change in &drift {
            self.text.push('\n');
            self.change(change, Tense::Found)?;
        }
        self.text.push_str(match self.plan.options.mode {
            PlanMode::RefreshOnly => {
                "\nApplying this plan records that in the state, and changes no object.\n"
            }
            PlanMode::Normal | PlanMode::Destroy => "\nThe plan below may undo that, or follow from it.\n",
        });
        Ok(())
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
            "nigari had planned these actions when it met an error:"
        } else {
            "nigari will perform the following actions:"
        });
        for change in changes {
            self.text.push('\n');
            self.change(change, Tense::Planned)?;
        }
        Ok(())
    }

    fn change(&mut self, change: &Change, tense: Tense) -> Result<(), Error> {
        heading(&mut self.text, change, tense, self.style.palette);
        self.values(change)
    }

    fn values(&mut self, change: &Change) -> Result<(), Error> {
        let (_, schema) = type_of(self.plan, change)?;
        self.text.extend(symbol(change.action, self.style.palette).into_iter().chain([" "]));
        declaration(&mut self.text, &change.addr.resource);
        let after = if change.action == Action::Forget { &change.before } else { &change.after };
        let forcing = Paths(change.replace_paths.iter().map(|path| &path[..]).collect());
        let node =
            Comparer::new(self.style.secrets).block(Pair::of(&change.before, after), &schema.block, &forcing);
        let unchanged = if change.importing.is_some() || change.action == Action::Forget {
            Unchanged::Shown
        } else {
            Unchanged::Counted
        };
        self.printer().node(&node, Place::top(unchanged));
        self.text.push('\n');
        Ok(())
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
            printer.node(&node, Place::top(Unchanged::Counted));
            self.text.push('\n');
        }
    }

    fn nothing(&mut self) {
        let Palette { bold, green, reset, .. } = self.style.palette;
        let why = match self.plan.options.mode {
            PlanMode::Normal => "The infrastructure already is as the configuration describes it.",
            PlanMode::Destroy => "There is nothing to destroy.",
            PlanMode::RefreshOnly => "The state already matches the infrastructure.",
        };
        let _ = writeln!(self.text, "\n{bold}{green}No changes.{reset} {why}");
    }
}
