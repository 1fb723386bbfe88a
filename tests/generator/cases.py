"""Draws a configuration, and a series of edits to it, from a seed."""

import copy
import itertools
import random

from generator.model import VARIABLES, Block, Case, Module, Reach, Reference, Repetition

EDITS = 3
MAX_DEPTH = 2


def generate(seed: int) -> Case:
    draw = Draw(seed)
    versions = [draw.module(0)]
    for _ in range(EDITS):
        versions.append(draw.edited(versions[-1]))
    return Case(seed, versions, damages_state=draw.chance(0.3))


class Draw:
    """Each seed has its own mix of features, so that rare combinations are common in some cases."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.numbers = itertools.count()
        self.create_first = self.random.choice([0, 0.2, 0.5])
        self.calls = self.random.choice([0, 0.2, 0.4])
        self.repeated = self.random.choice([0.1, 0.5, 0.9])
        self.reaches = [Reach.ALL, Reach.FIRST, *[Reach.MATCHING] * self.random.choice([0, 4])]

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def repetition(self) -> Repetition:
        if not self.chance(self.repeated):
            return None
        keys = tuple(sorted(self.random.sample("jkl", self.random.choice([0, 1, 2, 2, 2]))))
        choices: list[Repetition] = [len(keys), len(keys), keys, keys, self.chance(0.7)]
        return self.random.choice(choices)

    def references(self, earlier: list[Block], probability: float) -> list[Reference]:
        targets: list[int | str] = [*(block.identity for block in earlier), self.random.choice(VARIABLES)]
        return [
            Reference(target, self.random.choice(self.reaches), self.random.randrange(2))
            for target in targets
            if self.chance(probability)
        ]

    def rewire(self, block: Block, earlier: list[Block]) -> None:
        block.arguments = (self.references(earlier, 0.4), self.references(earlier, 0.2))
        block.depends_on = [other.identity for other in earlier if self.chance(0.1)]
        block.replace_triggered_by = [other.identity for other in earlier if self.chance(0.05)]

    def block(self, earlier: list[Block], depth: int) -> Block:
        identity = next(self.numbers)
        block = Block(identity, f"b{identity}", self.repetition())
        self.rewire(block, earlier)
        if depth < MAX_DEPTH and self.chance(self.calls):
            block.body = self.module(depth + 1)
        else:
            block.create_before_destroy = self.chance(self.create_first)
            block.ignores_input = self.chance(0.05)
        return block

    def module(self, depth: int) -> Module:
        blocks: list[Block] = []
        for _ in range(self.random.randint(1, 2) if depth else self.random.randint(3, 5)):
            blocks.append(self.block(blocks, depth))
        return Module(blocks, (self.references(blocks, 0.6), self.references(blocks, 0.3)))

    def edited(self, before: Module) -> Module:
        root = copy.deepcopy(before)
        for module in root.walk():
            module.moves, module.forgotten = [], []
        places = [(module, block) for module in root.walk() for block in module.blocks]
        chosen = self.random.sample(places, min(len(places), self.random.randint(1, 4)))
        for module, block in chosen:
            self.edit(module, block, depth=0 if module is root else MAX_DEPTH)
        return root

    def edit(self, module: Module, block: Block, depth: int) -> None:
        position = module.blocks.index(block)
        kinds = "update replace replace repeat repeat rename rewire reorder add remove order adopt"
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
                module.blocks.remove(block)
                module.forgotten += [block.address] if self.chance(0.2) else []
            case "order":
                block.create_before_destroy = not block.create_before_destroy
                block.versions[1] += self.random.randrange(2)
            case "adopt":
                self.move_into_module(module, block)

    def repeat_differently(self, module: Module, block: Block) -> None:
        before = block.instances()
        block.repetition = self.repetition()
        gone = [address for address in before if address not in block.instances()]
        if gone and block.instances() and self.chance(0.5):
            module.moves.append((self.random.choice(gone), self.random.choice(block.instances())))

    def rename(self, module: Module, block: Block) -> None:
        old, block.name = block.address, f"b{next(self.numbers)}"
        if self.chance(0.8):
            module.moves.append((old, block.address))
        block.versions[1] += self.chance(0.3)

    def move_into_module(self, module: Module, block: Block) -> None:
        """Wraps a resource in a new module, which is given what the resource used to read."""
        if block.body:
            return
        inner = Block(next(self.numbers), block.name, block.repetition, versions=block.versions)
        inner.create_before_destroy = block.create_before_destroy
        inner.arguments = ([Reference(VARIABLES[0], Reach.ALL, 0)], [])
        outputs = [Reference(inner.identity, Reach.ALL, part) for part in range(2)]
        block.body, block.repetition, block.versions = (
            Module([inner], (outputs[:1], outputs[1:])),
            None,
            [0, 0],
        )
        module.moves.append((inner.address, f"{block.address}.{inner.address}"))
