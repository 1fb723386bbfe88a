"""A working directory in which a test runs nigari and tofu, as a user would."""

import json
import shlex
import textwrap
from pathlib import Path
from typing import Any

from harness import environment
from harness.environment import Environment
from harness.processes import ForegroundProcess, Process, Processes, Result, run

QUIET = ("-input=false", "-no-color")


class Project:
    """Every command fails the test unless it exits with `code`; `code=None` accepts any."""

    def __init__(self, folder: Path, processes: Processes) -> None:
        folder.mkdir(parents=True)
        self.folder, self.processes = folder, processes
        self.env = environment.clean_environment()

    def write(self, name: str, text: str) -> Path:
        """Writes a file, less the indentation that its lines share."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), "utf-8")
        return path

    def read(self, name: str) -> str:
        return (self.folder / name).read_text("utf-8")

    def run(
        self, tool: Path, *args: str, code: int | None = 0, env: Environment | None = None, stdin: str = ""
    ) -> Result:
        result = run([tool, *args], self.folder, self.env | (env or {}), stdin)
        if code is not None and result.code != code:
            said = f"{result.stdout[-3000:]}\n{result.stderr[-3000:]}"
            raise AssertionError(
                f"`{tool.name} {shlex.join(args)}` exited {result.code}, not {code}:\n{said}"
            )
        return result

    def nigari(
        self, *args: str, code: int | None = 0, env: Environment | None = None, stdin: str = ""
    ) -> Result:
        return self.run(environment.nigari(), *args, code=code, env=env, stdin=stdin)

    def tofu(
        self, *args: str, code: int | None = 0, env: Environment | None = None, stdin: str = ""
    ) -> Result:
        return self.run(environment.tofu(), *args, code=code, env=env, stdin=stdin)

    def init(self, *flags: str, code: int | None = 0) -> Result:
        return self.nigari("init", *QUIET, *flags, code=code)

    def plan(self, *flags: str, code: int | None = 0) -> Result:
        return self.nigari("plan", *QUIET, *flags, code=code)

    def apply(self, *flags: str, code: int | None = 0) -> Result:
        return self.nigari("apply", "-auto-approve", *QUIET, *flags, code=code)

    def destroy(self, *flags: str, code: int | None = 0) -> Result:
        return self.nigari("destroy", "-auto-approve", *QUIET, *flags, code=code)

    def start(self, *args: str, tool: Path | None = None) -> Process:
        """Runs nigari, or another tool, in the background."""
        return self.processes.start(args[0], [tool or environment.nigari(), *args], self.env, self.folder)

    def start_apply(self, *flags: str) -> Process:
        return self.start("apply", "-auto-approve", *QUIET, *flags)

    def apply_on_a_terminal(self, *flags: str) -> ForegroundProcess:
        command = [environment.nigari(), "apply", "-auto-approve", *QUIET, *flags]
        return self.processes.start_in_foreground(list(map(str, command)), self.env, self.folder)

    def plan_json(self, *flags: str) -> Any:
        """Saves a plan as test.tfplan, and gives its JSON form."""
        self.plan("-out=test.tfplan", *flags)
        return self.nigari("show", "-json", "test.tfplan").json()

    def outputs(self) -> dict[str, Any]:
        return {name: output["value"] for name, output in self.nigari("output", "-json").json().items()}

    def state(self) -> Any:
        """The local state file as it is on disk, without running anything; empty if there is none."""
        path = self.folder / "terraform.tfstate"
        return json.loads((path.exists() and path.read_bytes()) or "{}")
