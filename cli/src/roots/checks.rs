//! What stops a run of many roots, in words that name them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use nigari_roots::{Cycle, Direction, Kind, Machine, RootId, Standing, Stored, Verdict};
use nigari_value::{Diagnostic, Diagnostics};

use super::findings::names;
use super::{Estate, Findings, Request, Surveyed};
use crate::error::{Error, Result};
use crate::ui::Ui;

/// Refuses the flags that make sense for one root only.
pub(super) fn flags(request: &Request) -> Result {
    let options = &request.options;
    let for_one = [
        ("-target", !options.targets.is_empty()),
        ("-exclude", !options.excludes.is_empty()),
        ("-replace", !options.replace.is_empty()),
        ("-state, -state-out or -backup", request.run.state.is_given()),
        ("-detach", request.run.execution.detach),
    ];
    match for_one.into_iter().find(|(_, is_given)| *is_given) {
        Some((flag, _)) => {
            Err(Error::conflict(format!("{flag} is for one root. Give it with -chdir, and without -all.")))
        }
        None => Ok(()),
    }
}

/// A saved plan has no folder but the one that it is applied in, and a missing root would get a new state.
pub(super) fn folders(top: &Path, paths: &[String]) -> Result {
    let missing = Vec::from_iter(paths.iter().map(String::as_str).filter(|path| !top.join(path).is_dir()));
    if missing.is_empty() {
        return Ok(());
    }
    let detail =
        format!("There is no folder for {}. Apply the plan in the folder where it was made.", names(missing));
    Err(Error::new("The plan's roots are not here", detail))
}

/// An error for each state that one of the `chosen` roots shares with any other.
pub(super) fn shared_states(roots: &[Surveyed], chosen: &BTreeSet<RootId>) -> Diagnostics {
    let mut owners = BTreeMap::<_, Vec<_>>::new();
    for (id, place) in roots.iter().enumerate().filter_map(|(id, it)| Some((id, it.place.as_ref()?))) {
        owners.entry(place.to_string()).or_default().push((id, place));
    }
    let shared = owners.into_iter().filter_map(|(name, mut owners)| {
        let all = owners.clone();
        owners.retain(|(id, place)| all.iter().any(|(owner, other)| owner != id && other.may_be(place)));
        let (_, first) = owners.iter().find(|(id, _)| chosen.contains(id))?;
        let hint = if owners.iter().all(|(_, place)| place == first) {
            ""
        } else {
            " If they are on different servers, name the server in each."
        };
        let paths = Vec::from_iter(owners.iter().map(|&(id, _)| roots[id].root.path.as_str())).join(", ");
        let detail = format!("{paths} all have {name}, so each would destroy the others' objects.{hint}");
        Some(Diagnostic::error("Roots share a state", detail))
    });
    shared.collect()
}

/// Refuses a shared state, and cuts or refuses each cycle.
pub(super) fn prepare(ui: &Ui, estate: &mut Estate, direction: Direction) -> Result {
    ui.check(&estate.shared_states)?;
    estate.warn_of_unlinked(ui);
    if direction == Direction::Reverse && !estate.other_readers.is_empty() {
        let readers = names(estate.other_readers.iter().map(String::as_str));
        ui.warn(
            "Roots that stay read what is destroyed",
            format!("{readers} will not find those outputs any more."),
        );
    }
    let (findings, mut links) = (Findings::default(), estate.links.clone());
    let stored = |id: RootId| {
        let Surveyed { root, outputs, .. } = &estate.roots[id];
        let Some(state) = findings.attempt(root, || root.stored_state()) else { return Stored::Nothing };
        // A state that has been destroyed can be destroyed again.
        if state.outputs.is_empty() && (direction == Direction::Forward || state.lineage.is_empty()) {
            Stored::Nothing
        } else if outputs.iter().all(|name| state.outputs.contains_key(name)) {
            Stored::All
        } else {
            Stored::Part
        }
    };
    let cuts = links.untangle(stored).map_err(|cycle| {
        findings.show(ui);
        let advice = "None of the roots that are read has stored outputs to start from. Take one link out until the \
                      first has been applied.";
        Error::new("The roots wait for each other", format!("{}.\n\n{advice}", describe(estate, &cycle)))
    })?;
    for (cut, cycle) in cuts {
        estate.cuts.push(cut);
        let (reader, target) = (estate.path(cut.root), estate.path(cut.target));
        let detail = format!(
            "{}.\n\n{reader} is planned against the stored outputs of {target}. If those change, it takes another apply, \
             or the next round of -converge.",
            describe(estate, &cycle)
        );
        ui.warn("Roots read each other", detail);
    }
    estate.links = links;
    Ok(())
}

fn describe(estate: &Estate, cycle: &Cycle) -> String {
    let steps = cycle.iter().map(|link| {
        let verb = if link.kind == Kind::Reads { "reads" } else { "comes after" };
        format!("{} {verb} {}", estate.path(link.root), estate.path(link.target))
    });
    Vec::from_iter(steps).join(", and ")
}

pub(super) fn verdict(
    ui: &Ui,
    estate: &Estate,
    machine: &Machine,
    verdict: Verdict,
    applies: bool,
    has_applied: bool,
) -> Result {
    let those = |is_one: &dyn Fn(RootId) -> bool| {
        Vec::from_iter(estate.links.roots().filter(|&id| is_one(id)).map(|id| estate.path(id)))
    };
    let left = match (has_applied, applies) {
        (true, _) => " What had finished is in the states. Apply again to do the rest.",
        (false, true) => " Nothing was changed.",
        (false, false) => "",
    };
    Err(match verdict {
        Verdict::Succeeded => return Ok(()),
        Verdict::Declined => {
            ui.note("Apply cancelled.");
            Error::REPORTED
        }
        Verdict::Interrupted => Error::new("Interrupted", left.trim_start()),
        Verdict::Stuck => {
            let roots = names(those(&|id| !machine.deferred(id).is_empty()));
            Error::new(
                "The apply does not converge",
                format!("The last round came no closer to what is deferred in {roots}."),
            )
        }
        Verdict::Failed => {
            let failed = those(&|id| machine.standing(id) == Standing::Failed);
            let summary = format!("{} of {} roots failed", failed.len(), estate.roots.len());
            Error::new(summary, format!("{}.{left}", failed.join(", ")))
        }
    })
}
