"""Writes generated modules as configuration files."""

import json
from collections.abc import Iterable, Iterator

from generator.expressions import PLANNING, Scope
from generator.model import OUTPUTS, SWITCH, Block, Guard, Kind, Module, Removal, Site

Files = dict[str, str]

REMOTE_STATE = {"version": 4, "terraform_version": "1.0.0", "serial": 1, "lineage": "other", "outputs": {}}


def files(cases: Iterable[tuple[str, Module, str]]) -> Files:
    """One root for many cases, each given as its name, its module and the ids that it has."""
    written = {
        "variables.tf": text(variables(None, "")),
        SWITCH: PLANNING,
        "other.json": json.dumps(REMOTE_STATE),
    }
    for name, module, known_ids in cases:
        written |= module_files(module, name, name, known_ids)
    return written


def text(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def nested(header: str, lines: Iterable[str]) -> list[str]:
    return [f"{header} {{", *(f"  {line}" for line in lines), "}"]


def rule(header: str, condition: str) -> list[str]:
    return nested(header, [f"condition = {condition}", 'error_message = "The guard failed."'])


def provisioner(command: str, *lines: str) -> list[str]:
    return nested('provisioner "local-exec"', [f'command = "{command}"', *lines])


def variables(guard: Guard | None, known_ids: str) -> list[str]:
    validation = rule("validation", Scope(known_ids).passes(guard, "var.x")) if guard else []
    return [
        *nested('variable "x"', ['default = ""', *validation]),
        *nested('variable "y"', ['default = ""']),
        *nested('variable "n"', ["default = 0", "type = number"]),
    ]


def module_files(module: Module, stem: str, folder: str, known_ids: str) -> Files:
    """`stem` is the path of the module's own files, and `folder` holds the modules that it calls."""
    scope, is_root = Scope(known_ids), stem == folder
    lines: list[str] = []
    overrides: list[str] = []
    written: Files = {}
    for block in module.blocks:
        called = f"{folder}/m{block.identity}"
        lines += declaration(block, scope, f"./{called if is_root else called.rpartition('/')[2]}")
        overrides += override(block, scope)
        scope.earlier[block.identity] = block
        if block.body:
            written |= module_files(block.body, f"{called}/main", called, known_ids)
            written[f"{called}/variables.tf"] = text(variables(block.guard_at(Site.VALIDATION), known_ids))
    for name, references, guard in zip(OUTPUTS, module.outputs, [None, module.guard], strict=True):
        lines += output(
            f"{stem}_{name}" if is_root else name, scope.joined(0, references, None), guard, scope
        )
    for old, new in module.moves:
        lines += nested("moved", [f"from = {old}", f"to = {new}"])
    for removal in module.removals:
        lines += removed(removal)
    written[f"{stem}.tf"] = text(lines)
    return written | ({f"{stem}_override.tf": text(overrides)} if overrides else {})


def output(name: str, value: str, guard: Guard | None, scope: Scope) -> list[str]:
    if guard and guard.site is Site.PRECONDITION:
        return nested(
            f'output "{name}"', [f"value = {value}", *rule("precondition", scope.passes(guard, value))]
        )
    return nested(f'output "{name}"', [f"value = {scope.guarded(guard, value)}"])


def removed(removal: Removal) -> list[str]:
    lines = [f"from = {removal.address}", *nested("lifecycle", [f"destroy = {json.dumps(removal.destroys)}"])]
    if removal.exit_code is not None:
        lines += provisioner(f"exit {removal.exit_code}", "when = destroy")
    return nested("removed", lines)


def header(block: Block) -> str:
    words = block.address.split(".")
    keyword, *labels = ["resource", *words] if block.kind is Kind.RESOURCE else words
    return " ".join([keyword, *map(json.dumps, labels)])


def second_argument(block: Block, value: str) -> list[str]:
    name = {Kind.RESOURCE: "triggers_replace", Kind.CALL: "y"}.get(block.kind)
    return [f"{name} = {value}"] if name else []


def override(block: Block, scope: Scope) -> list[str]:
    lines = second_argument(block, scope.joined(block.versions[1], block.arguments[1], block))
    return nested(header(block), lines) if block.is_overridden and lines else []


def declaration(block: Block, scope: Scope, source: str) -> list[str]:
    plain = scope.joined(block.versions[0], block.arguments[0], block)
    value = scope.guarded(block.guard_at(Site.EXPRESSION), plain, block)
    if block.kind is Kind.LOCAL:
        return nested("locals", [f"{block.name} = {value}"])
    if block.kind is Kind.CHECK:
        holds = scope.passes(block.guard, plain) if block.guard else f"{plain} != path.root"
        return nested(header(block), rule("assert", holds))
    lines = {
        Kind.RESOURCE: [f"input = {value}"],
        Kind.DATA: [
            'backend = "local"',
            'config = { path = "other.json" }',
            f"defaults = {{ given = {value} }}",
        ],
        Kind.CALL: [f'source = "{source}"', f"x = {value}"],
    }[block.kind]
    # What an override file replaces reads other blocks than the file does.
    second = scope.joined(block.versions[1], block.arguments[0 if block.is_overridden else 1], block)
    lines += [*second_argument(block, second), *repetition(block, scope), *guards(block, scope, plain)]
    awaited = [scope.earlier[identity] for identity in block.depends_on if identity in scope.earlier]
    if addresses := [other.address for other in awaited if other.kind is not Kind.CHECK]:
        lines.append(f"depends_on = [{', '.join(addresses)}]")
    if settings := list(lifecycle(block, scope, plain)):
        lines += nested("lifecycle", settings)
    return nested(header(block), lines)


def repetition(block: Block, scope: Scope) -> list[str]:
    match block.repetition:
        case None | bool():
            return []
        case int(count):
            return [f"count = {count}"]
        case keys:
            guard = block.guard_at(Site.FOR_EACH)
            value = scope.guarded(guard, scope.joined(0, block.arguments[0], None)) if guard else "0"
            return [f"for_each = {{ for key in {json.dumps(keys)} : key => {value} }}"]


def guards(block: Block, scope: Scope, subject: str) -> list[str]:
    guard = block.guard
    match guard.site if guard else None:
        case Site.CONVERSION if guard:
            return [f'n = {scope.passes(guard, subject, block)} ? "1" : "many"']
        case Site.PROVISIONER if guard:
            return provisioner(f"exit ${{{scope.passes(guard, subject, block)} ? 0 : 1}}")
        case Site.DESTROY_PROVISIONER if guard:
            # It may read nothing but its own object, so it fails for about half of them.
            return provisioner("exit ${length(self.input) % 2}", "when = destroy")
        case Site.FOLLOWER if block.keys():
            return provisioner(f"test -n ${{{block.instances()[0]}.id}}")
        case _:
            return []


def lifecycle(block: Block, scope: Scope, subject: str) -> Iterator[str]:
    if isinstance(block.repetition, bool):
        yield f"enabled = {json.dumps(block.repetition)}"
    if guard := block.guard_at(Site.PRECONDITION):
        yield from rule("precondition", scope.passes(guard, subject, block))
    if guard := block.guard_at(Site.POSTCONDITION):
        own = "self.id" if block.kind is Kind.RESOURCE else subject
        yield from rule("postcondition", scope.passes(guard, own, block))
    if block.kind is not Kind.RESOURCE:
        return
    if block.create_before_destroy:
        yield "create_before_destroy = true"
    if block.ignores_input:
        yield "ignore_changes = [input]"
    # OpenTofu refuses a trigger that has no instances.
    triggers = [
        scope.earlier[identity] for identity in block.replace_triggered_by if identity in scope.earlier
    ]
    usable = [
        each
        for each in triggers
        if each.kind is Kind.RESOURCE and (each.repetition is None or each.repetition)
    ]
    if usable:
        yield f"replace_triggered_by = [{', '.join(each.address for each in usable)}]"
