//! Reads other configurations' states for `terraform_remote_state`.

use std::collections::BTreeMap;

use nigari_encryption::Encryption;
use nigari_functions::{FileError, Files};
use nigari_planner::RemoteStates;
use nigari_state::State;
use nigari_value::Value;
use nigari_value::addr::InstanceAddr;

pub(crate) struct Backends<'a> {
    /// A state file is read through these, since a coordinator must not read its own disk.
    pub files: &'a dyn Files,
    /// On a coordinator, the variables that the client passed. `None` on the user's own machine.
    pub client_env: Option<&'a BTreeMap<String, String>>,
    pub encryption: &'a Encryption,
}

impl RemoteStates for Backends<'_> {
    fn read(
        &self,
        reader: &InstanceAddr,
        backend: &str,
        config: &Value,
        workspace: &str,
    ) -> Result<Option<State>, String> {
        let mut location = nigari_backend::locate_remote_state(backend, config, workspace, self.files.cwd())
            .map_err(|cause| cause.to_string())?;
        location.backend.encryption = self.encryption.of_remote_state(reader);
        let Some(path) = location.file() else {
            if let Some(env) = self.client_env {
                location.backend.env.clone_from(env);
                location.backend.confine().map_err(|cause| cause.to_string())?;
            }
            let stored =
                location.open().and_then(|mut store| store.read()).map_err(|cause| cause.to_string())?;
            return Ok(stored.or_else(|| location.is_implicit().then(State::default)));
        };
        let unreadable = |cause: &dyn std::fmt::Display| format!("cannot read {}: {cause}", path.display());
        match self.files.read(&path) {
            Err(FileError::NotFound) => Ok(None),
            Err(cause) => Err(unreadable(&cause)),
            Ok(bytes) => {
                location.codec().and_then(|codec| codec.decode(&bytes)).map_err(|cause| cause.to_string())
            }
        }
    }
}
