"""A REST API that assigns ids and remembers every create, so that a repeated or forgotten one shows."""

import json
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness.loopback import LoopbackServer, Reply, Request

# Networks, and one host in each. Its variables are `api` and `size`, and an object's name is its address.
CONFIGURATION = Path(__file__).with_name("ledger.tf").read_text()


@dataclass
class Created:
    body: dict[str, str]
    received: float


class Ledger(LoopbackServer):
    """A change takes effect when its request arrives; the answer follows `latency` seconds later."""

    def __init__(self, latency: float = 0.0, host: str = "127.0.0.1") -> None:
        super().__init__(host)
        self.latency = latency
        self.objects: dict[str, Created] = {}
        self.violations: list[str] = []
        self.in_flight = 0
        self._waiting = 0
        self.most_in_flight = 0
        self._held: Callable[[dict[str, str]], bool] = lambda _: False
        self._changed = threading.Condition()

    def all(self) -> list[Created]:
        return list(self.objects.values())

    def ids(self) -> dict[str, str]:
        """By name."""
        return {created.body["name"]: created.body["id"] for created in self.all()}

    def repeated(self) -> list[str]:
        """The names that more than one object has."""
        counts = Counter(created.body["name"] for created in self.all())
        return sorted(name for name, count in counts.items() if count > 1)

    def hold(self, which: Callable[[dict[str, str]], bool] = lambda _: True) -> None:
        """Leaves the changes to these objects unanswered until `release`. They count as `in_flight`."""
        with self._changed:
            self._held = which
            self._changed.notify_all()

    @property
    def held(self) -> int:
        """How many changes wait for `release`."""
        with self._changed:
            return self._waiting

    def release(self) -> None:
        self.hold(lambda _: False)

    def __exit__(self, *exception: object) -> None:
        self.release()
        super().__exit__(*exception)

    def answer(self, request: Request) -> Reply:
        if request.method == "POST":
            return self._create(json.loads(request.body))
        created = self.objects.get(request.path.rpartition("/")[2])
        if created is None:
            return Reply(404)
        if request.method == "DELETE":
            return self._delete(created.body)
        if request.method == "PUT":
            created.body |= json.loads(request.body)
            self._delay(created.body)
        return Reply(200, json.dumps(created.body).encode())

    def _create(self, body: dict[str, str]) -> Reply:
        created = Created(body | {"id": uuid.uuid4().hex}, time.monotonic())
        self.objects[created.body["id"]] = created
        self._delay(created.body)
        return Reply(201, json.dumps(created.body).encode())

    def _delete(self, body: dict[str, str]) -> Reply:
        if any(other.body.get("network") == body["id"] for other in self.all()):
            self.violations.append(f"{body['name']} was deleted before its host")
        self.objects.pop(body["id"], None)
        self._delay(body)
        return Reply(200, b"{}")

    def _delay(self, body: dict[str, str]) -> None:
        with self._changed:
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
        time.sleep(self.latency)
        with self._changed:
            self._waiting += 1
            self._changed.wait_for(lambda: not self._held(body))
            self._waiting -= 1
            self.in_flight -= 1
