//! The outline of a configuration: one node for each block and named value, whatever its instances, and
//! what each one refers to. It gives the order of evaluation and the dependencies that the state records.

mod ancestry;
mod node;
mod reads;
mod schema_path;
mod wiring;

use std::collections::BTreeMap;
use std::ops::{Index, Range};

use nigari_config::{Config, Module, ModuleId};
use nigari_graph::Schemas;
use nigari_state::State;
use nigari_value::addr::{self, ConfigResource, Mode, ProviderConfigAddr};
use nigari_value::{Diagnostic, Diagnostics};

pub(crate) use self::node::{Block, Callee, Key, Kind, Node, NodeId, Read};
pub(crate) use self::reads::{Latent, Reader, provider_function};
pub(crate) use self::schema_path::check_path;
use crate::providers::Providers;

pub(crate) struct Outline<'a> {
    pub config: &'a Config,
    nodes: Vec<Node<'a>>,
    /// Indexed by [`ModuleId`].
    layouts: Vec<Layout>,
    providers: BTreeMap<ProviderConfigAddr, NodeId>,
    orphans: BTreeMap<ConfigResource, NodeId>,
    /// Every node, after all that it waits for.
    pub order: Vec<NodeId>,
    pub latent: Latent,
    /// For each block that is imported into, what it would wait for otherwise.
    waits_without_imports: Vec<(NodeId, Vec<NodeId>)>,
}

/// Where each kind of a module's nodes starts. They are consecutive, so an instance of the module keeps
/// their values in one slice.
struct Layout {
    variables: usize,
    locals: usize,
    outputs: usize,
    resources: usize,
    checks: usize,
    /// Two for each call: where it expands and where it is complete.
    calls: usize,
    end: usize,
}

impl<'a> Outline<'a> {
    /// `None` if a type or a reference does not exist, or if there is a cycle.
    pub fn new(
        config: &'a Config,
        schemas: &Schemas,
        providers: &Providers,
        state: &State,
        found: &mut Diagnostics,
    ) -> Option<Self> {
        let mut outline = Self::unsorted(config, schemas, providers, state, found)?;
        outline.order = found.take(outline.sort())?;
        outline.trace_ancestry();
        Some(outline)
    }

    /// Only the nodes and their waits, which may have cycles.
    pub fn unsorted(
        config: &'a Config,
        schemas: &Schemas,
        providers: &Providers,
        state: &State,
        found: &mut Diagnostics,
    ) -> Option<Self> {
        let mut outline = Self {
            config,
            nodes: Vec::new(),
            layouts: Vec::new(),
            providers: BTreeMap::new(),
            orphans: BTreeMap::new(),
            order: Vec::new(),
            latent: Latent::default(),
            waits_without_imports: Vec::new(),
        };
        config.modules.iter().for_each(|module| outline.add_module(module, schemas, found));
        if found.has_errors() {
            return None;
        }
        for addr in &providers.configs {
            let module = config.module(&addr.module).map_or(ModuleId::ROOT, |module| module.id);
            let id = outline.add(module, Kind::Provider(addr.clone(), config.provider_block(addr)));
            outline.providers.insert(addr.clone(), id);
        }
        for block in state.blocks() {
            if outline.block_of(block).is_none() {
                let id = outline.add(ModuleId::ROOT, Kind::Orphan(block.clone()));
                outline.orphans.insert(block.clone(), id);
            }
        }
        outline.wire(schemas, state, found);
        (!found.has_errors()).then_some(outline)
    }

    fn add(&mut self, module: ModuleId, kind: Kind<'a>) -> NodeId {
        self.nodes.push(Node::new(module, kind));
        NodeId::new(self.nodes.len() - 1)
    }

    fn add_all(&mut self, module: &Module, kinds: impl Iterator<Item = Kind<'a>>) -> usize {
        let start = self.nodes.len();
        self.nodes.extend(kinds.map(|kind| Node::new(module.id, kind)));
        start
    }

    fn add_module(&mut self, module: &'a Module, schemas: &Schemas, found: &mut Diagnostics) {
        let blocks = module.resources.values().filter_map(|resource| {
            let (source, addr) = (&resource.provider.config.source, &resource.addr);
            let schema = schemas.get(source).and_then(|schema| schema.resource(addr.mode, &addr.kind));
            let schema = found.take(schema.ok_or_else(|| unknown_type(resource)))?;
            Some(Kind::Resource(Box::new(Block::new(module, resource, schema.clone()))))
        });
        let callees = module
            .calls
            .iter()
            .filter_map(|(name, call)| Some(Callee { call, module: *module.children.get(name)? }));
        let layout = Layout {
            variables: self.add_all(module, module.variables.values().map(Kind::Variable)),
            locals: self.add_all(module, module.locals.values().map(Kind::Local)),
            outputs: self.add_all(module, module.outputs.values().map(Kind::Output)),
            resources: self.add_all(module, blocks),
            checks: self.add_all(module, module.checks.values().map(Kind::Check)),
            calls: self
                .add_all(module, callees.flat_map(|callee| [Kind::Call(callee), Kind::Complete(callee)])),
            end: self.nodes.len(),
        };
        self.layouts.push(layout);
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn ids(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.nodes.len()).map(NodeId::new)
    }

    /// The indexes of a module's own nodes.
    pub fn range_of(&self, module: ModuleId) -> Range<usize> {
        let layout = &self.layouts[module.index()];
        layout.variables..layout.end
    }

    pub fn nodes_of(&self, module: ModuleId) -> impl Iterator<Item = NodeId> + use<> {
        self.range_of(module).map(NodeId::new)
    }

    fn find(
        &self,
        module: ModuleId,
        position: impl FnOnce(&Layout, &Module) -> Option<usize>,
    ) -> Option<NodeId> {
        position(&self.layouts[module.index()], &self.config[module]).map(NodeId::new)
    }

    pub fn variable(&self, module: ModuleId, name: &str) -> Option<NodeId> {
        self.find(module, |at, module| Some(at.variables + module.variables.get_index_of(name)?))
    }

    pub fn local(&self, module: ModuleId, name: &str) -> Option<NodeId> {
        self.find(module, |at, module| Some(at.locals + module.locals.get_index_of(name)?))
    }

    pub fn output(&self, module: ModuleId, name: &str) -> Option<NodeId> {
        self.find(module, |at, module| Some(at.outputs + module.outputs.get_index_of(name)?))
    }

    pub fn resource(&self, module: ModuleId, addr: &addr::Resource) -> Option<NodeId> {
        self.find(module, |at, module| Some(at.resources + module.resources.get_index_of(addr)?))
    }

    pub fn check(&self, module: ModuleId, name: &str) -> Option<NodeId> {
        self.find(module, |at, module| Some(at.checks + module.checks.get_index_of(name)?))
    }

    pub fn call(&self, module: ModuleId, name: &str) -> Option<NodeId> {
        self.find(module, |at, module| Some(at.calls + 2 * module.calls.get_index_of(name)?))
    }

    /// The call in its parent that makes a module's instances.
    pub fn call_of(&self, module: ModuleId) -> Option<NodeId> {
        let module = &self.config[module];
        self.call(module.parent?, module.path.last()?)
    }

    pub fn block_of(&self, addr: &ConfigResource) -> Option<NodeId> {
        self.resource(self.config.module(&addr.module)?.id, &addr.resource)
    }

    pub fn provider(&self, addr: &ProviderConfigAddr) -> Option<NodeId> {
        self.providers.get(addr).copied()
    }

    /// The providers whose functions a node calls, other than that of its own block.
    pub fn called_providers(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        let node = &self[id];
        let own = node.block().and_then(|block| self.provider(&block.config.provider.config));
        let read = node.reads.iter().chain(&node.argument_reads).map(|read| read.node);
        read.filter(move |&other| Some(other) != own && matches!(self[other].kind, Kind::Provider(..)))
    }

    /// A node's address, such as `module.a.local.b`.
    pub fn name(&self, id: NodeId) -> String {
        let node = &self[id];
        let own = match &node.kind {
            Kind::Provider(addr, _) => return addr.to_string(),
            Kind::Orphan(addr) => return addr.to_string(),
            kind => kind.name(),
        };
        let path = &self.config[node.module].path;
        if path.is_root() { own } else { format!("{path}.{own}") }
    }

    /// Marks every node that waits for a marked one, however indirectly.
    pub fn spread_to_dependents(&self, marked: &mut [bool]) {
        for &id in &self.order {
            marked[id.index()] |= self[id].waits.iter().any(|first| marked[first.index()]);
        }
    }

    /// Marks every node that a marked one waits for, however indirectly.
    pub fn spread_to_dependencies(&self, marked: &mut [bool]) {
        for &id in self.order.iter().rev() {
            if marked[id.index()] {
                self[id].waits.iter().for_each(|first| marked[first.index()] = true);
            }
        }
    }

    /// For each node, whether it passes the test.
    pub fn marked(&self, test: impl FnMut(NodeId) -> bool) -> Vec<bool> {
        self.ids().map(test).collect()
    }
}

impl<'a> Index<NodeId> for Outline<'a> {
    type Output = Node<'a>;

    fn index(&self, id: NodeId) -> &Node<'a> {
        &self.nodes[id.index()]
    }
}

fn unknown_type(resource: &nigari_config::Resource) -> Diagnostic {
    let what = match resource.addr.mode {
        Mode::Managed => "resource type",
        Mode::Data => "data source",
        Mode::Ephemeral => "ephemeral resource type",
    };
    let (provider, kind) = (resource.provider.config.source.short(), &resource.addr.kind);
    Diagnostic::error(format!("Unknown {what}"), format!("The provider {provider} has no {what} \"{kind}\"."))
        .at(&resource.span)
}
