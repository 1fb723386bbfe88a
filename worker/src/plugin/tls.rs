//! AutoMTLS: a plugin gets our certificate in its environment and gives its own in its handshake, and each side
//! accepts only that one.

use std::sync::{Arc, LazyLock};

use rcgen::{BasicConstraints, CertificateParams, ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose};
use rsa::pkcs1::DecodeRsaPublicKey;
use rsa::signature::Verifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{
    AlgorithmIdentifier, CertificateDer, InvalidSignature, PrivatePkcs8KeyDer, ServerName,
    SignatureVerificationAlgorithm, UnixTime, alg_id,
};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureScheme};

/// The name that both sides' certificates are made out to.
pub(super) const HOST: &str = "localhost";

/// This process's certificate and key.
pub(super) struct Identity {
    certificate: rcgen::Certificate,
    key: KeyPair,
}

impl Identity {
    pub fn get() -> Result<&'static Self, String> {
        static OURS: LazyLock<Result<Identity, rcgen::Error>> = LazyLock::new(|| {
            let mut params = CertificateParams::new([HOST.to_owned()])?;
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            params.key_usages = vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyCertSign];
            params.extended_key_usages =
                vec![ExtendedKeyUsagePurpose::ClientAuth, ExtendedKeyUsagePurpose::ServerAuth];
            let key = KeyPair::generate()?;
            Ok(Identity { certificate: params.self_signed(&key)?, key })
        });
        OURS.as_ref().map_err(|error| format!("cannot make a certificate: {error}."))
    }

    pub fn pem(&self) -> String {
        self.certificate.pem()
    }

    /// For the one plugin that has this certificate.
    pub fn client_config(&self, plugin: CertificateDer<'static>) -> Result<ClientConfig, Error> {
        let key = PrivatePkcs8KeyDer::from(self.key.serialize_der());
        let provider = nigari_http::crypto_provider();
        let pinned = Pinned { certificate: plugin, algorithms: provider.signature_verification_algorithms };
        let mut config = ClientConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(pinned))
            .with_client_auth_cert(vec![self.certificate.der().clone()], key.into())?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(config)
    }
}

#[derive(Debug)]
struct Pinned {
    certificate: CertificateDer<'static>,
    algorithms: WebPkiSupportedAlgorithms,
}

/// Some plugins in Python have RSA keys that are too short for ring.
static ANY_RSA: WebPkiSupportedAlgorithms =
    WebPkiSupportedAlgorithms { all: &[&RsaPss], mapping: &[(SignatureScheme::RSA_PSS_SHA256, &[&RsaPss])] };

impl Pinned {
    fn algorithms_for(&self, signed: &DigitallySignedStruct) -> &WebPkiSupportedAlgorithms {
        if signed.scheme == SignatureScheme::RSA_PSS_SHA256 { &ANY_RSA } else { &self.algorithms }
    }
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match *shown == self.certificate {
            true => Ok(ServerCertVerified::assertion()),
            false => Err(CertificateError::UnknownIssuer.into()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signed, self.algorithms_for(signed))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signed, self.algorithms_for(signed))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        let mut schemes = self.algorithms.supported_schemes();
        schemes.sort_by_key(|scheme| *scheme != SignatureScheme::RSA_PSS_SHA256);
        schemes
    }
}

#[derive(Debug)]
struct RsaPss;

impl SignatureVerificationAlgorithm for RsaPss {
    fn verify_signature(&self, key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        let key = rsa::PublicKey::from_pkcs1_der(key).map_err(|_| InvalidSignature)?;
        let signature = rsa::pss::Signature::try_from(signature).map_err(|_| InvalidSignature)?;
        rsa::pss::VerifyingKey::<sha2::Sha256>::new(key)
            .verify(message, &signature)
            .map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::RSA_ENCRYPTION
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::RSA_PSS_SHA256
    }
}
