"""Plays a scenario with one tool, or with two in turn, to check it or to record it."""

import json
import shlex
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from conformance.events import Events
from conformance.masks import Matcher, masked
from conformance.mock_api import Api
from conformance.normal_form import Json, canonical
from conformance.scenario import Failure, Scenario, parse
from conformance.workspace import Workspace
from harness.environment import Environment, clean_environment, tofu

SCENARIOS = Path(__file__).with_name("scenarios")


def play(
    scenario: Scenario, tools: Sequence[Path], env: Environment, expected: list[Json] | None = None
) -> list[Json]:
    """Runs the steps with the tools in turn, stopping at the first that departs from `expected`."""
    observed: list[Json] = []
    matcher = Matcher()
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="scenario-"))).resolve()
        events = Events(root)
        api = stack.enter_context(Api(events)) if scenario.needs_api else None
        workspace = Workspace(root, events, api, env)
        for index, step in enumerate(scenario.steps):
            tool, reader = tools[index % len(tools)], tools[(index + 1) % len(tools)]
            try:
                observed.append(workspace.take(step, tool, reader))
                if expected is not None:
                    matcher.require(expected[index], observed[index])
            except Failure as error:
                raise Failure(
                    f"step {index + 1} ({shlex.join(step.command)}) by {tool.name}:\n{error}"
                ) from None
    return observed


def check(path: Path, tools: Sequence[Path], env: Environment) -> None:
    scenario = parse(path.read_text("utf-8"))
    expected = json.loads(path.with_suffix(".json").read_text("utf-8"))
    if [step["step"] for step in expected] != [shlex.join(step.command) for step in scenario.steps]:
        raise Failure("the steps have changed since they were recorded")
    play(scenario, tools, env, expected)


def record(path: Path) -> None:
    """Stores what OpenTofu does. Two runs tell the random values from the constant ones."""
    scenario = parse(path.read_text("utf-8"))
    runs = [play(scenario, [tofu()], clean_environment()) for _ in range(2)]
    lines = ",\n".join(canonical(step) for step in masked(runs, {}))
    path.with_suffix(".json").write_text(f"[\n{lines}\n]\n", "utf-8")
