//! The `azurerm` backend: a blob for each workspace, locked by a lease on it.

mod account;
mod container;
mod store;

use std::time::Duration;

use nigari_http::{Client, Settings};
use nigari_login::{Azure, azure};
use nigari_value::Type;

use self::account::Account;
use self::container::Container;
use crate::arguments::{Arguments, object_type};
use crate::bytes::{Backend, ByteStore};
use crate::{BackendConfig, DEFAULT_WORKSPACE, Result, versioned};

const DEFAULT_TIMEOUT_SECONDS: u32 = 300;

/// Those that OpenTofu 1.12 adds.
pub(crate) const LATER_ARGUMENTS: &[&str] =
    &["ado_service_connection_id", "customer_provided_key", "encryption_scope"];

pub(crate) const PLACE_VARIABLES: &[(&str, &str)] = &[("encryption_scope", "ARM_ENCRYPTION_SCOPE")];

pub(crate) fn schema() -> Type {
    object_type(&[
        (
            Type::String,
            "storage_account_name container_name key metadata_host environment endpoint access_key sas_token
             resource_group_name subscription_id tenant_id client_id client_id_file_path client_secret
             client_secret_file_path client_certificate client_certificate_password client_certificate_path
             msi_endpoint oidc_token oidc_token_file_path oidc_request_url oidc_request_token",
        ),
        (Type::String, &LATER_ARGUMENTS.join(" ")),
        (Type::Bool, "snapshot use_msi use_oidc use_aks_workload_identity use_azuread_auth use_cli"),
        (Type::Number, "timeout_seconds"),
    ])
}

pub(crate) struct AzureRm {
    container: Container,
    key: String,
    snapshot: bool,
}

impl AzureRm {
    pub fn new(config: &BackendConfig, arguments: &Arguments) -> Result<Self> {
        let seconds =
            arguments.count("timeout_seconds", &["ARM_TIMEOUT_SECONDS"])?.filter(|count| *count > 0);
        let silence = Duration::from_secs(seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS).into());
        let client = Client::new(Settings { silence, proxies: arguments.proxies(), ..Settings::default() })
            .map_err(|problem| arguments.invalid(problem))?;
        let (env, dir) = (config.env.clone(), config.dir.clone());
        let login =
            Azure::new(azure::Settings { arguments: config.arguments.clone(), env, dir }, client.clone());
        Ok(Self {
            container: Container::new(arguments, Account::new(arguments, login, client)?)?,
            key: arguments.required("key", &[])?,
            snapshot: arguments.flag("snapshot", &["ARM_SNAPSHOT"])?,
        })
    }

    fn workspace_prefix(&self) -> String {
        format!("{}env:", self.key)
    }

    fn blob(&self, workspace: &str) -> String {
        if workspace == DEFAULT_WORKSPACE { self.key.clone() } else { self.workspace_prefix() + workspace }
    }
}

impl Backend for AzureRm {
    fn workspaces(mut self: Box<Self>) -> Result<Vec<String>> {
        let prefix = self.workspace_prefix();
        let blobs = self.container.list(&prefix)?;
        let names = blobs.iter().filter_map(|name| name.strip_prefix(&prefix));
        Ok(names.filter(|name| !name.contains('/')).map(str::to_owned).collect())
    }

    fn key(&self, workspace: &str) -> String {
        self.container.place(&self.blob(workspace))
    }

    fn open(self: Box<Self>, workspace: &str) -> Result<Box<dyn ByteStore>> {
        let blob = self.blob(workspace);
        Ok(versioned::store(store::Store {
            container: self.container,
            blob,
            snapshot: self.snapshot,
            lease: None,
        }))
    }
}
