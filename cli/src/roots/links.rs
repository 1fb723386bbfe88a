//! What a root's runs get from the roots that it reads or comes after.

use std::collections::BTreeSet;
use std::path::PathBuf;

use nigari_backend::{DEFAULT_WORKSPACE, StateLocation, locate_remote_state};
use nigari_coordinator::Goal;
use nigari_estate::StateAddress;
use nigari_graph::{PlanOptions, PlannedOutputs, PlannedState};
use nigari_roots::{Direction, Kind, Link, RootId};
use nigari_value::Value;

use super::jobs::Jobs;
use super::{Findings, Root, Surveyed};
use crate::error::{Error, Result};

impl Jobs<'_> {
    pub fn options(&self, id: RootId) -> PlanOptions {
        let given = self.request.options.clone();
        if self.direction == Direction::Reverse {
            return given;
        }
        let planned_states = self.planned_states(id, |target| self.slot(target).outputs.clone());
        let mut links = self.estate.links.of(id);
        let follows_changes =
            links.any(|link| link.kind == Kind::After && self.slot(link.target).is_changing);
        let is_open = |PlannedState { outputs, .. }: &PlannedState| {
            outputs.is_deferred || !outputs.pending.is_empty() || !outputs.values.is_wholly_known()
        };
        let allow_deferral = given.allow_deferral || follows_changes || planned_states.iter().any(is_open);
        PlanOptions { planned_states, follows_changes, allow_deferral, ..given }
    }

    /// For a destroy whose plan has failed, if a root that it reads lacks outputs, as one does that has deferred them.
    /// Those are then unknown.
    pub fn options_for_missing_outputs(&self, id: RootId) -> Option<PlanOptions> {
        let completed = |target: RootId| {
            let Surveyed { root, outputs, .. } = &self.estate.roots[target];
            let stored = Findings::default().attempt(root, || root.stored_state())?.outputs;
            let value = |name: &String| stored.get(name).map_or(Value::DYNAMIC, |it| it.value.clone());
            let names = BTreeSet::from_iter(outputs.iter().chain(stored.keys()));
            let values = Value::object(names.into_iter().map(|name| (name.as_str(), value(name))));
            (!values.is_wholly_known()).then_some(PlannedOutputs { values, ..PlannedOutputs::UNKNOWN })
        };
        let planned_states =
            (self.direction == Direction::Reverse).then(|| self.planned_states(id, completed))?;
        let given = self.request.options.clone();
        (!planned_states.is_empty()).then_some(PlanOptions { planned_states, allow_deferral: true, ..given })
    }

    fn planned_states(
        &self,
        id: RootId,
        outputs_of: impl Fn(RootId) -> Option<PlannedOutputs>,
    ) -> Vec<PlannedState> {
        let mut states = Vec::new();
        for link in self.estate.links.of(id) {
            let Some(outputs) = outputs_of(link.target) else { continue };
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
    pub fn stale_links(&self, id: RootId) -> Vec<String> {
        let cuts = self
            .estate
            .cuts
            .iter()
            .filter(|cut| cut.root == id && self.converges && self.direction == Direction::Forward);
        let stale = cuts.filter(|cut| self.slot(cut.target).row.changes_outputs);
        stale.flat_map(|cut| self.links_to(id, cut.target)).collect()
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
