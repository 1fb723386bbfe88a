"""Takes cases through OpenTofu and nigari side by side, and compares each step.

Both start every step from one state, written by each of them in turn, so handing over is tried as well.
With `-dependencies=block` nigari must do exactly what OpenTofu does. By default it must too, except that
it may get further with a case that fails and has references to narrow.
"""

import json
import random
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from conformance.masks import Matcher
from conformance.normal_form import Json
from generator import render
from generator.model import CASE_NAME, Case, Module
from generator.order import required_orders
from generator.step import UUID, Outcome, take_step
from harness.environment import nigari, tofu
from harness.state import objects

MAX_REPORTED = 12


class Trial:
    """The cases must have one finale. One that differs or cannot go on is left out of later steps."""

    def __init__(self, cases: Sequence[Case], root: Path) -> None:
        self.cases, self.root = list(cases), root
        self.state: Json = {}
        self.counts = Counter[str]()
        # By the name of the case. After the last, `root`/start holds the input of the step.
        self.differences: dict[str, str] = {}

    def run(self) -> None:
        for step in range(len(self.cases[0].versions)):
            while self.cases and not self.take(step):
                pass
        self.counts["agreed to the end"] += len(self.cases)

    def take(self, step: int) -> bool:
        """False if the step has to be taken again, without the cases that a tool refused to plan."""
        modules = {case.name: case.versions[step] for case in self.cases}
        self.write_start(modules)
        is_last = step == len(self.cases[0].versions) - 1
        command = self.cases[0].finale.value if is_last else ("plan",)
        expected = take_step(tofu(), self.root, command)
        exact = take_step(nigari(), self.root, [*command, "-dependencies=block"])
        title = f"step {step + 1}, {' '.join(command)}"
        if expected.was_refused or exact.was_refused:
            self.judge_refusal(title, expected, exact)
            return False
        narrowed = take_step(nigari(), self.root, command)
        found = {name: list(lines) for name, lines in self.compare(modules, expected, exact, narrowed)}
        self.counts["steps"] += len(self.cases)
        self.counts["steps that failed"] += len(expected.errors)
        self.state = (exact if step % 2 else expected).state
        for case in list(self.cases):
            if found[case.name]:
                self.differ(case, "\n".join([title, *found[case.name][:MAX_REPORTED]]))
            elif case.damages_state:
                damage(self.state, case, step)
        return True

    def judge_refusal(self, title: str, expected: Outcome, actual: Outcome) -> None:
        refusing = expected if expected.was_refused else actual
        errors = actual.errors if actual.was_refused else {}
        for case in [case for case in self.cases if case.name in refusing.errors] or list(self.cases):
            said = "\n".join(refusing.errors.get(case.name) or refusing.errors.get("", []))
            if refusing is actual:
                self.differ(case, f"{title}\nonly nigari refuses: {said}")
            elif "Cycle" in said:
                self.leave_out(case, "ended at a cycle in OpenTofu")
            elif case.name in errors:
                self.leave_out(case, "refused by both")
            else:
                self.differ(case, f"{title}\nonly OpenTofu refuses: {said}")

    def compare(
        self, modules: dict[str, Module], expected: Outcome, exact: Outcome, narrowed: Outcome
    ) -> Iterator[tuple[str, Iterator[str]]]:
        wanted, by_block, by_default = (each.by_case(self.state) for each in (expected, exact, narrowed))
        pairs = required_orders(expected.plan, self.state, expected.state, modules)
        # The rules are a model of OpenTofu's order, and count only where OpenTofu bears them out.
        required = [pair for pair in pairs if expected.timeline.keeps(*pair)]
        self.counts["orders checked"] += len(required)

        def differences(name: str) -> Iterator[str]:
            want, got = wanted.get(name, {}), by_default.get(name, {})
            yield from Matcher().differences(want, by_block.get(name, {}), "by block")
            if want.get("failed") and modules[name].may_narrow():
                want = {"failed": True, "planned": want.get("planned"), "ran": want.get("ran", {})}
                ran = {operation: True for operation in got.get("ran", {}) if operation in want["ran"]}
                got = {"failed": got.get("failed"), "planned": got.get("planned"), "ran": ran}
            yield from Matcher().differences(want, got, "by default")
            for actual in (exact, narrowed):
                if actual.code != expected.code or "" in actual.errors:
                    yield f"exit code {actual.code}, not {expected.code}: {actual.errors.get('', '')}"
                for first, then in required:
                    if name in CASE_NAME.findall(first.address) and not actual.timeline.keeps(first, then):
                        yield f"{first} must end before {then} starts"

        return ((name, differences(name)) for name in modules)

    def differ(self, case: Case, how: str) -> None:
        self.differences[case.name] = how
        self.leave_out(case, "differed")

    def leave_out(self, case: Case, why: str) -> None:
        self.cases.remove(case)
        self.counts[why] += 1
        if self.state:
            self.state["resources"] = [
                each for each in self.state["resources"] if not belongs(each, case.name)
            ]
            outputs = self.state["outputs"].items()
            self.state["outputs"] = {
                name: each for name, each in outputs if case.name not in CASE_NAME.findall(name)
            }

    def write_start(self, modules: dict[str, Module]) -> None:
        def known_ids(name: str) -> str:
            resources = [each for each in self.state.get("resources", []) if belongs(each, name)]
            return "".join(sorted({id_[:9] for id_ in UUID.findall(json.dumps(resources))}))

        folder = self.root / "start"
        shutil.rmtree(folder, ignore_errors=True)
        files = render.files((name, module, known_ids(name)) for name, module in modules.items())
        for name, text in (
            files | ({"terraform.tfstate": json.dumps(self.state)} if self.state else {})
        ).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)


def belongs(resource: Json, case: str) -> bool:
    return bool(resource["name"].startswith(f"{case}_"))


def damage(state: Json, case: Case, step: int) -> None:
    """Taints some of the case's objects and deposes others. Other cases do not affect the choice."""
    for address, resource, entry in objects(state):
        roll = random.Random(f"{step} {address}").random()
        if not belongs(resource, case.name) or resource["mode"] != "managed" or "deposed" in entry:
            continue
        if roll < 0.1:
            entry["status"] = "tainted"
        elif roll < 0.2 and entry.get("create_before_destroy"):
            entry["deposed"] = f"0badc0d{step}"
