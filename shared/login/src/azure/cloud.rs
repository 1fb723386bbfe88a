//! The addresses of the public cloud, the sovereign ones, and those that a metadata host describes.

use nigari_http::{Client, Request, Url};
use serde_json::Value;

use super::{Settings, transport};
use crate::{Error, Result};

pub struct Cloud {
    pub(super) authority: String,
    /// The audience of a token that a CI system issues for an exchange.
    pub(super) exchange_audience: &'static str,
    pub resource_manager: String,
    pub resource_manager_scope: String,
    /// Follows `ACCOUNT.blob.` in a storage account's host name.
    pub storage_suffix: String,
}

const EXCHANGE_AUDIENCE: &str = "api://AzureADTokenExchange";

impl Cloud {
    pub(super) fn find(settings: &Settings, client: &Client) -> Result<Self> {
        let given = |name| settings.arguments.get_attr(name).is_some_and(|value| !value.is_null());
        if given("environment") && given("metadata_host") {
            return Err(Error::Config("\"environment\" and \"metadata_host\" cannot both be set".to_owned()));
        }
        match settings.text("metadata_host") {
            Some(host) => Self::described_by(&host, client),
            None => Self::named(settings.text("environment").as_deref().unwrap_or("public")),
        }
    }

    fn named(name: &str) -> Result<Self> {
        let (login, manager, domain, exchange_audience) = match name {
            "public" | "global" | "canary" => {
                ("microsoftonline.com", "azure.com", "windows.net", EXCHANGE_AUDIENCE)
            }
            "usgovernment" | "usgovernmentl4" | "usgovernmentl5" | "dod" => (
                "microsoftonline.us",
                "usgovcloudapi.net",
                "usgovcloudapi.net",
                "api://AzureADTokenExchangeUSGov",
            ),
            "china" => (
                "chinacloudapi.cn",
                "chinacloudapi.cn",
                "chinacloudapi.cn",
                "api://AzureADTokenExchangeChina",
            ),
            _ => {
                return Err(Error::Config(format!(
                    "{name:?} is no Azure environment: use \"public\", \"usgovernment\" or \"china\""
                )));
            }
        };
        Ok(Self {
            authority: format!("https://login.{login}"),
            exchange_audience,
            resource_manager: format!("https://management.{manager}"),
            resource_manager_scope: format!("https://management.core.{domain}//.default"),
            storage_suffix: format!("core.{domain}"),
        })
    }

    fn described_by(host: &str, client: &Client) -> Result<Self> {
        let url = Url::parse(&format!("https://{host}/metadata/endpoints?api-version=2023-11-01"))
            .map_err(|_| Error::Config(format!("the metadata host {host:?} is not a host name")))?;
        let document: Value = transport::ask(client, &Request::get(url))?;
        let text = |pointer| {
            let found = document.pointer(pointer).and_then(Value::as_str);
            found.ok_or_else(|| {
                Error::Config(format!("the answer of the metadata host {host} lacks {pointer}"))
            })
        };
        Ok(Self {
            authority: text("/authentication/loginEndpoint").unwrap_or_default().to_owned(),
            exchange_audience: EXCHANGE_AUDIENCE,
            resource_manager: text("/resourceManager").unwrap_or_default().to_owned(),
            resource_manager_scope: format!("{}/.default", text("/authentication/audiences/0")?),
            storage_suffix: text("/suffixes/storage")?.to_owned(),
        })
    }
}
