//! What a run's thread does on a coordinator: it rebuilds the job from its bundle and secrets, and pursues it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use nigari_config::Config;
use nigari_planner::{Host, Inputs};
use nigari_proto::cluster::{RunContext, Workspace};

use super::custody::ClusterCustody;
use super::files::BundleFiles;
use crate::Report;
use crate::book::lock;
use crate::cluster::Secrets;
use crate::cluster::wire::Spec;
use crate::custody::{Custody, Ending, Storage};
use crate::dispatcher::{Order, Written};
use crate::driver::{Halt, Mission, Resumption, Session};
use crate::recovery::Bystander;
use crate::remote_state::Backends;

/// `None` if the term ends first. `earlier` are the files that the run changed under earlier leaders.
pub(super) fn drive(
    session: &Session,
    custody: &Arc<ClusterCustody>,
    spec: &Spec,
    earlier: &[Written],
    resumption: Option<Resumption>,
) -> Option<Report> {
    let (secrets, inputs, files) = match prepare(session, custody, spec, earlier) {
        Ok(prepared) => prepared,
        Err(halt) => {
            let report = Report { verdict: session.verdict_of(Err(halt))?, applied: None };
            let has_journal = resumption.is_some_and(|resumption| resumption.journal.is_some());
            let storage = if has_journal { Storage::Untouched } else { Storage::Saved };
            session.report(custody.release(Ending { report: report.clone(), storage, owed: Vec::new() }));
            session.close(!has_journal);
            return Some(report);
        }
    };
    let context = RunContext {
        run: session.run,
        workspace: Workspace::Bundle(spec.bundle.clone()),
        env: secrets.env.clone().into_iter().collect(),
        max_providers: spec.max_providers,
        is_encrypted: spec.is_encrypted,
    };
    session.order(Order::Context(Arc::new(context)));
    let backends =
        Backends { files, client_env: Some(&secrets.env), encryption: &secrets.confined_encryption() };
    let host = Host { workers: session, files, remote_states: &backends };
    let origin = spec.origin.clone();
    Mission { session, custody: custody.clone(), host: &host, inputs: &inputs, goal: &spec.goal, origin }
        .pursue(resumption)
}

fn prepare<'a>(
    session: &Session,
    custody: &'a ClusterCustody,
    spec: &Spec,
    earlier: &[Written],
) -> Result<(Secrets, Inputs, &'a BundleFiles), Halt> {
    let files = BundleFiles::unpack(&custody.term.blobs, spec)?;
    let files = custody.files.get_or_init(|| files);
    earlier.iter().try_for_each(|written| files.apply(&written.changes))?;
    let secrets = await_secrets(session, custody)?;
    let variables: BTreeMap<_, _> = spec
        .variables
        .iter()
        .chain(&secrets.variables)
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect();
    let given = nigari_config::Inputs::from_values(
        variables.iter().map(|(name, value)| (name.into(), value.clone())),
    );
    let loaded = Config::from_snapshot(&spec.config, &given);
    let inputs = Inputs {
        config: Arc::new(loaded.value.ok_or(Halt::Failed(loaded.diagnostics))?),
        snapshot: spec.config.clone(),
        variables,
        plugins: spec.plugins.clone(),
        workspace: spec.origin.workspace.clone(),
        cwd: spec.places.cwd.clone(),
    };
    Ok((secrets, inputs, files))
}

fn await_secrets(session: &Session, custody: &ClusterCustody) -> Result<Secrets, Halt> {
    const LOOK_EVERY: Duration = Duration::from_millis(50);
    /// Long enough for a client that is merely reconnecting.
    const LOOKS_BEFORE_NOTICE: u32 = 100;
    let names = custody.entry.record().secrets.clone();
    let mut looks = 0u32;
    loop {
        match lock(&custody.live.secrets).clone() {
            Some(secrets) => return Ok(secrets),
            None if names.is_empty() => return Ok(Secrets::default()),
            None => looks = looks.saturating_add(1),
        }
        if looks == LOOKS_BEFORE_NOTICE {
            session.notice(format!(
                "A new coordinator has taken this run over, and waits for what is never stored: {}. Give them to \
                 `nigari runs attach`, with -var and -pass-env.",
                names.join(", ")
            ));
        }
        // After an interrupt, a client that is still there gets the time to reconnect and see the run to its end.
        if !session.pause(LOOK_EVERY) {
            match session.check() {
                Err(Halt::Interrupted) if looks < LOOKS_BEFORE_NOTICE => std::thread::sleep(LOOK_EVERY),
                halted => halted?,
            }
        }
    }
}
