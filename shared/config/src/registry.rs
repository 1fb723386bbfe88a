//! The registry that an address without a host name belongs to.

use nigari_value::addr::{AddrError, ProviderSource};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Registry {
    #[default]
    OpenTofu,
    /// For a directory or state that Terraform made, so that Terraform can still read it.
    Terraform,
}

impl Registry {
    pub fn host(self) -> &'static str {
        match self {
            Self::OpenTofu => "registry.opentofu.org",
            Self::Terraform => "registry.terraform.io",
        }
    }

    /// The registry that these providers show, if they use exactly one of the two.
    pub fn of<'a>(providers: impl IntoIterator<Item = &'a ProviderSource>) -> Option<Self> {
        let mut used = providers.into_iter().filter_map(|provider| {
            [Self::OpenTofu, Self::Terraform].into_iter().find(|registry| registry.host() == provider.host)
        });
        let first = used.next()?;
        used.all(|registry| registry == first).then_some(first)
    }

    /// Reads `[[HOST/]NAMESPACE/]TYPE`.
    pub fn provider(self, text: &str) -> Result<ProviderSource, AddrError> {
        let source: ProviderSource = text.parse()?;
        let has_host = text.matches('/').count() == 2;
        Ok(if has_host { source } else { ProviderSource { host: self.host().into(), ..source } })
    }

    /// The provider behind a local name that `required_providers` gives no source.
    pub(crate) fn implied_provider(self, name: &str) -> ProviderSource {
        let implied = ProviderSource::implied(name);
        if implied.is_builtin() { implied } else { ProviderSource { host: self.host().into(), ..implied } }
    }
}
