//! `moved`, `import` and `removed` blocks. Their addresses are relative to the module that holds them.

use arcstr::ArcStr;
use nigari_lang::Expr;
use nigari_value::Span;
use nigari_value::addr::{self, InstanceKey};

use super::{LocalProvider, Provisioner};

/// A module call or resource, or an instance of one, as a `moved` or `removed` block writes it.
#[derive(Debug, Clone)]
pub struct Endpoint {
    /// Call names with their keys; a key that is not written is [`InstanceKey::None`].
    pub module: Vec<(ArcStr, InstanceKey)>,
    /// `None` when the endpoint is the last call in `module`.
    pub resource: Option<(addr::Resource, InstanceKey)>,
    pub span: Span,
}

/// Both endpoints are modules, or both are resources.
#[derive(Debug, Clone)]
pub struct Moved {
    pub from: Endpoint,
    pub to: Endpoint,
    pub span: Span,
}

#[derive(Clone)]
pub struct Removed {
    /// It has no instance keys.
    pub from: Endpoint,
    /// `lifecycle { destroy = true }`; otherwise the objects are only forgotten.
    pub destroy: bool,
    /// All run at destroy time.
    pub provisioners: Vec<Provisioner>,
    pub span: Span,
}

/// Only the root module may have these. An import uses the provider of its target's block.
#[derive(Clone)]
pub struct Import {
    pub to: ImportTarget,
    /// The argument that `by` names.
    pub id: Expr,
    pub by: ImportBy,
    /// As written, for a block that is generated.
    pub provider: Option<LocalProvider>,
    pub for_each: Option<Expr>,
    pub span: Span,
}

/// How an import names its object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ImportBy {
    Id,
    /// An object that follows the resource type's identity schema.
    Identity,
}

/// A resource instance whose keys are expressions.
#[derive(Clone)]
pub struct ImportTarget {
    pub module: Vec<(ArcStr, Option<Expr>)>,
    pub resource: addr::Resource,
    pub key: Option<Expr>,
    pub span: Span,
}
