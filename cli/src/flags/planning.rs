//! The flags that decide what a plan proposes.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{ArgAction, Args, ValueEnum};
use nigari_graph::{Dependencies, PlanMode, PlanOptions, Refresh};
use nigari_value::addr::{InstanceAddr, Mode, Target};

use crate::error::{Error, OrFail, Result};

#[derive(Args, Clone)]
#[command(next_help_heading = "Planning")]
pub struct PlanningArgs {
    /// Plan to destroy every object
    #[arg(long, conflicts_with = "refresh_only")]
    pub destroy: bool,
    /// Plan only to record in the state what has changed outside
    #[arg(long)]
    pub refresh_only: bool,
    /// Read each object before planning it
    #[arg(long, action = ArgAction::Set, default_value_t = true, value_name = "BOOL", hide_possible_values = true)]
    pub refresh: bool,
    /// Read only the objects that would change, those that they read, and those that `drift` has found
    #[arg(long)]
    pub minimal_refresh: bool,
    /// With -minimal-refresh, also read the objects that were last read this long ago, such as 24h
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    pub refresh_older_than: Option<Duration>,
    /// Replace this instance even if it need not change
    #[arg(long, value_name = "ADDRESS")]
    pub replace: Vec<InstanceAddr>,
    /// Plan only this, and what it depends on
    #[arg(long, value_name = "ADDRESS")]
    pub target: Vec<Target>,
    /// Read targets from a file, one a line
    #[arg(long, value_name = "FILE")]
    pub target_file: Vec<PathBuf>,
    /// Plan all but this, and what depends on it
    #[arg(long, value_name = "ADDRESS", conflicts_with_all = ["target", "target_file"])]
    pub exclude: Vec<Target>,
    /// Read exclusions from a file, one a line
    #[arg(long, value_name = "FILE", conflicts_with_all = ["target", "target_file"])]
    pub exclude_file: Vec<PathBuf>,
    /// What a reference such as a[each.key] waits for
    #[arg(long, value_enum, default_value_t = Waits::Auto, value_name = "WHAT")]
    pub dependencies: Waits,
    /// Leave for a later plan what cannot be planned yet, instead of failing
    #[arg(long)]
    pub allow_deferral: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Waits {
    /// That one instance, unless the block has a provisioner or writes files
    Auto,
    /// That one instance
    Instance,
    /// The whole block, in exactly OpenTofu's order
    Block,
}

impl PlanningArgs {
    pub fn options(&self) -> Result<PlanOptions> {
        let mode = match (self.destroy, self.refresh_only) {
            (true, true) => return Err(Error::conflict("A plan cannot both destroy and only refresh.")),
            (true, false) => PlanMode::Destroy,
            (false, true) => PlanMode::RefreshOnly,
            (false, false) => PlanMode::Normal,
        };
        if mode == PlanMode::RefreshOnly && !self.refresh {
            return Err(Error::conflict("-refresh=false leaves nothing for -refresh-only to do."));
        }
        if mode != PlanMode::Normal && !self.replace.is_empty() {
            return Err(Error::conflict("-replace does not go with -destroy or -refresh-only."));
        }
        if let Some(addr) = self.replace.iter().find(|addr| addr.resource.mode != Mode::Managed) {
            return Err(Error::new("Invalid -replace", format!("{addr} is not a managed resource.")));
        }
        Ok(PlanOptions {
            mode,
            skip_refresh: !self.refresh,
            targets: with_files(&self.target, &self.target_file)?,
            excludes: with_files(&self.exclude, &self.exclude_file)?,
            replace: self.replace.clone(),
            dependencies: match self.dependencies {
                Waits::Auto => Dependencies::Auto,
                Waits::Instance => Dependencies::Instance,
                Waits::Block => Dependencies::Block,
            },
            allow_deferral: self.allow_deferral,
            through_plan: false,
            refresh: self.objects_to_read()?,
            planned_states: Vec::new(),
            follows: None,
            timestamp: None,
        })
    }

    fn objects_to_read(&self) -> Result<Refresh> {
        match (self.minimal_refresh, self.refresh_older_than) {
            (false, None) => Ok(Refresh::Full),
            (false, Some(_)) => Err(Error::conflict("-refresh-older-than goes only with -minimal-refresh.")),
            _ if !self.refresh => Err(Error::conflict("-minimal-refresh does not go with -refresh=false.")),
            _ if self.refresh_only => Err(Error::conflict(
                "-minimal-refresh does not go with -refresh-only or `refresh`, which read every object.",
            )),
            (true, older_than) => Ok(Refresh::Minimal { older_than }),
        }
    }

    /// A saved plan is applied as it is, so a flag may only repeat what it was made with.
    pub fn check_against(&self, saved: &PlanOptions) -> Result {
        let given = self.options()?;
        let differences = [
            ("-destroy or -refresh-only", given.mode != PlanMode::Normal && given.mode != saved.mode),
            ("-refresh", given.skip_refresh && !saved.skip_refresh),
            ("-minimal-refresh", given.refresh.is_minimal() && !saved.refresh.is_minimal()),
            ("-refresh-older-than", self.refresh_older_than.is_some() && given.refresh != saved.refresh),
            ("-target", !given.targets.is_empty() && given.targets != saved.targets),
            ("-exclude", !given.excludes.is_empty() && given.excludes != saved.excludes),
            ("-replace", !given.replace.is_empty() && given.replace != saved.replace),
            ("-dependencies", self.dependencies != Waits::Auto && given.dependencies != saved.dependencies),
            ("-allow-deferral", given.allow_deferral && !saved.allow_deferral),
        ];
        match differences.into_iter().find(|(_, differs)| *differs) {
            Some((flag, _)) => {
                Err(Error::conflict(format!("{flag} cannot change a saved plan. Give it to `nigari plan`.")))
            }
            None => Ok(()),
        }
    }
}

fn with_files(given: &[Target], files: &[PathBuf]) -> Result<Vec<Target>> {
    let mut targets = given.to_vec();
    for file in files {
        targets.extend(read_targets(file)?);
    }
    Ok(targets)
}

fn read_targets(path: &Path) -> Result<Vec<Target>> {
    let name = path.to_string_lossy();
    let text = nigari_config::read_text(path, &name)?;
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
    lines
        .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
        .map(|(line, number)| line.parse().or_fail(format_args!("Invalid address at {name}:{number}")))
        .collect()
}
