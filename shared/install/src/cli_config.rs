//! The CLI configuration: where providers come from, the plugin cache, and credentials for hosts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use nigari_config::{Registry, read_text};
use nigari_value::Diagnostic;
use nigari_value::addr::ProviderSource;
use url::Url;

use crate::loose_hcl::{self, Node};
use crate::oci::{OciCredentials, RepositoryTemplate};

/// It has no `Debug`, since it holds tokens.
#[derive(Default)]
pub struct CliConfig {
    /// `None` without a `provider_installation` block.
    pub(crate) methods: Option<Vec<Method>>,
    dev_overrides: Vec<(String, PathBuf)>,
    pub(crate) plugin_cache: Option<PathBuf>,
    /// Whether a cached package is used even when the lock file has no checksum for it.
    pub(crate) trust_plugin_cache: bool,
    pub(crate) tokens: BTreeMap<String, String>,
    /// A helper's name and arguments.
    pub(crate) credentials_helper: Option<(String, Vec<String>)>,
    /// For each `host` block, the services that stand in for discovery.
    pub(crate) hosts: BTreeMap<String, BTreeMap<String, String>>,
    pub(crate) oci_credentials: OciCredentials,
    /// A name that stands for another host.
    pub(crate) alias: Option<(String, String)>,
    pub(crate) retries: Option<u32>,
    pub(crate) timeout_seconds: Option<u32>,
}

/// One way of installing providers, and the providers that it is for.
#[derive(Clone)]
pub(crate) struct Method {
    pub origin: InstallSource,
    include: Vec<String>,
    exclude: Vec<String>,
}

#[derive(Clone)]
pub(crate) enum InstallSource {
    Direct,
    Folder(PathBuf),
    Network {
        url: Url,
        /// Whether the lock file takes its checksums for all platforms.
        is_trusted: bool,
    },
    Oci(RepositoryTemplate),
}

impl InstallSource {
    pub fn network(url: &str, is_trusted: bool) -> Result<Self, &'static str> {
        let url = Url::parse(url).ok().filter(|url| url.scheme() == "https");
        Ok(Self::Network {
            url: url.ok_or("the url of a network mirror must start with https://")?,
            is_trusted,
        })
    }
}

impl Method {
    pub fn for_all(origin: InstallSource) -> Self {
        Self { origin, include: Vec::new(), exclude: Vec::new() }
    }

    pub fn serves(&self, source: &ProviderSource, registry: Registry) -> bool {
        let matches = |pattern: &String| {
            let mut parts = pattern.rsplit('/').chain([registry.host()]);
            let wanted = [&source.name, &source.namespace, &source.host];
            wanted
                .into_iter()
                .all(|wanted| parts.next().is_some_and(|part| part == "*" || part == wanted.as_str()))
        };
        (self.include.is_empty() || self.include.iter().any(matches)) && !self.exclude.iter().any(matches)
    }
}

/// An environment variable, where empty means unset.
pub(crate) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The user's own folder of CLI settings and plugins.
pub(crate) fn user_folder() -> Option<PathBuf> {
    let usual = env::home_dir()?.join(".terraform.d");
    let xdg = variable("XDG_CONFIG_HOME").filter(|_| !usual.exists());
    Some(xdg.map_or(usual, |xdg| Path::new(&xdg).join("opentofu")))
}

/// The mirrors that are searched when there is no `provider_installation` block.
pub(crate) fn implied_mirrors(start: &Path) -> Vec<PathBuf> {
    let home = env::home_dir().unwrap_or_default();
    let data_home = variable("XDG_DATA_HOME").map(PathBuf::from);
    let shared = variable("XDG_DATA_DIRS").unwrap_or_else(|| "/usr/local/share:/usr/share".to_owned());
    let mut folders = vec![start.join("terraform.d"), home.join(".terraform.d")];
    folders.extend(data_home.iter().map(|data| data.join("opentofu")));
    folders.push(data_home.unwrap_or_else(|| home.join(".local/share")).join("terraform"));
    folders.extend(env::split_paths(&shared).map(|data| data.join("terraform")));
    folders.into_iter().map(|folder| folder.join("plugins")).filter(|folder| folder.is_dir()).collect()
}

fn files() -> Vec<PathBuf> {
    if let Some(chosen) = variable("TF_CLI_CONFIG_FILE").or_else(|| variable("TERRAFORM_CONFIG")) {
        return vec![chosen.into()];
    }
    let in_home =
        env::home_dir().into_iter().flat_map(|home| [home.join(".tofurc"), home.join(".terraformrc")]);
    let in_xdg = variable("XDG_CONFIG_HOME").map(|xdg| Path::new(&xdg).join("opentofu/tofurc"));
    let main = in_home.chain(in_xdg).find(|path| path.exists());
    let entries = user_folder().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
    let mut more: Vec<_> = entries.map(|entry| entry.path()).collect();
    more.retain(|path| path.to_string_lossy().trim_end_matches(".json").ends_with(".tfrc"));
    more.sort();
    main.into_iter().chain(more).collect()
}

impl CliConfig {
    /// Reads the files and the environment variables that OpenTofu reads. Relative paths start at
    /// `start`, the directory in which the command was started.
    pub fn load(start: &Path) -> Result<Self, Diagnostic> {
        let mut config = Self::default();
        for path in files().into_iter().map(|path| start.join(path)).filter(|path| path.exists()) {
            let name = path.to_string_lossy();
            let invalid = |cause| Diagnostic::error("Invalid CLI configuration", format!("{name}: {cause}."));
            let root = loose_hcl::parse(&read_text(&path, &name)?).map_err(invalid)?;
            root.members()
                .into_iter()
                .try_for_each(|(name, node)| config.set(name, node, start, &path))
                .map_err(invalid)?;
        }
        config.add_environment(start);
        Ok(config)
    }

    /// Takes providers from these folders only, as `-plugin-dir` asks.
    pub fn restrict_to(&mut self, folders: impl IntoIterator<Item = PathBuf>) {
        self.methods =
            Some(folders.into_iter().map(|folder| Method::for_all(InstallSource::Folder(folder))).collect());
    }

    /// The providers that run from a developer's folder, whatever is installed or locked.
    pub fn dev_overrides(&self, registry: Registry) -> BTreeMap<ProviderSource, &Path> {
        let overrides = self.dev_overrides.iter();
        overrides
            .filter_map(|(source, folder)| Some((registry.provider(source).ok()?, folder.as_path())))
            .collect()
    }

    fn add_environment(&mut self, start: &Path) {
        self.plugin_cache =
            variable("TF_PLUGIN_CACHE_DIR").map(|dir| start.join(dir)).or(self.plugin_cache.take());
        self.trust_plugin_cache |=
            variable("TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE").is_some_and(|on| on != "0");
        let number = |name| variable(name)?.parse().ok();
        self.retries =
            number("TF_PROVIDER_DOWNLOAD_RETRY").max(number("TF_REGISTRY_DISCOVERY_RETRY")).or(self.retries);
        self.timeout_seconds = number("TF_REGISTRY_CLIENT_TIMEOUT").or(self.timeout_seconds);
        for (name, token) in env::vars_os() {
            if let Some(host) = name.to_str().and_then(|name| name.strip_prefix("TF_TOKEN_")) {
                let host = host.replace("__", "-").replace('_', ".");
                self.tokens.insert(host_key(&host), token.to_string_lossy().into_owned());
            }
        }
    }

    fn set(&mut self, name: &str, node: &Node, start: &Path, file: &Path) -> Result<(), String> {
        match name {
            "plugin_cache_dir" => self.plugin_cache = Some(start.join(expand_variables(text(node, name)?))),
            "plugin_cache_may_break_dependency_lock_file" => {
                self.trust_plugin_cache = text(node, name)? == "true"
            }
            "credentials" => {
                for (host, block) in node.members() {
                    self.tokens.insert(host_key(host), member_text(block, "token")?.to_owned());
                }
            }
            "credentials_helper" => {
                for (helper, block) in node.members() {
                    self.credentials_helper = Some((helper.to_owned(), texts(block, "args")?));
                }
            }
            "host" => {
                for (host, block) in node.members() {
                    let services = block.get("services").map(Node::members).unwrap_or_default().into_iter();
                    let services =
                        services.filter_map(|(id, url)| Some((id.to_owned(), url.text()?.to_owned())));
                    self.hosts.insert(host_key(host), services.collect());
                }
            }
            "registry_protocols" => {
                let number = |name| {
                    let parse = |node| {
                        text(node, name)?.parse().map_err(|_| format!("{name} must be a whole number"))
                    };
                    node.get(name).map(parse).transpose()
                };
                (self.retries, self.timeout_seconds) =
                    (number("retry_count")?, number("request_timeout_seconds")?);
            }
            "oci_credentials" => {
                for (prefix, block) in node.members() {
                    self.oci_credentials.add_block(prefix, block)?;
                }
            }
            "oci_default_credentials" => self.oci_credentials.set_defaults(node, &file.with_file_name(""))?,
            "provider_installation" => self.set_installation(node, start)?,
            // The file is shared with other tools, and the rest has no bearing on what is installed.
            _ => {}
        }
        Ok(())
    }

    fn set_installation(&mut self, block: &Node, start: &Path) -> Result<(), String> {
        if self.methods.is_some() {
            return Err("there may be only one provider_installation block".to_owned());
        }
        let mut methods = Vec::new();
        for (kind, body) in block
            .members()
            .into_iter()
            .flat_map(|(kind, node)| node.each().iter().map(move |body| (kind, body)))
        {
            let origin = match kind {
                "direct" => InstallSource::Direct,
                "filesystem_mirror" => InstallSource::Folder(start.join(member_text(body, "path")?)),
                "network_mirror" => {
                    let is_trusted = body.get("trust_all_hashes").and_then(Node::text) == Some("true");
                    InstallSource::network(member_text(body, "url")?, is_trusted)?
                }
                "oci_mirror" => InstallSource::Oci(RepositoryTemplate::parse(
                    member_text(body, "repository_template")?,
                    &patterns(body, "include")?,
                )?),
                "dev_overrides" => {
                    for (source, folder) in body.members() {
                        source.parse::<ProviderSource>().map_err(|error| error.to_string())?;
                        self.dev_overrides.push((source.to_owned(), start.join(text(folder, source)?)));
                    }
                    continue;
                }
                _ => return Err(format!("{kind} is not a way to install providers")),
            };
            methods.push(Method {
                origin,
                include: patterns(body, "include")?,
                exclude: patterns(body, "exclude")?,
            });
        }
        self.methods = Some(methods);
        Ok(())
    }
}

/// A host's name as provider and module addresses hold it.
fn host_key(host: &str) -> String {
    host.strip_suffix(":443").unwrap_or(host).to_lowercase()
}

pub(crate) fn text<'a>(node: &'a Node, name: &str) -> Result<&'a str, String> {
    node.text().ok_or_else(|| format!("{name} must be a string"))
}

fn member_text<'a>(block: &'a Node, name: &str) -> Result<&'a str, String> {
    text(block.get(name).ok_or_else(|| format!("a block lacks its {name} argument"))?, name)
}

pub(crate) fn texts(block: &Node, name: &str) -> Result<Vec<String>, String> {
    let items = block.get(name).map(Node::each).unwrap_or_default();
    items
        .iter()
        .map(|item| item.text().map(str::to_owned).ok_or(format!("{name} must be a list of strings")))
        .collect()
}

fn patterns(block: &Node, name: &str) -> Result<Vec<String>, String> {
    let check = |pattern: String| match pattern.split('/').count() {
        2 | 3 => Ok(pattern.to_lowercase()),
        _ => Err(format!("the pattern {pattern:?} must have the form [HOST/]NAMESPACE/TYPE")),
    };
    texts(block, name)?.into_iter().map(check).collect()
}

/// Replaces `$NAME` and `${NAME}`.
fn expand_variables(text: &str) -> String {
    let mut pieces = text.split('$');
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let bare =
            piece.split_at(piece.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(piece.len()));
        let (name, rest) = piece.strip_prefix('{').and_then(|braced| braced.split_once('}')).unwrap_or(bare);
        expanded.extend([variable(name).unwrap_or_default().as_str(), rest]);
    }
    expanded
}
