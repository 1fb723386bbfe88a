//! Tests of the state as a whole: edits, indexes and the file.

use std::collections::BTreeSet;
use std::sync::Arc;

use nigari_value::addr::{DeposedKey, InstanceAddr, ModuleInstance, ProviderInstanceAddr};
use nigari_value::schema::{Attribute, Block, ResourceSchema};
use nigari_value::{Marks, Type, Value};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::file::{self, ReadError};
use crate::{Doubt, Edit, Object, Output, State, Status};

const MODULES: &[&str] =
    &["", "module.a.", "module.a[1].", "module.a[10].", "module.ab.", "module.a.module.b[\"x.y\"]."];

fn provider(key: &str) -> ProviderInstanceAddr {
    format!("provider[\"registry.opentofu.org/hashicorp/null\"].alias{key}").parse().unwrap()
}

fn schema() -> ResourceSchema {
    let attributes = [("name", Type::String), ("tags", Type::map(Type::String)), ("any", Type::Dynamic)];
    let block = Block::new(attributes.map(|(name, ty)| (name, Attribute::optional(ty))), []);
    ResourceSchema { version: 2, block: Arc::new(block), identity: None }
}

fn value(name: &str, marks: Marks) -> Value {
    let secret = Value::string("hunter2").with_marks(marks);
    Value::object([
        ("name", Value::string(name)),
        ("tags", Value::map(Type::String, [("k", secret.clone())])),
        ("any", Value::tuple([Value::bool(true), secret])),
    ])
}

fn any_addr() -> impl Strategy<Value = InstanceAddr> {
    (select(MODULES), select(&["t.a", "t.b", "data.t.a"]), select(&["", "[2]", "[10]", "[\"\\\"k\"]"]))
        .prop_map(|(module, resource, key)| format!("{module}{resource}{key}").parse().unwrap())
}

fn any_object() -> impl Strategy<Value = Arc<Object>> {
    ("[ a-z\"\\\\<é\n]{0,6}", any::<[bool; 3]>(), any::<Vec<u8>>(), prop::collection::vec(any_addr(), 0..3))
        .prop_map(|(name, [sensitive, tainted, create_before_destroy], private, dependencies)| {
            let marks = if sensitive { Marks::SENSITIVE } else { Marks::NONE };
            Arc::new(Object {
                status: if tainted { Status::Tainted } else { Status::Ready },
                private,
                dependencies: dependencies.iter().map(InstanceAddr::config).collect(),
                create_before_destroy,
                ..Object::encode(&value(&name, marks), &schema()).unwrap()
            })
        })
}

fn doubt(addr: InstanceAddr) -> Doubt {
    Doubt {
        dependencies: [addr.config()].into(),
        addr,
        provider: provider("[\"eu\"]"),
        attempt: "1".into(),
        run: "r".into(),
        worker: "w".into(),
        time: jiff::Timestamp::UNIX_EPOCH,
        planned: Doubt::identifying_values(&value("web", Marks::SENSITIVE)),
        depose: Some(DeposedKey(7)),
        create_before_destroy: true,
    }
}

fn any_edit() -> impl Strategy<Value = Edit> {
    let key = || (1..3u32).prop_map(DeposedKey);
    let put = (any_addr(), 0..3, key(), select(&["", "[\"eu\"]"]), any_object());
    prop_oneof![
        6 => put.prop_map(|(addr, how, key, provider_key, object)| Edit::Put {
            addr,
            deposed: (how == 1).then_some(key),
            provider: provider(provider_key),
            object,
            depose: (how == 2).then_some(key),
        }),
        2 => (any_addr(), prop::option::of(key())).prop_map(|(addr, deposed)| Edit::Remove { addr, deposed }),
        1 => any_addr().prop_map(|addr| Edit::Forget { addr }),
        1 => any_addr().prop_map(|addr| Edit::AddDoubt(Box::new(doubt(addr)))),
    ]
}

fn any_state() -> impl Strategy<Value = State> {
    (prop::collection::vec(any_edit(), 0..60), any::<bool>()).prop_map(|(edits, sensitive)| {
        let mut state = State::default();
        state
            .outputs
            .insert("o".into(), Output { value: value("o", Marks::NONE), sensitive, deprecated: None });
        edits.iter().for_each(|edit| state.apply(edit));
        state
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_file_holds_everything(state in any_state()) {
        let bytes = file::to_vec(&state).unwrap();
        let again = file::read(&bytes).unwrap();
        prop_assert!(again.same_content(&state));
        prop_assert_eq!(file::to_vec(&again).unwrap(), bytes);
    }

    #[test]
    fn an_edit_survives_messagepack_and_a_repeat(mut state in any_state(), edit in any_edit()) {
        let snapshot = state.clone();
        let before = file::to_vec(&snapshot).unwrap();
        state.apply(&edit);
        let mut twice: State = rmp_serde::from_slice(&rmp_serde::to_vec(&state).unwrap()).unwrap();
        twice.apply(&rmp_serde::from_slice(&rmp_serde::to_vec(&edit).unwrap()).unwrap());
        prop_assert!(twice.same_content(&state));
        prop_assert_eq!(&file::to_vec(&snapshot).unwrap(), &before);
        prop_assert_eq!(state.same_content(&snapshot), file::to_vec(&state).unwrap() == before);
    }

    #[test]
    fn the_indexes_agree_with_a_scan(state in any_state(), addr in any_addr()) {
        let all = || state.resources().map(|(addr, _)| addr);
        let module: &ModuleInstance = &addr.module;
        prop_assert_eq!(
            state.resources_under(module).map(|(addr, _)| addr).collect::<BTreeSet<_>>(),
            all().filter(|other| other.module.starts_with(module)).collect::<BTreeSet<_>>()
        );
        prop_assert!(
            state.resources_of(&addr.config()).map(|(addr, _)| addr).eq(all().filter(|a| a.config() == addr.config()))
        );
    }

    #[test]
    fn a_truncated_file_is_refused(state in any_state(), at in any::<prop::sample::Index>()) {
        let bytes = file::to_vec(&state).unwrap();
        prop_assert!(file::read(&bytes[..at.index(bytes.len() - 1)]).is_err());
    }
}

#[test]
fn sensitive_parts_are_marked_again_and_never_shown() {
    let value = value("web", Marks::SENSITIVE);
    let object = Object::encode(&value, &schema()).unwrap();
    assert_eq!(object.decode(&schema()).unwrap(), value);
    assert!(!format!("{object:?}").contains("hunter2"));
    assert_eq!(Doubt::identifying_values(&value), [("name".into(), "web".into())].into());
}

const NEWER: &str = concat!(
    r#"{"version":4,"terraform_version":"1.11.5","serial":3,"lineage":"l","outputs":{},"resources":["#,
    r#"{"mode":"managed","type":"t","name":"a","provider":"provider[\"registry.terraform.io/hashicorp/t\"]","#,
    r#""instances":[{"schema_version":0,"attributes":{"id":"a b","n":1.5},"sensitive_attributes":[],"#,
    r#""identity_schema_version":1,"identity":{"id":"x"},"novel":[1,2]}],"odd":true}],"#,
    r#""check_results":null,"later":{"a":"b c"}}"#,
    "\n"
);

#[test]
fn fields_of_newer_tools_are_kept() {
    assert_eq!(file::to_vec(&file::read(NEWER.as_bytes()).unwrap()).unwrap(), NEWER.as_bytes());
}

/// The `nigari` key with all that the first release wrote, and `LATER` where it has more now.
const NOTED: &str = concat!(
    r#"{"version":4,"terraform_version":"1.11.5","serial":3,"lineage":"l","outputs":{},"resources":[],"#,
    r#""check_results":null,"nigari":{"version":1,"#,
    r#""unfinished":{"run":"r","journal":"j","started":"2026-01-02T03:04:05Z"LATER},"doubts":[DOUBT]}}"#,
    "\n"
);
const DOUBT: &str = concat!(
    r#"{"address":"module.m[0].t.a","provider":"provider[\"registry.opentofu.org/hashicorp/t\"]","attempt":"a","#,
    r#""run":"r","worker":"w","time":"2026-01-02T03:04:06Z","planned":{"name":"web"},"depose":"0000002a","#,
    r#""dependencies":["module.m.t.b"],"create_before_destroy":true}"#
);

#[test]
fn the_nigari_key_keeps_its_form() {
    for later in ["", r#","next":[DOUBT],"detached":true"#] {
        let text = NOTED.replace("LATER", later).replace("DOUBT", DOUBT);
        let written = file::to_vec(&file::read(text.as_bytes()).unwrap()).unwrap();
        assert_eq!(String::from_utf8(written).unwrap(), text);
    }
}

#[test]
fn layout_does_not_count_as_a_change() {
    let stored = file::read(NEWER.as_bytes()).unwrap();
    let spread_out = format!("\u{feff}{}", NEWER.replace(',', ",\r\n  "));
    let mut next = file::read(spread_out.as_bytes()).unwrap();
    assert!(!next.follow(&stored));
    assert_eq!(next.serial, 3);
    next.apply(&Edit::Forget { addr: "t.a".parse().unwrap() });
    assert!(next.follow(&stored));
    assert_eq!((next.serial, next.lineage.as_str()), (4, "l"));
}

#[test]
fn other_formats_are_refused_by_name() {
    let read = |text: &str| file::read(text.as_bytes()).unwrap_err();
    let odd_key = r#"{"version":3,"modules":[{"resources":{"a":{}}}]}"#;
    assert!(matches!(read(odd_key), ReadError::Invalid { .. }));
    assert!(matches!(read(r#"{"resources":{},"version":5}"#), ReadError::NewerVersion(5)));
    assert!(matches!(read(r#"{"encrypted_data":"","encryption_version":"v0"}"#), ReadError::Encrypted));
    assert!(matches!(read("{}"), ReadError::NoVersion));
    assert!(matches!(read(r#"{"version":4,"nigari":{"version":2}}"#), ReadError::NotesVersion(2)));
    let twice = NEWER.replace(r#""instances":["#, r#""instances":[{},"#);
    assert!(read(&twice).to_string().contains("t.a is listed twice"));
}

#[test]
fn a_provider_of_terraform_0_12_gets_the_placeholder_namespace() {
    let legacy = NEWER.replace(r#"provider[\"registry.terraform.io/hashicorp/t\"]"#, "provider.t.west");
    let state = file::read(legacy.as_bytes()).unwrap();
    let (_, resource) = state.resources().next().unwrap();
    assert_eq!(resource.provider.to_string(), r#"provider["registry.opentofu.org/-/t"].west"#);
}
