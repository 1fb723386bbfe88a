//! Sends spans to a collector with the OpenTelemetry SDK, over nigari's own HTTP client. A run never waits for it.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use nigari_http::{Client, Retries, Settings};
use opentelemetry::KeyValue;
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{Protocol, RetryPolicy, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::{EnvResourceDetector, ResourceDetector};
use opentelemetry_sdk::trace::{BatchConfigBuilder, BatchSpanProcessor, SpanData, SpanProcessor};
use percent_encoding::percent_decode_str;

use crate::context::variable;

/// Beyond this many waiting spans, new ones are dropped.
const MAX_WAITING: usize = 65_536;
const BATCH: usize = 1_024;
const SEND_EVERY: Duration = Duration::from_secs(1);
/// For a request, and for all that remains when the command ends.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Collector {
    /// Wrong settings cost the traces, and not the command.
    processor: Result<BatchSpanProcessor, String>,
    losses: Arc<Losses>,
}

/// The SDK keeps its failures to itself.
#[derive(Default)]
struct Losses {
    first: OnceLock<String>,
    are_ongoing: AtomicBool,
}

impl Losses {
    fn note(&self, failure: Option<&str>) {
        if let (false, Some(cause)) = (self.are_ongoing.swap(failure.is_some(), Ordering::Relaxed), failure) {
            tracing::warn!(cause, "spans cannot be sent");
            self.first.get_or_init(|| cause.to_owned());
        }
    }
}

impl Collector {
    pub(super) fn from_environment() -> Option<Self> {
        let is = |name, word| variable(name).is_some_and(|value| value.eq_ignore_ascii_case(word));
        setting("ENDPOINT")
            .filter(|_| !is("OTEL_SDK_DISABLED", "true") && !is("OTEL_TRACES_EXPORTER", "none"))?;
        let losses = Arc::<Losses>::default();
        Some(Self { processor: processor(losses.clone()).map_err(|cause| cause.to_string()), losses })
    }

    pub(super) fn send(&self, span: SpanData) {
        match &self.processor {
            Ok(processor) => processor.on_end(span),
            Err(cause) => self.losses.note(Some(cause)),
        }
    }

    /// Sends what remains. The error says why spans were lost.
    pub fn finish(&self) -> Result<(), String> {
        let is_late = self.processor.as_ref().is_ok_and(|all| all.shutdown_with_timeout(PATIENCE).is_err());
        let late = is_late.then(|| "the collector is too slow".to_owned());
        self.losses.first.get().cloned().or(late).map_or(Ok(()), Err)
    }
}

fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn processor(losses: Arc<Losses>) -> Result<BatchSpanProcessor, HttpError> {
    let protocol = match setting("PROTOCOL").as_deref() {
        None | Some("http/json") => Protocol::HttpJson,
        Some("http/protobuf") => Protocol::HttpBinary,
        Some(other) => Err(format!(
            "the protocol {other:?} is not supported; use http/json or http/protobuf, and the collector's HTTP \
             port, usually 4318"
        ))?,
    };
    // The headers are credentials, which a redirect must not carry elsewhere.
    let settings = Settings {
        retries: Retries::NONE,
        silence: PATIENCE,
        follow_redirects: false,
        ..Settings::default()
    };
    let exporter = SpanExporter::builder()
        .with_http()
        .with_protocol(protocol)
        .with_http_client(Transport { client: Client::new(settings)?, losses })
        .with_retry_policy(RetryPolicy::disabled())
        .build()?;
    let batches = BatchConfigBuilder::default()
        .with_max_queue_size(MAX_WAITING)
        .with_max_export_batch_size(BATCH)
        .with_scheduled_delay(SEND_EVERY);
    let mut processor = BatchSpanProcessor::new(exporter, batches.build());
    processor.set_resource(&resource());
    Ok(processor)
}

fn resource() -> Resource {
    // The SDK leaves the values percent-encoded.
    let given = EnvResourceDetector::new().detect();
    let given = given.iter().map(|(key, value)| {
        KeyValue::new(key.clone(), percent_decode_str(&value.as_str()).decode_utf8_lossy().into_owned())
    });
    Resource::builder_empty()
        .with_attributes([
            KeyValue::new("service.name", "nigari"),
            KeyValue::new("service.version", env!("CARGO_PKG_VERSION")),
            KeyValue::new("host.name", whoami::hostname().unwrap_or_default()),
            KeyValue::new("service.instance.id", std::process::id().to_string()),
        ])
        .with_attributes(given)
        .with_attributes(variable("OTEL_SERVICE_NAME").map(|name| KeyValue::new("service.name", name)))
        .build()
}

/// It blocks, which the SDK's sending thread allows.
struct Transport {
    client: Client,
    losses: Arc<Losses>,
}

impl Transport {
    fn post(&self, request: &Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let url = request.uri().to_string().parse();
        let url = url.map_err(|cause| format!("the collector's address is invalid: {cause}"))?;
        let headers = request
            .headers()
            .iter()
            .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned()));
        let request = nigari_http::Request::new(request.method().clone(), url).body(&request.body()[..]);
        match self.client.send(&request.headers(headers))? {
            answer if answer.status.is_success() => Ok(Response::new(answer.body.into())),
            answer => Err(format!("the collector answered {}", answer.status).into()),
        }
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transport").finish_non_exhaustive()
    }
}

#[async_trait::async_trait]
impl HttpClient for Transport {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let outcome = self.post(&request);
        self.losses.note(outcome.as_ref().err().map(ToString::to_string).as_deref());
        outcome
    }
}
