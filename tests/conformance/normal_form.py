"""Reduces plans and states to what two correct engines must agree on."""

import json
import re
from collections.abc import Sequence
from typing import Any

from harness.state import objects

Json = Any

CHANGE_FIELDS = (
    "actions",
    "before",
    "after",
    "after_unknown",
    "before_sensitive",
    "after_sensitive",
    "importing",
)


def canonical(value: Json) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def pick(source: Json, names: Sequence[str]) -> dict[str, Json]:
    return {name: source[name] for name in names if source.get(name) is not None}


def by_address(entries: list[tuple[str, bool, Json]]) -> dict[str, Json]:
    """Keys objects by address. Deposed keys are random, so those objects are numbered instead."""

    def stable(entry: tuple[str, bool, Json]) -> str:
        return re.sub(r'"id":"[^"]*"', "", canonical(entry))

    result: dict[str, Json] = {}
    for address, deposed, value in sorted(entries, key=stable):
        base = f"{address} (deposed)" if deposed else address
        key, count = base, 1
        while key in result:
            count += 1
            key = f"{base} {count}"
        result[key] = value
    return result


def normal_plan(plan: Json) -> Json:
    changes = []
    for change in plan.get("resource_changes") or []:
        entry = pick(change, ("previous_address", "action_reason"))
        entry |= pick(change["change"], CHANGE_FIELDS)
        if paths := change["change"].get("replace_paths"):
            entry["replace_paths"] = sorted(paths, key=canonical)
        changes.append((change["address"], bool(change.get("deposed")), entry))
    outputs = plan.get("output_changes") or {}
    return {
        "resources": by_address(changes),
        "outputs": {name: pick(change, CHANGE_FIELDS) for name, change in outputs.items()},
        "drift": sorted(change["address"] for change in plan.get("resource_drift") or []),
    }


def normal_state(state: Json) -> Json:
    entries = []
    for address, resource, instance in objects(state):
        entry = pick(resource, ("provider",))
        entry |= pick(instance, ("provider", "status", "schema_version", "attributes"))
        for name in ("sensitive_attributes", "dependencies"):
            if instance.get(name):
                entry[name] = sorted(instance[name], key=canonical)
        if instance.get("create_before_destroy"):
            entry["create_before_destroy"] = True
        entries.append((address, bool(instance.get("deposed")), entry))
    return {"resources": by_address(entries), "outputs": normal_outputs(state.get("outputs") or {})}


def normal_outputs(outputs: Json) -> Json:
    return {
        name: pick(output, ("value", "type")) | {"sensitive": bool(output.get("sensitive"))}
        for name, output in outputs.items()
    }


def normal_checks(state: Json) -> Json:
    return {
        result["object_addr"]: [result["status"], *sorted(result.get("failure_messages") or [])]
        for check in state.get("check_results") or []
        for result in check.get("objects") or []
    }


def drop(value: Json, pointer: str) -> None:
    *parents, last = pointer.split("/")
    for name in parents:
        value = value.get(name, {})
    value.pop(last, None)
