//! What a coordinator counts and times, for Prometheus. No label holds a user's text.

use std::fmt;
use std::sync::LazyLock;

use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::{Activity, Census, Event};

pub(crate) static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub(crate) struct Metrics {
    pub journal: Histogram,
    pub failovers: Counter,
    operations: Family<Labels<2>, Histogram, fn() -> Histogram>,
    runs: Family<Labels<1>, Counter>,
    pub doubts: Counter,
}

/// What only the leader knows.
pub(crate) struct Load {
    pub census: Census,
    pub live_runs: usize,
}

impl Metrics {
    fn new() -> Self {
        Self {
            // From half a millisecond to four seconds.
            journal: Histogram::new(exponential_buckets(0.0005, 2.0, 14)),
            failovers: Counter::default(),
            // From ten milliseconds to an hour and a half.
            operations: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.01, 3.0, 13))),
            runs: Family::default(),
            doubts: Counter::default(),
        }
    }

    pub fn observe(&self, event: &Event) {
        match event {
            Event::Ended { step, succeeded, elapsed, .. } => {
                let activity = match step.activity {
                    Activity::Create | Activity::Update | Activity::Delete => "change",
                    Activity::Refresh | Activity::Import | Activity::Read => "read",
                    Activity::Open | Activity::Close => "ephemeral",
                    Activity::Provision(_) => "provision",
                };
                let labels =
                    [("kind", activity), ("outcome", if *succeeded { "succeeded" } else { "failed" })];
                self.operations.get_or_create(&labels).observe(elapsed.as_secs_f64());
            }
            Event::Finished(report) => {
                self.runs.get_or_create(&[("status", report.verdict.word())]).inc();
            }
            _ => {}
        }
    }

    /// In the OpenMetrics text format. A standby has no `load`, and gives zeros, so that sums are right.
    pub fn render(&self, load: Option<&Load>) -> Result<String, fmt::Error> {
        let mut registry = Registry::with_prefix("nigari");
        let workers = load.map_or(&[][..], |load| &load.census.workers);
        let gauges = [
            ("leader", "Whether this coordinator leads", u64::from(load.is_some())),
            ("queue_depth", "Calls that wait for a worker", load.map_or(0, |load| load.census.queue_depth)),
            ("live_runs", "Runs that have not ended", load.map_or(0, |load| load.live_runs as u64)),
            ("workers", "Connected workers", workers.len() as u64),
            ("slots", "Their slots", workers.iter().map(|worker| u64::from(worker.slots)).sum()),
            ("busy_slots", "Slots in use", workers.iter().map(|worker| u64::from(worker.busy)).sum()),
        ];
        for (name, help, value) in gauges {
            registry.register(name, help, ConstGauge::new(value));
        }
        registry.register("operation_duration_seconds", "From dispatch to result", self.operations.clone());
        registry.register(
            "journal_latency_seconds",
            "From an entry to its being durable",
            self.journal.clone(),
        );
        registry.register(
            "failovers",
            "Times that this coordinator took over as leader",
            self.failovers.clone(),
        );
        registry.register("doubts", "Creates that runs have left in doubt", self.doubts.clone());
        registry.register("runs", "Runs that have ended", self.runs.clone());
        let mut page = String::new();
        text::encode(&mut page, &registry).map(|()| page)
    }
}
