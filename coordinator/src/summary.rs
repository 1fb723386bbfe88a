//! The public forms of runs and workers, which commands and the dashboard share.

use serde_json::{Map, Value, json};

use crate::cluster::{Phase, RunSummary};
use crate::{Verdict, WorkerSummary};

impl Verdict {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Declined => "declined",
            Self::Interrupted => "cancelled",
        }
    }
}

impl RunSummary {
    pub fn status(&self) -> &'static str {
        match &self.phase {
            Phase::WaitingForLock => "waiting",
            Phase::Planning => "planning",
            Phase::AwaitingApproval => "awaiting-approval",
            Phase::Applying => "applying",
            Phase::Ended { report, .. } => report.verdict.word(),
        }
    }

    pub fn to_json(&self) -> Map<String, Value> {
        let ended = match &self.phase {
            Phase::Ended { at, .. } => Some(at),
            _ => None,
        };
        let fields = [
            ("id", json!(self.id.to_string())),
            ("operation", json!(self.lock.operation)),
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
