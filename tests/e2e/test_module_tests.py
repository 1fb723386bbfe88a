"""`test`: the statuses that OpenTofu gives, and what is left when a test ends badly."""

import json
import shutil
import signal
from pathlib import Path

import pytest

MODULE = Path(__file__).with_name("tested_module")
TWO_THINGS = """
variable "mood" { default = null }
resource "lab_thing" "a" { name = "a" }
resource "lab_thing" "b" {
  name = "b-${lab_thing.a.name}"
  mood = var.mood
}
"""
HANGS = 'run "first" {\n variables { mood = "hang" }\n}\nrun "second" {}\n'


def messages(result, kind):
    lines = map(json.loads, result.stdout.splitlines())
    return [line[kind] for line in lines if line["type"] == kind]


def names(lab, kind):
    return [event["name"] for event in lab.events(kind)]


@pytest.mark.parametrize("tool", ["nigari", "tofu"])
def test_each_run_gets_the_status_that_its_name_begins_with(project, tool):
    shutil.copytree(MODULE, project.folder, dirs_exist_ok=True)
    # OpenTofu finds the helper modules where nigari puts them.
    project.init()
    result = getattr(project, tool)("test", "-json", code=1)
    statuses = {(run["path"], run["run"]): run["status"] for run in messages(result, "test_run")}
    assert statuses == {(path, name): name.split("_")[0] for path, name in statuses}
    assert messages(result, "test_summary") == [
        {"status": "error", "passed": 20, "failed": 1, "errored": 8, "skipped": 1}
    ]
    assert not list(project.folder.glob("*.tfstate"))


def test_text_filter_and_test_directory(project):
    project.write("main.tf", 'resource "terraform_data" "a" { input = "shown" }')
    project.write("other/a.tftest.hcl", 'run "plans" { command = plan }\nrun "applies" {}')
    rule = 'condition = terraform_data.a.input == 1\nerror_message = "Not one."'
    project.write("other/b.tftest.hcl", f'run "wrong" {{\nassert {{\n{rule}\n}}\n}}')
    result = project.nigari("test", "-test-directory=other", code=1)
    assert result.stdout.splitlines()[:5] == [
        "other/a.tftest.hcl... pass",
        '  run "plans"... pass',
        '  run "applies"... pass',
        "other/b.tftest.hcl... fail",
        '  run "wrong"... fail',
    ]
    assert "Failure! 2 passed, 1 failed." in result.stdout
    assert "Not one." in result.stderr
    only = ("test", "-test-directory=other", "-filter=other/a.tftest.hcl", "-verbose")
    assert "# terraform_data.a will be created" in project.nigari(*only).stdout
    [state] = messages(project.nigari(*only, "-json"), "test_state")
    assert state["values"]["root_module"]["resources"][0]["values"]["output"] == "shown"


def test_a_mock_is_never_configured_or_asked_to_change_anything(lab):
    lab.project.write("a.tftest.hcl", 'mock_provider "lab" {}\nrun "a" {}')
    lab.configure(
        """
        provider "lab" { region = "nowhere" }
        ephemeral "lab_lease" "a" { name = "a" }
        resource "lab_thing" "a" {
          name   = "a"
          secret = ephemeral.lab_lease.a.token
        }
        """
    )
    lab.project.nigari("test")
    assert lab.events("validate")
    assert lab.events("configure", "open", "read", "plan", "apply", "delete") == []


def test_a_provider_block_reads_an_earlier_run_and_a_failed_apply_is_destroyed(lab):
    lab.project.write("setup/main.tf", 'output "token" { value = "minted" }')
    lab.project.write(
        "a.tftest.hcl",
        """
        provider "lab" { token = run.setup.token }
        run "setup" {
          module { source = "./setup" }
        }
        run "fails" {
          variables { mood = "partial" }
        }
        """,
    )
    lab.configure(TWO_THINGS)
    assert "It was only half made" in lab.project.nigari("test", code=1).stderr
    assert {event["token"] for event in lab.events("apply")} == {"minted"}
    assert names(lab, "delete") == ["b-a", "a"]


def test_what_cannot_be_destroyed_is_saved_for_each_file(project):
    project.write("main.tf", 'resource "terraform_data" "a" {\nlifecycle { prevent_destroy = true }\n}')
    project.write("a.tftest.hcl", 'run "a" {}')
    project.write("b.tftest.hcl", 'run "b" {}')
    result = project.nigari("test", "-json")
    assert messages(result, "test_cleanup") == [{"failed_resources": [{"instance": "terraform_data.a"}]}] * 2
    for name in ("errored_test.tfstate", "errored_test.2.tfstate"):
        assert project.nigari("state", "list", f"-state={name}").stdout == "terraform_data.a\n"


def interrupted(lab):
    lab.project.write("a.tftest.hcl", HANGS)
    lab.configure(TWO_THINGS)
    test = lab.project.start("test")
    test.wait_for(lambda: "b-a" in names(lab, "apply"), "the hanging create")
    test.signal(signal.SIGINT)
    test.wait_for_log("Interrupt received")
    return test


def test_an_interrupt_finishes_the_run_and_cleans_up(lab):
    test = interrupted(lab)
    lab.release()
    assert test.wait() == 0
    assert "Success! 1 passed, 0 failed, 1 skipped." in test.log()
    assert names(lab, "delete") == ["b-a", "a"]


def test_a_second_interrupt_stops_providers_and_saves_the_state(lab):
    test = interrupted(lab)
    test.signal(signal.SIGINT)
    assert test.wait() == 1
    assert lab.events("stop")
    assert names(lab, "delete") == []
    assert "  - lab_thing.a" in test.log()
    assert "lab_thing" in lab.project.read("errored_test.tfstate")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('run "a" { command = ', "a.tftest.hcl"),
        ('run "a" { command = destroy }', "apply or plan"),
        ('run "a" { expect_failures = [local.x] }', "has no conditions"),
        ("override_resource { target = terraform_data.a[0] }", "without keys"),
        ('mock_provider "x" { source = "y" }', "source"),
        ('run "a" {\nmodule { source = "./absent" }\n}', "not installed"),
    ],
)
def test_validate_and_test_refuse_a_bad_test_file(project, text, said):
    project.write("main.tf", 'resource "terraform_data" "a" {}')
    project.write("a.tftest.hcl", text)
    assert said in project.nigari("validate", code=1).text
    assert said in project.nigari("test", code=1).text
    project.nigari("validate", "-no-tests")


def test_init_installs_what_only_tests_need(project):
    project.write("main.tf", "")
    project.write("tests/setup/main.tf", 'resource "null_resource" "a" { wrong = 1 }')
    project.write(
        "tests/a.tftest.hcl", 'provider "time" {}\nrun "a" {\nmodule { source = "./tests/setup" }\n}'
    )
    project.init()
    locks = project.read(".terraform.lock.hcl")
    assert "hashicorp/null" in locks
    assert "hashicorp/time" in locks
    assert "run.a" in project.nigari("providers").stdout
    assert "wrong" in project.nigari("validate", code=1).text
