"""An applied estate of the real AWS provider on the stub in cloud/, and what a command costs there."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

from benchmarks.measure import MeasurementError
from harness import environment

CONFIGURATION = Path(__file__).resolve().parent / "cloud" / "estate"
RESOURCES_A_TENANT = 10
RELEASE = "-var=release=2"
RELEASED = 'module.tenant[0].aws_ssm_parameter.setting["image"]'


@dataclass(frozen=True)
class Cost:
    seconds: float
    engine_cpu: float
    providers_cpu: float
    megabytes: float
    """The peak of the tool's own process."""
    requests: int
    throttled: int

    def __str__(self) -> str:
        return (
            f"{self.seconds:.2f} s, {self.requests:,} requests ({self.throttled:,} throttled), "
            f"CPU {self.engine_cpu:.2f} s + {self.providers_cpu:.2f} s in providers, {self.megabytes:.0f} MB"
        )


class Estate:
    """Each checkout is a folder of the scratch directory, and they share one cache."""

    def __init__(self, scratch: Path, url: str) -> None:
        self.scratch, self.url, self.cache = scratch, url, scratch / "cache"
        self.state = ""
        self.env = environment.clean_environment() | {"NIGARI_CACHE_DIR": str(self.cache), "TF_INPUT": "0"}
        self.env |= {"AWS_ENDPOINT_URL": url, "TF_VAR_endpoint": url}

    def control(self, name: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        with build_opener(ProxyHandler({})).open(f"{self.url}/_cloud/{name}", data) as reply:
            return json.load(reply)

    def create(self, tenants: int) -> None:
        """Applies one tenant, and copies it in the state and in the cloud. That spares minutes."""
        self.env["TF_VAR_size"] = "1"
        folder = self.checkout(environment.nigari())
        self.run(folder, environment.nigari(), "apply", "-auto-approve")
        state, objects = json.loads((folder / "terraform.tfstate").read_text()), self.control("objects")
        template = [resource for resource in state["resources"] if "module" in resource]
        for index in range(1, tenants):
            state["resources"] += for_tenant(index, template)
        roles = state["outputs"]["roles"]
        roles["value"] = [for_tenant(index, roles["value"][0]) for index in range(tenants)]
        roles["type"][1] *= tenants
        for kind, first in objects.items():
            objects[kind] = {
                key: it for index in range(tenants) for key, it in for_tenant(index, first).items()
            }
        self.control("objects", objects)
        self.state, self.env["TF_VAR_size"] = json.dumps(state, indent=2), str(tenants)

    def checkout(self, tool: Path) -> Path:
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        shutil.copytree(CONFIGURATION, folder, dirs_exist_ok=True)
        self.run(folder, tool, "init")
        if self.state:
            (folder / "terraform.tfstate").write_text(self.state)
        return folder

    def release(self, folder: Path, tool: Path, *flags: str) -> Cost:
        """Plans a release, which must update exactly one parameter."""
        cost = self.run(folder, tool, "plan", "-no-color", "-out=saved", RELEASE, *flags)
        said = (folder / "output").read_text()
        if f"# {RELEASED} will be updated" not in said or "0 to add, 1 to change, 0 to destroy" not in said:
            raise MeasurementError(f"{tool.name} planned something else: {said[-300:]}")
        return cost

    def run(self, folder: Path, tool: Path, *arguments: str) -> Cost:
        self.control("usage", {})
        peaks: list[float] = [0]
        with (folder / "output").open("w") as output:
            started = time.monotonic()
            child = subprocess.Popen(
                [tool, *arguments], cwd=folder, env=self.env, stdout=output, stderr=output
            )
        threading.Thread(target=lambda: peaks.extend(memory_peaks(child.pid)), daemon=True).start()
        # It is left unreaped, so that its own times can be told from its children's.
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        seconds = time.monotonic() - started
        fields = Path(f"/proc/{child.pid}/stat").read_text().rpartition(")")[2].split()
        times = [int(ticks) / os.sysconf("SC_CLK_TCK") for ticks in fields[11:15]]
        if child.wait() != 0:
            raise MeasurementError(f"{tool.name} {arguments[0]}: {(folder / 'output').read_text()[-300:]}")
        usage = self.control("usage", {})
        counts = (sum(usage[name].values()) for name in ("requests", "throttled"))
        return Cost(seconds, sum(times[:2]), sum(times[2:]), max(peaks), *counts)


def memory_peaks(pid: int) -> Iterator[float]:
    with suppress(OSError):
        while found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            yield int(found[1]) / 1024
            time.sleep(0.02)


def for_tenant(index: int, first: Any) -> Any:
    """What the first tenant has, as another would have it."""
    names = ("estate-0", f"estate-{index}")
    old, new = (hashlib.sha1(name.encode()).hexdigest() for name in names)
    return json.loads(
        json.dumps(first).replace(old, new).replace(*names).replace("tenant[0]", f"tenant[{index}]")
    )


@contextmanager
def applied_estate(resources: int) -> Iterator[Estate]:
    """The cloud then takes 50 ms a request."""
    stub = [sys.executable, "-m", "benchmarks.cloud", "--latency=0"]
    with tempfile.TemporaryDirectory() as scratch, subprocess.Popen(stub, stdout=subprocess.PIPE) as cloud:
        try:
            assert cloud.stdout
            estate = Estate(Path(scratch), cloud.stdout.readline().decode().strip())
            if resources:
                estate.create(max(resources // RESOURCES_A_TENANT, 1))
            estate.control("settings", {"latency": 0.05})
            yield estate
        finally:
            cloud.kill()
