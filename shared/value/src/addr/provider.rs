//! The addresses of providers, their configurations and the instances of those.

use std::fmt;

use arcstr::{ArcStr, literal};
use serde::{Deserialize, Serialize};

use super::{InstanceKey, ModulePath};

/// `registry.opentofu.org/hashicorp/aws`. Parsing also takes `hashicorp/aws` and `aws`, and folds case.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ProviderSource {
    pub host: ArcStr,
    pub namespace: ArcStr,
    pub name: ArcStr,
}

impl ProviderSource {
    pub const DEFAULT_HOST: ArcStr = literal!("registry.opentofu.org");
    pub const DEFAULT_NAMESPACE: ArcStr = literal!("hashicorp");

    /// The provider of `terraform_data` and `terraform_remote_state`.
    pub fn builtin() -> Self {
        Self { host: literal!("terraform.io"), namespace: literal!("builtin"), name: literal!("terraform") }
    }

    /// The provider that a local name means when no `required_providers` entry says otherwise.
    pub fn implied(local_name: &str) -> Self {
        match local_name {
            "terraform" => Self::builtin(),
            name => Self { host: Self::DEFAULT_HOST, namespace: Self::DEFAULT_NAMESPACE, name: name.into() },
        }
    }

    pub fn is_builtin(&self) -> bool {
        self.host == "terraform.io" && self.namespace == "builtin"
    }

    /// Without the host, if that is the default one.
    pub fn short(&self) -> String {
        if self.host == Self::DEFAULT_HOST {
            format!("{}/{}", self.namespace, self.name)
        } else {
            self.to_string()
        }
    }
}

impl fmt::Display for ProviderSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.host, self.namespace, self.name)
    }
}

/// A provider block, written or implied: `module.a.provider["registry.opentofu.org/hashicorp/aws"].west`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ProviderConfigAddr {
    pub module: ModulePath,
    pub source: ProviderSource,
    pub alias: Option<ArcStr>,
}

impl ProviderConfigAddr {
    /// The root module's configuration without an alias.
    pub fn root_default(source: ProviderSource) -> Self {
        Self { module: ModulePath::root(), source, alias: None }
    }

    pub fn instance(&self, key: InstanceKey) -> ProviderInstanceAddr {
        ProviderInstanceAddr { config: self.clone(), key }
    }
}

impl fmt::Display for ProviderConfigAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.module.write_inside(f, format_args!("provider[\"{}\"]", self.source))?;
        self.alias.iter().try_for_each(|alias| write!(f, ".{alias}"))
    }
}

/// One instance of a provider block; it has a key under `for_each`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ProviderInstanceAddr {
    pub config: ProviderConfigAddr,
    pub key: InstanceKey,
}

impl fmt::Display for ProviderInstanceAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.config, self.key)
    }
}
