//! The backend's part of `init`: completes the `backend` block, moves states if it has changed, and records it.

use std::collections::BTreeMap;
use std::path::Path;

use clap::ArgAction;
use nigari_backend::{BackendConfig, BackendKind, BackendRecord, DEFAULT_WORKSPACE, Naming};
use nigari_config::{BackendArguments, RootModule, read_text};
use nigari_lang::{evaluate_constant, parse_expression, parse_file};
use nigari_value::{ArcStr, Sources, Value};

use super::migrate::{Consent, Migration};
use super::{CHANGE_ADVICE, RemoteVersionArgs, configure, implied, recorded, selection, workspace};
use crate::context::Context;
use crate::error::{Error, OrFail, Result};
use crate::flags::{InputArgs, LockArgs};

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Backend")]
pub struct InitArgs {
    /// Set up the backend; also spelt -cloud
    #[arg(long, alias = "cloud", action = ArgAction::Set, default_value_t = true, value_name = "BOOL")]
    backend: bool,
    /// More arguments for the backend block: a file of them, or one as NAME=VALUE
    #[arg(long, value_name = "FILE|NAME=VALUE")]
    backend_config: Vec<String>,
    /// Use the backend as it is now configured, and copy no state from the old one
    #[arg(long, conflicts_with = "migrate_state")]
    reconfigure: bool,
    /// Copy the states to the backend as it is now configured
    #[arg(long)]
    migrate_state: bool,
    /// As -migrate-state, without asking
    #[arg(long)]
    force_copy: bool,
    #[command(flatten)]
    remote_version: RemoteVersionArgs,
}

impl InitArgs {
    pub fn is_enabled(&self) -> bool {
        self.backend
    }

    /// Whether it takes the backend's arguments from what it is given, and keeps none from an earlier `init`.
    pub(super) fn configures_anew(&self) -> bool {
        self.backend && (self.reconfigure || !self.backend_config.is_empty())
    }

    /// For one root of many, whose own `overrides` come first. The flags' files start from `top`.
    pub fn for_root(&self, overrides: &[String], top: &Path) -> Self {
        let flags = self.backend_config.iter().map(|text| match text.is_empty() || text.contains('=') {
            true => text.clone(),
            false => top.join(text).to_string_lossy().into_owned(),
        });
        Self { backend_config: overrides.iter().cloned().chain(flags).collect(), ..self.clone() }
    }
}

pub fn init(
    context: &Context,
    root: &RootModule,
    args: &InitArgs,
    input: InputArgs,
    lock: LockArgs,
) -> Result {
    if !args.backend {
        return Ok(());
    }
    let old = if args.reconfigure { None } else { recorded(context)? };
    let new = match root.backend_arguments()? {
        Some(block) => Some(wanted(context, root, block, &args.backend_config, old.as_ref())?),
        None if args.backend_config.is_empty() => None,
        None => {
            context
                .ui
                .warn("-backend-config has no effect", "The configuration has no backend block to complete.");
            None
        }
    };
    let backend_of = |record: &Option<BackendRecord>| match record {
        Some(record) => Ok(record.config.clone()),
        None => implied(context),
    };
    let encryption = crate::encryption::of(context, root)?;
    crate::encryption::rehearse(&encryption)?;
    let (from, to) =
        (backend_of(&old)?.encrypted(encryption.clone()), backend_of(&new)?.encrypted(encryption));
    let changed = old.is_some() != new.is_some() || !from.same_arguments(&to);
    // A cloud block needs no flag, and a change to it only points at other workspaces.
    let is_cloud = to.kind == BackendKind::Cloud;
    let changed = changed && !(is_cloud && from.kind == BackendKind::Cloud);
    if changed && old.is_some() && !is_cloud && !args.migrate_state && !args.force_copy {
        return Err(Error::new("The backend has changed", CHANGE_ADVICE));
    }
    if new.is_some() {
        probe(&to).or_fail(format_args!("Cannot use the backend \"{}\"", to.kind))?;
    }
    if changed {
        let consent = match (args.force_copy, input.enabled()) {
            (true, _) => Consent::Given,
            (false, true) => Consent::Ask,
            (false, false) => Consent::Unavailable,
        };
        let (remote_version, retire_source) = (args.remote_version, old.is_none());
        Migration { context, from: &from, to: &to, consent, input, lock, remote_version, retire_source }
            .run()?;
    }

    const SUMMARY: &str = "Cannot record the backend";
    let Some(record) = new else { return BackendRecord::remove(&context.data()).or_fail(SUMMARY) };
    record.save(&context.data()).or_fail(SUMMARY)?;
    context.ui.line(format_args!("Using the backend \"{}\".", to.kind));
    match to.naming() {
        Naming::Only(_) | Naming::WithoutDefault => selection::settle(context, &to, input),
        // A selection left over from another backend would plan against an empty state.
        Naming::Any if selection::dictated(context).is_none() && workspace(context)? != DEFAULT_WORKSPACE => {
            selection::settle(context, &to, input)
        }
        Naming::Any | Naming::DefaultOnly => Ok(()),
    }
}

/// The backend that the directory has, or else the one that `init` with these `overrides` would give it.
pub fn expected(context: &Context, root: &RootModule, overrides: &[String]) -> Result<BackendConfig> {
    let Some(block) = root.backend_arguments()? else { return implied(context) };
    let bare = configure(context, &block)?;
    match recorded(context)?.filter(|record| record.is_for(&bare)) {
        Some(record) => Ok(record.config),
        None => Ok(wanted(context, root, block, overrides, None)?.config),
    }
}

/// The record for `block`. Without new overrides, an unchanged block keeps the earlier ones.
pub(super) fn wanted(
    context: &Context,
    root: &RootModule,
    mut block: BackendArguments,
    overrides: &[String],
    old: Option<&BackendRecord>,
) -> Result<BackendRecord> {
    let bare = configure(context, &block)?;
    if bare.kind == BackendKind::Cloud && !overrides.is_empty() {
        let detail = "It does not apply to a cloud block. Edit the block, or set the TF_CLOUD_* variables.";
        return Err(Error::new("Invalid -backend-config", detail));
    }
    if let Some(old) = old.filter(|old| overrides.is_empty() && old.is_for(&bare)) {
        return Ok(BackendRecord::new(&bare, old.config.clone()));
    }
    for text in overrides.iter().filter(|text| !text.is_empty()) {
        block.arguments.extend(match text.split_once('=') {
            Some((name, value)) => [(name.trim().into(), flag_value(bare.kind, name.trim(), value)?)].into(),
            None => file_values(context, root, bare.kind, text)?,
        });
    }
    let config =
        BackendConfig::new(bare.kind, &block.arguments, &context.dir).or_fail("Invalid -backend-config")?;
    Ok(BackendRecord::new(&bare, config))
}

fn flag_value(kind: BackendKind, name: &str, text: &str) -> Result<Value> {
    if !BackendConfig::takes_structure(kind, name) {
        return Ok(Value::string(text));
    }
    Ok(evaluate_constant(&parse_expression(&format!("-backend-config={name}").into(), text)?)?)
}

fn file_values(
    context: &Context,
    root: &RootModule,
    kind: BackendKind,
    name: &str,
) -> Result<BTreeMap<ArcStr, Value>> {
    let text = read_text(&context.dir.join(name), name)?;
    let name = ArcStr::from(name);
    let mut sources = Sources::default();
    sources.insert(name.clone(), text.clone());
    context.ui.add_sources(&sources);
    Ok(root.backend_values(kind.as_str(), &parse_file(&name, &text)?)?)
}

/// Fails now, rather than in the first plan, if arguments are missing or the backend cannot be reached.
fn probe(backend: &BackendConfig) -> nigari_backend::Result<()> {
    let location = match backend.naming() {
        Naming::Any | Naming::WithoutDefault => return backend.workspaces().map(drop),
        Naming::DefaultOnly => backend.locate(DEFAULT_WORKSPACE),
        Naming::Only(name) => backend.locate(&name),
    };
    location.provide()?;
    location.open()?.read().map(drop)
}
