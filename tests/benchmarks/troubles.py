"""What goes wrong during the soak. Each strikes once a share of the runs has ended."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measure import MeasurementError
from harness import environment
from harness.cluster import GREEDY, Cluster
from harness.lab import HANGING, Lab
from harness.project import Project

RUN_MEMORY = "-run-memory=256MiB"
ON_A_SMALL_DISK = 'mkdir disk && mount -t tmpfs -o size=256m tmpfs disk && cd disk && exec "$@"'

Reach = Callable[[float], None]
Trouble = Callable[[Reach], str]
"""Takes the function that waits for a share of the runs, and says how it ended."""


@dataclass(frozen=True)
class Stage:
    root: Path
    cluster: Cluster

    def project(self, name: str) -> Project:
        project = Project(self.root / name, self.cluster.processes)
        project.env |= self.cluster.client_env
        return project


def greedy(stage: Stage) -> Trouble:
    project = stage.project("greedy")
    project.write("main.tf", GREEDY)

    def strike(reach: Reach) -> str:
        reach(0.15)
        began = time.monotonic()
        said = project.apply(code=None)
        if said.code != 1 or "memory" not in said.text:
            raise MeasurementError(f"the greedy run did not fail for its memory: {said.text[-300:]}")
        return f"the greedy run failed for its memory after {time.monotonic() - began:.1f} s"

    return strike


def hung(stage: Stage) -> Trouble:
    project = stage.project("hung")
    lab = Lab(project, stage.root / "lab")
    lab.configure(HANGING)

    def strike(reach: Reach) -> str:
        reach(0.05)
        apply = project.start_apply()
        apply.wait_for(lambda: lab.events("apply"), "the create")
        os.kill(lab.events("apply")[0]["pid"], signal.SIGSTOP)
        reach(0.4)
        began = time.monotonic()
        for _ in range(3):
            project.nigari("runs", "cancel", code=None)
        if apply.wait() != 1:
            raise MeasurementError(f"the run with the frozen provider did not fail: {apply.log()[-300:]}")
        return (
            f"the run with the frozen provider ended {time.monotonic() - began:.1f} s after its first cancel"
        )

    return strike


def broken(stage: Stage) -> Trouble:
    cluster, project = stage.cluster, stage.project("broken")
    alone = ["unshare", "--map-root-user", "--mount", "sh", "-c", ON_A_SMALL_DISK, "sh"]
    command = [*alone, str(environment.nigari()), "worker", "-data-dir=."]
    worker = cluster.processes.start("worker", command, cluster.env)
    cluster.wait_for_workers(len(cluster.workers) + 1)

    def strike(reach: Reach) -> str:
        reach(0.25)
        with suppress(OSError), Path(f"/proc/{worker.pid}/cwd/filler").open("wb", buffering=0) as filler:
            while True:
                filler.write(bytes(1 << 20))
        reach(1)
        reasons = [one["unfit"] for one in project.nigari("workers", "-json").json() if one.get("unfit")]
        if len(reasons) != 1:
            raise MeasurementError(f"{len(reasons)} workers say that they cannot work: {worker.log()[-300:]}")
        return f"the worker whose disk was filled says: {reasons[0]}"

    return strike


TROUBLES: dict[str, Callable[[Stage], Trouble]] = {"greedy": greedy, "hung": hung, "broken": broken}
