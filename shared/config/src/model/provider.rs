//! Provider requirements and configurations, and which configuration serves a block.

use std::fmt;

use arcstr::ArcStr;
use nigari_lang::{Body, Expr};
use nigari_value::addr::{ProviderConfigAddr, ProviderSource};
use nigari_value::{Span, Value};

use super::ModuleId;
use crate::Constraints;

/// A provider configuration as one module names it: `aws` or `aws.west`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LocalProvider {
    pub name: ArcStr,
    pub alias: Option<ArcStr>,
}

impl fmt::Display for LocalProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.alias {
            Some(alias) => write!(f, "{}.{alias}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// `aws`, `aws.west` or `aws.by_region[each.key]`.
#[derive(Clone)]
pub struct ProviderRef {
    pub local: LocalProvider,
    pub key: Option<Expr>,
    pub span: Span,
}

/// The provider configuration that serves a block, after inheritance and `providers` arguments.
#[derive(Clone)]
pub struct ProviderBinding {
    /// [`crate::Config::provider_block`] finds its block. Without one it is an implied, empty
    /// configuration of the root module.
    pub config: ProviderConfigAddr,
    /// Present when the configuration has `for_each`.
    pub key: Option<ProviderKey>,
}

/// The expression that picks one instance of a provider configuration.
#[derive(Clone)]
pub struct ProviderKey {
    pub expr: Expr,
    pub site: KeySite,
}

/// Where a [`ProviderKey`] is written, and so what `each` and `count` mean in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeySite {
    /// On the block itself.
    Block,
    /// On the call of this module: it is evaluated in the module's parent, for each instance of the call.
    CallOf(ModuleId),
}

#[derive(Clone)]
pub struct ProviderBlock {
    pub local: LocalProvider,
    pub addr: ProviderConfigAddr,
    pub for_each: Option<ProviderForEach>,
    /// The deprecated `version` argument.
    pub version: Option<Constraints>,
    /// What is left for the provider's schema.
    pub body: Body,
    pub span: Span,
}

#[derive(Clone)]
pub struct ProviderForEach {
    pub expr: Expr,
    /// `each.key` and `each.value`, evaluated while loading. `None` if that needs a variable that has
    /// no value, which only `validate` and `init` allow.
    pub instances: Option<Vec<(ArcStr, Value)>>,
}

/// One entry of `required_providers`.
#[derive(Clone)]
pub struct RequiredProvider {
    pub source: ProviderSource,
    pub version: Option<Constraints>,
    /// `configuration_aliases`.
    pub aliases: Vec<ArcStr>,
}

#[derive(Clone)]
pub struct ProviderMeta {
    pub source: ProviderSource,
    pub body: Body,
    pub span: Span,
}
