//! Where each called module is installed: `modules/modules.json` in the data directory.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use nigari_value::Diagnostic;
use serde::{Deserialize, Serialize};

use crate::{ModuleCall, ModuleSource, Registry, parse_module_version};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct InstalledModule {
    /// The names of the calls that lead to it, joined by dots. The root module's is empty.
    pub key: String,
    pub source: String,
    /// Only a module from a registry has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Relative to the root module's folder, unless the data directory is given as an absolute path.
    pub dir: String,
}

/// A call whose module the loader needs next.
pub struct ModuleRequest<'a> {
    pub key: String,
    pub call: &'a ModuleCall,
    /// The folder of the calling module.
    pub caller_dir: &'a str,
}

/// Finds, or installs, the modules that one module calls.
pub trait Locator {
    /// Gives the folder for each request, in order. They come together so that downloads can overlap.
    fn locate(
        &mut self,
        requests: &[ModuleRequest<'_>],
        registry: Registry,
    ) -> Vec<Result<String, Diagnostic>>;
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Manifest {
    pub modules: BTreeMap<String, InstalledModule>,
}

#[derive(Serialize, Deserialize)]
struct ManifestFile {
    #[serde(rename = "Modules")]
    modules: Option<Vec<InstalledModule>>,
}

impl Manifest {
    pub fn path(data_dir: &Path) -> PathBuf {
        data_dir.join("modules").join("modules.json")
    }

    /// A missing file is an empty manifest.
    pub fn read(data_dir: &Path) -> Result<Self, Diagnostic> {
        let path = Self::path(data_dir);
        let failed = |cause: String| {
            let detail = format!("{}: {cause}. Delete it and run \"nigari init\".", path.display());
            Diagnostic::error("Cannot read the list of installed modules", detail)
        };
        let bytes = match fs::read(&path) {
            Ok(bytes) if !bytes.is_empty() => bytes,
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(failed(error.to_string())),
            _ => return Ok(Self::default()),
        };
        let file: ManifestFile = serde_json::from_slice(&bytes).map_err(|error| failed(error.to_string()))?;
        let modules = file.modules.into_iter().flatten();
        Ok(Self { modules: modules.map(|module| (module.key.clone(), module)).collect() })
    }

    pub fn to_json(&self) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec(&ManifestFile { modules: Some(self.modules.values().cloned().collect()) })
    }

    /// The installed module, if it is what the call asks for.
    pub fn find(
        &self,
        request: &ModuleRequest<'_>,
        registry: Registry,
    ) -> Result<&InstalledModule, Diagnostic> {
        let call = request.call;
        let stale = |summary: &str, cause: String| {
            Diagnostic::error(summary, format!("{cause} Run \"nigari init\" to install it.")).at(&call.span)
        };
        let Some(installed) = self.modules.get(&request.key) else {
            return Err(stale("Module not installed", format!("module.{} is not installed yet.", call.name)));
        };
        if !ModuleSource::parse(&installed.source, registry).is_ok_and(|source| source == call.source) {
            let cause = format!("module.{} was installed from another source.", call.name);
            return Err(stale("Module source changed", cause));
        }
        let version = installed.version.as_deref().and_then(parse_module_version);
        match &call.version {
            Some(allowed) if !version.is_some_and(|version| allowed.allows(&version)) => {
                let cause = format!("The installed version of module.{} is not {allowed}.", call.name);
                Err(stale("Module version changed", cause))
            }
            _ => Ok(installed),
        }
    }
}

impl Locator for Manifest {
    fn locate(
        &mut self,
        requests: &[ModuleRequest<'_>],
        registry: Registry,
    ) -> Vec<Result<String, Diagnostic>> {
        requests.iter().map(|request| Ok(self.find(request, registry)?.dir.clone())).collect()
    }
}
