//! The connection to a host's API: found by service discovery, and entered with the host's token.

use std::path::PathBuf;

use nigari_http::{Client, Method, Request, Retries, Tls, Url, under};
use nigari_install::{CliConfig, Host, HostError};
use serde_json::{Value, json};

use crate::arguments::Arguments;
use crate::service::{self, Answer};
use crate::{Error, Result};

const SERVICES: [&str; 3] = ["tfe.v2", "tfe.v2.1", "state.v2"];
const MEDIA_TYPE: &str = "application/vnd.api+json";

pub(super) struct Api {
    pub host: Host,
    client: Client,
    /// From the block, or passed to a coordinator. Otherwise the CLI configuration has it.
    token: Option<String>,
    dir: PathBuf,
    /// The API's address, and the token.
    found: Option<(Url, String)>,
}

impl Api {
    pub fn new(arguments: &Arguments, host: &str) -> Result<Self> {
        let host = Host::parse(host).map_err(|problem| arguments.invalid(problem))?;
        let passed = || host.token_variables().iter().find_map(|name| arguments.passed_env(name));
        Ok(Self {
            client: arguments.http_client(Tls::default(), Retries { count: 6, ..Retries::default() })?,
            token: arguments.text("token", &[]).or_else(passed),
            dir: arguments.path(""),
            found: None,
            host,
        })
    }

    /// A request for a path below the API.
    pub fn request(&mut self, method: Method, path: &[&str]) -> Result<Request<'static>> {
        let (base, token) = self.connect()?;
        Ok(Request::new(method, under(base, path.iter().copied())).bearer(token).header("accept", MEDIA_TYPE))
    }

    pub fn get(&mut self, action: String, path: &[&str]) -> Result<Answer> {
        let request = self.request(Method::GET, path)?;
        self.send(action, &request, &|| true)
    }

    pub fn change(&mut self, action: String, method: Method, path: &[&str], body: &Value) -> Result<Answer> {
        let request = with_document(self.request(method, path)?, body);
        self.send(action, &request, &|| true)
    }

    /// A request for an address that the API has named. The token goes only to the API's own host.
    pub fn follow<'a>(&mut self, method: Method, link: &str) -> Result<Request<'a>> {
        let (base, token) = self.connect()?;
        let url = base.join(link).map_err(|error| Error::rejected("follow a link of the server's", error))?;
        let is_own = url.origin() == base.origin();
        Ok(if is_own { Request::new(method, url).bearer(token) } else { Request::new(method, url) })
    }

    pub fn send(&self, action: String, request: &Request, wanted: &dyn Fn() -> bool) -> Result<Answer> {
        service::send_while(&self.client, action, request, wanted)
    }

    fn connect(&mut self) -> Result<&(Url, String)> {
        let found = self.found.take().map_or_else(|| self.discover(), Ok)?;
        Ok(self.found.insert(found))
    }

    fn discover(&self) -> Result<(Url, String)> {
        let (host, action) = (&self.host, format!("use the host {}", self.host));
        let failed = |cause| match cause {
            HostError::Transient(text) => Error::failed(&action, text),
            HostError::Lasting(text) => Error::rejected(&action, text),
        };
        let config = CliConfig::load(&self.dir).map_err(|problem| Error::Config(problem.to_string()))?;
        let token = self
            .token
            .clone()
            .map_or_else(|| host.token(&config), |given| Ok(Some(given)))
            .map_err(failed)?;
        let token = token.filter(|token| !token.is_empty()).ok_or_else(|| {
            let [variable, _] = host.token_variables();
            Error::denied(
                &action,
                format!("there is no token for it; run \"nigari login {host}\", or set {variable}"),
            )
        })?;
        let offer = host.discover(&config, &self.client, Some(&token)).map_err(failed)?;
        let base = SERVICES.iter().find_map(|service| offer.url(service));
        Ok((base.ok_or_else(|| Error::rejected(&action, "it does not offer the service tfe.v2"))?, token))
    }
}

pub(super) fn with_document<'a>(request: Request<'a>, body: &Value) -> Request<'a> {
    let bytes = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
    request.header("content-type", MEDIA_TYPE).body(bytes)
}

/// The document that creates or changes a resource.
pub(super) fn resource(kind: &str, attributes: Value) -> Value {
    json!({"data": {"type": kind, "attributes": attributes}})
}
