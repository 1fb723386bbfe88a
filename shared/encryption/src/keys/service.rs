//! What the providers that ask a key service have in common.

use nigari_http::{Client, Request, shown};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::envelope::Blob;

/// The metadata of a key that a service has encrypted.
#[derive(Serialize, Deserialize)]
pub(super) struct Wrapped {
    pub ciphertext: Blob,
}

/// The JSON answer to a request, or the service's reason for giving none.
pub(super) fn call<T: DeserializeOwned>(client: &Client, request: &Request) -> Result<T, String> {
    let response = client.send(request).map_err(|error| error.to_string())?;
    let (place, body) = (shown(&request.url), serde_json::from_slice(&response.body).unwrap_or(Value::Null));
    if response.status.is_success() {
        return answer(body, &place);
    }
    let reason = ["/error/message", "/errors/0"].into_iter().find_map(|field| body.pointer(field)?.as_str());
    let reason = reason.map(|reason| format!(": {}", reason.trim())).unwrap_or_default();
    Err(format!("{place} answered {}{reason}", response.status))
}

pub(super) fn answer<T: DeserializeOwned>(body: Value, service: &str) -> Result<T, String> {
    // The parser's own message could quote a key.
    serde_json::from_value(body).map_err(|_| format!("the answer of {service} lacks the key"))
}
