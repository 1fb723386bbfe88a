//! The user's SSH agent: logs in with its keys and certificates, and lets the remote machine use it.

use russh::Channel;
use russh::client::{Handle, Handler, Msg};
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::ssh_key::public::KeyData;
use tokio::net::UnixStream;

use super::SshError;

#[derive(Clone)]
pub(super) struct Agent {
    pub socket: String,
    /// `agent_identity`: the end of the comment of the key to try first, which is usually its file's path.
    pub comment: Option<String>,
    /// The key in that file, if there is one.
    pub key: Option<KeyData>,
}

impl Agent {
    pub async fn log_in(&self, handle: &mut Handle<impl Handler>, user: &str) -> Result<bool, SshError> {
        let failed = |error: &dyn std::fmt::Display| SshError::Agent(error.to_string());
        let mut client = AgentClient::connect_uds(&self.socket).await.map_err(|error| failed(&error))?;
        let mut identities = client.request_identities().await.map_err(|error| failed(&error))?;
        identities.sort_by_key(|identity| !self.prefers(identity));
        let hash = handle.best_supported_rsa_hash().await?.flatten();
        for identity in identities {
            let result = match identity {
                AgentIdentity::PublicKey { key, .. } => {
                    handle.authenticate_publickey_with(user, key, hash, &mut client).await
                }
                AgentIdentity::Certificate { certificate, .. } => {
                    handle.authenticate_certificate_with(user, certificate, hash, &mut client).await
                }
            };
            if result.map_err(|error| failed(&error))?.success() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn prefers(&self, identity: &AgentIdentity) -> bool {
        self.key.as_ref() == Some(identity.public_key().key_data())
            || self.comment.as_ref().is_some_and(|comment| identity.comment().ends_with(comment.as_str()))
    }

    /// Joins a channel that the remote machine has opened to the agent, until either side ends.
    pub fn serve(&self, channel: Channel<Msg>) {
        let socket = self.socket.clone();
        tokio::spawn(async move {
            let mut remote = channel.into_stream();
            tokio::io::copy_bidirectional(&mut remote, &mut UnixStream::connect(socket).await?).await
        });
    }
}
