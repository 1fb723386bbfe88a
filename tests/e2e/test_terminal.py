"""The console, typed and piped, and the live view of an apply."""

import pytest

from harness.terminal import terminal

UP, LEFT, CTRL_C, CTRL_D = "\x1b[A", "\x1b[D", "\x03", "\x04"


def test_the_console_reads_the_state_and_hides_secrets(project):
    project.write("main.tf", 'resource "terraform_data" "a" { input = "one" }')
    project.apply()
    typed = "[\n  terraform_data.a.output,\n  sensitive(2),\n]\n"
    assert project.nigari("console", "-lock", stdin=typed).stdout == '[\n  "one",\n  (sensitive value),\n]\n'


@pytest.mark.parametrize(
    "piped",
    [
        '1\n\n"${upper("(")}" # [\r\nmax(1, \\\n  2,\n3)\nexit\n4\n',
        "1\nlocal.absent\n2\n",
    ],
)
def test_piped_lines_get_opentofus_answers(project, piped):
    project.write("main.tf", "")
    ours, theirs = (tool("console", stdin=piped, code=None) for tool in (project.nigari, project.tofu))
    assert (ours.code, ours.stdout) == (theirs.code, theirs.stdout)


def test_the_console_edits_lines_recalls_them_and_outlives_errors(project):
    project.write("main.tf", "")
    keys_and_answers = [
        ("111 * 7\r", "777"),
        (f"{UP}{LEFT}1\r", "1887"),
        ("local.absent\r", "Error"),
        ("max(1,\r", r"\. "),
    ]
    with terminal(project, "console") as screen:
        for keys, answer in keys_and_answers:
            screen.see("> ")
            screen.type(keys)
            screen.see(answer)
        screen.type(CTRL_C)
        screen.see("> ")
        screen.type(CTRL_D)
        assert screen.process.wait(60) == 0


@pytest.mark.parametrize("how", [["-auto-approve"], ["saved"]])
def test_the_bar_follows_the_changes_that_have_ended(project, how):
    project.write(
        "main.tf",
        """
        resource "terraform_data" "gate" {
          provisioner "local-exec" { command = "until [ -e open ]; do sleep 0.1; done" }
        }
        resource "terraform_data" "later" {
          count      = 2
          depends_on = [terraform_data.gate]
        }
        """,
    )
    project.plan("-out=saved")
    with terminal(project, "apply", *how) as screen:
        assert screen.see(r"(\d+)% +1 done, 1 running")[1] == "25"
        project.write("open", "")
        screen.see("Apply complete")
