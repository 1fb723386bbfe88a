"""Derives from a plan and its states which changes must precede which, and checks an apply's event stream."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from conformance.normal_form import Json
from generator.model import CASE_NAME, Module, Reach
from harness.state import objects

KEY = re.compile(r"\[[^]]*\]")


class Verb(Enum):
    WRITE = "write"
    DELETE = "delete"


class Event(NamedTuple):
    verb: Verb
    address: str

    def __str__(self) -> str:
        return f"{self.verb.value} {self.address}"


class Timeline:
    """Where each change starts and ends in the output of `apply -json`."""

    def __init__(self, stream: str) -> None:
        self.starts: dict[Event, int] = {}
        self.ends: dict[Event, int] = {}
        # The instances whose provisioners ran, by whether one failed.
        self.provisioned: dict[str, bool] = {}
        lines = (line for line in stream.splitlines() if line.startswith("{"))
        for position, message in enumerate(map(json.loads, lines)):
            kind, hook = message["type"], message.get("hook", {})
            if kind in ("apply_start", "apply_complete") and hook["action"] != "noop":
                verb = Verb.DELETE if hook["action"] == "delete" else Verb.WRITE
                side = self.starts if kind == "apply_start" else self.ends
                side[Event(verb, hook["resource"]["addr"])] = position
            elif kind in ("provision_complete", "provision_errored"):
                self.provisioned[hook["resource"]["addr"]] = kind == "provision_errored"

    def operations(self) -> list[str]:
        """Those that ran. A create whose provisioner fails shows only as that provisioner."""
        ended = [
            event
            for event in self.ends
            if event.verb is Verb.DELETE or not self.provisioned.get(event.address)
        ]
        return [*map(str, ended), *(f"provision {address}" for address in self.provisioned)]

    def has(self, event: Event) -> bool:
        return event in self.starts and event in self.ends

    def keeps(self, first: Event, second: Event) -> bool:
        return self.has(first) and self.has(second) and self.ends[first] < self.starts[second]


@dataclass
class Changed:
    address: str
    actions: list[str]
    old_dependencies: list[str]
    new_dependencies: list[str]
    creates_first: bool

    def events(self, verb: Verb) -> list[Event]:
        wanted = {"delete"} if verb is Verb.DELETE else {"create", "update"}
        return [Event(verb, self.address)] if wanted & set(self.actions) else []


def prior_dependencies(module: Json) -> Iterator[tuple[str, list[str]]]:
    for resource in module.get("resources", []):
        if "deposed_key" not in resource:
            yield resource["address"], resource.get("depends_on", [])
    for child in module.get("child_modules", []):
        yield from prior_dependencies(child)


def changed_instances(plan: Json, before: Json, after: Json) -> Iterator[Changed]:
    old = {address: entry for address, _, entry in objects(before) if not entry.get("deposed")}
    new = {address: entry for address, _, entry in objects(after)}
    changes = plan.get("resource_changes") or []
    refreshed = dict(prior_dependencies(plan.get("prior_state", {}).get("values", {}).get("root_module", {})))
    # The stream does not tell a deposed object's delete from the current one's.
    ambiguous = {change["address"] for change in changes if change.get("deposed")}
    for change in changes:
        address, actions = change["address"], change["change"]["actions"]
        was = old.get(change.get("previous_address", address), {})
        first = actions == ["create", "delete"] or (
            actions == ["delete"] and was.get("create_before_destroy")
        )
        if address not in ambiguous:
            now = new.get(address, {})
            yield Changed(
                address, actions, refreshed.get(address, []), now.get("dependencies", []), bool(first)
            )


def share_module_instances(a: str, b: str) -> bool:
    """Different instances of one module do not wait for each other."""
    for left, right in zip(a.split(".")[1:-2:2], b.split(".")[1:-2:2], strict=False):
        if left != right:
            return KEY.sub("", left) != KEY.sub("", right)
    return True


def share_place_and_key(a: str, b: str) -> bool:
    """Such instances stay in order however nigari narrows the references between them."""
    return a.split(".")[:-1] == b.split(".")[:-1] and KEY.findall(a) == KEY.findall(b)


def follows_dependencies(case: Module) -> bool:
    """A literal index waits for one instance, and no order passes through what is unused in a module.
    The state's dependencies show neither, so there only a failure tells the order of writes."""
    return not (case.reaches(Reach.FIRST) or any(block.body for block in case.all_blocks()))


def required_orders(
    plan: Json, before: Json, after: Json, cases: dict[str, Module]
) -> Iterator[tuple[Event, Event]]:
    blocks: dict[str, list[Changed]] = defaultdict(list)
    for instance in changed_instances(plan, before, after):
        blocks[KEY.sub("", instance.address)].append(instance)

    def around_delete(deleted: Changed, written: Changed) -> Iterator[tuple[Event, Event]]:
        for delete in deleted.events(Verb.DELETE):
            for write in written.events(Verb.WRITE):
                yield (write, delete) if deleted.creates_first else (delete, write)

    def dependencies(user: Changed, names: list[str]) -> Iterator[Changed]:
        used = (instance for name in names for instance in blocks.get(name, []))
        return (instance for instance in used if share_module_instances(user.address, instance.address))

    for user in (instance for instances in blocks.values() for instance in instances):
        yield from around_delete(user, user)
        case = cases[CASE_NAME.findall(user.address)[0]]
        for used in dependencies(user, user.new_dependencies if follows_dependencies(case) else []):
            if not case.reaches(Reach.MATCHING) or share_place_and_key(user.address, used.address):
                yield from zip(used.events(Verb.WRITE), user.events(Verb.WRITE), strict=False)
        for used in dependencies(user, user.old_dependencies):
            yield from zip(user.events(Verb.DELETE), used.events(Verb.DELETE), strict=False)
            yield from around_delete(user, used)
            if "update" in user.actions:
                yield from around_delete(used, user)
