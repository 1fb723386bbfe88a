"""`graph`: a plan's operations, and a configuration's references beside OpenTofu's."""

import re

import pytest

from harness import environment

ROOT = """
    variable "v" { default = 1 }
    resource "terraform_data" "a" { input = var.v }
    locals { id = terraform_data.a.id }
    module "m" {
      source = "./m"
      x      = local.id
    }
    resource "terraform_data" "b" {
      count = 2
      input = [terraform_data.a.id, module.m.o]
    }
    resource "terraform_data" "apart" {}
"""
CHILD = """
    variable "x" {}
    resource "terraform_data" "c" { input = var.x }
    output "o" { value = terraform_data.c.id }
"""


def order(dot: str) -> dict[str, set[str]]:
    """For each node that has a shape, those of them that its arrows lead to."""
    drawn = set(re.findall(r'(?m)^\t\t(".*") \[label', dot))
    arrows = re.findall(r'(?m)^\t\t(".*") -> (".*")$', dot)

    def below(node: str) -> set[str]:
        return {end for start, first in arrows if start == node for end in {first} | below(first)}

    return {node: below(node) & drawn for node in drawn}


@pytest.mark.parametrize("kind", ["plan", "plan-destroy"])
def test_references_have_opentofus_names_and_order(project, kind):
    project.write("main.tf", ROOT)
    project.write("m/main.tf", CHILD)
    project.init()
    project.apply()
    ours, theirs = (order(tool("graph", f"-type={kind}").stdout) for tool in (project.nigari, project.tofu))
    if kind == "plan-destroy":
        del theirs['"[root] var.v"']
    assert len(ours) > 5
    assert ours == theirs


def test_an_arrow_that_others_imply_is_left_out(project, tmp_path):
    project.write("main.tf", "locals {\n a = 1\n b = local.a\n c = local.a + local.b\n}")
    (tmp_path / "tofu").symlink_to(environment.nigari())
    dot = project.run(tmp_path / "tofu", "graph").stdout
    assert re.findall(r"local\.(.).* -> .*local\.(.)", dot) == [("b", "a"), ("c", "b")]


def test_a_cycle_is_an_error_and_is_drawn_on_request(project):
    project.write("main.tf", "locals {\n a = local.b\n b = local.a\n c = local.a\n}")
    assert project.nigari("graph", "-type=plan", code=1).stdout == ""
    drawn = project.nigari("graph", "-draw-cycles", code=1)
    assert re.findall(r"local\.(.).* -> .*local\.(.).*red", drawn.stdout) == [("a", "b"), ("b", "a")]
    assert "cycle" in drawn.stderr
    assert "plan-destroy" in project.nigari("graph", "-type=other", code=1).stderr


def test_the_graph_of_an_apply_names_operations_and_no_values(project):
    project.write(
        "main.tf", 'resource "terraform_data" "a" {\n for_each = { k = "marmalade" }\n input = each.value\n}'
    )
    dot = project.nigari("graph").stdout
    assert dot.startswith("digraph {")
    assert r'"create terraform_data.a[\"k\"]"' in dot
    assert "marmalade" not in dot
    assert project.nigari("graph", "-type=apply").stdout == dot
