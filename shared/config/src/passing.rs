//! Which provider configurations a module can use: its own, those passed to it, and its caller's defaults.

use std::collections::BTreeMap;

use arcstr::ArcStr;
use nigari_lang::references;
use nigari_value::Span;
use nigari_value::addr::{Mode, ModulePath, ProviderConfigAddr, ProviderSource};

use crate::report::Report;
use crate::{
    KeySite, LocalProvider, Module, ModuleCall, ModuleId, ProviderBinding, ProviderBlock, ProviderKey,
    ProviderRef, Registry, Repetition, Table,
};

/// The provider configurations within reach of one module.
pub(crate) struct Providers {
    registry: Registry,
    /// The provider behind each local name that has been declared or used.
    sources: BTreeMap<ArcStr, ProviderSource>,
    reachable: BTreeMap<(ProviderSource, Option<ArcStr>), Reachable>,
}

#[derive(Clone)]
struct Reachable {
    binding: ProviderBinding,
    /// It is this module's own block with `for_each`, so a reference to it must pick an instance.
    needs_key: bool,
}

/// What a call hands to its module.
#[derive(Default)]
pub(crate) struct Handover {
    inherited: Vec<Reachable>,
    passed: Vec<(ProviderRef, ProviderBinding)>,
    /// The nearest call above with `count`, `for_each`, `enabled` or `depends_on`.
    pub restricted_by: Option<Span>,
}

impl Providers {
    /// Starts from a module's `required_providers`.
    pub fn new(module: &Module, registry: Registry) -> Self {
        let sources =
            module.required_providers.iter().map(|(name, entry)| (name.clone(), entry.source.clone()));
        Self { registry, sources: sources.collect(), reachable: BTreeMap::new() }
    }

    /// The provider behind a local name.
    pub fn source(&self, name: &ArcStr) -> ProviderSource {
        self.sources.get(name).cloned().unwrap_or_else(|| self.registry.implied_provider(name))
    }

    /// As [`Self::source`], and notes that the module needs the provider.
    pub fn require(&mut self, name: &ArcStr) -> ProviderSource {
        let source = self.source(name);
        self.sources.insert(name.clone(), source.clone());
        source
    }

    fn add(&mut self, alias: Option<ArcStr>, binding: ProviderBinding, needs_key: bool) {
        self.reachable.insert((binding.config.source.clone(), alias), Reachable { binding, needs_key });
    }

    /// Takes in the module's provider blocks and what its caller hands over.
    pub fn receive(&mut self, module: &Module, handover: &Handover, report: &mut Report) {
        for Reachable { binding, .. } in &handover.inherited {
            self.add(None, binding.clone(), false);
        }
        for block in module.providers.values() {
            let binding = ProviderBinding { config: block.addr.clone(), key: None };
            self.add(block.local.alias.clone(), binding, block.for_each.is_some());
            if let Some(call) = handover.restricted_by.as_ref().filter(|_| is_configured(block)) {
                let detail = format!(
                    "{} has a provider block at {}, so no call that leads to it can use count, for_each, enabled \
                     or depends_on. Move the block to the root module and pass it with providers.",
                    module.path,
                    report.sources.locate(&block.span)
                );
                report.mismatch(call, "Module configures its own provider", detail);
            }
        }
        for (in_child, binding) in &handover.passed {
            self.check_passed(module, in_child, binding, report);
            self.add(in_child.local.alias.clone(), binding.clone(), false);
        }
    }

    fn check_passed(
        &self,
        module: &Module,
        in_child: &ProviderRef,
        binding: &ProviderBinding,
        report: &mut Report,
    ) {
        let ProviderRef { local, span, .. } = in_child;
        let (given, expected) = (&binding.config.source, self.source(&local.name));
        let block = module.providers.get(local);
        let declared = module.required_providers.get(&local.name).is_some_and(|required| {
            local.alias.as_ref().is_none_or(|alias| required.aliases.contains(alias))
        });
        if block.is_some_and(is_configured) {
            let detail = format!(
                "{} has its own provider block for {local}, so none can be passed to it.",
                module.path
            );
            report.mismatch(span, "Provider configuration cannot be replaced", detail);
        } else if *given != expected {
            let detail =
                format!("This is a configuration of {given}, but in {} {local} is {expected}.", module.path);
            report.mismatch(span, "Wrong provider passed to a module", detail);
        } else if !declared && block.is_none() {
            let detail = format!("{} does not list {local} in its required_providers.", module.path);
            if given.namespace == ProviderSource::DEFAULT_NAMESPACE {
                report.warning(span, "Undeclared provider passed to a module", detail);
            } else {
                report.mismatch(span, "Undeclared provider passed to a module", detail);
            }
        }
    }

    /// Gives each of `configuration_aliases` that nothing serves an empty configuration, and returns those.
    pub fn assume_aliases(&mut self, module: &Module) -> Vec<LocalProvider> {
        let mut unserved = Vec::new();
        for (name, required) in &module.required_providers {
            for alias in required.aliases.iter().cloned().map(Some) {
                if !self.reachable.contains_key(&(required.source.clone(), alias.clone())) {
                    self.add(alias.clone(), implied(required.source.clone(), alias.clone()), false);
                    unserved.push(LocalProvider { name: name.clone(), alias });
                }
            }
        }
        unserved
    }

    /// The configuration that serves a resource or an import.
    pub fn bind(&mut self, reference: &ProviderRef, report: &mut Report) -> ProviderBinding {
        self.require(&reference.local.name);
        self.resolve(reference, KeySite::Block, report)
    }

    fn resolve(&self, reference: &ProviderRef, site: KeySite, report: &mut Report) -> ProviderBinding {
        let ProviderRef { local, key, span } = reference;
        let source = self.source(&local.name);
        let Some(found) = self.reachable.get(&(source.clone(), local.alias.clone())) else {
            if local.alias.is_some() {
                let detail =
                    format!("This module has no provider block for {local}, and none is passed to it.");
                report.mismatch(span, "No such provider configuration", detail);
            }
            return implied(source, None);
        };
        match (key, found.needs_key) {
            (Some(expr), true) => {
                let key = Some(ProviderKey { expr: expr.clone(), site });
                return ProviderBinding { config: found.binding.config.clone(), key };
            }
            (None, true) => {
                let detail = format!("{local} has for_each, so pick one of its instances: {local}[KEY].");
                report.mismatch(span, "Missing provider instance key", detail);
            }
            (Some(_), false) => {
                let detail = format!("{local} is not a provider block of this module with for_each.");
                report.mismatch(span, "Unexpected provider instance key", detail);
            }
            (None, false) => {}
        }
        found.binding.clone()
    }

    /// What `call` gives to `child`. `own` is what the calling module was given.
    pub fn hand_over(
        &self,
        call: &ModuleCall,
        child: ModuleId,
        own: &Handover,
        report: &mut Report,
    ) -> Handover {
        let restricts = call.repetition.expr().is_some() || !call.depends_on.is_empty();
        let defaults = self.reachable.iter().filter(|((_, alias), _)| alias.is_none());
        Handover {
            inherited: defaults.map(|(_, reachable)| reachable.clone()).collect(),
            passed: (call.providers.iter())
                .map(|entry| {
                    (entry.in_child.clone(), self.resolve(&entry.in_parent, KeySite::CallOf(child), report))
                })
                .collect(),
            restricted_by: if restricts { Some(call.span.clone()) } else { own.restricted_by.clone() },
        }
    }

    /// Stores in the module what its local names stand for.
    pub fn finish(self, module: &mut Module) {
        let mut bindings = Table::default();
        for (name, source) in &self.sources {
            bindings.insert(LocalProvider { name: name.clone(), alias: None }, implied(source.clone(), None));
            let own = self.reachable.range((source.clone(), None)..).take_while(|((of, _), _)| of == source);
            for ((_, alias), found) in own {
                bindings.insert(
                    LocalProvider { name: name.clone(), alias: alias.clone() },
                    found.binding.clone(),
                );
            }
        }
        module.bindings = bindings;
        module.provider_sources = self.sources;
    }
}

/// Warns where a block repeats over the same collection as its provider. Removing an element would
/// then remove the provider instance that has to destroy that element's objects.
pub(crate) fn warn_of_shared_for_each(module: &Module, report: &mut Report) {
    let managed = module.resources.values().filter(|resource| resource.addr.mode == Mode::Managed);
    let resources = managed.map(|resource| (&resource.repetition, &resource.provider_ref));
    let calls = (module.calls.values())
        .flat_map(|call| call.providers.iter().map(|passed| (&call.repetition, &passed.in_parent)));
    for (repetition, ProviderRef { local, .. }) in resources.chain(calls) {
        if let Repetition::ForEach(own) = repetition
            && let Some(theirs) = module.providers.get(local).and_then(|block| block.for_each.as_ref())
            && report.sources.text(&own.span) == report.sources.text(&theirs.expr.span)
            && !references(own).is_empty()
        {
            let detail = format!(
                "Removing an element would also remove the instance of {local} that has to destroy its \
                 objects. Use a subset of the provider's collection here."
            );
            report.warning(&own.span, "Same for_each as the provider", detail);
        }
    }
}

/// An empty block only marks the place for a configuration that the caller may pass.
pub(crate) fn is_configured(block: &ProviderBlock) -> bool {
    !block.body.is_empty() || block.version.is_some()
}

fn implied(source: ProviderSource, alias: Option<ArcStr>) -> ProviderBinding {
    ProviderBinding { config: ProviderConfigAddr { module: ModulePath::root(), source, alias }, key: None }
}
