//! Hashes of strings and files, identifiers, and decryption.

use base64::Engine;
use md5::Md5;
use nigari_lang::{Error, ErrorKind};
use nigari_value::{Diagnostic, Type, watchdog};
use rsa::pkcs1::DecodeRsaPrivateKey;
use rsa::pkcs8::DecodePrivateKey;
use rsa::{Pkcs1v15Encrypt, PrivateKey};
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};
use uuid::Uuid;

use crate::call::{Call, Outcome, bad_argument, failed};
use crate::encoding::{BASE64, base64_argument, utf8};
use crate::filesystem::read;
use crate::function::{Function, NUMBER, STRING};

type Hash = fn(&[u8]) -> String;

pub fn functions() -> Vec<Function> {
    let hashes: [(_, _, Hash); 6] = [
        ("md5", "filemd5", |data| hex::encode(Md5::digest(data))),
        ("sha1", "filesha1", |data| hex::encode(Sha1::digest(data))),
        ("sha256", "filesha256", |data| hex::encode(Sha256::digest(data))),
        ("sha512", "filesha512", |data| hex::encode(Sha512::digest(data))),
        ("base64sha256", "filebase64sha256", |data| BASE64.encode(Sha256::digest(data))),
        ("base64sha512", "filebase64sha512", |data| BASE64.encode(Sha512::digest(data))),
    ];
    let hashes = hashes.into_iter().flat_map(|(of_text, of_file, hash)| {
        [
            Function::new(of_text, [STRING], Type::String, move |call| {
                Ok(hash(call.text(0)?.as_bytes()).into())
            }),
            Function::new(of_file, [STRING], Type::String, move |call| Ok(hash(&read(call)?).into())),
        ]
    });
    let others = [
        Function::new("bcrypt", [STRING], Type::String, bcrypt).variadic(NUMBER).impure(),
        Function::new("rsadecrypt", [STRING, STRING], Type::String, rsadecrypt),
        Function::new("uuid", [], Type::String, |_| Ok(Uuid::new_v4().to_string().into())).impure(),
        Function::new("uuidv5", [STRING, STRING], Type::String, uuidv5),
    ];
    hashes.chain(others).collect()
}

fn bcrypt(call: &Call) -> Outcome {
    const DEFAULT_COST: u32 = 10;
    /// A few seconds. Each step doubles the time, and a hash cannot be interrupted.
    const MOST_ON_A_CLUSTER: u32 = 16;
    let cost = match call.args.len() {
        1 => DEFAULT_COST,
        2 => match call.integer(1)? {
            ..4 => DEFAULT_COST,
            cost @ 4..=31 => cost as u32,
            _ => return Err(bad_argument(1, "the cost can be at most 31")),
        },
        _ => return Err(failed("it takes one or two arguments")),
    };
    if cost > MOST_ON_A_CLUSTER && watchdog::has_budget() {
        let detail = format!(
            "On a cluster the cost of bcrypt can be at most {MOST_ON_A_CLUSTER}, since a hash cannot be cancelled. \
             Lower the cost, or pass the hash in as a variable."
        );
        return Err(
            Error::new(ErrorKind::Uncatchable, Diagnostic::error("bcrypt costs too much", detail)).into()
        );
    }
    let password = Some(call.text(0)?).filter(|password| password.len() <= 72);
    let password = password.ok_or_else(|| bad_argument(0, "bcrypt cannot hash more than 72 bytes"))?;
    Ok(bcrypt::hash_with_result(password, cost)
        .map_err(failed)?
        .format_for_version(bcrypt::Version::TwoA)
        .into())
}

fn private_key(pem: &str) -> Option<PrivateKey> {
    let openssh = || {
        let key = ssh_key::PrivateKey::from_openssh(pem).ok()?;
        key.key_data().rsa()?.try_into().ok()
    };
    PrivateKey::from_pkcs1_pem(pem).or_else(|_| PrivateKey::from_pkcs8_pem(pem)).ok().or_else(openssh)
}

fn rsadecrypt(call: &Call) -> Outcome {
    let ciphertext = base64_argument(call)?;
    let key = private_key(call.text(1)?.trim()).ok_or_else(|| {
        bad_argument(1, "it is not an unencrypted RSA private key in PKCS #1, PKCS #8 or OpenSSH form")
    })?;
    utf8(key.decrypt(Pkcs1v15Encrypt, &ciphertext).map_err(|_| failed("this key cannot decrypt the text"))?)
}

fn uuidv5(call: &Call) -> Outcome {
    let namespace = match call.text(0)? {
        "dns" => Uuid::NAMESPACE_DNS,
        "url" => Uuid::NAMESPACE_URL,
        "oid" => Uuid::NAMESPACE_OID,
        "x500" => Uuid::NAMESPACE_X500,
        other => {
            other.parse().map_err(|_| bad_argument(0, "a namespace is dns, url, oid, x500 or a UUID"))?
        }
    };
    Ok(Uuid::new_v5(&namespace, call.text(1)?.as_bytes()).to_string().into())
}
