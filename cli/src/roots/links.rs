//! What a root's runs get from the roots that it reads or comes after.

use std::collections::BTreeSet;
use std::path::PathBuf;

use nigari_backend::{DEFAULT_WORKSPACE, StateLocation, locate_remote_state};
use nigari_coordinator::Goal;
use nigari_estate::StateAddress;
use nigari_graph::{PlanOptions, PlannedState};
use nigari_roots::{Direction, Kind, Link, RootId};
use nigari_value::Value;

use super::findings::names;
use super::jobs::Jobs;
use super::{Root, Surveyed};
use crate::error::{Error, Result};

/// How often values may go round a cycle before it counts as never settling.
const MOST_TURNS: u16 = 10;

impl Jobs<'_> {
    pub fn options(&self, id: RootId) -> PlanOptions {
        let given = self.request.options.clone();
        if self.direction == Direction::Reverse {
            return given;
        }
        let planned_states = self.planned_states(id);
        let earlier = self.estate.links.of(id).filter(|link| link.kind == Kind::After);
        let follows = earlier.filter_map(|link| self.slot(link.target).pending).max();
        let is_open = |it: &PlannedState| it.outputs.is_deferred || !it.outputs.pending.is_empty();
        let allow_deferral = given.allow_deferral || follows.is_some() || planned_states.iter().any(is_open);
        PlanOptions { planned_states, follows, allow_deferral, ..given }
    }

    /// For a destroy whose plan has failed. A root leaves out an output that it has deferred, as it does a null one.
    pub fn warn_of_missing_outputs(&self, id: RootId) {
        let links = self.estate.links.of(id).filter(|link| !self.links_to(id, link.target).is_empty());
        for Link { target, .. } in links.filter(|_| self.direction == Direction::Reverse) {
            let Surveyed { root, outputs, .. } = &self.estate.roots[target];
            let Ok(state) = root.stored_state() else { continue };
            let missing = outputs.iter().filter(|name| !state.outputs.contains_key(*name));
            let missing = names(missing.map(String::as_str));
            if !missing.is_empty() {
                let detail = format!(
                    "The state of {} lacks {missing}. If this root's plan failed for that, finish what was deferred \
                     with `nigari apply -all -converge`, or destroy with -refresh=false.",
                    root.path
                );
                self.root(id).context.ui.warn("Some outputs were never stored", detail);
            }
        }
    }

    fn planned_states(&self, id: RootId) -> Vec<PlannedState> {
        let mut states = Vec::new();
        for link in self.estate.links.of(id) {
            let Some(outputs) = self.slot(link.target).outputs.clone() else { continue };
            let target = self.estate.path(link.target);
            let readings = self.estate.roots[id].reads.iter().filter(|it| it.target.as_deref() == Ok(target));
            states.extend(readings.filter_map(|it| it.address.as_ref()).map(|address| PlannedState {
                backend: address.backend.clone(),
                workspace: address.workspace.clone(),
                config: address.config.clone(),
                open: address.open.clone(),
                outputs: outputs.clone(),
            }));
        }
        states
    }

    /// Whether its outputs matter to another root of the run.
    pub fn is_read(&self, id: RootId) -> bool {
        self.direction == Direction::Forward
            && self.estate.links.roots().any(|it| self.estate.links.has(it, id))
    }

    /// Tries its keys for the encrypted states that are not stored yet. Its plan tries them on the others.
    pub fn check_keys(&self, id: RootId, state: &StateLocation) -> Result {
        let keys = &state.backend.encryption;
        for Link { target, .. } in self.estate.links.of(id) {
            let Some(sample) = self.slot(target).sample.clone() else { continue };
            let mut ciphers = keys.remote_states.values().chain([&keys.remote_default]);
            if !self.links_to(id, target).is_empty() && !ciphers.any(|it| it.decrypt(&sample).is_ok()) {
                let detail = format!(
                    "The state of {} will be encrypted, and no key of this root opens it. Give its encryption block \
                     a remote_state_data_sources block with that root's method.",
                    self.estate.path(target)
                );
                return Err(Error::new("Cannot read the remote state", detail));
            }
        }
        Ok(())
    }

    /// The blocks by which it reads `target`.
    pub fn links_to(&self, id: RootId, target: RootId) -> Vec<String> {
        let readings = self.estate.roots[id].reads.iter();
        readings
            .filter(|it| it.target.as_deref() == Ok(self.estate.path(target)))
            .map(|it| it.block.clone())
            .collect()
    }

    /// Under `-converge`: the links that it has read as they were stored, because of a cycle, and whose outputs change.
    /// They count as other work in each round, up to a last one.
    pub fn stale_links(&self, id: RootId) -> Vec<String> {
        let (applies, goes_on) =
            (self.slot(id).applies, self.converges && self.direction == Direction::Forward);
        let is_stale = |cut: &&Link| {
            let target = self.slot(cut.target);
            target.row.changes_outputs && (applies == 1 || !target.is_at_rest)
        };
        let stale = self.estate.cuts.iter().filter(|cut| cut.root == id && goes_on).filter(is_stale);
        let links = stale.flat_map(|cut| self.links_to(id, cut.target));
        links.map(|link| format!("{link} {}", applies.min(MOST_TURNS))).collect()
    }

    /// The state files of the roots that it reads. The survey for a saved plan may lack the variables, the
    /// configuration and the other roots that the plan was made with, so the plan itself has a say.
    pub fn linked_files(&self, id: RootId, goal: &Goal) -> BTreeSet<PathBuf> {
        let (Root { context, path, .. }, roots) = (self.root(id), &self.estate.roots);
        let linked = roots[id].reads.iter().filter(|it| it.target.as_ref().is_ok_and(|it| it != path));
        let places = linked.filter_map(|reading| Some(&reading.address.as_ref()?.place));
        let targets = self.estate.links.of(id).filter(|link| link.kind == Kind::Reads);
        let places = places.chain(targets.filter_map(|link| roots[link.target].place.as_ref()));
        let mut files = BTreeSet::from_iter(places.filter_map(StateAddress::file).cloned());
        let Goal::ApplySaved(plan) = goal else { return files };
        let file_of = |backend: &str, workspace: &str, config: &Value| {
            let backend = if backend == "_local" { "local" } else { backend };
            let location = locate_remote_state(backend, config, workspace, &context.dir).ok()?;
            StateAddress::of(&location).ok()?.file().cloned()
        };
        let planned = plan.options.planned_states.iter();
        files.extend(planned.filter_map(|it| file_of(&it.backend, &it.workspace, &it.config)));
        let reads = plan.changes.iter().filter(|it| it.addr.resource.kind == "terraform_remote_state");
        let read_later = reads.filter_map(|read| {
            let given = read.after.unmarked_deep();
            let workspace = given.get_attr("workspace").and_then(Value::as_str).unwrap_or(DEFAULT_WORKSPACE);
            let config = given.get_attr("config").filter(|config| config.is_wholly_known())?;
            file_of(given.get_attr("backend")?.as_str()?, workspace, config)
        });
        let own = roots[id].place.as_ref().and_then(StateAddress::file);
        files.extend(
            read_later.filter(|file| file.starts_with(&self.request.context.dir) && Some(file) != own),
        );
        files
    }
}
