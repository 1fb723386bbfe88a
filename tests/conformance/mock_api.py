"""A REST API that keeps JSON objects by their `id`, and logs each change as an event."""

import json

from conformance.events import Events
from conformance.normal_form import Json, canonical
from harness.loopback import LoopbackServer, Reply, Request


class Api(LoopbackServer):
    def __init__(self, events: Events) -> None:
        super().__init__()
        self.events = events
        self.objects: dict[str, Json] = {}

    def answer(self, request: Request) -> Reply:
        path, body = request.path.strip("/"), json.loads(request.body or "{}")
        if request.method == "GET":
            status, reply = self.read(path)
        elif request.method == "POST":
            status, reply = self.write("create", f"{path}/{body.get('id')}", body)
        else:
            status, reply = self.write("update" if request.method == "PUT" else "delete", path, body)
        return Reply(status, canonical(reply).encode())

    def read(self, path: str) -> tuple[int, Json]:
        if path in self.objects:
            return 200, self.objects[path]
        members = [o for p, o in sorted(self.objects.items()) if p.rpartition("/")[0] == path]
        return (200, members) if members else (404, {"error": f"no {path}"})

    def write(self, verb: str, path: str, body: Json) -> tuple[int, Json]:
        with self.events.happen(f"{verb} {path}") as allowed:
            if not allowed:
                return 422, {"error": f"refused {verb} {path}"}
            if verb == "create" and path in self.objects:
                return 409, {"error": f"duplicate {path}"}
            if verb != "create" and path not in self.objects:
                return 404, {"error": f"no {path}"}
            if verb == "delete":
                return 200, self.objects.pop(path)
            self.objects[path] = body
            return 200, body
