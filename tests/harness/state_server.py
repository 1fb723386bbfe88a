"""A server for the `http` state backend, with its lock."""

import json
import threading

from harness.loopback import LoopbackServer, Reply, Request


class StateServer(LoopbackServer):
    def __init__(self) -> None:
        super().__init__()
        self.state = b""
        self.lock = b""
        self.refuses_writes = False
        self.names_holder = True
        self.next_holder = b""
        """Gets the lock as soon as it is released."""
        self._serial = threading.Lock()

    def backend(self) -> str:
        """A configuration file in JSON syntax that keeps the state here."""
        addresses = dict.fromkeys(["address", "lock_address", "unlock_address"], f"{self.url}/state")
        return json.dumps({"terraform": {"backend": {"http": addresses}}})

    def answer(self, request: Request) -> Reply:
        with self._serial:
            match request.method:
                case "GET":
                    return Reply(200 if self.state else 404, self.state)
                case "LOCK" if self.lock:
                    return Reply(423, self.lock if self.names_holder else b"")
                case "LOCK":
                    self.lock = request.body
                case "UNLOCK":
                    self.lock, self.next_holder = self.next_holder, b""
                case _ if self.refuses_writes:
                    return Reply(403)
                case _:
                    self.state = request.body
        return Reply(200)
