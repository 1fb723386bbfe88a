"""One seed: a create, an update, a replacement and a destroy, each with faults and then mended."""

import json
import random
import time
from collections import Counter
from pathlib import Path

from chaos.faults import FAULTS, LEASE_SECONDS, Scene
from harness.cluster import Cluster
from harness.ledger import Ledger
from harness.loopback import Reply, Request
from harness.processes import Processes
from harness.project import Project
from harness.state import objects
from harness.state_server import StateServer
from harness.trial import SPREAD
from harness.valkey import Valkey
from harness.waiting import wait_until

SIZE = 12
# With the revision, the generation and the flags of each.
PHASES = {"create": "a a", "update": "b a", "replace": "b b", "destroy": "b b -destroy"}


class CountingLedger(Ledger):
    """It also knows of a repeated create whose object has been deleted since."""

    def __init__(self) -> None:
        super().__init__(latency=0.3)
        self.creates: Counter[str] = Counter()
        self.changes = 0

    def answer(self, request: Request) -> Reply:
        self.changes += request.method != "GET"
        if request.method == "POST":
            self.creates[json.loads(request.body)["name"]] += 1
        return super().answer(request)


class Storm:
    def __init__(self, seed: int, project: Project, ledger: CountingLedger, server: StateServer) -> None:
        self.rng, self.project, self.ledger, self.server = random.Random(seed), project, ledger, server
        self.valkey = Valkey(project.processes)
        flags = [f"-lease={LEASE_SECONDS}s", "-worker-grace=3s"]
        self.cluster = Cluster(
            project.processes,
            self.valkey.url,
            coordinators=2,
            workers=2,
            coordinator_flags=flags,
            worker_flags=["-slots=2"],
        )
        self.backups = [(worker.folder / "outbox").read_bytes() for worker in self.cluster.workers]
        project.env |= self.cluster.client_env | {"TF_VAR_api": ledger.url, "TF_VAR_size": str(SIZE)}
        project.write("main.tf", Path(__file__).with_name("main.tf").read_text())
        if seed % 2:
            project.write("backend.tf.json", server.backend())
        project.init()

    def weather(self, phase: str) -> None:
        revision, generation, *flags = PHASES[phase].split()
        self.project.env |= {"TF_VAR_revision": revision, "TF_VAR_generation": generation}
        first = self.ledger.changes + self.rng.randint(1, SIZE // 2)
        client = self.project.start_apply(SPREAD, *flags)
        client.wait_for(lambda: self.ledger.changes >= first, "the apply was under way")
        for fault in self.rng.choices(FAULTS, k=self.rng.randint(2, 3)):
            print(f"{phase}: {fault.__name__}")
            fault(Scene(self.rng, self.cluster, self.valkey, client, self.backups))
            time.sleep(self.rng.uniform(0, 0.5))
        client.wait()
        wait_until(self._is_calm, "the run to end")
        self._settle_doubts(generation)
        self.project.apply(SPREAD, *flags)

        assert set(self.ledger.creates.values()) == {1}, f"created twice: {self.ledger.creates}"
        assert not self.ledger.violations, self.ledger.violations
        assert self._recorded() == self.ledger.objects.keys()
        assert [it.body["revision"] for it in self.ledger.all()] == [revision] * (0 if flags else SIZE)

    def _is_calm(self) -> bool:
        runs = self.project.nigari("runs", "list", "-json", code=None)
        workers = self.project.nigari("workers", "-json", code=None)
        if runs.code or workers.code or [worker["busy"] for worker in workers.json()] != [0, 0]:
            return False
        return all(run["ended"] for run in runs.json())

    def _recorded(self) -> set[str]:
        return {
            entry["attributes"]["id"] for *_, entry in objects(self.project.nigari("state", "pull").json())
        }

    def _settle_doubts(self, generation: str) -> None:
        self._recorded()
        if self.server.lock:
            # Only a run that Redis has forgotten may leave its lock for a person to release.
            lock = json.loads(self.server.lock)
            assert (
                lock["Info"].removeprefix("run ") not in self.project.nigari("runs", "list", "-json").stdout
            )
            self.project.nigari("force-unlock", "-force", lock["ID"])
        doubts = [doubt["address"] for doubt in self.project.nigari("doubts", "-json").json()]
        recorded, ids = self._recorded(), self.ledger.ids()
        orphans = {name: found for name, found in ids.items() if found not in recorded}
        for address in doubts:
            found = orphans.pop(f"{address} {generation}", None)
            self.project.nigari("resolve", f"-import=/objects/{found}" if found else "-retry", address)
        assert not orphans, f"neither in the state nor in doubt: {orphans}"


def run(seed: int, folder: Path) -> None:
    """A seed fixes the faults and their order, but not what the processes are doing at that instant."""
    processes = Processes(folder / "processes")
    try:
        with CountingLedger() as ledger, StateServer() as server:
            storm = Storm(seed, Project(folder / "project", processes), ledger, server)
            for phase in PHASES:
                storm.weather(phase)
    finally:
        processes.close()
