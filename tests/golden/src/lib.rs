//! Holds stored formats to the samples in `samples/`, which are MessagePack written out as JSON.
//!
//! `current/NAME.json` lists what this build writes, with every field and variant that it stores. `RELEASE/NAME.json` lists its first
//! entries as that release wrote them, and never changes. A string that begins with `bytes:` stands for a byte
//! string, and a key that begins with `json:` for the rest of it. `sample:NAME/1/origin` stands for that part of
//! `NAME.json` in the same folder.

use std::fs;
use std::path::Path;

use rmpv::Value;

/// `rewrite` reads a sample as the product does, and writes it again.
#[track_caller]
pub fn check(name: &str, rewrite: impl Fn(&[u8]) -> Vec<u8>) {
    let (top, file) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("samples"), format!("{name}.json"));
    let current = samples(&top.join("current").join(&file));
    let folders = fs::read_dir(top).expect("the samples").map(|entry| entry.expect("a folder").path());
    for path in folders.map(|folder| folder.join(&file)).filter(|path| path.exists()) {
        for (index, sample) in samples(&path).iter().enumerate() {
            let mut stored = Vec::new();
            rmpv::encode::write_value(&mut stored, sample).expect("room in memory");
            println!("{}, entry {index}", path.display());
            let written = rmpv::decode::read_value(&mut &rewrite(&stored)[..]).expect("MessagePack");
            if let Some(difference) = difference(&written, &current[index]) {
                panic!("what is stored has changed, against current/{file}: [{index}]{difference}");
            }
        }
    }
}

fn samples(path: &Path) -> Vec<Value> {
    let text = fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let listed: Vec<_> =
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    assert!(!listed.is_empty(), "{} has no sample", path.display());
    listed.into_iter().map(|sample| unescape(sample, path)).collect()
}

fn unescape(value: Value, file: &Path) -> Value {
    let unescape = |part| unescape(part, file);
    if let Some((name, steps)) = value.as_str().and_then(|text| text.strip_prefix("sample:")?.split_once('/'))
    {
        let whole = Value::Array(samples(&file.with_file_name(format!("{name}.json"))));
        let descend =
            |part: Value, step: &str| step.parse().map_or(&part[step], |at: usize| &part[at]).clone();
        return steps.split('/').fold(whole, descend);
    }
    if let Some(bytes) = value.as_str().and_then(|text| text.strip_prefix("bytes:")) {
        return bytes.as_bytes().into();
    }
    if let Some(json) = value.as_str().and_then(|text| text.strip_prefix("json:")) {
        return serde_json::from_str(json).expect("JSON in a key");
    }
    match value {
        Value::Array(items) => Value::Array(items.into_iter().map(unescape).collect()),
        Value::Map(entries) => {
            Value::Map(entries.into_iter().map(|(key, value)| (unescape(key), unescape(value))).collect())
        }
        other => other,
    }
}

/// The path of the first, and its two sides.
fn difference(written: &Value, expected: &Value) -> Option<String> {
    let keys =
        |entries: &[(Value, Value)]| Value::Array(entries.iter().map(|(key, _)| key.clone()).collect());
    match (written, expected) {
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            let mut pairs = ours.iter().zip(theirs).enumerate();
            pairs.find_map(|(index, (a, b))| Some(format!("[{index}]{}", difference(a, b)?)))
        }
        (Value::Map(ours), Value::Map(theirs)) if keys(ours) == keys(theirs) => ours
            .iter()
            .zip(theirs)
            .find_map(|((key, a), (_, b))| Some(format!("[{key}]{}", difference(a, b)?))),
        (Value::Map(ours), Value::Map(theirs)) => Some(format!(" has {}, not {}", keys(ours), keys(theirs))),
        _ => (written != expected).then(|| format!(" is {written}, not {expected}")),
    }
}
