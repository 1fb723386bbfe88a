//! Copies states from one backend to another, with both locked.

use nigari_backend::{BackendConfig, BackendKind, DEFAULT_WORKSPACE, Naming, StateLocation};
use nigari_state::State;

use super::selection::ask_name;
use super::{RemoteVersionArgs, select, workspace};
use crate::context::Context;
use crate::engine::{hold_state, read_state};
use crate::error::{Error, OrFail, Result};
use crate::flags::{InputArgs, LockArgs};

const OPERATION: &str = "migration";
const FAILED: &str = "Cannot copy the state";

/// Whether a state may be copied.
#[derive(Clone, Copy)]
pub(super) enum Consent {
    Given,
    Ask,
    Unavailable,
}

pub(super) struct Migration<'a> {
    pub context: &'a Context,
    pub from: &'a BackendConfig,
    pub to: &'a BackendConfig,
    pub consent: Consent,
    pub input: InputArgs,
    pub lock: LockArgs,
    pub remote_version: RemoteVersionArgs,
    /// Renames the files of a directory that had no backend block, or each later init would offer them again.
    pub retire_source: bool,
}

impl Migration<'_> {
    pub fn run(&self) -> Result {
        let names = self.from.workspaces().or_fail("Cannot list the workspaces of the old backend")?;
        let selected = workspace(self.context)?;
        let only = match self.to.naming() {
            Naming::Any | Naming::WithoutDefault => {
                return names.iter().try_for_each(|name| self.copy_named(name, &selected));
            }
            Naming::DefaultOnly => DEFAULT_WORKSPACE.to_owned(),
            Naming::Only(name) => name,
        };
        if names.len() > 1 {
            let detail = format!(
                "The backend \"{}\" holds only one workspace. The others stay where they are.",
                self.to.kind
            );
            self.context.ui.warn(format!("Only the workspace \"{selected}\" is copied"), detail);
        }
        let source = if let [single] = names.as_slice() { single } else { &selected };
        self.copy(&self.from.locate(source), &self.to.locate(&only))?;
        if selected == only { Ok(()) } else { select(self.context, &only) }
    }

    /// Keeps the workspace's name if the new backend allows it.
    fn copy_named(&self, name: &str, selected: &str) -> Result {
        let from = self.from.locate(name);
        // A cloud block knows the remote backend's workspaces by their whole names.
        let whole = from.remote_name().or_fail(FAILED)?.filter(|_| self.to.kind == BackendKind::Cloud);
        let new_name = match whole {
            Some(whole) => whole,
            None if name != DEFAULT_WORKSPACE || self.to.naming() == Naming::Any => name.to_owned(),
            None if read_state(self.context, &from)?.is_empty() => return Ok(()),
            None if self.input.enabled() => ask_name(
                self.context,
                "The new backend has no default workspace. What shall this one be called there?",
            )?,
            None => {
                let detail = "The new backend has no default workspace. Run init with input enabled to rename this one.";
                return Err(Error::new(FAILED, detail));
            }
        };
        self.copy(&from, &self.to.locate(&new_name))?;
        if name == selected && new_name != name { select(self.context, &new_name) } else { Ok(()) }
    }

    fn copy(&self, from: &StateLocation, to: &StateLocation) -> Result {
        let (from_name, to_name) = (from.key().or_fail(FAILED)?, to.key().or_fail(FAILED)?);
        if from_name == to_name {
            return to.provide().or_fail(FAILED);
        }
        if read_state(self.context, from)?.is_empty() {
            return Ok(());
        }
        to.provide().or_fail(FAILED)?;
        self.remote_version.check(self.context, to)?;
        let mut source = hold_state(self.context, from, self.lock, OPERATION)?;
        let mut target = hold_state(self.context, to, self.lock, OPERATION)?;
        let is_there =
            source.state.lineage == target.state.lineage && source.state.same_content(&target.state);
        if !is_there {
            if !self.approved(&from_name, &to_name, &target.state)? {
                self.context.ui.line(format_args!("{from_name} was not copied."));
                return target.release().and(source.release());
            }
            target.store.write(&source.state).or_fail(FAILED)?;
            self.context.ui.line(format_args!("Copied {from_name} to {to_name}."));
        }
        if let Some(file) = from.file().filter(|_| self.retire_source) {
            if source.store.is_outdated() {
                source.store.write(&source.state).or_fail("Cannot encrypt the old state file")?;
            }
            std::fs::rename(&file, file.with_added_extension("backup"))
                .or_fail("Cannot rename the old state file")?;
        }
        target.release().and(source.release())
    }

    fn approved(&self, from: &str, to: &str, existing: &State) -> Result<bool> {
        let effect = match existing.instances().count() {
            _ if existing.is_empty() => "The destination is empty.".to_owned(),
            count => format!(
                "That overwrites a state with {count} resource instance(s), at serial {}.",
                existing.serial
            ),
        };
        match self.consent {
            Consent::Given => Ok(true),
            Consent::Ask => self.context.ui.confirm(&format!("Copy {from} to {to}?"), &effect),
            Consent::Unavailable => Err(Error::new(
                "Copying the state needs approval",
                format!(
                    "{from} would be copied to {to}. {effect} Input is disabled; add -force-copy to approve."
                ),
            )),
        }
    }
}
