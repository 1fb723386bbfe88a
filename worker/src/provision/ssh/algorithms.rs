//! The algorithms that a host is offered: those that OpenTofu offers, the stronger ones first.

use russh::keys::{Algorithm, PublicKey};
use russh::{Preferred, cipher, kex, mac};

/// Which proof of itself a host is asked for first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Proof {
    Key,
    Certificate,
}

pub(super) fn preferred(host_key: Option<&PublicKey>, proof: Proof) -> Preferred {
    let mut preferred = Preferred::DEFAULT;
    let curves = [kex::ECDH_SHA2_NISTP256, kex::ECDH_SHA2_NISTP384, kex::ECDH_SHA2_NISTP521];
    let exchanges = preferred.kex.to_mut();
    let after_25519 =
        exchanges.iter().rposition(|name| *name == kex::CURVE25519_PRE_RFC_8731).map_or(0, |at| at + 1);
    exchanges.splice(after_25519..after_25519, curves);
    exchanges.push(kex::DH_G14_SHA1);
    preferred.cipher.to_mut().push(cipher::AES_128_GCM);
    preferred.mac.to_mut().push(mac::HMAC_SHA1);
    if let Some(expected) = host_key.map(PublicKey::algorithm) {
        // A host has a key of each kind, and shows the kind that we ask for first.
        let is_expected =
            |kind: &Algorithm| *kind == expected || kind.clone().is_rsa() && expected.clone().is_rsa();
        preferred.key.to_mut().sort_by_key(|kind| !is_expected(kind));
    }
    if proof == Proof::Certificate {
        preferred.host_key_certificates = preferred.key.clone();
    }
    preferred
}
