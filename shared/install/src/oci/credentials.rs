//! Finds the login for a repository: in the CLI configuration, in Docker's and Podman's files, or from a helper.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;

use super::Address;
use crate::cli_config::{text, texts, variable};
use crate::error::{AtPath, Error, Result};
use crate::loose_hcl::Node;

/// The `oci_credentials` and `oci_default_credentials` blocks.
#[derive(Default)]
pub(crate) struct OciCredentials {
    offers: Vec<Offer>,
    /// `None` for the usual places.
    files: Option<Vec<PathBuf>>,
}

/// A source of logins, for the repositories below an address or for all.
#[derive(Clone)]
struct Offer(Option<Address>, Source);

#[derive(Clone)]
enum Source {
    Given(Login),
    Helper(String),
}

#[derive(Clone)]
pub(super) enum Login {
    Password { user: String, password: String },
    Tokens { access: Option<String>, refresh: String },
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DockerConfig {
    auths: BTreeMap<String, Option<DockerLogin>>,
    cred_helpers: BTreeMap<String, String>,
    creds_store: String,
}

#[derive(Deserialize)]
struct DockerLogin {
    auth: Option<String>,
}

impl OciCredentials {
    pub fn add_block(&mut self, prefix: &str, block: &Node) -> Result<(), String> {
        let address = Address::parse(prefix)?;
        let member = |name| block.get(name).map(|node| text(node, name).map(str::to_owned)).transpose();
        let password = (member("username")?, member("password")?);
        let tokens = (member("access_token")?, member("refresh_token")?);
        let source = match (password, tokens, helper(block)?) {
            ((Some(user), Some(password)), (None, None), None) => {
                Source::Given(Login::Password { user, password })
            }
            ((None, None), (access @ Some(_), Some(refresh)), None) => {
                Source::Given(Login::Tokens { access, refresh })
            }
            ((None, None), (None, None), Some(helper)) if address.name.is_empty() => helper,
            _ => {
                return Err(format!(
                    "oci_credentials {prefix:?} needs one of: username and password; access_token and \
                     refresh_token; or, for a whole host, docker_credentials_helper"
                ));
            }
        };
        self.offers.push(Offer(Some(address), source));
        Ok(())
    }

    /// Relative paths start from `folder`.
    pub fn set_defaults(&mut self, block: &Node, folder: &Path) -> Result<(), String> {
        const FILES: &str = "docker_style_config_files";
        self.offers.extend(helper(block)?.map(|helper| Offer(None, helper)));
        let discovers = block.get("discover_ambient_credentials").and_then(Node::text) != Some("false");
        self.files = match (discovers, block.get(FILES)) {
            (true, None) => None,
            (true, Some(_)) => Some(texts(block, FILES)?.iter().map(|file| folder.join(file)).collect()),
            (false, None) => Some(Vec::new()),
            (false, Some(_)) => return Err(format!("{FILES} needs discover_ambient_credentials")),
        };
        Ok(())
    }

    /// From the offer that matches most of the address, and among equals the first.
    pub(super) fn find(&self, address: &Address) -> Result<Option<Login>> {
        let mut offers = self.offers.clone();
        match &self.files {
            Some(files) => files.iter().try_for_each(|file| read(file).map(|found| offers.extend(found)))?,
            // These belong to other programs, so a fault in one is not ours to report.
            None => offers.extend(usual_files().iter().flat_map(|file| read(file).unwrap_or_default())),
        }
        let matching = offers
            .into_iter()
            .filter_map(|Offer(prefix, source)| Some((closeness(prefix, address)?, source)));
        match matching.rev().max_by_key(|(closeness, _)| *closeness) {
            Some((_, Source::Given(login))) => Ok(Some(login)),
            Some((_, Source::Helper(name))) => ask_helper(&name, &address.host),
            None => Ok(None),
        }
    }
}

fn closeness(prefix: Option<Address>, address: &Address) -> Option<usize> {
    let Some(prefix) = prefix else { return Some(0) };
    let name = Path::new(&prefix.name);
    (prefix.host == address.host && Path::new(&address.name).starts_with(name))
        .then(|| 1 + name.iter().count())
}

fn helper(block: &Node) -> Result<Option<Source>, String> {
    const NAME: &str = "docker_credentials_helper";
    match block.get(NAME).map(|node| text(node, NAME)).transpose()? {
        Some(name) if name.is_empty() || name.contains('/') => {
            Err(format!("{NAME} must be a name, not a path"))
        }
        name => Ok(name.map(|name| Source::Helper(name.to_owned()))),
    }
}

fn usual_files() -> Vec<PathBuf> {
    let home = env::home_dir().unwrap_or_default();
    let runtime = variable("XDG_RUNTIME_DIR").map(PathBuf::from);
    let first = if cfg!(target_os = "macos") { Some(home.join(".config")) } else { runtime };
    let config = variable("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), PathBuf::from);
    let podman = first.into_iter().chain([config]).map(|folder| folder.join("containers/auth.json"));
    podman.chain([home.join(".docker/config.json"), home.join(".dockercfg")]).collect()
}

fn read(file: &Path) -> Result<Vec<Offer>> {
    let content = fs::read_to_string(file).at(file)?;
    // The parser's own message could quote a password.
    let config: DockerConfig =
        serde_json::from_str(content.trim_start_matches('\u{feff}')).map_err(|error| {
            Error::Unavailable(format!("{}:{} is not as Docker writes it", file.display(), error.line()))
        })?;
    let logins = config.auths.into_iter().filter_map(|(prefix, login)| {
        let pair = String::from_utf8(STANDARD.decode(login?.auth?).ok()?).ok()?;
        let (user, password) = pair.split_once(':')?;
        Some((
            prefix,
            Source::Given(Login::Password { user: user.to_owned(), password: password.to_owned() }),
        ))
    });
    let helpers = config.cred_helpers.into_iter().filter(|(_, name)| !name.is_empty());
    let named = logins.chain(helpers.map(|(host, name)| (host, Source::Helper(name))));
    let named = named.filter_map(|(prefix, source)| Some(Offer(Some(Address::parse(&prefix).ok()?), source)));
    let store = Some(config.creds_store).filter(|name| !name.is_empty());
    Ok(named.chain(store.map(|name| Offer(None, Source::Helper(name)))).collect())
}

fn ask_helper(name: &str, host: &str) -> Result<Option<Login>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Answer {
        username: String,
        secret: String,
    }
    let program = format!("docker-credential-{name}");
    let failed = |output: String| Error::Program { program: program.clone(), output };
    let child = Command::new(&program).arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let output = child.and_then(|mut child| {
        // A helper need not read its input.
        child.stdin.take().map(|mut stdin| write!(stdin, "https://{host}"));
        child.wait_with_output()
    });
    let output = output.map_err(|error| failed(error.to_string()))?;
    let said = String::from_utf8_lossy(&output.stdout);
    match (output.status.success(), serde_json::from_str(&said)) {
        (true, Ok(Answer { username, secret })) if username == "<token>" => {
            Ok(Some(Login::Tokens { access: None, refresh: secret }))
        }
        (true, Ok(Answer { username, secret })) => {
            Ok(Some(Login::Password { user: username, password: secret }))
        }
        (true, Err(_)) => Err(failed("its answer has no Username and Secret".to_owned())),
        (false, _) if said.contains("credentials not found") => Ok(None),
        (false, _) => Err(failed(format!("{} ({})", said.trim(), output.status))),
    }
}
