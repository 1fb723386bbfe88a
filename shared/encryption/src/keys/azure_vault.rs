//! Makes a random key, and has Azure Key Vault encrypt it.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use nigari_http::{Client, Method, Request, Url, shown, under};
use nigari_login::azure::{self, Azure};
use nigari_value::{Type, Value};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Call, Key, Kind, parse_metadata, random_bytes, service};
use crate::arguments::{Arguments, schema};
use crate::envelope::Blob;

const API_VERSION: &str = "api-version=7.5";
/// With their defaults. Unlike the backend's, they have no variables.
const LOGINS: [(&str, bool); 4] =
    [("use_cli", true), ("use_oidc", false), ("use_msi", false), ("use_aks_workload_identity", false)];

pub(super) struct AzureVault;

#[derive(Serialize, Deserialize)]
struct Wrapped {
    ciphertext: Blob,
    #[serde(default)]
    iv: Option<Blob>,
    #[serde(default)]
    authentication_tag: Option<Blob>,
    #[serde(default)]
    additional_authenticated_data: Option<Blob>,
    #[serde(default)]
    key_version: String,
    #[serde(default)]
    algo: String,
}

/// Bytes are in the base64 of URLs.
#[derive(Deserialize)]
struct Answer {
    #[serde(default)]
    kid: String,
    value: String,
    iv: Option<String>,
    tag: Option<String>,
    aad: Option<String>,
}

fn decode(text: &str) -> Result<Blob, String> {
    let bytes = URL_SAFE_NO_PAD.decode(text.trim_end_matches('='));
    bytes.map(Blob).map_err(|_| "the vault's answer is not base64".to_owned())
}

fn key_length(arguments: &Arguments) -> Result<u32, String> {
    arguments.count("key_length", None, 1..=1024)
}

fn algorithm(arguments: &Arguments) -> Result<String, String> {
    match (arguments.flag("symmetric"), arguments.get("symmetric_key_size").and_then(Value::as_i64)) {
        (Some(true), Some(bits @ (128 | 192 | 256))) => Ok(format!("A{bits}GCM")),
        (Some(true), _) => {
            Err("with \"symmetric\", \"symmetric_key_size\" must be 128, 192 or 256".to_owned())
        }
        _ => Ok("RSA-OAEP-256".to_owned()),
    }
}

/// An empty version is the current one.
fn operation_url(arguments: &Arguments, version: &str, operation: &str) -> Result<Url, String> {
    let vault = Url::parse(arguments.required("vault_uri")?).ok().filter(|url| url.scheme() == "https");
    let vault = vault.ok_or("\"vault_uri\" must be an https URL")?;
    let name = arguments.required("vault_key_name")?;
    if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        return Err("\"vault_key_name\" can have only letters, digits and hyphens".to_owned());
    }
    let mut url =
        under(&vault, ["keys", name, version, operation].into_iter().filter(|part| !part.is_empty()));
    url.set_query(Some(API_VERSION));
    Ok(url)
}

/// Asks the vault which tokens it takes. It gets only those that are for its own domain.
fn scope(client: &Client, url: &Url) -> Result<String, String> {
    let response =
        client.send(&Request::new(Method::POST, url.clone())).map_err(|error| error.to_string())?;
    let challenge = response.header("www-authenticate").unwrap_or_default();
    let mut parameters = challenge.split([' ', ',']).filter_map(|parameter| parameter.split_once('='));
    let (_, resource) = parameters
        .find(|(name, _)| ["resource", "scope"].contains(name))
        .ok_or_else(|| format!("{} answered {}, and not as a key vault does", shown(url), response.status))?;
    let resource = resource.trim_matches('"').trim_end_matches("/.default").trim_end_matches('/');
    let domain = Url::parse(resource).ok().and_then(|resource| Some(format!(".{}", resource.host_str()?)));
    match domain.zip(url.host_str()) {
        Some((domain, host)) if host.ends_with(&domain) => Ok(format!("{resource}/.default")),
        _ => Err(format!("{} asks for a token for {resource}, which is not its domain", shown(url))),
    }
}

fn ask(Call { arguments, site, .. }: &Call, url: Url, body: &serde_json::Value) -> Result<Answer, String> {
    site.check_portable(arguments, azure::FILE_ARGUMENTS)?;
    let client = site.http_client()?;
    let login = LOGINS.into_iter().fold(arguments.0.clone(), |login, (name, default)| {
        login.with_attr(name, Value::bool(arguments.flag(name).unwrap_or(default)))
    });
    let settings =
        azure::Settings { arguments: login, env: site.passed(azure::FILE_VARIABLES), dir: ".".into() };
    let scope = scope(&client, &url)?;
    let token = Azure::new(settings, client.clone()).token(&scope).map_err(|error| error.to_string())?;
    service::call(&client, &Request::new(Method::POST, url).bearer(&token).json(body))
}

impl Kind for AzureVault {
    fn schema(&self) -> Type {
        schema(&[
            (Type::String, &["vault_uri", "vault_key_name", "environment", "metadata_host", "msi_endpoint"]),
            (Type::String, &["subscription_id", "tenant_id", "client_id", "client_id_file_path"]),
            (Type::String, &["client_secret", "client_secret_file_path"]),
            (Type::String, &["client_certificate", "client_certificate_password", "client_certificate_path"]),
            (Type::String, &["oidc_token", "oidc_token_file_path", "oidc_request_url", "oidc_request_token"]),
            (Type::Bool, &LOGINS.map(|(name, _)| name)),
            (Type::Bool, &["symmetric"]),
            (Type::Number, &["key_length", "symmetric_key_size"]),
        ])
    }

    fn check(&self, arguments: &Arguments, _: bool) -> Result<(), String> {
        operation_url(arguments, "", "").and(key_length(arguments)).and(algorithm(arguments)).map(drop)
    }

    fn generate(&self, call: &Call) -> Result<Key, String> {
        let (key, algo) = (random_bytes(key_length(call.arguments)?)?, algorithm(call.arguments)?);
        let body = json!({ "alg": algo, "value": URL_SAFE_NO_PAD.encode(&key) });
        let answer = ask(call, operation_url(call.arguments, "", "encrypt")?, &body)?;
        let optional = |text: &Option<String>| text.as_deref().map(decode).transpose();
        let version = answer.kid.split_once("/keys/").and_then(|(_, key)| key.split('/').nth(1));
        let wrapped = Wrapped {
            ciphertext: decode(&answer.value)?,
            iv: optional(&answer.iv)?,
            authentication_tag: optional(&answer.tag)?,
            additional_authenticated_data: optional(&answer.aad)?,
            key_version: version.unwrap_or_default().to_owned(),
            algo,
        };
        Key::new(key, &wrapped)
    }

    fn recover(&self, call: &Call, metadata: &[u8]) -> Result<Vec<u8>, String> {
        let wrapped: Wrapped = parse_metadata(metadata)?;
        let algo = if wrapped.algo.is_empty() { algorithm(call.arguments)? } else { wrapped.algo };
        let mut body = json!({ "alg": algo });
        for (name, part) in [
            ("value", Some(wrapped.ciphertext)),
            ("iv", wrapped.iv),
            ("tag", wrapped.authentication_tag),
            ("aad", wrapped.additional_authenticated_data),
        ] {
            if let Some(Blob(bytes)) = part {
                body[name] = URL_SAFE_NO_PAD.encode(bytes).into();
            }
        }
        let url = operation_url(call.arguments, &wrapped.key_version, "decrypt")?;
        Ok(decode(&ask(call, url, &body)?.value)?.0)
    }
}
