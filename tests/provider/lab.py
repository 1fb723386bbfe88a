"""What the provider does. It appends each call to the file in LAB_LOG, as a line of JSON.

A `lab_thing` misbehaves as its `mood` says:

    invalid_plan      plans another name than the configured one
    fickle_plan       plans another note each time
    wrong_result      returns another name than the planned one
    legacy            the same, and says that it uses the legacy SDK
    unknown_result    leaves the note unknown
    leak              returns the write-only secret
    partial           returns the object with an error
    crash             dies while applying
    hang              applies until it is asked to stop, or until a file `release` appears beside the log
    give_up           the same, and when stopped returns no object
    deaf              applies until the file appears, whatever it is asked
    renewed           applies once a lease has been renewed twice
    chatty            prints a megabyte

A `token` that begins with `once` logs in one time only.
A function answers a text that begins with `together` only once three such calls wait.
"""

import json
import os
import sys
import threading
import time
import uuid
from pathlib import Path
from typing import Any

from provider.wire import UNKNOWN, decode, encode, error, is_unknown, pb, schema, type_json

PROVIDER = {"region": "string optional", "token": "string optional sensitive"}
THING = {
    "id": "string computed",
    "name": "string required",
    "note": "string computed",
    "mood": "string optional",
    "secret": "string optional write_only",
    "secret_version": "number optional",
}
LEASE = {"name": "string required", "token": "string computed"}


class Lab:
    def __init__(self, protocol: int) -> None:
        self.protocol, self.log_path = protocol, Path(os.environ["LAB_LOG"])
        self.config: dict[str, Any] = {}
        self.stopped, self.renewed = threading.Event(), threading.Event()
        self.meeting = threading.Barrier(3)
        self.log("start", secrets=[name for name in os.environ if name.startswith("NIGARI_")])
        self.log("environment", variables=dict(os.environ), folder=os.getcwd())

    def log(self, event: str, **facts: Any) -> None:
        line = json.dumps({"event": event, "pid": os.getpid(), **facts}, default=lambda _: "?")
        with self.log_path.open("a") as file:
            file.write(line + "\n")

    def deferral(self, request: Any) -> Any:
        must = request.features.deferral and is_unknown(self.config.get("region"))
        return pb.Deferral(reason=2) if must else None

    def schemas(self, _: Any) -> Any:
        self.log("schemas")
        return pb.SchemasReply(
            provider=schema(self.protocol, PROVIDER),
            provider_meta=schema(self.protocol, {"team": "string optional"}),
            managed={"lab_thing": schema(self.protocol, THING, version=1).SerializeToString()},
            ephemeral={"lab_lease": schema(self.protocol, LEASE).SerializeToString()},
            functions=dict.fromkeys(["shout", "locate"], text_function()),
            features=pb.ServerFeatures(schema_optional=True, move_state=True, plan_destroy=True),
        )

    def identity_schemas(self, _: Any) -> Any:
        key = pb.IdentityAttribute(name="key", type_json=type_json("string"), required=True)
        return pb.IdentitySchemasReply(schemas={"lab_thing": pb.IdentitySchema(version=1, attributes=[key])})

    def functions(self, _: Any) -> Any:
        names = [f"in_{self.config['region']}"] if self.config else []
        return pb.FunctionsReply(functions=dict.fromkeys(names, text_function()))

    def validate_provider(self, request: Any) -> Any:
        self.log("validate_provider", **decode(request.config))
        return pb.ValidateProviderReply()

    def validate(self, request: Any) -> Any:
        config = decode(request.config)
        self.log("validate", name=config.get("name"))
        if config.get("secret") is not None and not request.features.write_only:
            return pb.Problems(problems=[error("This client cannot keep a secret", "secret")])
        return pb.Problems(problems=[error("The name is empty", "name")] if config.get("name") == "" else [])

    def configure(self, request: Any) -> Any:
        self.config = decode(request.config)
        self.log("configure", **self.config)
        if str(self.config["token"]).startswith("once"):
            try:
                self.log_path.with_name(self.config["token"]).touch(exist_ok=False)
            except FileExistsError:
                return pb.Problems(problems=[error("The token is spent")])
        return pb.Problems(problems=[error("No such region")] if self.config["region"] == "nowhere" else [])

    def upgrade(self, request: Any) -> Any:
        stored = json.loads(request.stored.json)
        if request.version == 0:
            stored["name"] = stored.pop("title")
        if stored.keys() - THING.keys():
            return pb.UpgradeReply(problems=[error("The state has an attribute that I do not know")])
        return pb.UpgradeReply(value=encode(dict.fromkeys(THING) | stored))

    def upgrade_identity(self, request: Any) -> Any:
        return pb.UpgradeIdentityReply(identity=identity(json.loads(request.stored.json)["old_key"]))

    def move(self, request: Any) -> Any:
        self.log("move", provider=request.from_provider, kind=request.from_kind)
        return pb.MoveReply(value=encode(thing(json.loads(request.stored.json)["id"])))

    def import_things(self, request: Any) -> Any:
        """By identity, or by an id that lists them with commas."""
        keys = request.id.split(",") if request.id else [decode(request.identity.value)["key"]]
        found = [
            pb.Imported(kind=request.kind, value=encode(thing(key)), identity=identity(key)) for key in keys
        ]
        return pb.ImportReply(objects=found)

    def read(self, request: Any) -> Any:
        self.log("read", identity=decode(request.identity.value), private=request.private.decode())
        return pb.ReadReply(value=request.value, private=request.private, deferral=self.deferral(request))

    def plan(self, request: Any) -> Any:
        prior, planned = decode(request.prior), decode(request.proposed)
        facts = {"prior": prior, "proposed": planned, "private": request.private.decode()}
        self.log("plan", meta=decode(request.meta), has_meta=bool(request.meta.msgpack), **facts)
        if planned is None:
            return pb.PlanReply(value=encode(None), private=b"to delete, " + request.private)
        planned |= {"secret": None}
        if prior is None:
            planned |= {"id": UNKNOWN, "note": UNKNOWN}
        if planned["mood"] == "invalid_plan":
            planned["name"] = "another"
        if planned["mood"] == "fickle_plan":
            planned["note"] = str(uuid.uuid4())
        replace = [pb.Path(steps=[pb.Step(attribute="name")])]
        return pb.PlanReply(
            value=encode(planned),
            requires_replace=replace,
            private=b"planned",
            deferral=self.deferral(request),
        )

    def apply(self, request: Any) -> Any:
        result, config = decode(request.planned), decode(request.config)
        if result is None:
            self.log("delete", name=decode(request.prior)["name"], private=request.private.decode())
            return pb.ApplyReply(value=encode(None))
        facts = {"name": result["name"], "secret": config["secret"], "token": self.config["token"]}
        self.log("apply", meta=decode(request.meta), private=request.private.decode(), **facts)
        result = {
            name: f"{name}-of-{result['name']}" if is_unknown(value) else value
            for name, value in result.items()
        }
        problems = self.misbehave(result, config)
        self.log("applied", name=result["name"])
        if result["mood"] == "give_up" and problems:
            return pb.ApplyReply(value=encode(None), problems=problems)
        legacy = result["mood"] == "legacy"
        return pb.ApplyReply(
            value=encode(result),
            private=b"applied",
            identity=identity(result["id"]),
            problems=problems,
            legacy=legacy,
        )

    def misbehave(self, result: dict[str, Any], config: dict[str, Any]) -> list[Any]:
        match result["mood"]:
            case "wrong_result" | "legacy":
                result["name"] = "another"
            case "unknown_result":
                result["note"] = UNKNOWN
            case "leak":
                result["secret"] = config["secret"]
            case "partial":
                return [error("It was only half made")]
            case "crash":
                print("panic: the lab is on fire", file=sys.stderr, flush=True)
                os._exit(2)
            case "deaf":
                while not self.log_path.with_name("release").exists():
                    time.sleep(0.02)
            case "hang" | "give_up":
                while not self.log_path.with_name("release").exists():
                    if self.stopped.wait(0.02):
                        return [error("It was stopped half way")]
            case "renewed":
                self.renewed.wait()
            case "chatty":
                for stream in (sys.stdout, sys.stderr):
                    print("noise " * 200_000, file=stream, flush=True)
        return []

    def open(self, request: Any) -> Any:
        name = decode(request.config)["name"]
        self.log("open", name=name)
        return pb.OpenReply(
            value=encode({"name": name, "token": f"leased-{name}"}), private=b"0", renew_at=now()
        )

    def renew(self, request: Any) -> Any:
        count = int(request.private) + 1
        self.log("renew", count=count)
        if count == 2:
            self.renewed.set()
        return pb.RenewReply(private=str(count).encode(), renew_at=now() if count < 2 else None)

    def close(self, request: Any) -> Any:
        self.log("close", count=int(request.private))
        return pb.Problems()

    def call(self, request: Any) -> Any:
        text = decode(request.arguments[0])
        self.log("call", name=request.name, text=text)
        if text.startswith("together"):
            self.meeting.wait(60)
        if request.name != "shout":
            return pb.CallReply(value=encode(f"{text} in {self.config.get('region')}"))
        if not text:
            return pb.CallReply(failure=pb.CallFailure(text="there is nothing to shout", argument=0))
        return pb.CallReply(value=encode(text.upper()))

    def stop(self, _: Any) -> Any:
        self.log("stop")
        self.stopped.set()
        return pb.Empty()


def text_function() -> Any:
    text = type_json("string")
    return pb.Function(
        parameters=[pb.Parameter(name="text", type_json=text)], returns=pb.ReturnType(type_json=text)
    )


def thing(name: str) -> dict[str, Any]:
    return dict.fromkeys(THING) | {"id": name, "name": name}


def identity(key: str) -> Any:
    return pb.Identity(value=encode({"key": key}))


def now() -> Any:
    return pb.Instant(seconds=int(time.time()))
