//! Checks the OpenPGP signature on a release's list of checksums.

use pgp::composed::{Deserializable, DetachedSignature, SignedPublicKey};
use pgp::packet::Signature;
use pgp::types::{KeyDetails, Timestamp};

use crate::error::{Error, Result};

pub(super) struct Signer {
    pub id: String,
    /// Whether the key, the subkey that signed, or the signature itself has expired since.
    pub has_expired: bool,
}

/// The key, among the armoured `keys`, that signed `document` itself or through a subkey.
pub(super) fn signer(document: &[u8], signature: &[u8], keys: &[&str]) -> Result<Signer> {
    let signature = DetachedSignature::from_bytes(signature)
        .map_err(|_| Error::Untrusted("its signature cannot be read".to_owned()))?;
    let signed = |key: SignedPublicKey| {
        let mut subkeys =
            key.public_subkeys.iter().filter(|subkey| subkey.verify_bindings(&key.primary_key).is_ok());
        let subkey_has_expired = match signature.verify(&key, document) {
            Ok(()) => false,
            Err(_) => {
                let subkey = subkeys.find(|subkey| signature.verify(*subkey, document).is_ok())?;
                has_expired(subkey, &subkey.signatures)
            }
        };
        let certifications = key.details.users.iter().flat_map(|user| &user.signatures);
        let own = certifications
            .filter(|certification| certification.issuer_key_id().contains(&&key.legacy_key_id()));
        let lifetime = signature.signature.signature_expiration_time().and_then(|time| time.as_secs());
        let has_expired = subkey_has_expired
            || has_expired(&key, own.chain(&key.details.direct_signatures))
            || signature.signature.created().is_some_and(|made| is_over(made, lifetime));
        let id = hex::encode_upper(key.legacy_key_id());
        key.details.revocation_signatures.is_empty().then_some(Signer { id, has_expired })
    };
    let rings = keys.iter().filter_map(|armour| SignedPublicKey::from_string_many(armour).ok());
    let signers = rings.flat_map(|(ring, _)| ring).flatten().filter_map(signed);
    // A registry may list a key twice, before and after its life was extended.
    signers.min_by_key(|signer| signer.has_expired).ok_or_else(|| {
        Error::Untrusted("its signature was not made by a key that the registry lists".to_owned())
    })
}

/// The latest of a key's signatures on itself says how long it lives.
fn has_expired<'a>(key: &impl KeyDetails, own: impl IntoIterator<Item = &'a Signature>) -> bool {
    let latest = own.into_iter().max_by_key(|signature| signature.created().map(Timestamp::as_secs));
    is_over(key.created_at(), latest.and_then(|signature| signature.key_expiration_time()?.as_secs()))
}

fn is_over(start: Timestamp, seconds: Option<u32>) -> bool {
    seconds.is_some_and(|seconds| start.as_secs().saturating_add(seconds) < Timestamp::now().as_secs())
}
