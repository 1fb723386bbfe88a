"""What Atlantis, tfcmt, Terratest, terraform-exec and Terragrunt read from the text, by their own patterns.

Each test has them read nigari and OpenTofu, stream by stream, and they must find the same.
"""

import re
from collections.abc import Callable
from pathlib import Path

import pytest

from harness import environment
from harness.processes import Result
from harness.project import QUIET, Project

PATTERNS = {
    "atlantis counts": (
        r"Plan: (?:(\d+) to import, )?(\d+) to add, (\d+) to change, (\d+) to destroy(?:, (\d+) to forget)?\."
    ),
    "atlantis no changes": (
        r"No changes. (Infrastructure is up-to-date|Your infrastructure matches the configuration)."
    ),
    "atlantis resource": r"(?m)^( +)([-+~]\s)((?:resource|data|module)\s+.+\{.*)",
    "tfcmt pass": r"(?m)^(Plan: \d|No changes.)",
    "tfcmt fail": r"(?m)^(?:[│|] )?(Error: )",
    "tfcmt warning": r"(?m)^(?:[│|] )?(Warning: )",
    "tfcmt outputs": r"(?m)^Changes to Outputs:",
    "tfcmt drift": r"(?m)^Note: Objects have changed outside of OpenTofu$",
    "tfcmt end of drift": r"(?m)^Unless you have made equivalent changes to your configuration",
    "tfcmt actions": r"(?m)^OpenTofu will perform the following actions:$",
    "tfcmt create": r"(?m)^ *# (.*) will be created$",
    "tfcmt update": r"(?m)^ *# (.*) will be updated in-place$",
    "tfcmt delete": r"(?m)^ *# (.*) will be destroyed$",
    "tfcmt replace": r"(?m)^ *# (.*?)(?: is tainted, so)? must be replaced$",
    "tfcmt replace option": r"(?m)^ *# (.*?) will be replaced, as requested$",
    "tfcmt replace triggered": r"(?m)^ *# (.*?) will be replaced due to changes in replace_triggered_by$",
    "tfcmt move": r"(?m)^ *# (.*?) has moved to (.*?)$",
    "tfcmt import": r"(?m)^ *# (.*?) will be imported$",
    "tfcmt imported from": r"(?m)^ *# \(imported from (.*?)\)$",
    "tfcmt moved from": r"(?m)^ *# \(moved from (.*?)\)$",
    "tfcmt applied": r"(?m)^(Apply complete!)",
    "terratest apply": r"Apply complete! Resources: (\d+) added, (\d+) changed, (\d+) destroyed\.",
    "terratest destroy": r"Destroy complete! Resources: (\d+) destroyed\.",
    "terratest outputs only": r"(?s)(You can apply this plan).+without changing any real infrastructure",
    "terratest no provider": r"Failed to query available provider packages",
    "tfexec no variable": r"Error: No value for required variable",
    "tfexec variable": r'The root module input variable\s"(.+)"\sis\snot\sset,\sand\shas\sno\sdefault',
    "tfexec usage": r"Too many command line arguments",
    "tfexec no files": r"Error: No configuration files",
    "tfexec no workspace": r"""Workspace "(.+)" doesn't exist.""",
    "tfexec workspace exists": r'Workspace "(.+)" already exists',
    "tfexec unreadable": r"Error: Failed to read the given file as a state or plan file",
    "tfexec unlock": r"Failed to unlock state: ",
    "tfexec locked": r"Error acquiring the state lock",
    "tfexec lock": (
        r"Lock Info:\n\s*ID:\s*([^\n]+)\n\s*Path:\s*[^\n]+\n\s*Operation:\s*([^\n]+)\n\s*Who:\s*([^\n]+)\n"
        r"\s*Version:\s*([^\n]+)\n\s*Created:\s*[^\n]+\n"
    ),
    # These two name the tool, so they are terraform-exec's with OpenTofu's name.
    "tfexec version": r"Error: Unsupported OpenTofu Core version",
    "tfexec no init": r'(?:Error: Backend initialization required, please run |Run\s+)"(tofu init)"',
}

BEFORE = """
    resource "terraform_data" "updated" { input = 1 }
    resource "terraform_data" "replaced" { triggers_replace = 1 }
    resource "terraform_data" "requested" {}
    resource "terraform_data" "triggered" {}
    resource "terraform_data" "deleted" {}
    resource "terraform_data" "forgotten" {}
    resource "terraform_data" "old" { count = 2 }
    resource "local_file" "gone" {
      filename = "gone.txt"
      content  = "text"
    }
"""
AFTER = """
    resource "terraform_data" "updated" { input = local_file.gone.id }
    resource "terraform_data" "replaced" { triggers_replace = 2 }
    resource "terraform_data" "requested" {}
    resource "terraform_data" "triggered" {
      lifecycle { replace_triggered_by = [terraform_data.updated] }
    }
    resource "terraform_data" "new" {
      count = 2
      input = [null, "changed"][count.index]
    }
    resource "terraform_data" "imported" {
      count = 2
      input = [null, "changed"][count.index]
    }
    resource "local_file" "gone" {
      filename = "gone.txt"
      content  = "text"
    }
    moved {
      from = terraform_data.old
      to   = terraform_data.new
    }
    import {
      for_each = [0, 1]
      to       = terraform_data.imported[each.value]
      id       = "id-${each.value}"
    }
    removed {
      from = terraform_data.forgotten
      lifecycle { destroy = false }
    }
    output "o" { value = 1 }
"""
ONE = 'resource "terraform_data" "a" {}\n'


def findings(result: Result) -> dict[str, object]:
    streams = {"stdout": result.stdout, "stderr": result.stderr}
    found = {
        f"{name}, on {stream}": sorted(set(re.findall(pattern, text)))
        for name, pattern in PATTERNS.items()
        for stream, text in streams.items()
    }
    # OpenTofu gives a few errors no heading, and nigari gives all of them one.
    found["tfcmt fail, on stderr"] = []
    return {"code": result.code} | {name: matches for name, matches in found.items() if matches}


@pytest.fixture
def link(tmp_path: Path) -> Path:
    (tmp_path / "tofu").symlink_to(environment.nigari())
    return tmp_path / "tofu"


@pytest.fixture
def read(project: Project, link: Path) -> Callable[..., set[str]]:
    """Runs a command that changes nothing with both tools, and gives the patterns that match."""

    def read(*command: str) -> set[str]:
        env = {"TF_CLI_ARGS": "-no-color"}
        ours = findings(project.run(link, *command, code=None, env=env))
        assert ours == findings(project.tofu(*command, code=None, env=env))
        return {name.split(",")[0] for name in ours}

    return read


def test_a_plan_with_every_kind_of_change(project, read):
    project.write("main.tf", BEFORE)
    project.init()
    project.apply()
    assert "atlantis no changes" in read("plan")
    assert "tfcmt pass" in read("plan", "-refresh-only")
    (project.folder / "gone.txt").unlink()
    project.write("main.tf", AFTER)
    unmatched = {name for name in PATTERNS if "tfcmt" in name} - read(
        "plan", "-replace=terraform_data.requested"
    )
    assert unmatched == {"tfcmt fail", "tfcmt applied"}


def test_a_plan_of_outputs_or_of_nothing_to_destroy(project, read):
    project.write("main.tf", 'output "o" { value = 1 }')
    assert "terratest outputs only" in read("plan")
    assert "tfcmt pass" in read("plan", "-destroy")


def test_the_summaries_of_an_apply_and_a_destroy(project):
    project.write("main.tf", ONE)
    for command, pattern in (("apply", "terratest apply"), ("destroy", "terratest destroy")):
        ours = findings(project.nigari(command, "-auto-approve", *QUIET))
        assert ours == findings(project.tofu(command, "-auto-approve", *QUIET, "-state=theirs.tfstate"))
        assert f"{pattern}, on stdout" in ours


@pytest.mark.parametrize("command", ["true", "false"])
def test_a_change_is_complete_only_after_its_provisioners(project, command):
    blocks = [
        f'provisioner "local-exec" {{\n when = {when}\n command = "{command}"\n}}'
        for when in ("create", "destroy")
    ]
    project.write("main.tf", "\n".join(['resource "terraform_data" "a" {', *blocks, "}"]))
    steps = r"(?m)^terraform_data\.a: (Creating|Destroying|Provisioning with|\w+ complete)"
    told = []
    for tool, state in ((project.nigari, "ours"), (project.tofu, "theirs")):
        flags = ["-auto-approve", *QUIET, f"-state={state}"]
        text = "".join(tool(verb, *flags, code=None).stdout for verb in ("apply", "destroy"))
        told.append(re.findall(steps, text))
    assert told[0] == told[1]
    assert ("Creation complete" in told[0]) == (command == "true")


def test_a_destroy_refreshes_an_object_once_although_its_block_has_changed(project):
    project.write("main.tf", ONE)
    project.apply()
    project.write("main.tf", 'resource "terraform_data" "a" { input = 1 }')
    for tool in (project.nigari, project.tofu):
        assert tool("plan", "-destroy", *QUIET).stdout.count("Refreshing state...") == 1


def test_warnings_follow_the_plan_and_a_rule_ends_them(project):
    project.write("main.tf", ONE)
    project.write("terraform.tfvars", "stray = 1")
    for tool in (project.nigari, project.tofu):
        result = tool("plan", *QUIET, "-out=saved")
        assert re.search(
            r"(?ms)^Plan: 1 to add.*^Warning: .*^─────.*^Saved the plan to: saved$", result.stdout
        )
        assert result.stderr == ""


@pytest.mark.parametrize(
    ("text", "command", "pattern"),
    [
        (None, "plan", "tfexec no files"),
        ('variable "v" {}', "plan -input=false", "tfexec variable"),
        ('terraform { required_version = "< 1" }', "init", "tfexec version"),
        ('terraform {\n backend "local" {}\n}', "plan", "tfexec no init"),
        ('module "m" { source = "example.test/a/b/c" }', "plan", "tfexec no init"),
        ('resource "absent_thing" "a" {}', "init", "terratest no provider"),
        (ONE, "apply one two", "tfexec usage"),
        (ONE, "workspace select absent", "tfexec no workspace"),
        (ONE, "workspace new default", "tfexec workspace exists"),
        (ONE, "show main.tofu", "tfexec unreadable"),
        (ONE, "force-unlock -force id", "tfexec unlock"),
        (ONE, "output -raw absent", "tfcmt warning"),
    ],
)
def test_an_error_is_recognised(project, read, text, command, pattern):
    if text:
        project.write("main.tofu", text)
    assert pattern in read(*command.split())


def test_the_holder_of_a_lock_is_read(project, read):
    project.write("main.tf", ONE)
    project.start("apply", tool=environment.tofu()).wait_for_log("Enter a value:")
    assert {"tfexec locked", "tfexec lock"} <= read("plan")


def test_the_version_is_read(project, link):
    terragrunt, atlantis = r"^(\S+)\s(v?\d+\.\d+\.\d+)", r"(?:Terraform|OpenTofu) v(.*?)(?:\s.*)?\n"
    for result in (project.nigari("-version"), project.nigari("--version"), project.run(link, "version")):
        assert re.findall(terragrunt, result.stdout) == [("OpenTofu", "v1.11.5")]
        assert "nigari v" in result.stdout
    own = project.nigari("version").stdout
    assert own.startswith("nigari v")
    assert re.findall(atlantis, own) == ["1.11.5"]
    assert project.nigari("-version", "-json").json()["terraform_version"] == "1.11.5"
