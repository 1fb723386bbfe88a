"""The JSON that CI systems read, compared with OpenTofu's for the same directory."""

import json
from typing import Any

import pytest

from harness.processes import Result
from harness.project import Project

ROOT = """
    terraform {
      required_providers {
        random = { source = "hashicorp/random", version = ">= 3.0.0" }
      }
    }
    provider "random" { alias = "other" }
    variable "names" {
      description = "Who gets a password."
      type        = set(string)
      default     = ["a", "b"]
      validation {
        condition     = length(var.names) > 0
        error_message = "Name somebody."
      }
    }
    variable "size" { default = 12 }
    resource "random_password" "each" {
      for_each = var.names
      length   = var.size
      lifecycle {
        postcondition {
          condition     = self.length > 8
          error_message = "Too short."
        }
      }
    }
    resource "terraform_data" "note" {
      input      = random_password.each["a"].id
      depends_on = [module.child]
      provisioner "local-exec" { command = "echo hello" }
    }
    module "child" {
      source    = "./child"
      count     = 1
      providers = { random = random.other }
      size      = var.size
    }
    check "roomy" {
      assert {
        condition     = var.size > 100
        error_message = "Small."
      }
    }
    output "pet" { value = module.child[0].pet }
    output "size" {
      value     = var.size
      sensitive = true
    }
"""
CHILD = """
    terraform {
      required_providers {
        random = { source = "hashicorp/random" }
      }
    }
    variable "size" { type = number }
    resource "random_pet" "this" { keepers = { size = var.size } }
    output "pet" { value = random_pet.this.id }
"""


@pytest.fixture
def estate(project: Project) -> Project:
    project.write("main.tf", ROOT)
    project.write("child/main.tf", CHILD)
    project.init()
    return project


def comparable(plan: Any) -> Any:
    del plan["timestamp"]
    for resource in plan["planned_values"]["root_module"]["resources"]:
        # Here OpenTofu forgets, except in a create, what the schema calls sensitive.
        del resource["sensitive_values"]
    plan["relevant_attributes"] = sorted(map(json.dumps, plan.get("relevant_attributes", [])))
    return plan


def test_plans_and_states_are_opentofus(estate: Project) -> None:
    for flags in ([], ["-var=size=13"]):
        estate.tofu("plan", "-out=theirs", *flags)
        theirs = estate.tofu("show", "-json", "theirs").json()
        assert comparable(estate.plan_json(*flags)) == comparable(theirs)
        estate.nigari("apply", "test.tfplan")
    for command in ("show", "output"):
        assert estate.nigari(command, "-json").json() == estate.tofu(command, "-json").json()


def test_a_providers_schema_is_opentofus(estate: Project) -> None:
    ours, theirs = (tool("providers", "schema", "-json").json() for tool in (estate.nigari, estate.tofu))
    random = "registry.opentofu.org/hashicorp/random"
    assert ours["provider_schemas"].keys() == theirs["provider_schemas"].keys()
    assert ours["provider_schemas"][random] == theirs["provider_schemas"][random]


def test_the_version_is_opentofus_and_ours(estate: Project) -> None:
    ours = estate.nigari("version", "-json").json()
    assert f"nigari v{ours.pop('nigari_version')}" in estate.nigari("-version").stdout
    assert ours == estate.tofu("version", "-json").json()


def outline(result: Result) -> list[str]:
    """A stream's messages, less their prose, times and random values, in no order."""
    lines = []
    for message in map(json.loads, result.stdout.splitlines()):
        hook = message.get("hook", {})
        for varying in ("id_value", "elapsed_seconds", "output"):
            hook.pop(varying, None)
        outputs = {name: sorted(output) for name, output in message.get("outputs", {}).items()}
        parts = [message[name] for name in ("type", "change", "changes") if name in message]
        lines.append(json.dumps([parts, hook, outputs], sort_keys=True))
    return sorted(set(lines))


def test_the_message_stream_is_opentofus(estate: Project) -> None:
    command = ["apply", "-auto-approve", "-json"]
    assert outline(estate.nigari(*command)) == outline(estate.tofu(*command, "-state=theirs.tfstate"))


def test_an_error_joins_the_stream(project: Project) -> None:
    project.write("main.tf", 'output "a" { value = [][0] }')
    result = project.plan("-json", code=1)
    last = json.loads(result.stdout.splitlines()[-1])
    assert (last["@level"], last["diagnostic"]["range"]["filename"]) == ("error", "main.tf")
    assert "change_summary" not in result.stdout
    assert result.stderr == ""


def test_validate_locates_each_fault(project: Project) -> None:
    project.write("main.tf", 'locals {}\nresource "terraform_data" "a" { colour = 1 }\n')
    ours, theirs = (tool("validate", "-json", code=1).json() for tool in (project.nigari, project.tofu))
    assert (ours["valid"], ours["error_count"]) == (False, 1)
    assert ours["diagnostics"][0]["range"] == theirs["diagnostics"][0]["range"]
