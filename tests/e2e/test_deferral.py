"""`apply -converge` and `-allow-deferral`, with real providers."""

import pytest

from harness.state import instances

TWO_ROUNDS_LATE = """
    resource "random_pet" "name" {}
    resource "random_id" "token" {
      for_each    = toset([random_pet.name.id])
      byte_length = 4
    }
    resource "local_file" "note" {
      for_each = toset([for token in random_id.token : token.hex])
      filename = "${each.key}.txt"
      content  = random_pet.name.id
    }
    output "file" { value = one([for note in local_file.note : note.filename]) }
    output "name" { value = random_pet.name.id }
"""


@pytest.mark.parametrize("where", ["one machine", "cluster"])
def test_keys_known_only_after_apply_converge_with_one_command(project, request, where):
    if where == "cluster":
        request.getfixturevalue("cluster")
    project.write("main.tf", TWO_ROUNDS_LATE)
    project.init()
    assert "-allow-deferral" in project.plan(code=1).text
    project.apply("-converge")
    outputs = project.outputs()
    assert project.read(outputs["file"]) == outputs["name"]
    project.tofu("plan", "-detailed-exitcode")


def test_an_output_waits_for_its_round(project):
    project.write("main.tf", TWO_ROUNDS_LATE)
    project.init()
    for expected in (["name"], ["name"], ["file", "name"]):
        project.apply("-allow-deferral")
        assert sorted(project.outputs()) == expected


def test_converging_stops_when_a_round_makes_no_progress(project):
    project.write("main.tf", 'resource "terraform_data" "a" { for_each = toset([uuid()]) }')
    assert "terraform_data.a[*]" in project.apply("-converge", code=1).text
    assert not instances(project.state())


def test_a_provider_that_can_plan_with_an_unknown_configuration_is_not_deferred(project):
    project.write(
        "main.tf",
        """
        resource "terraform_data" "proxy" { input = "http://127.0.0.1:1" }
        provider "tls" {
          proxy { url = terraform_data.proxy.output }
        }
        resource "tls_private_key" "a" { algorithm = "ED25519" }
        """,
    )
    project.init()
    plan = project.plan_json("-allow-deferral")
    assert not plan.get("deferred_changes")
    assert [change["change"]["actions"] for change in plan["resource_changes"]] == [["create"], ["create"]]
    project.nigari("apply", "test.tfplan")
    assert "tls_private_key.a" in instances(project.state())


def test_a_provider_that_fails_with_an_unknown_configuration_gets_a_later_round(project, ledger):
    project.write(
        "main.tf",
        """
        terraform {
          required_providers {
            restapi = { source = "hashicorp/restapi" }
          }
        }
        variable "api" {}
        resource "terraform_data" "server" { input = var.api }
        provider "restapi" {
          uri                  = terraform_data.server.output
          write_returns_object = true
        }
        resource "restapi_object" "a" {
          path = "/objects"
          data = jsonencode({ name = "a" })
        }
        data "restapi_object" "search" {
          count        = var.search ? 1 : 0
          path         = "/absent"
          search_key   = "name"
          search_value = "a"
        }
        variable "search" { default = true }
        """,
    )
    project.init()
    assert "-converge" in project.plan(code=1).stderr
    failed = project.apply("-converge", code=1)
    assert "Round 2" in failed.stdout
    assert "-converge" not in failed.stderr
    project.apply("-var=search=false")
    assert list(ledger.ids()) == ["a"]
