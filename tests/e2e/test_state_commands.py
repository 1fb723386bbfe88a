"""The commands that edit a state do to it what tofu's do."""

import json
import shlex
from collections.abc import Callable

import pytest

from harness.project import QUIET, Project
from harness.state import instances

CONFIGURATION = """
resource "terraform_data" "a" { count = 2 }
resource "terraform_data" "b" { input = { plain = terraform_data.a[0].id, secret = sensitive("<&>") } }
module "m" {
  source   = "./m"
  for_each = toset(["x", "y"])
}
output "b" {
  value     = terraform_data.b.input
  sensitive = true
}
"""

EDITS = [
    "state mv terraform_data.a terraform_data.c",
    "state mv terraform_data.a[1] terraform_data.c",
    "state mv terraform_data.b terraform_data.a[7]",
    "state mv terraform_data.a terraform_data.c[0]",
    "state mv terraform_data.a terraform_data.b",
    "state mv terraform_data.b null_resource.b",
    "state mv -dry-run terraform_data.b terraform_data.c",
    "state mv 'module.m[\"x\"]' module.n.module.o",
    "state mv 'module.m[\"x\"]' 'module.m[\"y\"]'",
    "state mv module.m module.n",
    "state rm module.m terraform_data.a[0]",
    "state rm terraform_data.absent",
    "state replace-provider -auto-approve terraform.io/builtin/terraform example.com/acme/other",
    "taint terraform_data.a[1]",
    "taint -allow-missing terraform_data.absent",
    "untaint terraform_data.b",
]


@pytest.fixture
def applied(project: Project) -> Project:
    project.write("main.tf", CONFIGURATION)
    project.write("m/main.tf", 'resource "terraform_data" "inner" {}')
    project.tofu("init", *QUIET)
    project.tofu("apply", "-auto-approve", *QUIET)
    return project


def test_pull_gives_tofu_s_file_byte_for_byte(applied: Project) -> None:
    assert applied.nigari("state", "pull").stdout == applied.read("terraform.tfstate")


def test_edits_match_tofu_s(applied: Project) -> None:
    original = applied.read("terraform.tfstate")
    for edit in EDITS:
        outcomes = []
        for tool in (applied.tofu, applied.nigari):
            applied.write("terraform.tfstate", original)
            outcomes.append((tool(*shlex.split(edit), code=None).code, applied.state()))
        assert outcomes[1] == outcomes[0], edit


def test_an_edit_leaves_a_backup(applied: Project) -> None:
    original = applied.state()
    applied.nigari("state", "rm", "terraform_data.a")
    [backup] = applied.folder.glob("terraform.tfstate.*.backup")
    assert json.loads(backup.read_text()) == original


def test_mv_into_another_file(applied: Project, new_project: Callable[[str], Project]) -> None:
    other = new_project("other")
    moved = instances(applied.state())["terraform_data.b"]
    applied.nigari(
        "state", "mv", "-state-out=../other/terraform.tfstate", "terraform_data.b", "terraform_data.c"
    )
    assert instances(other.state()) == {"terraform_data.c": moved}
    assert other.state()["lineage"] != applied.state()["lineage"]
    assert "terraform_data.b" not in instances(applied.state())


def test_list_finds_an_instance_by_id(applied: Project) -> None:
    wanted = instances(applied.state())["terraform_data.a[1]"]["id"]
    assert applied.nigari("state", "list", f"-id={wanted}").stdout == "terraform_data.a[1]\n"


def test_push_refuses_to_lose_newer_work(applied: Project) -> None:
    old = applied.read("terraform.tfstate")
    applied.nigari("state", "rm", "terraform_data.a")
    newer = applied.state()
    assert "newer" in applied.nigari("state", "push", "-", stdin=old, code=1).text
    foreign = json.dumps(newer | {"lineage": "foreign", "serial": 99})
    assert "lineage" in applied.nigari("state", "push", "-", stdin=foreign, code=1).text
    assert applied.state() == newer
    applied.nigari("state", "push", "-force", "-", stdin=old)
    assert applied.state() == json.loads(old) | {"serial": newer["serial"] + 1}


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ('{"version": 5, "resources": []}', "version 5"),
        ('{"encrypted_data": "", "encryption_version": "v0"}', "encrypted"),
        ('{"version": 4,\n "serial": ', "line 2"),
    ],
)
def test_a_state_that_cannot_be_read_is_left_alone(project: Project, content: str, named: str) -> None:
    project.write("main.tf", 'resource "terraform_data" "a" {}')
    project.write("terraform.tfstate", content)
    assert named in project.apply(code=1).text
    assert project.read("terraform.tfstate") == content
