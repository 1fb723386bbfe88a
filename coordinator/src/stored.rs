//! The stored forms of a timeline, and of the summary that is kept with the latest one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use nigari_backend::LockInfo;
use nigari_graph::stored::{self, DeposedKey, Form, InstanceAddr, Output, RunId, Serde};

use crate::cluster;

/// The first byte. The first release wrote the same fields by position.
const VERSION: u8 = 1;

nigari_graph::stored! {
    pub(crate) struct Timeline for crate::Timeline {
        ended: Vec<Timing>,
        running: BTreeMap<u64, Timing>,
        problems: Vec<Problem>,
        pace: Option<Pace>,
    }
    struct Timing for crate::Timing {
        step: Arc<Step>,
        worker: Arc<str>,
        began: Timestamp,
        ended: Option<(Timestamp, bool)>,
    }
    struct Step for crate::Step {
        addr: InstanceAddr,
        deposed: Option<DeposedKey>,
        activity: Activity,
        id: Option<String>,
        #[serde(default)]
        id_key: IdKey,
    }
    enum IdKey for crate::IdKey { Id, Name }
    enum Activity for crate::Activity {
        Refresh, Import, Read, Open, Close, Create, Update, Delete, Provision(provisioner: String),
    }
    enum Problem for crate::timeline::Problem {
        #[serde(rename = "error")]
        Error { address: Option<String>, summary: String },
        #[serde(rename = "doubt")]
        Doubt { address: String },
    }
    struct Pace for crate::Pace {
        elapsed: Duration,
        critical_path: Vec<(String, Duration)>,
        limits: Vec<Limitation>,
    }
    struct Limitation for crate::Limitation { what: String, lasted: Duration, advice: Option<String> }

    pub(crate) struct LastApply for crate::LastApply { run: RunSummary, timeline: Timeline }
    struct RunSummary for cluster::RunSummary {
        id: RunId,
        state: String,
        pool: String,
        lock: Serde<LockInfo>,
        phase: Phase,
        progress: Option<Progress>,
        takeovers: u32,
        uncollected: bool,
        #[serde(default)]
        facts: RunFacts,
    }
    struct RunFacts for nigari_facts::RunFacts {
        kind: Option<Kind>,
        submitter: Option<String>,
        submitted: Option<Timestamp>,
        source: Source,
        round: Option<u16>,
        changes: Option<Changes>,
        approvals: Vec<Approval>,
        cancelled_by: Option<String>,
    }
    enum Kind for nigari_facts::Kind { Plan, DestroyPlan, RefreshPlan, Apply, Destroy, Refresh }
    struct Source for nigari_facts::Source { commit: Option<String>, job_url: Option<String> }
    struct Changes for nigari_facts::Changes { add: u64, change: u64, remove: u64, import: u64, forget: u64 }
    struct Approval for nigari_facts::Approval { by: String, at: Timestamp, round: Option<u16> }
    enum Phase for cluster::Phase {
        WaitingForLock, Planning, AwaitingApproval, Applying, Ended { at: Timestamp, report: Box<Report> },
    }
    struct Progress for crate::Progress { total: u64, ended: u64, running: u64, queued: u64, waiting_for: String }
    struct Report for crate::Report { verdict: Verdict, applied: Option<Applied> }
    enum Verdict for crate::Verdict { Succeeded, Failed, Declined, Interrupted }
    struct Applied for crate::Applied {
        added: u64,
        changed: u64,
        destroyed: u64,
        imported: u64,
        forgotten: u64,
        deferred: u64,
        outputs: BTreeMap<String, Output>,
        pace: Pace,
        #[serde(default)]
        failed: u64,
        #[serde(default)]
        skipped: u64,
    }
}

pub(crate) fn encode<F: Form>(of: &F::Of) -> Result<Vec<u8>, String> {
    let mut bytes = vec![VERSION];
    stored::write::<F>(of, &mut bytes).map(|()| bytes).map_err(|error| error.to_string())
}

pub(crate) fn decode<F: Form>(bytes: &[u8]) -> Result<F::Of, String> {
    match bytes {
        [VERSION, body @ ..] => stored::read::<F>(body).map_err(|error| error.to_string()),
        [other, ..] => Err(format!("It has format {other}, and this nigari reads format {VERSION}.")),
        [] => Err("It is empty.".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeline_and_its_summary_keep_their_form() {
        nigari_golden::check("last_apply", |body| {
            let last = decode::<LastApply>(&[&[1], body].concat()).unwrap();
            encode::<LastApply>(&last).unwrap().strip_prefix(&[1]).unwrap().to_vec()
        });
        assert!(decode::<Timeline>(&[2]).is_err_and(|error| error.contains("format 2")));
    }
}
