//! Turns the spans of runs into OpenTelemetry traces.
//!
//! Ids are derived from the run's and the attempt's names, which every process knows. So one run is one trace
//! across machines and takeovers, and no context has to travel. A command that is given a parent span puts its
//! own spans below that, and links to the trace of a cluster's run.

mod collector;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use nigari_proto::cluster::Digest;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Link, SpanContext, SpanKind, Status, TraceContextExt, TraceState};
use opentelemetry::{InstrumentationScope, KeyValue, SpanId, TraceFlags, TraceId};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SpanData, SpanEvents, SpanLinks};
use tracing::Subscriber;
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use self::collector::Collector;
use crate::context::variable;

#[derive(Clone)]
pub struct Tracer {
    pub collector: Arc<Collector>,
    /// The span of the program that started this one.
    parent: Option<SpanContext>,
}

impl Tracer {
    /// `None` unless the environment names a collector. A service outlives whatever started it, so it has no parent.
    pub fn start(is_service: bool) -> Option<Self> {
        let given = |name: &str| Some((name.to_lowercase(), variable(name)?));
        let headers: HashMap<_, _> = ["TRACEPARENT", "TRACESTATE"].into_iter().filter_map(given).collect();
        let parent = TraceContextPropagator::new().extract(&headers).span().span_context().clone();
        let parent = Some(parent).filter(|parent| parent.is_valid() && !is_service);
        if parent.as_ref().is_some_and(|parent| !parent.is_sampled()) {
            return None;
        }
        Some(Self { collector: Arc::new(Collector::from_environment()?), parent })
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Tracer {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut span =
            Span { name: attributes.metadata().name(), began: SystemTime::now(), fields: BTreeMap::new() };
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
        let span = context.span(&id).and_then(|open| open.extensions_mut().remove::<Span>());
        if let Some(span) = span.and_then(|span| span.ended(self.parent.as_ref())) {
            self.collector.send(span);
        }
    }
}

struct Span {
    name: &'static str,
    began: SystemTime,
    fields: BTreeMap<&'static str, String>,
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
    fn ended(self, outer: Option<&SpanContext>) -> Option<SpanData> {
        let field = |name| self.fields.get(name).map(String::as_str);
        let run = field("run")?;
        let sampled = |trace, span, state| SpanContext::new(trace, span, TraceFlags::SAMPLED, false, state);
        let (trace, mut links) = (TraceId::from_hex(run).ok()?, SpanLinks::default());
        let (own, parent) = match self.name {
            "run" => (span_id("run", run)?, outer.map_or(SpanId::INVALID, SpanContext::span_id)),
            "follow" => {
                links.links.push(Link::with_context(sampled(trace, span_id("run", run)?, TraceState::NONE)));
                (span_id(&outer?.span_id().to_string(), run)?, outer?.span_id())
            }
            "operation" => (span_id("operation", field("attempt")?)?, span_id("run", run)?),
            "execute" => (span_id("execute", field("attempt")?)?, span_id("operation", field("attempt")?)?),
            _ => return None,
        };
        let attributes =
            self.fields.iter().map(|(name, value)| KeyValue::new(format!("nigari.{name}"), value.clone()));
        Some(SpanData {
            span_context: match outer {
                Some(outer) => sampled(outer.trace_id(), own, outer.trace_state().clone()),
                None => sampled(trace, own, TraceState::NONE),
            },
            parent_span_id: parent,
            parent_span_is_remote: outer.is_some_and(|outer| outer.span_id() == parent),
            span_kind: SpanKind::Internal,
            name: field("activity").unwrap_or(self.name).to_owned().into(),
            start_time: self.began,
            end_time: SystemTime::now(),
            attributes: attributes.collect(),
            dropped_attributes_count: 0,
            events: SpanEvents::default(),
            links,
            status: if field("succeeded") == Some("false") { Status::error("") } else { Status::Unset },
            instrumentation_scope: InstrumentationScope::builder("nigari").build(),
        })
    }
}

fn span_id(name: &str, subject: &str) -> Option<SpanId> {
    Digest::of(format!("{name} {subject}").as_bytes()).0.first_chunk().copied().map(SpanId::from_bytes)
}
