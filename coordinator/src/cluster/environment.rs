//! What a leader's machine needs of this one: backends, the cache of bundles, and the metrics.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use nigari_backend::{BackendKind, StateLocation, StateStore};
use nigari_facts::Changes;
use nigari_graph::Plan;
use nigari_proto::cluster::Digest;
use nigari_run::{Activity, Environment, Event, unusable};
use nigari_service::{METRICS, PlanText, changes_of};
use nigari_value::Diagnostic;

use super::Blobs;

impl Environment for Blobs {
    fn open_state(&self, mut location: StateLocation, name: &str) -> Result<Box<dyn StateStore>, Diagnostic> {
        location.backend.confine().map_err(unusable)?;
        // For these two the environment chooses the server, and another server would have an empty state.
        if matches!(location.backend.kind, BackendKind::Kubernetes | BackendKind::Consul) {
            let found = location.name_in_cluster().map_err(unusable)?;
            if found != name {
                let detail = format!(
                    "The client's is {name}, and the coordinator's {found}. Pass the variables that name the server, \
                     such as KUBE_HOST or CONSUL_HTTP_ADDR, with -pass-env."
                );
                return Err(Diagnostic::error("The coordinator finds another state", detail));
            }
        }
        location.open().map_err(unusable)
    }

    fn read_bundle(&self, digest: Digest) -> io::Result<Bytes> {
        self.read(digest)
    }

    fn keep_bundle(&self, bundle: &[u8]) -> io::Result<()> {
        self.write(bundle)
    }

    fn describe(&self, round: u16, plan: &Plan) -> (Changes, Bytes) {
        (changes_of(plan), serde_json::json!(PlanText::to_keep(round, plan)).to_string().into())
    }

    fn observe(&self, event: &Event) {
        match event {
            Event::Ended { step, succeeded, elapsed, .. } => {
                let kind = match step.activity {
                    Activity::Create | Activity::Update | Activity::Delete => "change",
                    Activity::Refresh | Activity::Import | Activity::Read => "read",
                    Activity::Open | Activity::Close => "ephemeral",
                    Activity::Provision(_) => "provision",
                };
                METRICS.operation_ended(kind, *succeeded, *elapsed);
            }
            Event::Finished(report) => METRICS.run_ended(report.verdict.word()),
            _ => {}
        }
    }

    fn observe_commit(&self, latency: Duration) {
        METRICS.journal.observe(latency.as_secs_f64());
    }

    fn observe_doubts(&self, count: u64) {
        METRICS.doubts.inc_by(count);
    }
}
