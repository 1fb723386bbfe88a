//! `nigari verify`: plans with nigari and with OpenTofu or Terraform, and prints where they differ.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nigari_config::{Inputs, Registry, VariableFlag};
use nigari_coordinator::Goal;
use nigari_graph::{PlanMode, PlanOptions};
use nigari_render::Disagreement;

use crate::backend::StateArgs;
use crate::configuration;
use crate::context::Context;
use crate::error::{Error, OrFail, Result};
use crate::flags::{ExecutionArgs, InputArgs, LockArgs, PlanningArgs, RunArgs, VarArgs};
use crate::follow::{Presentation, follow};

const NO_PEER: &str = "Nothing to compare with";
const EXAMPLES: &str =
    "Exits with 0 if the plans are identical, 2 if they differ, and 1 if either tool fails.

Examples:
  nigari verify -var-file=production.tfvars
  nigari verify -with=terraform";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The program to compare with [default: the one that wrote the lock file, or tofu, or terraform]
    #[arg(long, value_name = "PROGRAM")]
    with: Option<PathBuf>,
    #[command(flatten)]
    variables: VarArgs,
    #[command(flatten)]
    lock: LockArgs,
    #[command(flatten)]
    execution: ExecutionArgs,
    #[command(flatten)]
    planning: PlanningArgs,
}

pub fn run(args: Args, context: &Context) -> Result {
    let Args { with, variables, lock, execution, planning } = args;
    let peer = match with {
        Some(named) if is_nigari(&named) => {
            let detail = format!("{} is nigari itself. Name OpenTofu or Terraform.", named.display());
            return Err(Error::new(NO_PEER, detail));
        }
        Some(named) => named,
        None => installed_peer(configuration::workdir(context).locked_registry())?,
    };
    let options = planning.options()?;
    let flags = peer_flags(&options, &variables, lock);

    let run =
        RunArgs { variables, input: InputArgs::default(), lock, state: StateArgs::default(), execution };
    let run = run.start(context, Presentation::silent(), Goal::Plan(options))?;
    let plan = follow(context, run, Presentation::silent()).into_plan()?;
    let config = configuration::of_plan(context, &plan, &Inputs::default())?;
    let ours = nigari_render::json::plan(&plan, &config).or_fail("Cannot show the plan")?;
    let theirs = peer_plan(&peer, flags)?;

    let name = peer.file_name().unwrap_or_default().to_string_lossy();
    let plans = [String::from_utf8_lossy(&ours), String::from_utf8_lossy(&theirs)];
    let found = nigari_render::disagreements([&plans[0], &plans[1]])
        .or_fail(format_args!("Cannot read the plan of {name}"))?;
    if found.is_empty() {
        context.ui.line(format_args!(
            "The plans of nigari and {name} are identical: {}",
            nigari_render::Tally::of(&plan).planned()
        ));
        return Ok(());
    }
    for Disagreement { place, sides } in &found {
        let [ours, theirs] = sides.each_ref().map(|side| side.as_deref().unwrap_or("(absent)"));
        context.ui.line(format_args!("{place}\n  {:>9}: {ours}\n  {name:>9}: {theirs}", "nigari"));
    }
    context.ui.line(format_args!("\nDifferences between the plans: {}.", found.len()));
    Err(Error::Exit(2))
}

/// Neither tool can use the providers that the other has locked.
fn installed_peer(locked: Option<Registry>) -> Result<PathBuf> {
    let (names, why) = match locked {
        Some(Registry::OpenTofu) => (&["tofu"][..], "The lock file is for OpenTofu. "),
        Some(Registry::Terraform) => (&["terraform"][..], "The lock file is for Terraform. "),
        None => (&["tofu", "terraform"][..], ""),
    };
    let folders: Vec<PathBuf> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let mut candidates = names.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
    candidates.find(|candidate| candidate.is_file() && !is_nigari(candidate)).ok_or_else(|| {
        let names = names.join(" or ");
        Error::new(
            NO_PEER,
            format!("{why}The PATH has no {names}, other than nigari itself. Name one with -with."),
        )
    })
}

/// Asks, since a link, a copy, a wrapper script and another release are all nigari.
fn is_nigari(program: &Path) -> bool {
    let answer = command(program).args(["version", "-json"]).output().ok();
    let version = answer.and_then(|answer| serde_json::from_slice::<serde_json::Value>(&answer.stdout).ok());
    version.is_some_and(|version| version.get("nigari_version").is_some())
}

fn peer_flags(options: &PlanOptions, variables: &VarArgs, lock: LockArgs) -> Vec<String> {
    let mut flags = vec![
        format!("-refresh={}", !options.skip_refresh),
        format!("-lock={}", lock.lock),
        format!("-lock-timeout={}ms", lock.lock_timeout.as_millis()),
    ];
    flags.extend(match options.mode {
        PlanMode::Normal => None,
        PlanMode::Destroy => Some("-destroy".to_owned()),
        PlanMode::RefreshOnly => Some("-refresh-only".to_owned()),
    });
    flags.extend(options.targets.iter().map(|target| format!("-target={target}")));
    flags.extend(options.excludes.iter().map(|target| format!("-exclude={target}")));
    flags.extend(options.replace.iter().map(|addr| format!("-replace={addr}")));
    flags.extend(variables.0.iter().map(|variable| match variable {
        VariableFlag::Var { name, value } => format!("-var={name}={value}"),
        VariableFlag::File(path) => format!("-var-file={}", path.display()),
    }));
    flags
}

/// The peer's plan as JSON. Its plan file is private, and is removed.
fn peer_plan(peer: &Path, flags: Vec<String>) -> Result<Vec<u8>> {
    let file = tempfile::NamedTempFile::new().or_fail("Cannot make a temporary file")?;
    let mut out = OsString::from("-out=");
    out.push(file.path());
    finish(
        peer,
        command(peer).args(["plan", "-input=false", "-no-color"]).args(flags).arg(out).stdout(Stdio::null()),
    )?;
    finish(peer, command(peer).args(["show", "-json", "-no-color"]).arg(file.path()))
}

/// Without `TF_CLI_ARGS*`, which would give the peer flags that our own plan did not have.
fn command(peer: &Path) -> Command {
    let mut command = Command::new(peer);
    for name in ["TF_CLI_ARGS", "TF_CLI_ARGS_plan", "TF_CLI_ARGS_show", "TF_CLI_ARGS_version"] {
        command.env_remove(name);
    }
    command
}

fn finish(peer: &Path, command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output().or_fail(format_args!("Cannot run {}", peer.display()))?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    Err(Error::new(
        format!("{} failed where nigari planned", peer.display()),
        String::from_utf8_lossy(&output.stderr).trim(),
    ))
}
