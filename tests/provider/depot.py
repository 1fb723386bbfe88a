"""The provider with one more type, `lab_crate`, whose objects are files that a test can change.

They are in `crates/REGION/ID`, beside the log. A crate's `stamp` follows the provider's version, its `token`
and the variable LAB_STAMP, as default tags do. Its `weight` is the depot's own business.
"""

import json
import os
import uuid
from pathlib import Path
from typing import Any

from provider.lab import Lab
from provider.wire import UNKNOWN, decode, encode, pb, schema

CRATE = {
    "id": "string computed",
    "name": "string required",
    "body": "string optional",
    "note": "string optional",
    "stamp": "string computed",
    "weight": "number computed",
}


class Depot(Lab):
    def __init__(self, protocol: int, version: str) -> None:
        super().__init__(protocol)
        self.version = version

    def file(self, crate: dict[str, Any]) -> Path:
        return self.log_path.parent / "crates" / str(self.config["region"]) / str(crate["id"])

    def schemas(self, request: Any) -> Any:
        reply = super().schemas(request)
        reply.managed["lab_crate"] = schema(self.protocol, CRATE).SerializeToString()
        return reply

    def validate(self, request: Any) -> Any:
        if decode(request.config).get("note") == "old-fashioned":
            return pb.Problems(problems=[pb.Problem(severity=2, summary=b"That note is deprecated")])
        return super().validate(request)

    def upgrade(self, request: Any) -> Any:
        return pb.UpgradeReply(value=encode(json.loads(request.stored.json)))

    def read(self, request: Any) -> Any:
        crate = decode(request.value)
        self.log("read", name=crate["name"])
        file = self.file(crate)
        return pb.ReadReply(value=encode(json.loads(file.read_text()) if file.exists() else None))

    def plan(self, request: Any) -> Any:
        prior, planned = decode(request.prior), decode(request.proposed)
        self.log("plan", name=(prior or planned)["name"])
        if planned is not None:
            planned["stamp"] = f"{self.version} {self.config['token']} {os.environ.get('LAB_STAMP')}"
        if prior is None:
            planned |= {"id": UNKNOWN, "weight": UNKNOWN}
        replace = [pb.Path(steps=[pb.Step(attribute="name")])]
        return pb.PlanReply(value=encode(planned), requires_replace=replace)

    def apply(self, request: Any) -> Any:
        prior, crate = decode(request.prior), decode(request.planned)
        if crate is None:
            self.file(prior).unlink()
            return pb.ApplyReply(value=encode(None))
        if prior is None:
            crate |= {"id": uuid.uuid4().hex, "weight": 1}
        self.file(crate).parent.mkdir(parents=True, exist_ok=True)
        self.file(crate).write_text(json.dumps(crate))
        return pb.ApplyReply(value=encode(crate))
