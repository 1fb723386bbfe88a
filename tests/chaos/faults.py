"""What can go wrong on a cluster. Each fault is over, or healing by itself, when its function returns."""

import random
import shutil
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass

from harness.cluster import Cluster
from harness.processes import Process, signal_tree
from harness.valkey import Valkey

LEASE_SECONDS = 2


@dataclass
class Scene:
    rng: random.Random
    cluster: Cluster
    valkey: Valkey
    client: Process
    # Each worker's outbox from before the first run.
    backups: list[bytes]

    def worker(self) -> Process:
        return self.rng.choice(self.cluster.workers)

    def pause(self) -> None:
        time.sleep(self.rng.uniform(0, 2 * LEASE_SECONDS))


def leader_dies(scene: Scene) -> None:
    scene.cluster.leader().restart()


def leader_freezes(scene: Scene) -> None:
    leader = scene.cluster.leader()
    leader.signal(signal.SIGSTOP)
    scene.pause()
    leader.signal(signal.SIGCONT)


def redis_is_away(scene: Scene) -> None:
    scene.valkey.process.kill()
    scene.pause()
    scene.valkey.restart()


def redis_is_emptied(scene: Scene) -> None:
    for coordinator in scene.cluster.coordinators:
        coordinator.kill()
    scene.valkey.call("FLUSHALL")
    for coordinator in scene.cluster.coordinators:
        coordinator.restart()


def worker_restarts(scene: Scene) -> None:
    scene.worker().restart()


def worker_freezes(scene: Scene) -> None:
    worker = scene.worker()
    worker.signal_tree(signal.SIGSTOP)
    scene.pause()
    worker.signal_tree(signal.SIGCONT)


def worker_is_wiped(scene: Scene) -> None:
    worker = scene.worker()
    worker.kill()
    shutil.rmtree(worker.folder)
    worker.folder.mkdir()
    worker.restart()


def worker_gets_an_old_outbox(scene: Scene) -> None:
    """Its own, as from a backup, or another's, as from an image."""
    worker = scene.worker()
    worker.kill()
    (worker.folder / "outbox").write_bytes(scene.rng.choice(scene.backups))
    worker.restart()


def plugins_crash(scene: Scene) -> None:
    for worker in scene.cluster.workers:
        for plugin in worker.children():
            signal_tree(plugin, signal.SIGKILL)


def client_dies(scene: Scene) -> None:
    scene.client.kill()


FAULTS: list[Callable[[Scene], None]] = [
    leader_dies,
    leader_freezes,
    redis_is_away,
    redis_is_emptied,
    worker_restarts,
    worker_freezes,
    worker_is_wiped,
    worker_gets_an_old_outbox,
    plugins_crash,
    client_dies,
]
