//! A storage account: its address, and the four ways in which a request to it is authorized.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use nigari_http::{Client, Method, Request, Url, under};
use nigari_login::Azure;
use ring::hmac;
use serde_json::Value;

use crate::arguments::Arguments;
use crate::service::{self, Answer, not_logged_in, parse_address, with_query};
use crate::{Error, Result};

const API_VERSION: &str = "2021-12-02";
const STORAGE_SCOPE: &str = "https://storage.azure.com/.default";

/// The headers whose values a signature covers, in its order.
const SIGNED_HEADERS: &str = "content-encoding content-language content-length content-md5 content-type date \
                              if-modified-since if-match if-none-match if-unmodified-since range";

pub(super) struct Account {
    pub name: String,
    login: Azure,
    client: Client,
    access: Access,
}

enum Access {
    Key(hmac::Key),
    /// A shared access signature, which is a query string.
    Signature(String),
    Token,
    /// The key is yet to be fetched, with the login, from this resource group.
    KeyIn(Option<String>),
}

impl Account {
    pub fn new(arguments: &Arguments, login: Azure, client: Client) -> Result<Self> {
        let name = arguments.required("storage_account_name", &[])?;
        if !(3..=24).contains(&name.len())
            || !name.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
        {
            return Err(
                arguments.invalid("\"storage_account_name\" must be 3 to 24 lower-case letters and digits")
            );
        }
        let access = if let Some(key) = arguments.text("access_key", &["ARM_ACCESS_KEY"]) {
            Access::Key(decode_key(&key).ok_or_else(|| arguments.invalid("\"access_key\" is not in Base64"))?)
        } else if let Some(token) = arguments.text("sas_token", &["ARM_SAS_TOKEN"]) {
            Access::Signature(token.trim().trim_start_matches('?').to_owned())
        } else if arguments.flag("use_azuread_auth", &["ARM_USE_AZUREAD"])? {
            Access::Token
        } else {
            Access::KeyIn(arguments.text("resource_group_name", &[]))
        };
        Ok(Self { name, login, client, access })
    }

    /// The address of its blob service.
    pub fn url(&self) -> Result<Url> {
        let cloud = self.login.cloud().map_err(|cause| not_logged_in("find the Azure cloud", cause))?;
        let host = format!("{}.blob.{}", self.name, cloud.storage_suffix);
        parse_address(&host, "https").ok_or_else(|| Error::Config(format!("{host:?} is not a host name")))
    }

    pub fn send(&mut self, action: String, request: Request, wanted: &dyn Fn() -> bool) -> Result<Answer> {
        let date = jiff::Timestamp::now().strftime("%a, %d %b %Y %T GMT").to_string();
        let request =
            self.authorize(&action, request.header("x-ms-version", API_VERSION).header("x-ms-date", date))?;
        service::send_while(&self.client, action, &request, wanted)
    }

    fn authorize<'a>(&mut self, action: &str, mut request: Request<'a>) -> Result<Request<'a>> {
        match &self.access {
            Access::Key(key) => {
                let signature =
                    BASE64_STANDARD.encode(hmac::sign(key, signed_text(&self.name, &request).as_bytes()));
                Ok(request.header("authorization", format!("SharedKey {}:{signature}", self.name)))
            }
            Access::Signature(token) => {
                let query = request.url.query().map_or_else(|| token.clone(), |own| format!("{own}&{token}"));
                request.url.set_query(Some(&query));
                Ok(request)
            }
            Access::Token => Ok(request
                .bearer(&self.login.token(STORAGE_SCOPE).map_err(|cause| not_logged_in(action, cause))?)),
            Access::KeyIn(group) => {
                self.access = Access::Key(self.fetch_key(group.as_deref())?);
                self.authorize(action, request)
            }
        }
    }

    fn fetch_key(&self, group: Option<&str>) -> Result<hmac::Key> {
        let group = group.ok_or_else(|| {
            Error::Config(
                "in the backend \"azurerm\", set \"resource_group_name\" to have the account's key looked up, or \
                 one of \"use_azuread_auth\", \"access_key\" and \"sas_token\""
                    .to_owned(),
            )
        })?;
        let action = format!("fetch the key of the storage account {}", self.name);
        let failed = |cause| not_logged_in(&action, cause);
        let (cloud, subscription) =
            (self.login.cloud().map_err(failed)?, self.login.subscription().map_err(failed)?);
        let token = self.login.token(&cloud.resource_manager_scope).map_err(failed)?;
        let manager = parse_address(&cloud.resource_manager, "https")
            .ok_or_else(|| Error::rejected(&action, "the cloud has no resource manager"))?;
        let url = under(&manager, ["subscriptions", &subscription, "resourceGroups", group, "providers"]);
        let url = under(&url, ["Microsoft.Storage", "storageAccounts", &self.name, "listKeys"]);
        let request =
            Request::new(Method::POST, with_query(url, [("api-version", "2024-01-01")])).bearer(&token);
        let keys: Value = service::send(&self.client, action.clone(), &request)?.json()?;
        let key = keys["keys"][0]["value"].as_str().and_then(decode_key);
        key.ok_or_else(|| Error::rejected(action, "the answer has no key"))
    }
}

fn decode_key(text: &str) -> Option<hmac::Key> {
    Some(hmac::Key::new(hmac::HMAC_SHA256, &BASE64_STANDARD.decode(text.trim()).ok()?))
}

/// What Shared Key signs. The names of all our headers and parameters are in lower case.
fn signed_text(account: &str, request: &Request) -> String {
    let length = Some(request.body.len().to_string()).filter(|_| !request.body.is_empty());
    let mut headers: BTreeMap<_, _> =
        request.headers.iter().map(|(name, value)| (name.as_str(), value)).collect();
    headers.extend(length.iter().map(|length| ("content-length", length)));
    let query: BTreeMap<_, _> = request.url.query_pairs().collect();

    let mut lines = vec![request.method.to_string()];
    let value_of = |name| headers.get(name).map(ToString::to_string).unwrap_or_default();
    lines.extend(SIGNED_HEADERS.split_whitespace().map(value_of));
    let own = headers.iter().filter(|(name, _)| name.starts_with("x-ms-"));
    lines.extend(own.map(|(name, value)| format!("{name}:{value}")));
    lines.push(format!("/{account}{}", request.url.path()));
    lines.extend(query.iter().map(|(name, value)| format!("{name}:{value}")));
    lines.join("\n")
}
