//! `nigari workspace`: several states for one configuration.

use std::path::PathBuf;

use nigari_backend::{BackendConfig, DEFAULT_WORKSPACE, StateLocation};
use nigari_state::State;
use nigari_value::addr::Mode;

use crate::backend::{self, workspace_override};
use crate::configuration::Directory;
use crate::context::Context;
use crate::engine::hold_state;
use crate::error::{Error, OrFail, Result};
use crate::flags::{LockArgs, Streamed, VarArgs};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the workspaces
    List(Streamed<VarArgs>),
    /// Print the selected workspace's name
    Show(Streamed<VarArgs>),
    /// Create a workspace and select it
    New(Streamed<NewArgs>),
    /// Select a workspace
    Select(Streamed<SelectArgs>),
    /// Delete a workspace and its state
    Delete(Streamed<DeleteArgs>),
}

#[derive(clap::Args)]
struct Subject {
    name: String,
    #[command(flatten)]
    lock: LockArgs,
    #[command(flatten)]
    variables: VarArgs,
}

#[derive(clap::Args)]
struct NewArgs {
    #[command(flatten)]
    subject: Subject,
    /// Start it with the content of this state file
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
}

#[derive(clap::Args)]
struct SelectArgs {
    #[command(flatten)]
    subject: Subject,
    /// Create it if it does not exist
    #[arg(long)]
    or_create: bool,
}

#[derive(clap::Args)]
struct DeleteArgs {
    #[command(flatten)]
    subject: Subject,
    /// Delete it even if it has objects, which are then forgotten
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args, context: &Context) -> Result {
    match args.command {
        Command::List(args) => args.run(context, list),
        Command::Show(args) => {
            args.run(context, |_, context| backend::workspace(context).map(|name| context.ui.line(name)))
        }
        Command::New(args) => args.run(context, new),
        Command::Select(args) => args.run(context, select),
        Command::Delete(args) => args.run(context, delete),
    }
}

fn workspaces(variables: &VarArgs, context: &Context) -> Result<(BackendConfig, Vec<String>)> {
    let backend = backend::current(context, &Directory::open(context, variables)?.root)?;
    let names = backend.workspaces().or_fail("Cannot list the workspaces")?;
    Ok((backend, names))
}

impl Subject {
    /// Where the workspace's state is, and whether the workspace exists.
    fn locate(&self, context: &Context) -> Result<(StateLocation, bool)> {
        let (backend, names) = workspaces(&self.variables, context)?;
        let location = backend.locate(&self.name);
        location.key().or_fail("Invalid workspace")?;
        Ok((location, names.contains(&self.name)))
    }

    fn check_selectable(&self) -> Result {
        match workspace_override().filter(|forced| *forced != self.name) {
            Some(forced) => Err(Error::new(
                format!("Cannot select the workspace \"{}\"", self.name),
                format!("TF_WORKSPACE selects \"{forced}\". Unset it first."),
            )),
            None => Ok(()),
        }
    }

    fn missing(&self) -> Error {
        let detail = format!("Workspace \"{}\" doesn't exist. See \"nigari workspace list\".", self.name);
        Error::new("No such workspace", detail)
    }

    fn create(&self, location: &StateLocation, content: State, context: &Context) -> Result {
        location.provide().or_fail("Cannot create the workspace")?;
        let mut held = hold_state(context, location, self.lock, "workspace-new")?;
        // Somebody else may have created and used it since it was listed.
        if held.state.is_empty() {
            let mut state = content;
            state.lineage.clear();
            state.follow(&held.state);
            held.store.write(&state).or_fail("Cannot create the workspace")?;
        }
        held.release()?;
        backend::select(context, &self.name)?;
        context.ui.line(format_args!("Created and selected the workspace \"{}\".", self.name));
        Ok(())
    }
}

fn list(variables: VarArgs, context: &Context) -> Result {
    let (selected, names) = (backend::workspace(context)?, workspaces(&variables, context)?.1);
    let fields = serde_json::json!({ "workspaces": names, "current_workspace": selected });
    context.ui.messages(|stream| stream.message("workspace_list", "list of workspaces", fields));
    let line = |name: &String| format!("{} {name}\n", if *name == selected { '*' } else { ' ' });
    context.ui.text(names.iter().map(line).collect::<String>() + "\n");
    Ok(())
}

fn new(NewArgs { subject, state }: NewArgs, context: &Context) -> Result {
    subject.check_selectable()?;
    let (location, exists) = subject.locate(context)?;
    if exists {
        let summary = format!("Workspace \"{}\" already exists", subject.name);
        return Err(Error::new(summary, "Use \"nigari workspace select\"."));
    }
    let content =
        state.map(|path| super::state::read_file(context, &path, &subject.variables)).transpose()?;
    subject.create(&location, content.unwrap_or_default(), context)
}

fn select(SelectArgs { subject, or_create }: SelectArgs, context: &Context) -> Result {
    subject.check_selectable()?;
    match subject.locate(context)? {
        (_, true) => backend::select(context, &subject.name)?,
        (location, false) if or_create => return subject.create(&location, State::default(), context),
        (_, false) => return Err(subject.missing()),
    }
    context.ui.line(format_args!("Selected the workspace \"{}\".", subject.name));
    Ok(())
}

fn delete(DeleteArgs { subject, force }: DeleteArgs, context: &Context) -> Result {
    let name = &subject.name;
    let refuse = |reason: &str| Error::new(format!("Cannot delete the workspace \"{name}\""), reason);
    let (location, true) = subject.locate(context)? else { return Err(subject.missing()) };
    if name == DEFAULT_WORKSPACE {
        return Err(refuse("Every backend has it."));
    }
    if *name == backend::workspace(context)? {
        return Err(refuse("It is selected. Select another one first."));
    }
    let mut held = hold_state(context, &location, subject.lock, "workspace-delete")?;
    let managed =
        held.state.instances().map(|(addr, _)| addr).filter(|addr| addr.resource.mode == Mode::Managed);
    let listed: String =
        managed.chain(held.state.notes.doubts.keys().cloned()).map(|addr| format!("\n  - {addr}")).collect();
    if !listed.is_empty() && !force {
        return Err(refuse(&format!(
            "Its state has these instances:{listed}\n\nDestroy them first, or add -force to forget them."
        )));
    }
    held.store.delete().map_err(|error| refuse(&error.to_string()))?;
    held.release()?;
    context.ui.line(format_args!("Deleted the workspace \"{name}\"."));
    if !listed.is_empty() {
        context
            .ui
            .warn("Objects were forgotten", format!("These still exist, and no state has them:{listed}"));
    }
    Ok(())
}
