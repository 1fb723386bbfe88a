"""Times one coordinator's rate of applies, and a standby's takeover, on the `engine` workload."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from benchmarks.measure import MeasurementError, instance_count, scratch_project
from harness.cluster import Cluster
from harness.processes import Process
from harness.project import Project
from harness.valkey import Valkey

LEASE_SECONDS = 2
WORKERS, SLOTS = 2, 500


@contextmanager
def clustered(coordinators: int) -> Iterator[tuple[Project, Cluster]]:
    with scratch_project("engine") as project:
        cluster = Cluster(
            project.processes,
            Valkey(project.processes).url,
            coordinators=coordinators,
            workers=WORKERS,
            coordinator_flags=[f"-lease={LEASE_SECONDS}s"],
            worker_flags=[f"-slots={SLOTS}"],
        )
        project.env |= cluster.client_env
        yield project, cluster


def finish(project: Project, apply: Process, size: int) -> list[tuple[float, float]]:
    """When each create of the run began and ended, in seconds since the epoch."""
    if apply.wait() != 0 or instance_count(project.folder) != size:
        raise MeasurementError(f"the apply did not do the work: {apply.log()[-300:]}")
    steps = project.nigari("runs", "show", "-json").json()["steps"]
    return [
        (datetime.fromisoformat(step["began"]).timestamp(), datetime.fromisoformat(step["ended"]).timestamp())
        for step in steps
        if step["activity"] == "create"
    ]


def throughput(size: int = 100_000) -> str:
    with clustered(coordinators=1) as (project, _):
        creates = finish(project, project.start_apply(f"-var=size={size}"), size)
    seconds = max(ended for _, ended in creates) - min(began for began, _ in creates)
    return f"{len(creates):,} journaled creates in {seconds:.1f} s: {len(creates) / seconds:,.0f} a second"


def latest_words(log: Path) -> bytes:
    with log.open("rb") as text:
        text.seek(max(0, log.stat().st_size - 1_000_000))
        return text.read()


def takeover(size: int = 100_000) -> str:
    """Kills the leader when nine tenths are created, so that the standby has nearly all to replay."""
    with clustered(coordinators=2) as (project, cluster):
        apply = project.start_apply(f"-var=size={size}")
        late = f"item[{size * 9 // 10}]: Creation complete".encode()
        apply.wait_for(lambda: late in latest_words(apply.log_path), "nine tenths were created")
        cluster.leader().kill()
        killed = time.time()
        resumed = [began for began, _ in finish(project, apply, size) if began > killed]
    if not resumed:
        raise MeasurementError("nothing was left to do when the leader was killed")
    return (
        f"{size:,} creates: the next began {min(resumed) - killed:.1f} s after the leader was killed, "
        f"with a lease of {LEASE_SECONDS} s"
    )
