"""Follows the memory of the plugin processes through a long apply of the `wide` workload."""

import re
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.measure import MeasurementError, instance_count, scratch_project

PARTS = 5


def resident_megabytes(pid: int) -> float:
    with suppress(OSError):
        if found := re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) / 1024
    return 0


def plugin_memory(size: int = 35_000) -> str:
    """Each instance takes three calls: validate, plan and apply."""
    samples: list[float] = []
    plugins: set[int] = set()
    with scratch_project("wide") as project:
        apply = project.start_apply("-parallelism=100", f"-var=size={size}")
        while apply.running():
            plugins.update(children := apply.children())
            samples.append(sum(map(resident_megabytes, children)))
            time.sleep(0.05)
        if apply.wait() != 0 or instance_count(project.folder) != size:
            raise MeasurementError(f"the apply did not do the work: {apply.log()[-300:]}")
    count = len(samples)
    peaks = (max(samples[count * part // PARTS : count * (part + 1) // PARTS]) for part in range(PARTS))
    return (
        f"{size:,} creates in {len(plugins)} processes, which together peaked at "
        f"{', '.join(f'{peak:.0f}' for peak in peaks)} MB in each fifth of the run"
    )
