//! A host of registries or workspaces: its name, its token, and the services that it offers.

use std::fmt;

use nigari_http::{Client, Request, is_transient, shown};
use serde_json::Value;
use url::Url;

use crate::CliConfig;

#[derive(Debug, thiserror::Error)]
pub enum HostError {
    /// Trying again may help.
    #[error("{0}")]
    Transient(String),
    #[error("{0}")]
    Lasting(String),
}

impl From<crate::error::Error> for HostError {
    fn from(error: crate::error::Error) -> Self {
        Self::Lasting(error.to_string())
    }
}

/// A host name in lower case and ASCII, with its port unless that is 443.
#[derive(Clone)]
pub struct Host {
    pub(crate) name: String,
    well_known: Url,
}

/// A host's answer to service discovery.
pub struct Offer {
    /// What its relative addresses start from.
    base: Url,
    services: Value,
}

impl Host {
    pub fn parse(text: &str) -> Result<Self, HostError> {
        let url = Url::parse(&format!("https://{text}/.well-known/terraform.json")).ok();
        let well_known = url.filter(|_| !text.is_empty() && !text.contains(['/', '\\', '@', '?', '#']));
        let well_known =
            well_known.ok_or_else(|| HostError::Lasting(format!("{text:?} is not a host name")))?;
        Ok(Self { name: well_known.authority().to_owned(), well_known })
    }

    /// The two spellings of the variable for its token. A shell can set the first.
    pub fn token_variables(&self) -> [String; 2] {
        let name = format!("TF_TOKEN_{}", self.name.replace('.', "_"));
        [name.replace('-', "__"), name]
    }

    /// From a variable, a `credentials` block or the credentials helper.
    pub fn token(&self, config: &CliConfig) -> Result<Option<String>, HostError> {
        Ok(crate::services::token(config, &self.name)?)
    }

    pub fn discover(
        &self,
        config: &CliConfig,
        client: &Client,
        token: Option<&str>,
    ) -> Result<Offer, HostError> {
        if let Some(services) = config.hosts.get(&self.name) {
            return Ok(Offer {
                base: self.well_known.clone(),
                services: services.clone().into_iter().collect(),
            });
        }
        let failure = |is_transient, text| {
            if is_transient { HostError::Transient(text) } else { HostError::Lasting(text) }
        };
        let request = Request::get(self.well_known.clone()).header("accept", "application/json");
        let response = client.send(&token.into_iter().fold(request, Request::bearer));
        let response = response.map_err(|error| failure(error.is_transient(), error.to_string()))?;
        let (url, status) = (shown(&self.well_known), response.status);
        if !status.is_success() {
            return Err(failure(is_transient(status), format!("{url} answered {status}")));
        }
        let services =
            response.json().map_err(|_| failure(false, format!("the answer of {url} is not JSON")))?;
        Ok(Offer { base: response.url, services })
    }
}

impl CliConfig {
    /// Lets `name` stand for `host` in the sources of modules and providers.
    pub fn set_alias(&mut self, name: &str, host: Host) {
        self.alias = Some((name.to_owned(), host.name));
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Offer {
    /// What the host says of a service such as `login.v1`.
    pub fn get(&self, service: &str) -> Option<&Value> {
        self.services.get(service)
    }

    /// The address of a service that is described by that alone.
    pub fn url(&self, service: &str) -> Option<Url> {
        self.resolve(self.get(service)?.as_str()?)
    }

    pub fn resolve(&self, reference: &str) -> Option<Url> {
        self.base.join(reference).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
    }
}
