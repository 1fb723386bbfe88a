//! Loads small configurations from a temporary folder.

use std::fs;
use std::path::Path;

use nigari_value::Value;
use nigari_value::addr::{Mode, Resource as ResourceAddr};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use crate::*;

/// Stands in for `init`, for local modules.
struct InPlace;

impl Locator for InPlace {
    fn locate(
        &mut self,
        requests: &[ModuleRequest<'_>],
        _: Registry,
    ) -> Vec<Result<String, nigari_value::Diagnostic>> {
        requests
            .iter()
            .map(|request| Ok(clean_path(&format!("{}/{}", request.caller_dir, request.call.source))))
            .collect()
    }
}

fn folder(files: &[(&str, &str)]) -> TempDir {
    let dir = TempDir::new().unwrap();
    for (name, text) in files {
        let path = dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    dir
}

/// Installs, and then loads the snapshot after the folder is gone.
fn load(files: &[(&str, &str)]) -> Loaded<Config> {
    let installed = Config::install(folder(files).path(), &mut InPlace, &LoadOptions::default());
    match &installed.value {
        Some(config) => Config::from_snapshot(&config.snapshot, &Inputs::default()),
        None => installed,
    }
}

fn config(files: &[(&str, &str)]) -> Config {
    let loaded = load(files);
    loaded.value.unwrap_or_else(|| panic!("{}", loaded.diagnostics))
}

fn errors(files: &[(&str, &str)]) -> Vec<String> {
    load(files).diagnostics.errors().map(|error| error.summary.clone()).collect()
}

fn managed<'a>(module: &'a Module, kind: &str, name: &str) -> &'a Resource {
    &module.resources[&ResourceAddr::new(Mode::Managed, kind, name)]
}

#[test]
fn configurations_are_inherited_passed_and_keyed() {
    let config = config(&[
        (
            "main.tf",
            r#"
            locals { regions = toset(["a", "b"]) }
            provider "aws" {
              alias    = "by"
              for_each = local.regions
            }
            module "m" {
              source    = "./m"
              for_each  = local.regions
              providers = { aws = aws.by[each.key] }
            }
            resource "aws_x" "own" { provider = aws.by["a"] }
            "#,
        ),
        ("m/main.tf", r#"module "n" { source = "../n" }"#),
        ("n/main.tf", "resource \"aws_x\" \"deep\" {}\nresource \"null_resource\" \"implied\" {}"),
    ]);
    let inner = &config.modules[2];
    assert_eq!((inner.path.to_string().as_str(), inner.dir.as_str()), ("module.m.module.n", "n"));
    let deep = &managed(inner, "aws_x", "deep").provider;
    assert_eq!(deep.config.to_string(), r#"provider["registry.opentofu.org/hashicorp/aws"].by"#);
    assert_eq!(deep.key.as_ref().unwrap().site, KeySite::CallOf(ModuleId(1)));
    assert_eq!(managed(config.root(), "aws_x", "own").provider.key.as_ref().unwrap().site, KeySite::Block);
    let block = config.provider_block(&deep.config).unwrap();
    assert_eq!(block.for_each.as_ref().unwrap().instances.as_ref().unwrap().len(), 2);
    let implied = &managed(inner, "null_resource", "implied").provider.config;
    assert!(implied.module.is_root() && config.provider_block(implied).is_none());
}

#[test]
fn a_snapshot_keeps_what_early_evaluation_read() {
    let config = config(&[
        ("main.tf", "module \"m\" {\n source = \"./m\"\n next = file(\"which\")\n}"),
        ("which", "n"),
        ("m/main.tf", "variable \"next\" {}\nmodule \"n\" { source = \"./${var.next}\" }"),
        ("m/n/main.tf", ""),
    ]);
    assert_eq!(config.modules[2].dir, "m/n");
}

#[test]
fn a_long_chain_of_locals_needs_no_stack() {
    let chain: String = (1..5000).map(|n| format!("l{n} = local.l{}\n", n - 1)).collect();
    let main = format!("locals {{\nl0 = \"./m\"\n{chain}}}\nmodule \"m\" {{ source = local.l4999 }}");
    assert_eq!(config(&[("main.tf", &main), ("m/main.tf", "")]).modules.len(), 2);
}

#[test]
fn overrides_merge_lifecycle_by_argument() {
    let config = config(&[
        ("main.tf", "resource \"a_b\" \"c\" {\n lifecycle { create_before_destroy = true }\n}"),
        (
            "override.tf.json",
            r#"{"resource": {"a_b": {"c": {"count": 1, "lifecycle": {"ignore_changes": "all"}}}}}"#,
        ),
    ]);
    let resource = managed(config.root(), "a_b", "c");
    assert!(matches!(resource.repetition, Repetition::Count(_)));
    assert_eq!(resource.lifecycle.create_before_destroy, Some(true));
    assert!(matches!(resource.lifecycle.ignore_changes, IgnoreChanges::All));
}

#[test]
fn faults_are_named() {
    for (text, summary) in [
        ("terraform {\n backend \"cloud\" {}\n}", "Unsupported backend type"),
        ("terraform {\n encryption {}\n encryption {}\n}", "Duplicate encryption block"),
        ("language {\n compatible_with { opentofu = \">= 1.13\" }\n}", "Unsupported OpenTofu Core version"),
        ("language { edition = tofu2030 }", "Unsupported language edition"),
        ("action \"a_b\" \"c\" {}", "Terraform's action block is not supported"),
        ("terraform {\n state_store \"a_b\" {}\n}", "Terraform's state_store block is not supported"),
        (
            "resource \"a_b\" \"c\" {\n lifecycle {\n action_trigger {}\n}\n}",
            "Terraform's action_trigger block is not supported",
        ),
        (
            "variable \"a\" {\n const = false\n default = \"./m\"\n}\nmodule \"m\" { source = var.a }",
            "Value not available yet",
        ),
        ("variable \"a\" {}\nvariable \"a\" {}", "Duplicate variable block a"),
        ("# A comment.\rresource \"a_b\" \"c\" {}\r", "Invalid character"),
        ("variable \"count\" {}", "Reserved variable name"),
        ("variable \"a\" {\n type = number\n default = \"x\"\n}", "Invalid default value"),
        ("resource \"a_b\" \"c\" { provider = a.west }", "No such provider configuration"),
        ("resource \"a_b\" \"c\" { depends_on = [a_b.d.id] }", "Invalid depends_on entry"),
        ("resource \"a_b\" \"c\" {\n count = 1\n for_each = {}\n}", "Conflicting repetition arguments"),
        ("data \"a_b\" \"c\" {\n lifecycle { prevent_destroy = true }\n}", "Unexpected prevent_destroy"),
        ("module \"m\" { source = try(a_b.c.id, \"./m\") }", "Value not available yet"),
        ("locals { a = local.a }\nmodule \"m\" { source = local.a }", "Cycle among local values"),
        ("module \"a\" { source = \"./\" }\nmodule \"b\" { source = \"./\" }", "Too many module calls"),
        ("moved {\n from = a_b.c\n to = module.m\n}", "Invalid moved block"),
        ("removed { from = a_b.c[0] }", "Invalid removed block"),
        ("import {\n to = data.a_b.c\n id = 1\n}", "Invalid import address"),
    ] {
        assert_eq!(errors(&[("main.tf", text)]).first().map(String::as_str), Some(summary), "{text}");
    }
}

#[test]
fn a_module_that_is_not_installed_hides_the_mismatches() {
    let dir = folder(&[(
        "main.tf",
        "module \"m\" { source = \"./m\" }\nresource \"a_b\" \"c\" { provider = a.x }",
    )]);
    let loaded = Config::load(dir.path(), Path::new(".terraform"), &LoadOptions::default());
    let summaries: Vec<_> = loaded.diagnostics.iter().map(|found| found.summary.as_str()).collect();
    assert_eq!(summaries, ["Module not installed"]);
}

#[test]
fn later_inputs_win_and_types_decide_how_text_is_read() {
    let dir = folder(&[
        ("main.tf", "variable \"a\" {}\nvariable \"b\" {}\nvariable \"c\" { type = any }\nvariable \"d\" {}"),
        ("terraform.tfvars", "a = 1\nb = 1"),
        ("a.auto.tfvars.json", r#"{"a": "${auto}"}"#),
    ]);
    let env = ["a", "c"].map(|name| (format!("TF_VAR_{name}"), "[2]".to_owned()));
    let inputs =
        Inputs::collect(dir.path(), env, &[VariableFlag::Var { name: "b".into(), value: "[3]".into() }])
            .value
            .unwrap();
    let root = RootModule::load(dir.path(), &LoadOptions::default()).value.unwrap().module;
    assert_eq!(inputs.missing(&root)[0].name, "d");
    let values = root.variables.values().filter_map(|variable| inputs.value(variable)?.ok());
    let expected = [Value::string("${auto}"), Value::string("[3]"), Value::tuple([Value::number(2i64)])];
    assert_eq!(values.collect::<Vec<_>>(), expected);
}

#[test]
fn finalize_applies_defaults_and_marks() {
    let text = "variable \"a\" {\n type = object({ n = optional(number, 1) })\n default = { n = 2 }\n \
                nullable = false\n sensitive = true\n}";
    let config = config(&[("main.tf", text)]);
    let number = |given| {
        let value = config.root().variables["a"].finalize(given, None).unwrap();
        assert!(value.is_sensitive());
        value.get_attr("n").unwrap().as_i64().unwrap()
    };
    assert_eq!(number(Some(Value::empty_object())), 1);
    assert_eq!(number(Some(Value::null(nigari_value::Type::Dynamic))), 2);
    assert_eq!(number(None), 2);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_constraint_reads_back_from_its_normal_form(text in "((|=|!=|>|>=|<|<=|~>) ?v?[0-2](\\.[0-2]){0,3}(-rc1)?,?){1,3}") {
        if let Ok(parsed) = Constraints::parse(&text, Constrained::Provider) {
            let normal = parsed.to_string();
            prop_assert_eq!(Constraints::parse(&normal, Constrained::Provider).unwrap().to_string(), normal);
        }
    }

    #[test]
    fn a_subdirectory_never_leaves_its_package(text in "(git::|https://|github.com/|a/b/|git@h:)(é|a|/|//|\\.\\.|\\.|\\?|::){0,12}") {
        if let Ok(ModuleSource::Registry { subdir, .. } | ModuleSource::Remote(RemoteSource { subdir, .. })) =
            ModuleSource::parse(&text, Registry::OpenTofu)
        {
            prop_assert!(!subdir.starts_with('/') && subdir.split('/').all(|part| part != ".."));
        }
    }
}
