"""A configuration whose apply holds the state's lock until the test lets it go on."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.processes import Process
from harness.project import QUIET, Project

# The provisioner of `slow` keeps an apply, and so its lock, open until the test creates the file `go`.
CONFIGURATION = """
variable "size" {
  type    = number
  default = 1
}
variable "hold" { default = 0 }
resource "terraform_data" "item" {
  count = var.size
  input = sensitive("<${count.index}>")
}
resource "terraform_data" "slow" {
  count = var.hold
  provisioner "local-exec" { command = "touch holding; until [ -e go ]; do sleep 0.05; done; rm go holding" }
}
output "size" { value = var.size }
"""

APPLY = ("apply", "-auto-approve", *QUIET)


def use_backend(project: Project, kind: str, arguments: Mapping[str, object]) -> None:
    """The kind `cloud` gives a `cloud` block."""
    block = {kind: arguments} if kind == "cloud" else {"backend": {kind: arguments}}
    project.write("main.tf", CONFIGURATION)
    project.write("backend.tf.json", json.dumps({"terraform": block}))


def pull(project: Project) -> Any:
    return project.nigari("state", "pull").json()


def start_holding(project: Project, tool: Path, *flags: str) -> Process:
    process = project.start(*APPLY, "-var=hold=1", *flags, tool=tool)
    process.wait_for((project.folder / "holding").exists, "the provisioner")
    return process


def finish(project: Project, process: Process) -> None:
    project.write("go", "")
    assert process.wait() == 0, process.log()
