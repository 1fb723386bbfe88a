//! The public forms of runs and workers, which commands and the dashboard share.

use std::time::Duration;

use jiff::Timestamp;
use nigari_facts::{Changes, Kind};
use serde_json::{Map, Value, json};

use crate::Verdict;
use crate::recovery::Standing;
use crate::wire::{Phase, RunSummary, WorkerSummary};

impl Verdict {
    pub fn word(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Declined => "declined",
            Self::Interrupted => "cancelled",
        }
    }
}

impl RunSummary {
    pub fn standing(&self) -> Standing {
        match &self.phase {
            Phase::Ended { .. } if self.is_incomplete => Standing::Unknown,
            Phase::Ended { .. } => Standing::Ended,
            _ => Standing::Running,
        }
    }

    pub fn status(&self) -> &'static str {
        match &self.phase {
            Phase::WaitingForLock => "waiting",
            Phase::Planning => "planning",
            Phase::AwaitingApproval => "awaiting-approval",
            Phase::Applying => "applying",
            Phase::Ended { report, .. } => report.verdict.word(),
        }
    }

    pub fn kind(&self) -> &str {
        self.facts.kind.map_or(&self.lock.operation, |kind| kind.word())
    }

    /// Until its end, or until now.
    pub fn duration(&self) -> Duration {
        let until = match self.phase {
            Phase::Ended { at, .. } => at,
            _ => Timestamp::now(),
        };
        let began = self.facts.submitted.unwrap_or(self.lock.created);
        Duration::from_micros(u64::try_from(until.as_microsecond() - began.as_microsecond()).unwrap_or(0))
    }

    pub fn to_json(&self) -> Map<String, Value> {
        let (ended, applied) = match &self.phase {
            Phase::Ended { at, report } => (Some(at), report.applied.as_ref()),
            _ => (None, None),
        };
        let applied = applied.map(|done| Changes {
            add: done.added,
            change: done.changed,
            remove: done.destroyed,
            import: done.imported,
            forget: done.forgotten,
        });
        let facts = &self.facts;
        let operation = if facts.kind == Some(Kind::Destroy) { self.kind() } else { &self.lock.operation };
        let fields = [
            ("id", json!(self.id.to_string())),
            ("operation", json!(operation)),
            ("kind", json!(self.kind())),
            ("status", json!(self.status())),
            ("state", json!(self.state)),
            ("pool", json!(self.pool)),
            ("who", json!(self.lock.who)),
            ("lock_id", json!(self.lock.id)),
            ("started", json!(self.lock.created)),
            ("ended", json!(ended)),
            ("progress", json!(self.progress)),
            ("takeovers", json!(self.takeovers)),
            ("uncollected", json!(self.uncollected)),
            ("submitter", json!(facts.submitter)),
            ("approver", json!(facts.approver())),
            ("approvals", json!(facts.approvals)),
            ("cancelled_by", json!(facts.cancelled_by)),
            ("commit", json!(facts.source.commit)),
            ("job_url", json!(facts.source.job_url)),
            ("round", json!(facts.round)),
            ("planned", json!(facts.changes)),
            ("applied", json!(applied)),
            ("duration_seconds", json!(self.duration().as_secs_f64())),
            ("group", json!(self.group.as_ref().map(|group| group.id.to_string()))),
            ("root", json!(self.group.as_ref().map(|group| &group.root))),
        ];
        fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
    }
}

impl WorkerSummary {
    pub fn to_json(&self) -> Value {
        json!({
            "id": self.id.to_string(),
            "name": self.name,
            "pool": self.pool,
            "slots": self.slots,
            "busy": self.busy,
            "draining": self.draining,
            "unfit": self.unfit,
            "connected_seconds": self.connected_for.as_secs(),
        })
    }
}
