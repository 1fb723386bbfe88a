"""The systemd units, which are validated but not run."""

from pathlib import Path

from harness import environment

DEPLOY = Path(__file__).parents[2] / "deploy"


def test_systemd_verifies_the_units(project):
    for role in ("coordinator", "worker"):
        name = f"nigari-{role}.service"
        text = (DEPLOY / "systemd" / name).read_text()
        # The program has to exist.
        unit = project.write(name, text.replace("/usr/local/bin/nigari", str(environment.nigari())))
        said = project.run(environment.program("systemd-analyze"), "verify", str(unit)).text
        assert name not in said
