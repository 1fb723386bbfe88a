//! Where `login` keeps a host's token: in `credentials.tfrc.json`, or with the credentials helper.

use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::{Map, Value, json};

use crate::error::{AtPath, Error};
use crate::services::{helper_command, run};
use crate::{CliConfig, Host, HostError, cli_config};

pub struct TokenStore<'a> {
    host: &'a Host,
    place: Keeper<'a>,
}

enum Keeper<'a> {
    File { path: PathBuf, others: Others, has_token: bool },
    Helper { name: &'a str, arguments: &'a [String] },
}

/// The file without this host.
struct Others {
    settings: Map<String, Value>,
    credentials: Map<String, Value>,
}

impl<'a> TokenStore<'a> {
    /// Fails if another file of the CLI configuration has the host's token, since that would not be replaced.
    pub fn find(host: &'a Host, config: &'a CliConfig) -> Result<Self, HostError> {
        let folder =
            cli_config::user_folder().ok_or_else(|| HostError::Lasting("there is no home folder".into()))?;
        let path = folder.join("credentials.tfrc.json");
        let mut others = read(&path)?;
        let count = others.credentials.len();
        others.credentials.retain(|name, _| !Host::parse(name).is_ok_and(|other| other.name == host.name));
        let has_token = others.credentials.len() < count;
        let is_in_environment = host.token_variables().iter().any(|name| std::env::var_os(name).is_some());
        if !has_token && !is_in_environment && config.tokens.contains_key(&host.name) {
            return Err(HostError::Lasting(format!(
                "A credentials block of the CLI configuration has a token for {host}. Revoke it, and remove the block."
            )));
        }
        let place = match &config.credentials_helper {
            Some((name, arguments)) if !has_token => Keeper::Helper { name, arguments },
            _ => Keeper::File { path, others, has_token },
        };
        Ok(Self { host, place })
    }

    /// A helper is not asked.
    pub fn is_empty(&self) -> bool {
        matches!(self.place, Keeper::File { has_token: false, .. })
    }

    /// `None` forgets the token.
    pub fn set(self, token: Option<&str>) -> Result<(), HostError> {
        let entry = token.map(|token| json!({"token": token}));
        match self.place {
            Keeper::File { path, others: Others { mut settings, mut credentials }, .. } => {
                credentials.extend(entry.map(|entry| (self.host.name.clone(), entry)));
                settings.insert("credentials".to_owned(), credentials.into());
                write(&path, &settings.into()).at(&path)?;
            }
            Keeper::Helper { name, arguments } => {
                let (mut command, program) = helper_command(name, arguments)?;
                command.args([if token.is_some() { "store" } else { "forget" }, &self.host.name]);
                let input = entry.map(|entry| piped(entry.to_string().as_bytes())).transpose();
                let input = input.map_err(|error| Error::Program {
                    program: program.clone(),
                    output: error.to_string(),
                })?;
                run(command.stdin(input.unwrap_or_else(Stdio::null)), &program)?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for TokenStore<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Keeper::File { path, .. } => write!(f, "the plain text file {}", path.display()),
            Keeper::Helper { name, .. } => write!(f, "the credentials helper {name:?}"),
        }
    }
}

fn read(path: &Path) -> Result<Others, HostError> {
    let name = path.to_string_lossy();
    let text = if path.exists() { nigari_config::read_text(path, &name) } else { Ok(Default::default()) };
    let text = text.map_err(|problem| HostError::Lasting(problem.to_string()))?;
    let invalid = |error: serde_json::Error| HostError::Lasting(format!("{name} cannot be read: {error}"));
    let text = Some(text.trim_start_matches('\u{feff}').trim()).filter(|text| !text.is_empty());
    let mut settings: Map<_, _> = serde_json::from_str(text.unwrap_or("{}")).map_err(invalid)?;
    let credentials =
        settings.remove("credentials").map(serde_json::from_value).transpose().map_err(invalid)?;
    Ok(Others { settings, credentials: credentials.unwrap_or_default() })
}

/// The file can be read by its owner only.
fn write(path: &Path, document: &Value) -> std::io::Result<()> {
    nigari_atomic::write(path, format!("{document:#}\n").as_bytes())
}

/// A standard input that gives `bytes`.
fn piped(bytes: &[u8]) -> std::io::Result<Stdio> {
    let ((reader, mut writer), bytes) = (std::io::pipe()?, bytes.to_vec());
    std::thread::Builder::new().spawn(move || writer.write_all(&bytes))?;
    Ok(reader.into())
}
