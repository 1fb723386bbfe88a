//! Whom a client trusts, and the certificate that it shows.

mod p521;
mod verifier;

use std::path::Path;
use std::sync::Arc;

use rustls::ClientConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use self::verifier::Verifier;
use crate::Error;

/// What is checked of a server's certificate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verify {
    /// Its issuer and its name.
    #[default]
    Full,
    Issuer,
    Nothing,
}

/// Certificates and keys are in PEM.
#[derive(Clone, Default)]
pub struct Tls {
    pub verify: Verify,
    /// Trusted instead of the system's roots.
    pub roots: Option<String>,
    /// A certificate chain and its key.
    pub client: Option<(String, String)>,
    /// The name that the server's certificate must have, if it is not the URL's host.
    pub server_name: Option<String>,
}

impl Verify {
    pub fn unless(skip: bool) -> Self {
        if skip { Self::Nothing } else { Self::Full }
    }
}

impl Tls {
    /// The same policy for a protocol other than HTTP.
    pub fn client_config(&self) -> Result<ClientConfig, Error> {
        let provider = crypto_provider();
        let roots = self.roots.as_deref().map(|pem| certificates(pem, "the CA certificate")).transpose()?;
        let verifier = Verifier::new(self.verify, roots, provider.signature_verification_algorithms);
        let builder = ClientConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()
            .map_err(|error| Error::Invalid(error.to_string()))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let Some((chain, key)) = &self.client else { return Ok(builder.with_no_client_auth()) };
        let key = PrivateKeyDer::from_pem_slice(without_bom(key)).map_err(|error| {
            Error::Invalid(format!("the client's key is not an unencrypted private key in PEM form: {error}"))
        })?;
        builder.with_client_auth_cert(certificates(chain, "the client's certificate")?, key).map_err(
            |error| Error::Invalid(format!("the client's certificate and key cannot be used: {error}")),
        )
    }
}

/// The algorithms of `ring`, and P-521.
#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but it builds without CMake or OpenSSL"
)]
pub fn crypto_provider() -> CryptoProvider {
    p521::extend(rustls::crypto::ring::default_provider())
}

fn without_bom(pem: &str) -> &[u8] {
    pem.trim_start_matches('\u{feff}').as_bytes()
}

fn certificates(pem: &str, what: &str) -> Result<Vec<CertificateDer<'static>>, Error> {
    match CertificateDer::pem_slice_iter(without_bom(pem)).collect::<Result<Vec<_>, _>>() {
        Ok(found) if found.is_empty() => Err(Error::Invalid(format!("{what} is not in PEM form"))),
        other => other.map_err(|error| Error::Invalid(format!("{what} is not in PEM form: {error}"))),
    }
}

/// As in OpenTofu, `SSL_CERT_FILE` replaces the system's file of roots and leaves its folders in force.
fn system_certificates() -> Vec<CertificateDer<'static>> {
    let mut found = rustls_native_certs::load_native_certs().certs;
    if std::env::var_os("SSL_CERT_FILE").is_some() && std::env::var_os("SSL_CERT_DIR").is_none() {
        for folder in ["/etc/ssl/certs", "/etc/pki/tls/certs"] {
            found.extend(rustls_native_certs::load_certs_from_paths(None, Some(Path::new(folder))).certs);
        }
    }
    found
}
