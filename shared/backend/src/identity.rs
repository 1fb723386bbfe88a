//! Tells apart states that have the same key: behind one URL by a header or user, or on two S3 servers.

use std::path::{Component, PathBuf};

use sha2::{Digest, Sha256};

use crate::arguments::Arguments;
use crate::{BackendKind, Result, StateLocation};

const LOCAL: &str = "a local state";
/// What opens the part of a name that earlier releases did not store.
const QUALIFIER: &str = " (";

/// Such headers change from job to job, and a run must still find what an earlier one left.
fn is_credential(header: &str) -> bool {
    let header = header.to_lowercase();
    ["auth", "cookie", "jwt", "key", "password", "secret", "token"].iter().any(|word| header.contains(word))
}

impl StateLocation {
    /// The name that a saved plan keeps. A state file's is relative if it can be, since a plan travels with its folder.
    pub fn name_in_plan(&self) -> Result<String> {
        let Some(file) = self.file() else { return self.qualified(None) };
        let parts = file.strip_prefix(&self.backend.dir).unwrap_or(&file).components();
        let path: PathBuf = parts.filter(|part| *part != Component::CurDir).collect();
        Ok(format!("{LOCAL}{QUALIFIER}{})", path.display()))
    }

    /// The name by which a cluster keeps runs on one state apart. One user may plan what another applies, so
    /// only this name depends on the user.
    pub fn name_in_cluster(&self) -> Result<String> {
        let user = Arguments::new(&self.backend).text("username", &["TF_HTTP_USERNAME"]);
        self.qualified(user.filter(|_| self.backend.kind == BackendKind::Http))
    }

    /// Whether a name that was stored is the one that a state has `now`.
    pub fn is_same_name(stored: &str, now: &str) -> bool {
        now.strip_prefix(stored).is_some_and(|rest| rest.is_empty() || rest.starts_with(QUALIFIER))
    }

    fn qualified(&self, user: Option<String>) -> Result<String> {
        let arguments = Arguments::new(&self.backend);
        let mut parts = Vec::from_iter(user);
        match self.backend.kind {
            BackendKind::Http => {
                let headers = arguments.pairs("headers").into_iter().filter(|(name, _)| !is_credential(name));
                parts.extend(headers.map(|(name, value)| format!("{}: {value}", name.to_lowercase())));
            }
            BackendKind::S3 => {
                parts.extend(arguments.text("endpoints.s3", &[]).or(arguments.text("endpoint", &[])))
            }
            _ => {}
        }
        let (key, digest) = (self.key()?, hex::encode(Sha256::digest(parts.join("\n"))));
        Ok(if parts.is_empty() { key } else { format!("{key}{QUALIFIER}variant {digest:.8})") })
    }
}
