//! Which workspace is selected: `TF_WORKSPACE`, or else the file `environment` in the data directory.

use std::fs;
use std::io::ErrorKind;

use nigari_backend::{DEFAULT_WORKSPACE, StateLocation};

use crate::context::{Context, variable};
use crate::error::{OrFail, Result};

const FILE_NAME: &str = "environment";

/// The workspace that the environment dictates.
pub fn workspace_override() -> Option<String> {
    variable("TF_WORKSPACE")
}

pub fn workspace(context: &Context) -> Result<String> {
    let name = match workspace_override() {
        Some(name) => name,
        None => match fs::read_to_string(context.data_dir.join(FILE_NAME)) {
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
    fs::create_dir_all(&context.data_dir)
        .and_then(|()| fs::write(context.data_dir.join(FILE_NAME), name))
        .or_fail("Cannot select the workspace")
}
