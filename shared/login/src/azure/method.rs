//! Chooses among the ways to log in, in OpenTofu's order.

use std::sync::Arc;

use azure_core::credentials::TokenCredential;
use azure_core::http::ClientOptions;
use azure_identity as vendor;
use nigari_http::{Client, Request, Url};
use serde::Deserialize;

use super::assertion::Assertion;
use super::transport::{self, recover};
use super::{Cloud, Settings, Token, cli};
use crate::{Error, Result};

pub(super) enum Method {
    Vendor(Arc<dyn TokenCredential>),
    /// The managed identity behind `MSI_ENDPOINT`, which the vendor's crate lacks.
    CloudShell(Url),
    Cli,
}

struct Chooser<'a> {
    settings: &'a Settings,
    cloud: &'a Cloud,
    client: &'a Client,
}

/// `None` if the settings do not ask for this method.
type Choice = Result<Option<Method>>;

impl Method {
    /// The first method whose settings are complete.
    pub fn choose(settings: &Settings, cloud: &Cloud, client: &Client) -> Result<Self> {
        let chooser = Chooser { settings, cloud, client };
        let methods: [(&str, &dyn Fn() -> Choice); 6] = [
            ("a client certificate", &|| chooser.certificate()),
            ("a client secret", &|| chooser.secret()),
            ("OIDC", &|| chooser.oidc()),
            ("a managed identity", &|| chooser.managed_identity()),
            ("a workload identity", &|| chooser.workload_identity()),
            ("the Azure CLI", &|| chooser.cli()),
        ];
        let mut problems = String::new();
        for (name, choose) in methods {
            match choose() {
                Ok(Some(method)) => return Ok(method),
                Ok(None) => {}
                Err(error) => problems.push_str(&format!("\n  with {name}: {error}")),
            }
        }
        Err(Error::Denied(format!(
            "there is no Azure login. Run \"az login\", or set client_secret, client_certificate, use_oidc, use_msi \
             or use_aks_workload_identity.{problems}"
        )))
    }

    pub fn token(&self, scope: &str, settings: &Settings, client: &Client) -> Result<Token> {
        #[derive(Deserialize)]
        struct Answer {
            access_token: String,
        }
        let resource = scope.trim_end_matches("/.default");
        match self {
            Self::Vendor(credential) => {
                let given =
                    futures::executor::block_on(credential.get_token(&[scope], None)).map_err(recover)?;
                Ok(Token {
                    secret: given.token.secret().to_owned(),
                    expires: given.expires_on.unix_timestamp(),
                })
            }
            Self::CloudShell(url) => {
                let request = Request::new(nigari_http::Method::POST, url.clone()).header("metadata", "true");
                let Answer { access_token } =
                    transport::ask(client, &request.form([("resource", resource)]))?;
                // The endpoint is on this machine, and keeps tokens itself.
                Ok(Token { secret: access_token, expires: 0 })
            }
            Self::Cli => cli::token(resource, settings),
        }
    }
}

impl Chooser<'_> {
    fn options(&self) -> ClientOptions {
        transport::options(self.cloud, self.client)
    }

    fn assertion_options(&self) -> vendor::ClientAssertionCredentialOptions {
        vendor::ClientAssertionCredentialOptions { client_options: self.options() }
    }

    fn asks_for(&self, flag: &str) -> Result<bool> {
        Ok(self.settings.flag(flag)?.unwrap_or(false))
    }

    fn asserting(&self, assertion: Assertion) -> Choice {
        let (tenant, client) = (self.settings.required("tenant_id")?, self.settings.client_id()?);
        chosen(vendor::ClientAssertionCredential::new(
            tenant,
            client,
            assertion,
            Some(self.assertion_options()),
        ))
    }

    fn certificate(&self) -> Choice {
        Assertion::signed(self.settings, self.cloud)?.map_or(Ok(None), |signed| self.asserting(signed))
    }

    fn secret(&self) -> Choice {
        let Some(secret) = self.settings.text_or_file("client_secret")? else { return Ok(None) };
        let (tenant, client) = (self.settings.required("tenant_id")?, self.settings.client_id()?);
        let options = vendor::ClientSecretCredentialOptions { client_options: self.options() };
        chosen(vendor::ClientSecretCredential::new(&tenant, client, secret.into(), Some(options)))
    }

    fn oidc(&self) -> Choice {
        if !self.asks_for("use_oidc")? {
            return Ok(None);
        }
        let settings = self.settings;
        let (Some(connection), Some(token), Some(_)) = (
            settings.text("ado_service_connection_id"),
            settings.text("oidc_request_token"),
            std::env::var_os("SYSTEM_OIDCREQUESTURI"),
        ) else {
            return self.asserting(Assertion::federated(settings, self.cloud, self.client)?);
        };
        let (tenant, client) = (settings.required("tenant_id")?, settings.client_id()?);
        let options =
            vendor::AzurePipelinesCredentialOptions { credential_options: self.assertion_options() };
        chosen(vendor::AzurePipelinesCredential::new(tenant, client, &connection, token, Some(options)))
    }

    fn managed_identity(&self) -> Choice {
        if !self.asks_for("use_msi")? {
            return Ok(None);
        }
        let endpoint = self.settings.variable("MSI_ENDPOINT").or_else(|| self.settings.text("msi_endpoint"));
        let is_elsewhere =
            ["IDENTITY_ENDPOINT", "MSI_SECRET"].iter().any(|name| std::env::var_os(name).is_some());
        if let Some(url) = endpoint.filter(|_| !is_elsewhere) {
            let url = Url::parse(&url).map_err(|_| Error::Config("its endpoint is not a URL".to_owned()))?;
            return Ok(Some(Method::CloudShell(url)));
        }
        chosen(vendor::ManagedIdentityCredential::new(Some(vendor::ManagedIdentityCredentialOptions {
            user_assigned_id: self.settings.text("client_id").map(vendor::UserAssignedId::ClientId),
            client_options: self.options(),
        })))
    }

    fn workload_identity(&self) -> Choice {
        if !self.asks_for("use_aks_workload_identity")? {
            return Ok(None);
        }
        chosen(vendor::WorkloadIdentityCredential::new(Some(vendor::WorkloadIdentityCredentialOptions {
            credential_options: self.assertion_options(),
            client_id: self.settings.variable("AZURE_CLIENT_ID"),
            tenant_id: self.settings.variable("AZURE_TENANT_ID"),
            token_file_path: self.settings.variable("AZURE_FEDERATED_TOKEN_FILE").map(Into::into),
        })))
    }

    fn cli(&self) -> Choice {
        match self.settings.flag("use_cli")? {
            Some(false) => Ok(None),
            _ if cli::is_installed() => Ok(Some(Method::Cli)),
            _ => Err(Error::Config("the program az is not on the PATH".to_owned())),
        }
    }
}

fn chosen(credential: azure_core::Result<Arc<impl TokenCredential + 'static>>) -> Choice {
    Ok(Some(Method::Vendor(credential.map_err(recover)?)))
}
