"""Takes cases through OpenTofu and nigari side by side, and compares each step.

Both start every step from one state, written by each of them in turn, so handing over is tried as well.
"""

import json
import random
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from conformance.masks import Matcher
from conformance.normal_form import Json, normal_plan, normal_state
from generator import render
from generator.model import Case
from generator.order import Timeline, required_orders
from harness.environment import clean_environment, nigari, tofu
from harness.processes import run
from harness.state import objects

UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
MAX_REPORTED = 12


class Mismatch(AssertionError):
    """nigari departed from OpenTofu."""


class NoVerdict(Exception):
    """OpenTofu itself failed, as it does on some cycles, so there is nothing to compare with."""


@dataclass
class Outcome:
    plan: Json
    state: Json
    timeline: Timeline


class Trial:
    """After a failure, `root`/start holds the input of the step that failed."""

    def __init__(self, cases: Sequence[Case], root: Path) -> None:
        self.cases, self.root = list(cases), root
        self.state: Json = {}
        self.step = 0
        self.orders_checked = 0

    def run(self) -> None:
        """Goes on from the step that last failed, if one did."""
        while self.cases and self.step <= len(self.cases[0].versions):
            self.compare_step()
            self.step += 1

    def drop(self, case: Case) -> None:
        self.cases.remove(case)
        resources = self.state.get("resources", [])
        resources[:] = [resource for resource in resources if resource["module"].split(".")[1] != case.name]

    def compare_step(self) -> None:
        last = len(self.cases[0].versions) - 1
        modules = {case.name: case.versions[min(self.step, last)] for case in self.cases}
        write_start(self.root / "start", render.files(modules), self.state)
        flags = ["-destroy"] if self.step > last else []
        expected = take_step(tofu(), self.root, flags, NoVerdict)
        actual = take_step(nigari(), self.root, flags, Mismatch)
        narrowing = {name for name, module in modules.items() if module.narrows()}
        pairs = required_orders(expected.plan, self.state, expected.state, narrowing)
        # The rules are a model of OpenTofu's order, and count only where OpenTofu bears them out.
        required = [pair for pair in pairs if expected.timeline.keeps(*pair)]
        found = list(differences(self.state, expected, actual))
        found += [f"{a} must end before {b} starts" for a, b in required if not actual.timeline.keeps(a, b)]
        if found:
            raise Mismatch("\n".join([" ".join([f"step {self.step + 1}", *flags]), *found[:MAX_REPORTED]]))
        self.orders_checked += len(required)
        self.state = (actual if self.step % 2 else expected).state
        for case in self.cases:
            if case.damages_state:
                damage(self.state, case, self.step)


def write_start(folder: Path, files: dict[str, str], state: Json) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    for name, text in (files | ({"terraform.tfstate": json.dumps(state)} if state else {})).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def take_step(tool: Path, root: Path, flags: list[str], failure: type[Exception]) -> Outcome:
    folder = root / "work"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(root / "start", folder)

    def call(*args: str) -> str:
        result = run([tool, *args], folder, clean_environment(), seconds=600)
        if result.code:
            errors = "\n".join(line for line in result.stdout.splitlines() if '"error"' in line)
            raise failure(
                f"`{tool.name} {' '.join(args)}` exited {result.code}: {result.stderr}{errors}"[:3000]
            )
        return result.stdout

    call("init", "-no-color")
    call("plan", "-no-color", "-out=plan", *flags)
    plan, timeline = json.loads(call("show", "-json", "plan")), Timeline(call("apply", "-json", "plan"))
    path = folder / "terraform.tfstate"
    return Outcome(plan, json.loads((path.exists() and path.read_text()) or "{}"), timeline)


def differences(before: Json, expected: Outcome, actual: Outcome) -> Iterator[str]:
    known = set(UUID.findall(json.dumps(before)))

    def comparable(outcome: Outcome) -> Json:
        """New ids are random, so each is replaced by the address of the object that has it."""
        owners = {entry["attributes"]["id"]: address for address, _, entry in objects(outcome.state)}
        names = {
            id_: "id of " + address.replace('"', "'") for id_, address in owners.items() if id_ not in known
        }
        state = UUID.sub(lambda id_: names.get(id_[0], id_[0]), json.dumps(normal_state(outcome.state)))
        return {"plan": normal_plan(outcome.plan), "state": json.loads(state)}

    return Matcher().differences(comparable(expected), comparable(actual), "")


def damage(state: Json, case: Case, step: int) -> None:
    """Taints some of the case's objects and deposes others. Other cases do not affect the choice."""
    for address, _, entry in objects(state):
        roll = random.Random(f"{step} {address}").random()
        if not address.startswith(f"module.{case.name}."):
            continue
        if roll < 0.1:
            entry["status"] = "tainted"
        elif roll < 0.2 and entry.get("create_before_destroy"):
            entry["deposed"] = "0badc0de"
