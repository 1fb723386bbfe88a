//! Encrypts states and plans as OpenTofu does. Key providers give keys to methods, and a [`Cipher`] puts what
//! its method makes into an envelope, with the metadata from which the keys can be had again.
//!
//! It takes evaluated arguments, and knows neither syntax nor what it encrypts. Every call may block.

mod aes;
mod arguments;
mod cipher;
mod envelope;
mod error;
mod keys;
mod method;
mod program;
mod site;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use nigari_value::addr::InstanceAddr;
use serde::{Deserialize, Serialize};

pub use self::cipher::{Cipher, Decrypted};
pub use self::envelope::{Label, is_encrypted, label};
pub use self::error::Error;
pub use self::keys::{KeyProvider, Keys};
pub use self::method::Method;
use self::site::Site;

/// A root module's ciphers. The default encrypts nothing. It holds passphrases and keys, so it may be sent to a
/// coordinator but must never be stored.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Encryption {
    pub state: Cipher,
    pub plan: Cipher,
    /// For each `terraform_remote_state` that `remote_states` does not name.
    pub remote_default: Cipher,
    /// By a data source's address without `module.` in front and without its type, as in `network.hub[0]`.
    pub remote_states: BTreeMap<String, Cipher>,
}

impl Encryption {
    /// For the state that the `terraform_remote_state` at `reader` names.
    pub fn of_remote_state(&self, reader: &InstanceAddr) -> Self {
        let address = reader.to_string().replacen("data.terraform_remote_state.", "", 1);
        let named = self.remote_states.get(address.strip_prefix("module.").unwrap_or(&address));
        Self { state: named.unwrap_or(&self.remote_default).clone(), ..Self::default() }
    }

    pub fn is_configured(&self) -> bool {
        let unnamed = [&self.state, &self.plan, &self.remote_default];
        unnamed.into_iter().chain(self.remote_states.values()).any(Cipher::is_configured)
    }

    /// Makes a client's settings safe to use on a coordinator, which runs no program and reads no file for a
    /// client. `passed` are the variables that came with them.
    #[must_use]
    pub fn confined(mut self, passed: &BTreeMap<String, String>) -> Self {
        let site = Site::Coordinator(Arc::new(passed.clone()));
        let unnamed = [&mut self.state, &mut self.plan, &mut self.remote_default];
        for cipher in unnamed.into_iter().chain(self.remote_states.values_mut()) {
            cipher.site = site.clone();
        }
        self
    }
}
