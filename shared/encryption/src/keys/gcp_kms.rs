//! Makes a random key, and has Google Cloud KMS encrypt it.

use nigari_http::{Method, Request, Url, under};
use nigari_login::google::{self, Google};
use nigari_value::Type;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::service::{self, Wrapped};
use super::{Call, Key, Kind, parse_metadata, random_bytes};
use crate::arguments::{Arguments, schema};
use crate::envelope::Blob;

const SCOPE: &str = "https://www.googleapis.com/auth/cloudkms";

pub(super) struct GcpKms;

#[derive(Deserialize)]
struct Unwrapped {
    plaintext: Blob,
}

fn key_length(arguments: &Arguments) -> Result<u32, String> {
    arguments.count("key_length", None, 1..=1024)
}

fn ask<T: DeserializeOwned>(call: &Call, operation: &str, body: &serde_json::Value) -> Result<T, String> {
    let Call { arguments, site, .. } = call;
    let setting =
        |name, variables| arguments.text(name).map(str::to_owned).or_else(|| site.variable(variables));
    let settings = google::Settings {
        access_token: setting("access_token", &["GOOGLE_OAUTH_ACCESS_TOKEN"]),
        credentials: setting("credentials", &["GOOGLE_CREDENTIALS"]),
        impersonate: setting(
            "impersonate_service_account",
            &["GOOGLE_BACKEND_IMPERSONATE_SERVICE_ACCOUNT", "GOOGLE_IMPERSONATE_SERVICE_ACCOUNT"],
        ),
        delegates: arguments.texts("impersonate_service_account_delegates"),
        // Never a client's, or it could have a coordinator's token sent anywhere.
        universe_domain: std::env::var("GOOGLE_CLOUD_UNIVERSE_DOMAIN")
            .ok()
            .filter(|domain| !domain.is_empty()),
        ..google::Settings::default()
    };
    if let Some(credentials) = settings.credentials.as_deref().filter(|_| site.is_coordinator()) {
        google::check_portable(credentials).map_err(|error| error.to_string())?;
    }
    let domain = settings.universe_domain.as_deref().unwrap_or("googleapis.com");
    let base =
        Url::parse(&format!("https://cloudkms.{domain}/v1")).map_err(|cause| format!("{domain}: {cause}"))?;
    let path = format!("{}:{operation}", arguments.required("kms_encryption_key")?);
    let request = Request::new(Method::POST, under(&base, path.split('/'))).json(body);
    let request = Google::new(settings, SCOPE).authorize(request).map_err(|error| error.to_string())?;
    service::call(&site.http_client()?, &request)
}

impl Kind for GcpKms {
    fn schema(&self) -> Type {
        schema(&[
            (
                Type::String,
                &["kms_encryption_key", "credentials", "access_token", "impersonate_service_account"],
            ),
            (Type::list(Type::String), &["impersonate_service_account_delegates"]),
            (Type::Number, &["key_length"]),
        ])
    }

    fn check(&self, arguments: &Arguments, _: bool) -> Result<(), String> {
        arguments.required("kms_encryption_key").and(key_length(arguments)).map(drop)
    }

    fn generate(&self, call: &Call) -> Result<Key, String> {
        let key = Blob(random_bytes(key_length(call.arguments)?)?);
        let wrapped: Wrapped = ask(call, "encrypt", &json!({ "plaintext": key }))?;
        Key::new(key.0, &wrapped)
    }

    fn recover(&self, call: &Call, metadata: &[u8]) -> Result<Vec<u8>, String> {
        let Wrapped { ciphertext } = parse_metadata(metadata)?;
        ask(call, "decrypt", &json!({ "ciphertext": ciphertext })).map(|key: Unwrapped| key.plaintext.0)
    }
}
