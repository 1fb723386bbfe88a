//! Logs in to Azure, with the settings that the `azurerm` backend and the `azure_vault` key provider share.

mod assertion;
mod cli;
mod cloud;
mod method;
mod settings;
mod transport;

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock, PoisonError};

use jiff::{SignedDuration, Timestamp};
use nigari_http::Client;

pub use self::cloud::Cloud;
use self::method::Method;
pub use self::settings::{FILE_ARGUMENTS, FILE_VARIABLES, Settings};
use crate::{Error, Result};

/// A token with less time left is replaced.
const MARGIN: SignedDuration = SignedDuration::from_mins(4);

pub struct Azure {
    settings: Settings,
    client: Client,
    cloud: OnceLock<Cloud>,
    method: OnceLock<Method>,
    /// By scope.
    tokens: Mutex<HashMap<String, Token>>,
}

struct Token {
    secret: String,
    /// In seconds since 1970.
    expires: i64,
}

impl Azure {
    /// Touches neither disk nor network.
    pub fn new(settings: Settings, client: Client) -> Self {
        Self { settings, client, cloud: OnceLock::new(), method: OnceLock::new(), tokens: Mutex::default() }
    }

    /// The addresses of the cloud that `environment` or `metadata_host` names. This needs no login.
    pub fn cloud(&self) -> Result<&Cloud> {
        once(&self.cloud, || Cloud::find(&self.settings, &self.client))
    }

    /// A current token for a scope such as `https://storage.azure.com/.default`.
    pub fn token(&self, scope: &str) -> Result<String> {
        let mut tokens = self.tokens.lock().unwrap_or_else(PoisonError::into_inner);
        let needed_until = Timestamp::now().as_second() + MARGIN.as_secs();
        if let Some(token) = tokens.get(scope).filter(|token| token.expires > needed_until) {
            return Ok(token.secret.clone());
        }
        let token = self.method()?.token(scope, &self.settings, &self.client)?;
        Ok(tokens.entry(scope.to_owned()).insert_entry(token).get().secret.clone())
    }

    /// The subscription that the settings name, or else the one that the `az` program has selected.
    pub fn subscription(&self) -> Result<String> {
        match (self.settings.text("subscription_id"), self.method()?) {
            (Some(id), _) => Ok(id),
            (None, Method::Cli) => cli::subscription(),
            (None, _) => {
                Err(Error::Config("\"subscription_id\" (or ARM_SUBSCRIPTION_ID) is required".to_owned()))
            }
        }
    }

    fn method(&self) -> Result<&Method> {
        once(&self.method, || Method::choose(&self.settings, self.cloud()?, &self.client))
    }
}

fn once<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(made) => Ok(made),
        None => make().map(|made| cell.get_or_init(|| made)),
    }
}
