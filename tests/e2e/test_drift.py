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
