"""Writes generated modules as configuration files."""

import json
from collections.abc import Iterator

from generator.model import OUTPUTS, VARIABLES, Block, Module, Reach, Reference


def files(modules: dict[str, Module]) -> dict[str, str]:
    """A root that calls each module by its name, so that one run of a tool tries many cases."""
    calls = "".join(f'module "{name}" {{ source = "./{name}" }}\n' for name in modules)
    return {"main.tf": calls} | {
        path: text for name, m in modules.items() for path, text in module_files(name, m)
    }


def module_files(folder: str, module: Module) -> Iterator[tuple[str, str]]:
    lines = [f'variable "{name}" {{ default = "" }}' for name in VARIABLES]
    earlier: dict[int, Block] = {}
    for block in module.blocks:
        lines += block_lines(block, earlier)
        earlier[block.identity] = block
        if block.body:
            yield from module_files(f"{folder}/m{block.identity}", block.body)
    for name, references in zip(OUTPUTS, module.outputs, strict=True):
        lines.append(f'output "{name}" {{ value = {joined(0, references, None, earlier)} }}')
    for old, new in module.moves:
        lines += ["moved {", f"  from = {old}", f"  to   = {new}", "}"]
    for address in module.forgotten:
        lines += ["removed {", f"  from = {address}", "  lifecycle { destroy = false }", "}"]
    yield f"{folder}/main.tf", "\n".join(lines) + "\n"


def block_lines(block: Block, earlier: dict[int, Block]) -> list[str]:
    lines, lifecycle = [f'source = "./m{block.identity}"'] if block.body else [], []
    match block.repetition:
        case bool(enabled):
            lifecycle.append(f"enabled = {json.dumps(enabled)}")
        case int(count):
            lines.append(f"count = {count}")
        case tuple(keys):
            lines.append(f"for_each = toset({json.dumps(keys)})")
    names = VARIABLES if block.body else ("input", "triggers_replace")
    for name, version, references in zip(names, block.versions, block.arguments, strict=True):
        lines.append(f"{name} = {joined(version, references, block, earlier)}")
    if awaited := [earlier[identity].address for identity in block.depends_on if identity in earlier]:
        lines.append(f"depends_on = [{', '.join(awaited)}]")
    if not block.body:
        lifecycle += resource_lifecycle(block, earlier)
    if lifecycle:
        lines += ["lifecycle {", *(f"  {line}" for line in lifecycle), "}"]
    header = f'module "{block.name}"' if block.body else f'resource "terraform_data" "{block.name}"'
    return [f"{header} {{", *(f"  {line}" for line in lines), "}"]


def resource_lifecycle(block: Block, earlier: dict[int, Block]) -> Iterator[str]:
    if block.create_before_destroy:
        yield "create_before_destroy = true"
    if block.ignores_input:
        yield "ignore_changes = [input]"
    # OpenTofu refuses a trigger that has no instances.
    triggers = [earlier[identity] for identity in block.replace_triggered_by if identity in earlier]
    if addresses := [t.address for t in triggers if not t.body and (t.repetition is None or t.repetition)]:
        yield f"replace_triggered_by = [{', '.join(addresses)}]"


def joined(version: int, references: list[Reference], reader: Block | None, earlier: dict[int, Block]) -> str:
    parts = [part for reference in references if (part := expression(reference, reader, earlier))]
    constant = f'"v{"+" * version}"'
    return f'join(" ", flatten([{", ".join([constant, *parts])}]))' if parts else constant


def expression(reference: Reference, reader: Block | None, earlier: dict[int, Block]) -> str | None:
    if isinstance(reference.target, str):
        return f"length(var.{reference.target})"
    target = earlier.get(reference.target)
    if target is None:
        return None

    def read(instance: str) -> str:
        # Lengths carry a change onwards without the strings growing at each step.
        if target.body:
            return f"length({instance}.{OUTPUTS[reference.part]})"
        return f"length({instance}.output)" if reference.part else f"{instance}.id"

    keys, own = target.keys(), reader.keys() if reader else None
    if target.repetition is None:
        return read(target.address)
    if keys is None:
        return f"[for o in {target.address}[*] : {read('o')}]"
    if reference.reach is Reach.FIRST and keys:
        return read(f"{target.address}[{json.dumps(keys[0])}]")
    if reference.reach is Reach.MATCHING and own and all(key in keys for key in own):
        return read(f"{target.address}[{'count.index' if isinstance(own[0], int) else 'each.key'}]")
    return f"[for o in {target.address} : {read('o')}]"
