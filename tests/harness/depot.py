"""Installs tests/provider/depot.py for a project as a provider with pure plans, and changes its crates."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.lab import Lab
from harness.project import Project

MINIMAL = "-minimal-refresh"
TRAITS = """
provider "example.test/nigari/lab" {
  plans_are_pure  = true
  plans_depend_on = ["LAB_STAMP"]
  impure_types    = %s
}
"""


@dataclass(frozen=True)
class Planned:
    """A plan's JSON, and the names of the crates for which the provider was called."""

    json: Any
    read: list[str]
    planned: set[str]

    @property
    def actions(self) -> dict[str, str]:
        changes = {each["address"]: each["change"]["actions"] for each in self.json["resource_changes"]}
        return {address: "+".join(actions) for address, actions in changes.items() if actions != ["no-op"]}


class Depot(Lab):
    def __init__(self, project: Project, folder: Path) -> None:
        super().__init__(project, folder)
        self.folder, self.script = folder, self.executable.read_text().rstrip()
        self.cache = folder / "cache"
        project.env["NIGARI_CACHE_DIR"] = str(self.cache)
        self.publish("1.0.0")
        self.name_impure()

    def publish(self, version: str) -> None:
        executable = Path(str(self.executable).replace("1.0.0", version))
        executable.parent.mkdir(parents=True, exist_ok=True)
        executable.write_text(f"{self.script} {version}\n")
        executable.chmod(0o755)

    def name_impure(self, *types: str) -> None:
        (self.folder / "traits.hcl").write_text(TRAITS % json.dumps(types))
        self.project.env["NIGARI_PROVIDER_TRAITS"] = str(self.folder / "traits.hcl")

    def plan(self, *flags: str) -> Planned:
        self.forget()
        shown = self.project.plan_json(*flags)
        read, planned = ([event["name"] for event in self.events(kind)] for kind in ("read", "plan"))
        return Planned(shown, sorted(read), set(planned))

    def tamper(self, name: str, **attributes: Any) -> None:
        """Without attributes, it deletes the crate."""
        (file,) = (it for it in self.folder.glob("crates/*/*") if json.loads(it.read_text())["name"] == name)
        if attributes:
            file.write_text(json.dumps(json.loads(file.read_text()) | attributes))
        else:
            file.unlink()
