//! The `consul` backend: a key for each workspace, locked by a session.

mod agent;
mod lock;
mod store;

use nigari_value::{Type, Value};

use self::agent::Agent;
use crate::arguments::{Arguments, object_type};
use crate::bytes::{Backend, ByteStore};
use crate::{DEFAULT_WORKSPACE, Result, versioned};

pub(crate) const CREDENTIAL_FILE_VARIABLES: &[&str] = &["CONSUL_HTTP_TOKEN_FILE"];

pub(crate) fn schema() -> Type {
    object_type(&[
        (Type::String, "path access_token address scheme datacenter http_auth ca_file cert_file key_file"),
        (Type::Bool, "gzip lock"),
    ])
}

pub(crate) struct Consul {
    agent: Agent,
    path: String,
    gzip: bool,
    locks: bool,
}

impl Consul {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let path = arguments.required("path", &[])?;
        if path.trim_end_matches('/').split('/').any(|part| matches!(part, "" | "." | "..")) {
            return Err(arguments
                .invalid("\"path\" must not start with \"/\", nor have an empty, \".\" or \"..\" part"));
        }
        Ok(Self {
            agent: Agent::new(arguments)?,
            path,
            gzip: arguments.flag("gzip", &[])?,
            locks: arguments.get("lock").and_then(Value::as_bool).unwrap_or(true),
        })
    }

    fn workspace_prefix(&self) -> String {
        format!("{}-env:", self.path)
    }

    fn state_key(&self, workspace: &str) -> String {
        if workspace == DEFAULT_WORKSPACE { self.path.clone() } else { self.workspace_prefix() + workspace }
    }
}

impl Backend for Consul {
    fn workspaces(self: Box<Self>) -> Result<Vec<String>> {
        let prefix = self.workspace_prefix();
        let keys = self.agent.keys(&prefix)?;
        let names = keys.iter().filter_map(|key| key.strip_prefix(&prefix));
        Ok(names.filter(|name| !name.contains('/')).map(str::to_owned).collect())
    }

    fn key(&self, workspace: &str) -> String {
        self.agent.place(&self.state_key(workspace))
    }

    fn open(self: Box<Self>, workspace: &str) -> Result<Box<dyn ByteStore>> {
        let key = self.state_key(workspace);
        let lock = self.locks.then(|| lock::Lock::new(self.agent.clone(), &key));
        Ok(versioned::store(store::Store { agent: self.agent, key, gzip: self.gzip, lock, held: None }))
    }
}
