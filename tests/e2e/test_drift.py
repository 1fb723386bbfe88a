"""Which changes made outside a plan shows, and which of their attributes, beside OpenTofu."""

import re

import pytest

from harness.project import QUIET

SOURCES = """
    variable "round" { default = 1 }
    resource "local_file" "lone" {
      filename = "lone.txt"
      content  = "lone"
    }
    resource "local_file" "counted" {
      count    = 2
      filename = "counted-${count.index}.txt"
      content  = "counted"
    }
    resource "terraform_data" "relay" {
      input            = local_file.counted[1].filename
      triggers_replace = local_file.counted[0].content
    }
"""


def drift(text: str) -> list[str]:
    section = re.search(r"(?s)changed outside of OpenTofu\n(.*)\n(Unless you|This is a refresh-only)", text)
    return [line for line in (section[1] if section else "").splitlines() if line.startswith("  ")]


@pytest.mark.parametrize(
    ("reader", "shown"),
    [
        ("input = [var.round, local_file.lone.content_md5]", ["lone"]),
        ("input = [var.round, local_file.lone]", ["lone"]),
        ("input = var.round\n depends_on = [local_file.lone]", []),
        ("input = [var.round, terraform_data.relay.input]", ["counted[1]"]),
        ("count = 2\n input = [var.round, local_file.counted[count.index].id]", []),
    ],
)
def test_drift_shows_only_what_the_changes_read(project, reader, shown):
    project.write("main.tf", SOURCES + f'resource "terraform_data" "reader" {{\n {reader}\n}}')
    project.init()
    project.apply()
    for file in project.folder.glob("*.txt"):
        file.unlink()
    ours = drift(project.plan("-var=round=2").stdout)
    assert ours == drift(project.tofu("plan", *QUIET, "-var=round=2").stdout)
    assert re.findall(r"# local_file\.(\S+) has been deleted", "\n".join(ours)) == shown


CHANGING = """
    terraform {
      required_providers {
        restapi = { source = "hashicorp/restapi" }
      }
    }
    variable "api" {}
    provider "restapi" {
      uri                  = var.api
      write_returns_object = true
    }
    resource "restapi_object" "a" {
      path = "/objects"
      data = jsonencode({ name = "a", read = "first", unread = "first" })
    }
    # It is overdue, so its provider reports it as gone.
    resource "time_rotating" "a" {
      rfc3339       = "2020-01-01T00:00:00Z"
      rotation_days = 1
      triggers      = { read = "first", unread = "first" }
    }
    output "read" { value = [restapi_object.a.api_data["read"], time_rotating.a.triggers["read"]] }
"""


def test_drift_in_a_map_shows_only_the_elements_that_are_read(project, ledger):
    project.write("main.tf", CHANGING)
    project.init()
    project.apply()
    (created,) = ledger.all()
    created.body |= {"read": "second", "unread": "second"}
    ours = drift(project.plan().stdout)
    assert ours == drift(project.tofu("plan", *QUIET).stdout)
    assert re.findall(r'"(\w*read)"', "".join(ours)) == ["read", "read"]
