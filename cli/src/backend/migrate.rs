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

fn is_copy(one: &State, other: &State) -> bool {
    one.lineage == other.lineage && one.same_content(other)
}

impl Migration<'_> {
    pub fn run(&self) -> Result {
        let names = self.from.workspaces().or_fail("Cannot list the workspaces of the old backend")?;
        let selected = workspace(self.context)?;
        let only = match self.to.naming() {
            Naming::Any | Naming::WithoutDefault => {
                let question = format!("Copy all workspaces to the backend \"{}\"?", self.to.kind);
                let effect = "Each overwrites any state that is there under its name.";
                let is_approved = self.ask_about_several(&names, &question, effect)?;
                let all = Self { consent: if is_approved { Consent::Given } else { self.consent }, ..*self };
                return names.iter().try_for_each(|name| all.copy_named(name, &selected));
            }
            Naming::DefaultOnly => DEFAULT_WORKSPACE.to_owned(),
            Naming::Only(name) => name,
        };
        if names.len() > 1 {
            let detail = format!(
                "The backend \"{}\" holds only one workspace. The others stay where they are.",
                self.to.kind
            );
            if self.to.kind != BackendKind::Cloud {
                self.ask_about_several(&names, &format!("Copy only the workspace \"{selected}\"?"), &detail)?;
            }
            self.context.ui.warn(format!("Only the workspace \"{selected}\" is copied"), detail);
        }
        let source = if let [single] = names.as_slice() { single } else { &selected };
        self.copy(&self.from.locate(source), &self.to.locate(&only))?;
        if selected == only { Ok(()) } else { select(self.context, &only) }
    }

    /// The one question for several workspaces, whose refusal ends the init. False if it was not asked.
    fn ask_about_several(&self, names: &[String], question: &str, effect: &str) -> Result<bool> {
        if names.len() < 2 || !matches!(self.consent, Consent::Ask) {
            return Ok(false);
        }
        for name in names {
            if read_state(self.context, &self.from.locate(name))?.is_empty() {
                continue;
            }
            let explanation = format!("The old backend has {}.\n{effect}", names.join(", "));
            return match self.context.ui.confirm(question, &explanation)? {
                true => Ok(true),
                false => Err(Error::new("The migration was cancelled", "The backend stays as it was.")),
            };
        }
        Ok(false)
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
        let state = read_state(self.context, from)?;
        if from_name == to_name || !state.is_empty() {
            to.provide().or_fail(FAILED)?;
        }
        if state.is_empty() || (from.is_local() && from_name == to_name) {
            return Ok(());
        }
        // Only the contents tell: two servers may use one name, and one state may have two names and one lock.
        if !self.retire_source && is_copy(&state, &read_state(self.context, to)?) {
            return Ok(());
        }
        self.remote_version.check(self.context, to)?;
        let mut source = hold_state(self.context, from, self.lock, OPERATION)?;
        let mut target = hold_state(self.context, to, self.lock, OPERATION)?;
        if !is_copy(&source.state, &target.state) {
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
