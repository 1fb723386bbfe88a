"""Roots below a project's folder that read each other's states."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.processes import Result
from harness.project import QUIET, Project
from harness.state import instances

DIAMOND = {
    "z/network": [],
    "y/database": ["z/network"],
    "y/queue": ["z/network"],
    "app": ["y/database", "y/queue"],
    "alone": [],
}


def read(root: str, output: str = "value") -> str:
    return f"data.terraform_remote_state.{root}.outputs.{output}"


def provisioned(name: str, command: str) -> str:
    provisioner = f'provisioner "local-exec" {{ command = {json.dumps(command)} }}'
    return f'resource "terraform_data" "{name}" {{\n{provisioner}\n}}\n'


class Estate:
    """A root keeps its state in its folder, unless `backends` gives it a kind and arguments."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.backends: dict[str, tuple[str, dict[str, object]]] = {}
        self.reads: dict[str, Sequence[str]] = {}

    def link(self, name: str, reads: Sequence[str]) -> None:
        """Gives a root its backend, and a `terraform_remote_state` named for each of those that it reads."""
        self.reads[name] = reads
        kind, arguments = self.backends.get(name, ("local", {}))
        block = {kind: arguments} if kind == "cloud" else {"backend": {kind: arguments}}
        links = {}
        for other in reads:
            file = {"path": f"{os.path.relpath(other, name)}/terraform.tfstate"}
            kind, config = self.backends.get(other, ("local", dict[str, object](file)))
            links[Path(other).name] = {"backend": kind.replace("cloud", "remote"), "config": config}
        data = {"data": {"terraform_remote_state": links}} if links else {}
        self.project.write(f"{name}/links.tf.json", json.dumps({"terraform": block} | data))

    def root(self, name: str, reads: Sequence[str] = (), value: str = "1", more: str = "") -> None:
        """Its outputs are `value` and the `id` of its object."""
        self.link(name, reads)
        self.project.write(
            f"{name}/main.tf",
            f"locals {{ value = {value} }}\n"
            'resource "terraform_data" "this" { input = local.value }\n'
            'output "value" { value = local.value }\n'
            f'output "id" {{ value = terraform_data.this.id }}\n{more}\n',
        )

    def diamond(self) -> None:
        """The names sort against the order."""
        values = {
            "z/network": '"v1"',
            "y/database": f'"db-${{{read("network")}}}"',
            "y/queue": read("network", "id"),
            "app": f'"${{{read("database")}}}/${{{read("queue")}}}"',
            "alone": "1",
        }
        for name, reads in DIAMOND.items():
            self.root(name, reads, values[name])
        self.project.init("-all")

    def inside(self, name: str, *args: str, code: int | None = 0) -> Result:
        return self.project.nigari(f"-chdir={name}", *args, code=code)

    def instances(self, name: str) -> dict[str, Any]:
        return instances(json.loads(self.inside(name, "state", "pull").stdout or "{}"))

    def applied(self) -> set[str]:
        return {name for name in self.reads if "terraform_data.this" in self.instances(name)}

    def outputs(self, output: str = "value") -> dict[str, Any]:
        roots = self.project.nigari("output", "-all", "-json").json()["roots"]
        return {name: outputs[output]["value"] for name, outputs in roots.items() if output in outputs}

    def expect_settled(self, *names: str) -> None:
        """OpenTofu can take these roots over, and finds nothing to do."""
        for name in names:
            self.project.tofu(f"-chdir={name}", "init", *QUIET)
            self.project.tofu(f"-chdir={name}", "plan", "-detailed-exitcode", *QUIET)
