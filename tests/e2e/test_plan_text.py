"""Plans, states and outputs as people read them: against a stored text, and beside OpenTofu's."""

import re
from pathlib import Path

import pytest

from harness.project import Project

PLANS = Path(__file__).with_name("plans")


@pytest.fixture
def edited(project: Project) -> Project:
    """`before.tf` is applied, and `after.tf` has taken its place."""
    project.write("main.tf", (PLANS / "before.tf").read_text())
    project.apply()
    project.write("main.tf", (PLANS / "after.tf").read_text())
    return project


def values(text: str) -> list[str]:
    """The lines of a plan that show values, without the prose around them."""
    shown = re.compile(r"^( {4}| {2}[-+~] \S+ +=|.{4}resource )")
    # OpenTofu leaves this remark off attributes of any type, such as `triggers_replace`.
    return [line.removesuffix(" # forces replacement") for line in text.splitlines() if shown.match(line)]


def test_a_plan_reads_as_stored(edited: Project) -> None:
    text = re.sub(r"[0-9a-f-]{36}", "ID", edited.plan("-concise").stdout)
    assert text == (PLANS / "after.txt").read_text()


def test_a_plan_shows_values_as_opentofu_does(edited: Project) -> None:
    ours = values(edited.plan().stdout)
    assert len(ours) > 50
    assert ours == values(edited.tofu("plan", "-no-color").stdout)


def test_a_saved_plan_reads_as_it_did_when_made(edited: Project) -> None:
    made = edited.nigari("plan", "-concise", "-out=saved", env={"TF_IN_AUTOMATION": "1"})
    assert edited.nigari("show", "saved").stdout == made.stdout


def test_sensitive_values_show_only_on_request(edited: Project) -> None:
    assert "marzipan" not in edited.plan().text
    assert '"marmalade" -> "marzipan"' in edited.plan("-show-sensitive").text
    assert "marmalade" not in edited.nigari("output").text
    assert edited.nigari("output", "-raw", "secret").stdout == "marmalade"


@pytest.mark.parametrize(
    "command", [["output"], ["output", "kept"], ["state", "show", "terraform_data.changed"]]
)
def test_the_state_reads_as_in_opentofu(edited: Project, command: list[str]) -> None:
    plain = {"TF_CLI_ARGS": "-no-color"}
    assert edited.nigari(*command).stdout == edited.tofu(*command, env=plain).stdout


def test_a_deferred_block_is_named_in_text_and_json(project: Project) -> None:
    project.write(
        "main.tf",
        """
        resource "terraform_data" "first" {}
        resource "terraform_data" "later" { for_each = toset([terraform_data.first.id]) }
        """,
    )
    assert "terraform_data.later[*] is deferred" in project.plan("-allow-deferral").text
    assert project.plan_json("-allow-deferral")["deferred_changes"] == [
        {"address": "terraform_data.later[*]", "reason": "instance_count_unknown"}
    ]
