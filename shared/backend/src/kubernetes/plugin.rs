//! Runs a credential plugin, such as `aws eks get-token`, `gke-gcloud-auth-plugin` or `kubelogin`.

use std::io::IsTerminal;
use std::process::{Command, Stdio};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::arguments::Arguments;
use crate::{Error, Result};

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Plugin {
    api_version: String,
    command: String,
    args: Vec<String>,
    env: Vec<Variable>,
    provide_cluster_info: bool,
    interactive_mode: String,
    install_hint: String,
}

#[derive(Deserialize)]
struct Variable {
    name: String,
    #[serde(default)]
    value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Credential {
    pub token: Option<String>,
    /// This and the key are in PEM.
    pub client_certificate_data: Option<String>,
    pub client_key_data: Option<String>,
    pub expiration_timestamp: Option<Timestamp>,
}

impl Plugin {
    /// The one that the backend's `exec` block describes.
    pub fn of_block(arguments: &Arguments) -> Result<Option<Self>> {
        let block = match arguments.get("exec").and_then(nigari_value::Value::as_items).unwrap_or_default() {
            [] => return Ok(None),
            [block] => block,
            _ => return Err(arguments.invalid("there may be only one \"exec\" block")),
        };
        let text = |value: &nigari_value::Value| value.as_str().unwrap_or_default().to_owned();
        let required = |name| {
            let given = block.get_attr(name).map(text).filter(|text| !text.is_empty());
            given.ok_or_else(|| arguments.invalid(format!("the \"exec\" block needs {name:?}")))
        };
        let env = block.get_attr("env").and_then(nigari_value::Value::as_entries).unwrap_or_default();
        Ok(Some(Self {
            api_version: required("api_version")?,
            command: required("command")?,
            args: block
                .get_attr("args")
                .into_iter()
                .flat_map(nigari_value::Value::values)
                .map(text)
                .collect(),
            env: env
                .iter()
                .map(|(name, value)| Variable { name: name.to_string(), value: text(value) })
                .collect(),
            ..Self::default()
        }))
    }

    /// `cluster` is told to a plugin that asks for it.
    pub fn run(&self, cluster: Value) -> Result<Credential> {
        #[derive(Deserialize)]
        struct Answer {
            status: Credential,
        }
        let interactive = self.interactive_mode != "Never" && std::io::stdin().is_terminal();
        let mut spec = json!({"interactive": interactive});
        if self.provide_cluster_info {
            spec["cluster"] = cluster;
        }
        let request = json!({"apiVersion": self.api_version, "kind": "ExecCredential", "spec": spec});
        let failed = |cause: String| Error::denied(format!("log in with {}", self.command), cause.trim());
        let output = Command::new(&self.command)
            .args(&self.args)
            .envs(self.env.iter().map(|Variable { name, value }| (name, value)))
            .env("KUBERNETES_EXEC_INFO", request.to_string())
            .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
            // It may show an address at which to log in, and wait.
            .stderr(Stdio::inherit())
            .output()
            .map_err(|error| failed(format!("{error}\n\n{}", self.install_hint)))?;
        if !output.status.success() {
            return Err(failed(format!("it ended with {}", output.status)));
        }
        let answer = serde_json::from_slice(&output.stdout).ok().map(|Answer { status }| status);
        let usable = answer.filter(|given| given.token.is_some() || given.client_certificate_data.is_some());
        usable.ok_or_else(|| {
            failed("its answer is not an ExecCredential with a token or a certificate".to_owned())
        })
    }
}
