"""The JSON that CI systems read, compared with OpenTofu's for the same directory."""

import json
import re
from typing import Any

import pytest

from harness.lab import Lab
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
MORE = """
    variable "command" { default = "echo '  one  '; echo; echo two" }
    data "local_file" "source" { filename = "main.tf" }
    ephemeral "random_password" "passing" { length = 3 }
    resource "terraform_data" "provisioned" {
      triggers_replace = var.command
      provisioner "local-exec" { command = var.command }
    }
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


def outline(text: str) -> list[str]:
    """A stream's messages, less their times, random values and diagnostics' prose, in no order."""
    lines = []
    for message in map(json.loads, text.splitlines()):
        hook = message.get("hook", {})
        said = re.sub(r"=[^]]*]|after \d+s", "", message["@message"]) if hook or "change" in message else ""
        for varying in ("id_value", "elapsed_seconds"):
            hook.pop(varying, None)
        outputs = {name: sorted(output) for name, output in message.get("outputs", {}).items()}
        parts = [message[name] for name in ("@level", "type", "change", "changes") if name in message]
        lines.append(json.dumps([parts, said, hook, outputs], sort_keys=True))
    return sorted(set(lines))


def test_the_message_streams_are_opentofus(estate: Project) -> None:
    estate.write("more.tf", MORE)
    estate.init()
    steps = [
        "apply -auto-approve",
        "plan -var=size=13 -out=saved",
        "apply saved",
        "refresh -var=size=13",
        "apply -auto-approve -var=size=13 -var=command=false",
        "destroy -auto-approve",
    ]
    streams = []
    for tool in (estate.nigari, estate.tofu):
        results = [tool(*step.split(), env={"TF_CLI_ARGS": "-json"}, code=None) for step in steps]
        streams.append([{f"exit {result.code}", *outline(result.stdout)} for result in results])
    differences = [sorted(ours ^ theirs) for ours, theirs in zip(*streams, strict=True)]
    # nigari also tells that a destroy has left no outputs.
    differences[-1].remove(json.dumps([["info", "outputs"], "", {}, {}]))
    assert not any(differences), "\n".join(line for step in differences for line in step)


@pytest.mark.parametrize("last", ["true", "false"])
def test_provisioners_run_inside_their_change(project: Project, last: str) -> None:
    provisioners = [("create", "true"), ("create", "true"), ("destroy", "true"), ("destroy", last)]
    blocks = [
        f'provisioner "local-exec" {{\n when = {when}\n command = "{run}"\n}}' for when, run in provisioners
    ]
    project.write("main.tf", "\n".join(['resource "terraform_data" "a" {', *blocks, "}"]))
    hooks = []
    for tool, state in ((project.nigari, "ours"), (project.tofu, "theirs")):
        flags = ["-auto-approve", "-json", f"-state={state}"]
        lines = "".join(
            tool(command, *flags, code=None).stdout for command in ("apply", "destroy")
        ).splitlines()
        hooks.append(
            [(one["type"], one["hook"].get("id_key")) for one in map(json.loads, lines) if "hook" in one]
        )
    assert hooks[0] == hooks[1]
    assert hooks[0][-1][0] == ("apply_complete" if last == "true" else "apply_errored")


def test_an_object_without_an_id_goes_by_its_name(project: Project, lab: Lab) -> None:
    lab.configure('resource "lab_thing" "a" { name = "first" }')
    project.apply()
    state = project.state()
    state["resources"][0]["instances"][0]["attributes"]["id"] = None
    project.write("terraform.tfstate", json.dumps(state))
    messages = map(json.loads, project.plan("-json", code=None).stdout.splitlines())
    (hook,) = [message["hook"] for message in messages if message["type"] == "refresh_start"]
    assert (hook["id_key"], hook["id_value"]) == ("name", "first")


def test_json_into_writes_what_json_would_print_beside_the_text(project: Project) -> None:
    project.write("main.tf", 'resource "terraform_data" "a" {}\noutput "o" { value = 1 }')
    project.write("terraform.tfvars", "stray = 1")
    project.apply()
    for command in ("init", "get", "plan", "state list", "workspace list"):
        words = command.split()
        assert project.nigari(*words, "-json-into=out").stdout == project.nigari(*words).stdout
        assert outline(project.read("out")) == outline(project.nigari(*words, "-json").stdout)
    for command in ("validate", "show", "output", "state show terraform_data.a"):
        words = command.split()
        assert project.nigari(*words, "-json-into=out").stdout == project.nigari(*words).stdout
        assert project.read("out") == project.nigari(*words, "-json").stdout
    assert (project.folder / "out").stat().st_mode & 0o077 == 0
    project.plan("-json", "-json-into=out", code=1)
    assert "absent/out" in project.plan("-json-into=absent/out", code=1).stderr


def test_commands_that_only_talk_give_messages(project: Project) -> None:
    project.write("main.tf", 'resource "terraform_data" "a" {}\nresource "terraform_data" "b" {}')

    def last(command: str, code: int = 0) -> Any:
        result = project.nigari(*command.split(), "-json", code=code)
        messages = [json.loads(line) for line in result.stdout.splitlines()]
        assert (messages[0]["type"], result.stderr) == ("version", "")
        return messages[-1]

    assert "Import successful" in last("import terraform_data.a id")["@message"]
    assert "tainted" in last("taint terraform_data.a")["@message"]
    assert "Moved" in last("state mv terraform_data.a terraform_data.b")["@message"]
    assert last("state list").items() >= {"type": "resource_address", "@message": "terraform_data.b"}.items()
    assert last("workspace list")["workspaces"] == ["default"]
    assert last("force-unlock id", code=1)["@level"] == "error"
    project.write("main.tf", "resource {")
    assert last("init", code=1)["diagnostic"]["range"]["filename"] == "main.tf"


def test_the_configuration_is_shown_as_by_opentofu(estate: Project) -> None:
    estate.write("alone/main.tf", ROOT)
    for flag in ("-config", "-module=alone", "-module=child"):
        assert estate.nigari("show", "-json", flag).json() == estate.tofu("show", "-json", flag).json()
    for flags in (["-config"], ["-json", "-config", "-module=."], ["-json", "-module=absent"]):
        estate.nigari("show", *flags, code=1)


def test_the_functions_have_opentofus_signatures(project: Project) -> None:
    def shape(signature: Any) -> Any:
        def typed(parameter: Any) -> Any:
            return parameter and (parameter["name"], parameter["type"], parameter.get("is_nullable"))

        assert signature["description"]
        fixed = [typed(parameter) for parameter in signature.get("parameters", [])]
        return fixed, typed(signature.get("variadic_parameter")), signature["return_type"]

    ours, theirs = (
        {
            name: shape(one)
            for name, one in tool("metadata", "functions", "-json").json()["function_signatures"].items()
        }
        for tool in (project.nigari, project.tofu)
    )
    for name, exact in {"contains": "bool", "index": "number", "sum": "number"}.items():
        theirs[name] = theirs[f"core::{name}"] = (*theirs[name][:2], exact)
    assert ours == theirs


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


def test_a_provider_under_another_name_is_listed_under_its_own_too(project):
    renamed = """
        terraform {
          required_providers {
            core = { source = "terraform.io/builtin/terraform" }
          }
        }
        resource "terraform_data" "a" { provider = core }
    """
    project.write("m/main.tf", renamed)
    project.write("main.tf", renamed + '    module "m" { source = "./m" }')
    tables = []
    for tool in (project.tofu, project.nigari):
        tool("init")
        tool("plan", "-out=saved")
        tables.append(tool("show", "-json", "saved").json()["configuration"]["provider_config"])
    assert tables[0] == tables[1]
    assert "terraform" in tables[1]
