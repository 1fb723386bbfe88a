//! `resource`, `data` and `ephemeral` blocks.

use arcstr::ArcStr;
use nigari_lang::{Body, Expr};
use nigari_value::addr;
use nigari_value::{Path, Span};

use super::{Condition, ProviderBinding, ProviderRef, Repetition};
use crate::Subject;

#[derive(Clone)]
pub struct Resource {
    pub addr: addr::Resource,
    pub repetition: Repetition,
    pub depends_on: Vec<DependsOn>,
    /// The `provider` argument, or what the type's first word implies.
    pub provider_ref: ProviderRef,
    pub provider: ProviderBinding,
    pub lifecycle: Lifecycle,
    pub preconditions: Vec<Condition>,
    pub postconditions: Vec<Condition>,
    pub connection: Option<Connection>,
    pub provisioners: Vec<Provisioner>,
    /// The check block that a data source is nested in. Only that check may refer to it.
    pub check: Option<ArcStr>,
    /// What is left for the provider's schema.
    pub body: Body,
    pub span: Span,
}

/// One entry of `depends_on`.
#[derive(Clone)]
pub struct DependsOn {
    pub subject: Subject,
    /// The entry as it is written.
    pub expr: Expr,
}

#[derive(Clone, Default)]
pub struct Lifecycle {
    /// `None` when it is not written.
    pub create_before_destroy: Option<bool>,
    pub prevent_destroy: Option<Expr>,
    /// `destroy = false`: its objects are forgotten where they would be deleted.
    pub skip_destroy: bool,
    pub ignore_changes: IgnoreChanges,
    pub replace_triggered_by: Vec<ReplaceTrigger>,
}

#[derive(Clone)]
pub enum IgnoreChanges {
    All,
    /// `a.b` and `a["b"]` stay as they are written; only the schema tells an attribute from a map key.
    Paths(Vec<(Path, Span)>),
}

impl Default for IgnoreChanges {
    fn default() -> Self {
        Self::Paths(Vec::new())
    }
}

/// One entry of `replace_triggered_by`: a managed resource of the same module, or a part of one.
#[derive(Clone)]
pub struct ReplaceTrigger {
    pub resource: addr::Resource,
    /// What follows the resource's name. A leading index picks an instance.
    pub steps: Vec<AddressStep>,
    pub span: Span,
}

/// A step of an address whose keys are expressions.
#[derive(Clone)]
pub enum AddressStep {
    Attr(ArcStr),
    Index(Expr),
}

#[derive(Clone)]
pub struct Connection {
    pub body: Body,
}

#[derive(Clone)]
pub struct Provisioner {
    pub kind: ArcStr,
    pub when: ProvisionerWhen,
    pub on_failure: OnFailure,
    /// Its arguments take the place of those of the resource's connection, one by one.
    pub connection: Option<Connection>,
    pub body: Body,
    pub span: Span,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProvisionerWhen {
    Create,
    Destroy,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnFailure {
    Fail,
    Continue,
}
