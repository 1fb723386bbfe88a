"""Takes one step with one tool, and tells what it did to each case."""

import json
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from conformance.normal_form import Json, normal_checks, normal_plan, normal_state
from generator.expressions import APPLYING
from generator.model import CASE_NAME, SWITCH
from generator.order import Timeline
from harness.environment import clean_environment
from harness.processes import Result, run
from harness.state import objects

UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@dataclass
class Outcome:
    code: int = 0
    # Whether it failed before it began to apply.
    was_refused: bool = False
    # Each case's errors. Those that name no case stand under "".
    errors: dict[str, list[str]] = field(default_factory=dict)
    plan: Json = field(default_factory=dict)
    state: Json = field(default_factory=dict)
    timeline: Timeline = field(default_factory=lambda: Timeline(""))

    def note(self, result: Result) -> None:
        self.code = result.code
        for line in result.stdout.splitlines():
            if (
                line.startswith("{")
                and (error := json.loads(line).get("diagnostic", {})).get("severity") == "error"
            ):
                place = error.get("range", {}).get("filename", "")
                said = f"{place} {error.get('address', '')} {error['summary']}: {error['detail']}"
                for name in set(CASE_NAME.findall(said)) or {""}:
                    self.errors.setdefault(name, []).append(" ".join(said.split()))
        if result.code and not self.errors:
            for name in set(CASE_NAME.findall(result.text)) or {""}:
                self.errors[name] = [result.text]

    def by_case(self, before: Json) -> dict[str, Json]:
        """All that two tools must agree on. A new id is replaced by its object's address."""
        known = set(UUID.findall(json.dumps(before)))
        # Deposed objects that are alike are numbered in this order, since their keys are random.
        for resource in self.state.get("resources", []):
            resource["instances"].sort(key=lambda entry: entry["attributes"].get("id", ""))
        owners = {entry["attributes"].get("id"): address for address, _, entry in objects(self.state)}
        names = {
            id_: "id of " + address.replace('"', "'") for id_, address in owners.items() if id_ not in known
        }
        state = json.loads(
            UUID.sub(lambda id_: names.get(id_[0], id_[0]), json.dumps(normal_state(self.state)))
        )
        plan = normal_plan(self.plan)
        parts = {
            "planned": plan["resources"],
            "planned outputs": plan["outputs"],
            "ran": dict.fromkeys(self.timeline.operations(), True),
            "state": state["resources"],
            "outputs": state["outputs"],
            "rules": normal_checks(self.state),
        }
        cases: dict[str, Json] = {name: {"failed": True} for name in self.errors}
        for part, entries in parts.items():
            for key, entry in entries.items():
                cases.setdefault(CASE_NAME.findall(key)[0], {}).setdefault(part, {})[key] = entry
        return cases


def take_step(tool: Path, root: Path, command: Sequence[str]) -> Outcome:
    """Starts from `root`/start. A plan is saved, shown and then applied."""
    folder, outcome = root / "work", Outcome()
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(root / "start", folder)
    # Collecting garbage less often saves OpenTofu a third of its time.
    env = clean_environment() | {"GOGC": "800"}

    def call(*args: str) -> Result:
        return run([tool, *args], folder, env, seconds=600)

    saves = command[0] == "plan"
    for args in (["get", "-no-color"], [*command, "-json", *(["-out=plan"] if saves else [])]):
        outcome.note(call(*args))
        if outcome.code:
            outcome.was_refused = True
            return outcome
    if saves:
        outcome.plan = call("show", "-json", "plan").json()
        (folder / SWITCH).write_text(APPLYING)
        applied = call("apply", "-json", "plan")
        outcome.note(applied)
        outcome.timeline = Timeline(applied.stdout)
    path = folder / "terraform.tfstate"
    outcome.state = json.loads((path.exists() and path.read_text()) or "{}")
    return outcome
