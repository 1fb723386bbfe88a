//! The PEM files that a Redis URL names. Each connection reads them, so renewed ones need no restart.

use std::io;
use std::path::PathBuf;

use redis::{Client, ClientTlsConfig, ConnectionInfo, RedisResult, TlsCertificates};

#[derive(Default)]
pub(super) struct Certificates {
    authority: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
}

impl Certificates {
    /// Returns whether the URL's `NAME=VALUE` is one of these.
    pub fn take(&mut self, parameter: &str) -> bool {
        let (name, path) = url::form_urlencoded::parse(parameter.as_bytes()).next().unwrap_or_default();
        let slot = match &*name {
            "tls_ca" => &mut self.authority,
            "tls_cert" => &mut self.certificate,
            "tls_key" => &mut self.key,
            _ => return false,
        };
        *slot = Some(path.into_owned().into());
        true
    }

    pub fn client(&self, server: ConnectionInfo) -> RedisResult<Client> {
        let read = |path: &Option<PathBuf>| {
            let Some(path) = path else { return Ok(None) };
            let named = |cause| io::Error::other(format!("cannot read {}: {cause}", path.display()));
            std::fs::read(path).map(Some).map_err(named)
        };
        if self.certificate.is_some() != self.key.is_some() {
            return Err(io::Error::other("tls_cert and tls_key go together").into());
        }
        let pair = read(&self.certificate)?.zip(read(&self.key)?);
        let client_tls = pair.map(|(client_cert, client_key)| ClientTlsConfig { client_cert, client_key });
        match (client_tls, read(&self.authority)?) {
            (None, None) => Client::open(server),
            (client_tls, root_cert) => {
                Client::build_with_tls(server, TlsCertificates { client_tls, root_cert })
            }
        }
    }
}
