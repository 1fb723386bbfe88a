//! One root: a working directory of its own, with what the command line and `nigari.toml` give it.

use std::path::{Path, PathBuf};

use nigari_config::{Sketch, VariableFlag};
use nigari_settings::{RootSettings, Settings, normalize};
use nigari_state::State;
use nigari_value::Diagnostics;

use crate::backend::{self, StateArgs};
use crate::context::Context;
use crate::engine;
use crate::error::Result;
use crate::flags::VarArgs;

pub struct Root {
    /// From the working directory, which is `.` itself.
    pub path: String,
    pub context: Context,
    pub variables: VarArgs,
    /// As `-backend-config` takes them.
    pub backend_config: Vec<String>,
    /// Why the backend that `init` left is not the one that `backend_config` names.
    pub(super) backend_fault: Option<Diagnostics>,
}

impl Root {
    /// The flags win over the settings. A `-var` goes only to a root whose `sketch` declares it.
    pub fn open(
        context: &Context,
        settings: &Settings,
        path: &str,
        given: &VarArgs,
        sketch: Option<&Sketch>,
    ) -> Self {
        let dir = normalize(&context.dir.join(path));
        let tables = Vec::from_iter(tables(settings, &dir));
        let files = tables.iter().flat_map(|table| &table.var_files).cloned().map(VariableFlag::File);
        let flags = given.0.iter().filter_map(|flag| match flag {
            VariableFlag::File(file) => Some(VariableFlag::File(context.dir.join(file))),
            VariableFlag::Var { name, .. } => {
                sketch.is_none_or(|it| it.module.variables.contains_key(name.as_str())).then(|| flag.clone())
            }
        });
        let workspace = tables.iter().rev().find_map(|table| table.workspace.clone());
        Self {
            path: path.to_owned(),
            variables: VarArgs(files.chain(flags).collect()),
            backend_config: tables.iter().flat_map(|table| table.backend_config.clone()).collect(),
            backend_fault: None,
            context: context.of_root(path, dir.clone(), workspace),
        }
    }

    /// Before its state is used, unless a saved plan names that.
    pub fn check_backend(&self) -> Result {
        self.backend_fault.clone().map_or(Ok(()), |fault| Err(fault.into()))
    }

    pub fn stored_state(&self) -> Result<State> {
        let location = backend::load_and_locate(&self.context, &self.variables, &StateArgs::default())?;
        engine::read_state(&self.context, &location)
    }

    /// Those that its settings and flags name, which may lie outside its folder.
    pub fn settings_files(&self) -> impl Iterator<Item = PathBuf> {
        let variables = self.variables.0.iter().filter_map(|flag| match flag {
            VariableFlag::File(file) => Some(file.as_path()),
            VariableFlag::Var { .. } => None,
        });
        let backend = self.backend_config.iter().filter(|text| !text.contains('=')).map(Path::new);
        variables.chain(backend).map(|file| normalize(&self.context.dir.join(file)))
    }
}

pub(super) fn tables<'a>(settings: &'a Settings, dir: &Path) -> impl Iterator<Item = &'a RootSettings> {
    settings.roots.iter().filter(move |table| table.folders.matches(dir))
}
