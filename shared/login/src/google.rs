//! Logs in to Google Cloud: with a token, a credentials document, or the Application Default Credentials.

use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;

use google_cloud_auth::credentials::service_account::AccessSpecifier;
use google_cloud_auth::credentials::{
    self as vendor, CacheableResource, Credentials, CredentialsProvider, EntityTag,
};
use google_cloud_auth::errors::CredentialsError;
use http::header::AUTHORIZATION;
use http::{Extensions, HeaderMap, HeaderValue};
use nigari_http::{Request, Retries};
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::error::{causes, explain};
use crate::{Error, Result};

pub const CLOUD_PLATFORM: &str = "https://www.googleapis.com/auth/cloud-platform";

/// The vendor's client has no time limit of its own.
const PATIENCE: Duration = Duration::from_secs(60);
const ATTEMPTS: u32 = 3;

/// Runs the vendor's requests, and its tasks that renew tokens.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    // The vendor's crate signs and connects with the process's default. An error means that there is one.
    #[expect(deprecated, reason = "as in nigari-http: ring builds without CMake or OpenSSL")]
    rustls::crypto::ring::default_provider().install_default().ok();
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()
});

/// The first of `access_token` and `credentials` counts; without either, the Application Default Credentials.
#[derive(Clone, Default)]
pub struct Settings {
    pub access_token: Option<String>,
    /// A JSON document, or the path of one.
    pub credentials: Option<String>,
    /// A service account to act as.
    pub impersonate: Option<String>,
    pub delegates: Vec<String>,
    pub universe_domain: Option<String>,
    /// What a relative path starts from.
    pub dir: PathBuf,
}

pub struct Google {
    settings: Settings,
    scope: String,
    credentials: Mutex<Option<Credentials>>,
}

impl Google {
    /// Touches neither disk nor network.
    pub fn new(settings: Settings, scope: &str) -> Self {
        Self { settings, scope: scope.to_owned(), credentials: Mutex::default() }
    }

    /// Adds a current token, and the quota project if the credentials name one.
    pub fn authorize<'a>(&self, request: Request<'a>) -> Result<Request<'a>> {
        if let Settings { access_token: Some(token), impersonate: None, .. } = &self.settings {
            return Ok(request.bearer(token));
        }
        let mut outcome = self.headers();
        for attempt in 1..ATTEMPTS {
            let Err(Error::Failed(_)) = outcome else { break };
            std::thread::sleep(Retries::default().first_pause * attempt);
            outcome = self.headers();
        }
        Ok(outcome?.iter().fold(request, |request, (name, value)| {
            request.header(name.as_str(), String::from_utf8_lossy(value.as_bytes()))
        }))
    }

    fn headers(&self) -> Result<HeaderMap> {
        let advice = match (&self.settings.access_token, &self.settings.credentials) {
            (None, None) => " with the default credentials (see \"gcloud auth application-default login\")",
            _ => "",
        };
        let describe = |cause: &dyn std::fmt::Display| format!("cannot log in to Google{advice}: {cause}");
        let failed = |cause: &dyn std::fmt::Display| Error::Failed(describe(cause));
        let runtime = RUNTIME.as_ref().map_err(|error| failed(error))?;
        let mut slot = self.credentials.lock().unwrap_or_else(PoisonError::into_inner);
        runtime.block_on(async {
            // Credentials remember a failure, so they are kept only after a success.
            let credentials = slot.take().map_or_else(|| self.build(), Ok)?;
            match tokio::time::timeout(PATIENCE, credentials.headers(Extensions::new())).await {
                Ok(Ok(CacheableResource::New { data, .. })) => {
                    *slot = Some(credentials);
                    Ok(data)
                }
                Ok(Err(error)) if error.is_transient() => Err(failed(&gist(&error))),
                Ok(Err(error)) => Err(Error::Denied(describe(&gist(&error)))),
                Ok(Ok(CacheableResource::NotModified)) | Err(_) => Err(failed(&"no token came")),
            }
        })
    }

    fn build(&self) -> Result<Credentials> {
        let Some(account) = &self.settings.impersonate else { return self.source(&self.scope) };
        let delegates =
            self.settings.delegates.iter().map(|name| format!("projects/-/serviceAccounts/{name}"));
        let builder = vendor::impersonated::Builder::from_source_credentials(self.source(CLOUD_PLATFORM)?);
        let builder = self
            .settings
            .universe_domain
            .iter()
            .fold(builder, vendor::impersonated::Builder::with_universe_domain);
        builder
            .with_target_principal(account)
            .with_delegates(delegates)
            .with_scopes([&self.scope])
            .build()
            .map_err(unusable)
    }

    fn source(&self, scope: &str) -> Result<Credentials> {
        let Settings { access_token, credentials, universe_domain, dir, .. } = &self.settings;
        if let Some(token) = access_token {
            return Ok(GivenToken::new(token)?.into());
        }
        let Some(text) = credentials else {
            let builder = vendor::Builder::default().with_scopes([scope]);
            return universe_domain
                .iter()
                .fold(builder, vendor::Builder::with_universe_domain)
                .build()
                .map_err(unusable);
        };
        let mut document = document(text, dir)?;
        if let (Some(domain), Some(members)) = (universe_domain, document.as_object_mut()) {
            members.entry("universe_domain").or_insert(domain.as_str().into());
        }
        let scopes = [scope];
        let built = match document["type"].as_str().unwrap_or_default() {
            "service_account" => vendor::service_account::Builder::new(document)
                .with_access_specifier(AccessSpecifier::from_scopes(scopes))
                .build(),
            // A user's token has the scopes that the user once granted, and a refresh may not name others.
            "authorized_user" => vendor::user_account::Builder::new(document).build(),
            "external_account" => {
                vendor::external_account::Builder::new(document).with_scopes(scopes).build()
            }
            "external_account_authorized_user" => {
                vendor::external_account_authorized_user::Builder::new(document).build()
            }
            "impersonated_service_account" => {
                vendor::impersonated::Builder::new(document).with_scopes(scopes).build()
            }
            other => {
                return Err(Error::Config(format!(
                    "Google credentials of the type {other:?} are not supported"
                )));
            }
        };
        built.map_err(unusable)
    }
}

/// Refuses credentials that would make the machine that uses them read a file, ask a URL or run a program.
pub fn check_portable(credentials: &str) -> Result<()> {
    let document: Value = serde_json::from_str(credentials).unwrap_or_default();
    let source = match document["type"].as_str() {
        Some("impersonated_service_account") => &document["source_credentials"],
        _ => &document,
    };
    match source["type"].as_str() {
        Some("service_account" | "authorized_user" | "external_account_authorized_user") => Ok(()),
        _ => Err(Error::Config(
            "these Google credentials are a path, or name a file, a URL or a program, which a coordinator does not \
             use; pass a key's JSON or GOOGLE_OAUTH_ACCESS_TOKEN with -pass-env"
                .to_owned(),
        )),
    }
}

/// No message quotes `text`, which may be a key.
fn document(text: &str, dir: &Path) -> Result<Value> {
    let invalid = |cause: &dyn std::fmt::Display| {
        Error::Config(format!("the Google credentials are neither JSON nor a file of JSON: {cause}"))
    };
    let content = match text.trim_start().starts_with('{') {
        true => text.to_owned(),
        false => crate::file::read_text(dir, text).map_err(|error| invalid(&error))?,
    };
    serde_json::from_str(&content).map_err(|error| invalid(&error))
}

/// The vendor wraps a failure several times, and says at each level whether it may pass.
fn gist(error: &CredentialsError) -> String {
    let is_wrapper = |cause: &&(dyn std::error::Error + 'static)| cause.is::<CredentialsError>();
    explain(causes(error).filter(is_wrapper).last().unwrap_or(error))
}

fn unusable(error: google_cloud_auth::build_errors::Error) -> Error {
    Error::Config(format!("the Google credentials cannot be used: {}", explain(&error)))
}

/// An access token as the source of an impersonation.
#[derive(Debug)]
struct GivenToken(HeaderValue);

impl GivenToken {
    fn new(token: &str) -> Result<Self> {
        let mut value = HeaderValue::try_from(format!("Bearer {token}"))
            .map_err(|_| Error::Config("the Google access token has a control character".to_owned()))?;
        value.set_sensitive(true);
        Ok(Self(value))
    }
}

impl CredentialsProvider for GivenToken {
    async fn headers(&self, _: Extensions) -> Result<CacheableResource<HeaderMap>, CredentialsError> {
        let data = HeaderMap::from_iter([(AUTHORIZATION, self.0.clone())]);
        Ok(CacheableResource::New { entity_tag: EntityTag::new(), data })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_credentials_that_are_complete_in_themselves_are_portable() {
        let wrapped =
            |source| format!(r#"{{"type":"impersonated_service_account","source_credentials":{source}}}"#);
        let (key, federated) = (r#"{"type":"service_account"}"#, r#"{"type":"external_account"}"#);
        assert!(check_portable(key).is_ok() && check_portable(&wrapped(key)).is_ok());
        for refused in ["key.json", federated, &wrapped(federated)] {
            assert!(check_portable(refused).is_err(), "{refused}");
        }
    }
}
