//! Turns the spans of runs into OpenTelemetry traces.
//!
//! Ids are derived from the run's and the attempt's names, which every process knows. So one run is one trace
//! across machines and takeovers, and no context has to travel. A command that is given a parent span puts its
//! own spans below that, and links to the trace of a cluster's run.

mod collector;
mod parent;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use nigari_proto::cluster::Digest;
use serde_json::{Value, json};
use tracing::Subscriber;
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

pub use self::collector::Export;
use self::collector::Queue;
use self::parent::Parent;

/// `None` unless the environment names a collector. A service outlives whatever started it, so it has no parent.
pub fn start(is_service: bool) -> std::io::Result<Option<(Tracer, Export)>> {
    let parent = Parent::from_environment().filter(|_| !is_service).map(Arc::new);
    if parent.as_ref().is_some_and(|parent| !parent.sampled) {
        return Ok(None);
    }
    Ok(collector::start()?.map(|(queue, export)| (Tracer { queue, parent }, export)))
}

pub struct Tracer {
    queue: Queue,
    parent: Option<Arc<Parent>>,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Tracer {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let (name, now) = (attributes.metadata().name(), SystemTime::now());
        let mut span =
            Span { name, began: now, ended: now, fields: BTreeMap::new(), parent: self.parent.clone() };
        attributes.record(&mut span);
        if let Some(open) = context.span(id) {
            open.extensions_mut().insert(span);
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        if let Some(open) = context.span(id)
            && let Some(span) = open.extensions_mut().get_mut::<Span>()
        {
            values.record(span);
        }
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        if let Some(span) = context.span(&id).and_then(|open| open.extensions_mut().remove::<Span>()) {
            self.queue.push(Span { ended: SystemTime::now(), ..span });
        }
    }
}

struct Span {
    name: &'static str,
    began: SystemTime,
    ended: SystemTime,
    fields: BTreeMap<&'static str, String>,
    parent: Option<Arc<Parent>>,
}

impl Visit for Span {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.fields.insert(field.name(), format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.fields.insert(field.name(), value.to_owned());
    }
}

impl Span {
    /// A `run` holds the coordinator's `operation`s, and each of those the worker's `execute`.
    fn to_otlp(&self) -> Option<Value> {
        const INTERNAL: u8 = 1;
        const UNSET: u8 = 0;
        const ERROR: u8 = 2;
        let field = |name| self.fields.get(name).map(String::as_str);
        let run = field("run")?;
        let (outer, trace) = (self.parent.as_deref(), format!("{run:0>32}"));
        let mut links = Vec::new();
        let (own, parent) = match self.name {
            "run" => (span_id("run", run), outer.map(|outer| outer.span.clone()).unwrap_or_default()),
            "follow" => {
                links.push(json!({ "traceId": trace, "spanId": span_id("run", run) }));
                (span_id(&outer?.span, run), outer?.span.clone())
            }
            "operation" => (span_id("operation", field("attempt")?), span_id("run", run)),
            "execute" => (span_id("execute", field("attempt")?), span_id("operation", field("attempt")?)),
            _ => return None,
        };
        let nanoseconds = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
        let attributes = self.fields.iter().map(|(name, value)| attribute(&format!("nigari.{name}"), value));
        Some(json!({
            "traceId": outer.map_or(&trace, |outer| &outer.trace),
            "traceState": outer.map_or("", |outer| &outer.state),
            "links": links,
            "spanId": own,
            "parentSpanId": parent,
            "name": field("activity").unwrap_or(self.name),
            "kind": INTERNAL,
            "startTimeUnixNano": nanoseconds(self.began).to_string(),
            "endTimeUnixNano": nanoseconds(self.ended).to_string(),
            "attributes": attributes.collect::<Vec<_>>(),
            "status": { "code": if field("succeeded") == Some("false") { ERROR } else { UNSET } },
        }))
    }
}

fn span_id(name: &str, subject: &str) -> String {
    format!("{:.16}", Digest::of(format!("{name} {subject}").as_bytes()).to_string())
}

fn attribute(key: &str, value: &str) -> Value {
    json!({ "key": key, "value": { "stringValue": value } })
}
