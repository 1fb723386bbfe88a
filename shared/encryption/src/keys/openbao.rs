//! Takes data keys from a transit engine of OpenBao or Vault.

use nigari_http::{Client, Method, Request, Tls, Url, Verify, under};
use nigari_value::Type;
use serde::Deserialize;
use serde_json::json;

use super::service::{self, Wrapped};
use super::{Call, Key, Kind, parse_metadata};
use crate::arguments::{Arguments, schema};
use crate::envelope::Blob;
use crate::site::Site;

const DEFAULT_ADDRESS: &str = "https://127.0.0.1:8200";

pub(super) struct OpenBao;

#[derive(Deserialize)]
struct Answer {
    data: DataKey,
}

#[derive(Deserialize)]
struct DataKey {
    plaintext: Blob,
    #[serde(default)]
    ciphertext: String,
}

fn key_bits(arguments: &Arguments) -> Result<u32, String> {
    match arguments.count("key_length", Some(32), 16..=64) {
        Ok(length @ (16 | 32 | 64)) => Ok(length * 8),
        _ => Err("\"key_length\" must be 16, 32 or 64".to_owned()),
    }
}

/// On a coordinator only a client's variables count, or its own token would go to an address that a client chose.
fn variable(site: &Site, name: &str) -> Option<String> {
    site.variable(&[&format!("BAO_{name}"), &format!("VAULT_{name}")])
}

fn tls(site: &Site) -> Result<Tls, String> {
    let path = |name| variable(site, name).filter(|_| !site.is_coordinator());
    let read = |path: &std::path::Path| {
        std::fs::read_to_string(path).map_err(|cause| format!("{} cannot be read: {cause}", path.display()))
    };
    let file = |name| path(name).map(|path| read(path.as_ref())).transpose();
    let roots = match (file("CACERT")?.or_else(|| variable(site, "CACERT_BYTES")), path("CAPATH")) {
        (None, Some(folder)) => {
            let entries =
                std::fs::read_dir(&folder).map_err(|cause| format!("{folder} cannot be read: {cause}"))?;
            let files = entries.flatten().map(|entry| entry.path()).filter(|path| path.is_file());
            Some(files.map(|path| read(&path)).collect::<Result<Vec<_>, _>>()?.join("\n"))
        }
        (roots, _) => roots,
    };
    let skip =
        variable(site, "SKIP_VERIFY").is_some_and(|text| ["1", "t", "true"].contains(&&*text.to_lowercase()));
    Ok(Tls {
        verify: if skip { Verify::Nothing } else { Verify::Full },
        roots,
        client: file("CLIENT_CERT")?.zip(file("CLIENT_KEY")?),
        server_name: variable(site, "TLS_SERVER_NAME"),
    })
}

fn ask(
    Call { arguments, site, .. }: &Call,
    operation: &str,
    body: &serde_json::Value,
) -> Result<DataKey, String> {
    let given = |name| arguments.text(name).map(str::to_owned);
    let address =
        variable(site, "AGENT_ADDR").or_else(|| given("address")).or_else(|| variable(site, "ADDR"));
    let base = Url::parse(address.as_deref().unwrap_or(DEFAULT_ADDRESS))
        .map_err(|cause| format!("its address is no URL: {cause}"))?;
    let folders = ["v1", arguments.text("transit_engine_path").unwrap_or("transit"), operation];
    let folders = folders.into_iter().flat_map(|path| path.split('/')).filter(|name| !name.is_empty());
    let url = under(&base, folders.chain([arguments.required("key_name")?]));
    let mut request = Request::new(Method::PUT, url).header("X-Vault-Request", "true").json(body);
    let token = given("token").or_else(|| variable(site, "TOKEN"));
    for (name, value) in [("X-Vault-Token", token), ("X-Vault-Namespace", variable(site, "NAMESPACE"))] {
        if let Some(value) = value {
            request = request.header(name, value);
        }
    }
    let mut settings = site.http_settings();
    settings.tls = tls(site)?;
    if let Some(count) = variable(site, "MAX_RETRIES") {
        settings.retries.count = count.parse().map_err(|_| "BAO_MAX_RETRIES must be a whole number")?;
    }
    if let Some(proxy) = variable(site, "PROXY_ADDR").or_else(|| variable(site, "HTTP_PROXY")) {
        (settings.proxies.http, settings.proxies.https) = (Some(proxy.clone()), Some(proxy));
    }
    let client = Client::new(settings).map_err(|error| error.to_string())?;
    service::call(&client, &request).map(|answer: Answer| answer.data)
}

impl Kind for OpenBao {
    fn schema(&self) -> Type {
        schema(&[
            (Type::String, &["address", "token", "key_name", "transit_engine_path"]),
            (Type::Number, &["key_length"]),
        ])
    }

    fn check(&self, arguments: &Arguments, _: bool) -> Result<(), String> {
        arguments.required("key_name").and(key_bits(arguments)).map(drop)
    }

    fn generate(&self, call: &Call) -> Result<Key, String> {
        let key = ask(call, "datakey/plaintext", &json!({ "bits": key_bits(call.arguments)? }))?;
        if key.ciphertext.is_empty() {
            return Err("the server gave a key without its ciphertext".to_owned());
        }
        Key::new(key.plaintext.0, &Wrapped { ciphertext: Blob(key.ciphertext.into_bytes()) })
    }

    fn recover(&self, call: &Call, metadata: &[u8]) -> Result<Vec<u8>, String> {
        let Wrapped { ciphertext } = parse_metadata(metadata)?;
        Ok(ask(call, "decrypt", &json!({ "ciphertext": String::from_utf8_lossy(&ciphertext.0) }))?
            .plaintext
            .0)
    }
}
