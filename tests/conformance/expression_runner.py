"""Evaluates expression cases with a tool, many to a configuration, and says what became of each."""

import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from conformance.expression_cases import (
    EXPRESSIONS,
    INPUTS,
    Batch,
    Case,
    dump,
    dump_fields,
    load,
    read,
    without,
)
from harness.environment import clean_environment
from harness.processes import run

CRASH = re.compile(r"panicked at|^panic:|CRASH", re.MULTILINE)

# A prelude joins a configuration only when one of its cases mentions the key.
PRELUDES = {
    "local.unknown": """
        locals { unknown = terraform_data.unknown.output }
        resource "terraform_data" "unknown" {
          input = {
            string = "abc", number = 2, yes = true, no = false, json = "[1,2]"
            nothing = tostring(null), tuple = ["a", 1], object = { name = "n", size = 1 }
            list = tolist(["a", "b", "c"]), set = toset(["a", "b"]), map = tomap({ a = 1, b = 2 })
          }
        }
    """,
    "var.ephemeral": """
        variable "ephemeral" {
          default   = "token"
          ephemeral = true
        }
    """,
    "provider::terraform::": """
        terraform {
          required_providers { terraform = { source = "terraform.io/builtin/terraform" } }
        }
    """,
}


class StepFailed(Exception):
    """A command did not succeed. `outcome` says how, in the shape of a case."""

    def __init__(self, step: str, status: int | str, output: str) -> None:
        self.outcome: Case
        if status == 1 and step in ("plan", "apply") and "Error" in output and not CRASH.search(output):
            self.outcome = {"error": True if step == "plan" else "apply"}
        else:
            self.outcome = {"broken": f"{step}: {status}"}
        self.outcome["message"] = " ".join(output.split())[:400]


def prune(mask: Any) -> Any:
    """Reduces every part of a plan's mask that holds no `true` to `false`."""
    if isinstance(mask, dict):
        return {key: kept for key, item in mask.items() if (kept := prune(item))} or False
    if isinstance(mask, list):
        items = list(map(prune, mask))
        return any(items) and items
    return mask is True


def unwrap(mask: Any) -> Any:
    """Turns the mask of `[value]` into the mask of `value`."""
    mask = prune(mask)
    return mask[0] if isinstance(mask, list) else mask


def configuration(batch: Batch) -> str:
    """One output a case, wrapped in a tuple so that a null result survives with its type."""
    blocks = [hcl for key, hcl in PRELUDES.items() if any(key in c["expr"] for c in batch.values())]
    for name, case in batch.items():
        if "constraint" in case:
            value = f"[var.{name}]"
            blocks.append(f'variable "{name}" {{\ntype = {case["constraint"]}\ndefault = {case["expr"]}\n}}')
        else:
            value = f"[local.{name}]"
            blocks.append(f"locals {{\n{name} = {case['expr']}\n}}")
        # An output refuses marked values unless it is sensitive; only a resource shows where they are.
        sensitive = "sensitive" in case or "error" in case
        blocks.append(f'output "{name}" {{\nvalue = {value}\nsensitive = {dump(sensitive)}\n}}')
        if "sensitive" in case:
            blocks.append(f'resource "terraform_data" "{name}" {{ input = {value} }}')
    return "\n".join(blocks) + "\n"


class Tool:
    """A binary, and a folder that is ready for it to plan in."""

    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary, self.folder = binary, folder
        shutil.copytree(EXPRESSIONS / "fixtures", folder / "fixtures")
        (folder / "main.tf").write_text("locals {}\n")
        self.run("init")

    def run(self, step: str, *args: str) -> str:
        result = run([self.binary, step, "-no-color", *args], self.folder, clean_environment())
        if result.code:
            raise StepFailed(step, result.code, result.stderr or result.stdout)
        return result.stdout

    def plan(self, batch: Batch) -> Batch:
        """Plans from an empty state. A plan that succeeds settles no case yet."""
        for stale in ("terraform.tfstate", "plan"):
            (self.folder / stale).unlink(missing_ok=True)
        (self.folder / "main.tf").write_bytes(configuration(batch).encode())
        self.run("plan", "-out=plan")
        return {}

    def evaluate(self, batch: Batch) -> Batch:
        self.plan(batch)
        plan = self.run("show", "-json", "plan")
        self.run("apply", "-auto-approve", "plan")
        outputs = self.run("output", "-json")  # unlike the plan's JSON, this keeps every digit
        try:
            documents = load(plan), load(outputs)
            return {name: outcome_of(name, case, *documents) for name, case in batch.items()}
        except (ValueError, LookupError, TypeError, AttributeError) as problem:
            raise StepFailed("show/output", "unusable JSON", repr(problem)) from None


def outcome_of(name: str, case: Case, plan: Any, outputs: Any) -> Case:
    change = plan["output_changes"][name]
    outcome = {"type": outputs[name]["type"][1][0], "value": outputs[name]["value"][0]}
    if unknown := unwrap(change["after_unknown"]):
        outcome["unknown"] = unknown
    if "local.unknown" in case["expr"] and unknown is not True:
        outcome["planned"] = change["after"][0]
    for resource in plan.get("resource_changes", []):
        if resource["name"] == name and (marks := unwrap(resource["change"]["after_sensitive"].get("input"))):
            outcome["sensitive"] = marks
    return outcome


def bisect(step: Callable[[Batch], Batch], batch: Batch) -> Batch:
    """Runs `step` on ever smaller parts of a failing batch, until each failure has one owner."""
    try:
        return step(batch) if batch else {}
    except StepFailed as failure:
        if len(batch) == 1:
            return dict.fromkeys(batch, failure.outcome)
    items = list(batch.items())
    size = -(-len(items) // 4)  # quarters need fewer runs than halves when much is failing
    parts = (dict(items[start : start + size]) for start in range(0, len(items), size))
    return {name: outcome for part in parts for name, outcome in bisect(step, part).items()}


def observe(tool: Tool, cases: Batch) -> Batch:
    values = {name: case for name, case in cases.items() if "error" not in case}
    outcomes = bisect(tool.plan, values)  # most failures show here, at one run an attempt
    outcomes |= bisect(tool.evaluate, without(values, *outcomes))
    for name, case in without(cases, *values).items():
        outcomes |= bisect(tool.evaluate, {name: case})
    return outcomes


def record(tool: Tool, path: Path) -> None:
    """Rewrites the file from what the tool does. Its old expectations only guide the batching."""
    cases = read(path)
    outcomes = observe(tool, cases)
    # A case that changed between value and error may be one whose result is sensitive.
    changed = [name for name, case in cases.items() if ("error" in case) != ("error" in outcomes[name])]
    outcomes |= observe(tool, {name: cases[name] | {"sensitive": True} for name in changed})
    lines = []
    for name, case in cases.items():
        if "broken" in outcomes[name]:
            raise ValueError(f"{path}: cannot record {case['expr']}: {dump(outcomes[name])}")
        inputs = {key: case[key] for key in INPUTS if key in case}
        lines.append(dump_fields(inputs | without(outcomes[name], "message")) + "\n")
    path.write_text("".join(lines))


def differences(tool: Tool, path: Path) -> list[str]:
    """Describes each case of the file in which the tool departs from the record."""
    cases = read(path)
    outcomes = observe(tool, cases)
    return [
        f"{path.name}, {name}: {case['expr']}\n"
        f"  expected: {dump_fields(without(case, *INPUTS))}\n"
        f"  got:      {dump_fields(outcomes[name])}"
        for name, case in cases.items()
        if dump(without(outcomes[name], "message")) != dump(without(case, *INPUTS))
    ]
