"""Cuts a failing case down to what its failure needs."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from generator.model import Block, Case, Module

Simplification = Callable[[Module, Block], None]

SIMPLIFICATIONS: list[Simplification] = [
    lambda module, block: module.blocks.remove(block),
    lambda _, block: setattr(block, "repetition", None),
    lambda _, block: block.arguments[0].clear(),
    lambda _, block: block.arguments[1].clear(),
    lambda _, block: block.depends_on.clear(),
    lambda _, block: block.replace_triggered_by.clear(),
    lambda _, block: setattr(block, "create_before_destroy", False),
    lambda _, block: setattr(block, "ignores_input", False),
    lambda _, block: setattr(block, "is_overridden", False),
    lambda _, block: setattr(block, "guard", None),
]


def shrink(case: Case, fails: Callable[[Case], bool]) -> Case:
    """One pass, which keeps each simplification that still fails."""
    for simplify in attempts(case):
        simpler = simplify(case)
        if simpler.versions and simpler != case and fails(simpler):
            case = simpler
    return case


def attempts(case: Case) -> Iterator[Callable[[Case], Case]]:
    yield lambda case: replace(case, damages_state=False)
    for position in reversed(range(len(case.versions))):
        yield partial(without_version, position)
    modules = (module for version in case.versions for module in version.walk())
    identities = sorted({block.identity for module in modules for block in module.blocks}, reverse=True)
    for simplification in SIMPLIFICATIONS:
        for identity in identities:
            yield partial(simplified, simplification, identity)


def without_version(position: int, case: Case) -> Case:
    return replace(case, versions=case.versions[:position] + case.versions[position + 1 :])


def simplified(simplification: Simplification, identity: int, case: Case) -> Case:
    case = copy.deepcopy(case)
    for module in [module for version in case.versions for module in version.walk()]:
        for block in [block for block in module.blocks if block.identity == identity]:
            simplification(module, block)
    return case
