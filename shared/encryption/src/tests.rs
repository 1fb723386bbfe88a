//! Ciphers with keys that are given. The end-to-end tests have the key providers, beside OpenTofu.

use nigari_value::Value;

use super::*;

fn keys(byte: u8, length: usize) -> Keys {
    Keys::Given { encryption: vec![byte; length], decryption: vec![byte; length] }
}

fn aes(keys: Keys) -> Method {
    Method::new("aes_gcm", "m", &Value::empty_object(), Some(keys)).unwrap()
}

fn unencrypted() -> Method {
    Method::new("unencrypted", "m", &Value::empty_object(), None).unwrap()
}

fn encrypted_by(method: Method) -> Vec<u8> {
    Cipher::new("state", vec![method]).encrypt(b"secret".to_vec(), Label::default()).unwrap()
}

#[test]
fn every_size_of_key_decrypts_only_what_is_unaltered() {
    for length in [16, 24, 32] {
        let key = aes::Key::new(&vec![7; length]).unwrap();
        let sealed = key.encrypt(b"aad", b"secret").unwrap();
        assert_ne!(key.encrypt(b"aad", b"secret").unwrap(), sealed);
        assert_eq!(key.decrypt(b"aad", &sealed).unwrap(), b"secret");
        assert_eq!(key.decrypt(b"other", &sealed), None);
        for index in 0..sealed.len() {
            let mut altered = sealed.clone();
            altered[index] ^= 1;
            assert_eq!(key.decrypt(b"aad", &altered).or(key.decrypt(b"aad", &sealed[..index])), None);
        }
    }
    assert!(aes::Key::new(&[7; 20]).is_err());
}

#[test]
fn what_only_a_fallback_reads_is_outdated() {
    let unusable = Method::unusable("method.aes_gcm.gone".into(), "no passphrase".into());
    let cipher = Cipher::new("state", vec![aes(keys(1, 32)), unusable, aes(keys(2, 32)), unencrypted()]);
    for (method, is_outdated) in [(aes(keys(1, 32)), false), (aes(keys(2, 32)), true), (unencrypted(), true)]
    {
        let stored = encrypted_by(method);
        let read = cipher.decrypt(&stored).unwrap();
        assert_eq!((&*read.plain, read.is_outdated), (b"secret".as_slice(), is_outdated));
    }
    let error = cipher.decrypt(&encrypted_by(aes(keys(3, 32)))).err().unwrap().to_string();
    assert!(error.contains("wrong one") && error.contains("method.aes_gcm.gone: no passphrase"), "{error}");
}

#[test]
fn each_way_of_being_unreadable_has_its_own_error() {
    let (cipher, stored) = (Cipher::new("state", vec![aes(keys(1, 32))]), encrypted_by(aes(keys(1, 32))));
    let text = String::from_utf8(stored.clone()).unwrap();
    assert!(cipher.decrypt(format!("\u{feff}{text}\r\n").as_bytes()).is_ok());
    assert!(matches!(Cipher::default().decrypt(&stored), Err(Error::NotConfigured)));
    assert!(matches!(cipher.decrypt(b"{}"), Err(Error::Unencrypted(_))));
    assert!(matches!(cipher.decrypt(text.replace("\"v0\"", "\"v1\"").as_bytes()), Err(Error::Version(_))));
    assert!((1..stored.len()).all(|cut| matches!(cipher.decrypt(&stored[..cut]), Err(Error::Damaged(_)))));
}

#[test]
fn a_remote_state_is_named_as_opentofu_names_it() {
    let mut encryption = Encryption::default();
    for name in ["a", "m[0].module.n.b[\"k\"]"] {
        encryption.remote_states.insert(name.into(), Cipher::new(name, vec![unencrypted()]));
    }
    let is_named = |reader: &str| encryption.of_remote_state(&reader.parse().unwrap()).state.is_configured();
    assert!(is_named("data.terraform_remote_state.a"));
    assert!(is_named("module.m[0].module.n.data.terraform_remote_state.b[\"k\"]"));
    assert!(
        !is_named("data.terraform_remote_state.a[0]") && !is_named("module.m.data.terraform_remote_state.a")
    );
}

#[test]
fn a_coordinator_runs_no_program() {
    let arguments = Value::object([("command", Value::tuple([Value::string("true")]))]);
    let provider = KeyProvider::new("external", "k", None, &arguments, None).unwrap();
    let state = Cipher::new("state", vec![aes(Keys::Provided(provider.into()))]);
    let confined = Encryption { state, ..Encryption::default() }.confined(&BTreeMap::new());
    assert!(confined.state.rehearse().unwrap_err().to_string().contains("a coordinator runs none"));
}
