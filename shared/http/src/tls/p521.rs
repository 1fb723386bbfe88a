//! Servers' keys on the curve P-521, which `ring` lacks.

use std::sync::OnceLock;

use p521::ecdh::EphemeralSecret;
use p521::ecdsa::signature::hazmat::PrehashVerifier;
use p521::ecdsa::{Signature, VerifyingKey};
use p521::elliptic_curve::rand_core::OsRng;
use p521::{EncodedPoint, PublicKey};
use rustls::crypto::{
    ActiveKeyExchange, CryptoProvider, SharedSecret, SupportedKxGroup, WebPkiSupportedAlgorithms,
};
use rustls::pki_types::{AlgorithmIdentifier, InvalidSignature, SignatureVerificationAlgorithm, alg_id};
use rustls::{NamedGroup, PeerMisbehaved, SignatureScheme};
use sha2::{Digest, Sha256, Sha384, Sha512};

const FIELD_BYTES: usize = 66;

pub(super) fn extend(mut provider: CryptoProvider) -> CryptoProvider {
    static ALGORITHMS: OnceLock<WebPkiSupportedAlgorithms> = OnceLock::new();
    const ALL: &[&dyn SignatureVerificationAlgorithm] = &[&Ecdsa::Sha512, &Ecdsa::Sha384, &Ecdsa::Sha256];
    let known = provider.signature_verification_algorithms;
    provider.signature_verification_algorithms = *ALGORITHMS.get_or_init(|| {
        // In TLS 1.2 a scheme names only the hash, so each may come with this curve.
        let mut mapping = known.mapping.to_vec();
        for (scheme, algorithms) in &mut mapping {
            let further = match *scheme {
                SignatureScheme::ECDSA_NISTP384_SHA384 => &ALL[1..2],
                SignatureScheme::ECDSA_NISTP256_SHA256 => &ALL[2..],
                _ => continue,
            };
            *algorithms = [*algorithms, further].concat().leak();
        }
        mapping.push((SignatureScheme::ECDSA_NISTP521_SHA512, &ALL[..1]));
        WebPkiSupportedAlgorithms { all: [known.all, ALL].concat().leak(), mapping: mapping.leak() }
    });
    // A TLS 1.2 server shows such a key only to a client that also offers the curve for key exchange.
    provider.kx_groups.push(&Group);
    provider
}

#[derive(Debug)]
enum Ecdsa {
    Sha256,
    Sha384,
    Sha512,
}

impl SignatureVerificationAlgorithm for Ecdsa {
    fn verify_signature(&self, key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        let digest = match self {
            Self::Sha256 => Sha256::digest(message).to_vec(),
            Self::Sha384 => Sha384::digest(message).to_vec(),
            Self::Sha512 => Sha512::digest(message).to_vec(),
        };
        let padded = [vec![0; FIELD_BYTES - digest.len()], digest].concat();
        let verify =
            || VerifyingKey::from_sec1_bytes(key)?.verify_prehash(&padded, &Signature::from_der(signature)?);
        verify().map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ECDSA_P521
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        match self {
            Self::Sha256 => alg_id::ECDSA_SHA256,
            Self::Sha384 => alg_id::ECDSA_SHA384,
            Self::Sha512 => alg_id::ECDSA_SHA512,
        }
    }
}

#[derive(Debug)]
struct Group;

struct Exchange {
    secret: EphemeralSecret,
    public: EncodedPoint,
}

impl SupportedKxGroup for Group {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, rustls::Error> {
        let secret = EphemeralSecret::random(&mut OsRng);
        Ok(Box::new(Exchange { public: secret.public_key().into(), secret }))
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::secp521r1
    }
}

impl ActiveKeyExchange for Exchange {
    fn complete(self: Box<Self>, peer: &[u8]) -> Result<SharedSecret, rustls::Error> {
        let peer = PublicKey::from_sec1_bytes(peer).map_err(|_| PeerMisbehaved::InvalidKeyShare)?;
        Ok(SharedSecret::from(&self.secret.diffie_hellman(&peer).raw_secret_bytes()[..]))
    }

    fn pub_key(&self) -> &[u8] {
        self.public.as_bytes()
    }

    fn group(&self) -> NamedGroup {
        NamedGroup::secp521r1
    }
}
