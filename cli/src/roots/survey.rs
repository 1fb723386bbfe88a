//! Finds the roots, where each keeps its state, and which of the others it reads.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use nigari_config::{Inputs, LoadOptions, Sketch, VariableFlag};
use nigari_estate::{Address, Site, Sketches, StateAddress};
use nigari_roots::{Kind, Link, Links, RootId};
use nigari_settings::{Settings, normalize};
use nigari_value::{Diagnostics, Value};

use super::checks::shared_states;
use super::findings::names;
use super::root::tables;
use super::{Root, choice, each};
use crate::backend::{self, StateArgs};
use crate::configuration;
use crate::context::Context;
use crate::error::{Error, OrFail, Result};
use crate::flags::{ChoiceArgs, VarArgs};
use crate::ui::Ui;

const UNLINKED_SHOWN: usize = 20;

/// The roots that a command works on, in the order of their paths.
pub struct Estate {
    pub roots: Vec<Surveyed>,
    pub links: Links,
    /// The paths of the roots that are left out, and that read one that is not.
    pub(super) other_readers: Vec<String>,
    /// An error for each of their states that another root has too, even one that is left out.
    pub shared_states: Diagnostics,
    /// The links that were taken out of cycles.
    pub(super) cuts: Vec<Link>,
}

pub struct Surveyed {
    pub root: Root,
    /// Of its state.
    pub place: Option<StateAddress>,
    /// Why its place or its links may be missing.
    pub problem: Option<String>,
    pub reads: Vec<Reading>,
    /// The paths of the roots that `nigari.toml` puts first.
    pub after: BTreeSet<String>,
    /// Its own and its modules'.
    pub(super) folders: BTreeSet<PathBuf>,
    /// What its functions read.
    pub(super) files: BTreeSet<PathBuf>,
    pub(super) may_read_any: bool,
    /// The names of those that it declares.
    pub(super) outputs: Vec<String>,
}

/// One instance of a `terraform_remote_state`.
pub struct Reading {
    pub block: String,
    pub address: Option<Address>,
    /// The path of the root whose state it names, or why there is none.
    pub target: std::result::Result<String, String>,
}

impl Estate {
    pub fn find(context: &Context, choice: &ChoiceArgs, variables: &VarArgs) -> Result<Self> {
        let (settings, sketches) = (Settings::find(&context.dir)?, Sketches::default());
        let found = nigari_estate::discover(&context.dir, &settings, &sketches)?;
        context.ui.diagnostics(&found.warnings);
        let paths = |dirs: &[PathBuf]| Vec::from_iter(dirs.iter().map(|dir| path_from(&context.dir, dir)));
        let (roots, units) = (paths(&found.roots), paths(&found.units));
        warn_of_modules(&context.ui, &paths(&found.modules_with_state));
        check_kinds(&context.ui, &roots, &units)?;
        check_variables(variables, &found.roots, &sketches)?;
        let mut all = Self::survey(context, &settings, &sketches, &roots, variables)?;
        all.add_order(context, &settings)?;
        let chosen = choice::choose(context, &settings, &all, choice)?;
        Ok(all.narrow(&chosen))
    }

    /// The roots of a saved plan.
    pub(super) fn of(context: &Context, paths: &[String], variables: &VarArgs) -> Result<Self> {
        Self::survey(context, &Settings::find(&context.dir)?, &Sketches::default(), paths, variables)
    }

    fn survey(
        context: &Context,
        settings: &Settings,
        sketches: &Sketches,
        paths: &[String],
        variables: &VarArgs,
    ) -> Result<Self> {
        if context.data_dir.is_absolute() || context.data_dir.starts_with("..") {
            let detail =
                "Each root needs a data directory of its own. Make it a path within a root, or unset it.";
            return Err(Error::new("TF_DATA_DIR leads out of the roots", detail));
        }
        let mut roots = each::map(paths, |path| {
            let sketch = sketches.get(&normalize(&context.dir.join(path)));
            Surveyed::of(
                Root::open(context, settings, path, variables, sketch.as_deref()),
                sketch.as_deref(),
                sketches,
            )
        })?;
        let mut owners = BTreeMap::<_, Vec<_>>::new();
        for (id, place) in roots.iter().enumerate().filter_map(|(id, it)| Some((id, it.place.clone()?))) {
            owners.entry(place.to_string()).or_default().push((id, place));
        }
        let mut links = Links::new(roots.len());
        for (root, surveyed) in roots.iter_mut().enumerate() {
            for Reading { address, target, .. } in &mut surveyed.reads {
                let Some(Address { place, is_sensitive, .. }) = address else { continue };
                let owners = owners.get(&place.to_string()).into_iter().flatten();
                let state = if *is_sensitive { "its state".to_owned() } else { place.to_string() };
                *target = match Vec::from_iter(owners.filter(|(_, owned)| owned.may_be(place)))[..] {
                    [&(target, _)] => {
                        links.add(Link { root, target, kind: Kind::Reads });
                        Ok(paths[target].clone())
                    }
                    [] => Err(format!("no root here has {state}")),
                    _ => Err(format!("several roots have {state}")),
                };
            }
        }
        let shared_states = shared_states(&roots, &links.roots().collect());
        Ok(Self { roots, links, other_readers: Vec::new(), shared_states, cuts: Vec::new() })
    }

    /// Adds each `after`. It may name roots that are not below the working directory, which then play no part.
    fn add_order(&mut self, context: &Context, settings: &Settings) -> Result {
        let dirs = Vec::from_iter(self.roots.iter().map(|it| it.root.context.dir.clone()));
        let mut errors = Diagnostics::new();
        for first in settings.roots.iter().flat_map(|table| &table.after) {
            let is_here = first.is_below(&context.dir);
            let exists = first.path().is_none_or(|dir| dir.is_dir());
            if !exists || (is_here && !dirs.iter().any(|dir| first.matches(dir))) {
                errors.push(first.error("is no root"));
            }
        }
        for table in settings.roots.iter().filter(|table| table.folders.is_below(&context.dir)) {
            if !dirs.iter().any(|dir| table.folders.matches(dir)) {
                errors.push(table.folders.error("matches no root"));
            }
        }
        for (root, dir) in dirs.iter().enumerate() {
            for first in tables(settings, dir).flat_map(|table| &table.after) {
                for target in (0..dirs.len()).filter(|&target| target != root && first.matches(&dirs[target]))
                {
                    self.links.add(Link { root, target, kind: Kind::After });
                    let path = self.roots[target].root.path.clone();
                    self.roots[root].after.insert(path);
                }
            }
        }
        if errors.is_empty() { Ok(()) } else { Err(errors.into()) }
    }

    fn narrow(self, chosen: &BTreeSet<RootId>) -> Self {
        let is_other_reader = |id: &RootId| {
            !chosen.contains(id) && self.links.of(*id).any(|link| chosen.contains(&link.target))
        };
        let other_readers =
            self.links.roots().filter(is_other_reader).map(|id| self.path(id).to_owned()).collect();
        let links = self.links.among(&Vec::from_iter(chosen.iter().copied()));
        let shared_states = shared_states(&self.roots, chosen);
        let roots = self.roots.into_iter().enumerate().filter(|(id, _)| chosen.contains(id));
        Self {
            roots: roots.map(|(_, root)| root).collect(),
            links,
            other_readers,
            shared_states,
            cuts: self.cuts,
        }
    }

    pub fn path(&self, root: RootId) -> &str {
        &self.roots[root].root.path
    }

    pub(super) fn warn_of_unlinked(&self, ui: &Ui) {
        let unlinked = self.roots.iter().flat_map(|it| {
            it.unlinked().into_iter().map(|(block, why)| format!("\n  {}: {block}: {why}", it.root.path))
        });
        let mut lines = Vec::from_iter(unlinked);
        if lines.len() > UNLINKED_SHOWN {
            let more = lines.split_off(UNLINKED_SHOWN).len();
            lines.push(format!("\n  and {more} more, which `nigari roots` lists"));
        }
        if !lines.is_empty() {
            let detail =
                format!("These read the states as they are stored, and wait for no root:{}", lines.concat());
            ui.warn("Some remote states are linked to no root", detail);
        }
    }
}

impl Surveyed {
    /// What is wrong here is reported in full by the command, if it comes to this root.
    fn of(root: Root, sketch: Option<&Sketch>, sketches: &Sketches) -> Self {
        let folders = [root.context.dir.clone()].into();
        let mut surveyed = Self {
            root,
            place: None,
            problem: None,
            reads: Vec::new(),
            after: BTreeSet::new(),
            folders,
            files: BTreeSet::new(),
            may_read_any: false,
            outputs: sketch.iter().flat_map(|it| &it.outputs).map(ToString::to_string).collect(),
        };
        let outcome = surveyed.read(sketch, sketches);
        let (mut said, _) = surveyed.root.context.ui.take_held();
        if let Err(error) = outcome {
            if let Error::Diagnostics(more) = error {
                said.extend(more);
            }
            surveyed.problem = said.errors().next().map(ToString::to_string);
        }
        surveyed
    }

    fn read(&mut self, sketch: Option<&Sketch>, sketches: &Sketches) -> Result {
        let Root { context, variables, backend_config, .. } = &self.root;
        let Some(sketch) = sketch else {
            self.place = StateAddress::of(&backend::initialised(context, &StateArgs::default())?).ok();
            return context.ui.loaded(Sketch::load(&context.dir)).map(drop);
        };
        let (collected, workspace) =
            (configuration::collect(context, variables), backend::workspace(context)?);
        // A file that cannot be read may set any variable.
        let unknown = || sketch.module.variables.keys().map(|name| (name.clone(), Value::DYNAMIC));
        let inputs = collected.as_ref().map_or_else(|_| Inputs::from_values(unknown()), Clone::clone);
        let site =
            Site { dir: &context.dir, data_dir: &context.data_dir, workspace: &workspace, inputs: &inputs };
        let found = nigari_estate::reads(&site, sketch, sketches);
        (self.folders, self.files, self.may_read_any) = (found.folders, found.files, found.may_read_any);
        self.reads.extend(found.all.into_iter().map(|read| {
            let target = Err(read.address.as_ref().err().cloned().unwrap_or_default());
            Reading { block: read.block, address: read.address.ok(), target }
        }));
        let options = LoadOptions { inputs, workspace: workspace.as_str().into(), ..LoadOptions::default() };
        let module = sketch.as_root(&context.dir, &options);
        let backend = backend::expected(context, &module, backend_config)?;
        self.place =
            Some(StateAddress::of(&backend.locate(&workspace)).or_fail("Its state cannot be named")?);
        collected?;
        if let Err(Error::Diagnostics(fault)) = backend::check_settings(context, &module, backend_config) {
            self.root.backend_fault = Some(fault);
        }
        self.root.check_backend()
    }

    /// The paths of the other roots whose states it reads.
    pub fn targets(&self) -> BTreeSet<&str> {
        let all = self.reads.iter().filter_map(|reading| reading.target.as_deref().ok());
        all.filter(|path| *path != self.root.path).collect()
    }

    /// The blocks that read no root's state, each with the reason.
    pub fn unlinked(&self) -> BTreeSet<(&str, &str)> {
        let all = self.reads.iter();
        all.filter_map(|reading| Some((reading.block.as_str(), reading.target.as_ref().err()?.as_str())))
            .collect()
    }
}

pub(super) fn path_from(top: &Path, dir: &Path) -> String {
    let below = dir.strip_prefix(top).unwrap_or(dir).to_string_lossy();
    if below.is_empty() { ".".to_owned() } else { below.into_owned() }
}

fn warn_of_modules(ui: &Ui, paths: &[String]) {
    if !paths.is_empty() {
        let detail = format!(
            "These have a backend or a state, but something calls them as modules, so they are left out: {}.\n\nIn \
             nigari.toml, name one as [roots.\"PATH\"] to make it a root, or exclude it.",
            names(paths.iter().map(String::as_str))
        );
        ui.warn("Some modules look like roots", detail);
    }
}

fn check_kinds(ui: &Ui, roots: &[String], units: &[String]) -> Result {
    const SUMMARY: &str = "Terragrunt's units are not roots for -all";
    let of_units = format!(
        "Their backends and inputs come from Terragrunt, so they are left out: {}.\n\nHave Terragrunt run nigari for \
         them: terragrunt run --all --tf-path=nigari -- plan",
        names(units.iter().map(String::as_str))
    );
    match (roots, units) {
        ([], []) => Err(Error::new(
            "No roots found",
            "No folder here or below has a backend block, a cloud block or a state. Name others in nigari.toml, as \
             [roots.\"PATH\"].",
        )),
        ([], _) => Err(Error::new(SUMMARY, of_units)),
        (_, []) => Ok(()),
        _ => {
            ui.warn(SUMMARY, of_units);
            Ok(())
        }
    }
}

fn check_variables(variables: &VarArgs, dirs: &[PathBuf], sketches: &Sketches) -> Result {
    for flag in &variables.0 {
        let VariableFlag::Var { name, .. } = flag else { continue };
        if !dirs
            .iter()
            .any(|dir| sketches.get(dir).is_none_or(|it| it.module.variables.contains_key(name.as_str())))
        {
            let detail = format!("A -var flag sets {name}, but no root has a variable of that name.");
            return Err(Error::new("Value for undeclared variable", detail));
        }
    }
    Ok(())
}
