"""The command line as a person or a script meets it: questions, interrupts, exit codes and refusals."""

import re
import shutil
import signal
from pathlib import Path

import pytest

from harness import environment
from harness.ledger import CONFIGURATION, Ledger
from harness.project import Project

ONE = 'resource "terraform_data" "a" { input = "one" }\n'


def listed(project: Project) -> list[str]:
    return project.nigari("state", "list").stdout.split()


def test_the_quickstart_applies_without_init(project: Project) -> None:
    shutil.copy(Path(__file__).parents[2] / "examples/quickstart/main.tf", project.folder)
    assert "7 added" in project.nigari("apply", stdin="yes\n").text
    assert project.outputs()["endpoints"]["api"] == "10.0.0.10:8080"
    assert "No changes." in project.plan("-detailed-exitcode").text
    assert "7 destroyed" in project.nigari("destroy", stdin="yes\r\n").text


@pytest.mark.parametrize(
    ("flags", "typed", "said"),
    [([], "y\n", "Apply cancelled"), ([], "", "No answer"), (["-input=false"], "yes\n", "-auto-approve")],
)
def test_nothing_but_yes_approves(project: Project, flags: list[str], typed: str, said: str) -> None:
    project.write("main.tf", ONE)
    assert said in project.nigari("apply", *flags, stdin=typed, code=1).text
    assert "1 to add" in project.plan().text


def test_an_interrupt_at_the_question_changes_nothing_and_frees_the_lock(project: Project) -> None:
    project.write("main.tf", ONE)
    apply = project.start("apply")
    apply.wait_for_log("Enter a value:")
    apply.signal(signal.SIGINT)
    assert apply.wait() == 1
    assert "1 to add" in project.plan().text


def test_the_first_interrupt_finishes_what_runs_and_starts_nothing(project: Project, ledger: Ledger) -> None:
    project.write("main.tf", CONFIGURATION)
    project.init()
    ledger.hold()
    apply = project.apply_on_a_terminal("-var=size=4")
    apply.wait_for(lambda: ledger.in_flight == 2, "both networks to be requested")
    apply.ctrl_c()
    apply.wait_for_log("Interrupt")
    ledger.release()
    assert apply.wait() == 1
    assert len(listed(project)) == 2
    assert listed(project) == sorted(ledger.ids())


def test_the_second_interrupt_stops_what_runs_and_keeps_what_ended(project: Project) -> None:
    project.write(
        "main.tf",
        ONE
        + """
        resource "terraform_data" "b" {
          depends_on = [terraform_data.a]
          provisioner "local-exec" { command = "touch began; sleep 600" }
        }
        """,
    )
    apply = project.apply_on_a_terminal()
    apply.wait_for((project.folder / "began").exists, "the provisioner to begin")
    apply.ctrl_c()
    apply.wait_for_log("Interrupt")
    apply.ctrl_c()
    assert apply.wait() == 1
    plan = project.plan().text
    assert "terraform_data.b is tainted" in plan
    assert "1 to add, 0 to change, 1 to destroy" in plan


def test_missing_variables_are_asked_for_unless_input_is_off(project: Project) -> None:
    project.write("main.tf", 'variable "n" { type = list(number) }\noutput "n" { value = var.n[1] }\n')
    assert "var.n" not in project.nigari("plan", stdin="[1, 2]\n", env={"TF_INPUT": "0"}, code=1).stdout
    assert "var.n" in project.nigari("apply", stdin="[1, 2]\nyes\n").stdout
    assert project.outputs() == {"n": 2}


def test_the_last_of_var_and_var_file_wins(project: Project) -> None:
    project.write("main.tf", 'variable "v" {}\noutput "v" { value = var.v }\n')
    project.write("f.tfvars", 'v = "file"')
    assert '"flag"' in project.plan("-var-file=f.tfvars", "-var", "v=flag").text
    assert (
        '"file"'
        in project.nigari("plan", "--var-file", "f.tfvars", env={"TF_CLI_ARGS_plan": "-var v=env"}).text
    )


def test_exit_codes(project: Project) -> None:
    assert "No configuration files" in project.plan(code=1).stderr
    project.write("main.tf", ONE)
    project.plan("-detailed-exitcode", code=2)
    project.plan("-no-such-flag", code=1)
    project.nigari(code=127)
    assert "-auto-approve" in project.nigari("apply", "-help").stdout
    project.apply()
    project.plan("-detailed-exitcode")
    project.nigari("output", "-json", "absent", code=1)


def test_an_error_shows_its_place_and_its_line(project: Project) -> None:
    project.write("main.tf", '\ufefflocals {}\r\noutput "a" { value = local.absent }\r\n')
    stderr = project.plan(code=1).stderr
    assert "main.tf:2:22" in stderr
    assert '2 | output "a" { value = local.absent }\n' in stderr


def test_a_saved_plan_cannot_be_narrowed_and_is_private(project: Project) -> None:
    project.write("main.tf", ONE)
    project.plan("-out=saved")
    assert (project.folder / "saved").stat().st_mode & 0o077 == 0
    assert (
        "-target cannot change" in project.nigari("apply", "-target=terraform_data.a", "saved", code=1).text
    )


@pytest.mark.parametrize("command", ["apply", "show"])
def test_opentofus_plan_file_gets_advice(project: Project, command: str) -> None:
    project.write("main.tf", ONE)
    project.tofu("plan", "-out=theirs")
    assert "nigari plan -out" in project.nigari(command, "theirs", code=1).stderr


def test_a_closed_output_does_not_stop_an_apply_and_a_full_one_fails(project: Project) -> None:
    project.write("main.tf", 'resource "terraform_data" "a" { count = 500 }')
    shell, nigari = Path("/bin/bash"), str(environment.nigari())
    assert project.run(shell, "-o", "pipefail", "-c", '"$0" apply -auto-approve | true', nigari).stderr == ""
    assert len(listed(project)) == 500
    assert "standard output" in project.run(shell, "-c", '"$0" show >/dev/full', nigari, code=1).stderr


def test_verify_tells_identical_from_different(project: Project) -> None:
    project.write("main.tf", 'variable "v" {}\nresource "terraform_data" "a" { input = var.v }\n')
    project.env["TF_VAR_v"] = "ours"
    assert "identical" in project.nigari("verify", f"-with={environment.tofu()}").stdout
    other = project.write("other", f'#!/bin/sh\nTF_VAR_v=theirs exec {environment.tofu()} "$@"\n')
    other.chmod(0o755)
    said = project.nigari("verify", "-with=./other", code=2).text
    assert 'terraform_data.a: after.input nigari: "ours" other: "theirs"' in said
    assert project.state() == {}


def test_verify_takes_the_lock_files_tool_and_never_nigari(project: Project) -> None:
    wrapper = project.write("first/tofu", f'#!/bin/sh\nexec {environment.nigari()} "$@"\n')
    terraform = project.write("first/terraform", "#!/bin/sh\necho I am Terraform >&2\nexit 1\n")
    wrapper.chmod(0o755)
    terraform.chmod(0o755)
    project.write("main.tf", 'resource "null_resource" "a" {}')
    project.init()
    assert "nigari itself" in project.nigari("verify", "-with=first/tofu", code=1).text
    assert "has no tofu" in project.nigari("verify", env={"PATH": str(wrapper.parent)}, code=1).text
    project.env["PATH"] = f"{wrapper.parent}:{project.env['PATH']}"
    assert "nigari and tofu are identical" in project.nigari("verify").text
    project.write("main.tf", ONE)
    project.write(".terraform.lock.hcl", '# This file is maintained automatically by "terraform init".\n')
    assert "I am Terraform" in project.nigari("verify", code=1).text


@pytest.mark.parametrize("where", ["one machine", "a cluster"])
def test_a_directory_reached_by_a_link_is_spelt_as_in_opentofu(
    project: Project, request: pytest.FixtureRequest, where: str
) -> None:
    if where == "a cluster":
        request.getfixturevalue("cluster")
    project.write("main.tf", 'output "a" { value = [path.cwd, abspath("."), file("${path.cwd}/note")] }')
    project.write("note", "read")
    link = project.folder.with_name("link")
    link.symlink_to(project.folder)
    project.folder = link
    project.apply()
    assert project.outputs() == {"a": [str(link), str(link), "read"]}
    project.tofu("plan", "-detailed-exitcode")


@pytest.mark.parametrize(("level", "warned"), [("all", ["far", "near"]), ("local", ["near"]), ("none", [])])
def test_deprecation_chooses_the_modules_that_warn(project: Project, level: str, warned: list[str]) -> None:
    for name in ("near", "far"):
        advice = f'deprecated = "{name}-advice"'
        project.write(
            f"{name}/main.tf", f'variable "v" {{ {advice} }}\noutput "o" {{\n value = 1\n {advice}\n}}'
        )
    project.write(
        "main.tf",
        f"""
        module "near" {{
          source = "./near"
          v      = 1
        }}
        module "far" {{
          source = "{project.folder}/far"
          v      = 1
        }}
        output "both" {{ value = [module.near.o, module.far.o] }}
        """,
    )
    project.init()
    said = project.plan("-consolidate-warnings=false", f"-deprecation=module:{level}").stdout
    assert sorted(re.findall(r"(\w+)-advice", said)) == sorted(warned * 2)


def test_import_reads_the_configuration_that_it_is_pointed_to(project: Project) -> None:
    project.write("elsewhere/key", "k")
    project.write(
        "elsewhere/main.tf",
        'resource "terraform_data" "a" { for_each = toset([file("${path.module}/key")]) }',
    )
    assert "absent" in project.nigari("import", "-config=absent", "terraform_data.a", "id", code=1).stderr
    project.nigari("import", "-config=elsewhere", 'terraform_data.a["k"]', "id")
    assert listed(project) == ['terraform_data.a["k"]']


def test_a_variable_that_only_opentofu_follows_is_named(project: Project) -> None:
    project.write("main.tf", ONE)
    said = project.nigari("plan", env={"TF_WARN_OUTPUT_ERRORS": "1"}).text
    assert "Warning: TF_WARN_OUTPUT_ERRORS is not supported" in said
