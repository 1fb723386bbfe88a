//! Checks the OpenPGP signature on a release's list of checksums.

use pgp::composed::{Deserializable, DetachedSignature, SignedPublicKey};
use pgp::types::KeyDetails;

use crate::error::{Error, Result};

/// The id of the key, among the armoured `keys`, that signed `document` itself or through a subkey.
/// As in OpenTofu, a key that has expired since then still counts.
pub(super) fn signer(document: &[u8], signature: &[u8], keys: &[&str]) -> Result<String> {
    let signature = DetachedSignature::from_bytes(signature)
        .map_err(|_| Error::Untrusted("its signature cannot be read".to_owned()))?;
    let signed = |key: &SignedPublicKey| {
        let mut subkeys =
            key.public_subkeys.iter().filter(|subkey| subkey.verify_bindings(&key.primary_key).is_ok());
        key.details.revocation_signatures.is_empty()
            && (signature.verify(key, document).is_ok()
                || subkeys.any(|subkey| signature.verify(subkey, document).is_ok()))
    };
    let rings = keys.iter().filter_map(|armour| SignedPublicKey::from_string_many(armour).ok());
    let key = rings.flat_map(|(ring, _)| ring).flatten().find(signed);
    key.map(|key| hex::encode_upper(key.legacy_key_id())).ok_or_else(|| {
        Error::Untrusted("its signature was not made by a key that the registry lists".to_owned())
    })
}
