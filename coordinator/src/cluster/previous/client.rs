//! A client of the previous release that submits or follows a run.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nigari_backend::{BackendKind, StateLocation};
use nigari_graph::RunId;
use nigari_proto::cluster::{Closed, Digest, FileChange, FileContent};
use nigari_run::evaluation::Written;
use nigari_run::wire::{self, FromClient, NewRun, Role, RunFiles, Secrets};
use nigari_run::{Event, Goal, IdKey, Step, Verdict};
use nigari_state::State;
use nigari_value::Diagnostic;
use serde::Serialize;
use tokio::task::block_in_place;

use super::{Translation, needs_upgrade, plan, with_doubts};
use crate::cluster::Blobs;

#[derive(Serialize)]
pub enum ToClient {
    Joined,
    Event(Event),
    Snapshot { version: u64, base: (String, u64), state: State },
    Parting { files: Vec<Written>, bundled: Vec<PathBuf>, rescue: Option<State> },
}

pub struct Client {
    blobs: Arc<Blobs>,
    has_plan: bool,
}

impl Translation for Client {
    type FromPeer = FromClient;
    type ToPeer = ToClient;
    type ToLeader = FromClient;
    type FromLeader = wire::ToClient;

    fn hear(&mut self, mut message: FromClient, batch: &mut Vec<FromClient>) -> Result<(), Closed> {
        if let FromClient::Join { run, new: Some(new), secrets, role } = &mut message
            && let Some(new) = Arc::get_mut(new)
        {
            vet(new, *role).map_err(|why| Closed::Refused(needs_upgrade(&why)))?;
            block_in_place(|| {
                if let Some(digest) = self.own_bundle(new.spec.bundle.digest, *run) {
                    new.spec.bundle.digest = digest;
                }
                if let Some(name) = full_name(new, secrets) {
                    new.state_key = name;
                }
            });
        }
        batch.push(message);
        Ok(())
    }

    fn say(&mut self, message: wire::ToClient, batch: &mut Vec<ToClient>) -> Result<(), Closed> {
        let message = match message {
            wire::ToClient::Joined => ToClient::Joined,
            wire::ToClient::Event(event) => ToClient::Event(self.event(event, batch)?),
            wire::ToClient::Snapshot { version, base, state } => {
                ToClient::Snapshot { version, base, state: with_doubts(state) }
            }
            wire::ToClient::Parting { files: RunFiles { mut written, bundled, .. }, rescue } => {
                batch.extend(take_outside(&mut written).map(report));
                ToClient::Parting { files: written, bundled, rescue: rescue.map(with_doubts) }
            }
        };
        batch.push(message);
        Ok(())
    }
}

impl Client {
    pub(in crate::cluster) fn new(blobs: Arc<Blobs>) -> Self {
        Self { blobs, has_plan: false }
    }

    /// A bundle goes when its run ends, and such a client gives runs with the same files the same one. So each gets a
    /// copy that differs after the archive's end.
    fn own_bundle(&self, shared: Digest, run: RunId) -> Option<Digest> {
        let own = [&self.blobs.read(shared).ok()?[..], run.to_string().as_bytes()].concat();
        self.blobs.write(&own).ok().map(|()| Digest::of(&own))
    }

    /// What has to be said ahead of it goes into `batch`.
    fn event(&mut self, event: Event, batch: &mut Vec<ToClient>) -> Result<Event, Closed> {
        Ok(match event {
            Event::Planned { round, plan, awaits_approval } => {
                self.has_plan = true;
                let plan = plan::of_version_1(&plan).map_err(|why| Closed::Refused(needs_upgrade(&why)))?;
                Event::Planned { round, plan: plan.into(), awaits_approval }
            }
            // Such a client would take a plan that has not come for one without changes.
            Event::Finished(mut end)
                if end.verdict == Verdict::Succeeded && end.applied.is_none() && !self.has_plan =>
            {
                let detail = "The run has ended, and its plan is larger than the cluster keeps. Plan again.";
                batch.push(report(Diagnostic::error("The plan did not arrive", detail)));
                end.verdict = Verdict::Failed;
                Event::Finished(end)
            }
            Event::Began { key, step, worker } => Event::Began { key, step: without_name(step), worker },
            Event::Ended { key, step, succeeded, id, id_key, elapsed } => {
                let id = id.filter(|_| matches!(id_key, IdKey::Id));
                Event::Ended { key, step: without_name(step), succeeded, id, id_key, elapsed }
            }
            Event::Notice(_)
            | Event::Output { .. }
            | Event::Progress(_)
            | Event::Pace(_)
            | Event::Diagnostics(_)
            | Event::Finished(_)
            | Event::Detached(_) => event,
        })
    }
}

/// Refuses an apply whose state file could not tell what has been created.
fn vet(new: &NewRun, role: Role) -> Result<(), String> {
    let Some(state) = new.state.as_ref().filter(|_| !matches!(new.spec.goal, Goal::Plan(_))) else {
        return Ok(());
    };
    match &state.notes.unfinished {
        Some(note) => Err(format!(
            "The state file was written by run {}, which did not finish, and what that may have created was not read",
            note.run
        )),
        None if role == Role::Onlooker => {
            Err("With -detach, nothing in the state file would show that a run goes on without it".into())
        }
        None => Ok(()),
    }
}

/// The name that today's clients have for the state, so that their runs and this one keep each other out.
fn full_name(new: &NewRun, secrets: &Secrets) -> Option<String> {
    let has_variants = |it: &StateLocation| matches!(it.backend.kind, BackendKind::Http | BackendKind::S3);
    let mut location = new.spec.backend.clone().filter(has_variants)?;
    location.backend.env = secrets.env.clone();
    location.backend.confine().ok()?;
    location.name_in_cluster().ok().filter(|name| StateLocation::is_same_name(&new.state_key, name))
}

/// Such a client would show a name as an id.
fn without_name(step: Arc<Step>) -> Arc<Step> {
    let Step { addr, deposed, activity, id_key: IdKey::Name, .. } = &*step else { return step };
    Arc::new(Step {
        addr: addr.clone(),
        deposed: *deposed,
        activity: activity.clone(),
        id: None,
        id_key: IdKey::Id,
    })
}

/// Takes out the files that were written on a worker's own disk, and warns of them.
fn take_outside(written: &mut [Written]) -> Option<Diagnostic> {
    let mut paths = BTreeSet::new();
    for Written { changes, .. } in written {
        let (outside, inside): (Vec<FileChange>, _) =
            changes.iter().cloned().partition(|change| matches!(change.content, FileContent::Outside));
        paths.extend(
            outside.iter().map(|change| format!("\n  {}", Path::new("/").join(&change.path).display())),
        );
        *changes = inside.into();
    }
    (!paths.is_empty()).then(|| {
        let detail = format!("They are on a worker's own disk:{}", String::from_iter(paths));
        Diagnostic::warning("The run wrote files that did not come back", detail)
    })
}

fn report(diagnostic: Diagnostic) -> ToClient {
    ToClient::Event(Event::Diagnostics(diagnostic.into()))
}
