//! Sends spans to a collector as OTLP/HTTP with JSON, on a thread of its own. A run never waits for it.

use std::time::{Duration, Instant};
use std::{io, thread};

use crossbeam_channel::{Receiver, Sender, bounded};
use nigari_http::{Client, Method, Request, Retries, Settings};
use percent_encoding::percent_decode_str;
use serde_json::json;

use super::{Span, attribute};
use crate::context::variable;

/// Beyond this many waiting spans, new ones are dropped.
const MAX_WAITING: usize = 65_536;
const BATCH: usize = 1_024;
const SEND_EVERY: Duration = Duration::from_secs(1);
/// For a request, and for all that remains when the command ends.
const PATIENCE: Duration = Duration::from_secs(5);

enum Message {
    Span(Span),
    Finish,
}

pub(super) struct Queue(Sender<Message>);

impl Queue {
    pub fn push(&self, span: Span) {
        if self.0.len() < MAX_WAITING {
            self.0.send(Message::Span(span)).ok();
        }
    }
}

/// The command's hold on the sending thread.
pub struct Export {
    messages: Sender<Message>,
    outcome: Receiver<Result<(), String>>,
}

impl Export {
    /// Sends what remains. The error says why spans were lost.
    pub fn finish(self) -> Result<(), String> {
        self.messages.send(Message::Finish).ok();
        self.outcome.recv_timeout(PATIENCE).unwrap_or_else(|_| Err("the collector is too slow".into()))
    }
}

pub(super) fn start() -> io::Result<Option<(Queue, Export)>> {
    let general =
        || Some(format!("{}/v1/traces", variable("OTEL_EXPORTER_OTLP_ENDPOINT")?.trim_end_matches('/')));
    let is = |name, word| variable(name).is_some_and(|value| value.eq_ignore_ascii_case(word));
    let disabled = is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none");
    let url = variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").or_else(general);
    let Some(url) = url.filter(|_| !disabled) else { return Ok(None) };
    let ((messages, inbox), (ended, outcome)) = (crossbeam_channel::unbounded(), bounded(1));
    thread::Builder::new().name("traces".into()).spawn(move || ended.send(send_all(&url, &inbox)).ok())?;
    Ok(Some((Queue(messages.clone()), Export { messages, outcome })))
}

fn send_all(url: &str, inbox: &Receiver<Message>) -> Result<(), String> {
    // The headers are credentials, which a redirect must not carry elsewhere.
    let settings = Settings {
        retries: Retries::NONE,
        silence: PATIENCE,
        follow_redirects: false,
        ..Settings::default()
    };
    let client = Client::new(settings).map_err(|cause| cause.to_string())?;
    let (mut outcome, mut failing, mut finished) = (Ok(()), false, false);
    while !finished {
        let (mut batch, deadline) = (Vec::new(), Instant::now() + SEND_EVERY);
        while batch.len() < BATCH && !finished {
            match inbox.recv_deadline(deadline) {
                Ok(Message::Span(span)) => batch.extend(span.to_otlp()),
                Err(cause) if cause.is_timeout() => break,
                Ok(Message::Finish) | Err(_) => finished = true,
            }
        }
        if batch.is_empty() {
            continue;
        }
        let sent = send(&client, url, batch);
        if let (Err(cause), false) = (&sent, failing) {
            tracing::warn!(cause, "spans cannot be sent");
        }
        failing = sent.is_err();
        outcome = outcome.and(sent);
    }
    outcome
}

fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// Reads `name=value,name=value`, whose values are percent-encoded.
fn pairs(list: Option<String>) -> Result<Vec<(String, String)>, String> {
    let entries = list.iter().flat_map(|list| list.split(',')).filter(|entry| !entry.trim().is_empty());
    let pairs = entries.map(|entry| {
        let (name, value) = entry.split_once('=').ok_or("an entry of an OTEL_ variable is not NAME=VALUE")?;
        Ok((name.trim().to_owned(), percent_decode_str(value.trim()).decode_utf8_lossy().into_owned()))
    });
    pairs.collect()
}

fn send(client: &Client, url: &str, spans: Vec<serde_json::Value>) -> Result<(), String> {
    if setting("PROTOCOL").as_deref() == Some("grpc") {
        return Err("OTLP over gRPC is not supported; name the collector's HTTP port, usually 4318".into());
    }
    let mut resource = std::collections::BTreeMap::from([
        ("service.name".to_owned(), "nigari".to_owned()),
        ("service.version".to_owned(), env!("CARGO_PKG_VERSION").to_owned()),
        ("host.name".to_owned(), whoami::hostname().unwrap_or_default()),
        ("service.instance.id".to_owned(), std::process::id().to_string()),
    ]);
    resource.extend(pairs(variable("OTEL_RESOURCE_ATTRIBUTES"))?);
    resource.extend(variable("OTEL_SERVICE_NAME").map(|name| ("service.name".to_owned(), name)));
    let attributes: Vec<_> = resource.iter().map(|(key, value)| attribute(key, value)).collect();
    let body = json!({ "resourceSpans": [{
        "resource": { "attributes": attributes },
        "scopeSpans": [{ "scope": { "name": "nigari" }, "spans": spans }],
    }] });
    let url = url.parse().map_err(|cause| format!("the collector's address is invalid: {cause}"))?;
    let request = Request::new(Method::POST, url).json(&body).headers(pairs(setting("HEADERS"))?);
    match client.send(&request).map_err(|cause| cause.to_string())?.status {
        status if status.is_success() => Ok(()),
        status => Err(format!("the collector answered {status}")),
    }
}
