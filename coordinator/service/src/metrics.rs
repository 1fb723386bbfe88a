//! What a coordinator counts and times, for Prometheus. No label holds a user's text but a pool's name.

use std::fmt;
use std::sync::LazyLock;
use std::time::Duration;

use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::Workers;

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub struct Metrics {
    pub journal: Histogram,
    pub failovers: Counter,
    operations: Family<Labels<2>, Histogram, fn() -> Histogram>,
    runs: Family<Labels<1>, Counter>,
    pub doubts: Counter,
    stale: Family<Labels<1>, Gauge>,
}

/// What only the leader knows.
pub(crate) struct Load {
    pub workers: Workers,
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
            stale: Family::default(),
        }
    }

    /// `kind` is `change`, `read`, `provision` or `ephemeral`.
    pub fn operation_ended(&self, kind: &'static str, succeeded: bool, elapsed: Duration) {
        let labels = [("kind", kind), ("outcome", if succeeded { "succeeded" } else { "failed" })];
        self.operations.get_or_create(&labels).observe(elapsed.as_secs_f64());
    }

    pub fn run_ended(&self, status: &'static str) {
        self.runs.get_or_create(&[("status", status)]).inc();
    }

    pub(crate) fn reloaded(&self, file: &'static str, succeeded: bool) {
        self.stale.get_or_create(&[("file", file)]).set((!succeeded).into());
    }

    /// In the OpenMetrics text format. A standby has no `load`, and gives zeros, so that sums are right.
    pub(crate) fn render(&self, load: Option<&Load>) -> Result<String, fmt::Error> {
        let mut registry = Registry::with_prefix("nigari");
        let workers = load.map_or(&[][..], |load| &load.workers.connected);
        let depths = load.into_iter().flat_map(|load| &load.workers.queue_depths);
        let gauges = [
            ("leader", "Whether this coordinator leads", u64::from(load.is_some())),
            ("queue_depth", "Calls that wait for a worker", depths.clone().map(|(_, depth)| depth).sum()),
            ("live_runs", "Runs that have not ended", load.map_or(0, |load| load.live_runs as u64)),
            ("workers", "Connected workers", workers.len() as u64),
            ("slots", "Their slots", workers.iter().map(|worker| u64::from(worker.slots)).sum()),
            ("busy_slots", "Slots in use", workers.iter().map(|worker| u64::from(worker.busy)).sum()),
        ];
        for (name, help, value) in gauges {
            registry.register(name, help, ConstGauge::new(value));
        }
        let [queued, busy] = [(); 2].map(|()| Family::<[(&str, String); 1], Gauge>::default());
        let loads = workers.iter().map(|worker| (&worker.pool, 0, worker.busy));
        for (pool, depth, slots) in loads.chain(depths.map(|(pool, &depth)| (pool, depth, 0))) {
            let label = [("pool", pool.clone())];
            queued.get_or_create(&label).inc_by(depth.cast_signed());
            busy.get_or_create(&label).inc_by(slots.into());
        }
        registry.register("pool_queue_depth", "Calls that wait for a worker of a pool", queued);
        registry.register("pool_busy_slots", "Slots in use in a pool", busy);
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
        registry.register("reload_failing", "Whether a changed file cannot be used", self.stale.clone());
        let mut page = String::new();
        text::encode(&mut page, &registry).map(|()| page)
    }
}
