//! Turns a job into what a coordinator is sent.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use nigari_backend::LockInfo;
use nigari_bundle::normalize;
use nigari_coordinator::StateFile;
use nigari_coordinator::cluster::wire::{Answer, NewRun, Places, Question, Spec};
use nigari_coordinator::cluster::{Secrets, state_key};
use nigari_coordinator::recovery::{Archive, Claim, Inspection, Notifier};
use nigari_coordinator::{Job, unusable};
use nigari_graph::{Plugin, RunId};
use nigari_proto::cluster::{Bundle, Digest};
use nigari_value::Diagnostic;

use super::contents::{self, Contents};
use super::hints::Sent;
use super::home::Home;
use super::keys;
use super::{Client, ClusterArchive, Submission, beside_the_point};

pub(super) struct Prepared {
    pub new: NewRun,
    pub secrets: Secrets,
    pub home: Home,
    pub bundle: Upload,
    pub sent: Sent,
}

/// Takes a state file's lock, and recovers the state from whatever only this machine knows of; fetches the files of
/// earlier runs, and packs this one's.
pub(super) fn prepare(
    client: &Client,
    run: RunId,
    mut job: Job,
    submission: Submission,
    notifier: &dyn Notifier,
) -> Result<Prepared, Diagnostic> {
    let source = nigari_facts::Source::detect(&job.dir)
        .map_err(|why| Diagnostic::error("Invalid environment variable", why))?;
    let mut lock = job.lock_info(run);
    let mut home = claim(client, &mut job, &lock, &submission.archives, notifier)?;
    fetch_earlier_files(client, &home, &lock.who, &contents::bundled(&job, &submission), notifier)?;

    // Whatever changes here from now on is news to the run.
    lock.created = jiff::Timestamp::now();
    let real_cwd = std::fs::canonicalize(&job.inputs.cwd).unwrap_or_else(|_| job.dir.clone());
    let Contents { archive, bundled, outline } = contents::pack(run, &job, &submission, &real_cwd)?;
    contents::warn_of_links(&archive).into_iter().for_each(|warning| notifier.warn(warning));
    let bundle = Bundle { digest: archive.digest, root: archive.root, outline };
    let sent = Sent { dir: job.dir.clone(), paths: archive.paths };

    if let Some(file) = home.file.as_mut().filter(|_| submission.detach) {
        // The file is about to be written, and the run has to build on the same lineage.
        file.ensure_lineage();
    }
    job.state.backend.pin();
    let encryption = keys::for_coordinator(&job.state)?;
    let (ephemeral, variables) = Secrets::split(&job.inputs);
    let new = NewRun {
        state_key: state_key(&job.state)?,
        lock,
        source,
        state: home.file.as_ref().map(|file| file.state().clone()),
        spec: Spec {
            origin: job.origin(Some(job.rules.pool.clone()))?,
            goal: job.goal,
            config: job.inputs.snapshot,
            variables,
            plugins: job.inputs.plugins,
            is_encrypted: job.state.backend.encryption.state.encrypts(),
            backend: Some(job.state).filter(|state| !state.is_local()),
            locking: job.locking,
            rules: job.rules,
            max_providers: job.max_providers,
            bundle,
            places: Places {
                real_cwd,
                dir: job.dir,
                cwd: job.inputs.cwd,
                home: std::env::home_dir(),
                bundled,
            },
        },
    };
    Ok(Prepared {
        new,
        secrets: Secrets { variables: ephemeral, env: submission.env, encryption },
        home,
        bundle: Upload {
            digest: archive.digest,
            what: "the run's files".into(),
            source: Source::Bundle(archive.file),
        },
        sent,
    })
}

fn claim(
    client: &Client,
    job: &mut Job,
    info: &LockInfo,
    local: &[Box<dyn Archive>],
    notifier: &dyn Notifier,
) -> Result<Home, Diagnostic> {
    let mut home = Home::new(job.dir.clone(), job.state.clone());
    let declared = job.inputs.config.root().variables.iter();
    home.ephemeral =
        declared.filter(|(_, variable)| variable.ephemeral).map(|(name, _)| name.to_string()).collect();
    let cluster =
        ClusterArchive { client: client.clone(), state_key: state_key(&job.state)?, tells_of_files: false };
    let archives: Vec<&dyn Archive> =
        local.iter().map(Box::as_ref).chain([&cluster as &dyn Archive]).collect();
    let is_clear =
        |archive: &dyn Archive| matches!(archive.inspect(), Ok(Inspection::Free(found)) if found.is_empty());
    if job.state.is_local() || !local.iter().map(Box::as_ref).all(is_clear) {
        let mut store = job.open_state()?;
        let state = Claim { info, locking: job.locking, archives: &archives, notifier }.take(&mut *store)?;
        match job.state.is_local() {
            true => home.file = Some(StateFile::new(store, state)),
            false => store.unlock().map_err(unusable)?,
        }
    }
    Ok(home)
}

/// Nobody has asked for these, so they may go only where this command's own run could write.
fn fetch_earlier_files(
    client: &Client,
    home: &Home,
    who: &str,
    bundled: &[PathBuf],
    notifier: &dyn Notifier,
) -> Result<(), Diagnostic> {
    let question =
        Question::Files { state_key: state_key(&home.state)?, who: who.into(), dir: home.dir.clone() };
    let Answer::Files(waiting) = client.ask(question)? else { return Err(beside_the_point()) };
    for (run, files) in waiting {
        let is_covered = |path: &PathBuf| bundled.iter().any(|top| normalize(path).starts_with(top));
        let problems = files.bundled.iter().all(is_covered).then(|| home.receive(&files, None));
        let has_arrived = problems.as_ref().is_some_and(|problems| !problems.has_errors());
        for problem in problems.into_iter().flatten() {
            notifier.warn(Diagnostic::warning(problem.summary.clone(), problem.detail.clone()));
        }
        if has_arrived {
            client.ask(Question::Fetched(run))?;
            notifier.notice(format!("Fetched the files that run {run} changed."));
        } else {
            notifier.notice(files_wait(run));
        }
    }
    Ok(())
}

pub(super) fn files_wait(run: RunId) -> String {
    format!("Run {run} changed files that are not here yet. `nigari runs attach {run}` fetches them.")
}

/// A file that a coordinator must have.
pub(super) struct Upload {
    pub digest: Digest,
    /// For people.
    pub what: String,
    pub source: Source,
}

pub(super) enum Source {
    Provider(PathBuf),
    Bundle(File),
}

/// The provider binaries that a coordinator must have.
pub(super) fn binaries(plugins: &[Arc<Plugin>]) -> Result<Vec<Upload>, Diagnostic> {
    let binary = |plugin: &Arc<Plugin>| {
        let digest = plugin.sha256.parse().map_err(|_| {
            Diagnostic::error(format!("The provider {} has no checksum", plugin.source), "Run `nigari init`.")
        })?;
        let (what, source) =
            (format!("the provider {}", plugin.source), Source::Provider(plugin.executable.clone()));
        Ok(Upload { digest, what, source })
    };
    plugins.iter().map(binary).collect()
}
