//! Parsing, printing and sorting addresses, and what a target selects.

use crate::addr::{DeposedKey, InstanceAddr, ProviderInstanceAddr, ProviderSource, Target};

#[test]
fn addresses_print_as_they_parse() {
    for text in
        ["a.b", "data.a.b[0]", r#"module.m["x.y\"$${z}\n"].module.module.ephemeral.a.é["]"]"#, "module.m[1]"]
    {
        assert_eq!(text.parse::<Target>().unwrap().to_string(), text);
    }
    let provider = r#"module.m.provider["example.com:8443/team/aws"].by_region["eu"]"#;
    assert_eq!(provider.parse::<ProviderInstanceAddr>().unwrap().to_string(), provider);
    assert_eq!("Team/AWS".parse::<ProviderSource>().unwrap().to_string(), "registry.opentofu.org/team/aws");
    assert_eq!("00ab12cd".parse::<DeposedKey>().unwrap().to_string(), "00ab12cd");
}

#[test]
fn malformed_addresses_are_refused() {
    for text in
        ["", "a", "a.b.c", "a.b.", "data.a", "a[0].b", "a.b[x]", "a.b[-1]", "a.b[\"x]", "a.b[0][1]", "module"]
    {
        assert!(text.parse::<Target>().is_err(), "{text}");
    }
    for text in ["", "a/b/c/d", "../a/b", "a/b_c", "a/terraform-provider-b"] {
        assert!(text.parse::<ProviderSource>().is_err(), "{text}");
    }
}

#[test]
fn instances_sort_by_depth_then_mode_name_and_key() {
    let sorted =
        ["data.z.z", "a.b", "a.b[2]", "a.b[10]", r#"a.b["0"]"#, "module.z.a.b", "module.a.module.a.a.b"];
    assert!(sorted.map(|text| text.parse::<InstanceAddr>().unwrap()).is_sorted());
}

#[test]
fn only_a_targets_last_step_may_leave_its_key_open() {
    let instance: InstanceAddr = "module.m[0].module.n[1].a.b[2]".parse().unwrap();
    let selects = |target: &str| target.parse::<Target>().unwrap().contains(&instance);
    assert!(["module.m", "module.m[0].module.n", "module.m[0].module.n[1].a.b"].into_iter().all(selects));
    assert!(
        !["module.m[1]", "module.m.module.n", "a.b", "module.m[0].module.n[1].a.b[3]"]
            .into_iter()
            .any(selects)
    );
}
