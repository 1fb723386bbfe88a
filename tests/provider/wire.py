"""The plugin protocol's messages, and the values inside them."""

import json
import sys
from pathlib import Path
from typing import Any

import grpc  # type: ignore[import-untyped]
import msgpack  # type: ignore[import-untyped]

sys.path.append(str(Path(__file__).parents[2] / "proto" / "schema"))
pb = grpc.protos("plugin.proto")

UNKNOWN = msgpack.ExtType(0, b"\0")


def is_unknown(value: Any) -> bool:
    return isinstance(value, msgpack.ExtType)


def decode(encoded: Any) -> Any:
    return msgpack.unpackb(encoded.msgpack) if encoded.msgpack else None


def encode(value: Any) -> Any:
    return pb.Encoded(msgpack=msgpack.packb(value))


def error(summary: str, attribute: str | None = None) -> Any:
    steps = [pb.Step(attribute=attribute)] if attribute else []
    return pb.Problem(severity=1, summary=summary.encode(), path=pb.Path(steps=steps))


def type_json(name: str) -> bytes:
    return json.dumps(name).encode()


def schema(protocol: int, attributes: dict[str, str], version: int = 0) -> Any:
    """Each attribute is described by its type and its flags, as in `"string optional write_only"`."""
    tail = pb.AttributeTail5 if protocol == 5 else pb.AttributeTail6
    encoded = []
    for name, words in attributes.items():
        kind, *flags = words.split()
        shared = {flag: True for flag in flags if flag != "write_only"}
        head = pb.Attribute(name=name, type_json=type_json(kind), **shared)
        encoded.append(head.SerializeToString() + tail(write_only="write_only" in flags).SerializeToString())
    return pb.Schema(version=version, block=pb.Block(attributes=encoded))
