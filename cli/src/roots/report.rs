//! What a reviewer reads: a table of the roots with their counts, and then only the plans that change something.

use nigari_coordinator::Applied;
use nigari_graph::{Action, Plan, PlanMode};
use nigari_render::text::{Style, harmless};
use nigari_render::{Palette, Tally, json, text};
use nigari_roots::{Machine, RootId, Standing};
use serde_json::json;

use super::saved::SavedPlan;
use super::{Estate, Findings};
use crate::configuration;
use crate::context::Context;
use crate::error::{Error, OrFail, Result};
use crate::flags::{JsonArgs, SecretArgs, VarArgs};
use crate::ui::Ui;

const CANNOT_SHOW: &str = "Cannot show the plan";

#[derive(Clone, Copy, Default)]
pub(super) struct Row {
    pub planned: Tally,
    /// Over all rounds.
    pub applied: Tally,
    pub deferred: usize,
    /// Whether its plan has something to review.
    pub changes: bool,
    /// As `-detailed-exitcode` counts it.
    pub has_work: bool,
    pub changes_outputs: bool,
}

impl Row {
    pub fn of(plan: &Plan) -> Self {
        // Reading another root's new outputs is no news, unless something follows from them.
        let mut changes = plan.changes.iter().filter(|it| it.addr.resource.kind != "terraform_remote_state");
        let changes_outputs = plan.outputs.iter().any(|output| output.action != Action::NoOp);
        let changes = changes
            .any(|it| it.action != Action::NoOp || it.previous_addr.is_some() || it.importing.is_some())
            || changes_outputs
            || !plan.deferred.is_empty()
            || (plan.options.mode == PlanMode::RefreshOnly && plan.has_changes());
        let has_work = changes || plan.drops_data_sources();
        let (planned, deferred) = (Tally::of(plan), plan.deferred.len());
        Self { planned, applied: Tally::default(), deferred, changes, has_work, changes_outputs }
    }

    pub fn add(&mut self, applied: &Applied) {
        let Applied {
            added: add,
            changed: change,
            destroyed: remove,
            imported: import,
            forgotten: forget,
            ..
        } = *applied;
        self.applied = sum([self.applied, Tally { add, change, import, remove, forget }]);
    }

    fn note(&self) -> String {
        let Tally { import, forget, .. } = self.planned;
        let counts = [(import, "to import"), (forget, "to forget"), (self.deferred as u64, "deferred")];
        let mut notes =
            Vec::from_iter(counts.iter().filter(|(n, _)| *n > 0).map(|(n, what)| format!("{n} {what}")));
        notes.extend(self.changes_outputs.then(|| "outputs change".to_owned()));
        notes.extend((!self.changes).then(|| "no changes".to_owned()));
        notes.join(", ")
    }
}

pub(super) fn sum(tallies: impl IntoIterator<Item = Tally>) -> Tally {
    tallies.into_iter().fold(Tally::default(), |all, one| Tally {
        add: all.add + one.add,
        change: all.change + one.change,
        import: all.import + one.import,
        remove: all.remove + one.remove,
        forget: all.forget + one.forget,
    })
}

/// One line of a table.
pub(super) struct Line<'a> {
    pub path: &'a str,
    /// `None` where there are no counts to trust.
    pub tally: Option<Tally>,
    /// A word for programs.
    pub status: &'static str,
    pub note: String,
}

fn table(ui: &Ui, kind: &str, header: [&str; 5], lines: &[Line]) {
    let roots = lines.iter().map(|it| json!({ "path": it.path, "status": it.status, "changes": it.tally }));
    ui.messages(|stream| {
        stream.message(kind, &format!("{} roots", lines.len()), json!({ "roots": Vec::from_iter(roots) }))
    });
    let count =
        |tally: Option<Tally>, of: fn(Tally) -> u64| tally.map_or("-".to_owned(), |it| of(it).to_string());
    let cells = lines.iter().map(|Line { path, tally, note, .. }| {
        let counts: [fn(Tally) -> u64; 3] = [|it| it.add, |it| it.change, |it| it.remove];
        let [add, change, remove] = counts.map(|of| count(*tally, of));
        [harmless(path).to_string(), add, change, remove, harmless(note).to_string()]
    });
    if !lines.is_empty() {
        ui.text(format!("\n{}", crate::ui::columns(header, cells)));
    }
}

/// The plans of a round. A root without a row could not be planned.
pub(super) fn plans(
    ui: &Ui,
    estate: &Estate,
    rows: &[(RootId, Option<Row>)],
    style: Style,
    plan_of: impl Fn(RootId) -> Result<Plan>,
) -> Result {
    let broken = estate.links.with_readers(rows.iter().filter(|(_, row)| row.is_none()).map(|(id, _)| *id));
    let is_sound = |id: RootId, row: &Row| !(broken.contains(&id) && row.deferred > 0);
    let sound =
        Vec::from_iter(rows.iter().filter_map(|&(id, row)| Some((id, row.filter(|row| is_sound(id, row))?))));
    let lines = Vec::from_iter(rows.iter().map(|&(id, row)| {
        let (tally, status, note) = match row {
            None => (None, "failed", "failed".to_owned()),
            Some(row) if !is_sound(id, &row) => (None, "incomplete", "reads a root that failed".to_owned()),
            Some(row) => (Some(row.planned), if row.changes { "changes" } else { "unchanged" }, row.note()),
        };
        Line { path: estate.path(id), tally, status, note }
    }));
    table(ui, "roots_planned", ["ROOT", "ADD", "CHANGE", "DESTROY", ""], &lines);

    let Palette { bold, green, reset, .. } = style.palette;
    let changing = Vec::from_iter(sound.iter().filter(|(_, row)| row.changes).map(|(id, _)| *id));
    for &id in changing.iter().filter(|_| ui.shows_text()) {
        let plan = text::plan(&plan_of(id)?, style).or_fail(CANNOT_SHOW)?;
        ui.print(format!(
            "{}{bold}Root {}{reset}\n{plan}",
            text::rule(style.palette),
            harmless(estate.path(id))
        ));
    }
    let (total, deferred) =
        (sum(sound.iter().map(|(_, row)| row.planned)), sound.iter().map(|(_, row)| row.deferred));
    ui.text(match (changing.len(), deferred.sum::<usize>()) {
        (0, _) if sound.len() < rows.len() => String::new(),
        (0, _) if rows.is_empty() => format!("{bold}{green}No changes.{reset} No root is chosen.\n"),
        (0, _) => format!("\n{bold}{green}No changes.{reset} Every root matches its configuration.\n"),
        (count, deferred) => {
            let deferred = if deferred > 0 { format!(" {deferred} deferred.") } else { String::new() };
            let (rule, total) = (text::rule(style.palette), total.planned());
            format!("{rule}\n{bold}{count} of {} roots change:{reset} {total}{deferred}\n", rows.len())
        }
    });
    Ok(())
}

/// What an apply came to. It lists the roots that had something to do, or that did not get to it.
pub(super) fn applies(ui: &Ui, estate: &Estate, machine: &Machine, rows: &[Row]) {
    let line = |(id, row): (RootId, &Row)| {
        let (status, note) = match (machine.standing(id), machine.deferred(id).len()) {
            (Standing::Applied, 0) if !row.changes && row.applied == Tally::default() && !ui.has_stream() => {
                return None;
            }
            (Standing::Applied, 0) => ("applied", "applied".to_owned()),
            (Standing::Applied, deferred) => ("deferred", format!("{deferred} still deferred")),
            (Standing::Failed, _) => ("failed", "failed".to_owned()),
            (Standing::HeldBack(cause), _) => ("held_back", format!("held back by {}", estate.path(cause))),
            (Standing::Postponed(cause), _) => {
                ("deferred", format!("waits for what {} defers", estate.path(cause)))
            }
            (Standing::NotStarted | Standing::Planned, _) => ("not_started", "not started".to_owned()),
        };
        Some(Line { path: estate.path(id), tally: Some(row.applied), status, note })
    };
    let lines = Vec::from_iter(rows.iter().enumerate().filter_map(line));
    table(ui, "roots_applied", ["ROOT", "ADDED", "CHANGED", "DESTROYED", ""], &lines);
}

/// `nigari show`, for a plan of many roots.
pub fn show_saved(
    context: &Context,
    saved: &SavedPlan,
    format: &JsonArgs,
    secrets: SecretArgs,
    variables: &VarArgs,
) -> Result {
    let (ui, estate, findings) =
        (&context.ui, Estate::of(context, &saved.paths(), variables)?, Findings::default());
    let in_root = |id: RootId, work: &mut dyn FnMut(&Context, Plan) -> Result| {
        let root = &estate.roots[id].root;
        findings.attempt(root, || work(&root.context, saved.plan(id, root)?.0)).ok_or(Error::REPORTED)
    };
    let document = || {
        let mut document = b"{\"roots\":{".to_vec();
        for id in estate.links.roots() {
            document.extend(format!("{}{}:", if id > 0 { "," } else { "" }, json!(estate.path(id))).bytes());
            in_root(id, &mut |context, plan| {
                let config = configuration::of_plan(context, &plan, &Default::default())?;
                json::plan(&plan, &config).map(|bytes| document.extend(bytes)).or_fail(CANNOT_SHOW)
            })?;
        }
        Ok([document, b"}}".to_vec()].concat())
    };
    let shown = format.show(ui, document, || {
        let mut rows = Vec::new();
        for id in estate.links.roots() {
            in_root(id, &mut |_, plan| {
                rows.push((id, Some(Row::of(&plan))));
                Ok(())
            })?;
        }
        plans(ui, &estate, &rows, ui.style(secrets), |id| Ok(saved.plan(id, &estate.roots[id].root)?.0))
    });
    findings.show(ui);
    shown
}
