//! Which workspace is selected: `TF_WORKSPACE`, or else the file `environment` in the data directory.

use std::fs;
use std::io::ErrorKind;

use nigari_backend::{BackendConfig, BackendKind, DEFAULT_WORKSPACE, StateLocation};

use crate::context::{Context, variable};
use crate::error::{Error, OrFail, Result};
use crate::flags::InputArgs;
use crate::ui::Echo;

const FILE_NAME: &str = "environment";

/// The workspace that the environment dictates.
pub fn workspace_override() -> Option<String> {
    variable("TF_WORKSPACE")
}

/// The workspace that the environment or `nigari.toml` dictates.
pub(super) fn dictated(context: &Context) -> Option<String> {
    context.workspace.clone().or_else(workspace_override)
}

pub fn workspace(context: &Context) -> Result<String> {
    let name = match dictated(context) {
        Some(name) => name,
        None => match fs::read_to_string(context.data().join(FILE_NAME)) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            other => other.or_fail("Cannot tell which workspace is selected")?.trim().to_owned(),
        },
    };
    if name.is_empty() {
        return Ok(DEFAULT_WORKSPACE.to_owned());
    }
    StateLocation::check_workspace_name(&name).or_fail("The selected workspace is invalid")?;
    Ok(name)
}

pub fn select(context: &Context, name: &str) -> Result {
    nigari_atomic::write_plain(&context.data().join(FILE_NAME), name.as_bytes())
        .or_fail("Cannot select the workspace")
}

/// Selects another workspace if the backend lacks the selected one.
pub(super) fn settle(context: &Context, backend: &BackendConfig, input: InputArgs) -> Result {
    let (selected, names) =
        (workspace(context)?, backend.workspaces().or_fail("Cannot list the workspaces")?);
    let summary = format!("The selected workspace \"{selected}\" is not in this backend");
    let missing = |advice: &str| Error::new(&summary, advice);
    let chosen = match names.as_slice() {
        _ if names.contains(&selected) => return Ok(()),
        _ if context.workspace.is_some() => return Err(missing("nigari.toml selects it. Change that.")),
        _ if workspace_override().is_some() => {
            return Err(missing("TF_WORKSPACE selects it. Unset or change that."));
        }
        [only] if selected == DEFAULT_WORKSPACE => only.clone(),
        [only] => {
            context.ui.warn(summary.clone(), format!("Its only workspace, \"{only}\", is now selected."));
            only.clone()
        }
        [] if input.enabled() && backend.kind == BackendKind::Cloud => {
            let name =
                ask_name(context, "No workspace has these tags yet. What shall the first one be called?")?;
            backend.locate(&name).provide().or_fail("Cannot create the workspace")?;
            name
        }
        [] => {
            return Err(missing(
                "It has none yet. Create one with \"nigari workspace new\", and run init again.",
            ));
        }
        _ if input.enabled() => {
            let list: String =
                (1..).zip(&names).map(|(number, name)| format!("{number}. {name}\n")).collect();
            let answer =
                context.ui.ask(&format!("{summary}. Which number shall it be?"), &list, Echo::Shown)?;
            let name =
                answer.trim().parse::<usize>().ok().and_then(|number| names.get(number.checked_sub(1)?));
            name.ok_or_else(|| missing("The answer is not one of the numbers."))?.clone()
        }
        _ => {
            return Err(missing(
                "Choose one with \"nigari workspace select\" or TF_WORKSPACE, and run init again.",
            ));
        }
    };
    select(context, &chosen)
}

pub(super) fn ask_name(context: &Context, question: &str) -> Result<String> {
    let name = context.ui.ask(question, "", Echo::Shown)?.trim().to_owned();
    StateLocation::check_workspace_name(&name).or_fail("Invalid workspace").map(|()| name)
}
