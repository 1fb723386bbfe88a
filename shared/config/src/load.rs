//! Walks the module calls from the root and builds the tree.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::rc::Rc;

use arcstr::ArcStr;
use nigari_value::addr::{ModulePath, ProviderConfigAddr};
use nigari_value::{Diagnostic, Span};

use crate::declarations::Declarations;
use crate::decode::{call, named, provider, refactoring, resource, settings};
use crate::early::{Early, Surroundings};
use crate::passing::{Handover, Providers, warn_of_shared_for_each};
use crate::report::Report;
use crate::{
    Config, Inputs, Loaded, Locator, Manifest, Module, ModuleCall, ModuleId, ModuleRequest, Registry,
    Snapshot, Table, files, provider_advice, snapshot,
};

/// How deep module calls may nest. A module that calls itself ends here.
const MAX_DEPTH: usize = 64;
/// How many module calls a configuration may have, counting a call once for each way to reach it.
const MAX_MODULES: u32 = 100_000;

#[derive(Debug, Clone)]
pub struct LoadOptions {
    pub inputs: Inputs,
    pub workspace: ArcStr,
    pub registry: Registry,
    pub unset: Unset,
    /// The root module's folder, from the working directory: `.`, except under `import -config`.
    pub root: ArcStr,
}

impl Default for LoadOptions {
    fn default() -> Self {
        let workspace = arcstr::literal!("default");
        Self {
            inputs: Inputs::default(),
            workspace,
            registry: Registry::default(),
            unset: Unset::Error,
            root: arcstr::literal!("."),
        }
    }
}

/// What to make of things that only a caller or a user can supply: a root variable without a value
/// that early evaluation needs, and the root module's `configuration_aliases`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unset {
    Error,
    /// For commands that do not plan.
    Unknown,
}

impl Config {
    /// Loads the module in `dir`, and the modules that `init` installed for it.
    pub fn load(dir: &Path, data_dir: &Path, options: &LoadOptions) -> Loaded<Self> {
        let mut report = Report::default();
        let Some(mut manifest) = report.ok(Manifest::read(&dir.join(data_dir))) else {
            return report.finish(None);
        };
        let (config, report) =
            build(&Surroundings::new(options, Some(dir)), &mut manifest, Snapshot::default());
        report.finish(config)
    }

    /// Loads for `init`: `locator` installs each module as the walk reaches it. Whether the modules
    /// fit together is left for the commands that follow.
    pub fn install(dir: &Path, locator: &mut dyn Locator, options: &LoadOptions) -> Loaded<Self> {
        let (config, mut report) =
            build(&Surroundings::new(options, Some(dir)), locator, Snapshot::default());
        report.mismatches.clear();
        report.finish(config)
    }

    /// Loads without a disk. `inputs` is consulted only where early evaluation gave something ephemeral.
    pub fn from_snapshot(snapshot: &Snapshot, inputs: &Inputs) -> Loaded<Self> {
        let Snapshot { workspace, registry, .. } = snapshot.clone();
        let options = LoadOptions {
            inputs: inputs.clone(),
            workspace,
            registry,
            unset: Unset::Unknown,
            ..LoadOptions::default()
        };
        let surroundings = Surroundings::new(&options, None);
        surroundings.evaluated.replace(snapshot.evaluated.clone());
        let (config, report) = build(&surroundings, &mut snapshot.locations.clone(), snapshot.clone());
        report.finish(config)
    }
}

pub(crate) fn build(
    surroundings: &Surroundings,
    locator: &mut dyn Locator,
    snapshot: Snapshot,
) -> (Option<Config>, Report) {
    let LoadOptions { inputs, workspace, registry, .. } = surroundings.options;
    let mut loader = Loader {
        surroundings,
        locator,
        snapshot: Snapshot { workspace: workspace.clone(), registry: *registry, ..snapshot },
        declarations: HashMap::new(),
        modules: BTreeMap::new(),
        last_id: ModuleId::ROOT,
        over_limit: false,
        report: Report { sources: inputs.sources.clone(), ..Report::default() },
    };
    let root = Module::empty(ModuleId::ROOT, ModulePath::root(), None, surroundings.options.root.clone());
    let loaded = loader.load(root, None, &Handover::default());
    let Loader { mut snapshot, modules, report, .. } = loader;
    snapshot.evaluated = surroundings.evaluated.take();
    let modules = modules.into_values().collect();
    (loaded.map(|()| Config { modules, sources: report.sources.clone(), snapshot, mocks: None }), report)
}

struct Loader<'a> {
    surroundings: &'a Surroundings<'a>,
    locator: &'a mut dyn Locator,
    snapshot: Snapshot,
    /// Each folder is parsed once, however often it is called.
    declarations: HashMap<String, Option<Rc<Declarations>>>,
    modules: BTreeMap<ModuleId, Module>,
    last_id: ModuleId,
    over_limit: bool,
    report: Report,
}

impl Loader<'_> {
    /// Fills in an empty module and its descendants, and adds them to `self.modules`.
    fn load(
        &mut self,
        mut module: Module,
        caller: Option<(&Early, &ModuleCall)>,
        given: &Handover,
    ) -> Option<()> {
        let declared = self.declarations(&module.dir, caller.map(|(_, call)| &call.span))?;
        let declared = self.surroundings.overlay.adapt(&module.path, declared);
        let LoadOptions { registry, unset, .. } = *self.surroundings.options;
        let report = &mut self.report;
        named::add_variables_and_locals(&mut module, &declared, report);
        let key = module.path.steps().join(".");
        let early = Early {
            surroundings: self.surroundings,
            key: &key,
            dir: &module.dir,
            variables: &module.variables,
            locals: &module.locals,
            caller: caller.map(|(early, call)| (early, &call.arguments)),
            values: RefCell::default(),
        };

        report.diagnostics.extend(early.check_constants());
        for (name, entry) in &declared.required_providers {
            module.required_providers.insert(name.clone(), provider::requirement(entry, registry, report));
        }
        let mut providers = Providers::new(&module, registry);
        for (local, block) in &declared.providers {
            let source = providers.require(&local.name);
            let addr = ProviderConfigAddr { module: module.path.clone(), source, alias: local.alias.clone() };
            module.providers.insert(local.clone(), provider::block(block, local, addr, &early, report));
        }
        providers.receive(&module, given, report);
        if let Some((_, call)) = caller {
            call::check_arguments(call, &module, report);
            settings::warn_of_root_settings(&declared, report);
            for alias in providers.assume_aliases(&module) {
                let detail =
                    format!("module.{} must pass a configuration for {alias} with providers.", call.name);
                report.mismatch(&call.span, "Missing provider configuration", detail);
            }
            for block in &declared.imports {
                report.error(&block.span, "Import in a called module", "Only the root module can import.");
            }
        } else {
            module.backend = settings::backend(&declared, report);
            module.encryption = crate::EncryptionBlock::of(&declared, report);
            if unset == Unset::Unknown {
                providers.assume_aliases(&module);
            }
        }

        for (name, block) in &declared.calls {
            module.calls.extend(call::call(block, &early, registry, report).map(|call| (name.clone(), call)));
        }
        module.children = self.load_children(&module, &early, &providers, given);
        add_blocks(&mut module, &declared, &mut providers, &mut self.report);
        if caller.is_none() {
            module.imports = refactoring::imports(
                &declared.imports,
                &module,
                &self.modules,
                &mut providers,
                &mut self.report,
            );
        }
        warn_of_shared_for_each(&module, &mut self.report);
        provider_advice::warn(&module, &declared, caller.map(|(_, call)| call), &mut self.report);
        providers.finish(&mut module);
        self.modules.insert(module.id, module);
        Some(())
    }

    fn load_children(
        &mut self,
        module: &Module,
        early: &Early,
        providers: &Providers,
        given: &Handover,
    ) -> Table<ArcStr, ModuleId> {
        let request =
            |call| ModuleRequest { key: child_key(&module.path, call), call, caller_dir: &module.dir };
        let requests: Vec<_> = module.calls.values().map(request).collect();
        let located = self.locator.locate(&requests, self.snapshot.registry);
        let mut children = Table::default();
        for (ModuleRequest { key, call, .. }, dir) in requests.into_iter().zip(located) {
            let Some(dir) = self.report.ok(dir.map_err(|error| error.or_at(&call.span))) else { continue };
            let Some(id) = self.next_id(&module.path, &call.span) else { break };
            let child =
                Module::empty(id, module.path.child(call.name.clone()), Some(module.id), dir.as_str().into());
            self.snapshot.locations.0.insert(key, dir);
            let handover = providers.hand_over(call, id, given, &mut self.report);
            if self.load(child, Some((early, call)), &handover).is_some() {
                children.insert(call.name.clone(), id);
            }
        }
        children
    }

    fn next_id(&mut self, caller: &ModulePath, span: &Span) -> Option<ModuleId> {
        if !self.over_limit && (caller.steps().len() >= MAX_DEPTH || self.last_id.0 >= MAX_MODULES) {
            let detail = format!(
                "Module calls may nest {MAX_DEPTH} deep and number {MAX_MODULES} in all. Does a module call itself?"
            );
            self.report.error(span, "Too many module calls", detail);
            self.over_limit = true;
        }
        self.last_id.0 += 1;
        (!self.over_limit).then_some(self.last_id)
    }

    fn declarations(&mut self, dir: &str, call: Option<&Span>) -> Option<Rc<Declarations>> {
        if let Some(known) = self.declarations.get(dir) {
            return known.clone();
        }
        let files = match self.surroundings.root {
            Some(root) => files::read_module(root, dir),
            None => self.snapshot.folders.get(dir).cloned().ok_or_else(|| snapshot::lacks(dir)),
        };
        let at_call = |error: Diagnostic| call.into_iter().fold(error, Diagnostic::or_at);
        let declared = self.report.ok(files.map_err(at_call)).and_then(|mut files| {
            files.extend(self.surroundings.overlay.file.clone().filter(|_| call.is_none()));
            let declared = Declarations::gather(&files, &mut self.report);
            self.snapshot.folders.insert(dir.to_owned(), files);
            // A module for a newer language would give errors that hide the real cause.
            declared.filter(|declared| settings::check_version(declared, &mut self.report)).map(Rc::new)
        });
        self.declarations.insert(dir.to_owned(), declared.clone());
        declared
    }
}

fn child_key(caller: &ModulePath, call: &ModuleCall) -> String {
    caller.child(call.name.clone()).steps().join(".")
}

/// Adds the blocks that play no part in finding other modules.
fn add_blocks(module: &mut Module, declared: &Declarations, providers: &mut Providers, report: &mut Report) {
    for (name, block) in &declared.provider_metas {
        module
            .provider_metas
            .insert(name.clone(), provider::meta(block, name, providers.source(name), report));
    }
    for (addr, block) in &declared.resources {
        module
            .resources
            .extend(resource::resource(block, providers, report).map(|found| (addr.clone(), found)));
    }
    for (name, block) in &declared.checks {
        module.checks.insert(name.clone(), resource::check(block, &mut module.resources, providers, report));
    }
    for (name, block) in &declared.outputs {
        module.outputs.extend(named::output(block, report).map(|output| (name.clone(), output)));
    }
    module.moved = declared.moved.iter().filter_map(|block| refactoring::moved(block, report)).collect();
    module.removed =
        declared.removed.iter().filter_map(|block| refactoring::removed(block, report)).collect();
}
