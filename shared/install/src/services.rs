//! Service discovery and credentials: where a host's registries are, and the token to show them.

use std::collections::HashMap;
use std::fs;
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError};

use serde::Deserialize;
use url::Url;

use crate::error::{Error, Result};
use crate::http::{Document, Http, under};
use crate::{CliConfig, Progress, SharedPackages, cli_config};

/// What the installers share: settings, connections and the display.
pub struct Services<'a> {
    pub(crate) config: &'a CliConfig,
    pub(crate) http: Http,
    pub(crate) progress: &'a dyn Progress,
    pub(crate) packages: Arc<SharedPackages>,
    discovered: Mutex<HashMap<(String, &'static str), Endpoint>>,
}

/// A registry or a mirror.
#[derive(Clone)]
pub(crate) struct Endpoint {
    pub base: Url,
    pub token: Option<String>,
}

impl<'a> Services<'a> {
    pub fn new(config: &'a CliConfig, progress: &'a dyn Progress) -> Self {
        Self {
            config,
            http: Http::new(config),
            progress,
            packages: Arc::default(),
            discovered: Mutex::default(),
        }
    }

    #[must_use]
    pub fn sharing(self, packages: Arc<SharedPackages>) -> Self {
        Self { packages, ..self }
    }

    /// The document at a path below an endpoint, if there is one.
    pub(crate) fn find(&self, endpoint: &Endpoint, path: &[&str]) -> Result<Option<Document>> {
        self.http.find(&under(&endpoint.base, path.iter().copied()), endpoint.token.as_deref())
    }

    /// Where a host offers a service such as `providers.v1`.
    pub(crate) fn discover(&self, host: &str, service: &'static str) -> Result<Endpoint> {
        let host = self.config.alias.as_ref().filter(|(name, _)| name == host).map_or(host, |(_, real)| real);
        // The lock is held over the request, so that parallel installs ask a host once.
        let mut discovered = self.discovered.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (host.to_owned(), service);
        if let Some(endpoint) = discovered.get(&key) {
            return Ok(endpoint.clone());
        }
        let absent = || Error::Unavailable(format!("{host} does not offer the registry protocol {service}"));
        let well_known =
            Url::parse(&format!("https://{host}/.well-known/terraform.json")).map_err(|_| absent())?;
        let token = self.token(host)?;
        let base = match self.config.hosts.get(host) {
            Some(services) => {
                services.get(service).and_then(|url| well_known.join(url).ok()).ok_or_else(absent)?
            }
            None => {
                let document = self.http.find(&well_known, token.as_deref())?.ok_or_else(absent)?;
                let services: serde_json::Value = document.json()?;
                document.link(services.get(service).and_then(|url| url.as_str()).ok_or_else(absent)?)?
            }
        };
        Ok(discovered.entry(key).or_insert(Endpoint { base, token }).clone())
    }

    pub(crate) fn token(&self, host: &str) -> Result<Option<String>> {
        token(self.config, host)
    }
}

pub(crate) fn token(config: &CliConfig, host: &str) -> Result<Option<String>> {
    match (config.tokens.get(host), &config.credentials_helper) {
        (None, Some((helper, arguments))) => ask_helper(helper, arguments, host),
        (token, _) => Ok(token.cloned()),
    }
}

fn ask_helper(helper: &str, arguments: &[String], host: &str) -> Result<Option<String>> {
    #[derive(Deserialize)]
    struct Answer {
        token: Option<String>,
    }
    let (mut command, name) = helper_command(helper, arguments)?;
    let output = run(command.args(["get", host]), &name)?;
    let answer: Answer = serde_json::from_slice(&output)
        .map_err(|_| Error::Program { program: name, output: "its answer is not a JSON object".into() })?;
    Ok(answer.token)
}

/// A credentials helper's program with its first arguments, and its name.
pub(crate) fn helper_command(helper: &str, arguments: &[String]) -> Result<(Command, String)> {
    let name = format!("terraform-credentials-{helper}");
    let failed = |output: String| Error::Program { program: name.clone(), output };
    let plugins = cli_config::user_folder().unwrap_or_default().join("plugins");
    let entries =
        [plugins.join(crate::workdir::platform_name()), plugins].into_iter().flat_map(fs::read_dir).flatten();
    let is_helper =
        |entry: &fs::DirEntry| entry.file_name().to_string_lossy().split("_v").next() == Some(&name);
    let program =
        entries.flatten().find(is_helper).ok_or_else(|| failed("it is not in the plugins folder".into()))?;
    let mut command = Command::new(program.path());
    command.args(arguments);
    Ok((command, name))
}

/// Runs a program to its end, and gives its standard output.
pub(crate) fn run(command: &mut Command, name: &str) -> Result<Vec<u8>> {
    let failed = |output: String| Error::Program { program: name.to_owned(), output };
    let output = command.output().map_err(|error| failed(error.to_string()))?;
    if !output.status.success() {
        return Err(failed(String::from_utf8_lossy(&output.stderr).trim().to_owned()));
    }
    Ok(output.stdout)
}
