//! The stored forms of a run's submission, checkpoint, changed files and transcript.
//!
//! A plan is stored by its own names, and not in the form of a saved plan, which forgets some of it. A test holds the
//! two to the same samples.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use nigari_backend::BackendConfig;
use nigari_config::Snapshot;
use nigari_graph::stored::{Bytes, Diagnostics, RunId, Serde};
use nigari_graph::{Origin, Plan, PlanOptions, Plugin};
use nigari_proto::cluster::{self, Digest};
use nigari_scheduler::Pattern;
use nigari_value::Value;

use super::{Applied, Group, IdKey, Pace, Progress, Report, Step};
use crate::wire;

nigari_graph::stored! {
    pub struct Spec for wire::Spec {
        goal: Goal,
        config: Serde<Arc<Snapshot>>,
        variables: BTreeMap<String, Value>,
        plugins: Vec<Serde<Arc<Plugin>>>,
        origin: Serde<Origin>,
        backend: Option<StateLocation>,
        locking: Locking,
        rules: Rules,
        max_providers: Option<u32>,
        bundle: Bundle,
        places: Places,
        #[serde(default)]
        is_encrypted: bool,
    }
    enum Goal for crate::Goal {
        Plan(options: Serde<PlanOptions>),
        Apply { options: Serde<PlanOptions>, approval: Approval, rounds: Rounds },
        ApplySaved(plan: Serde<Arc<Plan>>),
    }
    enum Approval for crate::Approval { Ask, Given }
    enum Rounds for crate::Rounds { One, Converge }
    struct StateLocation for nigari_backend::StateLocation { backend: Serde<BackendConfig>, workspace: String }
    enum Locking for crate::recovery::Locking { Wait(patience: Duration), Skip }
    struct Rules for nigari_scheduler::Rules {
        pool: String,
        parallelism: Option<u32>,
        limits: Vec<Limit>,
        rates: Vec<Rate>,
        spread: Vec<Serde<Pattern>>,
        #[serde(default)]
        snapshot_every: Option<Duration>,
        #[serde(default)]
        group: Option<Group>,
    }
    struct Limit for nigari_scheduler::Limit { pattern: Serde<Pattern>, most: Serde<NonZeroU32> }
    struct Rate for nigari_scheduler::Rate { pattern: Serde<Pattern>, interval: Duration }
    struct Bundle for cluster::Bundle {
        digest: Serde<Digest>,
        root: PathBuf,
        #[serde(default)]
        outline: Outline,
    }
    struct Outline for cluster::Outline { paths: Vec<(PathBuf, PathBuf)>, is_named: bool }
    struct Places for wire::Places {
        dir: PathBuf,
        cwd: String,
        real_cwd: PathBuf,
        home: Option<PathBuf>,
        bundled: Vec<PathBuf>,
    }

    pub(crate) struct Checkpoint for crate::life::Checkpoint {
        round: u16,
        plan: Serde<Arc<Plan>>,
        warnings: Diagnostics,
        approved: bool,
        applied: Option<Applied>,
    }

    pub struct Written for crate::evaluation::Written { by: Arc<str>, changes: Arc<[FileChange]> }
    struct FileChange for cluster::FileChange { path: PathBuf, content: FileContent }
    enum FileContent for cluster::FileContent {
        File { bytes: Bytes<bytes::Bytes>, mode: u32 }, Folder { mode: u32 }, Link(target: PathBuf), Removed, Outside,
    }

    /// Only the first four are ever stored.
    pub enum Event for crate::Event {
        Notice(text: String),
        Diagnostics(diagnostics: Diagnostics),
        Planned { round: u16, plan: Serde<Arc<Plan>>, awaits_approval: bool },
        Finished(report: Box<Report>),
        Began { key: u64, step: Arc<Step>, worker: Arc<str> },
        Ended { key: u64, step: Arc<Step>, succeeded: bool, id: Option<String>, id_key: IdKey, elapsed: Duration },
        Output { step: Arc<Step>, line: String },
        Progress(progress: Progress),
        Pace(pace: Pace),
        Detached(run: RunId),
    }
}

#[cfg(test)]
mod tests {
    use nigari_graph::stored::{Form, read, write};
    use nigari_graph::{ValueInstance, saved};

    use super::*;

    fn rewrite<F: Form>(body: &[u8]) -> Vec<u8> {
        let mut written = Vec::new();
        write::<F>(&read::<F>(body).unwrap(), &mut written).unwrap();
        written
    }

    #[test]
    fn a_runs_plan_has_the_names_of_a_saved_one() {
        const HEADER: usize = b"nigari plan\n".len() + 1 + 32;
        nigari_golden::check("saved_plan", |body| {
            let plan = read::<Serde<Plan>>(&rewrite::<Serde<Plan>>(body)).unwrap();
            saved::encode(&plan).unwrap().split_off(HEADER)
        });
    }

    #[test]
    fn what_a_saved_plan_forgets_keeps_its_form() {
        nigari_golden::check("run_plan_value", rewrite::<Serde<ValueInstance>>);
    }

    #[test]
    fn each_backend_keeps_its_form() {
        nigari_golden::check("run_backend", rewrite::<StateLocation>);
    }
}
