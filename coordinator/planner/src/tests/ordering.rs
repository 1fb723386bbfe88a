//! Properties of the execution graph, on random configurations whose true dependencies are known.

use std::collections::BTreeSet;

use nigari_graph::{Dependencies, PlanMode};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::rig::Rig;

const MODULE: &str = r#"
variable "given" {}
output "same" { value = var.given }
"#;

/// How a block reads an earlier one.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Style {
    OwnIndex,
    OwnIndexThroughModule,
    LiteralIndex,
    Splat,
    Local,
    DependsOn,
}

/// Block `n` reads the blocks before it that `reads[n]` names.
#[derive(Clone, Debug)]
struct Estate {
    reads: Vec<Vec<(usize, Style)>>,
    creates_first: Vec<bool>,
}

fn estates() -> impl Strategy<Value = Estate> {
    use Style::*;
    let style = prop::sample::select(vec![
        OwnIndex,
        OwnIndex,
        OwnIndexThroughModule,
        LiteralIndex,
        Splat,
        Local,
        DependsOn,
    ]);
    let block =
        (prop::collection::vec((any::<prop::sample::Index>(), style), 0..3), prop::bool::weighted(0.2));
    prop::collection::vec(block, 2..6).prop_map(|blocks| {
        let (picks, creates_first): (Vec<_>, _) = blocks.into_iter().unzip();
        let reads = picks.iter().enumerate().map(|(number, picks)| {
            picks.iter().filter(|_| number > 0).map(|(index, style)| (index.index(number), *style)).collect()
        });
        Estate { reads: reads.collect(), creates_first }
    })
}

type Instance = (usize, usize);

fn event(verb: &str, (block, index): Instance) -> String {
    format!("{verb} terraform_data.b{block}[{index}]")
}

impl Estate {
    fn text(&self, size: usize, key: &str) -> String {
        let mut text = String::new();
        for (number, reads) in self.reads.iter().enumerate() {
            let (mut values, mut depends_on) = (Vec::new(), Vec::new());
            for (position, (other, style)) in reads.iter().enumerate() {
                let (other, name) = (format!("terraform_data.b{other}"), format!("r{number}_{position}"));
                match style {
                    Style::OwnIndex => values.push(format!("{other}[count.index].id")),
                    Style::OwnIndexThroughModule => {
                        text += &format!(
                            "module \"{name}\" {{\nsource = \"./m\"\ncount = {size}\ngiven = {other}[count.index].id\n}}\n"
                        );
                        values.push(format!("module.{name}[count.index].same"));
                    }
                    Style::LiteralIndex => values.push(format!("{other}[0].id")),
                    Style::Splat => values.push(format!("element({other}[*].id, 1)")),
                    Style::Local => {
                        text += &format!("locals {{ {name} = length({other}) }}\n");
                        values.push(format!("local.{name}"));
                    }
                    Style::DependsOn => depends_on.push(other),
                }
            }
            text += &format!(
                "resource \"terraform_data\" \"b{number}\" {{\ncount = {size}\nkey = \"{key}\"\ninput = join(\",\", [{}])\n\
                 depends_on = [{}]\nlifecycle {{ create_before_destroy = {} }}\n}}\n",
                values.join(", "),
                depends_on.join(", "),
                self.creates_first[number],
            );
        }
        text
    }

    fn instances(&self, size: usize) -> impl Iterator<Item = Instance> {
        (0..self.reads.len()).flat_map(move |block| (0..size).map(move |index| (block, index)))
    }

    /// All that an instance waits for, however indirectly.
    fn before(&self, (block, index): Instance, size: usize, mode: Dependencies) -> BTreeSet<Instance> {
        let direct = self.reads[block].iter().flat_map(|&(other, style)| {
            let narrows = mode == Dependencies::Instance
                && matches!(style, Style::OwnIndex | Style::OwnIndexThroughModule);
            let indexes = match style {
                Style::LiteralIndex => 0..1,
                _ if narrows => index..index + 1,
                _ => 0..size,
            };
            indexes.map(move |index| (other, index))
        });
        direct.flat_map(|first| self.before(first, size, mode).into_iter().chain([first])).collect()
    }
}

fn rig(seed: u64) -> Rig {
    let mut rig = Rig::default();
    (rig.seed, rig.module) = (seed, MODULE.to_owned());
    rig
}

fn comes_before(events: &[String], first: &str, then: &str) -> bool {
    let position = |wanted| events.iter().position(|event| event == wanted).unwrap();
    position(first) < position(then)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_failure_holds_back_exactly_what_depends_on_it(estate in estates(), seed: u64, by_block: bool, failing in (0..2usize, 0..3usize)) {
        let mut rig = rig(seed);
        let mode = if by_block { Dependencies::Block } else { Dependencies::Instance };
        rig.options.dependencies = mode;
        rig.provider.refused = Some(event("create", failing));
        let created: BTreeSet<_> = rig.apply(&estate.text(3, "a")).into_iter().collect();
        let free = estate.instances(3).filter(|&each| each != failing && !estate.before(each, 3, mode).contains(&failing));
        prop_assert_eq!(created, free.map(|each| event("create", each)).collect());
    }

    #[test]
    fn creates_follow_references_and_deletes_reverse_them(estate in estates(), seed: u64) {
        let mut rig = rig(seed);
        let created = rig.apply(&estate.text(2, "a"));
        prop_assert!(!rig.plan(&estate.text(2, "a")).has_changes());
        let replaced = rig.apply(&estate.text(2, "b"));
        rig.options.mode = PlanMode::Destroy;
        let destroyed = rig.apply(&estate.text(2, "b"));
        prop_assert!(rig.state.is_empty());
        for then in estate.instances(2) {
            for first in estate.before(then, 2, Dependencies::Instance) {
                for events in [&created, &replaced] {
                    prop_assert!(comes_before(events, &event("create", first), &event("create", then)));
                }
                for events in [&replaced, &destroyed] {
                    prop_assert!(comes_before(events, &event("delete", then), &event("delete", first)));
                }
            }
            let is_needed_by = |other: Instance| other.0 == then.0 || estate.before(other, 2, Dependencies::Block).contains(&(then.0, 0));
            let creates_first = estate.instances(2).any(|other| estate.creates_first[other.0] && is_needed_by(other));
            prop_assert_eq!(comes_before(&replaced, &event("create", then), &event("delete", then)), creates_first);
        }
    }

    #[test]
    fn edges_grow_with_the_instances_and_no_faster(estate in estates()) {
        let edges = |size| {
            let mut rig = rig(0);
            rig.apply(&estate.text(size, "a"));
            rig.plan(&estate.text(size, "b")).graph.edge_count()
        };
        let (small, medium, large) = (edges(2), edges(6), edges(10));
        prop_assert_eq!(large - medium, medium - small);
    }

    #[test]
    fn the_graph_is_the_same_every_time(estate in estates()) {
        let mut rig = rig(0);
        rig.apply(&estate.text(3, "a"));
        prop_assert_eq!(rig.plan(&estate.text(2, "b")).graph, rig.plan(&estate.text(2, "b")).graph);
    }
}

#[test]
fn order_passes_through_an_unchanged_object_and_a_block_without_instances() {
    for middle in ["", "count = 0"] {
        let text = |version: u32| {
            format!(
                r#"
                resource "terraform_data" "first" {{ input = "{version}" }}
                resource "terraform_data" "middle" {{
                  depends_on = [terraform_data.first]
                  {middle}
                }}
                resource "terraform_data" "last" {{
                  input      = "{version}"
                  depends_on = [terraform_data.middle]
                }}
                "#
            )
        };
        let mut rig = rig(0);
        rig.apply(&text(1));
        rig.provider.refused = Some("update terraform_data.first".to_owned());
        assert_eq!(rig.apply(&text(2)), [""; 0]);
    }
}

#[test]
fn each_value_follows_its_namesake_alone() {
    let mut rig = rig(0);
    rig.provider.refused = Some(r#"create terraform_data.a["x"]"#.to_owned());
    let events = rig.apply(
        r#"
        resource "terraform_data" "a" { for_each = toset(["x", "y"]) }
        resource "terraform_data" "b" {
          for_each = terraform_data.a
          input    = each.value.id
        }
        "#,
    );
    assert_eq!(events, [r#"create terraform_data.a["y"]"#, r#"create terraform_data.b["y"]"#]);
}

#[test]
fn a_long_chain_of_locals_needs_no_deep_stack() {
    let locals: String = (1..20_000).map(|number| format!("v{number} = local.v{}\n", number - 1)).collect();
    let mut rig = rig(0);
    rig.apply(&format!(
        "resource \"terraform_data\" \"a\" {{}}\nlocals {{\nv0 = terraform_data.a.id\n{locals}}}\n\
         resource \"terraform_data\" \"b\" {{ input = local.v19999 }}"
    ));
    assert_eq!(rig.input("terraform_data.b"), "terraform_data.a/".into());
}

#[test]
fn a_count_of_a_billion_is_refused() {
    let (_, diagnostics) = rig(0).try_plan(r#"resource "terraform_data" "a" { count = 1e9 }"#);
    assert!(diagnostics.to_string().contains("from 0 to 10000000"), "{diagnostics}");
}

#[test]
fn a_provisioner_keeps_references_whole_unless_told_otherwise() {
    for (mode, created) in [(Dependencies::Auto, 1), (Dependencies::Block, 1), (Dependencies::Instance, 2)] {
        let mut rig = rig(0);
        rig.options.dependencies = mode;
        rig.provider.refused = Some("create terraform_data.a[0]".to_owned());
        let events = rig.apply(
            r#"
            resource "terraform_data" "a" {
              count = 2
              provisioner "local-exec" { command = "true" }
            }
            resource "terraform_data" "b" {
              count = 2
              input = terraform_data.a[count.index].id
            }
            "#,
        );
        assert_eq!(events.len(), created, "{mode:?}: {events:?}");
    }
}

#[test]
fn only_a_value_that_the_plan_left_open_is_an_operation() {
    let plan = rig(0).plan(
        r#"
        resource "terraform_data" "a" {}
        locals {
          settled = "text"
          open    = terraform_data.a.id
          on_disk = fileexists("absent")
          unused  = terraform_data.a.id
        }
        resource "terraform_data" "b" { input = "${local.settled}${local.open}${local.on_disk}" }
        "#,
    );
    let evaluated: BTreeSet<_> = plan.values.iter().map(ToString::to_string).collect();
    assert_eq!(evaluated, ["local.on_disk", "local.open"].map(String::from).into());
}
