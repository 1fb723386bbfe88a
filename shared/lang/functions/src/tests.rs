//! What the recorded expressions of the conformance suite cannot cover: limits, bundles, generated keys, secrets
//! in messages, and random input.

use std::path::{Path, PathBuf};

use base64::Engine;
use nigari_lang::{CallError, Error, Keys, Resolved, Scope, Traversal, evaluate, parse_expression};
use nigari_value::{Span, Type, Value};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rand::SeedableRng;
use rsa::pkcs1::EncodeRsaPrivateKey;
use rsa::pkcs8::{EncodePrivateKey, LineEnding};

use crate::encoding::BASE64;
use crate::{Context, EVALUATOR_FUNCTIONS, FUNCTIONS, FileError, FileKind, Files, Impure, call, is_impure};

/// Plans with a bundle that holds one template, which includes itself.
struct Planner;

impl Files for Planner {
    fn read(&self, path: &Path) -> Result<Vec<u8>, FileError> {
        self.kind(path).map(|_| br#"${templatefile("loop", {})}"#.to_vec())
    }

    fn kind(&self, path: &Path) -> Result<FileKind, FileError> {
        match path.to_str() {
            Some("loop") => Ok(FileKind::Regular),
            _ if path.starts_with("..") => Err(FileError::OutsideBundle),
            _ => Err(FileError::NotFound),
        }
    }

    fn list(&self, folder: &Path, _: usize) -> Result<Vec<PathBuf>, FileError> {
        self.kind(folder).map(|_| Vec::new())
    }

    fn cwd(&self) -> &Path {
        Path::new("/client")
    }

    fn home(&self) -> Option<&Path> {
        None
    }
}

impl Scope for Planner {
    fn resolve(&self, _: &Traversal, _: &dyn Keys) -> Result<Resolved, Error> {
        Ok(Resolved { value: Value::DYNAMIC, consumed: 0 })
    }

    fn call(&self, name: &str, arguments: &[Value], span: &Span) -> Result<Value, CallError> {
        call(
            name,
            arguments,
            span,
            &Context { files: self, impure: Impure::Unknown, plan_timestamp: None, scope: self },
        )
    }
}

fn run(source: &str) -> Result<Value, String> {
    let expr = parse_expression(&"test".into(), source).unwrap();
    evaluate(&expr, &Planner).map_err(|error| error.diagnostics.to_string())
}

fn apply(name: &str, arguments: &[Value]) -> Option<Value> {
    Planner.call(name, arguments, &Span::default()).ok()
}

#[test]
fn all_of_opentofus_functions_exist() {
    let retired = ["list", "map"];
    assert_eq!(
        FUNCTIONS.keys().filter(|name| !retired.contains(name)).count() + EVALUATOR_FUNCTIONS.len(),
        121
    );
    assert!(run("uper(1)").unwrap_err().contains("upper"));
}

#[test]
fn impure_functions_are_unknown_while_planning() {
    for source in ["core::uuid()", "timestamp()", r#"bcrypt("a")"#, r#"templatestring("$${uuid()}", {})"#] {
        assert_eq!(run(source).unwrap(), Value::unknown(Type::String).refine_not_null());
    }
    assert!(is_impure("core::uuid") && !is_impure("uuidv5"));
}

#[test]
fn a_path_outside_the_bundle_cannot_be_caught() {
    for source in [
        r#"try(file("a/../../x"), "")"#,
        r#"can(filemd5("../x"))"#,
        r#"try(fileexists("../x"), false)"#,
        r#"try(fileset("..", "*"), [])"#,
        r#"try(templatestring("$${file(\"../x\")}", {}), "")"#,
    ] {
        assert!(run(source).unwrap_err().contains("-include"), "{source}");
    }
    assert_eq!(run(r#"try(file("x"), abspath("x"))"#).unwrap(), "/client/x".into());
}

#[test]
fn results_that_would_blow_up_are_refused() {
    let aliases = (1..40).map(|n| format!(r"a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect::<String>();
    for (source, limit) in [
        ("range(1e9)", "1024"),
        ("setproduct(range(1000), range(1000), range(1000))", "10000000"),
        (r#"format("%999999999999s", "")"#, "1000000"),
        (r#"indent(1e12, "\n")"#, "256 MiB"),
        (r#"replace(format("%99999s", ""), " ", format("%99999s", ""))"#, "256 MiB"),
        (
            r#"jsondecode("${replace(format("%999s", ""), " ", "[")}${replace(format("%999s", ""), " ", "]")}")"#,
            "128",
        ),
        (r#"yamldecode(replace(format("%999s", ""), " ", "- "))"#, "128"),
        (&format!(r#"yamldecode("a0: &a0 x\n{aliases}")"#), "10000000"),
    ] {
        assert!(run(source).unwrap_err().contains(limit), "{source}");
    }
}

#[test]
fn a_template_that_includes_itself_is_refused() {
    assert!(run(r#"templatefile("loop", {})"#).unwrap_err().contains("1024 deep"));
}

#[test]
fn errors_do_not_quote_sensitive_arguments() {
    for source in [
        "tonumber(S)",
        "file(S)",
        "lookup({}, S)",
        "parseint(S, 10)",
        "cidrhost(S, 1)",
        r#"timeadd(S, "1h")"#,
        r#"regex("(${S}", "")"#,
        r#"yamldecode("!${S} a")"#,
        r#"jsondecode(S)"#,
        r#"templatestring("$${${S}}", {})"#,
        r#"templatestring("$${file(a)}", { a = S })"#,
        r#"join("", { (S) = 1 })"#,
        r#"transpose({ (S) = 1 })"#,
    ] {
        let error = run(&source.replace('S', r#"sensitive("hunter2")"#)).unwrap_err();
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn rsadecrypt_reads_each_form_of_key() {
    let mut rng = rand::rngs::StdRng::seed_from_u64(1);
    let key = rsa::PrivateKey::new(&mut rng, 2048).unwrap();
    let ciphertext =
        key.to_public_key().encrypt(&mut rng, rsa::Pkcs1v15Encrypt, "pässword".as_bytes()).unwrap();
    let openssh = ssh_key::PrivateKey::from(ssh_key::private::RsaKeypair::try_from(&key).unwrap());
    let decrypt = |bytes: &[u8], pem: &str| apply("rsadecrypt", &[BASE64.encode(bytes).into(), pem.into()]);
    for pem in [
        key.to_pkcs1_pem(LineEnding::LF).unwrap(),
        key.to_pkcs8_pem(LineEnding::CRLF).unwrap(),
        openssh.to_openssh(ssh_key::LineEnding::LF).unwrap(),
    ] {
        assert_eq!(decrypt(&ciphertext, &pem), Some("pässword".into()));
        assert_eq!(decrypt(&ciphertext[1..], &pem), None);
    }
    assert_eq!(decrypt(&ciphertext, "not a key"), None);
}

const AWKWARD_ARGUMENTS: &str = r#"[null, unknown, tostring(unknown), tolist(unknown), tomap(unknown), tolist(null),
    0, -1, 2, 0.5, 1e30, 1 / 0, -9223372036854775808, true, "", "é%[/", "10.0.0.0/31", "::/0", "2024-02-29T00:00:00Z",
    [], [null], [unknown], [1, "a"], [[1], {}], toset([unknown, 1]), {}, { a = [null] }, sensitive([1])]"#;

#[test]
fn no_function_panics_or_changes_its_mind_on_awkward_arguments() {
    let values = run(AWKWARD_ARGUMENTS).unwrap();
    let values = values.as_items().unwrap();
    for name in FUNCTIONS.keys() {
        for (at, first) in values.iter().enumerate() {
            for (step, second) in values.iter().enumerate() {
                let arguments =
                    [first.clone(), second.clone(), values[(at + step * 3) % values.len()].clone()];
                for count in if step == 0 { 1..=3 } else { 2..=3 } {
                    assert_eq!(apply(name, &arguments[..count]), apply(name, &arguments[..count]), "{name}");
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn gzip_round_trips(text in "(ab|abc|[a-z]{1,9}| {1,300}|é){0,60}") {
        let compressed = apply("base64gzip", &[text.as_str().into()]).unwrap();
        prop_assert_eq!(apply("base64gunzip", &[compressed]), Some(text.into()));
    }

    #[test]
    fn yaml_round_trips(key in "[a-z :#\"]{1,140}", text in "[a-c:#é\"\\\\ \n\t]{0,120}") {
        let value = Value::object([(key, Value::tuple([format!("a{text}").into()]))]);
        let encoded = apply("yamlencode", std::slice::from_ref(&value)).unwrap();
        prop_assert_eq!(apply("yamldecode", &[encoded]), Some(value));
    }
}
