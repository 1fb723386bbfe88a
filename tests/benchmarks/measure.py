"""Runs one tool through one workload, and checks that it did the work."""

import io
import json
import os
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from harness.processes import Processes
from harness.project import Project

WORKLOADS = Path(__file__).resolve().parent / "workloads"
PHASES = {
    "apply": ["apply", "-auto-approve"],
    "plan": ["plan", "-detailed-exitcode"],
    "destroy": ["destroy", "-auto-approve"],
}


class MeasurementError(Exception):
    """A tool failed, took too long, or left the work undone."""


@dataclass(frozen=True)
class Cost:
    wall_seconds: float
    cpu_seconds: float
    """With the plugins that the tool waited for."""
    megabytes: float
    """Of the largest single process."""


@dataclass(frozen=True)
class Conditions:
    phases: list[str]
    parallelism: int
    limit_seconds: float


def timed(command: list[str], folder: Path, limit_seconds: float, env: dict[str, str] | None = None) -> Cost:
    with tempfile.TemporaryFile() as errors:
        started = time.monotonic()
        child = subprocess.Popen(
            command, cwd=folder, env=env, stdout=subprocess.DEVNULL, stderr=errors, start_new_session=True
        )
        watchdog = threading.Timer(limit_seconds, os.killpg, (child.pid, signal.SIGKILL))
        watchdog.start()
        _, status, usage = os.wait4(child.pid, 0)
        watchdog.cancel()
        seconds = time.monotonic() - started
        if status != 0:
            errors.seek(0)
            said = " ".join(errors.read().decode(errors="replace").split())[-300:]
            cause = "ran out of time" if seconds >= limit_seconds else f"failed: {said}"
            raise MeasurementError(f"{Path(command[0]).name} {command[1]} {cause}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def instance_count(folder: Path) -> int:
    state = json.loads((folder / "terraform.tfstate").read_bytes())
    return sum(len(resource["instances"]) for resource in state["resources"])


@contextmanager
def scratch_processes() -> Iterator[Processes]:
    """Their folder is in a temporary one, and they end with it."""
    with tempfile.TemporaryDirectory() as scratch:
        processes = Processes(Path(scratch) / "processes")
        try:
            yield processes
        finally:
            with redirect_stdout(io.StringIO()):
                processes.close()


@contextmanager
def scratch_project(workload: str) -> Iterator[Project]:
    """An initialised copy of a workload. The processes that it starts end with it."""
    with scratch_processes() as processes:
        project = Project(processes.root.parent / workload, processes)
        shutil.copytree(WORKLOADS / workload, project.folder, dirs_exist_ok=True)
        project.init()
        yield project


def measure(
    tool: str, workload: str, size: int | None, conditions: Conditions
) -> tuple[int, dict[str, Cost]]:
    """The number of instances, and the cost of each phase. The apply always runs."""
    flags = ["-input=false", "-no-color", f"-parallelism={conditions.parallelism}"]
    flags += [] if size is None else [f"-var=size={size}"]
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(WORKLOADS / workload, Path(scratch) / workload)

        def run(phase: str) -> Cost:
            return timed([tool, *PHASES[phase], *flags], folder, conditions.limit_seconds)

        timed([tool, "init", "-input=false"], folder, conditions.limit_seconds)
        costs = {"apply": run("apply")}
        created = instance_count(folder)
        costs |= {phase: run(phase) for phase in conditions.phases if phase != "apply"}
        if created == 0 or ("destroy" in costs and instance_count(folder) > 0):
            raise MeasurementError(f"{Path(tool).name} did not do the work")
    return created, costs
