"""Reads the resource instances out of a state file's JSON."""

import json
from collections.abc import Iterator
from typing import Any


def objects(state: Any) -> Iterator[tuple[str, Any, Any]]:
    """Each object, current or deposed, as its instance's address, its resource's entry and its own."""
    for resource in state.get("resources") or []:
        mode = None if resource["mode"] == "managed" else resource["mode"]
        block = ".".join(filter(None, (resource.get("module"), mode, resource["type"], resource["name"])))
        for entry in resource["instances"]:
            key = f"[{json.dumps(entry['index_key'], ensure_ascii=False)}]" if "index_key" in entry else ""
            yield block + key, resource, entry


def instances(state: Any) -> dict[str, Any]:
    """The attributes of each current object, by address."""
    return {address: entry["attributes"] for address, _, entry in objects(state) if not entry.get("deposed")}
