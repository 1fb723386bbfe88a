//! Lets AWS's crates make their calls with nigari's HTTP client, and so with its proxies and certificates.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fmt, io};

use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::http::{
    HttpClient, HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpConnector,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use nigari_http::{Client, Proxies, Request, Retries, Settings};

use crate::Refusal;

#[derive(Clone)]
pub(crate) struct Transport {
    pub client: Client,
    /// Whether the last call failed in a way that may pass. The SDK's errors hide that.
    in_outage: Arc<AtomicBool>,
}

impl Transport {
    pub fn new(client: Client) -> Self {
        Self { client, in_outage: Arc::default() }
    }

    /// For a metadata service, which is never behind a proxy, and whose absence must not take long to show.
    pub fn direct(silence: Duration) -> Result<Self, nigari_http::Error> {
        let proxies = Proxies { http: None, https: None, bypass: String::new() };
        Client::new(Settings { proxies, retries: Retries::NONE, silence, ..Settings::default() })
            .map(Self::new)
    }

    pub fn is_in_outage(&self) -> bool {
        self.in_outage.load(Ordering::Relaxed)
    }

    fn send(&self, call: &HttpRequest) -> Result<HttpResponse, BoxError> {
        let headers = call.headers().iter().map(|(name, value)| (name.to_owned(), value.to_owned()));
        let request = Request::new(call.method().parse()?, call.uri().parse()?).headers(headers);
        let request = request.body(call.body().bytes().unwrap_or_default());
        let outcome = self.client.send_with(&mut || Ok(request.borrowed()), &Refusal::asks_for_retry);
        let in_outage =
            outcome.as_ref().map_or_else(nigari_http::Error::is_transient, Refusal::asks_for_retry);
        self.in_outage.store(in_outage, Ordering::Relaxed);
        let response = outcome?;
        let mut answer = http::Response::new(response.body.into());
        (*answer.status_mut(), *answer.headers_mut()) = (response.status, response.headers);
        Ok(HttpResponse::try_from(answer)?)
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Transport")
    }
}

impl HttpClient for Transport {
    fn http_connector(&self, _: &HttpConnectorSettings, _: &RuntimeComponents) -> SharedHttpConnector {
        SharedHttpConnector::new(self.clone())
    }
}

impl HttpConnector for Transport {
    /// Blocks, which holds up nothing else in [`block_on`].
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        HttpConnectorFuture::ready(self.send(&request).map_err(|error| ConnectorError::other(error, None)))
    }
}

/// Runs the SDK's work on a thread of its own, since the caller's may belong to another runtime.
pub(crate) fn block_on<T: Send, F: Future<Output = T>>(work: impl FnOnce() -> F + Send) -> io::Result<T> {
    let run = || Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work()));
    std::thread::scope(|scope| {
        let thread =
            std::thread::Builder::new().name("aws".into()).stack_size(8 << 20).spawn_scoped(scope, run)?;
        thread.join().unwrap_or_else(|_| Err(io::Error::other("AWS's library panicked")))
    })
}

/// The SDK's errors say little at the top.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    const EMPTY_PHRASES: [&str; 5] = [
        "an error occurred while loading credentials",
        "dispatch failure",
        "other",
        "service error",
        "unhandled error",
    ];
    let causes = std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string);
    causes.filter(|text| !EMPTY_PHRASES.contains(&text.as_str())).collect::<Vec<_>>().join(": ")
}
