//! Reads kubeconfig files, and picks a cluster and a user from them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use nigari_value::json;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::plugin::Plugin;
use crate::Result;
use crate::arguments::Arguments;

/// Paths are absolute, and each `_data` is in Base64.
#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
pub(super) struct Cluster {
    pub server: Option<String>,
    pub certificate_authority: Option<String>,
    pub certificate_authority_data: Option<String>,
    pub insecure_skip_tls_verify: bool,
    pub tls_server_name: Option<String>,
    pub proxy_url: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
pub(super) struct User {
    pub token: Option<String>,
    #[serde(rename = "tokenFile")]
    pub token_file: Option<String>,
    pub username: Option<String>,
    pub password: Option<String>,
    pub client_certificate: Option<String>,
    pub client_certificate_data: Option<String>,
    pub client_key: Option<String>,
    pub client_key_data: Option<String>,
    pub exec: Option<Plugin>,
    pub auth_provider: Option<Value>,
    pub r#as: Option<String>,
    pub as_uid: Option<String>,
    pub as_groups: Vec<String>,
    pub as_user_extra: BTreeMap<String, Vec<String>>,
}

#[derive(Default, Deserialize)]
struct Context {
    cluster: Option<String>,
    user: Option<String>,
}

const PATH_MEMBERS: [&str; 4] = ["certificate-authority", "client-certificate", "client-key", "tokenFile"];

/// The files, of which the first that has a name defines it.
struct Files<'a> {
    arguments: &'a Arguments<'a>,
    documents: Vec<(PathBuf, Value)>,
}

/// The cluster and the user that the arguments select; empty ones if they name no file that exists.
pub(super) fn select(arguments: &Arguments) -> Result<(Cluster, User)> {
    let paths = paths(arguments).into_iter().map(|path| arguments.path(&path)).filter(|path| path.exists());
    let documents = paths.map(|path| read(arguments, &path).map(|document| (path, document)));
    let files = Files { arguments, documents: documents.collect::<Result<_>>()? };
    if files.documents.is_empty() {
        return Ok(Default::default());
    }
    let current = files.documents.iter().find_map(|(_, document)| document["current-context"].as_str());
    let name = arguments.text("config_context", &["KUBE_CTX"]).or(current.map(str::to_owned));
    let Context { cluster, user } = files.entry("context", name)?;
    Ok((
        files
            .entry("cluster", arguments.text("config_context_cluster", &["KUBE_CTX_CLUSTER"]).or(cluster))?,
        files.entry("user", arguments.text("config_context_auth_info", &["KUBE_CTX_AUTH_INFO"]).or(user))?,
    ))
}

pub(super) fn paths(arguments: &Arguments) -> Vec<String> {
    let listed = arguments.texts("config_paths");
    match arguments.text("config_path", &["KUBE_CONFIG_PATH"]) {
        Some(path) => vec![path],
        None if listed.is_empty() => arguments.env(&["KUBE_CONFIG_PATHS"]).map(split).unwrap_or_default(),
        None => listed,
    }
}

fn split(paths: String) -> Vec<String> {
    paths.split(':').filter(|path| !path.is_empty()).map(str::to_owned).collect()
}

/// A kubeconfig can run a program, so a coordinator reads only those that are meant for it.
/// See [`crate::BackendConfig::confine`].
pub(crate) fn confine(arguments: &Arguments) -> Result<()> {
    if arguments.get("exec").is_some_and(|blocks| !blocks.is_empty()) {
        return Err(arguments.invalid(
            "\"exec\" names a program, which a coordinator does not run; pass KUBE_TOKEN with -pass-env",
        ));
    }
    let variables = ["KUBE_CONFIG_PATH", "KUBE_CONFIG_PATHS", "KUBECONFIG"].map(std::env::var);
    let own: Vec<_> =
        variables.into_iter().flatten().flat_map(split).chain(["~/.kube/config".to_owned()]).collect();
    let is_own = |path: &String| own.iter().any(|own| arguments.path(own) == arguments.path(path));
    match paths(arguments).into_iter().find(|path| !is_own(path)) {
        None => Ok(()),
        Some(path) => Err(arguments.invalid(format!(
            "a coordinator does not read the kubeconfig {path}, only its own: ~/.kube/config, or one that its \
             KUBE_CONFIG_PATH names. Or pass KUBE_HOST and KUBE_TOKEN with -pass-env"
        ))),
    }
}

fn read(arguments: &Arguments, path: &Path) -> Result<Value> {
    let invalid =
        |cause: String| arguments.invalid(format!("{} is not a kubeconfig: {cause}", path.display()));
    let text = arguments.read_file(&path.to_string_lossy())?;
    if text.trim().is_empty() {
        return Ok(Value::Null);
    }
    let document = nigari_functions::read_yaml(&text).map_err(invalid)?;
    let text = json::encode_plain(&document).map_err(|error| invalid(error.to_string()))?;
    serde_json::from_str(&text).map(without_blanks).map_err(|error| invalid(error.to_string()))
}

/// `kubectl` writes null or an empty string for what is not set.
fn without_blanks(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(without_blanks).collect(),
        Value::Object(members) => {
            let set = members.into_iter().filter(|(_, value)| !value.is_null() && value != "");
            set.map(|(name, value)| (name, without_blanks(value))).collect()
        }
        other => other,
    }
}

impl Files<'_> {
    /// `kind` is `context`, `cluster` or `user`.
    fn entry<T: Default + DeserializeOwned>(&self, kind: &str, name: Option<String>) -> Result<T> {
        let Some(name) = name else { return Ok(T::default()) };
        let found = self.documents.iter().find_map(|(path, document)| {
            let entry =
                document[format!("{kind}s")].as_array()?.iter().find(|entry| entry["name"] == name)?;
            Some((path, entry[kind].clone()))
        });
        let (path, mut body) =
            found.ok_or_else(|| self.arguments.invalid(format!("the kubeconfig has no {kind} {name:?}")))?;
        if body.is_null() {
            return Ok(T::default());
        }
        let anchor = |member: &mut Value| {
            if let Some(relative) = member.as_str() {
                *member = path.parent().unwrap_or(path).join(relative).to_string_lossy().into();
            }
        };
        for member in PATH_MEMBERS {
            body.get_mut(member).map(anchor);
        }
        // A bare name is looked up on the PATH.
        body.pointer_mut("/exec/command").filter(|command| command.to_string().contains('/')).map(anchor);
        serde_json::from_value(body).map_err(|error| {
            self.arguments.invalid(format!("the {kind} {name:?} in {} is invalid: {error}", path.display()))
        })
    }
}
