"""Many runs at once on one cluster, with a greedy run, a hung provider and a broken worker among them."""

import math
import re
import shutil
import subprocess
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from benchmarks.measure import MeasurementError, scratch_processes
from benchmarks.plugins import resident_megabytes
from benchmarks.troubles import RUN_MEMORY, TROUBLES, Stage
from harness import environment
from harness.cluster import Cluster
from harness.processes import Processes
from harness.project import QUIET, Project
from harness.valkey import Valkey
from harness.waiting import PATIENCE_SECONDS

WORKERS, SAMPLES = 3, 10
ONE = 'resource "terraform_data" "only" {}'
TEN = """
    variable "round" {}
    resource "null_resource" "item" {
      count    = 10
      triggers = { round = var.round }
    }
"""


@dataclass(frozen=True)
class Outcome:
    began: float
    """Seconds from launching the command until it printed that its first call was with a worker."""
    ended: float
    failure: str | None


def run_once(project: Project, args: Sequence[str], expected: str) -> Outcome:
    launched, began, said = time.monotonic(), math.inf, []
    with subprocess.Popen(
        [environment.nigari(), *args, *QUIET],
        cwd=project.folder,
        env=project.env | {"PWD": str(project.folder)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as command:
        watchdog = threading.Timer(PATIENCE_SECONDS, command.kill)
        watchdog.start()
        for line in command.stdout or ():
            said.append(line)
            if "Refreshing state" in line:
                began = min(began, time.monotonic() - launched)
    watchdog.cancel()
    text = " ".join("".join(said).split())
    failure = None if command.returncode == 0 and expected in text else f"{args[0]}: {text[-300:]}"
    return Outcome(began, time.monotonic() - launched, failure)


def percentiles(seconds: Sequence[float]) -> str:
    ranked = sorted(seconds)
    median, high = (ranked[math.ceil(share * len(ranked)) - 1] for share in (0.5, 0.99))
    return f"median {median:.2f} s, 99th percentile {high:.2f} s, longest {ranked[-1]:.2f} s"


class Soak:
    """Each team takes turns: a plan of one resource, and an apply that replaces ten."""

    def __init__(self, stage: Stage, valkey: Valkey, size: int) -> None:
        self.stage, self.valkey, self.size = stage, valkey, size
        self.progress, self.begun = threading.Condition(), 0
        self.plans: list[Outcome] = []
        self.applies: list[Outcome] = []
        self.memory = [self.sample()]

    @property
    def ended(self) -> int:
        return len(self.plans) + len(self.applies)

    def sample(self) -> str:
        resident = resident_megabytes(self.stage.cluster.coordinators[0].pid)
        used = re.search(r"used_memory:(\d+)", self.valkey.call("INFO", "memory"))
        if not resident or not used:
            raise MeasurementError(f"{'Redis' if resident else 'the coordinator'} has died")
        return f"| {self.ended:,} | {resident:.0f} MB | {int(used[1]) / 2**20:.1f} MB |"

    def team(self, one: Project, ten: Project, turn: int) -> None:
        while True:
            with self.progress:
                if self.begun == self.size:
                    return
                self.begun += 1
            turn += 1
            if turn % 2:
                outcomes, outcome = self.plans, run_once(one, ["plan"], "No changes")
            else:
                apply = ["apply", "-auto-approve", f"-var=round={turn}"]
                outcomes, outcome = self.applies, run_once(ten, apply, "10 added")
            with self.progress:
                outcomes.append(outcome)
                self.progress.notify_all()

    def reach(self, share: float) -> None:
        """Waits until this share of the runs has ended."""
        with self.progress:
            self.progress.wait_for(lambda: self.ended >= share * self.size)

    def watch(self) -> None:
        for sample in range(1, SAMPLES + 1):
            self.reach(sample / SAMPLES)
            self.memory.append(self.sample())


def teams(stage: Stage, count: int) -> list[tuple[Project, Project]]:
    """Copies of two directories, whose states were made without the cluster."""
    models = []
    for name, text, flags in (("one", ONE, []), ("ten", TEN, ["-var=round=0"])):
        models.append(stage.project(name))
        models[-1].write("main.tf", text)
        models[-1].init()
        models[-1].apply("-coordinator=", *flags)

    def copy(model: Project, team: int) -> Project:
        project = stage.project(f"{model.folder.name}-{team}")
        shutil.copytree(model.folder, project.folder, symlinks=True, dirs_exist_ok=True)
        return project

    return [(copy(models[0], team), copy(models[1], team)) for team in range(count)]


def measure(processes: Processes, size: int, at_once: int, troubles: Sequence[str]) -> str:
    valkey = Valkey(processes)
    flags = [RUN_MEMORY] if "greedy" in troubles else []
    stage = Stage(
        processes.root.parent, Cluster(processes, valkey.url, workers=WORKERS, coordinator_flags=flags)
    )
    prepared = [TROUBLES[name](stage) for name in troubles]
    folders, soak = teams(stage, at_once), Soak(stage, valkey, size)
    began = time.monotonic()
    with ThreadPoolExecutor(at_once + len(troubles) + 1) as threads:
        work = [threads.submit(soak.team, one, ten, team) for team, (one, ten) in enumerate(folders)]
        work.append(threads.submit(soak.watch))
        endings = [threads.submit(trouble, soak.reach) for trouble in prepared]
        for part in work:
            part.result()
        seconds = time.monotonic() - began
    failures = [outcome.failure for outcome in soak.plans + soak.applies if outcome.failure]
    report = [
        f"{size:,} runs, {at_once} at once, in {seconds:.0f} s; {len(failures)} of them failed",
        *(f"- {failure}" for failure in failures[:5]),
        *(f"- {ending.exception() or ending.result()}" for ending in endings),
        f"- a plan of one resource starts: {percentiles([plan.began for plan in soak.plans])}",
        f"- and ends: {percentiles([plan.ended for plan in soak.plans])}",
        "\n| runs ended | coordinator, resident | Redis, used |\n| --- | --- | --- |",
        *soak.memory,
    ]
    if failures or any(ending.exception() for ending in endings):
        raise MeasurementError("\n".join(report))
    return "\n".join(report)


def soak(size: int = 2000, *, at_once: int, troubles: Sequence[str]) -> str:
    with scratch_processes() as processes:
        return measure(processes, size, at_once, troubles)
