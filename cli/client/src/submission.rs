//! Turns a job into what a coordinator is sent.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use nigari_backend::LockInfo;
use nigari_bundle::{Packing, normalize};
use nigari_coordinator::cluster::wire::{NewRun, Places, Spec};
use nigari_coordinator::cluster::{Secrets, state_key};
use nigari_coordinator::recovery::{Archive, Bystander, Claim, Inspection};
use nigari_coordinator::{Goal, Job, unusable};
use nigari_graph::{Plugin, RunId};
use nigari_proto::cluster::Digest;
use nigari_state::State;
use nigari_value::Diagnostic;
use tempfile::NamedTempFile;

use super::home::Home;
use super::keys;
use super::{Client, Submission};

pub(super) struct Prepared {
    pub new: NewRun,
    pub secrets: Secrets,
    pub home: Home,
    pub bundle: NamedTempFile,
}

/// Packs the files; takes a state file's lock, and recovers the state from whatever only this machine knows of.
pub(super) fn prepare(
    client: &Client,
    run: RunId,
    mut job: Job,
    submission: Submission,
    bystander: &dyn Bystander,
) -> Result<Prepared, Diagnostic> {
    let modules = job.inputs.snapshot.folders().map(|folder| normalize(&job.dir.join(folder)));
    // A saved plan has its modules in it, and their folders need not be here.
    let modules = modules.filter(|folder| !matches!(job.goal, Goal::ApplySaved(_)) || folder.exists());
    let included = submission.include.iter().map(|path| normalize(&job.dir.join(path)));
    let bundled = Vec::from_iter(BTreeSet::from_iter(modules.chain(included).chain([job.dir.clone()])));
    let mut omitted = Home::own_files(&job.state);
    omitted.push(normalize(&job.dir.join(&submission.data_dir)));
    let (bundle, archive) = Packing { dir: &job.dir, bundled: &bundled, omitted: &omitted }.pack()?;

    let lock = job.lock_info(run);
    let mut home = claim(client, &job, &lock, &submission.archives, bystander)?;
    if let Some((_, state)) = home.file.as_mut().filter(|_| submission.detach) {
        // The file is about to be written, and the run has to build on the same lineage.
        state.ensure_lineage();
    }
    job.state.backend.pin();
    let encryption = keys::for_coordinator(&job.state)?;
    let (ephemeral, variables) = Secrets::split(&job.inputs);
    let new = NewRun {
        state_key: state_key(&job.state)?,
        lock,
        state: home.file.as_ref().map(|(_, state)| State::clone(state)),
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
                real_cwd: std::fs::canonicalize(&job.inputs.cwd).unwrap_or_else(|_| job.dir.clone()),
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
        bundle: archive,
    })
}

fn claim(
    client: &Client,
    job: &Job,
    info: &LockInfo,
    local: &[Box<dyn Archive>],
    bystander: &dyn Bystander,
) -> Result<Home, Diagnostic> {
    let mut home = Home::new(job.dir.clone(), job.state.clone());
    let cluster = client.archive(&job.state)?;
    let archives: Vec<&dyn Archive> =
        local.iter().map(Box::as_ref).chain([&cluster as &dyn Archive]).collect();
    let is_clear =
        |archive: &dyn Archive| matches!(archive.inspect(), Ok(Inspection::Free(found)) if found.is_empty());
    if job.state.is_local() || !local.iter().map(Box::as_ref).all(is_clear) {
        let mut store = job.state.open().map_err(unusable)?;
        let state = Claim { info, locking: job.locking, archives: &archives, bystander }.take(&mut *store)?;
        match job.state.is_local() {
            true => home.file = Some((store, state)),
            false => store.unlock().map_err(unusable)?,
        }
    }
    Ok(home)
}

/// The provider binaries that a coordinator must have.
pub(super) fn binaries(plugins: &[Arc<Plugin>]) -> Result<Vec<(Digest, PathBuf)>, Diagnostic> {
    let binary = |plugin: &Arc<Plugin>| {
        let mut digest = Digest([0; 32]);
        hex::decode_to_slice(&plugin.sha256, &mut digest.0).map_err(|_| {
            Diagnostic::error(format!("The provider {} has no checksum", plugin.source), "Run `nigari init`.")
        })?;
        Ok((digest, plugin.executable.clone()))
    };
    plugins.iter().map(binary).collect()
}
