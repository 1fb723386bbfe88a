"""Draws a configuration, and a series of edits to it, from a seed."""

import copy
import itertools
import random

from generator.model import (
    SWITCH,
    VARIABLES,
    Block,
    Case,
    Cause,
    Finale,
    Guard,
    Kind,
    Module,
    Reach,
    Reference,
    Removal,
    Repetition,
    Site,
)

EDITS = 3
MAX_DEPTH = 2
# Neighbouring seeds end alike, so that they can share the runs of a tool.
SEEDS_A_FINALE = 20
FINALES = [Finale.DESTROY, *Finale, Finale.DESTROY]

CONDITIONS = [Site.PRECONDITION, Site.POSTCONDITION]
PROVISIONERS = [Site.PROVISIONER, Site.DESTROY_PROVISIONER, Site.FOLLOWER]
SITES = {
    Kind.RESOURCE: [Site.EXPRESSION, Site.FOR_EACH, *CONDITIONS, *PROVISIONERS, Site.PROVISIONER],
    Kind.DATA: [Site.EXPRESSION, *CONDITIONS],
    Kind.CALL: [Site.EXPRESSION, Site.FOR_EACH, Site.VALIDATION, Site.VALIDATION, Site.CONVERSION],
    Kind.LOCAL: [Site.EXPRESSION],
    Kind.CHECK: [Site.POSTCONDITION],
}


def generate(seed: int) -> Case:
    draw = Draw(seed)
    versions = [draw.module(0)]
    for _ in range(EDITS):
        versions.append(draw.edited(versions[-1]))
    finale = FINALES[seed // SEEDS_A_FINALE % len(FINALES)]
    return Case(seed, versions, finale, damages_state=draw.chance(0.2))


class Draw:
    """Each seed has its own mix of features, so that rare combinations are common in some cases."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.random = random.Random(seed)
        self.numbers = itertools.count()
        self.create_first = self.random.choice([0, 0.2, 0.5])
        self.calls = self.random.choice([0, 0.2, 0.4])
        self.repeated = self.random.choice([0.1, 0.5, 0.9])
        self.guarded = self.random.choice([0, 0.1, 0.2, 0.2, 0.4])
        self.reaches = [Reach.ALL, *self.random.choice([[], [Reach.FIRST]])]
        self.reaches += [Reach.MATCHING] * self.random.choice([0, 4])

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def name(self) -> str:
        return f"s{self.seed}_b{next(self.numbers)}"

    def repetition(self, kind: Kind) -> Repetition:
        if kind in (Kind.LOCAL, Kind.CHECK) or not self.chance(self.repeated):
            return None
        keys = tuple(sorted(self.random.sample("jkl", self.random.choice([0, 1, 2, 2, 2]))))
        choices: list[Repetition] = [len(keys), len(keys), keys, keys, self.chance(0.7)]
        return self.random.choice(choices)

    def guard(self, sites: list[Site]) -> Guard | None:
        if not self.chance(self.guarded):
            return None
        return Guard(self.random.choice(sites), self.random.choice(list(Cause)), only_last=self.chance(0.5))

    def references(self, earlier: list[Block], probability: float) -> list[Reference]:
        targets: list[int | str] = [*(block.identity for block in earlier), self.random.choice(VARIABLES)]
        targets += [SWITCH] if self.chance(self.guarded / 3) else []
        return [
            Reference(target, self.random.choice(self.reaches), self.random.randrange(2))
            for target in targets
            if self.chance(probability)
        ]

    def rewire(self, block: Block, earlier: list[Block]) -> None:
        block.arguments = (self.references(earlier, 0.4), self.references(earlier, 0.2))
        block.depends_on = [other.identity for other in earlier if self.chance(0.15)]
        block.replace_triggered_by = [other.identity for other in earlier if self.chance(0.05)]

    def block(self, earlier: list[Block], depth: int) -> Block:
        is_call = depth < MAX_DEPTH and self.chance(self.calls)
        others = [Kind.RESOURCE, Kind.LOCAL, Kind.DATA, Kind.CHECK]
        kind = Kind.CALL if is_call else self.random.choices(others, [14, 4, 2, 1])[0]
        block = Block(next(self.numbers), self.name(), kind, self.repetition(kind))
        self.rewire(block, earlier)
        block.guard, block.is_overridden = self.guard(SITES[kind]), self.chance(0.1)
        if is_call:
            block.body = self.module(depth + 1)
        else:
            block.create_before_destroy = self.chance(self.create_first)
            block.ignores_input = self.chance(0.05)
        return block

    def module(self, depth: int) -> Module:
        blocks: list[Block] = []
        for _ in range(self.random.randint(1, 3) if depth else self.random.randint(3, 6)):
            blocks.append(self.block(blocks, depth))
        outputs = (self.references(blocks, 0.6), self.references(blocks, 0.3))
        return Module(blocks, outputs, self.guard([Site.EXPRESSION, Site.PRECONDITION]))

    def edited(self, before: Module) -> Module:
        root = copy.deepcopy(before)
        for module in root.walk():
            module.moves, module.removals = [], []
            module.guard = self.mended(module.guard, [Site.EXPRESSION, Site.PRECONDITION])
            for block in module.blocks:
                block.guard = self.mended(block.guard, SITES[block.kind])
        places = [(module, block) for module in root.walk() for block in module.blocks]
        chosen = self.random.sample(places, min(len(places), self.random.randint(1, 4)))
        for module, block in chosen:
            self.edit(module, block, depth=0 if module is root else MAX_DEPTH)
        return root

    def mended(self, guard: Guard | None, sites: list[Site]) -> Guard | None:
        return guard if self.chance(0.4) else self.guard(sites)

    def edit(self, module: Module, block: Block, depth: int) -> None:
        position = module.blocks.index(block)
        kinds = "update replace replace repeat repeat rename rewire reorder add remove remove order adopt"
        match self.random.choice(kinds.split()):
            case "update":
                block.versions[0] += 1
            case "replace":
                block.versions[1] += 1
            case "repeat":
                self.repeat_differently(module, block)
            case "rename":
                self.rename(module, block)
            case "rewire":
                self.rewire(block, module.blocks[:position])
            case "reorder":
                module.blocks.append(module.blocks.pop(position))
                self.rewire(block, module.blocks[:-1])
            case "add":
                module.blocks.insert(position, self.block(module.blocks[:position], depth))
                self.rewire(block, module.blocks[: position + 1])
            case "remove":
                self.remove(module, block)
            case "order":
                block.create_before_destroy = not block.create_before_destroy
                block.versions[1] += self.random.randrange(2)
            case "adopt":
                self.move_into_module(module, block)

    def repeat_differently(self, module: Module, block: Block) -> None:
        before = block.instances()
        block.repetition = self.repetition(block.kind)
        gone = [address for address in before if address not in block.instances()]
        if gone and block.instances() and is_movable(block) and self.chance(0.5):
            module.moves.append((self.random.choice(gone), self.random.choice(block.instances())))

    def rename(self, module: Module, block: Block) -> None:
        old, block.name = block.address, self.name()
        if is_movable(block) and self.chance(0.8):
            module.moves.append((old, block.address))
        block.versions[1] += self.chance(0.3)

    def remove(self, module: Module, block: Block) -> None:
        """Blocks for a module and for one of its resources may overlap, in either order."""
        module.blocks.remove(block)
        inner = [each for each in (block.body.blocks if block.body else []) if is_movable(each)]
        addresses = [block.address, *(f"{block.address}.{each.address}" for each in inner)]
        for address in self.random.sample(addresses, len(addresses)):
            if is_movable(block) and self.chance(0.5):
                destroys = self.chance(0.5)
                provisions = destroys and address.split(".")[-2] == Kind.RESOURCE.value
                exit_code = self.random.choice([None, 0, 1]) if provisions else None
                module.removals.append(Removal(address, destroys, exit_code))

    def move_into_module(self, module: Module, block: Block) -> None:
        """Wraps a resource in a new module, which is given what the resource used to read."""
        if block.kind is not Kind.RESOURCE:
            return
        inner = Block(next(self.numbers), block.name, block.kind, block.repetition, versions=block.versions)
        inner.create_before_destroy = block.create_before_destroy
        inner.arguments = ([Reference(VARIABLES[0], Reach.ALL, 0)], [])
        outputs = [Reference(inner.identity, Reach.ALL, part) for part in range(2)]
        block.kind, block.body = Kind.CALL, Module([inner], (outputs[:1], outputs[1:]))
        block.repetition, block.versions, block.guard = None, [0, 0], None
        module.moves.append((inner.address, f"{block.address}.{inner.address}"))


def is_movable(block: Block) -> bool:
    return block.kind in (Kind.RESOURCE, Kind.CALL)
