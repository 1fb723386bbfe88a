//! What `-allow-deferral` leaves for a later round, and what other expressions see of it meanwhile.

use nigari_graph::{Action, DeferralReason, Plan};
use nigari_value::Value;

use super::rig::Rig;

const UNKNOWN_KEYS: &str = r#"
resource "terraform_data" "seed" {}
resource "terraform_data" "each" { for_each = toset([terraform_data.seed.id]) }
"#;

fn deferring() -> Rig {
    let mut rig = Rig::default();
    rig.options.allow_deferral = true;
    rig
}

fn deferred(plan: &Plan) -> Vec<(&str, DeferralReason)> {
    plan.deferred.iter().map(|each| (each.address.as_str(), each.reason)).collect()
}

fn deferred_input<'p>(plan: &'p Plan, address: &str) -> Option<&'p Value> {
    plan.deferred.iter().find(|each| each.address == address)?.change.as_ref()?.after.get_attr("input")
}

/// `middle` waits for the unknown keys, and `reader` reads `middle`.
fn with_readers(input: &str) -> String {
    format!(
        r#"{UNKNOWN_KEYS}
        resource "terraform_data" "middle" {{
          input      = "{input}"
          depends_on = [terraform_data.each]
        }}
        resource "terraform_data" "reader" {{ input = terraform_data.middle.input }}
        output "read" {{ value = terraform_data.middle.input }}
        "#
    )
}

#[test]
fn without_the_flag_unknown_keys_are_an_error_that_names_it() {
    let (plan, diagnostics) = Rig::default().try_plan(UNKNOWN_KEYS);
    assert!(plan.unwrap().errored);
    assert!(diagnostics.to_string().contains("-allow-deferral"), "{diagnostics}");
}

#[test]
fn a_deferred_instance_that_the_state_lacks_has_its_planned_value() {
    let plan = deferring().plan(&with_readers("planned"));
    let expected = [
        ("terraform_data.each[*]", DeferralReason::InstanceCountUnknown),
        ("terraform_data.middle", DeferralReason::DeferredPrerequisite),
        ("terraform_data.reader", DeferralReason::DeferredPrerequisite),
    ];
    assert_eq!(deferred(&plan), expected);
    assert_eq!(deferred_input(&plan, "terraform_data.reader"), Some(&"planned".into()));
}

#[test]
fn a_deferred_value_overrides_the_states() {
    let mut rig = deferring();
    rig.apply(r#"resource "terraform_data" "middle" { input = "stored" }"#);
    let plan = rig.plan(&with_readers("planned"));
    assert_eq!(deferred_input(&plan, "terraform_data.reader"), Some(&"planned".into()));
    rig.resume(&plan, usize::MAX);
    assert_eq!(rig.input("terraform_data.middle"), "stored".into());
}

#[test]
fn an_output_is_null_until_the_later_round() {
    let mut rig = deferring();
    assert_eq!(rig.apply(&with_readers("x")), ["create terraform_data.seed"]);
    assert!(rig.state.outputs.is_empty());
    assert_eq!(rig.apply(&with_readers("x")).len(), 3);
    assert_eq!(rig.state.outputs["read"].value, "x".into());
}

#[test]
fn objects_under_unknown_keys_are_not_deleted() {
    let text = |key: &str| {
        format!(
            r#"
            resource "terraform_data" "seed" {{ key = "{key}" }}
            resource "terraform_data" "each" {{ for_each = toset([terraform_data.seed.id]) }}
            module "m" {{
              source   = "./m"
              for_each = toset([terraform_data.seed.id])
            }}
            "#
        )
    };
    let mut rig = deferring();
    rig.module = r#"resource "terraform_data" "inner" {}"#.to_owned();
    rig.apply(&text("old"));
    assert_eq!(rig.apply(&text("old")).len(), 2);
    let plan = rig.plan(&text("new"));
    let changes: Vec<_> =
        plan.changes.iter().map(|change| (change.addr.to_string(), change.action)).collect();
    assert_eq!(changes, [("terraform_data.seed".to_owned(), Action::DeleteThenCreate)]);
}

#[test]
fn a_providers_own_deferral_spreads_to_dependents_only() {
    let mut rig = deferring();
    let plan = rig.plan(
        r#"
        resource "terraform_data" "late" { input = "defer" }
        resource "terraform_data" "reader" { input = terraform_data.late.id }
        resource "terraform_data" "other" {}
        "#,
    );
    let expected = [
        ("terraform_data.late", DeferralReason::AbsentPrerequisite),
        ("terraform_data.reader", DeferralReason::DeferredPrerequisite),
    ];
    assert_eq!(deferred(&plan), expected);
    assert_eq!(rig.resume(&plan, usize::MAX), ["create terraform_data.other"]);
}
