"""The real Terragrunt, with a link named `tofu` as the only change."""

import json
from pathlib import Path

import pytest

from harness import environment
from harness.processes import Result
from harness.project import Project
from harness.registry import zip_of

ROOT = """
    remote_state {
      backend  = "local"
      generate = { path = "backend.tf", if_exists = "overwrite" }
      config   = { path = "${get_parent_terragrunt_dir()}/states/${path_relative_to_include()}.tfstate" }
    }
"""
MODULE = """
    variable "prefix" { type = string }
    resource "random_pet" "name" { prefix = var.prefix }
    output "name" { value = random_pet.name.id }
"""
UNIT = """
    include "root" { path = find_in_parent_folders("root.hcl") }
    terraform { source = "../module" }
"""
DEPENDENT = """
    dependency "network" {
      config_path  = "../network"
      mock_outputs = { name = "mock" }
    }
    inputs = { prefix = dependency.network.outputs.name }
"""
FROM_REGISTRY = """
    terraform {
      required_providers {
        null = { source = "registry.test/acme/null" }
      }
    }
    resource "null_resource" "a" {}
"""


@pytest.fixture
def linked(project: Project, tmp_path: Path) -> Project:
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/tofu").symlink_to(environment.nigari())
    project.env |= {
        "PATH": f"{tmp_path / 'bin'}:{project.env['PATH']}",
        "HOME": str(tmp_path),
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "TG_NON_INTERACTIVE": "true",
        "TG_NO_COLOR": "true",
    }
    return project


def terragrunt(project: Project, *args: str, code: int = 0) -> Result:
    return project.run(environment.program("terragrunt"), *args, code=code)


def name_in(project: Project, unit: str) -> str:
    return json.loads(project.read(f"states/{unit}.tfstate"))["outputs"]["name"]["value"]


@pytest.mark.parametrize("where", ["one machine", "cluster"])
def test_units_that_depend_on_each_other_run_from_saved_plans(linked, request, where):
    if where == "cluster":
        request.getfixturevalue("cluster")
    linked.write("root.hcl", ROOT)
    linked.write("module/main.tf", MODULE)
    linked.write("network/terragrunt.hcl", UNIT + '    inputs = { prefix = "first" }\n')
    linked.write("app/terragrunt.hcl", UNIT + DEPENDENT)
    plans = f"--out-dir={linked.folder / '.plans'}"

    terragrunt(linked, "run", "--all", plans, f"--json-out-dir={linked.folder / '.json'}", "plan")
    assert (linked.folder / ".plans/app/tfplan.tfplan").read_bytes().startswith(b"nigari plan")
    (change,) = json.loads(linked.read(".json/app/tfplan.json"))["resource_changes"]
    assert change["change"]["after"]["prefix"] == "mock"

    terragrunt(
        linked, "run", "--all", "--queue-include-dir=network", "--queue-strict-include", plans, "apply"
    )
    terragrunt(linked, "run", "--all", plans, "--", "plan", "-detailed-exitcode", code=2)
    terragrunt(linked, "run", "--all", plans, "apply")
    assert name_in(linked, "app").startswith(name_in(linked, "network"))

    assert terragrunt(linked, "run", "--all", "destroy").text.count("1 destroyed") == 2
    if where == "cluster":
        assert len(linked.nigari("runs", "list", "-json").json()) == 9


@pytest.mark.parametrize("kind", ["server", "folder"])
def test_units_that_start_together_share_a_provider(linked, registry, tmp_path, kind):
    """Without its cache server, Terragrunt gives all units one `TF_PLUGIN_CACHE_DIR`."""
    (binary,) = environment.provider_mirror().glob("registry.opentofu.org/hashicorp/null/*/*/terraform-*")
    launcher = {"terraform-provider-null_v1.0.0": f"#!/bin/sh\nexec {binary}\n"}
    registry.add_provider("null", "1.0.0", zip_of(launcher))
    services = f'{{ "providers.v1" = "{registry.url}/v1/providers/" }}'
    linked.write("cli.tfrc", f'host "registry.test" {{\n services = {services}\n}}\n')
    for unit in range(4):
        linked.write(f"{unit}/terragrunt.hcl", "")
        linked.write(f"{unit}/main.tf", FROM_REGISTRY)
    flags = ["--provider-cache", "--provider-cache-registry-names=registry.test"] if kind == "server" else []
    assert terragrunt(linked, "run", "--all", *flags, "apply").text.count("1 added") == 4
    installed = linked.folder.glob(
        "*/.terragrunt-cache/*/*/.terraform/providers/registry.test/acme/null/1.0.0/*64"
    )
    (shared,) = {package.resolve() for package in installed}
    assert shared.is_relative_to(tmp_path / "cache")
    assert kind == "folder" or len(registry.downloads()) == 1
