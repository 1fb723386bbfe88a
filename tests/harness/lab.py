"""Installs the test provider of tests/provider for a project, and reads its log."""

import json
import shlex
import sys
from pathlib import Path
from typing import Any

from harness import environment
from harness.processes import is_running
from harness.project import Project

REQUIREMENT = """
terraform {
  required_providers {
    lab = { source = "example.test/nigari/lab" }
  }
}
"""
HANGING = 'resource "lab_thing" "a" {\n name = "a"\n mood = "hang"\n}'


class Lab:
    def __init__(self, project: Project, folder: Path, protocol: int = 6) -> None:
        self.project, self.log_path = project, folder / "log"
        self.executable = (
            folder / "mirror/example.test/nigari/lab/1.0.0/linux_amd64/terraform-provider-lab_v1.0.0"
        )
        self.executable.parent.mkdir(parents=True)
        settings = [f"LAB_LOG={self.log_path}", f"PYTHONPATH={Path(__file__).parents[1]}"]
        command = ["env", *settings, sys.executable, "-m", "provider", str(protocol)]
        self.executable.write_text(f"#!/bin/sh\nexec {shlex.join(command)}\n")
        self.executable.chmod(0o755)
        self.log_path.touch()
        mirrors = "".join(
            f"  filesystem_mirror {{ path = {json.dumps(str(path))} }}\n"
            for path in (folder / "mirror", environment.provider_mirror())
        )
        (folder / "cli.tfrc").write_text(f"provider_installation {{\n{mirrors}}}\n")
        project.env["TF_CLI_CONFIG_FILE"] = str(folder / "cli.tfrc")
        project.write("versions.tf", REQUIREMENT)

    def configure(self, text: str) -> None:
        """Writes main.tf, and initialises the directory."""
        self.project.write("main.tf", text)
        self.project.init()

    def give_traits(self, *traits: str) -> None:
        lines = "".join(f"  {trait} = true\n" for trait in traits)
        path = self.log_path.with_name("traits.hcl")
        path.write_text(f'provider "example.test/nigari/lab" {{\n{lines}}}\n')
        self.project.env["NIGARI_PROVIDER_TRAITS"] = str(path)

    def events(self, *kinds: str) -> list[Any]:
        """The calls of these kinds so far, in order."""
        lines = self.log_path.read_text().split("\n")[:-1]
        return [event for event in map(json.loads, lines) if event["event"] in kinds]

    def forget(self) -> None:
        self.log_path.write_text("")

    def release(self) -> None:
        """Lets every hanging apply finish."""
        self.log_path.with_name("release").touch()

    def living(self) -> list[int]:
        """The provider's processes that have not ended."""
        return [event["pid"] for event in self.events("start") if is_running(event["pid"])]
