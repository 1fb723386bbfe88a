//! Sends the requests of a login, the vendor's too, through nigari's HTTP client.

use std::sync::Arc;

use azure_core::cloud::{CloudConfiguration, CustomConfiguration};
use azure_core::error::ErrorKind;
use azure_core::http::headers::Headers;
use azure_core::http::{self as vendor, AsyncRawResponse, Body, ClientOptions, HttpClient, RetryOptions};
use nigari_http::{Client, Method, Request, Response, shown};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Cloud;
use crate::error::{causes, explain};
use crate::{Error, Result};

/// The JSON that a successful request is answered with.
pub(super) fn ask<T: DeserializeOwned>(client: &Client, request: &Request) -> Result<T> {
    serde_json::from_slice(&send(client, request)?.body).map_err(|_| {
        Error::Denied(format!("the answer of {} is not the JSON that a login needs", shown(&request.url)))
    })
}

fn send(client: &Client, request: &Request) -> Result<Response> {
    let failure = |is_transient, text| if is_transient { Error::Failed(text) } else { Error::Denied(text) };
    let response = client.send(request).map_err(|error| failure(error.is_transient(), error.to_string()))?;
    let status = response.status;
    if status.is_success() {
        return Ok(response);
    }
    let body: Value = serde_json::from_slice(&response.body).unwrap_or_default();
    let detail = ["error_description", "message", "error"].iter().find_map(|name| body[name].as_str());
    let detail =
        detail.and_then(|text| text.lines().next()).map(|text| format!(": {text}")).unwrap_or_default();
    let text = format!("{} answered {status}{detail}", shown(&request.url));
    Err(failure(status.is_server_error() || status.as_u16() == 429, text))
}

pub(super) fn options(cloud: &Cloud, client: &Client) -> ClientOptions {
    let mut addresses = CustomConfiguration::default();
    addresses.authority_host.clone_from(&cloud.authority);
    ClientOptions {
        retry: RetryOptions::none(),
        transport: Some(vendor::Transport::new(Arc::new(Transport(client.clone())))),
        cloud: Some(Arc::new(CloudConfiguration::Custom(addresses))),
        ..ClientOptions::default()
    }
}

/// Carries our error through the vendor's code.
pub(super) fn wrap(error: Error) -> azure_core::Error {
    azure_core::Error::new(ErrorKind::Other, error)
}

/// Our error, if the vendor's carries one.
pub(super) fn recover(error: azure_core::Error) -> Error {
    let own = causes(&error).find_map(|cause| cause.downcast_ref::<Error>());
    own.cloned().unwrap_or_else(|| Error::Denied(explain(&error)))
}

struct Transport(Client);

impl std::fmt::Debug for Transport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Transport")
    }
}

#[async_trait::async_trait]
impl HttpClient for Transport {
    async fn execute_request(&self, given: &vendor::Request) -> azure_core::Result<AsyncRawResponse> {
        let (Ok(method), Body::Bytes(body)) = (given.method().as_str().parse::<Method>(), given.body())
        else {
            return Err(wrap(Error::Config(
                "the Azure library made a request that cannot be sent".to_owned(),
            )));
        };
        let request =
            given.headers().iter().fold(Request::new(method, given.url().clone()), |request, header| {
                request.header(header.0.as_str(), header.1.as_str())
            });
        let response = send(&self.0, &request.body(&body[..])).map_err(wrap)?;
        Ok(AsyncRawResponse::from_bytes(response.status.as_u16().into(), Headers::new(), response.body))
    }
}
