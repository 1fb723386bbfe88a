"""An apply that stops halfway, so that a test can break something and then hold the state against the API."""

import json
from collections.abc import Callable
from typing import Any

from harness.ledger import CONFIGURATION, Ledger
from harness.processes import Process
from harness.project import Project
from harness.state import instances

SLOTS = 2
# As many hosts as three workers have slots, so that each worker gets its share.
HOSTS = 3 * SLOTS
SPREAD = "-spread=restapi_object"


def is_host(body: dict[str, str]) -> bool:
    return "host" in body["name"]


class Trial:
    def __init__(self, project: Project, ledger: Ledger) -> None:
        self.project, self.ledger = project, ledger
        self.size = 2 * HOSTS
        project.write("main.tf", CONFIGURATION)

    def prepare(self) -> None:
        self.project.env["TF_VAR_size"] = str(self.size)
        self.project.init()

    def start_until(
        self, held: Callable[[dict[str, str]], bool], *flags: str, on_a_terminal: bool = False
    ) -> Process:
        """Returns when `HOSTS` changes to the `held` objects have taken effect and wait for their answers."""
        self.prepare()
        self.ledger.hold(held)
        start = self.project.apply_on_a_terminal if on_a_terminal else self.project.start_apply
        apply = start(SPREAD, *flags)
        apply.wait_for(lambda: self.ledger.held == HOSTS, "the API held every slot's change")
        return apply

    def start(self, *flags: str) -> Process:
        """Returns when the networks are made, and the hosts are made but not answered."""
        return self.start_until(is_host, *flags)

    def stored(self) -> Any:
        return self.project.nigari("state", "pull").json()

    def recorded(self) -> dict[str, str]:
        return {address: attributes["id"] for address, attributes in instances(self.stored()).items()}

    def doubts(self) -> set[str]:
        return {doubt["address"] for doubt in json.loads(self.project.nigari("doubts", "-json").stdout)}

    def expect_exact(self) -> None:
        assert self.ledger.repeated() == []
        assert len(self.ledger.objects) == self.size
        assert self.recorded() == self.ledger.ids()
        assert "nigari" not in self.stored()
        self.project.plan("-detailed-exitcode")

    def expect_finish(self, apply: Process) -> None:
        self.ledger.release()
        assert apply.wait() == 0, apply.log()
        self.expect_exact()

    def expect_recovery(self, doubts: int) -> None:
        """Exactly the objects that the state lacks are in doubt, and no apply repeats them until resolved."""
        self.ledger.release()
        ids = self.ledger.ids()
        assert self.doubts() == ids.keys() - self.recorded().keys()
        assert len(self.doubts()) == doubts
        assert "nigari resolve" in self.project.apply(code=1).text
        assert self.ledger.repeated() == []
        for address in self.doubts():
            self.project.nigari("resolve", f"-import=/objects/{ids[address]}", address)
        self.project.apply()
        self.expect_exact()
