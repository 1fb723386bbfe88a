//! The nodes of an outline.

use std::cell::OnceCell;
use std::sync::Arc;

use nigari_config::{
    Check, Local, Module, ModuleCall, ModuleId, Output, ProviderBlock, Provisioner, ProvisionerWhen,
    Repetition, Resource, Variable,
};
use nigari_graph::IgnoreChanges;
use nigari_lang::{Expr, Traversal};
use nigari_value::addr::{ConfigResource, InstanceKey, ProviderConfigAddr};
use nigari_value::schema::ResourceSchema;
use nigari_value::{Diagnostic, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeId(u32);

impl NodeId {
    pub fn new(index: usize) -> Self {
        Self(index as u32)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// From a [`Kind::Call`] to its [`Kind::Complete`].
    pub fn completion(self) -> Self {
        Self(self.0 + 1)
    }

    /// From a [`Kind::Complete`] to its [`Kind::Call`].
    pub fn expansion(self) -> Self {
        Self(self.0 - 1)
    }
}

pub(crate) struct Node<'a> {
    /// The module that it is written in.
    pub module: ModuleId,
    pub kind: Kind<'a>,
    /// What its own expressions and `depends_on` refer to.
    pub reads: Vec<Read>,
    /// For a variable, what its argument refers to in the calling module.
    pub argument_reads: Vec<Read>,
    /// What a resource's provisioners, connections and postconditions read of its own block.
    pub sibling_reads: Vec<Read>,
    /// Every node that has to be evaluated before it.
    pub waits: Vec<NodeId>,
    /// The resource `a` under `for_each = a`: each instance then follows its namesake alone.
    pub mirrors: Option<NodeId>,
    /// The resource blocks that it waits for, however indirectly, sorted by address.
    pub ancestors: Arc<[NodeId]>,
}

pub(crate) enum Kind<'a> {
    Variable(&'a Variable),
    Local(&'a Local),
    Output(&'a Output),
    Resource(Box<Block<'a>>),
    Check(&'a Check),
    /// Makes a module's instances. Everything in the module waits for it.
    Call(Callee<'a>),
    /// Waits for everything in the module.
    Complete(Callee<'a>),
    Provider(ProviderConfigAddr, Option<&'a ProviderBlock>),
    /// A block that the state has and the configuration no longer does.
    Orphan(ConfigResource),
}

#[derive(Clone, Copy)]
pub(crate) struct Callee<'a> {
    pub call: &'a ModuleCall,
    pub module: ModuleId,
}

/// A resource block, with what all its instances share.
pub(crate) struct Block<'a> {
    pub addr: ConfigResource,
    pub config: &'a Resource,
    pub schema: Arc<ResourceSchema>,
    pub has_sensitive_attributes: bool,
    pub ignore_changes: IgnoreChanges,
    /// As the state records them.
    pub dependencies: Arc<[ConfigResource]>,
    /// The same without the blocks that only the state has.
    pub declared_dependencies: Arc<[ConfigResource]>,
    /// The error for each instance, if its arguments name the block itself.
    pub self_reference: OnceCell<Diagnostic>,
}

/// A reference, resolved.
#[derive(Clone)]
pub(crate) struct Read {
    pub node: NodeId,
    pub key: Key,
    /// As it is written, unless it is implied.
    pub traversal: Option<Traversal>,
}

/// Which instances of a block or a module call a reference waits for.
#[derive(Clone)]
pub(crate) enum Key {
    All,
    /// The one with the reader's own key.
    Own,
    /// The one whose key the reader computes from its own `each` or `count`.
    Computed(Expr),
    /// The one with this key if the apply works on it, and else all.
    Literal(InstanceKey),
}

impl Read {
    pub fn whole(node: NodeId) -> Self {
        Self { node, key: Key::All, traversal: None }
    }
}

impl<'a> Node<'a> {
    pub(super) fn new(module: ModuleId, kind: Kind<'a>) -> Self {
        let (reads, argument_reads, sibling_reads, waits, ancestors) = Default::default();
        Self { module, kind, reads, argument_reads, sibling_reads, waits, mirrors: None, ancestors }
    }

    pub fn block(&self) -> Option<&Block<'a>> {
        match &self.kind {
            Kind::Resource(block) => Some(block),
            _ => None,
        }
    }

    /// The address of a resource block, whether or not it is still written.
    pub fn resource(&self) -> Option<&ConfigResource> {
        match &self.kind {
            Kind::Resource(block) => Some(&block.addr),
            Kind::Orphan(addr) => Some(addr),
            _ => None,
        }
    }

    pub fn callee(&self) -> Option<Callee<'a>> {
        match self.kind {
            Kind::Call(callee) | Kind::Complete(callee) => Some(callee),
            _ => None,
        }
    }

    pub fn repetition(&self) -> &'a Repetition {
        match &self.kind {
            Kind::Resource(block) => &block.config.repetition,
            Kind::Call(callee) | Kind::Complete(callee) => &callee.call.repetition,
            _ => &Repetition::Single,
        }
    }

    /// Whether its instances have keys.
    pub fn is_keyed(&self) -> bool {
        matches!(self.repetition(), Repetition::Count(_) | Repetition::ForEach(_))
    }

    pub fn is_root_output(&self) -> bool {
        matches!(self.kind, Kind::Output(_)) && self.module == ModuleId::ROOT
    }

    /// Whether it is the data source of a `check` block.
    pub fn serves_check(&self) -> bool {
        self.block().is_some_and(|block| block.config.check.is_some())
    }

    pub fn span(&self) -> Option<&'a Span> {
        match &self.kind {
            Kind::Variable(variable) => Some(&variable.span),
            Kind::Local(local) => Some(&local.span),
            Kind::Output(output) => Some(&output.span),
            Kind::Resource(block) => Some(&block.config.span),
            Kind::Check(check) => Some(&check.span),
            Kind::Call(callee) | Kind::Complete(callee) => Some(&callee.call.span),
            Kind::Provider(_, block) => block.map(|block| &block.span),
            Kind::Orphan(_) => None,
        }
    }
}

impl Kind<'_> {
    /// The address within its module.
    pub fn name(&self) -> String {
        match self {
            Self::Variable(variable) => format!("var.{}", variable.name),
            Self::Local(local) => format!("local.{}", local.name),
            Self::Output(output) => format!("output.{}", output.name),
            Self::Resource(block) => block.addr.resource.to_string(),
            Self::Check(check) => format!("check.{}", check.name),
            Self::Call(callee) => format!("module.{}", callee.call.name),
            Self::Complete(callee) => format!("module.{} (as a whole)", callee.call.name),
            Self::Provider(addr, _) => addr.to_string(),
            Self::Orphan(addr) => addr.resource.to_string(),
        }
    }
}

impl<'a> Block<'a> {
    pub(super) fn new(module: &Module, config: &'a Resource, schema: Arc<ResourceSchema>) -> Self {
        let ignore_changes = match &config.lifecycle.ignore_changes {
            nigari_config::IgnoreChanges::All => IgnoreChanges::All,
            nigari_config::IgnoreChanges::Paths(paths) => {
                IgnoreChanges::Paths(paths.iter().map(|(path, _)| path.clone()).collect())
            }
        };
        Self {
            addr: ConfigResource { module: module.path.clone(), resource: config.addr.clone() },
            config,
            has_sensitive_attributes: schema.block.any_attribute(|attribute| attribute.sensitive),
            schema,
            ignore_changes,
            dependencies: Arc::default(),
            declared_dependencies: Arc::default(),
            self_reference: OnceCell::new(),
        }
    }

    pub fn has_conditions(&self) -> bool {
        !(self.config.preconditions.is_empty() && self.config.postconditions.is_empty())
    }

    pub fn provisioners(&self, when: ProvisionerWhen) -> impl Iterator<Item = &'a Provisioner> + use<'a> {
        self.config.provisioners.iter().filter(move |provisioner| provisioner.when == when)
    }

    /// Whether the block itself asks for it. Its dependents can impose it too.
    pub fn creates_before_destroy(&self) -> bool {
        self.config.lifecycle.create_before_destroy == Some(true)
    }
}
