//! What a configuration declares, as plain data: a tree of modules and the blocks in each.

mod call;
mod named;
mod provider;
mod refactoring;
mod resource;

use std::collections::BTreeMap;
use std::ops::Index;
use std::sync::Arc;

use arcstr::ArcStr;
use indexmap::IndexMap;
use nigari_lang::{Body, Expr};
use nigari_value::addr::{self, ModulePath, ProviderConfigAddr, ProviderSource};
use nigari_value::mock::Mocks;
use nigari_value::{Sources, Span};

pub use call::*;
pub use named::*;
pub use provider::*;
pub use refactoring::*;
pub use resource::*;

use crate::{Constraints, Registry, Snapshot};

/// Declarations in the order of their files and lines, with lookup by name or by position.
pub type Table<K, V> = IndexMap<K, V, foldhash::fast::RandomState>;

/// A module's position in [`Config::modules`]. A parent comes before its children.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ModuleId(pub u32);

impl ModuleId {
    pub const ROOT: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A whole configuration that loaded without errors.
#[derive(Clone)]
pub struct Config {
    /// The root module first, then one entry for each module call, depth first.
    pub modules: Vec<Module>,
    /// The text of every file that a span of this configuration names.
    pub sources: Sources,
    /// All that is needed to load this configuration again without a disk.
    pub snapshot: Snapshot,
    /// Set for a run of a test.
    pub mocks: Option<Arc<Mocks>>,
}

impl Config {
    pub fn root(&self) -> &Module {
        &self[ModuleId::ROOT]
    }

    /// The module at a path, unless the configuration no longer has it.
    pub fn module(&self, path: &ModulePath) -> Option<&Module> {
        path.steps().iter().try_fold(self.root(), |module, name| Some(&self[*module.children.get(name)?]))
    }

    /// The block in the parent module that calls `id`; the root module has none.
    pub fn call_of(&self, id: ModuleId) -> Option<&ModuleCall> {
        let module = &self[id];
        self[module.parent?].calls.get(module.path.last()?)
    }

    /// Every provider that some module needs, with the constraints of all modules together.
    pub fn providers(&self) -> BTreeMap<ProviderSource, Constraints> {
        let mut providers = BTreeMap::<_, Constraints>::new();
        for (source, constraints) in self.modules.iter().flat_map(Module::needed_providers) {
            providers.entry(source).or_default().add(&constraints);
        }
        providers
    }

    /// The provider that serves what a state records under `source`. Where OpenTofu's registry is in
    /// use, it takes the place of Terraform's, unless the configuration names that one.
    pub fn adopt(&self, source: &ProviderSource) -> ProviderSource {
        let named =
            || self.modules.iter().any(|module| module.provider_sources.values().any(|used| used == source));
        if source.host != Registry::Terraform.host() || named() {
            return source.clone();
        }
        ProviderSource { host: self.snapshot.registry.host().into(), ..source.clone() }
    }

    /// The block behind a configuration's address. An implied configuration has none.
    pub fn provider_block(&self, addr: &ProviderConfigAddr) -> Option<&ProviderBlock> {
        let module = self.module(&addr.module)?;
        module.provider_sources.iter().filter(|(_, source)| **source == addr.source).find_map(|(name, _)| {
            module.providers.get(&LocalProvider { name: name.clone(), alias: addr.alias.clone() })
        })
    }
}

impl Index<ModuleId> for Config {
    type Output = Module;

    fn index(&self, id: ModuleId) -> &Module {
        &self.modules[id.index()]
    }
}

/// One module at one place in the tree. A folder that is called twice appears twice.
#[derive(Clone)]
pub struct Module {
    pub id: ModuleId,
    pub path: ModulePath,
    pub parent: Option<ModuleId>,
    pub children: Table<ArcStr, ModuleId>,
    /// The value of `path.module`: relative to the root module's folder, and `.` for the root itself.
    pub dir: ArcStr,

    pub variables: Table<ArcStr, Variable>,
    pub locals: Table<ArcStr, Local>,
    pub outputs: Table<ArcStr, Output>,
    /// Resources of all modes, including the data sources nested in checks.
    pub resources: Table<addr::Resource, Resource>,
    pub calls: Table<ArcStr, ModuleCall>,
    pub checks: Table<ArcStr, Check>,

    pub providers: Table<LocalProvider, ProviderBlock>,
    pub required_providers: Table<ArcStr, RequiredProvider>,
    pub provider_metas: Table<ArcStr, ProviderMeta>,
    /// The provider behind each local name that this module declares or uses.
    pub provider_sources: BTreeMap<ArcStr, ProviderSource>,
    /// What serves each provider configuration that this module names, for `provider::NAME::ALIAS::f()`.
    pub bindings: Table<LocalProvider, ProviderBinding>,

    pub moved: Vec<Moved>,
    pub imports: Vec<Import>,
    pub removed: Vec<Removed>,

    /// Only the root module's has an effect.
    pub backend: Option<Backend>,
    pub encryption: Option<crate::EncryptionBlock>,
}

impl Module {
    pub(crate) fn empty(id: ModuleId, path: ModulePath, parent: Option<ModuleId>, dir: ArcStr) -> Self {
        Self {
            id,
            path,
            parent,
            children: Table::default(),
            dir,
            variables: Table::default(),
            locals: Table::default(),
            outputs: Table::default(),
            resources: Table::default(),
            calls: Table::default(),
            checks: Table::default(),
            providers: Table::default(),
            required_providers: Table::default(),
            provider_metas: Table::default(),
            provider_sources: BTreeMap::new(),
            bindings: Table::default(),
            moved: Vec::new(),
            imports: Vec::new(),
            removed: Vec::new(),
            backend: None,
            encryption: None,
        }
    }

    pub fn provider_meta(&self, source: &ProviderSource) -> Option<&ProviderMeta> {
        self.provider_metas.values().find(|meta| meta.source == *source)
    }

    /// The providers that this module itself needs, and the versions that it allows.
    pub fn needed_providers(&self) -> BTreeMap<ProviderSource, Constraints> {
        let mut providers: BTreeMap<_, _> =
            self.provider_sources.values().map(|source| (source.clone(), Constraints::default())).collect();
        let required = self.required_providers.values().map(|entry| (&entry.source, &entry.version));
        let configured = self.providers.values().map(|block| (&block.addr.source, &block.version));
        for (source, version) in required.chain(configured) {
            if let Some(version) = version {
                providers.entry(source.clone()).or_default().add(version);
            }
        }
        providers
    }
}

/// How many instances a resource or a module call has.
#[derive(Clone)]
pub enum Repetition {
    Single,
    Count(Expr),
    ForEach(Expr),
    /// `lifecycle { enabled = ... }`: one instance without a key, or none.
    Enabled(Expr),
}

impl Repetition {
    pub fn expr(&self) -> Option<&Expr> {
        match self {
            Self::Single => None,
            Self::Count(expr) | Self::ForEach(expr) | Self::Enabled(expr) => Some(expr),
        }
    }
}

/// The `backend` block. [`crate::RootModule::backend_arguments`] evaluates it.
#[derive(Clone)]
pub struct Backend {
    pub kind: ArcStr,
    pub body: Body,
    pub span: Span,
}
