//! The stored forms of a run's record, of its timeline, and of the summary that is kept with the latest one.

pub(crate) mod parts;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use nigari_backend::LockInfo;
use nigari_graph::stored::{
    self, Attempt, DeposedKey, Edit, Form, InstanceAddr, Output, RunId, Serde, WorkerId,
};

use crate::{leader, wire};

/// The first byte. The first release wrote the same fields by position.
pub(crate) const VERSION: u8 = 1;

nigari_graph::stored! {
    pub struct Timeline for crate::Timeline {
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

    pub struct RunSummary for wire::RunSummary without(holds_lock, is_incomplete) {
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
        #[serde(default)]
        group: Option<Group>,
    }
    struct Group for nigari_scheduler::Group { id: RunId, root: String }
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
    pub(crate) struct RunRecord for leader::RunRecord {
        state: String,
        pool: String,
        applies: bool,
        submitted: Timestamp,
        lock: Serde<LockInfo>,
        holds_lock: bool,
        base: Option<(String, u64)>,
        secrets: Vec<String>,
        bundled: Vec<PathBuf>,
        phase: Phase,
        interrupts: u32,
        takeovers: u32,
        files: Serde<usize>,
        kept: Kept,
        owed: Vec<(Attempt, WorkerId)>,
        late: Vec<LateResult>,
        #[serde(default)]
        facts: RunFacts,
        #[serde(default)]
        asked: Option<Timestamp>,
        #[serde(default)]
        trial: Option<Trial>,
        #[serde(default)]
        group: Option<Group>,
        #[serde(default)]
        awaits_client: bool,
        #[serde(default)]
        is_incomplete: bool,
    }
    enum Kept for leader::Kept { Nothing, Journal, Precaution, Result }
    enum Trial for leader::Trial { Together, Waiting, Alone }
    struct LateResult for nigari_scheduler::LateResult { attempt: Attempt, edits: Vec<Edit> }
    enum Phase for wire::Phase {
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

pub fn encode<F: Form>(of: &F::Of) -> Result<Vec<u8>, String> {
    let mut bytes = vec![VERSION];
    stored::write::<F>(of, &mut bytes).map(|()| bytes).map_err(|error| error.to_string())
}

pub fn decode<F: Form>(bytes: &[u8]) -> Result<F::Of, String> {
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
    fn a_runs_record_keeps_its_form() {
        nigari_golden::check("run_record", |body| {
            let record = decode::<RunRecord>(&[&[VERSION], body].concat()).unwrap();
            encode::<RunRecord>(&record).unwrap().split_off(1)
        });
    }
}
