//! Checks a server's certificate.
//!
//! `webpki` does the work, but refuses two kinds that `openssl` makes by default and OpenTofu accepts: those
//! that are marked as authorities themselves, and those of X.509 version 1.

use std::sync::LazyLock;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::der::oid::db::rfc5280::{ANY_EXTENDED_KEY_USAGE, ID_KP_SERVER_AUTH};
use x509_cert::der::{Decode, Encode, EncodeValue};
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, NameConstraints};
use x509_cert::spki::{AlgorithmIdentifierOwned, SubjectPublicKeyInfoOwned};
use x509_cert::{Certificate, Version};

use super::Verify;

#[derive(Debug)]
struct Roots {
    certificates: Vec<CertificateDer<'static>>,
    store: RootCertStore,
}

impl Roots {
    fn new(certificates: Vec<CertificateDer<'static>>) -> Self {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(certificates.iter().cloned());
        Self { certificates, store }
    }
}

#[derive(Debug)]
pub(super) struct Verifier {
    verify: Verify,
    /// `None` for the system's.
    roots: Option<Roots>,
    algorithms: WebPkiSupportedAlgorithms,
}

fn parse(certificate: &CertificateDer) -> Result<Certificate, Error> {
    Ok(Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding)?)
}

fn is_authority_or_version_1(certificate: &Certificate) -> bool {
    let content = &certificate.tbs_certificate;
    content.version == Version::V1
        || matches!(content.get::<BasicConstraints>(), Ok(Some((_, marks))) if marks.ca)
}

fn is_named(identifier: &AlgorithmIdentifierOwned, name: &[u8]) -> bool {
    let mut encoded = Vec::new();
    identifier.encode_value(&mut encoded).is_ok() && encoded == name
}

fn has_signed(
    key: &SubjectPublicKeyInfoOwned,
    algorithm: &dyn SignatureVerificationAlgorithm,
    message: &[u8],
    signature: &[u8],
) -> bool {
    is_named(&key.algorithm, &algorithm.public_key_alg_id())
        && algorithm.verify_signature(key.subject_public_key.raw_bytes(), message, signature).is_ok()
}

/// Checks that a certificate is in force, and for a server.
fn check_use(certificate: &Certificate, now: UnixTime) -> Result<(), CertificateError> {
    let content = &certificate.tbs_certificate;
    if now.as_secs() < content.validity.not_before.to_unix_duration().as_secs() {
        return Err(CertificateError::NotValidYet);
    }
    if now.as_secs() > content.validity.not_after.to_unix_duration().as_secs() {
        return Err(CertificateError::Expired);
    }
    match content.get::<ExtendedKeyUsage>().map_err(|_| CertificateError::BadEncoding)? {
        Some((_, uses))
            if !uses.0.contains(&ID_KP_SERVER_AUTH) && !uses.0.contains(&ANY_EXTENDED_KEY_USAGE) =>
        {
            Err(CertificateError::InvalidPurpose)
        }
        _ => Ok(()),
    }
}

impl Verifier {
    pub fn new(
        verify: Verify,
        roots: Option<Vec<CertificateDer<'static>>>,
        algorithms: WebPkiSupportedAlgorithms,
    ) -> Self {
        Self { verify, roots: roots.map(Roots::new), algorithms }
    }

    fn roots(&self) -> &Roots {
        static SYSTEM: LazyLock<Roots> = LazyLock::new(|| Roots::new(super::system_certificates()));
        self.roots.as_ref().unwrap_or_else(|| &SYSTEM)
    }

    /// Whether a root signed the certificate itself. Only `webpki` applies a root's limits on names.
    fn is_issued_by_root(&self, certificate: &Certificate) -> bool {
        let Ok(content) = certificate.tbs_certificate.to_der() else { return false };
        let algorithms = || {
            let all = self.algorithms.all.iter();
            all.filter(|algorithm| is_named(&certificate.signature_algorithm, &algorithm.signature_alg_id()))
        };
        let roots = self.roots().certificates.iter().flat_map(parse).map(|root| root.tbs_certificate);
        roots
            .filter(|root| root.subject == certificate.tbs_certificate.issuer)
            .filter(|root| matches!(root.get::<NameConstraints>(), Ok(None)))
            .any(|root| {
                let (key, signature) = (&root.subject_public_key_info, certificate.signature.raw_bytes());
                algorithms().any(|algorithm| has_signed(key, *algorithm, &content, signature))
            })
    }

    fn check_issuer(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        now: UnixTime,
    ) -> Result<(), Error> {
        let is_trusted_itself = self.roots().certificates.iter().any(|root| **root == **own);
        match parse(own) {
            Ok(certificate) if is_trusted_itself || is_authority_or_version_1(&certificate) => {
                check_use(&certificate, now)?;
                let is_trusted = is_trusted_itself || self.is_issued_by_root(&certificate);
                if is_trusted { Ok(()) } else { Err(CertificateError::UnknownIssuer.into()) }
            }
            _ => {
                let (parsed, roots) = (ParsedCertificate::try_from(own)?, &self.roots().store);
                verify_server_cert_signed_by_trust_anchor(&parsed, roots, chain, now, self.algorithms.all)
            }
        }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.verify != Verify::Nothing {
            self.check_issuer(certificate, intermediates, now)?;
        }
        if self.verify == Verify::Full {
            verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if ParsedCertificate::try_from(certificate).is_ok() {
            return crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms);
        }
        let key = parse(certificate)?.tbs_certificate.subject_public_key_info;
        let schemes = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let mut algorithms = schemes.flat_map(|(_, algorithms)| algorithms.iter());
        if algorithms.any(|algorithm| has_signed(&key, *algorithm, message, signed.signature())) {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(CertificateError::BadSignature.into())
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if ParsedCertificate::try_from(certificate).is_ok() {
            return crypto::verify_tls13_signature(message, certificate, signed, &self.algorithms);
        }
        let key = parse(certificate)?.tbs_certificate.subject_public_key_info.to_der();
        let key = key.map_err(|_| CertificateError::BadEncoding)?;
        crypto::verify_tls13_signature_with_raw_key(message, &key.into(), signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
