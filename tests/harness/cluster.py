"""A cluster of separate processes, each in a folder of its own."""

import secrets
from collections.abc import Sequence
from pathlib import Path

from harness import environment
from harness.environment import Environment
from harness.ports import free_port, listening
from harness.processes import Process, Processes, run
from harness.waiting import wait_until

# A hundred gigabytes of strings.
GREEDY = """
    locals {
      page  = format("%100000s", "x")
      pages = [for a in range(1000) : [for b in range(1000) : "${local.page}${a}${b}"]]
    }
    resource "terraform_data" "a" { input = length(local.pages) }
"""


def terms(coordinator: Process) -> list[int]:
    """The fencing tokens of the terms that it has led, from its log."""
    lines = (line for line in coordinator.log().splitlines() if "leading" in line)
    return [int("".join(filter(str.isdigit, line.rpartition("fence")[2]))) for line in lines]


class Cluster:
    """A client joins it by adding `client_env` to its environment."""

    def __init__(
        self,
        processes: Processes,
        redis_url: str,
        *,
        coordinators: int = 1,
        workers: int = 3,
        coordinator_flags: Sequence[str] = (),
        worker_flags: Sequence[str] = (),
        env: Environment | None = None,
    ) -> None:
        """`env` is added to the environment of the coordinators and the workers."""
        self.processes, self.worker_flags = processes, worker_flags
        self.ports = [free_port() for _ in range(coordinators)]
        self.client_env = {
            "NIGARI_TOKEN": secrets.token_hex(32),
            "NIGARI_COORDINATOR": ",".join(f"http://127.0.0.1:{port}" for port in self.ports),
            "NIGARI_PASS_ENV": "!AWS_*",
        }
        self.env = environment.clean_environment() | self.client_env
        del self.env["NIGARI_CACHE_DIR"]
        self.env |= env or {}
        # Workers start empty, and fetch providers from the cluster.
        del self.env["TF_CLI_CONFIG_FILE"]
        self.coordinators = [
            self._start("coordinator", f"-listen=127.0.0.1:{port}", f"-redis={redis_url}", *coordinator_flags)
            for port in self.ports
        ]
        for index in range(coordinators):
            self._wait_for_coordinator(index)
        self.workers: list[Process] = []
        for _ in range(workers):
            self.add_worker()
        self.wait_for_workers(workers)

    def add_worker(self, *flags: str) -> Process:
        """Returns at once; see `wait_for_workers`."""
        self.workers.append(self._start("worker", *self.worker_flags, *flags))
        return self.workers[-1]

    def add_worker_with_disk(self, folder: Path, *flags: str, size: str = "512m") -> Path:
        """Adds one to which `folder` is an empty disk of its own. Returns where a test sees that."""
        script = f'mount -t tmpfs -o size={size} tmpfs "$0" && exec "$@"'
        apart = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(folder)]
        command = [*apart, str(environment.nigari()), "worker", *(flags or ["-data-dir=."])]
        self.workers.append(self.processes.start("worker", command, self.env))
        self.wait_for_workers(len(self.workers))
        return Path(f"/proc/{self.workers[-1].pid}/root{folder}")

    def leader(self) -> Process:
        return max(self.coordinators, key=lambda coordinator: max(terms(coordinator), default=0))

    def restart_coordinator(self, index: int) -> None:
        self.coordinators[index].restart()
        self._wait_for_coordinator(index)

    def wait_for_workers(self, count: int) -> None:
        """Waits until the leader lists exactly this many."""

        def listed() -> bool:
            result = run([environment.nigari(), "workers", "-json"], self.processes.root, self.env)
            return result.code == 0 and len(result.json()) == count

        wait_until(listed, f"{count} live workers")

    def logs(self) -> str:
        return "\n".join(process.log() for process in self.coordinators + self.workers)

    def _start(self, role: str, *flags: str) -> Process:
        return self.processes.start(role, [environment.nigari(), role, "-data-dir=.", *flags], self.env)

    def _wait_for_coordinator(self, index: int) -> None:
        self.coordinators[index].wait_for(lambda: listening(self.ports[index]), "its port opened")
