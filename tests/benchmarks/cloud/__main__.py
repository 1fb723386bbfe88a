"""A small in-memory AWS on the loopback interface, for benchmarks with the real AWS provider.

It serves what `estate/` needs of STS, IAM, SSM, CloudWatch Logs, Secrets Manager and ECR, and checks no
signature. Every answer is delayed, and an action can be throttled as AWS does it. It prints its URL.

    GET  /_cloud/usage      requests and throttled requests by action, and the most that were in flight
    POST /_cloud/usage      the same, and starts the count again
    POST /_cloud/settings   {"latency": seconds, "rate": requests a second for each action, or null}
    GET  /_cloud/objects    every object, by kind and name
    POST /_cloud/objects    puts these in their place
    POST /_cloud/drift      {"kind": "parameter", "name": "/a", "set": {"Value": "b"}}; no "set" deletes it
"""

import argparse
import asyncio
import json
import time
from collections import Counter
from dataclasses import dataclass, field
from http import HTTPStatus
from urllib.parse import parse_qsl
from xml.sax.saxutils import escape

from benchmarks.cloud.actions import ACTIONS
from benchmarks.cloud.store import Json, Refusal, Store

# The service behind each prefix of `X-Amz-Target`, and behind each `Version` of the query protocol.
JSON_SERVICES = {
    "AmazonSSM": "ssm",
    "Logs_20140328": "logs",
    "secretsmanager": "secrets",
    "AmazonEC2ContainerRegistry_V20150921": "ecr",
}
QUERY_SERVICES = {"2010-05-08": "iam", "2011-06-15": "sts"}


@dataclass
class Usage:
    requests: Counter[str] = field(default_factory=Counter)
    throttled: Counter[str] = field(default_factory=Counter)
    most_in_flight: int = 0


@dataclass
class Reply:
    status: HTTPStatus
    content_type: str
    body: str

    def encode(self) -> bytes:
        body = self.body.encode()
        head = f"HTTP/1.1 {self.status.value} {self.status.phrase}\r\nContent-Type: {self.content_type}\r\n"
        return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def json_reply(value: Json, status: HTTPStatus = HTTPStatus.OK) -> Reply:
    return Reply(status, "application/x-amz-json-1.1", json.dumps(value))


def xml(value: object) -> str:
    if isinstance(value, dict):
        return "".join(f"<{key}>{xml(each)}</{key}>" for key, each in value.items())
    if isinstance(value, list):
        return "".join(f"<member>{xml(each)}</member>" for each in value)
    return escape(str(value))


class Cloud:
    def __init__(self, latency: float, rate: float | None) -> None:
        self.latency = latency
        self.rate = rate
        self.store = Store()
        self.usage = Usage()
        self.in_flight = 0
        # For each action, the tokens left and when they were counted. A bucket holds one second's worth.
        self.buckets: dict[str, tuple[float, float]] = {}

    def admits(self, name: str) -> bool:
        if self.rate is None:
            return True
        now, room = time.monotonic(), max(self.rate, 1)
        tokens, then = self.buckets.get(name, (room, now))
        tokens = min(room, tokens + (now - then) * self.rate)
        self.buckets[name] = (tokens - 1 if tokens >= 1 else tokens, now)
        return tokens >= 1

    def perform(self, name: str, request: Json, throttling_code: str) -> Json:
        self.usage.requests[name] += 1
        if not self.admits(name):
            self.usage.throttled[name] += 1
            raise Refusal(throttling_code, "Rate exceeded")
        if name not in ACTIONS:
            raise Refusal("InvalidAction", f"This stub does not implement {name}.")
        try:
            return ACTIONS[name](self.store, request) or {}
        except KeyError as missing:
            raise Refusal("ValidationException", f"This stub needs {missing} for {name}.") from None

    def answer_json(self, target: str, body: bytes) -> Reply:
        prefix, _, name = target.partition(".")
        service = JSON_SERVICES.get(prefix, prefix)
        try:
            return json_reply(self.perform(f"{service}:{name}", json.loads(body), "ThrottlingException"))
        except Refusal as refusal:
            return json_reply({"__type": refusal.code, "message": str(refusal)}, HTTPStatus.BAD_REQUEST)

    def answer_query(self, body: bytes) -> Reply:
        request = dict(parse_qsl(body.decode(), keep_blank_values=True))
        name, version = request.pop("Action", ""), request.pop("Version", "")
        try:
            result = self.perform(f"{QUERY_SERVICES.get(version, version)}:{name}", request, "Throttling")
        except Refusal as refusal:
            error = {"Type": "Sender", "Code": refusal.code, "Message": str(refusal)}
            return Reply(HTTPStatus.BAD_REQUEST, "text/xml", xml({"ErrorResponse": {"Error": error}}))
        return Reply(HTTPStatus.OK, "text/xml", xml({f"{name}Response": {f"{name}Result": result}}))

    def control(self, method: str, name: str, request: Json) -> Json:
        match method, name:
            case "GET", "usage":
                return vars(self.usage)
            case "POST", "usage":
                usage, self.usage = self.usage, Usage()
                return vars(usage)
            case "POST", "settings":
                self.latency = request.get("latency", self.latency)
                self.rate = request.get("rate", self.rate)
                return {"latency": self.latency, "rate": self.rate}
            case "GET", "objects":
                return dict(self.store.objects)
            case "POST", "objects":
                self.store.objects.update(request)
                return {}
            case "POST", "drift" if "set" in request:
                self.store.get(request["kind"], request["name"]).update(request["set"])
                return {}
            case "POST", "drift":
                self.store.remove(request["kind"], request["name"])
                return {}
        raise Refusal("InvalidAction", f"There is no {method} /_cloud/{name}.")

    async def answer(self, method: str, path: str, target: str | None, body: bytes) -> Reply:
        if path.startswith("/_cloud/"):
            try:
                return json_reply(
                    self.control(method, path.removeprefix("/_cloud/"), json.loads(body or "{}"))
                )
            except (Refusal, KeyError, ValueError) as error:
                return json_reply({"message": repr(error)}, HTTPStatus.BAD_REQUEST)
        # The change is made before the delay, so a client that dies while it waits has still made it.
        reply = self.answer_json(target, body) if target else self.answer_query(body)
        self.in_flight += 1
        self.usage.most_in_flight = max(self.usage.most_in_flight, self.in_flight)
        await asyncio.sleep(self.latency)
        self.in_flight -= 1
        return reply

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").strip().split("\r\n")
                method, path, _ = first.split(" ")
                headers = {
                    key.lower(): value.strip() for key, _, value in (each.partition(":") for each in lines)
                }
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                writer.write((await self.answer(method, path, headers.get("x-amz-target"), body)).encode())
        except (asyncio.IncompleteReadError, ConnectionError):
            pass
        finally:
            writer.close()


async def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--port", type=int, default=0, help="by default, any that is free")
    parser.add_argument("--latency", type=float, default=0.05, help="seconds for each request")
    parser.add_argument("--rate", type=float, help="throttle each action above this many requests a second")
    arguments = parser.parse_args()
    cloud = Cloud(arguments.latency, arguments.rate)
    server = await asyncio.start_server(cloud.serve, "127.0.0.1", arguments.port, backlog=4096)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
