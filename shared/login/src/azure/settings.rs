//! The arguments of an Azure login, with their fallbacks in the environment.

use std::collections::BTreeMap;
use std::path::PathBuf;

use nigari_value::Value;

use crate::{Error, Result, file};

/// The arguments that name a file whose content is sent somewhere.
pub const FILE_ARGUMENTS: &[&str] =
    &["client_id_file_path", "client_secret_file_path", "client_certificate_path", "oidc_token_file_path"];

/// The variables that do.
pub const FILE_VARIABLES: &[&str] = &[
    "ARM_CLIENT_ID_FILE_PATH",
    "ARM_CLIENT_SECRET_FILE_PATH",
    "ARM_CLIENT_CERTIFICATE_PATH",
    "ARM_OIDC_TOKEN_FILE_PATH",
    "AZURE_FEDERATED_TOKEN_FILE",
];

/// It has no `Debug`, since it holds secrets.
#[derive(Clone)]
pub struct Settings {
    /// An object with the `azurerm` backend's names. Those that are absent, null or empty count as not given.
    pub arguments: Value,
    /// Variables that take precedence over the process's environment.
    pub env: BTreeMap<String, String>,
    /// What relative paths start from.
    pub dir: PathBuf,
}

/// The variables that stand in for an argument, after `ARM_` and its name in capitals.
fn further_variables(name: &str) -> &'static [&'static str] {
    match name {
        "oidc_token_file_path" => &["AZURE_FEDERATED_TOKEN_FILE"],
        "oidc_request_url" => &["ACTIONS_ID_TOKEN_REQUEST_URL", "SYSTEM_OIDCREQUESTURI"],
        "oidc_request_token" => &["ACTIONS_ID_TOKEN_REQUEST_TOKEN", "SYSTEM_ACCESSTOKEN"],
        "ado_service_connection_id" => &[
            "ARM_ADO_PIPELINE_SERVICE_CONNECTION_ID",
            "ARM_OIDC_AZURE_SERVICE_CONNECTION_ID",
            "AZURESUBSCRIPTION_SERVICE_CONNECTION_ID",
        ],
        _ => &[],
    }
}

impl Settings {
    pub(super) fn variable(&self, name: &str) -> Option<String> {
        self.env.get(name).cloned().or_else(|| std::env::var(name).ok()).filter(|text| !text.is_empty())
    }

    pub(super) fn text(&self, name: &str) -> Option<String> {
        let given = self.arguments.get_attr(name).and_then(Value::as_str).filter(|text| !text.is_empty());
        given
            .map(str::to_owned)
            .or_else(|| self.variable(&format!("ARM_{}", name.to_uppercase())))
            .or_else(|| further_variables(name).iter().find_map(|variable| self.variable(variable)))
    }

    pub(super) fn required(&self, name: &str) -> Result<String> {
        self.text(name).ok_or_else(|| Error::Config(format!("{name:?} is not set")))
    }

    pub(super) fn flag(&self, name: &str) -> Result<Option<bool>> {
        if let Some(given) = self.arguments.get_attr(name).and_then(Value::as_bool) {
            return Ok(Some(given));
        }
        match self.text(name).map(|text| text.to_lowercase()).as_deref() {
            None => Ok(None),
            Some("0" | "f" | "false") => Ok(Some(false)),
            Some("1" | "t" | "true") => Ok(Some(true)),
            Some(_) => Err(Error::Config(format!("ARM_{} must be true or false", name.to_uppercase()))),
        }
    }

    /// The argument `name`, or the text of the file that `NAME_file_path` names.
    pub(super) fn text_or_file(&self, name: &str) -> Result<Option<String>> {
        let path_name = format!("{name}_file_path");
        let read =
            |path: String| file::read_text(&self.dir, &path).map_err(|error| unreadable(&path, &error));
        let in_file = self.text(&path_name).map(read).transpose()?.filter(|text| !text.is_empty());
        either((name, self.text(name)), (&path_name, in_file))
    }

    pub(super) fn client_id(&self) -> Result<String> {
        self.text_or_file("client_id")?.ok_or_else(|| Error::Config("\"client_id\" is not set".to_owned()))
    }
}

pub(super) fn unreadable(path: &str, error: &std::io::Error) -> Error {
    Error::Config(format!("{path} cannot be read: {error}"))
}

/// The value that two arguments can give, which must not contradict each other.
pub(super) fn either<T: PartialEq>(one: (&str, Option<T>), other: (&str, Option<T>)) -> Result<Option<T>> {
    match (one.1, other.1) {
        (Some(first), Some(second)) if first != second => {
            Err(Error::Config(format!("{:?} and {:?} give different values", one.0, other.0)))
        }
        (first, second) => Ok(first.or(second)),
    }
}
